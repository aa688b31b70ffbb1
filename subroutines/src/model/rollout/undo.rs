//! The revision that takes a failed rollout back.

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
    failed: &Revision,
    not_yet_removed: &BTreeSet<Key>,
    flags: &KcpSettings,
) -> Option<Revision> {
    let (graph, mut tried) = (Graph::of(failed), BTreeSet::new());
    graph.culprits(&failed.progress).into_iter().find_map(|index| {
        let culprit = &graph.nodes[index];
        tried
            .insert(Vec::from_iter(culprit.rollouts()))
            .then(|| undo_rollout(failed, &graph, culprit, not_yet_removed, flags))?
    })
}

fn undo_rollout(
    failed: &Revision,
    graph: &Graph,
    culprit: &GraphNode,
    not_yet_removed: &BTreeSet<Key>,
    flags: &KcpSettings,
) -> Option<Revision> {
    let (progress, asked, rollouts) =
        (&failed.progress, &failed.content, BTreeSet::from_iter(culprit.rollouts()));
    let has_moved = |node: &GraphNode| node.state(progress).is_some_and(|state| state != Waiting);
    let is_member = |node: &GraphNode| match has_moved(node) {
        true => !node.is_reversed() && node.rollouts().any(|number| rollouts.contains(&number)),
        false => node.member.is_some() && node.is_behind(culprit, progress),
    };
    let must_stay = |index: usize| {
        let node = &graph.nodes[index];
        is_member(node)
            && has_moved(node)
            && asked.enabled(&node.key).is_some_and(|entry| entry.never_goes_back)
    };
    let needed = graph.among_dependants(must_stay);

    let mut failure = FailedRollout {
        revision: failed.number,
        version: failed.version.clone(),
        ..FailedRollout::default()
    };
    let mut content = asked.clone();
    for (index, node) in graph.nodes.iter().enumerate().filter(|(_, node)| is_member(node)) {
        let (key, (member, _), entry) =
            (&node.key, node.member.as_ref()?, asked.enabled(&node.key)?);
        let is_culprit = node.state(progress) == Some(Failed);
        let stays = has_moved(node) && (must_stay(index) || needed[index].is_some());
        match member.last_good() {
            _ if stays && is_culprit => return None,
            _ if stays => None,
            Some(good) => content.components.insert(key.clone(), going_back(good, entry)),
            None if member.before.is_none() && !has_moved(node) => content.components.remove(key),
            None => member
                .before
                .clone()
                .filter(|_| !has_moved(node))
                .and_then(|given| content.components.insert(key.clone(), given)),
        };
        if is_culprit {
            failure.suspects.extend(entry.suspects_since(member.last_good()));
        }
        failure
            .components
            .insert(key.clone(), Undone { entry: Some(entry.clone()), digest: None, is_culprit });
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
    let moved = Vec::from_iter(
        graph.nodes.iter().filter(|node| is_member(node) && has_moved(node)).map(|node| &node.key),
    );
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
    Arc::new(Component { removal, never_goes_back, inherited: false, ..good.clone() })
}
