//! What the subroutines of one pass work with, and hand to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::{ComponentState, ConditionType, KcpWorkspace, PlatformMesh, Reason};

use super::subroutine::{Done, Outcome};
use super::{Context, health, plan, profile, record};
use crate::apply::{Applied, Applier, Halt, Notice};
use crate::cluster::{Failure, Fault, Scope};
use crate::kcp::{self, Session};
use crate::object::{Key, Kind, Live, Object};
use crate::ocm;
use crate::profile::Blueprint;
use crate::render::{Rendered, Resolutions};
use crate::revision::{PlatformSettings, Revision, Waiting};
use crate::text::some_of;

/// What a reconciler keeps between passes. It only saves work and times waits: after a restart the
/// same input gives the same objects.
#[derive(Default)]
pub(super) struct Memory {
    pub profile: profile::Memory,
    pub ocm_failures: ocm::Failures,
    pub plan: plan::Memory,
    pub health: health::Memory,
    pub record: record::Memory,
    pub kcp: kcp::Memory,
    /// The revision whose retired objects are all gone.
    pub pruned: Option<i64>,
}

pub(super) struct Pass<'a> {
    pub context: &'a Context,
    pub key: &'a Key,
    pub mesh: &'a PlatformMesh,
    pub applier: &'a Applier,
    pub memory: &'a mut Memory,

    /// From Profile: the live input, if it is valid.
    pub blueprint: Option<Arc<Blueprint>>,
    /// From OcmResource, if the Resources could be read.
    pub resolutions: Option<Resolutions>,
    /// From Plan: what the input wants, the revision in force, and the plan between the two.
    pub rendered: Option<Arc<Rendered>>,
    pub revision: Option<Arc<Revision>>,
    pub waiting: Option<Waiting>,
    /// From Plan: the components for which OCM is about to bring something new.
    pub changing: BTreeSet<Key>,
    /// From Plan: revision Secrets that are no longer kept.
    pub expired: Vec<Arc<Live>>,
    /// From the source subroutines: the components whose source could not be written.
    pub without_source: BTreeSet<Key>,
    kcp_wishes: kcp::Wishes,
    kcp_budget: kcp::Budget,
    /// From KcpSetup: what is left for Wait to wait for.
    pub deferred: Option<Halt>,

    /// For the status.
    pub observed_profile: Option<String>,
    /// The releases that Flux or Argo CD has given up on.
    pub stalled: Vec<Halt>,
    pub outcomes: Vec<(ConditionType, Outcome)>,
    pub components: BTreeMap<Key, (ComponentState, String)>,
    /// `None` leaves `status.kcpWorkspaces` as it is.
    pub workspaces: Option<Vec<KcpWorkspace>>,
    pub notices: Vec<Notice>,
}

impl<'a> Pass<'a> {
    pub fn new(
        context: &'a Context,
        key: &'a Key,
        mesh: &'a PlatformMesh,
        applier: &'a Applier,
        memory: &'a mut Memory,
    ) -> Self {
        Self {
            context,
            key,
            mesh,
            applier,
            memory,
            blueprint: None,
            resolutions: None,
            rendered: None,
            revision: None,
            waiting: None,
            changing: BTreeSet::new(),
            expired: Vec::new(),
            without_source: BTreeSet::new(),
            kcp_wishes: kcp::Wishes::default(),
            kcp_budget: kcp::Budget::default(),
            deferred: None,
            observed_profile: None,
            stalled: Vec::new(),
            outcomes: Vec::new(),
            components: BTreeMap::new(),
            workspaces: None,
            notices: Vec::new(),
        }
    }

    /// The settings of the revision in force. With delivery switched off there are no revisions,
    /// and the live spec counts.
    pub fn settings(&self) -> PlatformSettings {
        let in_force = self.revision.as_ref().map(|revision| revision.content.settings.clone());
        in_force.unwrap_or_else(|| PlatformSettings::of(&self.mesh.spec))
    }

    pub fn kcp(&self) -> Session<'_> {
        Session {
            context: self.context,
            applier: self.applier,
            mesh: self.key,
            memory: &self.memory.kcp,
            wishes: &self.kcp_wishes,
            budget: &self.kcp_budget,
        }
    }

    /// Records a subroutine's outcome.
    pub fn conclude(&mut self, type_: ConditionType, outcome: Outcome) {
        let is_news = outcome.as_ref().is_err_and(|halt| halt.reason != Reason::Stopped);
        // Wait has more to say than kcp, and asks for its standing itself.
        let standing = self.standing(type_).filter(|_| !is_news && type_ != ConditionType::Wait);
        self.outcomes.push((type_, standing.map_or(outcome, Ok)));
    }

    /// The True condition that stands because this pass ran out of time for kcp, as the first
    /// after a restart may. Not having looked yet is no news.
    pub fn standing(&self, type_: ConditionType) -> Option<Done> {
        let before = self.mesh.status.as_ref()?.condition(type_)?;
        let is_current =
            before.status == "True" && before.observed_generation == self.mesh.metadata.generation;
        (is_current && self.kcp_budget.was_cut_short()).then(|| Done(before.message.clone()))
    }

    pub fn wake_at(&self, time: Instant) {
        self.applier.reader.signal().wake_at(time);
    }

    /// The operator's objects of a kind that need not be installed.
    pub async fn list_if_installed(&self, kind: Kind) -> Result<Vec<Arc<Live>>, Failure> {
        let (reader, cluster) = (&self.applier.reader, self.context.home_of(kind));
        match reader.list(cluster, Scope::all(kind), None).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) if !self.needs_kind(kind) => {
                reader.forget(cluster, Scope::all(kind));
                Ok(Vec::new())
            }
            Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Whether the input or the revision in force has objects of that kind.
    pub fn needs_kind(&self, kind: Kind) -> bool {
        let contents = [
            self.rendered.as_ref().map(|r| &r.content),
            self.revision.as_ref().map(|r| &r.content),
        ];
        kind == Kind::RESOURCE
            || contents
                .into_iter()
                .flatten()
                .flat_map(|c| c.objects())
                .any(|o| o.target().kind == kind)
    }

    /// Notes something about a component. The status shows the gravest finding, and of two equal
    /// ones the first.
    pub fn find(&mut self, component: &Key, state: ComponentState, message: &str) {
        let gravity = |state| match state {
            ComponentState::Ready => 0,
            ComponentState::Progressing => 1,
            ComponentState::Suspended => 2,
            ComponentState::Resolving | ComponentState::AwaitingApproval => 3,
            ComponentState::Removing => 4,
            ComponentState::Paused => 5,
            ComponentState::Contested | ComponentState::Failed => 6,
        };
        if self.components.get(component).is_none_or(|(known, _)| gravity(*known) < gravity(state))
        {
            self.components.insert(component.clone(), (state, message.to_owned()));
        }
    }

    pub fn find_halt(&mut self, component: &Key, halt: &Halt) {
        let state = match halt.reason {
            Reason::Suspended => ComponentState::Paused,
            Reason::Contested => ComponentState::Contested,
            Reason::Error | Reason::InvalidInput => ComponentState::Failed,
            _ => ComponentState::Progressing,
        };
        self.find(component, state, &halt.message);
    }

    /// Applies objects, each with its component, and notes what that means for the component.
    pub async fn deliver(&mut self, objects: &[(Option<&Key>, &Object)]) -> Delivery {
        let wanted: Vec<&Object> = objects.iter().map(|(_, object)| *object).collect();
        let Some(first) = wanted.first() else { return Delivery::default() };
        let results =
            self.applier.apply_all(self.context.home_of(first.target().kind), &wanted).await;

        let mut delivery = Delivery::default();
        for ((component, _), result) in objects.iter().zip(results) {
            match result {
                Ok(Applied::Paused(note)) => {
                    component.inspect(|key| self.find(key, ComponentState::Paused, &note));
                    delivery.notes.push(note);
                }
                Ok(_) => {}
                Err(halt) => {
                    component.inspect(|key| self.find_halt(key, &halt));
                    delivery.halts.push((component.cloned(), halt));
                }
            }
        }
        delivery
    }
}

/// What stood in the way of some objects.
#[derive(Default)]
pub(super) struct Delivery {
    pub halts: Vec<(Option<Key>, Halt)>,
    pub notes: Vec<String>,
}

impl Delivery {
    pub fn outcome(self, more: impl IntoIterator<Item = Halt>) -> Outcome {
        Halt::any_of(self.halts.into_iter().map(|(_, halt)| halt).chain(more))?;
        Ok(Done(some_of(self.notes, "; ")))
    }
}
