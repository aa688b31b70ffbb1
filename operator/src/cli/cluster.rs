//! The command line's view of a cluster. Whatever goes wrong becomes one line.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::core::{DynamicObject, Request, Resource};
use platform_mesh_api::REVISION_SECRET_TYPE;
use platform_mesh_subroutines::object::{Key, Kind, Live};
use platform_mesh_subroutines::revision::{History, Revision};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::input::Document;
use super::{bare_name, is_object_name};
use crate::kubeconfig;

const DEADLINE: Duration = Duration::from_secs(30);
/// Not one of the operator's managers, and not kubectl's, whose fields Flux takes away.
pub(super) const FIELD_MANAGER: &str = "platform-mesh-cli";

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterFlags {
    /// The PlatformMesh's namespace. Default: the context's, or else wherever the only one is
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig. Default: $KUBECONFIG, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> Result<Cluster> {
        Cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// Connects, and finds the PlatformMesh of that name or the only one.
    pub async fn open(&self, name: Option<&str>) -> Result<(Cluster, Document)> {
        let cluster = self.connect().await?;
        let mesh = cluster.choose(self.namespace.as_deref(), name).await?;
        Ok((cluster, mesh))
    }
}

#[derive(Clone)]
pub(super) struct Cluster(pub Client);

impl Cluster {
    pub async fn connect(file: Option<&Path>, context: Option<&str>) -> Result<Self> {
        kubeconfig::client(file, context).await.map(Self)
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
        let searched = namespace.unwrap_or(self.0.default_namespace());
        if let Some(name) = name
            && let Some(mesh) = self.get(Kind::PLATFORM_MESH, &Key::new(searched, name)).await?
        {
            return Ok(mesh);
        }
        let mut meshes = in_namespace(searched).await?;
        if meshes.is_empty() && namespace.is_none() {
            // Only a convenience, so a user who may not look everywhere just finds nothing.
            meshes = in_namespace("").await.unwrap_or_default();
        }
        match &meshes[..] {
            [mesh] => mesh.decode().map(Document::from_cluster).map_err(|error| anyhow!(error)),
            [] => bail!(
                "there is no PlatformMesh {}in the namespace {searched}",
                name.map(|it| format!("{it} ")).unwrap_or_default()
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
        let request =
            requests(kind, key.namespace())?.get(&segment(key.name())?, &GetParams::default())?;
        let text = self.send(self.0.request_text(request)).await?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.map(Document::from_cluster))
    }

    /// `None` if the cluster does not have the kind. An empty namespace is all of them.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Option<Vec<Arc<Live>>>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let request = requests(kind, namespace)?.list(params)?;
        let Some(text) = self.send(self.0.request_text(request)).await? else { return Ok(None) };
        let List { items } =
            serde_json::from_str(&text).context("the server's answer is not a list")?;
        Ok(Some(
            items
                .into_iter()
                .map(|item| Live::parse(item).map(Arc::new))
                .collect::<Result<_, _>>()?,
        ))
    }

    /// Every object of a kind in a namespace; none if the cluster does not have the kind.
    pub async fn all(&self, kind: Kind, namespace: &str) -> Result<Vec<Arc<Live>>> {
        Ok(self.list(kind, namespace, &ListParams::default()).await?.unwrap_or_default())
    }

    pub async fn revisions(&self, mesh: &Key) -> Result<Revisions> {
        let of_type = ListParams::default().fields(&format!("type={REVISION_SECRET_TYPE}"));
        let secrets = self.list(Kind::SECRET, mesh.namespace(), &of_type).await?;
        Ok(Revisions(History::new(mesh, secrets.unwrap_or_default())))
    }

    /// Sends a merge patch to a PlatformMesh, and returns what the server stored.
    pub async fn patch(&self, mesh: &Key, patch: Value) -> Result<Value> {
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = requests(Kind::PLATFORM_MESH, mesh.namespace())?.patch(
            mesh.name(),
            &params,
            &Patch::Merge(patch),
        )?;
        let text = self.send(self.0.request_text(request)).await?;
        Ok(serde_json::from_str(&text.with_context(|| format!("PlatformMesh {mesh} is gone"))?)?)
    }

    async fn send(
        &self,
        request: impl Future<Output = kube::Result<String>>,
    ) -> Result<Option<String>> {
        match tokio::time::timeout(DEADLINE, request).await {
            Ok(Ok(text)) => Ok(Some(text)),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                404 => Ok(None),
                401 => bail!("the cluster does not accept the kubeconfig's credentials"),
                _ => bail!("{}", status.message.lines().next().unwrap_or_default()),
            },
            Ok(Err(error)) => {
                let causes =
                    std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
                bail!(
                    "cannot reach the cluster of the kubeconfig: {}",
                    causes.last().unwrap_or(&error)
                )
            }
            Err(_) => bail!("the cluster did not answer within {DEADLINE:?}"),
        }
    }
}

fn requests(kind: Kind, namespace: &str) -> Result<Request> {
    let namespace = Some(segment(namespace)?).filter(|namespace| !namespace.is_empty());
    Ok(Request::new(DynamicObject::url_path(&kind.api_resource(), namespace.as_deref())))
}

/// A name that can stand in a URL as it is.
fn segment(name: &str) -> Result<String> {
    (name.is_empty() || is_object_name(name))
        .then(|| name.to_owned())
        .with_context(|| format!("{name:?} is not a valid name"))
}

/// The revisions of one PlatformMesh.
pub(super) struct Revisions(pub History);

impl Revisions {
    pub fn in_force(&self) -> Result<Option<Revision>> {
        self.0.newest().map(|number| self.open(number)).transpose()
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
