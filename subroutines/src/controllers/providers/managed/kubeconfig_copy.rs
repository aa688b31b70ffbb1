//! `KubeconfigCopySubroutine`: copies the Provider's kubeconfig to the cluster with the workloads.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::approval;
use super::provider_resource::check_is_free;
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::secret::{self, SecretTexts};
use crate::controllers::providers::status;
use crate::kcp::Secret;
use crate::model::kcp::Address;
use crate::model::kcp::kubeconfig::Kubeconfig;
use crate::model::provider::{DesiredManagedProvider, SecretPlace};
use crate::object::{Key, Kind};
use crate::runtime::cluster::{CachePolicy, Cluster, Failure, connect};
use crate::runtime::{Blocked, Done, Outcome};

/// The remote clusters that have a copy, by the name of the Secret with their kubeconfig.
#[derive(Default)]
pub(super) struct TargetClusters(HashMap<String, (Kubeconfig, Arc<Cluster>)>);

pub(super) async fn run(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
    provided: Result<(), Blocked>,
    gate: Result<(), Blocked>,
    clusters: &mut TargetClusters,
) -> Outcome {
    provided?;
    let (place, texts) = (&desired.secret, original(env, desired).await?);
    let recorded = env.recorded();
    if !recorded.objects.is_empty()
        && recorded.secrets.iter().any(|old| old.cluster != place.cluster)
    {
        approval::check_move(env.live, "moves the kubeconfig to another cluster")?;
    }
    let cluster = clusters.of(env, place).await?;
    if secret::read(env, &cluster, place).await?.is_none() && recorded.secrets.is_empty() {
        gate?;
    }
    secret::write(env, &cluster, &texts).await?;
    for former in secret::former_places(env, &texts) {
        let (old, target) = (clusters.of(env, &former).await?, former.target());
        // Two kubeconfigs can lead to the same cluster.
        let uid = async |cluster| {
            Ok::<_, Failure>(
                env.applier.reader.get(cluster, &target).await?.map(|live| live.uid.clone()),
            )
        };
        let is_wanted =
            texts.iter().any(|(own, _)| (&own.secret, &own.key) == (&former.secret, &former.key));
        if is_wanted && uid(&old).await? == uid(&cluster).await? {
            env.record(|record| record.secrets.retain(|other| *other != former)).await?;
        } else {
            secret::remove(env, &old, &former).await?;
        }
    }
    clusters.0.retain(|name, _| place.cluster.as_ref() == Some(name));
    Ok(Done::default())
}

/// What the Provider's Secret has for the copy.
async fn original(
    env: &ProviderEnv<'_>,
    desired: &DesiredManagedProvider,
) -> Result<SecretTexts, Blocked> {
    let (admin, address, place) =
        (env.kcp.admin_unchecked().await?, &desired.provider, &desired.secret);
    let provider = admin.get(address).await?;
    check_is_free(env, desired, &provider)?;
    let Some(key) =
        status::secret_in(&status::stored(&provider)).filter(|key| *key == place.secret)
    else {
        return Err(Blocked::waiting(format!(
            "{address} does not name Secret {} yet",
            place.secret
        )));
    };
    let original = Address::new(&address.workspace, Kind::SECRET, key.namespace(), key.name());
    let original = Secret::decode(&*admin.get(&original).await?)?;
    let text = original.text(&place.key)?;
    let token =
        Kubeconfig::parse(&text).ok().and_then(|file| file.token_for_file().map(String::from));
    let token = token.map(|token| (place.of_token(), token));
    Ok([(place.clone(), text)].into_iter().chain(token).collect())
}

pub(super) async fn tear_down(
    env: &ProviderEnv<'_>,
    clusters: &mut TargetClusters,
) -> Result<(), Blocked> {
    let mut places = env.recorded().secrets;
    // The Go operator has left no record.
    if places.is_empty() && status::secret_in(&status::stored(env.live)).is_some() {
        places.extend(DesiredManagedProvider::read(env.live).map(|desired| desired.secret));
    }
    for place in places {
        // Flux too gives up on a cluster whose kubeconfig is gone, as when a namespace is deleted.
        if let Some(name) = &place.cluster
            && env.kcp.find_secret(Key::new(env.live.key.namespace(), name)).await?.is_none()
        {
            tracing::warn!(secret = %place.secret, "the copy stays, since Secret {name} is gone");
            continue;
        }
        secret::remove(env, &clusters.of(env, &place).await?, &place).await?;
    }
    Ok(())
}

impl TargetClusters {
    async fn of(
        &mut self,
        env: &ProviderEnv<'_>,
        place: &SecretPlace,
    ) -> Result<Arc<Cluster>, Blocked> {
        let Some(name) = &place.cluster else { return Ok(env.home.clone()) };
        let secret = env.kcp.secret(env.live.key.namespace(), name).await?;
        let kubeconfig = secret.kubeconfig()?;
        if let Some((_, cluster)) = self.0.get(name).filter(|(known, _)| *known == kubeconfig) {
            return Ok(cluster.clone());
        }
        let client = connect(secret.client_config(&kubeconfig).await?).map_err(Failure::from)?;
        let called = format!("the cluster of Secret {name}");
        let cluster =
            Arc::new(Cluster::new(called, watch::channel(client).1, &CachePolicy::DEFAULT));
        self.0.insert(name.clone(), (kubeconfig, cluster.clone()));
        Ok(cluster)
    }
}
