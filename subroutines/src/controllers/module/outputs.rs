//! `OutputsSubroutine`: keeps the outputs Secret equal to the outputs on record.

use std::collections::BTreeMap;

use platform_mesh_api::MODULE_LABEL;
use serde_json::json;

use super::env::ModuleEnv;
use crate::base::Digest;
use crate::model::module::{ModuleRecord, data_of, secret_with};
use crate::object::{Kind, Live, Owner};
use crate::runtime::{Blocked, Done, Outcome};

/// Makes helm-controller upgrade a release as soon as a Secret in its `valuesFrom` changes.
const FLUX_WATCH_LABEL: &str = "reconcile.fluxcd.io/watch";

struct OutputsSecret {
    owner: Owner,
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
        owner: Owner::of(live, live.label(MODULE_LABEL) == Some(module.name())),
        data: digest(data_of(live).iter().map(|(name, value)| (name.as_str(), &value[..]))),
    };
    match env.summary(&target, read).await? {
        Some(present) if present.content.owner == Owner::Us && outputs.is_empty() => {
            env.applier.delete(env.cluster, Kind::SECRET, &present.metadata).await?;
        }
        _ if outputs.is_empty() => {}
        Some(present) if present.content.owner != Owner::Us => {
            return env.applier.check_is_ours(&target, &present.content.owner);
        }
        Some(present)
            if present.content.data == digest(data())
                && present.metadata.label(MODULE_LABEL) == Some(module.name()) => {}
        present => {
            let secret = secret_with(module, target, "Opaque", data());
            let secret =
                secret.with_field("/metadata/labels", FLUX_WATCH_LABEL, Some(json!("Enabled")));
            let present = present.map(|secret| secret.metadata);
            env.applier.put_secret(env.cluster, &secret, present.as_deref()).await?;
        }
    }
    Ok(())
}

fn digest<'a>(data: impl Iterator<Item = (&'a str, &'a [u8])>) -> Digest {
    Digest::of_parts(data.flat_map(|(name, value)| [name.as_bytes(), value]))
}
