//! Undoing a rollout that has failed, and not trying the same again.

use std::collections::BTreeSet;
use std::sync::Arc;

use platform_mesh_api::RolloutState::Waiting;

use super::RolloutProgress;
use super::begin::has_same_objects;
use crate::model::argo::project::widened_project;
use crate::model::content::{Cause, Component, Content, FailedRollout, Revision};
use crate::model::revision::Plan;
use crate::object::Key;
use crate::settings::KcpSettings;

/// The revision that takes what has moved under `failed` back to `fallback`. `None` if nothing can go
/// back.
///
/// It makes only updates: a new component stays installed, and nothing is reinstalled or revoked.
/// The components that are `not_yet_removed` stay too.
pub(crate) fn undo(
    failed: &Revision,
    progress: &RolloutProgress,
    fallback: &Revision,
    not_yet_removed: &BTreeSet<Key>,
    flags: &KcpSettings,
) -> Option<Revision> {
    let running = progress.running(failed);
    let running = running.as_ref().unwrap_or(failed);
    let moved =
        || progress.states.iter().filter(|(_, state)| **state != Waiting).map(|(key, _)| key);

    let mut content = running.content.clone();
    for key in moved().chain(not_yet_removed) {
        if let Some(old) = fallback.content.components.get(key).filter(|it| !it.is_disabled) {
            let removal =
                content.components.get(key).map_or(old.removal, |it| it.removal.max(old.removal));
            let entry = Component { removal, inherited: false, ..(**old).clone() };
            content.components.insert(key.clone(), Arc::new(entry));
        }
    }
    content.project = widened_project(content.project.as_ref(), fallback.content.project.as_ref());
    if fallback.lost_settings.is_none() {
        content.settings = fallback.content.settings.clone();
    }
    let change = Plan::new(Some(running), &content, flags).updates_only(running, flags);

    let goes_back = |key: &Key| {
        let entries = running.content.components.get(key).zip(change.content.components.get(key));
        entries.is_some_and(|(now, then)| !has_same_objects(now, then))
    };
    if !change.impacts.is_empty() || !moved().any(goes_back) {
        return None;
    }
    let content = &failed.content;
    Some(Revision {
        version: fallback.version.clone(),
        lost_settings: failed.lost_settings.clone(),
        failed: Some(FailedRollout {
            revision: failed.number,
            message: progress.failure.clone(),
            components: content
                .components
                .iter()
                .map(|(key, it)| (key.clone(), it.digest()))
                .collect(),
            settings: content.settings.digest(),
            artifacts: content.artifacts(),
            version: failed.version.clone(),
        }),
        ..change.draft(Cause::AutomaticRollback { to: fallback.number })
    })
}

/// Whether `desired` is what has `failed`. Nothing is known of the components that are `left_out`.
pub(crate) fn still_asks_for(
    failed: &FailedRollout,
    desired: &Content,
    left_out: &BTreeSet<Key>,
) -> bool {
    let then = failed.components.iter().map(|(key, digest)| (key, *digest));
    let now = desired.components.iter().map(|(key, it)| (key, it.digest()));
    let is_known = |(key, _): &(&Key, _)| !left_out.contains(key);
    failed.settings == desired.settings.digest() && then.filter(is_known).eq(now.filter(is_known))
}
