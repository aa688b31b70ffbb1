//! Which of the objects and Helm releases that a plan adds exist already, and whose they are.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use kube::api::ListParams;
use platform_mesh_subroutines::model::claim::{
    HELM_RECORDS, HelmClaim, HelmRecord, Rival, WorkloadCluster, places_of,
};
use platform_mesh_subroutines::model::content::Revision;
use platform_mesh_subroutines::model::owner::{Claimant, ExistingObjects};
use platform_mesh_subroutines::model::release::HELM_KINDS;
use platform_mesh_subroutines::model::revision::{Assessment, History};
use platform_mesh_subroutines::object::{Key, Kind, Live, ObjectRef, Peers};
use platform_mesh_subroutines::settings::Settings;

use super::cluster::Apis;
use super::input::Description;
use super::show::remark;

/// `base` is the revision in force. What the user may not read gets a warning.
pub(super) async fn find(
    clusters: &Apis,
    description: &Description,
    (base, history): (Option<&Revision>, &History),
    change: &Assessment,
) -> ExistingObjects {
    let (mesh, claims) = (&description.key, HelmClaim::all_in(change));
    let objects = or_warn("what it adds", same_named(clusters, change).await);
    let rivals = rivals(clusters, description, &claims).await;
    let records = or_warn("its Helm releases", records(clusters, description, &claims).await);

    let found =
        objects.iter().map(|(_, live)| &**live).chain(rivals.iter().flatten().map(Rival::live));
    let namespaces = BTreeSet::from_iter(found.map(|live| live.key.namespace()));
    let (peers, others) = or_warn("what it adds", others(clusters, description, &namespaces).await);
    let (claimant, mut existing) =
        (Claimant { mesh, peers: &peers, others: &others }, ExistingObjects::default());
    for (target, live) in objects {
        let is_listed = history.lists(&target, Some(&live.uid));
        existing.add(change, target.kind, &live, &claimant.owner_of(target.kind, &live, is_listed));
    }
    for (claim, rivals) in claims.iter().zip(rivals) {
        let with_holder = |rival| {
            let holder = claimant.holder_of(&rival, history);
            (rival, holder)
        };
        let rivals = Vec::from_iter(rivals.into_iter().map(with_holder));
        let records = records.get(&claim.release).map_or(&[][..], Vec::as_slice);
        existing.add_claim(claim, (&rivals, records), (base, history));
    }
    existing
}

fn or_warn<T: Default>(what: &str, found: Result<T>) -> T {
    found.unwrap_or_else(|error| {
        remark(&format!("warning: cannot check whether someone else has {what}: {error:#}"));
        T::default()
    })
}

/// All PlatformMeshes, and the revisions of those that may claim something in `namespaces`.
async fn others(
    clusters: &Apis,
    Description { key: mesh, settings: Settings { tenancy, .. }, .. }: &Description,
    namespaces: &BTreeSet<&str>,
) -> Result<(Peers, Vec<(Key, History)>)> {
    if namespaces.is_empty() {
        return Ok(Default::default());
    }
    // As for the operator, a tenant's revisions count only inside its namespace.
    let all = clusters.runtime.all(Kind::PLATFORM_MESH, None).await?;
    let counts = |other: &Key| {
        other != mesh
            && tenancy.may_reach(mesh.namespace(), other.namespace())
            && namespaces.iter().any(|namespace| tenancy.may_reach(other.namespace(), namespace))
    };
    let mut others = Vec::new();
    for other in all.iter().filter(|other| counts(&other.key)) {
        others.push((other.key.clone(), clusters.runtime.revisions(&other.key).await?.0));
    }
    Ok((Peers::new(Kind::PLATFORM_MESH, all.into()), others))
}

async fn same_named(clusters: &Apis, change: &Assessment) -> Result<Vec<(ObjectRef, Arc<Live>)>> {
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

/// For each claim: the HelmReleases and Applications that have its Helm release.
async fn rivals(
    clusters: &Apis,
    description: &Description,
    claims: &[HelmClaim],
) -> Vec<Vec<Rival>> {
    let home = description.key.namespace();
    let only_home = Some(home).filter(|_| !description.settings.tenancy.may_reach(home, ""));
    let mut by_place = BTreeMap::<Key, Vec<(Kind, Arc<Live>)>>::new();
    for kind in HELM_KINDS.into_iter().filter(|_| !claims.is_empty()) {
        let listed = match clusters.infra.all(kind, only_home).await {
            Ok(listed) => listed,
            refused => {
                or_warn("its Helm releases in another namespace", refused);
                clusters.infra.all(kind, Some(home)).await.unwrap_or_default()
            }
        };
        for live in listed {
            for place in places_of(kind, &live) {
                by_place.entry(place).or_default().push((kind, live.clone()));
            }
        }
    }
    let of_claim = |claim: &HelmClaim| {
        let found = claim.places().into_iter().filter_map(|place| by_place.get(&place)).flatten();
        let distinct = BTreeMap::from_iter(found.map(|(kind, live)| ((*kind, &live.key), live)));
        distinct.into_iter().filter_map(|((kind, _), live)| claim.rival(kind, live)).collect()
    };
    claims.iter().map(of_claim).collect()
}

/// By release: the records of Helm that decide its claim.
async fn records(
    clusters: &Apis,
    description: &Description,
    claims: &[HelmClaim],
) -> Result<BTreeMap<ObjectRef, Vec<HelmRecord>>> {
    let (mut lists, mut records) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    // Older versions are large, and say nothing.
    let newest = ListParams::default().labels(&format!("{HELM_RECORDS},status!=superseded"));
    for claim in claims {
        let Some(cluster) = claim.cluster(&description.settings) else { continue };
        let api = match cluster {
            WorkloadCluster::Infra => &clusters.infra,
            WorkloadCluster::Runtime => &clusters.runtime,
        };
        for place in claim.places() {
            let listed = match lists.entry((cluster, place.namespace().to_owned())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let secrets = api.list(Kind::SECRET, Some(place.namespace()), &newest).await?;
                    unknown.insert(HelmRecord::newest(secrets.unwrap_or_default()))
                }
            };
            let Some(own) = listed.get(&place) else { continue };
            let neighbours = claim.neighbours();
            let secrets =
                [own].into_iter().chain(neighbours.iter().filter_map(|it| listed.get(it)));
            let read = secrets.map(|secret| HelmRecord::read(secret));
            records.entry(claim.release.clone()).or_default().extend(read);
        }
    }
    Ok(records)
}
