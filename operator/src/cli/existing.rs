//! Which of the objects that a plan adds exist already, and whose they are.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use platform_mesh_subroutines::model::owner::{Claimant, ExistingObjects};
use platform_mesh_subroutines::model::revision::{Assessment, History};
use platform_mesh_subroutines::object::{Key, Kind, Live, ObjectRef, Peers};
use platform_mesh_subroutines::settings::Tenancy;

use super::cluster::Apis;
use super::show::remark;

/// What the user may not read gets a warning.
pub(super) async fn find(
    clusters: &Apis,
    mesh: &Key,
    history: &History,
    change: &Assessment,
    tenancy: &Tenancy,
) -> ExistingObjects {
    let found = async {
        let (objects, mut existing) = (read(clusters, change).await?, ExistingObjects::default());
        if objects.is_empty() {
            return anyhow::Ok(existing);
        }
        // As for the operator, a tenant's revisions count only inside its namespace.
        let all = clusters.runtime.all(Kind::PLATFORM_MESH, None).await?;
        let counts = |other: &Key| {
            other != mesh
                && tenancy.may_reach(mesh.namespace(), other.namespace())
                && objects
                    .iter()
                    .any(|(it, _)| tenancy.may_reach(other.namespace(), it.key.namespace()))
        };
        let mut others = Vec::new();
        for other in all.iter().filter(|other| counts(&other.key)) {
            others.push((other.key.clone(), clusters.runtime.revisions(&other.key).await?.0));
        }
        let peers = Peers::new(Kind::PLATFORM_MESH, all.into());
        let claimant = Claimant { mesh, peers: &peers, others: &others };
        for (target, live) in objects {
            let is_listed = history.lists(&target, Some(&live.uid));
            existing.add(
                change,
                target.kind,
                &live,
                &claimant.owner_of(target.kind, &live, is_listed),
            );
        }
        Ok(existing)
    };
    found.await.unwrap_or_else(|error| {
        remark(&format!("warning: cannot check whether someone else has what it adds: {error:#}"));
        ExistingObjects::default()
    })
}

async fn read(clusters: &Apis, change: &Assessment) -> Result<Vec<(ObjectRef, Arc<Live>)>> {
    let (added, mut lists) = (BTreeSet::from_iter(change.additions()), BTreeMap::new());
    for ObjectRef { kind, key } in &added {
        if let Entry::Vacant(place) = lists.entry((*kind, key.namespace())) {
            place.insert(clusters.infra.all(*kind, Some(key.namespace())).await?);
        }
    }
    let all = lists.into_iter().flat_map(|((kind, _), list)| {
        list.into_iter().map(move |live| (ObjectRef { kind, key: live.key.clone() }, live))
    });
    Ok(all.filter(|(target, _)| added.contains(target)).collect())
}
