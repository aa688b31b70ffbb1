//! The revisions on the cluster: finding the one in force, adding one, and recovering from a loss.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ConditionType, Reason};

use super::Pass;
use crate::apply::{Halt, Mode, Notice};
use crate::cluster::{Failure, Fault, Scope};
use crate::object::{Key, Kind, Live};
use crate::render::render;
use crate::revision::{
    Cause, Content, Counts, History, Next, Plan, PlatformSettings, Retired, Revision, Unreadable,
    baseline,
};

/// Begins the part of Plan's message that stands in for `status.revision` under the Go operator's CRD.
pub(super) const IN_FORCE: &str = "in force is revision ";

#[derive(Default)]
pub(super) struct Memory {
    /// The newest revision, with its Secret's UID.
    head: Option<(String, Arc<Revision>)>,
    pub last_ready: Option<i64>,
}

pub(super) struct Record {
    pub history: History,
    /// The highest number that was ever in force, as far as anything tells.
    highest: i64,
    /// What happened to that revision, if it cannot be read.
    loss: Option<String>,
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

    /// With no revision in force: records one from the live objects, if any are ours or the Go
    /// operator's. A first install has none.
    pub async fn recover(&mut self, pass: &mut Pass<'_>) -> Result<(), Halt> {
        let wanted =
            pass.blueprint.as_ref().zip(pass.resolutions.as_ref()).map(|(b, r)| render(b, r, None));
        if wanted.is_none() && self.loss.is_none() {
            return Ok(());
        }
        let objects = survey(pass).await?;
        let delivered = || objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE);
        if delivered().next().is_none() && self.loss.is_none() {
            return Ok(());
        }
        let settings = PlatformSettings::of(&pass.mesh.spec);
        let mut content =
            baseline(&objects, wanted.as_ref().map(|wanted| &wanted.content), settings);

        let was_ours = self.loss.is_some()
            || delivered().any(|(_, live)| live.has_manager(pass.applier.manager()));
        let (cause, notice) = if was_ours {
            let loss = self.loss.as_deref().unwrap_or("no revision is on record");
            let message =
                format!("{loss}; revision {} is rebuilt from the live objects", self.highest + 1);
            (Cause::Rebuild, Notice::warning("StateRebuilt", message))
        } else {
            // Until the whole input is known to agree, nothing about the platform may change unseen.
            let agrees = wanted.is_some_and(|w| {
                w.held.is_empty() && Plan::between(0, &content, &w.content).is_empty()
            });
            content.set_inherited(!agrees);
            let message =
                format!("{} objects of the Go operator are now revision 1", delivered().count());
            (Cause::Takeover, Notice::normal("TakenOver", message))
        };
        self.append(pass, Next { content, cause, counts: Counts::default() }).await?;
        pass.notices.push(notice);
        Ok(())
    }

    /// Stores a revision, and only then puts it in force.
    pub async fn append(&mut self, pass: &mut Pass<'_>, next: Next) -> Result<(), Halt> {
        let Next { content, cause, counts } = next;
        if pass.applier.mode() == Mode::Observe {
            return Err(Halt::new(
                Reason::Suspended,
                format!("a change waits for spec.suspend to end: {counts}"),
            ));
        }
        let retired = retired(pass, &content).await;
        let (number, wish) = (self.highest + 1, content.digest());
        let revision =
            Revision { number, created: Timestamp::now(), cause, counts, content, retired };
        let secret = revision
            .to_secret(pass.key)
            .map_err(|too_large| Halt::invalid(too_large.to_string()))?;
        let secret = pass.applier.create(&pass.context.runtime, &secret, wish).await?;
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

/// The live objects that are this PlatformMesh's by their field managers.
pub(super) async fn survey(pass: &Pass<'_>) -> Result<Vec<(Kind, Arc<Live>)>, Halt> {
    let blueprint = pass.blueprint.as_deref();
    let kinds = Kind::DELIVERED.into_iter().chain([Kind::RESOURCE]);
    let lists = futures::future::join_all(
        kinds.map(|kind| async move { (kind, pass.list_if_installed(kind).await) }),
    );
    let mut candidates = Vec::new();
    for (kind, listed) in lists.await {
        let is_in_use = blueprint.is_none_or(|blueprint| blueprint.may_use(kind));
        match listed {
            // RBAC may leave out the technology that a platform does not use.
            Err(Failure { fault: Fault::Status(403), .. }) if !is_in_use => {}
            listed => candidates.extend(listed?.into_iter().map(|live| (kind, live))),
        }
    }
    candidates.retain(|(_, live)| !live.deleting && pass.applier.owns(live));

    // The Go operator's managers do not say for which PlatformMesh. What the input does not name
    // is taken only if there is no other, and a source only with its release.
    let is_alone = pass.applier.peers().0.len() <= 1;
    let is_named = |key: &Key| {
        blueprint.is_some_and(|b| b.components.contains_key(key) || b.directory.has_resource(key))
    };
    let leftovers = candidates.iter().filter(|(_, live)| is_alone && live.is_from_go_profile());
    let leftovers: BTreeSet<Key> = leftovers.map(|(_, live)| live.key.clone()).collect();
    candidates.retain(|(kind, live)| {
        live.has_manager(pass.applier.manager())
            || (is_named(&live.key) && (live.is_from_go_profile() || !kind.is_release()))
            || (leftovers.contains(&live.key) && (live.is_from_go_profile() || !kind.is_release()))
            || (*kind == Kind::APP_PROJECT && blueprint.is_some_and(|b| b.project_server.is_some()))
    });
    Ok(candidates)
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
