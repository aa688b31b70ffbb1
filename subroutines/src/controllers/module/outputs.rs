//! `OutputsSubroutine`: keeps the outputs Secret equal to the outputs on record.

use std::collections::BTreeMap;

use platform_mesh_api::MODULE_LABEL;
use serde_json::json;

use super::env::ModuleEnv;
use super::stored_record::StoredRecord;
use crate::base::Digest;
use crate::model::module::{DesiredModule, ModuleObjects, ModuleRecord, data_of, secret_with};
use crate::object::{Key, Kind, Live, Owner};
use crate::runtime::cluster::Summarised;
use crate::runtime::{Blocked, Done, Outcome};

/// Makes helm-controller upgrade a release as soon as a Secret in its `valuesFrom` changes.
const FLUX_WATCH_LABEL: &str = "reconcile.fluxcd.io/watch";

/// On a copy of the outputs: the namespace of the Module.
const ORIGIN_LABEL: &str = "core.platform-mesh.io/module-namespace";

/// Modules of two namespaces may ask for the same Secret, so the summary does not depend on who asks.
struct OutputsSecret {
    is_up_for_adoption: bool,
    data: Digest,
}

pub(super) async fn run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    stored: &mut StoredRecord,
) -> Outcome {
    let outputs =
        stored.get().outputs.clone().ok_or_else(|| Blocked::waiting("there are no outputs yet"))?;
    let home = env.live.key.namespace();
    write(env, home, &outputs).await?;

    let wanted =
        Vec::from_iter(desired.copy_outputs_to.iter().filter(|other| *other != home).cloned());
    if stored.get().output_namespaces != wanted {
        for former in
            stored.get().output_namespaces.iter().filter(|former| !wanted.contains(former))
        {
            delete_copy(env, former).await?;
        }
        // The record comes first, so that no copy is ever forgotten.
        stored.change(env, |record| record.output_namespaces.clone_from(&wanted)).await?;
    }
    for namespace in &wanted {
        write(env, namespace, &outputs).await?;
    }
    Ok(Done::default())
}

pub(super) async fn delete_all(env: &ModuleEnv<'_>, record: &ModuleRecord) -> Result<(), Blocked> {
    for namespace in &record.output_namespaces {
        delete_copy(env, namespace).await?;
    }
    write(env, env.live.key.namespace(), &BTreeMap::new()).await
}

/// A copy in a namespace that the Module may not reach stays, since no later try could delete it.
async fn delete_copy(env: &ModuleEnv<'_>, namespace: &str) -> Result<(), Blocked> {
    let is_tenants = env.context.settings.tenancy.tenant(env.live.key.namespace()).is_some();
    if is_tenants || !env.cluster.watches(namespace) {
        return Ok(());
    }
    write(env, namespace, &BTreeMap::new()).await
}

/// Without outputs there is no Secret.
async fn write(
    env: &ModuleEnv<'_>,
    namespace: &str,
    outputs: &BTreeMap<String, String>,
) -> Result<(), Blocked> {
    let module = &env.live.key;
    let target = ModuleObjects(&Key::new(namespace, module.name())).outputs();
    let origin = Some(module.namespace()).filter(|home| *home != namespace);
    let is_marked = |live: &Live| {
        live.label(MODULE_LABEL) == Some(module.name()) && live.label(ORIGIN_LABEL) == origin
    };
    let data = || outputs.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let read = |live: &Live| OutputsSecret {
        is_up_for_adoption: live.has_adopt_annotation(),
        data: digest(data_of(live).iter().map(|(name, value)| (name.as_str(), &value[..]))),
    };
    // A Module that has moved to another namespace has left its outputs behind.
    let is_abandoned = |live: &Live| {
        let home = live.label(ORIGIN_LABEL).unwrap_or(namespace);
        live.label(MODULE_LABEL) == Some(module.name())
            && env.cluster.watches(home)
            && env.all.iter().all(|other| other.key != Key::new(home, module.name()))
    };
    let owner = |Summarised { metadata, content }: &Summarised<OutputsSecret>| {
        let may_take =
            content.is_up_for_adoption || (!outputs.is_empty() && is_abandoned(metadata));
        Owner::of(metadata, may_take || is_marked(metadata))
    };
    match env.summary(&target, read).await? {
        Some(present) if owner(&present) == Owner::Us && outputs.is_empty() => {
            env.applier.delete(env.cluster, Kind::SECRET, &present.metadata).await?;
        }
        _ if outputs.is_empty() => {}
        Some(present) if owner(&present) != Owner::Us => {
            return env.applier.check_is_ours(&target, &owner(&present));
        }
        Some(present) if present.content.data == digest(data()) && is_marked(&present.metadata) => {
        }
        present => {
            let secret = secret_with(module, target, "Opaque", data());
            let secret =
                secret.with_field("/metadata/labels", FLUX_WATCH_LABEL, Some(json!("Enabled")));
            let secret =
                secret.with_field("/metadata/labels", ORIGIN_LABEL, origin.map(Into::into));
            let present = present.map(|secret| secret.metadata);
            env.applier.put_secret(env.cluster, &secret, present.as_deref()).await?;
        }
    }
    Ok(())
}

fn digest<'a>(data: impl Iterator<Item = (&'a str, &'a [u8])>) -> Digest {
    Digest::of_parts(data.flat_map(|(name, value)| [name.as_bytes(), value]))
}
