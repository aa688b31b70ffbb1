//! `OutputsSubroutine`: keeps the Secret with the outputs equal to those on record.

use std::collections::BTreeMap;

use platform_mesh_api::{ADOPT_ANNOTATION, MODULE_LABEL};
use serde_json::json;

use super::env::ModuleEnv;
use crate::base::digest::Digest;
use crate::model::module::{ModuleRecord, data_of, secret_with};
use crate::object::{Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::chain::{Done, Outcome};

/// Makes helm-controller upgrade a release as soon as a Secret in its `valuesFrom` changes.
const FLUX_WATCH_LABEL: &str = "reconcile.fluxcd.io/watch";

struct OutputsSecret {
    is_ours: bool,
    data: Digest,
}

pub(super) async fn run(env: &ModuleEnv<'_>, record: &ModuleRecord) -> Outcome {
    let outputs =
        record.outputs.as_ref().ok_or_else(|| Blocked::waiting("there are no outputs yet"))?;
    write(env, outputs).await.map(|()| Done::default())
}

/// Without outputs there is no Secret.
pub(super) async fn write(
    env: &ModuleEnv<'_>,
    outputs: &BTreeMap<String, String>,
) -> Result<(), Blocked> {
    let (module, target) = (&env.live.key, env.objects.outputs());
    let data = || outputs.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let read = |live: &Live| OutputsSecret {
        is_ours: live.label(MODULE_LABEL) == Some(module.name()) || live.has_adopt_annotation(),
        data: digest(data_of(live).iter().map(|(name, value)| (name.as_str(), &value[..]))),
    };
    match env.summary(&target, read).await? {
        Some(present) if present.content.is_ours && outputs.is_empty() => {
            env.applier.delete(env.cluster, Kind::SECRET, &present.metadata).await?;
        }
        _ if outputs.is_empty() => {}
        Some(present) if !present.content.is_ours => {
            return Err(env.applier.conflict(format!(
                "{target} was made by someone else; to take it over, annotate it with {ADOPT_ANNOTATION}=true"
            )));
        }
        Some(present)
            if present.content.data == digest(data())
                && present.metadata.label(MODULE_LABEL) == Some(module.name()) => {}
        present => {
            let secret = secret_with(module, target, "Opaque", data());
            let secret =
                secret.with_field("/metadata/labels", FLUX_WATCH_LABEL, Some(json!("Enabled")));
            let present = present.map(|it| it.metadata);
            env.applier.put_secret(env.cluster, &secret, present.as_deref()).await?;
        }
    }
    Ok(())
}

fn digest<'a>(data: impl Iterator<Item = (&'a str, &'a [u8])>) -> Digest {
    Digest::of_parts(data.flat_map(|(name, value)| [name.as_bytes(), value]))
}
