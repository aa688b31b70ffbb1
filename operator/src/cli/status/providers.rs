//! The ManagedProviders of a platform, and the Providers in its kcp.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Config;
use platform_mesh_subroutines::object::{Key, Kind, Live};
use platform_mesh_subroutines::runtime::cluster::connect;
use platform_mesh_subroutines::settings::ProviderSettings;
use serde::Serialize;
use serde_json::Value;

use crate::cli::cluster::Api;
use crate::kubeconfig;

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct ProviderRow {
    pub kind: &'static str,
    /// A Provider has the id of its workspace in place of the namespace.
    pub name: Key,
    pub phase: String,
    /// The reason of `Ready`. It is empty until the operator has reported on the current generation.
    pub reason: String,
    pub message: String,
}

impl ProviderRow {
    fn new(kind: Kind, live: &Live) -> Self {
        let object: Value = live.decode().unwrap_or_default();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let ready = conditions
            .find(|it| it["type"] == "Ready" && it["observedGeneration"] == live.generation);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let namespace = live.annotation("kcp.io/cluster").unwrap_or(live.key.namespace());
        Self {
            kind: kind.name(),
            name: Key::new(namespace, live.key.name()),
            phase: ready.map_or("Pending".into(), |_| text(&object["status"]["phase"])),
            reason: ready.map(|it| text(&it["reason"])).unwrap_or_default(),
            message: ready
                .filter(|it| it["status"] != "True")
                .map(|it| text(&it["message"]))
                .unwrap_or_default(),
        }
    }
}

pub(super) async fn managed(cluster: &Api, mesh: &Key) -> Result<Vec<ProviderRow>> {
    let all = cluster.all(Kind::MANAGED_PROVIDER, Some(mesh.namespace())).await?;
    let is_its = |it: Value| it["spec"]["platformMeshRef"]["name"] == mesh.name();
    let own = all.iter().filter(|live| live.decode().is_ok_and(is_its));
    Ok(own.map(|live| ProviderRow::new(Kind::MANAGED_PROVIDER, live)).collect())
}

/// Credentials for kcp.
pub(super) struct KcpLogin(Config);

impl KcpLogin {
    pub async fn read(file: &Path) -> Result<Self> {
        Ok(Self(kubeconfig::open(Some(file), None).await?.0))
    }

    /// Those of every workspace. An endpoint may have a host that only the cluster knows, so only
    /// its path is used if the slice has no other.
    pub async fn providers(&self) -> Result<Vec<ProviderRow>> {
        let ProviderSettings { slice_name, slice_workspace, .. } = ProviderSettings::default();
        let own = &self.0.cluster_url;
        let origin = format!(
            "{}://{}",
            own.scheme_str().unwrap_or("https"),
            own.authority().context("kcp has no host")?
        );
        let system = self.at(&format!("{origin}/clusters/{slice_workspace}"))?;
        let slice = system.get(Kind::ENDPOINT_SLICE, &Key::new("", &slice_name)).await?;
        let slice = slice.with_context(|| {
            format!("kcp has no APIExportEndpointSlice {slice_name} in {slice_workspace}")
        })?;
        let endpoints = slice.value["status"]["endpoints"].as_array().into_iter().flatten();
        let mut urls: Vec<String> =
            endpoints.filter_map(|it| Some(it["url"].as_str()?.into())).collect();
        if let [only] = &mut urls[..] {
            *only = format!("{origin}{}", only.parse::<http::Uri>()?.path());
        }
        let mut rows = Vec::new();
        for url in urls {
            let all = self.at(&format!("{url}/clusters/*"))?.all(Kind::PROVIDER, None).await?;
            rows.extend(all.iter().map(|live| ProviderRow::new(Kind::PROVIDER, live)));
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    fn at(&self, url: &str) -> Result<Api> {
        let mut config = self.0.clone();
        config.cluster_url = url.parse()?;
        Ok(Api::new(connect(config)?))
    }
}
