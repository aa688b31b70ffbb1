//! The command line's view of a cluster. Whatever goes wrong becomes one line.

use platform_mesh_subroutines::model::CLI_MANAGER;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use kube::Client;
use kube::api::ListParams;
use platform_mesh_api::{PlatformMesh, REVISION_SECRET_TYPE};
use platform_mesh_subroutines::base::is_object_name;
use platform_mesh_subroutines::model::content::Revision;
use platform_mesh_subroutines::model::revision::History;
use platform_mesh_subroutines::object::{Key, Kind, Live, ObjectRef};
use platform_mesh_subroutines::runtime::cluster::{Cluster, Failure};
use serde_json::Value;

use super::bare_name;
use super::input::Document;
use crate::kubeconfig;

const DEADLINE: Duration = Duration::from_secs(30);
/// This field manager is neither the operator's nor kubectl's, whose fields Flux takes away.

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ConnectionFlags {
    /// The namespace. Default: the context's namespace, or else the namespace with the only match
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig. Default: $KUBECONFIG, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig of the cluster with Flux or Argo CD, if that is a separate cluster
    #[arg(long, value_name = "FILE")]
    remote_infra_kubeconfig: Option<PathBuf>,
}

impl ConnectionFlags {
    pub async fn connect(&self) -> Result<Api> {
        let mut api = Api::new(
            kubeconfig::client(self.kubeconfig.as_deref(), self.context.as_deref()).await?,
        );
        if let Some(file) = &self.remote_infra_kubeconfig {
            api.infra = Api::new(kubeconfig::client(Some(file), None).await?).runtime;
        }
        Ok(api)
    }

    /// Connects, and finds the PlatformMesh of that name or the only one.
    pub async fn open(&self, name: Option<&str>) -> Result<(Api, Document)> {
        let cluster = self.connect().await?;
        let mesh = cluster.choose(self.namespace.as_deref(), name).await?;
        Ok((cluster, mesh))
    }
}

/// The controllers' clients, without their caches. Requests go to the `runtime` cluster.
#[derive(Clone)]
pub(super) struct Api {
    /// The cluster with the PlatformMeshes.
    pub runtime: Arc<Cluster>,
    /// The cluster with Flux or Argo CD.
    pub infra: Arc<Cluster>,
}

impl Api {
    pub fn new(client: Client) -> Self {
        let cluster = Arc::new(Cluster::for_requests(client, DEADLINE));
        Self { runtime: cluster.clone(), infra: cluster }
    }

    /// For requests to the cluster with Flux or Argo CD.
    pub fn on_infra(&self) -> Self {
        Self { runtime: self.infra.clone(), infra: self.infra.clone() }
    }

    pub fn default_namespace(&self) -> String {
        self.runtime.default_namespace()
    }

    pub async fn choose(&self, namespace: Option<&str>, name: Option<&str>) -> Result<Document> {
        let name = name.map(bare_name);
        let in_namespace = async |namespace| {
            let listed = self.list(Kind::PLATFORM_MESH, namespace, &ListParams::default()).await?;
            let mut meshes = listed
                .context("the cluster has no PlatformMesh CRD: is the operator installed there?")?;
            meshes.retain(|mesh| name.is_none_or(|name| mesh.key.name() == name));
            anyhow::Ok(meshes)
        };
        let default_namespace = self.default_namespace();
        let searched = namespace.unwrap_or(&default_namespace);
        if let Some(name) = name
            && let Some(mesh) = self.get(Kind::PLATFORM_MESH, &Key::new(searched, name)).await?
        {
            return Ok(mesh);
        }
        let mut meshes = in_namespace(Some(searched)).await?;
        if meshes.is_empty() && namespace.is_none() {
            // The search is only a convenience, so a user who may not list all namespaces just finds nothing.
            if let Ok(anywhere) = in_namespace(None).await {
                meshes = anywhere;
            }
        }
        match &meshes[..] {
            [mesh] => document(mesh),
            [] => bail!(
                "there is no PlatformMesh {}in the namespace {searched}",
                name.map(|name| format!("{name} ")).unwrap_or_default()
            ),
            _ => {
                let names: Vec<_> = meshes.iter().map(|mesh| mesh.key.to_string()).collect();
                bail!(
                    "there are several PlatformMeshes; give the name and -n of one of {}",
                    names.join(", ")
                )
            }
        }
    }

    pub async fn get(&self, kind: Kind, key: &Key) -> Result<Option<Document>> {
        self.get_live(kind, key).await?.as_deref().map(document).transpose()
    }

    /// The object, once its status describes its spec. Right after an edit the status is out of date.
    pub async fn once_observed(&self, kind: Kind, key: &Key) -> Result<Document> {
        let deadline = Instant::now() + Duration::from_secs(5);
        loop {
            let object =
                self.get(kind, key).await?.with_context(|| format!("{kind} {key} was deleted"))?;
            let is_observed = object.value["status"]["observedGeneration"]
                == object.value["metadata"]["generation"];
            if is_observed || Instant::now() > deadline {
                return Ok(object);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn get_live(&self, kind: Kind, key: &Key) -> Result<Option<Arc<Live>>> {
        self.runtime.get_uncached(&target(kind, key)?).await.map_err(explained)
    }

    /// Every object of a kind, in one namespace or in all. None if the cluster lacks the kind.
    pub async fn all(&self, kind: Kind, namespace: Option<&str>) -> Result<Vec<Arc<Live>>> {
        Ok(self.list(kind, namespace, &ListParams::default()).await?.unwrap_or_default())
    }

    pub async fn revisions(&self, mesh: &Key) -> Result<StoredRevisions> {
        let of_type = ListParams::default().fields(&format!("type={REVISION_SECRET_TYPE}"));
        let secrets = self.list(Kind::SECRET, Some(mesh.namespace()), &of_type).await?;
        Ok(StoredRevisions(History::new(mesh, secrets.into_iter().flatten())))
    }

    /// Sends a merge patch to a PlatformMesh, and returns what the server stored.
    pub async fn patch(&self, mesh: &Key, patch: Value) -> Result<Value> {
        self.patch_object(Kind::PLATFORM_MESH, mesh, patch).await
    }

    pub async fn patch_object(&self, kind: Kind, key: &Key, patch: Value) -> Result<Value> {
        let target = target(kind, key)?;
        let stored =
            self.runtime.merge_patch(&target, CLI_MANAGER, patch).await.map_err(explained)?;
        Ok(document(&*stored.with_context(|| format!("{target} is gone"))?)?.value)
    }

    pub async fn user_name(&self) -> Result<String> {
        self.runtime.user_name().await.map_err(explained)?.context("the server names no user")
    }

    /// `None` if the cluster does not have the kind.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        parameters: &ListParams,
    ) -> Result<Option<Vec<Arc<Live>>>> {
        namespace.map(check_name).transpose()?;
        self.runtime.list_uncached(kind, namespace, parameters).await.map_err(explained)
    }
}

fn document(live: &Live) -> Result<Document> {
    let value = live.decode().map_err(|why| anyhow!("cannot read {}: {why}", live.key))?;
    Ok(Document::from_cluster(value))
}

pub(super) fn explained(failure: Failure) -> anyhow::Error {
    match failure.status_code() {
        Some(401) => anyhow!("the cluster does not accept the kubeconfig's credentials"),
        Some(_) => anyhow!("{}", failure.to_string().lines().next().unwrap_or_default()),
        None => anyhow!("cannot reach the cluster of the kubeconfig: {failure}"),
    }
}

fn target(kind: Kind, key: &Key) -> Result<ObjectRef> {
    check_name(key.namespace())?;
    check_name(key.name())?;
    Ok(kind.at(key))
}

/// A name becomes part of a URL.
fn check_name(name: &str) -> Result<()> {
    ensure!(name.is_empty() || is_object_name(name), "{name:?} is not a valid name");
    Ok(())
}

pub(super) struct StoredRevisions(pub History);

impl StoredRevisions {
    pub fn in_force(&self) -> Result<Option<Revision>> {
        self.0.newest().map(|number| self.open(number)).transpose()
    }

    /// The revisions that have been Ready. Each revision records the last Ready revision before it, and the
    /// status has the latest of all.
    pub fn were_ready(&self, mesh: &PlatformMesh) -> BTreeSet<i64> {
        let latest = mesh.status.as_ref().and_then(|status| status.last_ready_revision);
        self.0.readable().filter_map(|revision| revision.last_ready).chain(latest).collect()
    }

    pub fn open(&self, number: i64) -> Result<Revision> {
        let Some(revision) = self.0.open(number) else {
            let known: Vec<_> = self.0.numbers().map(|number| number.to_string()).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            bail!("there is no revision {number}; on record: {known}");
        };
        revision.with_context(|| format!("cannot read revision {number}"))
    }
}
