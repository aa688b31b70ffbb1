//! Finding who else has the Helm release that a new release would take.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::Context;
use crate::model::adoption;
use crate::model::claim::{HELM_RECORDS, HelmClaim, HelmRecord, Rival, WorkloadCluster};
use crate::model::release::HELM_KINDS;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Applier;
use crate::runtime::cluster::{Cluster, Failure, Fault, Scope};

/// For each claim: the HelmReleases and Applications on `cluster` that have its Helm release.
pub(super) async fn rivals(
    applier: &Applier,
    cluster: &Arc<Cluster>,
    claims: &[HelmClaim],
) -> Result<Vec<Vec<Rival>>, Failure> {
    let places = claims
        .iter()
        .enumerate()
        .flat_map(|(index, claim)| claim.places().into_iter().map(move |place| (index, place)));
    let (claim_indexes, places): (Vec<usize>, Vec<Key>) = places.unzip();
    let mut rivals = Vec::from_iter(claims.iter().map(|_| Vec::<Rival>::new()));
    for kind in HELM_KINDS.into_iter().filter(|_| !claims.is_empty()) {
        let found = match applier.reader.find(cluster, kind, &places).await {
            // RBAC may leave out the technology that is not in use. For the other, the write fails.
            Err(Failure { fault: Fault::NotInstalled | Fault::Status(403), .. }) => {
                if claims.iter().all(|claim| claim.release.kind != kind) {
                    applier.reader.forget(cluster, Scope::all(kind));
                }
                continue;
            }
            found => found?,
        };
        for (&index, keys) in claim_indexes.iter().zip(found) {
            for target in keys.into_iter().map(|key| ObjectRef { kind, key }) {
                if rivals[index].iter().all(|known| known.target() != target)
                    && let Some(live) = applier.reader.get(cluster, &target).await?
                {
                    rivals[index].extend(claims[index].rival(kind, &live));
                }
            }
        }
    }
    Ok(rivals)
}

/// Reads Helm's records, and lists each namespace only once.
#[derive(Default)]
pub(super) struct HelmRecords(BTreeMap<(bool, String), BTreeMap<Key, Arc<Live>>>);

impl HelmRecords {
    /// The records that decide the claim. Clusters and namespaces that the operator cannot see have none.
    pub async fn for_claim(
        &mut self,
        context: &Context,
        applier: &Applier,
        claim: &HelmClaim,
    ) -> Result<Vec<HelmRecord>, Failure> {
        let cluster = match claim.cluster(&context.settings) {
            Some(WorkloadCluster::Infra) => &context.infra,
            Some(WorkloadCluster::Runtime) => &context.runtime,
            None => return Ok(Vec::new()),
        };
        self.on(cluster, applier, claim).await
    }

    /// The same, for a claim whose workloads are on `cluster`.
    pub async fn on(
        &mut self,
        cluster: &Arc<Cluster>,
        applier: &Applier,
        claim: &HelmClaim,
    ) -> Result<Vec<HelmRecord>, Failure> {
        let mut records = self.at(cluster, applier, claim, claim.places()).await?;
        if !records.is_empty() {
            records.extend(self.at(cluster, applier, claim, claim.neighbours()).await?);
        }
        Ok(records)
    }

    async fn at(
        &mut self,
        cluster: &Arc<Cluster>,
        applier: &Applier,
        claim: &HelmClaim,
        places: Vec<Key>,
    ) -> Result<Vec<HelmRecord>, Failure> {
        let mut records = Vec::new();
        for place in places.into_iter().filter(|place| cluster.watches(place.namespace())) {
            let newest = match self.0.entry((claim.is_remote(), place.namespace().to_owned())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let scope =
                        Scope::labelled_metadata(Kind::SECRET, place.namespace(), HELM_RECORDS);
                    unknown.insert(HelmRecord::newest(
                        applier.reader.list(cluster, scope, None).await?,
                    ))
                }
            };
            if let Some(metadata) = newest.get(&place) {
                records.extend(read(cluster, metadata).await?);
            }
        }
        Ok(records)
    }
}

/// The Secret is fetched once for each of its versions.
async fn read(cluster: &Cluster, metadata: &Live) -> Result<Option<HelmRecord>, Failure> {
    if let Some(known) = metadata.known_memo::<HelmRecord>() {
        return Ok(Some(HelmRecord::clone(&known)));
    }
    let secret =
        cluster.fetch(&ObjectRef { kind: Kind::SECRET, key: metadata.key.clone() }).await?;
    Ok(secret.map(|secret| HelmRecord::clone(&metadata.memo(|| HelmRecord::read(&secret)))))
}

/// Stops a rival that its owner has given up. `Ok` once deleting it would uninstall nothing.
pub(super) async fn supersede(
    applier: &Applier,
    cluster: &Arc<Cluster>,
    rival: &Rival,
    successor: &ObjectRef,
) -> Result<(), Blocked> {
    let target = rival.target();
    let waiting = || Blocked::waiting(format!("{successor} is created once {target} is stopped"));
    if rival.live().deleting {
        return Err(waiting());
    }
    let request = |live: &Live| adoption::supersede(target.kind, live, successor);
    let Some(first) = request(rival.live()) else { return Ok(()) };
    applier.ask_controller(cluster, target.kind, rival.live(), first).await?;
    match applier.reader.get(cluster, &target).await? {
        Some(live) if live.deleting || request(&live).is_some() => Err(waiting()),
        _ => Ok(()),
    }
}
