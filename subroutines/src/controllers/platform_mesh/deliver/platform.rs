//! A PlatformMesh as `delivery` sees it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::{InForce, Planned};
use crate::delivery::{Delivery, Requester, WorkloadMemory};
use crate::model::claim::Rival;
use crate::model::content::Revision;
use crate::model::owner::Claimant;
use crate::model::release::Installation;
use crate::model::revision::History;
use crate::model::written::{FormerOwners, Writing};
use crate::object::{Key, Kind, Live, ObjectRef, Owner};
use crate::runtime::Blocked;

/// The revision in force, and its delivery in this pass.
pub(crate) struct Platform<'a> {
    pub in_force: &'a InForce,
    pub delivery: Delivery<'a>,
    pub workloads: &'a WorkloadMemory,
}

impl<'a> Platform<'a> {
    pub async fn of(env: &Env<'a>, planned: &'a Planned) -> Result<Self, Blocked> {
        Ok(Self::new(env, planned.in_force.as_ref()?).await)
    }

    pub(super) async fn new(env: &Env<'a>, in_force: &'a InForce) -> Self {
        let writing = Writing {
            flux: env.access().flux_for(&in_force.revision.content).await,
            pulls_by_tag: env.mesh.spec.pin_chart_digests == Some(false),
            input: in_force.rendered.as_ref().map(|rendered| &rendered.content),
            is_manual: env.mesh.is_manual(),
            has_new_chart: false,
            holds_syncs: !env.access().has_old_argo_for(&in_force.revision.content).await,
        };
        let requester = MeshRequester {
            claimant: env.survey().claimant(),
            revision: &in_force.revision,
            history: &in_force.history,
            created: env.live.created.parse().ok(),
        };
        Self {
            in_force,
            delivery: Delivery::new(env.access(), requester, writing),
            workloads: env.workloads,
        }
    }
}

struct MeshRequester<'a> {
    claimant: Claimant<'a>,
    revision: &'a Revision,
    history: &'a History,
    /// When the PlatformMesh was created or restored.
    created: Option<Timestamp>,
}

impl Requester for MeshRequester<'_> {
    fn owner_of(&self, kind: Kind, live: &Live) -> Owner {
        self.claimant.owner_of(kind, live, true)
    }

    fn owner_of_rival(&self, rival: &Rival) -> Owner {
        self.claimant.owner_of_rival(rival, self.history)
    }

    fn has_asked_for(&self, release: &ObjectRef, found: &Installation) -> bool {
        let mut recorded = self.history.releases_named(release.key.name());
        recorded.any(|past| {
            past.release == *release && past.installation.reason_to_relocate(found).is_none()
        })
    }

    fn reclaimed(&self, target: &ObjectRef) -> Option<Arc<Value>> {
        let Revision { reclaimed, reclaimed_from_sources, .. } = self.revision;
        if target.kind.is_release() { reclaimed } else { reclaimed_from_sources }
            .get(&target.key)
            .cloned()
    }

    fn has_resumed(&self, live: &Live) -> bool {
        let is_still_as_given = || {
            let given =
                self.revision.member(&live.key)?.before.as_ref().filter(|given| given.suspended)?;
            Some(given.supplemented(given.release.as_ref()?).was_written_to(live))
        };
        self.revision.resumed.get(&live.key) == Some(&live.generation)
            || is_still_as_given() == Some(true)
    }

    fn replaces_failure(&self, component: &Key) -> bool {
        self.revision
            .member(component)
            .map_or(self.revision.cause.is_rollback(), |member| member.replaces_failure)
    }
}

impl FormerOwners for MeshRequester<'_> {
    fn has_left_helm_release(&self, key: &Key) -> bool {
        let name = key.name();
        let mut current = self
            .revision
            .content
            .components
            .values()
            .filter_map(|component| component.installation());
        self.history.left_running(name).is_some_and(|left| left.namespace == key.namespace())
            && current.all(|installation| installation.name != name)
    }

    fn has_left_release(&self, release: &ObjectRef) -> bool {
        self.history.has_orphaned(release) && self.revision.content.object(release).is_none()
    }

    fn has_run_before(&self, release: &ObjectRef) -> bool {
        self.history.releases_named(release.key.name()).any(|past| {
            past.release.kind != release.kind
                || self.created.is_some_and(|restored| past.recorded < restored)
        })
    }
}
