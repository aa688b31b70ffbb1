//! One owner for each Helm release.
//!
//! Helm upgrades whatever release it finds under a name, and takes the objects of a namesake in the
//! target namespace. So a release is made only if nobody else has its name there.

mod helm_record;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::ADOPT_ANNOTATION;
use serde_json::Value;

pub(crate) use self::helm_record::{HELM_RECORDS, HelmRecord};
use super::adoption::is_superseded;
use super::content::{Component, Content};
use super::managers::belongs_to_provider;
use super::release::{self, HELM_KINDS, Installation};
use super::revision::Plan;
use crate::object::{Key, Kind, Live, ObjectRef, Owner};

/// The Helm release that a HelmRelease or an Application would take.
pub(crate) struct HelmClaim {
    /// The HelmRelease or Application that makes the claim.
    pub release: ObjectRef,
    pub(crate) installation: Installation,
    /// Another component of the platform that has the same Helm release, and goes first.
    sibling: Option<Key>,
    /// Where Helm has the records of the platform's other releases.
    neighbours: Arc<Vec<Key>>,
}

/// A live HelmRelease or Application that has a claim's Helm release.
pub(crate) struct Rival {
    pub(crate) kind: Kind,
    pub(crate) live: Arc<Live>,
    installation: Installation,
}

/// What becomes of a claim.
#[derive(Debug, PartialEq)]
pub(crate) enum ClaimOutcome {
    Free,
    /// Someone else has the Helm release. The text names the owner.
    Contested(String),
    /// The owner has given the Helm release up.
    Adopted {
        /// The namespace of Helm's record, if a record exists.
        storage_namespace: Option<String>,
        /// Why adopting the Helm release deletes workloads, if it does.
        reinstall: Option<String>,
    },
}

impl HelmClaim {
    /// `None` for a kind that gives Helm no release name.
    pub(crate) fn new(release: &ObjectRef, installation: Installation) -> Option<Self> {
        let claim = Self {
            release: release.clone(),
            installation,
            sibling: None,
            neighbours: Arc::default(),
        };
        HELM_KINDS.contains(&release.kind).then_some(claim)
    }

    pub(crate) fn of(component: &Component) -> Option<Self> {
        Self::new(component.release.as_ref()?.target(), component.installation()?)
    }

    /// The claims of the releases that `change` adds, reinstalls or moves.
    pub fn all_in(change: &Plan) -> Vec<Self> {
        let changed = change.impacts.iter().map(|impact| &impact.object);
        let targets = change.additions().chain(changed).filter(|t| HELM_KINDS.contains(&t.kind));
        let content = &change.content;
        let claim = |target: &ObjectRef| {
            let component = content.object(target).and(content.components.get(&target.key))?;
            Some((target.key.clone(), Self::of(component)?))
        };
        let mut claims = BTreeMap::from_iter(targets.filter_map(claim));
        if !claims.is_empty() {
            find_siblings(&mut claims, content);
        }
        claims.into_values().collect()
    }

    /// The namespaces in which Helm's record of a rival could be, each with the release's name.
    pub fn places(&self) -> Vec<Key> {
        self.installation.places()
    }

    /// The records of the platform's other releases in the namespaces of [`places`](Self::places). These
    /// records matter only if the claim's own name has a record.
    pub fn neighbours(&self) -> Vec<Key> {
        let places = self.places();
        let is_near = |other: &&Key| {
            other.name() != self.installation.name
                && places.iter().any(|own| own.namespace() == other.namespace())
        };
        self.neighbours.iter().filter(is_near).cloned().collect()
    }

    /// `live` as a rival, if it has the claimed Helm release. The rival may be the claim's own release. Two
    /// kubeconfigs may lead to one cluster, which only Helm's `records` on that cluster tell.
    pub fn rival(&self, kind: Kind, live: &Arc<Live>, records: &[HelmRecord]) -> Option<Rival> {
        let installation = installed_by(kind, live)?;
        let has_made_it = kind == Kind::HELM_RELEASE
            && records.iter().any(|record| {
                record.made_by.as_ref() == Some(&live.key)
                    && record.installation.places() == installation.places()
            });
        let is_rival = has_made_it || installation.collides_with(&self.installation);
        is_rival.then(|| Rival { kind, live: live.clone(), installation })
    }

    /// `records` are read from [`places`](Self::places) and [`neighbours`](Self::neighbours). If the claimant
    /// installed what a record describes, `own_installation` gives what the claimant asked for.
    pub(crate) fn judge(
        &self,
        rivals: &[(Rival, Owner)],
        records: &[HelmRecord],
        own_installation: impl Fn(&Installation, Option<Timestamp>) -> Option<Installation>,
    ) -> ClaimOutcome {
        if let Some(sibling) = &self.sibling {
            return ClaimOutcome::Contested(self.taken_by(format_args!("the component {sibling}")));
        }
        let mut given_up = Vec::new();
        for (rival, holder) in rivals.iter().filter(|(rival, _)| rival.target() != self.release) {
            match self.objection_to(rival, holder) {
                Some(objection) => return ClaimOutcome::Contested(objection),
                None if matches!(holder, Owner::Us) => {}
                None => given_up.push(&rival.installation),
            }
        }
        let mut other_chart = None;
        for record in self.without_a_live_owner(rivals.iter().map(|(rival, _)| rival), records) {
            // Helm deletes each object that its record lists and the chart lacks, whoever owns it now.
            let is_taker = |other: &&HelmRecord| {
                other.installation.name != self.installation.name
                    && other.shares_an_object_with(record)
            };
            if let Some(taker) = records.iter().find(is_taker) {
                let Installation { name, storage_namespace: namespace, .. } = &record.installation;
                return ClaimOutcome::Contested(format!(
                    "{} would go on with Helm's record of {name}, whose objects the Helm release {} \
                     has taken over; delete that record with `kubectl delete secret -n {namespace} \
                     -l owner=helm,name={name}`",
                    self.release, taker.installation.name
                ));
            }
            if let Some(own) = own_installation(&record.installation, record.first_deployed) {
                other_chart = other_chart.or(own.reason_to_swap_chart(&self.installation));
            } else if record.may_be_adopted || record.made_by.as_ref() == Some(&self.release.key) {
                given_up.push(&record.installation);
            } else {
                return ClaimOutcome::Contested(self.objection_to_record(record));
            }
        }
        match self.adoption_of(&given_up) {
            ClaimOutcome::Free if other_chart.is_some() => {
                ClaimOutcome::Adopted { storage_namespace: None, reinstall: other_chart }
            }
            outcome => outcome,
        }
    }

    /// Why the claim's release may not be created now, if someone has run `helm install` since the plan.
    pub(crate) fn objection_to_records(
        &self,
        rivals: &[Rival],
        records: &[HelmRecord],
    ) -> Option<String> {
        let mut records = self.without_a_live_owner(rivals.iter(), records);
        let record = records.find(|record| record.is_made_by_hand() && !record.may_be_adopted)?;
        Some(self.objection_to_record(record))
    }

    /// The records of the claim's Helm release that none of `rivals` stands for.
    fn without_a_live_owner<'a>(
        &self,
        rivals: impl Iterator<Item = &'a Rival> + Clone,
        records: &'a [HelmRecord],
    ) -> impl Iterator<Item = &'a HelmRecord> {
        records.iter().filter(move |HelmRecord { installation: found, .. }| {
            // The record was read on the claim's own cluster.
            let is_same_storage =
                |other: &Installation| other.storage_namespace == found.storage_namespace;
            found.name == self.installation.name
                && (found.namespace == self.installation.namespace
                    || is_same_storage(&self.installation))
                && !rivals.clone().any(|rival| is_same_storage(&rival.installation))
        })
    }

    fn objection_to_record(&self, record: &HelmRecord) -> String {
        let Installation { name, storage_namespace: namespace, .. } = &record.installation;
        let owner = match &record.made_by {
            Some(release) => format!("the former HelmRelease {release}"),
            None => format!("a `helm install` in the namespace {namespace}"),
        };
        format!(
            "{}; to take over the Helm release, run `kubectl annotate secret -n {namespace} \
             -l owner=helm,name={name} {ADOPT_ANNOTATION}=true`",
            self.taken_by(owner)
        )
    }

    /// Why the claim's release may not be created beside `rival`. `None` if the claimant owns `rival`.
    pub(crate) fn objection_to(&self, rival: &Rival, holder: &Owner) -> Option<String> {
        let target = rival.target();
        match holder {
            Owner::Us => None,
            Owner::Other(owner) => Some(self.taken_by(format_args!("{target} of {owner}"))),
            Owner::SomeoneElse if belongs_to_provider(&rival.live) => {
                Some(self.taken_by(format_args!("{target} of a ManagedProvider")))
            }
            Owner::SomeoneElse
                if rival.live.has_adopt_annotation() || is_superseded(&rival.live) =>
            {
                None
            }
            Owner::SomeoneElse => Some(format!(
                "{}; to take over the Helm release, annotate {target} with {ADOPT_ANNOTATION}=true",
                self.taken_by(&target)
            )),
        }
    }

    fn taken_by(&self, owner: impl std::fmt::Display) -> String {
        let (release, name) = (&self.release, &self.installation.name);
        format!("{release} would take the Helm release {name}, which belongs to {owner}")
    }

    fn adoption_of(&self, given_up: &[&Installation]) -> ClaimOutcome {
        if given_up.is_empty() {
            return ClaimOutcome::Free;
        }
        let (mut ours, mut storage_namespace) = (self.installation.clone(), None);
        let recorded = given_up.iter().map(|found| &found.storage_namespace);
        let recorded = Vec::from_iter(recorded.filter(|namespace| !namespace.is_empty()));
        if !recorded.contains(&&ours.storage_namespace) {
            storage_namespace = recorded.first().map(|namespace| (*namespace).clone());
        }
        ours.storage_namespace.clear();
        let reinstall = given_up.iter().find_map(|found| found.reason_to_reinstall(&ours));
        ClaimOutcome::Adopted { storage_namespace, reinstall }
    }
}

impl Rival {
    pub fn target(&self) -> ObjectRef {
        self.kind.at(&self.live.key)
    }

    pub fn live(&self) -> &Live {
        &self.live
    }
}

fn installed_by(kind: Kind, live: &Live) -> Option<Installation> {
    HELM_KINDS.contains(&kind).then(|| release::installation_of(kind, live.json(), &Value::Null))?
}

/// Where a live release has a Helm release, as [`HelmClaim::places`] gives it. Empty for other kinds.
pub(crate) fn places_of(kind: Kind, live: &Live) -> Vec<Key> {
    installed_by(kind, live).map(|installation| installation.places()).unwrap_or_default()
}

/// If two components claim one Helm release, the running component keeps it, or else the first by name.
fn find_siblings(claims: &mut BTreeMap<Key, HelmClaim>, content: &Content) {
    let running = content.components.iter().filter(|(key, _)| !claims.contains_key(key));
    let mut taken = BTreeMap::<Key, Vec<(Key, Installation)>>::new();
    let take = |taken: &mut BTreeMap<_, Vec<_>>, claim: &HelmClaim| {
        for place in claim.places() {
            let holder = (claim.release.key.clone(), claim.installation.clone());
            taken.entry(place).or_default().push(holder);
        }
    };
    for claim in running.filter_map(|(_, component)| HelmClaim::of(component)) {
        take(&mut taken, &claim);
    }
    let neighbours = Arc::new(Vec::from_iter(taken.keys().cloned()));
    for claim in claims.values_mut() {
        claim.neighbours = neighbours.clone();
        let places = claim.places();
        let mut holders = places.iter().filter_map(|place| taken.get(place)).flatten();
        match holders.find(|(_, held)| held.collides_with(&claim.installation)) {
            Some((key, _)) => claim.sibling = Some(key.clone()),
            None => take(&mut taken, claim),
        }
    }
}
