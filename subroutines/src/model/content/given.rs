//! What each component was last given, which differs from a revision's content while the component waits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use platform_mesh_api::RolloutState::{self, Done, Waiting};

use super::{Component, Member, MemberStates, Revision};
use crate::model::argo::project::widened_project;
use crate::model::ocm::ResolvedArtifact;
use crate::object::Key;

impl Member {
    /// What an automatic rollback gives the component. `None` if the component has never run well.
    pub fn last_good(&self) -> Option<&Arc<Component>> {
        self.good.as_ref().or(self.before.as_ref()).filter(|_| !self.is_new)
    }

    /// The revision to blame if the component fails: that of its change, or that of its latest correction.
    pub fn blamed_rollout(&self) -> Option<i64> {
        if self.replaces_failure { self.rollouts.last() } else { self.rollouts.first() }.copied()
    }

    fn entries(&self) -> impl Iterator<Item = &Arc<Component>> {
        let finished = self.finished.iter().flat_map(|part| part.good.iter().chain([&part.asked]));
        self.before.iter().chain(&self.good).chain(&self.unedited).chain(finished)
    }
}

impl Revision {
    /// The components of the open rollouts, by key.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&Key, &Member, RolloutState)> {
        let members = self.rollout.iter().flat_map(|record| &record.members);
        members.zip(&self.progress.states.0).map(|((key, member), state)| (key, member, *state))
    }

    /// Whether `states` has one state for each member.
    pub(crate) fn can_have(&self, MemberStates(states): &MemberStates) -> bool {
        states.len() == self.rollout.as_ref().map_or(0, |record| record.members.len())
    }

    pub(crate) fn member(&self, key: &Key) -> Option<&Member> {
        self.rollout.as_ref()?.members.get(key)
    }

    /// This revision, in which each component has what it was last given.
    pub fn given(&self) -> Cow<'_, Self> {
        self.given_where(|_| true)
    }

    /// Like [`given`](Self::given), for the components that are `chosen`.
    pub(crate) fn given_where(&self, chosen: impl Fn(&Key) -> bool) -> Cow<'_, Self> {
        let mut given = Cow::Borrowed(self);
        for (key, member, _) in
            self.members().filter(|(key, _, state)| *state == Waiting && chosen(key))
        {
            let components = &mut given.to_mut().content.components;
            match &member.before {
                Some(before) => components.insert(key.clone(), before.clone()),
                None => components.remove(key),
            };
        }
        if let (Cow::Owned(given), Some(record)) = (&mut given, &self.rollout) {
            given.content.project =
                widened_project(self.content.project.as_ref(), record.project.as_ref());
        }
        given
    }

    /// Whether the component asks for what has failed for another component, which has dropped that since.
    pub fn bars(&self, component: &Key) -> bool {
        self.member(component).is_some_and(|member| member.bar.is_some())
    }

    /// Whether a component is still on its way back, or has failed to get there.
    pub fn is_going_back(&self) -> bool {
        self.members().any(|(_, member, state)| member.is_reversed && state != Done)
    }

    /// What the input asks of a component that waits for its turn, or that a failure keeps back.
    pub(crate) fn asked_of(&self, key: &Key) -> Option<&Arc<Component>> {
        let undone = self
            .failures
            .iter()
            .rev()
            .find_map(|failure| failure.components.get(key)?.entry.as_ref());
        undone.or(self.content.enabled(key))
    }

    /// The entries that the revision keeps beside its content.
    pub(crate) fn other_entries(&self) -> impl Iterator<Item = (&Key, &Arc<Component>)> {
        let of_rollouts = self.rollout.iter().flat_map(|record| {
            let of_members = record
                .members
                .iter()
                .flat_map(|(key, member)| member.entries().map(move |entry| (key, entry)));
            of_members.chain(record.origins.values().flat_map(|origin| &origin.removed))
        });
        of_rollouts.chain(&self.last_good).chain(self.undone_entries())
    }

    fn undone_entries(&self) -> impl Iterator<Item = (&Key, &Arc<Component>)> {
        let undone = self.failures.iter().flat_map(|failure| &failure.components);
        undone.filter_map(|(key, undone)| Some((key, undone.entry.as_ref()?)))
    }

    /// What OCM had resolved for the input, also where a failure keeps that out.
    pub(crate) fn asked_artifacts(&self) -> BTreeMap<Key, Arc<ResolvedArtifact>> {
        let mut artifacts = self.content.artifacts();
        artifacts.extend(self.failures.iter().flat_map(|failure| failure.artifacts.clone()));
        artifacts.extend(self.undone_entries().flat_map(|(_, entry)| entry.artifacts.clone()));
        artifacts
    }
}
