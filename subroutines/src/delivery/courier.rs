//! What the steps of one pass share: whose components they deliver, and each release's health.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::access::TargetAccess;
use super::report::WriteState;
use super::{Inspector, WorkloadMemory};
use crate::base::merge;
use crate::model::claim::Rival;
use crate::model::content::Component;
use crate::model::flux::AWAITING_CHART;
use crate::model::health::{Health, Readiness};
use crate::model::kinds;
use crate::model::release::Installation;
use crate::model::workload::Vitals;
use crate::model::written::{FormerOwners, Writing, Written};
use crate::object::{ControllerRequest, DesiredObject, Key, Kind, Live, ObjectRef, Owner};
use crate::runtime::cluster::Failure;
use crate::runtime::{Applied, Blocked, PendingWrite};

/// What delivery asks about the object whose components it delivers.
pub(crate) trait Requester: FormerOwners + Send {
    /// The owner of a live object that has the name of a component's source or release.
    fn owner_of(&self, kind: Kind, live: &Live) -> Owner;

    /// The owner of a release of another name, whose Helm release a component would take.
    fn owner_of_rival(&self, _rival: &Rival) -> Owner {
        Owner::SomeoneElse
    }

    /// Whether the requester has ever asked for `release` to be installed where it is `found` now.
    fn has_asked_for(&self, _release: &ObjectRef, _found: &Installation) -> bool {
        true
    }

    /// The fields that must leave `target`, although their field managers do not say so.
    fn reclaimed(&self, _target: &ObjectRef) -> Option<Arc<Value>> {
        None
    }

    /// Whether the `live` release has a suspension that the requester has since taken back.
    fn has_resumed(&self, _live: &Live) -> bool {
        false
    }

    /// Whether the component's content takes the place of content that has failed, or is being undone.
    fn replaces_failure(&self, _component: &Key) -> bool {
        false
    }
}

/// One pass's delivery to one target.
pub(crate) struct Delivery<'a> {
    pub access: TargetAccess<'a>,
    pub(super) requester: Box<dyn Requester + 'a>,
    pub writing: Writing<'a>,
    pub inspector: Inspector<'a>,
    /// Each release's health, by component. The health is read again only after a write to the component.
    health: Mutex<HashMap<Key, (Kind, Option<Health>)>>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        access: TargetAccess<'a>,
        requester: impl Requester + 'a,
        writing: Writing<'a>,
    ) -> Self {
        Self {
            access,
            requester: Box::new(requester),
            writing,
            inspector: Inspector::new(access),
            health: Mutex::default(),
        }
    }

    /// What the component's release has made of the objects that it has now, and how its workloads are.
    pub async fn vitals(
        &self,
        component: &Component,
        memory: &WorkloadMemory,
    ) -> Result<Vitals, Failure> {
        let Some(release) = component.release.as_ref().map(DesiredObject::target) else {
            return Ok(Readiness::READY.into());
        };
        self.inspector
            .vitals((component, release), self.health(release).await?.as_ref(), memory)
            .await
    }

    /// `None` if the release does not exist.
    pub async fn health(&self, release: &ObjectRef) -> Result<Option<Health>, Failure> {
        let health = self.take_health(release).await?;
        self.health.lock().insert(release.key.clone(), (release.kind, health.clone()));
        Ok(health)
    }

    /// Like [`health`](Self::health), for the last step that needs the answer.
    pub(super) async fn take_health(&self, release: &ObjectRef) -> Result<Option<Health>, Failure> {
        let known = self.health.lock().remove(&release.key);
        match known {
            Some((kind, health)) if kind == release.kind => Ok(health),
            _ => self.access.read_health(release).await,
        }
    }

    /// The source or the release of `component`, as it is to be written to `live`.
    pub fn to_write(
        &self,
        component: &Component,
        object: &DesiredObject,
        live: Option<&Arc<Live>>,
    ) -> Written {
        self.to_write_as(self.writing, component, object, live)
    }

    pub(super) fn to_write_as(
        &self,
        writing: Writing<'_>,
        component: &Component,
        object: &DesiredObject,
        live: Option<&Arc<Live>>,
    ) -> Written {
        let kind = object.target().kind;
        let mut fields = self.requester.reclaimed(object.target());
        if let Some(live) = live.filter(|_| kind.is_release())
            && let Some(suspend) = kinds::rules(kind).suspend
            && (live.annotation(AWAITING_CHART).is_some() || self.requester.has_resumed(live))
        {
            let ours = json!({"metadata": {"annotations": {AWAITING_CHART: null}}, "spec": {suspend: null}});
            merge(Arc::make_mut(fields.get_or_insert_default()), ours);
        }
        writing.of(component, &object.reclaiming(fields), live, &*self.requester)
    }

    /// What a write of a source or release would change. `None` if the object is as desired, or missing.
    pub async fn pending_write(
        &self,
        desired: &DesiredObject,
    ) -> Result<Option<PendingWrite>, Blocked> {
        self.access.applier.pending_write(&self.access.target.controllers, desired).await
    }

    /// The write that would bring `desired` to `live` for the first time. Drift does not count.
    pub async fn pending_change(
        &self,
        desired: &DesiredObject,
        live: &Live,
    ) -> Result<Option<PendingWrite>, Blocked> {
        if desired.was_written_to(live) {
            return Ok(None);
        }
        self.pending_write(desired).await
    }

    pub(super) fn check_is_ours(&self, target: &ObjectRef, live: &Live) -> Result<(), Blocked> {
        self.access.applier.check_is_ours(target, &self.requester.owner_of(target.kind, live))
    }

    /// Writes the objects at once. Each object fails alone, and the results are in the objects' order.
    pub(super) async fn apply_all(&self, objects: &[DesiredObject]) -> Vec<WriteState> {
        let (cluster, desired) = (&self.access.target.controllers, Vec::from_iter(objects));
        let results = self.access.applier.apply_all(cluster, &desired).await;
        for (object, _) in
            objects.iter().zip(&results).filter(|(_, result)| **result != Ok(Applied::Unchanged))
        {
            self.health.lock().remove(&object.target().key);
        }
        results.into_iter().map(WriteState::from).collect()
    }

    pub(super) async fn ask(
        &self,
        kind: Kind,
        live: &Live,
        request: ControllerRequest,
    ) -> Result<(), Blocked> {
        let asked = self
            .access
            .applier
            .ask_controller(&self.access.target.controllers, kind, live, request)
            .await;
        self.health.lock().remove(&live.key);
        asked
    }
}
