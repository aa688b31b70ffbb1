//! Keeping the content of undone rollouts out of later revisions, while the input still asks for it.

use crate::base::Digest;
use std::collections::BTreeSet;
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::RetryRequest;
use crate::model::argo::project::widened_project;
use crate::model::content::{Component, Content, FailedRollout, Revision, Undone};
use crate::model::revision::has_same_objects;
use crate::object::Key;

/// `desired` without what has failed, and the failures that still stand. What the input asks of the `unknown`
/// components cannot be told just now.
pub(crate) fn keep_out(
    mesh: &PlatformMesh,
    in_force: &Revision,
    desired: &Content,
    unknown: &BTreeSet<Key>,
) -> (Content, Vec<FailedRollout>) {
    let (mut content, mut standing) = (desired.clone(), Vec::new());
    let asked = Asked { in_force: &in_force.content, desired, unknown };
    for failure in RetryRequest::unretried(mesh, in_force) {
        standing.extend(asked.what_stands(failure).map(|it| asked.keep_back(it, &mut content)));
    }
    standing.retain(|failure| !failure.components.is_empty());
    if !standing.is_empty() {
        content.project =
            widened_project(desired.project.as_ref(), in_force.content.project.as_ref());
    }
    (content, standing)
}

struct Asked<'a> {
    in_force: &'a Content,
    desired: &'a Content,
    unknown: &'a BTreeSet<Key>,
}

impl Asked<'_> {
    fn has_changed(&self, key: &Key, undone: &Undone) -> bool {
        let is_same = match (self.desired.enabled(key), &undone.entry) {
            (Some(asked), Some(entry)) => has_same_objects(entry, asked),
            (asked, _) => {
                undone.entry.is_none() && asked.map(|asked| asked.digest()) == undone.digest
            }
        };
        !is_same && !self.unknown.contains(key)
    }

    fn brings(&self, key: &Key, suspects: &BTreeSet<Digest>) -> bool {
        self.desired
            .enabled(key)
            .is_some_and(|asked| asked.brings(self.in_force.enabled(key), suspects))
    }

    /// A failure stands whole while a component that has failed is unchanged. After that, it stands only for the
    /// components that ask for a version or a value which the failed components have dropped.
    fn what_stands(&self, failure: &FailedRollout) -> Option<FailedRollout> {
        let mut rest = failure.clone();
        let culprits = || failure.components.iter().filter(|(_, undone)| undone.is_culprit);
        rest.components.retain(|key, undone| !(undone.is_culprit && self.has_changed(key, undone)));
        if rest.components.values().any(|undone| undone.is_culprit) {
            // A later wave may have come to ask for the failed content too.
            let wave = culprits()
                .filter_map(|(_, undone)| Some(undone.entry.as_ref()?.rollout_wave))
                .min();
            for (key, asked) in self.desired.not_shared_with(self.in_force) {
                if wave.is_some_and(|wave| wave < asked.rollout_wave)
                    && !failure.components.contains_key(key)
                    && self
                        .in_force
                        .enabled(key)
                        .is_none_or(|running| running.digest() != asked.digest())
                    && self.brings(key, &failure.suspects)
                {
                    rest.components.insert(
                        key.clone(),
                        Undone { entry: Some(asked.clone()), ..Undone::default() },
                    );
                }
            }
            return Some(rest);
        }
        for (key, _) in culprits() {
            let tried = self
                .desired
                .enabled(key)
                .filter(|asked| !asked.suspended)
                .map(|asked| asked.suspects_since(self.in_force.enabled(key)));
            rest.suspects = &rest.suspects - &tried.unwrap_or_default();
        }
        let is_kept_back = |key: &Key, undone: &Undone| match undone
            .entry
            .as_ref()
            .filter(|_| self.unknown.contains(key))
        {
            Some(entry) => entry.brings(self.in_force.enabled(key), &rest.suspects),
            None => self.brings(key, &rest.suspects),
        };
        let components = rest.components.iter().filter(|(key, undone)| is_kept_back(key, undone));
        let components = components.map(|(key, undone)| (key.clone(), undone.clone())).collect();
        Some(FailedRollout { components, settings: None, ..rest })
    }

    /// Leaves the components of `failure` in `content` as they run, apart from later edits of their values.
    fn keep_back(&self, mut failure: FailedRollout, content: &mut Content) -> FailedRollout {
        failure.components.retain(|key, undone| {
            let (asked, mut running) =
                (self.desired.enabled(key), self.in_force.enabled(key).cloned());
            if self.has_changed(key, undone) {
                let is_removal = undone.entry.is_none() && undone.digest.is_none();
                let Some(asked) = asked.filter(|_| !is_removal) else { return false };
                if let Some(earlier) = undone.entry.replace(asked.clone()) {
                    running = running.map(|running| running.with_edit(&earlier, asked));
                }
                if running.as_ref().is_some_and(|running| has_same_objects(running, asked)) {
                    return false;
                }
            }
            match running {
                Some(running) => {
                    content.components.insert(key.clone(), with_policies(running, asked))
                }
                None => content.components.remove(key),
            };
            true
        });
        failure.settings.take_if(|undone| *undone != self.desired.settings.digest());
        if failure.settings.is_some() {
            content.settings = self.in_force.settings.clone();
        }
        failure
    }
}

fn with_policies(mut running: Arc<Component>, asked: Option<&Arc<Component>>) -> Arc<Component> {
    if let Some(asked) = asked.filter(|asked| {
        (asked.removal, asked.never_goes_back, &asked.protect)
            != (running.removal, running.never_goes_back, &running.protect)
    }) {
        let running = Arc::make_mut(&mut running);
        (running.removal, running.never_goes_back) = (asked.removal, asked.never_goes_back);
        running.protect.clone_from(&asked.protect);
    }
    running
}
