//! Finding who else has the Helm release that a new release would take.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::access::TargetAccess;
use crate::model::claim::{HELM_RECORDS, HelmClaim, HelmRecord, Rival};
use crate::model::release::HELM_KINDS;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::cluster::{Cluster, Failure, Fault, Scope};

impl TargetAccess<'_> {
    /// For each claim: the HelmReleases and Applications that have the claim's Helm release.
    pub async fn rivals(self, claims: &[HelmClaim]) -> Result<Vec<Vec<Rival>>, Failure> {
        let (applier, cluster) = (self.applier, &self.target.controllers);
        let places = claims
            .iter()
            .enumerate()
            .flat_map(|(index, claim)| claim.places().into_iter().map(move |place| (index, place)));
        let (claim_indexes, places): (Vec<usize>, Vec<Key>) = places.unzip();
        let mut rivals = Vec::from_iter(claims.iter().map(|_| Vec::<Rival>::new()));
        let mut lists = RecordLists::default();
        for kind in HELM_KINDS.into_iter().filter(|_| !claims.is_empty()) {
            let found = match applier.reader.find(cluster, kind, &places).await {
                // RBAC may leave out an unused technology. For the technology in use, the write fails.
                Err(Failure {
                    fault: Fault::NotInstalled | Fault::Status(403) | Fault::OutOfReach,
                    ..
                }) => {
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
                        let claim = &claims[index];
                        let mut rival = claim.rival(kind, &live, &[]);
                        if rival.is_none() && kind == Kind::HELM_RELEASE {
                            // The caller reads the records too, and reports a failure.
                            let records = self.records_at(claim, claim.places(), &mut lists).await;
                            rival = claim.rival(kind, &live, &records.unwrap_or_default());
                        }
                        rivals[index].extend(rival);
                    }
                }
            }
        }
        Ok(rivals)
    }

    /// Helm's records that decide the claim, from the clusters and namespaces that the operator can see.
    pub async fn helm_records(
        self,
        claim: &HelmClaim,
        lists: &mut RecordLists,
    ) -> Result<Vec<HelmRecord>, Failure> {
        let mut records = self.records_at(claim, claim.places(), lists).await?;
        if !records.is_empty() {
            records.extend(self.records_at(claim, claim.neighbours(), lists).await?);
        }
        Ok(records)
    }

    async fn records_at(
        self,
        claim: &HelmClaim,
        places: Vec<Key>,
        RecordLists(lists): &mut RecordLists,
    ) -> Result<Vec<HelmRecord>, Failure> {
        let Some(cluster) = self.target.cluster_of(&claim.installation) else {
            return Ok(Vec::new());
        };
        let mut records = Vec::new();
        for place in places.into_iter().filter(|place| cluster.watches(place.namespace())) {
            let newest =
                match lists.entry((claim.installation.is_remote, place.namespace().to_owned())) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => {
                        let scope =
                            Scope::labelled_metadata(Kind::SECRET, place.namespace(), HELM_RECORDS);
                        unknown.insert(HelmRecord::newest(
                            self.applier.reader.list(cluster, scope, None).await?,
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

/// The newest record of each Helm release, so that many claims list each namespace only once.
#[derive(Default)]
pub(crate) struct RecordLists(BTreeMap<(bool, String), BTreeMap<Key, Arc<Live>>>);

/// The Secret is fetched once for each of its versions.
async fn read(cluster: &Cluster, metadata: &Live) -> Result<Option<HelmRecord>, Failure> {
    if let Some(known) = metadata.known_memo::<HelmRecord>() {
        return Ok(Some(HelmRecord::clone(&known)));
    }
    let secret = cluster.fetch(&Kind::SECRET.at(&metadata.key)).await?;
    Ok(secret.map(|secret| HelmRecord::clone(&metadata.memo(|| HelmRecord::read(&secret)))))
}
