//! Opening a revision of the formats 1 to 3.
//!
//! These formats have a rollout's progress in an annotation of the revision's Secret. They do not say what a
//! component last ran well with, and they know a failed revision only by digests. Earlier revisions tell both.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::RolloutState::{self, Done, Failed, Waiting};
use serde::Deserialize;

use crate::model::content::{
    Cause, FailedRollout, FormerFailure, HandledRetry, MemberFailure, MemberStates, Revision,
    RolloutOrigin, Trial, Undone,
};
use crate::object::Live;

const PROGRESS_ANNOTATION: &str = "core.platform-mesh.io/rollout";

#[derive(Deserialize)]
struct FormerProgress {
    states: Vec<RolloutState>,
    failure: String,
    retry: String,
}

/// Converts what the revision and its `secret` have themselves.
pub(super) fn convert(revision: &mut Revision, secret: &Live) {
    revision.is_migrated = true;
    if let Some(failed) = revision.failed.take() {
        revision.failures = vec![failure_of(revision, failed)];
    }
    let (number, progress) = (revision.number, &mut revision.progress);
    let Some(record) = &mut revision.rollout else { return };
    let at_the_start = FormerProgress {
        states: record
            .members
            .values_mut()
            .map(|member| member.state.take().unwrap_or(Waiting))
            .collect(),
        failure: String::new(),
        retry: std::mem::take(&mut record.retry),
    };
    let annotated = secret
        .annotation(PROGRESS_ANNOTATION)
        .and_then(|text| serde_json::from_str::<FormerProgress>(text).ok());
    let FormerProgress { states, failure, retry } = annotated
        .filter(|found| found.states.len() == record.members.len())
        .unwrap_or(at_the_start);

    let is_reversed = std::mem::take(&mut record.is_reversed);
    for ((key, member), state) in record.members.iter_mut().zip(&states) {
        (member.rollouts, member.is_reversed, member.replaces_failure) =
            ([number].into(), is_reversed, is_reversed);
        if *state == Failed {
            let failure =
                Some(MemberFailure { revision: number, message: failure.clone(), is_crash: false });
            progress.trials.insert(key.clone(), Trial { failure, ..Trial::default() });
        }
    }
    progress.states = MemberStates(states);
    // No revision has the number 0, so the request has no effect any more.
    progress.retries.extend(
        (!retry.is_empty()).then(|| HandledRetry { token: retry, ..HandledRetry::default() }),
    );
}

/// Until the failed revision says more, every component that was undone counts as one that has failed.
fn failure_of(revision: &Revision, failed: FormerFailure) -> FailedRollout {
    let content = &revision.content;
    let differing = failed.components.iter().filter(|(key, digest)| {
        content.components.get(*key).is_none_or(|entry| entry.digest() != **digest)
    });
    let undone = differing.map(|(key, digest)| {
        (key.clone(), Undone { entry: None, digest: Some(*digest), is_culprit: true })
    });
    let spared = content
        .components
        .iter()
        .filter(|(key, entry)| !entry.is_disabled && !failed.components.contains_key(*key));
    FailedRollout {
        revision: failed.revision,
        message: failed.message,
        back_to: if let Cause::Rollback { to } = revision.cause { to } else { failed.revision - 1 },
        components: undone.chain(spared.map(|(key, _)| (key.clone(), Undone::default()))).collect(),
        settings: Some(failed.settings).filter(|digest| *digest != content.settings.digest()),
        version: failed.version,
        artifacts: failed.artifacts,
        ..FailedRollout::default()
    }
}

/// Adds what the `earlier` revisions know. They come newest first, each as it has ended.
pub(super) fn complete(revision: &mut Revision, earlier: impl Iterator<Item = Revision>) {
    let is_open = !revision.progress.is_complete();
    let mut unknown = BTreeSet::new();
    for (key, member, state) in revision.members().filter(|_| is_open) {
        if state != Waiting && member.before.is_none() && !member.is_new {
            unknown.insert(key.clone());
        }
    }
    let mut earlier = earlier.peekable();
    if let Some(previous) =
        (is_open || !revision.failures.is_empty()).then(|| earlier.peek()).flatten()
    {
        add_failed_entries(revision, previous);
        add_origin(revision, previous);
    }
    let Some(record) = &mut revision.rollout else { return };
    while !unknown.is_empty()
        && let Some(old) = earlier.next()
    {
        let on_trial = BTreeSet::from_iter(
            old.members()
                .filter(|(_, member, state)| {
                    !member.is_reversed && ![Waiting, Done].contains(state)
                })
                .map(|(key, ..)| key),
        );
        let given = old.given();
        for key in unknown.extract_if(.., |key| !on_trial.contains(key)) {
            record.members.entry(key.clone()).or_default().before =
                given.content.enabled(&key).cloned();
        }
    }
}

fn add_failed_entries(revision: &mut Revision, previous: &Revision) {
    let Some(failure) =
        revision.failures.iter_mut().find(|failure| failure.revision == previous.number)
    else {
        return;
    };
    let culprits = BTreeSet::from_iter(
        previous.members().filter(|(_, _, state)| *state == Failed).map(|(key, ..)| key),
    );
    for &key in &culprits {
        if !failure.components.contains_key(key) {
            failure.stayed.insert(key.clone());
            failure.components.insert(key.clone(), Undone::default());
        }
    }
    for (key, undone) in &mut failure.components {
        let is_culprit = culprits.contains(key) || (culprits.is_empty() && undone.is_culprit);
        *undone =
            Undone { entry: previous.content.enabled(key).cloned(), digest: None, is_culprit };
        if let Some(entry) = undone.entry.as_ref().filter(|_| is_culprit) {
            failure.suspects.extend(entry.suspects_since(revision.content.enabled(key)));
        }
    }
    failure.artifacts = BTreeMap::new();
}

fn add_origin(revision: &mut Revision, previous: &Revision) {
    let origin =
        RolloutOrigin::between(&previous.given(), &revision.content, previous.version.clone());
    if let Some(record) = &mut revision.rollout {
        record.origins.insert(revision.number, origin);
    }
}
