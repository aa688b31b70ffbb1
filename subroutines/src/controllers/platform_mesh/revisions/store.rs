//! The revisions on the cluster: finding the revision in force, and adding a revision.

use std::sync::Arc;

use jiff::Timestamp;

use super::annotation::{annotated_revision, check_restored, reported_number};
use super::{audit, leftovers};
use crate::base::Digest;
use crate::controllers::platform_mesh::env::Env;
use crate::model::content::{Cause, Revision};
use crate::model::controls::history_limit;
use crate::model::revision::{History, Next, StoredProgress, Unreadable};
use crate::model::rollout;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::{Blocked, Mode};

/// How far earlier passes have got, which Plan needs for the next revision.
#[derive(Clone, Copy, Default)]
pub(crate) struct RevisionProgress {
    /// The revision whose retired objects are all gone.
    pub pruned: Option<i64>,
    /// The newest revision that has come up, which is never deleted.
    pub last_ready: Option<i64>,
}

#[derive(Default)]
pub(crate) struct RevisionMemory {
    /// The newest revision that this process has seen, with its Secret's UID.
    newest: Option<(String, Arc<Revision>)>,
    /// Whether the live objects are known to be no newer than the `newest` revision.
    pub is_verified: bool,
    /// Whether the cluster had no source or release of this PlatformMesh, when that was last checked.
    pub had_no_objects: bool,
    /// Why the `newest` revision may not be delivered for a tenant, once it has been checked.
    objection: Option<Option<String>>,
    /// A revision that did not fit, by its number, its content and the PlatformMesh's generation. Packing
    /// that revision in each pass would take seconds.
    too_large: Option<((i64, Digest, i64), Blocked)>,
    pub has_recorded: bool,
}

impl RevisionMemory {
    pub fn newest(&self) -> Option<Arc<Revision>> {
        self.newest.as_ref().map(|(_, newest)| newest.clone())
    }

    /// Takes in how far the rollouts have got since the newest revision was opened.
    pub fn note_progress(&mut self, latest: Option<StoredProgress>) {
        if let Some(((_, newest), latest)) = self.newest.as_mut().zip(latest)
            && latest.is_about(newest)
            && latest.progress != newest.progress
        {
            Arc::make_mut(newest).progress = latest.progress;
        }
    }
}

/// The revisions of one PlatformMesh, for one pass.
pub(crate) struct Revisions<'a> {
    pub history: History,
    pub in_force: Option<Arc<Revision>>,
    /// What happened to the revision that should be in force, if it cannot be read.
    pub loss: Option<String>,
    /// The Secrets that a new revision has pushed out of the history.
    pub expired: Vec<Arc<Live>>,
    pub memory: &'a mut RevisionMemory,
    /// The highest revision number that is known to have been in force.
    highest: i64,
}

impl<'a> Revisions<'a> {
    /// Puts the newest revision in force. Falling back to an older revision would undo upgrades and prune
    /// what was added since.
    pub async fn open(env: &Env<'_>, memory: &'a mut RevisionMemory) -> Result<Self, Blocked> {
        let reported = reported_number(env.mesh);
        let (history, annotated) = (env.survey().history().await?, annotated_revision(env.live));
        check_restored(annotated, &history)?;
        Self::from_history(history, reported.max(annotated.map(|(number, _)| number)), memory)
    }

    fn from_history(
        history: History,
        reported: Option<i64>,
        memory: &'a mut RevisionMemory,
    ) -> Result<Self, Blocked> {
        let remembered = memory.newest.as_ref().map(|(_, newest)| newest.number);
        let highest = history.newest().max(remembered).max(reported).unwrap_or(0);
        let (mut in_force, mut loss) = (None, None);
        match (history.secret(highest), &memory.newest) {
            (None, _) if highest <= 0 => {}
            (None, _) => loss = Some(format!("revision {highest} is missing")),
            (Some(secret), Some((uid, known))) if *uid == secret.uid => {
                in_force = Some(known.clone())
            }
            (Some(secret), _) => match history
                .open(highest)
                .unwrap_or(Err(Unreadable::Damaged("the Secret is gone")))
            {
                Ok(revision) => {
                    memory.objection = None;
                    let (_, revision) = memory.newest.insert((secret.uid.clone(), revision.into()));
                    in_force = Some(revision.clone());
                }
                Err(why @ Unreadable::NewerFormat(_)) => {
                    let message =
                        format!("Secret {} is left alone: {why}; upgrade the operator", secret.key);
                    return Err(Blocked::error(message));
                }
                Err(why) => loss = Some(format!("revision {highest} cannot be read: {why}")),
            },
        }
        Ok(Self { history, in_force, loss, expired: Vec::new(), memory, highest })
    }

    /// Why the revision in force may not be delivered. A tenant may have written the revision's Secret, or
    /// the namespace may have been trusted when the revision was recorded.
    pub fn objection(&mut self, env: &Env<'_>) -> Option<Blocked> {
        let revision = self.in_force.as_ref()?;
        let why = self.memory.objection.get_or_insert_with(|| {
            env.tenant()?.objection_to_revision(revision, env.context.target.remote.is_some())
        });
        Some(Blocked::invalid(format!(
            "revision {} is not delivered: {}",
            revision.number,
            why.as_ref()?
        )))
    }

    /// The revision in force, less the objects that a tenant's revision has outside the tenant's namespace.
    pub fn own_part(&mut self, env: &Env<'_>) -> Option<Arc<Revision>> {
        let (is_refused, revision) = (self.objection(env).is_some(), self.in_force.as_ref()?);
        match env.tenant() {
            Some(tenant) if is_refused => Some(tenant.own_part(revision).into()),
            _ => Some(revision.clone()),
        }
    }

    pub fn next_number(&self) -> i64 {
        self.highest.saturating_add(1)
    }

    /// Stores a revision, and only then puts it in force.
    pub async fn append(
        &mut self,
        env: &Env<'_>,
        next: Next,
        progress: RevisionProgress,
    ) -> Result<(), Blocked> {
        let (mut revision, approval) = (*next.draft, next.approval);
        let counts = revision.counts;
        if env.applier.mode() == Mode::Observe {
            let message = format!("a change waits for spec.suspend to end: {counts}");
            return Err(Blocked::suspended(message));
        }
        let (is_old_refused, old) = (self.objection(env).is_some(), self.own_part(env));
        let old = old.as_deref();
        let (number, digest) = (self.next_number(), revision.content.digest());
        let last_ready = progress.last_ready.or(old.and_then(|old| old.last_ready));
        (revision.number, revision.created, revision.last_ready) =
            (number, Timestamp::now(), last_ready);
        if let Some(old) = old {
            revision.progress.retries.clone_from(&old.progress.retries);
        }
        if !matches!(revision.cause, Cause::Rebuild | Cause::Takeover) {
            // A restore may have come since the open rollouts were last looked at.
            let open = old.map(|old| &old.progress).filter(|progress| !progress.is_complete());
            revision
                .progress
                .mesh_uid
                .clone_from(open.map_or(&env.live.uid, |progress| &progress.mesh_uid));
            // The components that wait for their turn would keep the refused content.
            if !is_old_refused {
                rollout::begin(env.mesh, old, &mut revision, &env.context.settings.kcp);
            } else if let Some(refused) = &self.in_force
                && let Some(held) = rollout::first_to_get_failed_content(refused, &revision.content)
            {
                return Err(Blocked::failed(format!(
                    "a new revision would give {held} what has failed in the halted rollout; correct the failure, or pin the components"
                )));
            }
        }
        if let Some(old) = old {
            leftovers::add(env, &old.given(), &mut revision, progress.pruned == Some(old.number))
                .await?;
        }
        audit::add(env, old, &mut revision, approval.as_deref()).await;
        let (mesh, attempt) = (env.key(), (number, digest, env.live.generation));
        if let Some((_, refusal)) = self.memory.too_large.as_ref().filter(|old| old.0 == attempt) {
            return Err(refusal.clone());
        }
        let packed = revision.to_secret(mesh).or_else(|_| {
            // These entries must not keep a change out that fits without them.
            revision.last_good.clear();
            revision.to_secret(mesh)
        });
        let secret = packed.map_err(|too_large| {
            let refusal = Blocked::invalid(too_large.to_string());
            self.memory.too_large = Some((attempt, refusal.clone()));
            refusal
        })?;
        // Each revision's Secret has a new name, and repeated deletions must still meet the loop breaker.
        let series =
            ObjectRef::new(Kind::SECRET, mesh.namespace(), &format!("{}-revision-*", mesh.name()));
        let secret = env.applier.create(&env.context.runtime, &secret, &series, digest).await?;
        tracing::info!(revision = number, cause = ?revision.cause, %counts, "recorded a revision");

        let revision = Arc::new(revision);
        self.memory.newest = Some((secret.uid.clone(), revision.clone()));
        self.memory.objection = None;
        self.memory.has_recorded = true;
        self.in_force = Some(revision);
        self.highest = number;
        self.history.add(number, secret);
        let protected = [env.mesh.spec.rollback_to, last_ready];
        // A rollback is recorded also while the limit is invalid.
        let kept = history_limit(&env.mesh.spec).unwrap_or(usize::MAX);
        self.expired = self.history.expired(kept, &protected).cloned().collect();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::model::revision::tests::{desired, history, revision};
    use crate::object::Key;

    /// The number in force, the loss and the next number, with revisions 1 and 2 on record.
    fn opened(
        reported: i64,
        edit: impl Fn(&mut Value),
    ) -> Result<(Option<i64>, Option<String>, i64), Blocked> {
        let mesh = Key::new("home", "mesh");
        let mut secrets = [1, 2]
            .map(|n| revision(n, desired(&["a"], 1).content).to_secret(&mesh).unwrap().value());
        edit(&mut secrets[1]);
        let mut memory = RevisionMemory::default();
        let opened = Revisions::from_history(history(&mesh, secrets), Some(reported), &mut memory)?;
        Ok((
            opened.in_force.as_ref().map(|revision| revision.number),
            opened.loss.clone(),
            opened.next_number(),
        ))
    }

    #[test]
    fn the_newest_revision_is_in_force_also_while_the_status_lags() {
        assert_eq!(opened(1, |_| {}), Ok((Some(2), None, 3)));
    }

    #[test]
    fn an_older_revision_never_replaces_one_that_is_missing_or_damaged() {
        assert_eq!(opened(3, |_| {}), Ok((None, Some("revision 3 is missing".into()), 4)));

        let (in_force, loss, next) = opened(2, |secret| secret["data"] = Value::Null).unwrap();
        assert_eq!((in_force, next), (None, 3));
        assert!(loss.unwrap().starts_with("revision 2 cannot be read"));
    }
}
