//! The ManagedProviders of a platform, and the Providers in its kcp.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Config;
use platform_mesh_subroutines::object::{Key, Kind};
use platform_mesh_subroutines::runtime::cluster::connect;
use platform_mesh_subroutines::settings::{ProviderSettings, Settings};
use serde_json::Value;

use crate::cli::cluster::Api;
use crate::kubeconfig;
use crate::view::ProviderRow;

pub(super) async fn managed(cluster: &Api, mesh: &Key) -> Result<Vec<ProviderRow>> {
    let all = cluster.all(Kind::MANAGED_PROVIDER, Some(mesh.namespace())).await?;
    let names_mesh = |object: Value| object["spec"]["platformMeshRef"]["name"] == mesh.name();
    let own = all.iter().filter(|live| live.decode().is_ok_and(names_mesh));
    Ok(own.map(|live| ProviderRow::new(Kind::MANAGED_PROVIDER, live)).collect())
}

pub(super) struct KcpLogin(Config);

impl KcpLogin {
    pub async fn read(file: &Path) -> Result<Self> {
        Ok(Self(kubeconfig::open(Some(file), None).await?.0))
    }

    /// The Providers of every workspace. An endpoint may have a host that only the cluster can resolve, so
    /// only the path is used if the slice has a single endpoint.
    pub async fn providers(&self) -> Result<Vec<ProviderRow>> {
        let ProviderSettings { slice_name, slice_workspace, .. } = Settings::default().providers;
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
            endpoints.filter_map(|endpoint| Some(endpoint["url"].as_str()?.into())).collect();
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
