//! What each component last ran well with, where that is not what the component has.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_mesh_api::{ComponentState, PlatformMeshStatus, RolloutState};

use super::{Component, Content, Revision};
use crate::object::Key;

impl Revision {
    /// The entries of `last_good` whose components have not come up since, as far as `status` tells.
    pub(crate) fn unproven(
        &self,
        status: Option<&PlatformMeshStatus>,
    ) -> BTreeMap<&Key, &Arc<Component>> {
        use ComponentState::{Contested, Failed, Progressing};
        self.last_good_where(status, |state| {
            state.is_none_or(|state| matches!(state, Contested | Failed | Progressing))
        })
    }

    /// For each component that has failed with its content or is suspended, what it last ran well with.
    pub fn fallbacks(
        &self,
        status: Option<&PlatformMeshStatus>,
    ) -> BTreeMap<&Key, &Arc<Component>> {
        let mut found = self.last_good_where(status, |state| state == Some(ComponentState::Failed));
        let failed = self
            .members()
            .filter(|(_, member, state)| *state == RolloutState::Failed && !member.is_reversed);
        found.extend(failed.filter_map(|(key, member, _)| Some((key, member.last_good()?))));
        found
    }

    /// What each component was last given, or else its [fallback](Self::fallbacks).
    pub fn working_content(&self, status: Option<&PlatformMeshStatus>) -> Content {
        let mut content = self.given().into_owned().content;
        let fallbacks = self.fallbacks(status).into_iter();
        content.components.extend(fallbacks.map(|(key, good)| (key.clone(), good.clone())));
        content
    }

    /// `counts` gets a component's state, which is `None` if `status` is about another revision.
    fn last_good_where(
        &self,
        status: Option<&PlatformMeshStatus>,
        counts: impl Fn(Option<ComponentState>) -> bool,
    ) -> BTreeMap<&Key, &Arc<Component>> {
        let status = status.filter(|status| {
            !self.last_good.is_empty() && status.revision == self.copy_of().or(Some(self.number))
        });
        let was_ready =
            status.is_some_and(|status| status.last_ready_revision == Some(self.number));
        let rows = status.iter().filter(|_| !was_ready).flat_map(|status| &status.components);
        let states =
            BTreeMap::from_iter(rows.map(|row| ((&*row.namespace, &*row.name), row.state)));
        let holds = |(key, _): &(&Key, _)| {
            self.content.enabled(key).is_some_and(|entry| entry.suspended)
                || (!was_ready && counts(states.get(&(key.namespace(), key.name())).copied()))
        };
        self.last_good.iter().filter(holds).collect()
    }
}
