//! What the Plan subroutine gives to the later subroutines and to the status.

use platform_mesh_api::GuardedObject;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::annotate;
use crate::model::content::{RemovalPolicy, Revision};
use crate::model::profile::Blueprint;
use crate::model::render::Rendered;
use crate::model::revision::{History, Plan};
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::{Blocked, Event};

pub(crate) struct Planned {
    /// There is a revision in force also while a plan waits or the input is invalid.
    pub in_force: Result<InForce, Blocked>,
    pub report: PlanReport,
}

/// The revision in force, and how the input relates to that revision.
pub(crate) struct InForce {
    pub revision: Arc<Revision>,
    /// `None` while the input is invalid.
    pub blueprint: Option<Arc<Blueprint>>,
    /// What the input asks for. `None` while the input is invalid, and during a rollback.
    pub rendered: Option<Arc<Rendered>>,
    /// Whether the input is valid and, outside a rollback, rendered. Otherwise nothing is uninstalled or deleted,
    /// since the input may have taken an approved removal back.
    pub knows_input: bool,
    /// Whether a plan waits or a rollback stands, so that the revision is behind the input.
    pub is_behind: bool,
    /// The components for which OCM is about to bring something new.
    pub changing: BTreeSet<Key>,
    /// The objects that the input adds, and that the revision lacks because someone else may own them.
    pub contested: Vec<(ObjectRef, Blocked)>,
    pub history: History,
    pub(super) expired: Vec<Arc<Live>>,
    pub(super) has_recorded: bool,
}

#[derive(Clone, Default)]
pub(crate) struct PlanReport {
    pub waiting: Option<Arc<Plan>>,
    /// The kept objects that the subroutine has gone by.
    pub kept: Vec<GuardedObject>,
    pub is_held_by_rollback: bool,
    /// Says that the input asks for a revision whose rollout has failed.
    pub stalled: Option<Blocked>,
    /// The platform's own OCM version, if the revision in force is all that this version asks for.
    pub version: Option<String>,
    /// Says that a revision was made from the live objects.
    pub recovery: Option<Event>,
    pub states: ComponentStates,
}

impl InForce {
    /// The `removal` that the input has now for a component.
    pub fn removal_of(&self, component: &Key) -> RemovalPolicy {
        self.blueprint.as_ref().map(|input| input.removal_of(component)).unwrap_or_default()
    }

    /// The components that cannot be rendered yet, each with the Resources that it waits for.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, &Vec<Key>)> {
        self.rendered.iter().flat_map(|rendered| &rendered.held)
    }
}

impl Planned {
    /// Notes the revision on the PlatformMesh, and deletes the expired revisions. Both come after the
    /// releases, so as to delay no edit.
    pub async fn tidy_up(&self, env: &Env<'_>) {
        let Ok(InForce { revision, expired, has_recorded, .. }) = &self.in_force else { return };
        annotate(env, revision.number, *has_recorded).await;
        for secret in expired {
            // The applier logs a failure, and a Secret that stays goes with the next revision.
            let _ = env.applier.delete_quietly(&env.context.runtime, Kind::SECRET, secret).await;
        }
    }
}
