//! What [`propose`](super::propose::propose) keeps from pass to pass, so that a pass renders and plans only what has changed.

use platform_mesh_api::RolloutState;
use std::sync::Arc;

use jiff::Timestamp;

use super::content::Revision;
use super::profile::{Blueprint, ResourceBinding};
use super::render::{Rendered, ResolvedArtifacts, render_with};
use super::resolved_input::ResolvedInput;
use super::revision::{History, Plan};
use crate::settings::KcpSettings;

/// The latest rendering, with everything that it depends on.
#[derive(Default)]
pub(crate) struct RenderCache(Option<CachedRendering>);

pub(super) struct CachedRendering {
    blueprint: Arc<Blueprint>,
    user_bindings: Vec<ResourceBinding>,
    artifacts: Arc<ResolvedArtifacts>,
    in_force: RevisionId,
    pub rendered: Arc<Rendered>,
    /// `plan` and `held_by_rollback` are computed when they are first needed for the revision in force.
    plan: Option<Arc<Plan>>,
    held_by_rollback: Option<Option<Arc<Plan>>>,
}

/// A revision, and how many of its components wait: a plan starts from what those components were last given.
type RevisionId = Option<((i64, Timestamp), usize)>;

impl RenderCache {
    pub(super) fn render(
        &mut self,
        input: &ResolvedInput<'_>,
        in_force: Option<&Revision>,
    ) -> &mut CachedRendering {
        let user_bindings = &input.resolutions.user_bindings;
        let id = in_force
            .map(|revision| (revision.id(), revision.progress.count(RolloutState::Waiting)));
        let mut outdated = self.0.take_if(|cached| {
            let is_current = Arc::ptr_eq(&cached.blueprint, input.blueprint)
                // Only an unresolved component is taken from the revision in force.
                && (cached.in_force == id || cached.rendered.held.is_empty())
                && (Arc::ptr_eq(&cached.artifacts, &input.artifacts) || cached.artifacts == input.artifacts)
                && cached.user_bindings == *user_bindings;
            !is_current
        });
        // A useless rendering is dropped first, so that two are never in memory at once.
        outdated.take_if(|c| {
            !c.blueprint.has_components_of(input.blueprint) || c.user_bindings != *user_bindings
        });
        let cached = self.0.get_or_insert_with(|| {
            let earlier = outdated.as_ref().map(|old| (&*old.blueprint, &*old.rendered));
            let content = in_force.map(|revision| &revision.content);
            CachedRendering {
                blueprint: input.blueprint.clone(),
                user_bindings: user_bindings.clone(),
                artifacts: input.artifacts.clone(),
                in_force: id,
                rendered: render_with(
                    input.blueprint,
                    user_bindings,
                    &input.artifacts,
                    content,
                    earlier,
                )
                .into(),
                plan: None,
                held_by_rollback: None,
            }
        });
        if cached.in_force != id {
            (cached.in_force, cached.plan, cached.held_by_rollback) = (id, None, None);
        }
        cached
    }
}

impl CachedRendering {
    pub fn plan(&mut self, in_force: Option<&Revision>, flags: &KcpSettings) -> Arc<Plan> {
        let assess = || Plan::new(in_force, &self.rendered.content, flags).into();
        self.plan.get_or_insert_with(assess).clone()
    }

    /// The edit that waits for the rollback to end. The input that was rolled back from is no such edit, and
    /// nor is an input that has been corrected to match the revision in force.
    pub fn held_by_rollback(
        &mut self,
        in_force: &Revision,
        history: &History,
        flags: &KcpSettings,
    ) -> Option<Arc<Plan>> {
        if self.plan(Some(in_force), flags).is_empty() {
            return None;
        }
        let assess = || {
            let before = history.readable().find(|revision| !revision.cause.is_rollback());
            let before = before.as_ref().unwrap_or(in_force);
            let edit = Plan::new(Some(before), &self.rendered.content, flags);
            (!edit.is_empty()).then(|| edit.into())
        };
        self.held_by_rollback.get_or_insert_with(assess).clone()
    }
}
