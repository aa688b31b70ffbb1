//! The revisions on the cluster: finding the one in force, and adding one.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ConditionType, Reason};
use serde_json::Value;

use super::Pass;
use crate::apply::{Halt, Mode};
use crate::cluster::{Failure, Fault, Scope};
use crate::object::{Key, Kind, ObjectRef, Ownership};
use crate::profile::merge;
use crate::revision::{Content, History, Next, PlatformSettings, Retired, Revision, Unreadable};

/// Begins the part of Plan's message that stands in for `status.revision` under the Go operator's CRD.
pub(super) const IN_FORCE: &str = "in force is revision ";

#[derive(Default)]
pub(super) struct Memory {
    /// The newest revision, with its Secret's UID.
    head: Option<(String, Arc<Revision>)>,
    pub last_ready: Option<i64>,
    /// The Go operator is known not to have written since that revision.
    pub is_newer_than_go: bool,
}

impl Memory {
    /// The settings of the newest revision that this process has seen.
    pub fn lost_settings(&self) -> Option<PlatformSettings> {
        self.head.as_ref().map(|(_, head)| head.content.settings.clone())
    }
}

pub(super) struct Record {
    pub history: History,
    /// The highest number that was ever in force, as far as anything tells.
    highest: i64,
    /// What happened to that revision, if it cannot be read.
    pub loss: Option<String>,
}

impl Record {
    /// Puts the newest revision in force. An older one never takes its place: that would undo
    /// upgrades and prune what was added since.
    pub async fn open(pass: &mut Pass<'_>) -> Result<Self, Halt> {
        let history = history(pass).await?;
        let remembered = pass.memory.record.head.as_ref().map(|(_, head)| head.number);
        let highest =
            [history.newest(), remembered, reported(pass)].into_iter().flatten().max().unwrap_or(0);
        let mut record = Self { history, highest, loss: None };

        let Some(secret) = record.history.secret(highest) else {
            record.loss = (highest > 0).then(|| format!("revision {highest} is missing"));
            return Ok(record);
        };
        let head = &mut pass.memory.record.head;
        if head.as_ref().is_none_or(|(uid, _)| *uid != secret.uid) {
            match record.history.open(highest) {
                Some(Ok(revision)) => *head = Some((secret.uid.clone(), Arc::new(revision))),
                Some(Err(why @ Unreadable::NewerFormat(_))) => {
                    let message =
                        format!("Secret {} is left alone: {why}; upgrade the operator", secret.key);
                    return Err(Halt::new(Reason::Error, message));
                }
                damaged => {
                    let why = damaged
                        .and_then(Result::err)
                        .map(|why| why.to_string())
                        .unwrap_or_default();
                    record.loss = Some(format!("revision {highest} cannot be read: {why}"));
                    return Ok(record);
                }
            }
        }
        pass.revision = head.as_ref().map(|(_, revision)| revision.clone());
        Ok(record)
    }

    pub fn next_number(&self) -> i64 {
        self.highest.saturating_add(1)
    }

    /// Stores a revision, and only then puts it in force.
    pub async fn append(&mut self, pass: &mut Pass<'_>, next: Next) -> Result<(), Halt> {
        let Next { content, cause, counts, split_from } = next;
        if pass.applier.mode() == Mode::Observe {
            return Err(Halt::new(
                Reason::Suspended,
                format!("a change waits for spec.suspend to end: {counts}"),
            ));
        }
        let retired = retired(pass, &content).await;
        let reclaimed = reclaimed(pass, &content).await;
        let (number, wish, created) = (self.next_number(), content.digest(), Timestamp::now());
        let revision =
            Revision { number, created, cause, counts, content, retired, reclaimed, split_from };
        let secret = revision
            .to_secret(pass.key)
            .map_err(|too_large| Halt::invalid(too_large.to_string()))?;
        // Each has a new name, and someone who keeps deleting them must meet the loop breaker too.
        let series = ObjectRef::new(
            Kind::SECRET,
            pass.key.namespace(),
            &format!("{}-revision-*", pass.key.name()),
        );
        let secret = pass.applier.create(&pass.context.runtime, &secret, &series, wish).await?;
        tracing::info!(revision = number, cause = ?revision.cause, %counts, "recorded a revision");

        let revision = Arc::new(revision);
        pass.memory.record.head = Some((secret.uid.clone(), revision.clone()));
        pass.revision = Some(revision);
        self.highest = number;
        self.history.add(number, secret);
        let protected = [pass.mesh.spec.rollback_to, pass.memory.record.last_ready];
        pass.expired = self.history.expired(&protected).cloned().collect();
        Ok(())
    }
}

async fn history(pass: &Pass<'_>) -> Result<History, Failure> {
    let scope = Scope::revisions(pass.key.namespace());
    Ok(History::new(pass.key, pass.applier.reader.list(&pass.context.runtime, scope, None).await?))
}

/// The revision that the status says is in force.
fn reported(pass: &Pass<'_>) -> Option<i64> {
    let status = pass.mesh.status.as_ref()?;
    status.revision.or_else(|| {
        let (_, rest) = status.condition(ConditionType::Plan)?.message.rsplit_once(IN_FORCE)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

/// What must still be deleted once `next` is in force.
async fn retired(pass: &Pass<'_>, next: &Content) -> Vec<Retired> {
    let Some(head) = &pass.revision else { return Vec::new() };
    let mut outstanding = Vec::new();
    if pass.memory.pruned != Some(head.number) {
        for entry in &head.retired {
            let found = pass
                .applier
                .reader
                .get(pass.context.home_of(entry.object.kind), &entry.object)
                .await;
            // When it cannot be read, it stays on record.
            if !matches!(found, Ok(None) | Err(Failure { fault: Fault::NotInstalled, .. })) {
                outstanding.push(entry.clone());
            }
        }
    }
    head.content.retired_by(next, outstanding)
}

/// The fields that `next` drops from a release, and that its field managers would keep there.
async fn reclaimed(pass: &Pass<'_>, next: &Content) -> BTreeMap<Key, Arc<Value>> {
    let mut reclaimed = BTreeMap::new();
    let Some(head) = &pass.revision else { return reclaimed };
    for (key, component) in &head.content.components {
        let Some((old, new)) =
            component.release.as_ref().and_then(|old| Some((old, next.object(old.target())?)))
        else {
            continue;
        };
        let earlier = head.reclaimed.get(key);
        if old == new && earlier.is_none() {
            continue;
        }
        let Ok(Some(live)) = pass.applier.reader.get(&pass.context.infra, old.target()).await
        else {
            continue;
        };
        let (current, mut former) = (live.decode().unwrap_or_default(), old.value());
        earlier.inspect(|earlier| merge(&mut former, Value::clone(earlier)));
        let ownership = Ownership::of(&current, |manager| live.is_operator(manager));
        let mut fields =
            ownership.to_reclaim(&former, Some(&new.value()), &current).unwrap_or_default();
        // A suspension that someone else holds is their pause.
        fields.get_mut("spec").and_then(Value::as_object_mut).map(|spec| spec.remove("suspend"));
        reclaimed.extend(fields.is_object().then(|| (key.clone(), Arc::new(fields))));
    }
    reclaimed
}

/// Deletes every revision, the newest last so that an older one is never the newest.
pub(super) async fn erase(pass: &mut Pass<'_>) -> Result<(), Halt> {
    let history = history(pass).await?;
    for secret in history.numbers().filter_map(|number| history.secret(number)).collect::<Vec<_>>()
    {
        pass.applier.delete(&pass.context.runtime, Kind::SECRET, secret).await?;
    }
    Ok(())
}
