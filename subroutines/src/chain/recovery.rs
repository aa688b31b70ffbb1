//! Making a revision from live objects: after a loss, and when the Go operator has been at work.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Pass;
use super::record::Record;
use crate::apply::{Halt, Notice};
use crate::cluster::{Failure, Fault};
use crate::object::{Key, Kind, Live};
use crate::render::render;
use crate::revision::{Cause, Counts, Next, Plan, PlatformSettings, baseline};

/// Makes sure that the revision in force, if there is one afterwards, describes the live objects.
/// A first install has neither.
pub(super) async fn recover(pass: &mut Pass<'_>, record: &mut Record) -> Result<(), Halt> {
    let go_came_back = go_wrote_since(pass, record).await;
    if pass.revision.is_some() && !go_came_back {
        return Ok(());
    }
    pass.revision = None;
    let wanted =
        pass.blueprint.as_ref().zip(pass.resolutions.as_ref()).map(|(b, r)| render(b, r, None));
    if wanted.is_none() && record.loss.is_none() {
        return Ok(());
    }
    let objects = survey(pass).await?;
    let delivered = || objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE);
    if delivered().next().is_none() && record.loss.is_none() {
        return Ok(());
    }
    // Settings cannot be read back. Those of the live spec may be waiting for approval.
    let remembered = pass.memory.record.lost_settings().filter(|_| !go_came_back);
    let settings = remembered.unwrap_or_else(|| PlatformSettings::of(&pass.mesh.spec));
    let mut content = baseline(&objects, wanted.as_ref().map(|wanted| &wanted.content), settings);

    let number = record.next_number();
    let was_ours = record.loss.is_some()
        || delivered().any(|(_, live)| live.platform_managers().next().is_some());
    let (cause, notice) = if was_ours && !go_came_back {
        let loss = record.loss.as_deref().unwrap_or("no revision is on record");
        let message = format!("{loss}; revision {number} is rebuilt from the live objects");
        (Cause::Rebuild, Notice::warning("StateRebuilt", message))
    } else {
        // Until the whole input is known to agree, nothing about the platform may change unseen.
        let agrees = wanted.is_some_and(|w| {
            w.held.is_empty() && Plan::between(0, &content, &w.content).is_empty()
        });
        content.set_inherited(!agrees);
        let message =
            format!("{} objects of the Go operator are now revision {number}", delivered().count());
        (Cause::Takeover, Notice::normal("TakenOver", message))
    };
    record.append(pass, Next::new(content, cause, Counts::default())).await?;
    pass.memory.record.is_newer_than_go = true;
    pass.memory.plan = Default::default();
    pass.notices.push(notice);
    Ok(())
}

/// Whether a team went back to the Go operator after the revision in force, which would then
/// undo everything since. The two share a Lease, so once for each start is enough.
async fn go_wrote_since(pass: &mut Pass<'_>, record: &Record) -> bool {
    let head = pass.revision.clone().filter(|_| !pass.memory.record.is_newer_than_go);
    let Some((head, secret)) =
        head.and_then(|head| Some((head.clone(), record.history.secret(head.number)?)))
    else {
        return false;
    };
    let mut is_certain = true;
    for object in head.content.objects() {
        match pass.applier.reader.get(&pass.context.infra, object.target()).await {
            Ok(Some(live)) if live.go_wrote_at > secret.created => return true,
            found => is_certain &= found.is_ok(),
        }
    }
    pass.memory.record.is_newer_than_go = is_certain;
    false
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
            || ((is_named(&live.key) || leftovers.contains(&live.key))
                && (live.is_from_a_profile() || !kind.is_release()))
            || (*kind == Kind::APP_PROJECT && blueprint.is_some_and(|b| b.project.is_some()))
    });
    Ok(candidates)
}
