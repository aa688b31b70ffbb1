//! A component's health: that of its release, and that of the objects which the release has installed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::inspector::{Inspector, Site, is_lasting};
use crate::model::content::Component;
use crate::model::health::{Health, Readiness};
use crate::model::inventory::{GroupKind, InventoryEntry, ReleaseInventory};
use crate::model::kinds;
use crate::model::workload::{
    Examination, HealthCheck, ObjectStatus, PodStatus, Sighting, Vitals, WORKLOAD_KINDS,
    WarningEvent, WorkloadWatch, check_for, group_of,
};
use crate::object::redact::controller_message;
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::cluster::{Failure, Selector, Wanted};

/// What a reconciler remembers of its components' workloads from pass to pass.
#[derive(Default)]
pub(crate) struct WorkloadMemory(Mutex<HashMap<Key, WorkloadWatch>>);

/// What was read of one release's objects.
#[derive(Default)]
struct Reading<'c> {
    sightings: Vec<Sighting<'c>>,
    /// A sentence for each kind that cannot be read until someone acts.
    unread: Vec<String>,
    lacks_workloads: bool,
    /// A read that has failed, and may work in a moment.
    outage: Option<Failure>,
}

impl WorkloadMemory {
    pub fn recall(&self, component: Key, watch: WorkloadWatch) {
        self.0.lock().entry(component).or_insert(watch);
    }

    pub fn retain(&self, is_known: impl Fn(&Key) -> bool) {
        self.0.lock().retain(|component, _| is_known(component));
    }
}

impl Inspector<'_> {
    /// `health` is that of the component's `release`, or `None` if the release does not exist.
    pub(super) async fn vitals(
        &self,
        (component, release): (&Component, &ObjectRef),
        health: Option<&Health>,
        memory: &WorkloadMemory,
    ) -> Result<Vitals, Failure> {
        let readiness = Readiness::of(release, health, component.suspended);
        let live =
            self.access.get(release).await?.filter(|_| readiness != Readiness::SuspendedByInput);
        let inventory = live.as_ref().and_then(|live| ReleaseInventory::of(release.kind, live));
        let (Some(health), Some(live), Some(inventory)) = (health, live, inventory) else {
            return Ok(readiness.into());
        };

        let (now, checks, is_applied) =
            (Timestamp::now(), &component.health_checks, readiness.is_up());
        let mut reading = Reading::default();
        match self.site(&inventory) {
            Ok(site) => {
                reading.add_listed(site, checks).await;
                if !is_applied || inventory.entries.is_none() {
                    reading.add_unlisted(site, checks).await;
                }
                if is_applied && inventory.entries.is_none() && !reading.lacks_workloads {
                    let mut watches = memory.0.lock();
                    let watch = watches.entry(release.key.clone()).or_default();
                    reading.add_lost(
                        |present| watch.lost_workloads(inventory.applied, present, now),
                        checks,
                    );
                }
                let wants_events = |object: &ObjectRef| {
                    memory
                        .0
                        .lock()
                        .get(&release.key)
                        .is_some_and(|watch| watch.wants_events_of(object, now))
                };
                reading.add_causes(site, wants_events).await;
            }
            Err(failure) => reading.note("the workloads", true, failure),
        }
        if let Some(failure) = reading.outage.filter(|_| is_applied) {
            let message =
                format!("the health of what {release} has installed is unknown: {failure}");
            return Ok(Vitals { is_unknown: true, ..Readiness::Progressing(message).into() });
        }

        let examination = Examination {
            health,
            readiness,
            applied: inventory.applied,
            sightings: &reading.sightings,
            is_complete: !reading.lacks_workloads,
            overrules_argo: checks.iter().any(|check| check.ignore)
                || inventory.entries().iter().any(|entry| entry.is_dropped),
            hide: &|text| {
                live.decode()
                    .map(|object| controller_message(text, kinds::rules(release.kind), &object))
                    .unwrap_or_default()
            },
        };
        let (vitals, due) =
            memory.0.lock().entry(release.key.clone()).or_default().judge(&examination, now);
        if let Some(due) =
            due.and_then(|due| Instant::now().checked_add(now.duration_until(due).try_into().ok()?))
        {
            self.access.applier.reader.signal().wake_at(due);
        }
        Ok(Vitals { unread: reading.unread, ..vitals })
    }
}

impl<'c> Reading<'c> {
    /// The objects that the release lists, and those that a check names in full.
    async fn add_listed(&mut self, site: Site<'_>, checks: &'c [HealthCheck]) {
        let listed = || site.inventory.entries().iter().filter(|entry| !entry.is_dropped);
        let unmatched = Vec::from_iter(
            checks
                .iter()
                .filter(|check| !listed().any(|entry| check.matches(&entry.kind, &entry.key))),
        );
        let named = Vec::from_iter(
            unmatched
                .iter()
                .filter_map(|check| check.named_object(&site.inventory.installation.namespace)),
        );
        for entry in listed().chain(&named) {
            let Some(check) = check_for(checks, &entry.kind, &entry.key) else { continue };
            let is_workload = WORKLOAD_KINDS.into_iter().any(|kind| entry.kind.is(kind));
            match sight(site, entry, check).await {
                Ok(Some(sighting)) => self.sightings.push(sighting),
                Ok(None) => self.lacks_workloads |= is_workload,
                Err(failure) => self.note(&format!("{} objects", entry.kind), is_workload, failure),
            }
        }
        for check in unmatched.iter().filter(|check| {
            !check.ignore && check.api_version.is_none() && site.inventory.entries.is_some()
        }) {
            let (kind, release) = (&check.kind, &site.inventory.release);
            self.unread.extend(check.name.as_ref().map(|name| format!("healthChecks names {kind} {name}, which {release} does not list; add its apiVersion")));
        }
    }

    /// The workloads that Flux has yet to list.
    async fn add_unlisted(&mut self, site: Site<'_>, checks: &'c [HealthCheck]) {
        for kind in WORKLOAD_KINDS {
            let held = match site.held::<ObjectStatus>(kind).await {
                Ok(held) => held,
                // The inventory will tell whether the release has such a workload.
                Err(_) if site.inventory.entries.is_some() => continue,
                Err(failure) => {
                    self.note(&format!("{} objects", GroupKind::from(kind)), true, failure);
                    continue;
                }
            };
            // A claim that the release does not list may be one that the chart has dropped.
            let may_be_kept = kind == Kind::VOLUME_CLAIM && site.inventory.entries.is_none();
            for status in held.into_iter().filter(|status| !status.provenance.is_incidental) {
                let object = kind.at(&status.key);
                if let Some(check) = check_for(checks, &kind.into(), &status.key)
                    && self.sightings.iter().all(|known| known.object != object)
                {
                    let sighting = Sighting::of(object, check, Some(status));
                    self.sightings.push(Sighting { is_only_a_hint: may_be_kept, ..sighting });
                }
            }
        }
    }

    /// Adds the workloads that are `lost`, given those that were sighted.
    fn add_lost(
        &mut self,
        lost: impl FnOnce(BTreeSet<ObjectRef>) -> Vec<ObjectRef>,
        checks: &'c [HealthCheck],
    ) {
        let counted = self
            .sightings
            .iter()
            .filter(|sighting| !sighting.is_only_a_hint && sighting.status.is_some());
        for object in lost(counted.map(|sighting| sighting.object.clone()).collect()) {
            if let Some(check) = check_for(checks, &object.kind.into(), &object.key)
                && WORKLOAD_KINDS.contains(&object.kind)
            {
                self.sightings.push(Sighting::of(object, check, None));
            }
        }
    }

    /// Adds the Pods, and for an object whose trouble nothing explains the Events.
    async fn add_causes(&mut self, site: Site<'_>, wants_events: impl Fn(&ObjectRef) -> bool) {
        let mut failures = Vec::new();
        for sighting in self
            .sightings
            .iter_mut()
            .filter(|sighting| WORKLOAD_KINDS.contains(&sighting.object.kind))
        {
            let ObjectRef { kind, key } = &sighting.object;
            let (namespace, own) = (Some(key.namespace()), group_of(kind.name(), key));
            if *kind != Kind::VOLUME_CLAIM {
                match site
                    .read::<PodStatus>(
                        Kind::POD,
                        namespace,
                        Selector::Everything,
                        Wanted::Group(&own),
                    )
                    .await
                {
                    Ok(pods) => sighting.pods = pods,
                    Err(failure) => failures.push(failure),
                }
            }
            if sighting.is_unexplained() && wants_events(&sighting.object) {
                let waiting = sighting.pods.iter().flat_map(|pod| pod.event_groups());
                for group in
                    Vec::from_iter(waiting.chain(sighting.may_have_own_warning().then_some(own)))
                {
                    // Without the Events only a cause is missing. Their names end in the time, so the last is the latest.
                    let events = site
                        .read::<WarningEvent>(
                            Kind::EVENT,
                            namespace,
                            Selector::Fields("type=Warning"),
                            Wanted::Group(&group),
                        )
                        .await;
                    sighting.warning = events
                        .unwrap_or_default()
                        .pop()
                        .map(|event| event.message.clone())
                        .or(sighting.warning.take());
                }
            }
        }
        for failure in failures {
            self.note("Pods", false, failure);
        }
    }

    fn note(&mut self, what: &str, is_workload: bool, failure: Failure) {
        self.lacks_workloads |= is_workload;
        if !is_lasting(&failure) {
            self.outage = Some(failure);
            return;
        }
        let sentence = format!("the health of {what} is unknown, because {failure}");
        self.unread.extend((!self.unread.contains(&sentence)).then_some(sentence));
    }
}

/// `None` if the object may be on another cluster.
async fn sight<'c>(
    site: Site<'_>,
    entry: &InventoryEntry,
    check: Option<&'c HealthCheck>,
) -> Result<Option<Sighting<'c>>, Failure> {
    let kind = site.kind_of(entry).await?;
    let status: Option<Arc<ObjectStatus>> = site.object(kind, &entry.key).await?;
    if site.is_presumed()
        && !status.as_ref().is_some_and(|status| site.inventory.has_installed(&status.provenance))
    {
        return Ok(None);
    }
    let object = ObjectRef::new(
        kind,
        if kind.is_namespaced() { entry.key.namespace() } else { "" },
        entry.key.name(),
    );
    Ok(Some(Sighting::of(object, check, status)))
}
