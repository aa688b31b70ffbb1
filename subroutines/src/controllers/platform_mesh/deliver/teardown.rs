//! `PruneSubroutine`'s part of a deletion with `deletionPolicy: Delete`.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::prune::unrecorded;
use crate::base::some_of;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::{RevisionMemory, Revisions, with_uids};
use crate::delivery::{Inspector, Remaining, Undeleted};
use crate::model::content::{Content, PlatformSettings, RemovalPolicy, Revision};
use crate::model::guard::Protection;
use crate::model::profile::Blueprint;
use crate::model::release::{Deletion, Installation};
use crate::model::revision::baseline;
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;

/// Runs first in a teardown, so that a teardown which cannot be finished removes nothing.
pub(crate) async fn check(
    env: &Env<'_>,
    blueprint: Option<&Blueprint>,
    memory: &mut RevisionMemory,
) -> Result<(), Blocked> {
    let known = last_known(&Revisions::open(env, memory).await?);
    let recorded = known.iter().flat_map(|revision| &revision.content.components);
    let recorded = recorded.filter(|(_, component)| component.release.is_some());
    let asked = blueprint.iter().flat_map(|blueprint| blueprint.components.iter());
    let asked = asked.filter(|(_, component)| component.release.is_some());
    let keys: BTreeSet<&Key> =
        recorded.map(|(key, _)| key).chain(asked.map(|(key, _)| key)).collect();
    let is_protected =
        |key: &&Key| policy(key, known.as_deref(), blueprint) == RemovalPolicy::Forbid;
    match some_of(keys.into_iter().filter(is_protected), ", ").as_str() {
        "" => Ok(()),
        keys => Err(Blocked::invalid(format!(
            "`removal: Forbid` rules out uninstalling {keys}; set deletionPolicy to Orphan"
        ))),
    }
}

fn last_known(revisions: &Revisions<'_>) -> Option<Arc<Revision>> {
    let newest = revisions.in_force.clone().or_else(|| revisions.memory.newest());
    newest.or_else(|| revisions.history.readable().next().map(Arc::new))
}

/// No plan comes before a teardown, so a removal policy counts even if only the input has it so far.
fn policy(
    component: &Key,
    revision: Option<&Revision>,
    blueprint: Option<&Blueprint>,
) -> RemovalPolicy {
    let recorded =
        revision.and_then(|last| last.content.components.get(component)).map(|entry| entry.removal);
    recorded.max(blueprint.map(|input| input.removal_of(component))).unwrap_or_default()
}

/// Removes all that the PlatformMesh has made, also if its revisions are lost. Returns what is left.
pub(crate) async fn remove_all(
    env: &Env<'_>,
    blueprint: Option<&Blueprint>,
    memory: &mut RevisionMemory,
) -> Result<Vec<Undeleted>, Blocked> {
    let (nothing, manager) = (Content::default(), env.applier.manager());
    let mut revisions = Revisions::open(env, memory).await?;
    let known = last_known(&revisions);
    let deletion = |release: &ObjectRef| match policy(&release.key, known.as_deref(), blueprint) {
        RemovalPolicy::Uninstall => Deletion::Uninstall,
        RemovalPolicy::Keep | RemovalPolicy::Forbid => Deletion::Orphan,
    };
    let (mut retired, mut time) = (Vec::new(), Timestamp::MIN);
    let own = revisions.own_part(env);
    if let Some(revision) = &own {
        retired.extend(with_uids(env, revision.content.retired_by(&nothing, deletion)).await?);
        retired.extend(revision.retired.iter().cloned());
        time = revision.created;
    } else {
        let mut ours = env.survey().own_objects(None).await?;
        ours.retain(|(_, live)| live.has_manager(manager));
        let content = baseline(&ours, None, PlatformSettings::default())?;
        retired.extend(with_uids(env, content.retired_by(&nothing, deletion)).await?);
    }
    let recorded: BTreeSet<ObjectRef> = retired.iter().map(|entry| entry.object.clone()).collect();
    let resources = env.survey().list_if_installed(Kind::RESOURCE).await?;
    let ours =
        resources.iter().filter(|live| live.has_manager(manager)).map(|live| unrecorded(live));
    retired.extend(ours.filter(|entry| !recorded.contains(&entry.object)));
    let uninstalled = known_releases(own.as_deref(), deletion);
    let mut staying =
        own.iter().flat_map(|revision| revision.content.releases()).collect::<Vec<_>>();
    staying.retain(|release| deletion(release) == Deletion::Orphan);
    let inspector = Inspector::new(env.access());
    for (release, _, protection) in uninstalled.iter().filter(|_| !staying.is_empty()) {
        Box::pin(inspector.check_uninstall_spares(release, protection, &staying)).await?;
    }
    let Remaining { to_delete, .. } = env.access().remaining(retired, time, |_| false).await;
    let undeleted = env.access().remove(to_delete, |_| false).await;
    for (release, installation, protection) in
        uninstalled.into_iter().filter(|_| undeleted.is_empty())
    {
        Box::pin(inspector.delete_remains(
            &release,
            installation,
            &protection,
            !staying.is_empty(),
        ))
        .await?;
    }
    Ok(undeleted)
}

/// The releases of `revision` that the teardown uninstalls, each with what it has installed and what it guards.
fn known_releases(
    revision: Option<&Revision>,
    deletion: impl Fn(&ObjectRef) -> Deletion,
) -> Vec<(ObjectRef, Installation, Protection)> {
    let entries = revision.into_iter().flat_map(|revision| revision.content.components.values());
    let current = entries.filter_map(|entry| {
        Some((
            entry.release.as_ref()?.target().clone(),
            entry.installation()?,
            entry.protect.clone(),
        ))
    });
    let doomed = revision
        .into_iter()
        .flat_map(|revision| &revision.doomed)
        .filter(|doomed| doomed.is_uninstalled);
    let earlier = doomed
        .map(|doomed| (doomed.release.clone(), doomed.installation.clone(), Protection::default()));
    current
        .chain(earlier)
        .filter(|(release, ..)| deletion(release) == Deletion::Uninstall)
        .collect()
}
