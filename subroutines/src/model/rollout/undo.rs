//! The revision that takes a failed rollout back.

use super::records::broken_components;
use crate::base::Digest;
use crate::model::content::Member;
use platform_mesh_api::PlatformMesh;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::RolloutState::{Failed, Waiting};

use super::graph::{Graph, GraphNode};
use crate::model::argo::project::widened_project;
use crate::model::content::{Cause, Component, FailedRollout, Revision, Undone};
use crate::model::revision::{Plan, has_same_objects};
use crate::object::Key;
use crate::settings::KcpSettings;

/// Gives each component of a failed rollout what it last ran well with. `None` if nothing can go back.
///
/// The revision makes only updates: a new component stays installed, and nothing is reinstalled or revoked.
/// The components that are `not_yet_removed` stay too.
pub(crate) fn undo(
    mesh: &PlatformMesh,
    failed: &Revision,
    not_yet_removed: &BTreeSet<Key>,
    flags: &KcpSettings,
) -> Option<Revision> {
    let (graph, broken, mut tried) = (Graph::of(failed), broken_components(mesh), BTreeSet::new());
    graph.culprits(&failed.progress).into_iter().find_map(|index| {
        let culprit = &graph.nodes[index];
        tried
            .insert(Vec::from_iter(culprit.rollouts()))
            .then(|| undo_rollout((failed, &graph), culprit, (not_yet_removed, &broken), flags))?
    })
}

/// A component's part in the failed rollout.
struct Share<'a> {
    key: &'a Key,
    member: &'a Member,
    entry: &'a Arc<Component>,
    good: Option<&'a Arc<Component>>,
    /// What the rollout asked for, if the values have been edited since.
    unedited: Option<&'a Arc<Component>>,
    has_moved: bool,
    is_culprit: bool,
    /// A later rollout has brought other versions, which stay.
    has_moved_on: bool,
}

impl<'a> Share<'a> {
    fn of(node: &'a GraphNode, culprit: &GraphNode, failed: &'a Revision) -> Option<Self> {
        let ((member, _), state) = node.member.as_ref().zip(node.state(&failed.progress))?;
        let entry = failed.content.enabled(&node.key)?;
        let is_failed_one =
            |rollouts: &BTreeSet<i64>| culprit.rollouts().any(|it| rollouts.contains(&it));
        let is_member = match state {
            Waiting => node.is_behind(culprit, &failed.progress),
            _ => !member.is_reversed && is_failed_one(&member.rollouts),
        };
        let own = Self {
            key: &node.key,
            member,
            entry,
            good: member.last_good(),
            unedited: member.unedited.as_ref(),
            has_moved: state != Waiting,
            is_culprit: is_member && state == Failed,
            has_moved_on: false,
        };
        let Some(part) = member.finished.iter().find(|part| is_failed_one(&part.rollouts)) else {
            return is_member.then_some(own);
        };
        let has_moved_on = !is_member && !entry.has_versions_of(&part.asked);
        Some(Self {
            good: part.good.as_ref(),
            unedited: Some(&part.asked),
            has_moved: true,
            has_moved_on,
            ..own
        })
    }

    /// `good`, with the later edits of the values unless those may be what has failed.
    fn edited(
        &self,
        good: &Arc<Component>,
        is_broken: bool,
        suspects: &BTreeSet<Digest>,
    ) -> Arc<Component> {
        let Some(unedited) = self.unedited.filter(|_| !self.is_culprit) else {
            return good.clone();
        };
        match good.with_edit(unedited, self.entry) {
            // The edit of a component that is held is on its last good entry already.
            _ if is_broken && !self.has_moved => good.with_edit(self.entry, unedited),
            edited if is_broken || edited.brings(Some(good), suspects) => good.clone(),
            edited => edited,
        }
    }
}

fn undo_rollout(
    (failed, graph): (&Revision, &Graph),
    culprit: &GraphNode,
    (not_yet_removed, broken): (&BTreeSet<Key>, &BTreeSet<Key>),
    flags: &KcpSettings,
) -> Option<Revision> {
    let (progress, asked, rollouts) =
        (&failed.progress, &failed.content, BTreeSet::from_iter(culprit.rollouts()));
    let shares = Vec::from_iter(graph.nodes.iter().map(|node| Share::of(node, culprit, failed)));
    let must_stay = |index: usize| {
        shares[index].as_ref().is_some_and(|it| it.has_moved && it.entry.never_goes_back)
    };
    let needed = graph.among_dependants(must_stay);
    let going = || {
        let all =
            shares.iter().enumerate().filter_map(|(index, share)| Some((index, share.as_ref()?)));
        all.filter(|(_, share)| !share.has_moved_on)
    };
    let mut failure = FailedRollout {
        revision: failed.number,
        blamed: culprit.member.as_ref()?.0.blamed_rollout().filter(|it| *it < failed.number),
        version: failed.version.clone(),
        ..FailedRollout::default()
    };
    let mut doubtful_edits = BTreeSet::new();
    for (_, Share { entry, good, unedited, .. }) in going().filter(|(_, share)| share.is_culprit) {
        failure.suspects.extend(entry.suspects_since(*good));
        doubtful_edits.extend(entry.suspects_since(unedited.or(*good)));
    }
    doubtful_edits.extend(&failure.suspects);
    let mut content = asked.clone();
    for (index, share @ &Share { key, entry, is_culprit, has_moved, .. }) in going() {
        let stays = has_moved && (must_stay(index) || needed[index].is_some());
        match (share.good, &share.member.before) {
            _ if stays && is_culprit => return None,
            _ if stays => None,
            (Some(good), _) => {
                let edited = share.edited(good, broken.contains(key), &doubtful_edits);
                content.components.insert(key.clone(), going_back(&edited, entry))
            }
            (None, _) if has_moved => None,
            (None, Some(given)) => content.components.insert(key.clone(), given.clone()),
            (None, None) => content.components.remove(key),
        };
        let undone = Undone { entry: Some(entry.clone()), digest: None, is_culprit };
        failure.components.insert(key.clone(), undone);
    }
    let record = failed.rollout.as_ref()?;
    let origins =
        BTreeMap::from_iter(record.origins.iter().filter(|(number, _)| rollouts.contains(number)));
    for (key, entry) in origins.values().flat_map(|origin| &origin.removed) {
        if not_yet_removed.contains(key) && asked.enabled(key).is_none() {
            content.components.insert(key.clone(), entry.clone());
            failure.components.insert(key.clone(), Undone::default());
        }
    }
    // Settings that a later edit has changed again are that edit's.
    let is_edited_since = record.origins.iter().any(|(number, origin)| {
        origin.settings.is_some() && !rollouts.contains(number) && Some(number) > rollouts.first()
    });
    if let Some(settings) =
        origins.values().find_map(|origin| origin.settings.clone()).filter(|_| !is_edited_since)
    {
        content.settings = settings;
    }
    content.project = widened_project(asked.project.as_ref(), record.project.as_ref());

    let plan = Plan::new(Some(failed), &content, flags).updates_only(failed, flags);
    let stays = |key: &Key| {
        plan.content
            .enabled(key)
            .zip(asked.enabled(key))
            .is_some_and(|(next, now)| has_same_objects(next, now))
    };
    let moved = Vec::from_iter(going().filter(|(_, it)| it.has_moved).map(|(_, it)| it.key));
    if !plan.impacts.is_empty() || moved.iter().all(|key| stays(key)) {
        return None;
    }
    failure.stayed = moved.into_iter().filter(|key| stays(key)).cloned().collect();
    failure.components.retain(|key, undone| undone.is_culprit || !failure.stayed.contains(key));
    failure.settings = (plan.content.settings != asked.settings).then(|| asked.settings.digest());
    failure.message = progress.trials.get(&culprit.key)?.failure.as_ref()?.message.clone();
    failure.back_to = rollouts.first()? - 1;
    Some(Revision {
        version: origins.values().next().and_then(|origin| origin.version.clone()),
        lost_settings: failed.lost_settings.clone(),
        ..plan.draft(Cause::AutomaticRollback { to: failure.back_to })
    })
    .map(|draft| Revision {
        failures: failed.failures.iter().cloned().chain([failure]).collect(),
        ..draft
    })
}

/// Going back lifts no protection.
fn going_back(good: &Component, now: &Component) -> Arc<Component> {
    let (removal, never_goes_back) = (now.removal.max(good.removal), now.never_goes_back);
    Arc::new(Component {
        removal,
        never_goes_back,
        protect: now.protect.widened_by(&good.protect),
        inherited: false,
        ..good.clone()
    })
}
