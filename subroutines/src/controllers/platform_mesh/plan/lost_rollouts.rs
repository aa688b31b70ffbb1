//! What a lost revision knew of its rollouts. The live objects show neither who waits nor what has failed.

use std::collections::BTreeMap;

use platform_mesh_api::{PlatformMesh, PlatformMeshStatus, RolloutState};

use crate::model::content::{
    Content, FailedRollout, HandledRetry, MemberFailure, Revision, Trial, Undone,
};
use crate::model::revision::{History, has_same_objects};
use crate::model::rollout::resume_after_loss;
use crate::object::Key;

/// Gives the `rebuilt` revision what the Secret for the progress and the status still know.
pub(super) fn recall(
    rebuilt: &mut Revision,
    mesh: &PlatformMesh,
    history: &History,
    desired: Option<&Content>,
) {
    let (status, lost) = (mesh.status.clone().unwrap_or_default(), rebuilt.number - 1);
    let stored = history.progress();
    let trials = stored
        .clone()
        .filter(|stored| stored.revision.0 == lost)
        .map_or_else(|| trials_in(&status), |stored| stored.progress.trials);
    let before =
        history.open(lost - 1).and_then(Result::ok).map(|revision| revision.content.components);
    resume_after_loss(rebuilt, trials, &before.unwrap_or_default());

    rebuilt.progress.retries = stored.map(|stored| stored.progress.retries).unwrap_or_default();
    if let Some(token) =
        status.last_handled_retry.clone().filter(|token| !rebuilt.progress.has_handled(token))
    {
        rebuilt.progress.retries.push(HandledRetry { token, ..HandledRetry::default() });
    }
    let desired = desired.filter(|_| mesh.spec.rollback_to.is_none());
    rebuilt
        .failures
        .extend(desired.and_then(|desired| failure_in(&status, &rebuilt.content, desired)));
}

fn trials_in(status: &PlatformMeshStatus) -> BTreeMap<Key, Trial> {
    let message =
        status.rollout.as_ref().map(|rollout| rollout.message.clone()).unwrap_or_default();
    let trial = |state| match state {
        RolloutState::Waiting | RolloutState::Done => None,
        RolloutState::Moving | RolloutState::Soaking => Some(Trial::default()),
        RolloutState::Failed => Some(Trial {
            failure: Some(MemberFailure { message: message.clone(), ..MemberFailure::default() }),
            ..Trial::default()
        }),
    };
    status
        .components
        .iter()
        .filter_map(|row| Some((Key::new(&row.namespace, &row.name), trial(row.rollout?)?)))
        .collect()
}

/// After an automatic rollback, whatever the input asks for and the cluster lacks may be what has failed.
fn failure_in(
    status: &PlatformMeshStatus,
    running: &Content,
    desired: &Content,
) -> Option<FailedRollout> {
    let rollout = status.rollout.as_ref().filter(|rollout| !rollout.message.is_empty())?;
    let back_to = rollout.back_to.or(status.rolled_back_to)?;
    let differing = desired.components.iter().filter(|(key, asked)| {
        running.enabled(key).is_some_and(|own| !has_same_objects(own, asked))
    });
    // Only the message still tells which component has failed.
    let is_named =
        |key: &Key| rollout.message.split([' ', ':']).any(|word| word == key.to_string());
    let names_one = differing.clone().any(|(key, _)| is_named(key));
    let is_culprit = |key: &Key| is_named(key) || !names_one;
    let culprits = differing.clone().filter(|(key, _)| is_culprit(key));
    let suspects =
        culprits.flat_map(|(key, asked)| asked.suspects_since(running.enabled(key))).collect();
    let undone = differing.map(|(key, asked)| {
        (
            key.clone(),
            Undone { entry: Some(asked.clone()), digest: None, is_culprit: is_culprit(key) },
        )
    });
    let failure = FailedRollout {
        revision: back_to + 1,
        message: rollout.message.clone(),
        back_to,
        suspects,
        components: undone.collect(),
        ..FailedRollout::default()
    };
    Some(failure).filter(|failure| !failure.components.is_empty())
}
