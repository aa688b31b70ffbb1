//! What a new revision must remember of the previous revision, because the cluster does not show it later:
//! the objects to delete, and the fields to remove.

use platform_mesh_api::RolloutState;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::controllers::platform_mesh::env::Env;
use crate::model::content::{Component, Content, Retired, Revision};
use crate::model::release::Deletion;
use crate::model::revision::{fields_to_reclaim, impacts};
use crate::object::{DesiredObject, Key, ObjectRef, Owner};
use crate::runtime::Blocked;
use crate::runtime::cluster::Failure;

/// Adds the leftovers of `old` to `draft`. `is_pruned` says that the retired objects of `old` are all gone.
pub(super) async fn add(
    env: &Env<'_>,
    old: &Revision,
    draft: &mut Revision,
    is_pruned: bool,
) -> Result<(), Blocked> {
    let next = &draft.content;
    let mut retired = if is_pruned { Vec::new() } else { outstanding(env, old, next).await };
    let dropped = newly_retired(env, old, next);
    for target in dropped.iter().map(|entry| &entry.object) {
        // The cache lacks an object for a moment if the answer to its creation was lost.
        if matches!(env.access().get(target).await, Ok(None)) {
            env.access().cluster_with(target.kind).fetch(target).await?;
        }
    }
    retired.extend(with_uids(env, dropped).await?);
    retired.sort_by(|a, b| a.object.cmp(&b.object));
    retired.dedup_by(|a, b| a.object == b.object);
    draft.retired = retired;
    let carried = Vec::from_iter(
        old.doomed
            .iter()
            .filter(|doomed| !is_pruned && doomed.outlasts(next) && !draft.doomed.contains(doomed))
            .cloned(),
    );
    draft.doomed.extend(carried);
    let waiting = BTreeSet::from_iter(
        draft
            .members()
            .filter(|(_, _, state)| *state == RolloutState::Waiting)
            .map(|(key, ..)| key.clone()),
    );
    let change = (&old.content, next, &waiting);
    draft.reclaimed = reclaimed(env, change, &old.reclaimed, |entry| &entry.release).await?;
    draft.reclaimed_from_sources =
        reclaimed(env, change, &old.reclaimed_from_sources, |entry| &entry.source).await?;
    draft.resumed = resumed(env, old, next).await;
    Ok(())
}

fn newly_retired(env: &Env<'_>, old: &Revision, next: &Content) -> Vec<Retired> {
    let impacts = impacts(old, next, &env.context.settings.kcp);
    old.content.retired_by(next, |release| {
        let uninstalls =
            impacts.iter().any(|impact| impact.object == *release && impact.uninstalls);
        if uninstalls { Deletion::Uninstall } else { Deletion::Orphan }
    })
}

/// Binds each entry to the object that has its name now, and drops the entries without an object.
pub(crate) async fn with_uids(
    env: &Env<'_>,
    retired: Vec<Retired>,
) -> Result<Vec<Retired>, Failure> {
    let mut bound = Vec::new();
    for entry in retired {
        let (target, kind) = (&entry.object, entry.object.kind);
        let Some(live) = env.access().get_if_installed(target).await? else { continue };
        let is_ours = env.survey().claimant().owner_of(kind, &live, true) == Owner::Us;
        bound.push(Retired {
            uid: Some(if is_ours { live.uid.clone() } else { String::new() }),
            ..entry
        });
    }
    Ok(bound)
}

/// What `old` has retired, and is still to be deleted.
async fn outstanding(env: &Env<'_>, old: &Revision, next: &Content) -> Vec<Retired> {
    let mut outstanding = Vec::new();
    for entry in old.retired.iter().filter(|entry| next.object(&entry.object).is_none()) {
        match env.access().get_if_installed(&entry.object).await {
            Ok(Some(live)) if entry.is(&live, old.created) => {
                outstanding.push(Retired { uid: Some(live.uid.clone()), ..entry.clone() });
            }
            Ok(_) => {}
            // An object that cannot be read stays on record.
            Err(_) => outstanding.push(entry.clone()),
        }
    }
    outstanding
}

/// By component, the fields that `next` drops from one of its objects, and that the object's field managers
/// would keep there. `earlier` has the same fields for the previous revision.
async fn reclaimed(
    env: &Env<'_>,
    (old, next, waiting): (&Content, &Content, &BTreeSet<Key>),
    earlier: &BTreeMap<Key, Arc<Value>>,
    object_of: fn(&Component) -> &Option<DesiredObject>,
) -> Result<BTreeMap<Key, Arc<Value>>, Blocked> {
    let mut reclaimed = BTreeMap::new();
    for (key, component) in &old.components {
        let Some(before) = object_of(component) else { continue };
        let Some(after) = next.object(before.target()) else { continue };
        let earlier = earlier.get(key).map(Arc::as_ref);
        if before == after && earlier.is_none() {
            continue;
        }
        // An object that cannot be read must not block the revision for all other objects.
        let Ok(Some(live)) = env.access().get(before.target()).await else { continue };
        let is_delayed = waiting.contains(key) || live.has_pause_annotation();
        if let Some(fields) = fields_to_reclaim(before, after, earlier, (&live, is_delayed))? {
            reclaimed.insert(key.clone(), Arc::new(fields));
        }
    }
    Ok(reclaimed)
}

/// The releases that `old` suspends and `next` does not, each with its generation.
async fn resumed(env: &Env<'_>, old: &Revision, next: &Content) -> BTreeMap<Key, i64> {
    let mut resumed = BTreeMap::new();
    for (key, component) in next.components.iter().filter(|(_, entry)| !entry.suspended) {
        let was_suspended = old.content.components.get(key).is_some_and(|entry| entry.suspended);
        let earlier = old.resumed.get(key);
        let release: Option<&ObjectRef> = component.release.as_ref().map(DesiredObject::target);
        if let Some(release) = release.filter(|_| was_suspended || earlier.is_some())
            && let Ok(Some(live)) = env.access().get(release).await
            && (was_suspended || earlier == Some(&live.generation))
        {
            resumed.insert(key.clone(), live.generation);
        }
    }
    resumed
}
