//! The revisions on the cluster: finding the one in force, and adding one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{REVISION_SECRET_TYPE, Reason};
use serde_json::Value;

use super::env::Env;
use crate::go_operator;
use crate::model::content::{Content, PlatformSettings, Retired, Revision};
use crate::model::profile::Blueprint;
use crate::model::render::Rendered;
use crate::model::revision::{History, Next, Unreadable, fields_to_reclaim};
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Mode;
use crate::runtime::cluster::{Failure, Fault, Scope};

/// The revision in force, and how the input relates to it. Plan gives it to the later subroutines.
pub(crate) struct InForce {
    pub revision: Arc<Revision>,
    /// `None` while the input is invalid.
    pub blueprint: Option<Arc<Blueprint>>,
    /// What the input asks for. `None` also during a rollback.
    pub rendered: Option<Arc<Rendered>>,
    /// Whether a plan waits or a rollback stands, so that the revision is behind the input.
    pub is_behind: bool,
    /// The components for which OCM is about to bring something new.
    pub changing: BTreeSet<Key>,
    /// The revision Secrets that are no longer kept.
    pub expired: Vec<Arc<Live>>,
}

impl InForce {
    /// The components that cannot be rendered yet, each with the Resources that it waits for.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, &Vec<Key>)> {
        self.rendered.iter().flat_map(|rendered| &rendered.held)
    }
}

/// How far earlier passes have got. Plan needs it for the next revision.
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
    /// Whether the live objects are known to be no newer than that revision.
    pub is_verified: bool,
}

impl RevisionMemory {
    pub fn settings(&self) -> Option<PlatformSettings> {
        self.newest.as_ref().map(|(_, newest)| newest.content.settings.clone())
    }
}

/// The revisions of one PlatformMesh, for one pass.
pub(super) struct Revisions<'a> {
    pub history: History,
    pub in_force: Option<Arc<Revision>>,
    /// What happened to the revision that should be in force, if it cannot be read.
    pub loss: Option<String>,
    /// The Secrets that a new revision has pushed out of the history.
    pub expired: Vec<Arc<Live>>,
    pub memory: &'a mut RevisionMemory,
    /// The highest number that was ever in force, as far as anything tells.
    highest: i64,
}

impl<'a> Revisions<'a> {
    /// Puts the newest revision in force. An older one never takes its place: that would undo
    /// upgrades and prune what was added since.
    pub async fn open(env: &Env<'_>, memory: &'a mut RevisionMemory) -> Result<Self, Blocked> {
        let status = env.mesh.status.as_ref();
        let reported = status.and_then(|it| it.revision.or(go_operator::revision_in_message(it)));
        Self::from_history(history(env).await?, reported, memory)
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
            (Some(secret), _) => match Revision::from_secret(secret, highest) {
                Ok(revision) => {
                    let (_, revision) = memory.newest.insert((secret.uid.clone(), revision.into()));
                    in_force = Some(revision.clone());
                }
                Err(why @ Unreadable::NewerFormat(_)) => {
                    let message =
                        format!("Secret {} is left alone: {why}; upgrade the operator", secret.key);
                    return Err(Blocked::new(Reason::Error, message));
                }
                Err(why) => loss = Some(format!("revision {highest} cannot be read: {why}")),
            },
        }
        Ok(Self { history, in_force, loss, expired: Vec::new(), memory, highest })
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
        let Next { content, cause, counts, split_from } = next;
        if env.applier.mode() == Mode::Observe {
            let message = format!("a change waits for spec.suspend to end: {counts}");
            return Err(Blocked::new(Reason::Suspended, message));
        }
        let (retired, reclaimed) = match &self.in_force {
            Some(old) => {
                (retired(env, old, &content, progress).await, reclaimed(env, old, &content).await?)
            }
            None => Default::default(),
        };
        let (number, digest, created) = (self.next_number(), content.digest(), Timestamp::now());
        let revision =
            Revision { number, created, cause, counts, content, retired, reclaimed, split_from };
        let mesh = env.key();
        let secret = revision
            .to_secret(mesh)
            .map_err(|too_large| Blocked::invalid(too_large.to_string()))?;
        // Each has a new name, and someone who keeps deleting them must meet the loop breaker too.
        let series =
            ObjectRef::new(Kind::SECRET, mesh.namespace(), &format!("{}-revision-*", mesh.name()));
        let secret = env.applier.create(&env.context.runtime, &secret, &series, digest).await?;
        tracing::info!(revision = number, cause = ?revision.cause, %counts, "recorded a revision");

        let revision = Arc::new(revision);
        self.memory.newest = Some((secret.uid.clone(), revision.clone()));
        self.in_force = Some(revision);
        self.highest = number;
        self.history.add(number, secret);
        let protected = [env.mesh.spec.rollback_to, progress.last_ready];
        self.expired = self.history.expired(&protected).cloned().collect();
        Ok(())
    }
}

pub(super) async fn history(env: &Env<'_>) -> Result<History, Failure> {
    let scope = Scope::secrets_of_type(env.key().namespace(), REVISION_SECRET_TYPE);
    Ok(History::new(env.key(), env.applier.reader.list(&env.context.runtime, scope, None).await?))
}

/// What must still be deleted once `next` is in force.
async fn retired(
    env: &Env<'_>,
    old: &Revision,
    next: &Content,
    progress: RevisionProgress,
) -> Vec<Retired> {
    let mut outstanding = Vec::new();
    if progress.pruned != Some(old.number) {
        for entry in &old.retired {
            // When it cannot be read, it stays on record.
            let found = env.get(&entry.object).await;
            if !matches!(found, Ok(None) | Err(Failure { fault: Fault::NotInstalled, .. })) {
                outstanding.push(entry.clone());
            }
        }
    }
    old.content.retired_by(next, outstanding)
}

/// By component, the fields that `next` drops from its release and that the release's field
/// managers would keep there.
async fn reclaimed(
    env: &Env<'_>,
    old: &Revision,
    next: &Content,
) -> Result<BTreeMap<Key, Arc<Value>>, Blocked> {
    let mut reclaimed = BTreeMap::new();
    for (key, component) in &old.content.components {
        let Some(before) = &component.release else { continue };
        let Some(after) = next.object(before.target()) else { continue };
        let earlier = old.reclaimed.get(key).map(Arc::as_ref);
        if before == after && earlier.is_none() {
            continue;
        }
        // A release that cannot be read must not hold the revision of all the others.
        let Ok(Some(live)) = env.get(before.target()).await else { continue };
        if let Some(fields) = fields_to_reclaim(before, after, earlier, &live)? {
            reclaimed.insert(key.clone(), Arc::new(fields));
        }
    }
    Ok(reclaimed)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::model::revision::tests::{desired, history, revision};

    pub fn in_force(number: i64, names: &[&str]) -> InForce {
        let revision = Arc::new(revision(number, desired(names, 1).content));
        let (blueprint, rendered, is_behind, changing, expired) = Default::default();
        InForce { revision, blueprint, rendered, is_behind, changing, expired }
    }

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
            opened.in_force.as_ref().map(|it| it.number),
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
