//! Reading what a status report shows, which needs no access to Secrets.

use anyhow::Result;
use std::collections::BTreeSet;

use kube::ResourceExt;
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::model::profile::profile_digest;
use platform_mesh_subroutines::model::release;
use platform_mesh_subroutines::object::{Key, Kind};

use super::{Api, KcpLogin, providers};
use crate::cli::input::config_maps;
use crate::cli::program;
use crate::view::{Observations, StatusReport};

/// The kinds that come before a release.
const SOURCE_KINDS: [Kind; 4] =
    [Kind::HELM_REPOSITORY, Kind::GIT_REPOSITORY, Kind::OCI_REPOSITORY, Kind::HELM_CHART];

pub(super) async fn gather(
    clusters: &Api,
    kcp: Option<&KcpLogin>,
    mesh: &PlatformMesh,
) -> StatusReport {
    let home = mesh.namespace().unwrap_or_default();
    let status = mesh.status.clone().unwrap_or_default();
    let namespaces: BTreeSet<&str> =
        status.components.iter().map(|component| component.namespace.as_str()).collect();
    let resource_lists = namespaces
        .iter()
        .copied()
        .chain([home.as_str()])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|namespace| (Kind::RESOURCE, namespace));
    let part_lists = SOURCE_KINDS
        .into_iter()
        .chain(release::kinds())
        .flat_map(|kind| namespaces.iter().map(move |namespace| (kind, *namespace)));
    let lists = resource_lists.chain(part_lists).map(|(kind, namespace)| async move {
        let cluster = if kind == Kind::RESOURCE { clusters.clone() } else { clusters.on_infra() };
        (kind, cluster.all(kind, Some(namespace)).await)
    });
    let (mut objects, mut unreadable) = (Vec::new(), BTreeSet::new());
    for (kind, listed) in futures::future::join_all(lists).await {
        match listed {
            Ok(listed) => objects.extend(listed.into_iter().map(|live| (kind, live))),
            // HelmCharts and Modules only add a cause, so a role that may not list them is no fault.
            Err(_) if matches!(kind, Kind::HELM_CHART | Kind::MODULE) => {}
            Err(error) => {
                unreadable.insert(error.to_string());
            }
        }
    }

    let platform_mesh = Key::new(&home, &mesh.name_any());
    let mut lists = vec![providers::managed(clusters, &platform_mesh).await];
    if let Some(kcp) = kcp {
        lists.push(kcp.providers().await);
    }
    let mut providers = Vec::new();
    for listed in lists {
        match listed {
            Ok(rows) => providers.extend(rows),
            Err(error) => unreadable.extend([error.to_string()]),
        }
    }

    let has_seen_profile = match &status.observed_profile {
        None => true,
        Some(observed) => match current_profile(clusters, mesh).await {
            Ok(current) => current == *observed,
            Err(error) => {
                unreadable.insert(format!("whether the profile has changed since: {error}"));
                true
            }
        },
    };
    StatusReport::new(mesh, Observations { objects, providers, has_seen_profile, unreadable })
        .with_causes(program())
}

async fn current_profile(cluster: &Api, mesh: &PlatformMesh) -> Result<String> {
    let mut found = [None, None];
    for (key, slot) in config_maps(mesh).iter().zip(&mut found) {
        *slot = cluster.get_live(Kind::CONFIG_MAP, key).await?;
    }
    Ok(profile_digest(found.each_ref().map(Option::as_deref)))
}
