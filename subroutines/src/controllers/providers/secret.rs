//! The Secret with a provider's kubeconfig. Other people's keys in the Secret stay.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_api::PROVIDER_OWNER_ANNOTATION;
use serde_json::{Value, json};

use super::env::ProviderEnv;
use crate::base::Digest;
use crate::kcp::Secret;
use crate::model::kcp::CLUSTER_ANNOTATION;
use crate::model::provider::SecretPlace;
use crate::object::{DesiredObject, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::Cluster;

/// The texts for some keys of one Secret.
pub(super) type SecretTexts = Vec<(SecretPlace, String)>;

/// The Secret, if it exists. A Secret that is not ours is a conflict.
pub(super) async fn read(
    env: &ProviderEnv<'_>,
    cluster: &Arc<Cluster>,
    place: &SecretPlace,
) -> Result<Option<Secret>, Blocked> {
    let live = env.applier.reader.get(cluster, &place.target()).await?;
    env.check_is_ours(Kind::SECRET, live.as_deref())?;
    live.map(|live| Secret::decode(&live)).transpose()
}

pub(super) async fn write(
    env: &ProviderEnv<'_>,
    cluster: &Arc<Cluster>,
    texts: &SecretTexts,
) -> Result<(), Blocked> {
    let Some((place, _)) = texts.first() else { return Ok(()) };
    let (target, present) = (place.target(), read(env, cluster, place).await?);
    // The spec names only the first key, so nobody has agreed to the loss of another key.
    for (extra, _) in &texts[1..] {
        let is_taken = present.as_ref().is_some_and(|secret| secret.find(&extra.key) != Ok(None));
        if is_taken && !env.recorded().secrets.contains(extra) {
            return Err(env.applier.conflict(format!(
                "{target} already has the key {}, which an expiring token needs; remove that key",
                extra.key
            )));
        }
    }
    env.record(|record| record.secrets.extend(texts.iter().map(|(key, _)| key.clone()))).await?;
    let fill = |secret: &mut Value| {
        env.owner.mark(secret);
        for (place, text) in texts {
            secret["data"][&place.key] = BASE64_STANDARD.encode(text).into();
        }
    };
    let mut body = json!({"type": "Opaque"});
    fill(&mut body);
    let object = DesiredObject::new(target.clone(), body);
    if present.is_some() {
        return env.applier.edit(cluster, &target, object.digest(), &fill).await.map(drop);
    }
    // The runtime cluster has the namespace, since the ManagedProvider is in it.
    let namespace = ObjectRef::new(Kind::NAMESPACE, "", place.secret.namespace());
    if !Arc::ptr_eq(cluster, &env.context.runtime) && cluster.fetch(&namespace).await?.is_none() {
        check_workspace_stays(env).await?;
        let namespace = DesiredObject::new(namespace, json!({}));
        env.applier.create(cluster, &namespace, namespace.target(), namespace.digest()).await?;
    }
    env.applier.create(cluster, &object, &target, object.digest()).await.map(drop)
}

/// kcp deletes a workspace's Providers only when the workspace has no namespace left. Creating a namespace
/// again would block that deletion for ever.
async fn check_workspace_stays(env: &ProviderEnv<'_>) -> Result<(), Blocked> {
    let id = env.live.annotation(CLUSTER_ANNOTATION).filter(|_| env.kind == Kind::PROVIDER);
    match id {
        Some(id) if env.kcp.admin_unchecked().await?.is_being_deleted(id).await? => {
            Err(Blocked::waiting("the Secret's workspace is being deleted"))
        }
        _ => Ok(()),
    }
}

/// The places on record that `texts` no longer has.
pub(super) fn former_places(env: &ProviderEnv<'_>, texts: &SecretTexts) -> Vec<SecretPlace> {
    let recorded = env.recorded().secrets.into_iter();
    recorded.filter(|place| texts.iter().all(|(own, _)| own != place)).collect()
}

/// Removes one key, and deletes the Secret if it has no other key.
pub(super) async fn remove(
    env: &ProviderEnv<'_>,
    cluster: &Arc<Cluster>,
    place: &SecretPlace,
) -> Result<(), Blocked> {
    let (applier, target) = (env.applier, place.target());
    if let Some(live) =
        applier.reader.get(cluster, &target).await?.filter(|live| env.owns(Kind::SECRET, live))
    {
        if Secret::decode(&live)?.has_more_than(&place.key) {
            let is_last =
                !env.recorded().secrets.iter().any(|own| own != place && own.is_beside(place));
            let strike = |secret: &mut Value| {
                let mut remove =
                    |map: &str, key: &str| secret.pointer_mut(map)?.as_object_mut()?.remove(key);
                remove("/data", &place.key);
                if is_last {
                    remove("/metadata/annotations", PROVIDER_OWNER_ANNOTATION);
                }
            };
            applier.edit(cluster, &target, Digest::of(&place.key), &strike).await?;
        } else {
            applier.check_not_paused(Kind::SECRET, &live, false)?;
            applier.delete_and_wait(cluster, Kind::SECRET, &live).await?;
        }
    }
    env.record(|record| record.secrets.retain(|other| other != place)).await
}
