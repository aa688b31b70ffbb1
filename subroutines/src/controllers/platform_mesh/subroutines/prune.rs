//! `PruneSubroutine`: removes what the revision in force no longer has.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ComponentState, RolloutState};

use super::helm_release::Unwritten;
use crate::base::text::some_of;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::leftovers::with_uids;
use crate::controllers::platform_mesh::observe::{list_if_installed, own_objects};
use crate::controllers::platform_mesh::removal::{Remaining, remaining, remove};
use crate::controllers::platform_mesh::revisions::{InForce, RevisionMemory, Revisions};
use crate::model::content::{Content, PlatformSettings, RemovalPolicy, Retired, Revision};
use crate::model::profile::Blueprint;
use crate::model::release::Deletion;
use crate::model::revision::baseline;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::chain::{Done, Outcome};
use crate::runtime::cluster::{Failure, Fault, Scope};

/// `pruned` is the revision whose retired objects are all gone, and is set once this one's are.
pub(crate) async fn run(
    env: &Env<'_>,
    in_force: &InForce,
    unwritten: &Unwritten,
    pruned: &mut Option<i64>,
) -> Outcome {
    let (revision, mut retired, mut blockers) = (&in_force.revision, Vec::new(), Vec::new());
    if *pruned != Some(revision.number) {
        let recorded = revision.retired.iter().filter(|entry| entry.object.kind != Kind::RESOURCE);
        retired.extend(recorded.cloned());
    }
    match retired_resources(env, in_force).await {
        Ok(resources) => retired.extend(resources),
        Err(failure) => blockers.push(failure.into()),
    }

    let is_needed = |kind| {
        let desired = in_force.rendered.iter().flat_map(|it| it.content.objects());
        desired.chain(revision.content.objects()).any(|it| it.target().kind == kind)
    };
    let Remaining { mut to_delete, mut spared } =
        remaining(env, retired, revision.created, is_needed).await;
    let mut held = unwritten.held.clone();
    if let Some((progress, _)) = in_force.rollout.as_ref().filter(|_| in_force.is_rolling_out()) {
        held.extend(progress.with_state(RolloutState::Waiting).cloned());
        blockers.extend(postpone_removals(env, &mut to_delete, &unwritten.predecessors));
    }
    let must_stay = |entry: &Retired| is_source_in_use(entry, &revision.content, &held);
    blockers.extend(remove(env, to_delete, must_stay).await);
    Blocked::any_of(blockers)?;

    // An admin's AppProject was never going to be deleted.
    spared.retain(|object| object.kind != Kind::APP_PROJECT);
    if !spared.is_empty() {
        let spared = some_of(spared, ", ");
        return Ok(Done(format!("not deleted, as someone else has made or restored it: {spared}")));
    }
    if in_force.blueprint.is_some() {
        *pruned = Some(revision.number);
    }
    Ok(Done::default())
}

/// Takes out of `retired` what goes only after the rollout. A component that has yet to move may need it.
fn postpone_removals(
    env: &Env<'_>,
    retired: &mut Vec<Retired>,
    predecessors: &BTreeSet<Key>,
) -> Vec<Blocked> {
    let (mut postponed, mut blockers) = (BTreeSet::new(), Vec::new());
    for Retired { object, component, .. } in retired.iter() {
        if object.kind.is_release() && !predecessors.contains(component) {
            let blocked = Blocked::waiting(format!("{object} is deleted after the rollout"));
            env.components.report(component, ComponentState::Removing, &blocked.message);
            postponed.insert(component.clone());
            blockers.push(blocked);
        }
    }
    if !postponed.is_empty() {
        retired
            .retain(|it| !postponed.contains(&it.component) && it.object.kind != Kind::APP_PROJECT);
    }
    blockers
}

/// Comes first in a teardown, so that one which cannot be finished removes nothing.
pub(crate) async fn check_teardown(
    env: &Env<'_>,
    blueprint: Option<&Blueprint>,
    memory: &mut RevisionMemory,
) -> Result<(), Blocked> {
    let known = last_known(&Revisions::open(env, memory).await?);
    let recorded =
        known.iter().flat_map(|it| &it.content.components).filter(|(_, it)| it.release.is_some());
    let asked =
        blueprint.iter().flat_map(|it| it.components.iter()).filter(|(_, it)| it.release.is_some());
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

/// No plan comes before a teardown, so a protection counts that only the input has yet.
fn policy(
    component: &Key,
    revision: Option<&Revision>,
    blueprint: Option<&Blueprint>,
) -> RemovalPolicy {
    let recorded =
        revision.and_then(|it| it.content.components.get(component)).map(|it| it.removal);
    recorded.max(blueprint.map(|it| it.removal_of(component))).unwrap_or_default()
}

/// Removes all that the PlatformMesh has made, also if its revisions are lost.
pub(crate) async fn tear_down(
    env: &Env<'_>,
    blueprint: Option<&Blueprint>,
    memory: &mut RevisionMemory,
) -> Result<(), Blocked> {
    let (nothing, manager) = (Content::default(), env.applier.manager());
    let mut revisions = Revisions::open(env, memory).await?;
    let known = last_known(&revisions);
    let deletion = |release: &ObjectRef| match policy(&release.key, known.as_deref(), blueprint) {
        RemovalPolicy::Uninstall => Deletion::Uninstall,
        RemovalPolicy::Keep | RemovalPolicy::Forbid => Deletion::Orphan,
    };
    let (mut retired, mut time) = (Vec::new(), Timestamp::MIN);
    if let Some(revision) = revisions.own_part(env) {
        retired.extend(with_uids(env, revision.content.retired_by(&nothing, deletion)).await?);
        retired.extend(revision.retired.iter().cloned());
        time = revision.created;
    } else {
        let mut ours = own_objects(env, None).await?;
        ours.retain(|(_, live)| live.has_manager(manager));
        let content = baseline(&ours, None, PlatformSettings::default())?;
        retired.extend(with_uids(env, content.retired_by(&nothing, deletion)).await?);
    }
    let recorded: BTreeSet<ObjectRef> = retired.iter().map(|entry| entry.object.clone()).collect();
    let resources = list_if_installed(env, Kind::RESOURCE).await?;
    let ours = resources.iter().filter(|live| live.has_manager(manager));
    retired.extend(ours.map(|it| unrecorded(it)).filter(|it| !recorded.contains(&it.object)));
    let Remaining { to_delete, .. } = remaining(env, retired, time, |_| false).await;
    Blocked::any_of(remove(env, to_delete, |_| false).await)
}

/// The input says which Resources are desired, so without a valid one they all stay.
async fn retired_resources(env: &Env<'_>, in_force: &InForce) -> Result<Vec<Retired>, Failure> {
    let Some(blueprint) = &in_force.blueprint else { return Ok(Vec::new()) };
    let (scope, namespace) = (Scope::all(Kind::RESOURCE), Some(env.key().namespace()));
    let resources = match env.applier.reader.list(&env.context.runtime, scope, namespace).await {
        Err(Failure { fault: Fault::NotInstalled, .. }) => Vec::new(),
        listed => listed?,
    };
    let (revision, manager) = (&in_force.revision, env.applier.manager());
    let retire = |live| retire_resource(live, blueprint, revision, in_force.is_behind, manager);
    Ok(resources.iter().filter_map(|live| retire(live)).collect())
}

/// Resources are written ahead of any revision, so some are on no record. For those the proof is
/// our field `manager`, which names the PlatformMesh.
fn retire_resource(
    resource: &Live,
    blueprint: &Blueprint,
    revision: &Revision,
    is_behind: bool,
    manager: &str,
) -> Option<Retired> {
    let key = &resource.key;
    if blueprint.release_index.has_resource(key) {
        return None;
    }
    let user = revision.content.components.iter().find(|(_, it)| it.resources.contains(key));
    if user.is_some_and(|(user, _)| is_behind || !blueprint.components.contains_key(user)) {
        return None;
    }
    let entry = unrecorded(resource);
    let is_it = |it: &&Retired| it.object == entry.object && it.is(resource, revision.created);
    match revision.retired.iter().find(is_it) {
        Some(recorded) => Some(recorded.clone()),
        None => (user.is_some() || resource.has_manager(manager)).then_some(entry),
    }
}

fn unrecorded(resource: &Live) -> Retired {
    let object = ObjectRef { kind: Kind::RESOURCE, key: resource.key.clone() };
    Retired { uid: Some(resource.uid.clone()), ..Retired::new(object, &resource.key) }
}

/// After a change of the source's kind, the old source serves until the release has moved.
fn is_source_in_use(entry: &Retired, in_force: &Content, held: &BTreeSet<Key>) -> bool {
    let is_source = !entry.object.kind.is_release() && entry.object.kind != Kind::RESOURCE;
    is_source
        && in_force.components.contains_key(&entry.component)
        && held.contains(&entry.component)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::profile::tests::blueprint;
    use crate::model::revision::tests::{desired, profile, revision};
    use crate::object::manager_of;

    /// Whether Resource `name` of the PlatformMesh `writer` goes. The revision has `a` and `b`,
    /// and the input only `a`.
    fn goes(name: &str, writer: &str) -> bool {
        let manager = |mesh| manager_of(Kind::PLATFORM_MESH, &Key::new("home", mesh));
        let fields = json!([{"manager": manager(writer)}]);
        let metadata = json!({"namespace": "home", "name": name, "managedFields": fields});
        let resource = Live::from_value(&json!({"metadata": metadata})).unwrap();
        let (input, in_force) =
            (blueprint(&profile(&["a"], 1)), revision(1, desired(&["a", "b"], 1).content));
        retire_resource(&resource, &input, &in_force, true, &manager("mesh")).is_some()
    }

    #[test]
    fn a_resource_goes_only_if_it_is_ours_and_neither_input_nor_revision_uses_it() {
        assert!(!goes("a-chart", "mesh") && !goes("b-chart", "mesh"));
        assert!(goes("c-chart", "mesh") && !goes("c-chart", "other"));
    }

    #[test]
    fn an_old_source_stays_while_its_release_is_held() {
        let (content, key) = (desired(&["a"], 1).content, Key::new("home", "a"));
        let in_use = |kind, held: &[Key]| {
            let object = ObjectRef { kind, key: key.clone() };
            let entry = Retired::new(object, &key);
            is_source_in_use(&entry, &content, &held.iter().cloned().collect())
        };
        let held = [key.clone()];
        assert!(in_use(Kind::GIT_REPOSITORY, &held));
        assert!(!in_use(Kind::GIT_REPOSITORY, &[]) && !in_use(Kind::APPLICATION, &held));
    }
}
