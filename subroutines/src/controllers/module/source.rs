//! `SourceSubroutine`: finds the artifact, and the Secrets and ConfigMaps that a run reads.

use serde_json::{Value, json};

use super::env::ModuleEnv;
use crate::base::Digest;
use crate::model::flux::health::source_health;
use crate::model::module::{DesiredModule, ModuleRecord, RunInput, SourceArtifact, artifact_of};
use crate::object::Live;
use crate::runtime::{Blocked, Category, Done, Finished};

pub(super) async fn run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    record: &ModuleRecord,
) -> Result<Finished<RunInput>, Blocked> {
    let target = &desired.source;
    let source = env.applier.reader.get(env.cluster, target).await?;
    let source = source.ok_or_else(|| Blocked::waiting(format!("{target} does not exist")))?;
    let health = source_health(target.kind, &source);
    let Some(artifact) = artifact_of(&source).filter(|_| health.state.is_applied()) else {
        let category = if health.has_failed() { Category::Failed } else { Category::Waiting };
        return Err(Blocked::new(category, format!("{target} is not ready: {}", health.cause())));
    };
    if artifact.size > SourceArtifact::MAX_SIZE {
        return Err(Blocked::invalid(SourceArtifact::too_large()).about(target));
    }

    // Only the content counts, since other operators keep rewriting their Secrets' annotations.
    let content = |live: &Live| {
        let object: Value = live.decode().unwrap_or_default();
        Digest::of(json!([object["data"], object["binaryData"]]).to_string())
    };
    let mut contents = Vec::new();
    for target in desired.inputs() {
        let missing = || Blocked::waiting(format!("{target} does not exist"));
        contents.push(*env.summary(target, content).await?.ok_or_else(missing)?.content);
    }
    let outcome = Ok(Done(artifact.revision.clone()));
    Ok(Finished { output: desired.input(&record.salt, artifact, &contents), outcome })
}
