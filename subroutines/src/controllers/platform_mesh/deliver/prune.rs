//! `PruneSubroutine`: removes what the revision in force no longer has.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::RolloutState;

use super::rollout::Running;
use crate::base::some_of;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::InForce;
use crate::controllers::platform_mesh::revisions::RevisionProgress;
use crate::delivery::{Inspector, Remaining, Reports, Undeleted};
use crate::model::content::{Content, RemovalPolicy, Retired, Revision};
use crate::model::guard::Protection;
use crate::model::profile::Blueprint;
use crate::model::release::Deletion;
use crate::model::render::Rendered;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::cluster::{Failure, Fault, Scope};
use crate::runtime::{Blocked, Done, Finished};

pub(crate) struct Pruned {
    /// The revision whose retired objects are all gone.
    pub revision: Option<i64>,
    pub undeleted: Vec<Undeleted>,
}

/// `pruned` is the revision whose retired objects were all gone after the previous pass. `blockers` are those of the guard on data.
pub(crate) async fn run(
    env: &Env<'_>,
    running: &Result<Running<'_>, Blocked>,
    written: &Result<Reports, Blocked>,
    RevisionProgress { pruned, .. }: RevisionProgress,
    mut blockers: Vec<Blocked>,
) -> Result<Finished<Pruned>, Blocked> {
    let Running { platform, revision, postponed, .. } = running.as_ref()?;
    let reports = written.as_ref()?;
    let in_force = platform.in_force;
    let mut retired = Vec::new();
    if pruned != Some(revision.number) {
        let recorded = revision.retired.iter().filter(|entry| entry.object.kind != Kind::RESOURCE);
        retired.extend(recorded.cloned());
    }
    match retired_resources(env, in_force, revision).await {
        Ok(resources) => retired.extend(resources),
        Err(failure) => blockers.push(failure.into()),
    }

    let is_needed = |kind| {
        let desired = in_force.rendered.iter().flat_map(|rendered| rendered.content.objects());
        desired.chain(revision.content.objects()).any(|object| object.target().kind == kind)
    };
    let Remaining { mut to_delete, mut spared } =
        env.access().remaining(retired, revision.created, is_needed).await;
    let mut undeleted = hold_back(&mut to_delete, |release| {
        objection(in_force, release).or_else(|| delay(release, postponed, reports))
    });
    keep_workloads(in_force, &mut to_delete);
    let harmful = harmful_uninstalls(&platform.delivery.inspector, &to_delete, revision).await;
    undeleted.extend(hold_back(&mut to_delete, |release| harmful.get(&release.object).cloned()));
    blockers.extend(Undeleted::blockers(&undeleted));
    let has_not_moved = |component: &Key| {
        reports.get(component).is_some_and(|report| !report.is_written())
            || revision
                .members()
                .any(|(key, _, state)| key == component && state == RolloutState::Waiting)
    };
    let left = env
        .access()
        .remove(to_delete, |entry| is_source_in_use(entry, &revision.content, has_not_moved))
        .await;
    blockers.extend(Undeleted::blockers(&left));
    undeleted.extend(left);

    // An admin's AppProject was never going to be deleted.
    spared.retain(|object| object.kind != Kind::APP_PROJECT);
    let is_finished = blockers.is_empty() && spared.is_empty() && in_force.blueprint.is_some();
    let note = match some_of(spared, ", ").as_str() {
        "" => String::new(),
        spared => format!(
            "someone else has made or restored these objects, so they are not deleted: {spared}"
        ),
    };
    let output =
        Pruned { revision: if is_finished { Some(revision.number) } else { pruned }, undeleted };
    Ok(Finished { output, outcome: Blocked::any_of(blockers).map(|()| Done(note)) })
}

/// Takes the releases that have a `cause` to stay out of `retired`, with their other objects, and returns them.
fn hold_back(
    retired: &mut Vec<Retired>,
    cause: impl Fn(&Retired) -> Option<Blocked>,
) -> Vec<Undeleted> {
    let releases = retired.iter().filter(|entry| entry.object.kind.is_release());
    let held =
        Vec::from_iter(releases.filter_map(|entry| {
            Some(Undeleted { cause: Some(cause(entry)?), entry: entry.clone() })
        }));
    if !held.is_empty() {
        let components = BTreeSet::from_iter(held.iter().map(|release| &release.entry.component));
        retired.retain(|entry| {
            !components.contains(&entry.component) && entry.object.kind != Kind::APP_PROJECT
        });
    }
    held
}

/// The `retired` releases whose uninstall would take objects that are to stay. The releases that go without an
/// uninstall wait with them, since only a release tells what it has.
async fn harmful_uninstalls(
    inspector: &Inspector<'_>,
    retired: &[Retired],
    revision: &Revision,
) -> BTreeMap<ObjectRef, Blocked> {
    let going = |deletion| {
        let goes = move |entry: &&Retired| {
            entry.release.as_ref().is_some_and(|it| it.deletion == deletion)
        };
        Vec::from_iter(retired.iter().filter(goes).map(|entry| &entry.object))
    };
    let (mut harmful, kept) = (BTreeMap::new(), going(Deletion::Orphan));
    for release in going(Deletion::Uninstall) {
        let (protection, staying) =
            (Protection::default(), [&kept[..], &revision.content.releases()].concat());
        if let Err(cause) =
            Box::pin(inspector.check_uninstall_spares(release, &protection, &staying)).await
        {
            harmful
                .extend(kept.iter().chain([&release]).map(|&held| (held.clone(), cause.clone())));
        }
    }
    harmful
}

/// A component that has yet to move may need the `release`. A release that its successor waits for goes at once.
fn delay(release: &Retired, postponed: &BTreeSet<Key>, reports: &Reports) -> Option<Blocked> {
    let is_awaited =
        || reports.values().any(|report| report.predecessor.as_ref() == Some(&release.component));
    (postponed.contains(&release.component) && !is_awaited())
        .then(|| Blocked::waiting(format!("{} is deleted after the rollout", release.object)))
}

/// A removal may have been approved long before its turn, and the input may have changed its mind since.
fn objection(
    in_force: &InForce,
    Retired { object, component, release, .. }: &Retired,
) -> Option<Blocked> {
    release.as_ref().filter(|release| release.deletion == Deletion::Uninstall)?;
    if in_force.removal_of(component) == RemovalPolicy::Forbid {
        return Some(Blocked::invalid(format!(
            "{object} is not uninstalled, since `removal: Forbid` rules that out; enable the component again, or set another `removal`"
        )));
    }
    let is_asked_for = |rendered: &Rendered| {
        rendered.content.object(object).is_some() || rendered.held.contains_key(component)
    };
    let why = match in_force.rendered.as_deref() {
        _ if !in_force.knows_input => "while the input is invalid",
        Some(rendered) if is_asked_for(rendered) => "while the input asks for that release again",
        _ => return None,
    };
    Some(Blocked::waiting(format!("{object} is not uninstalled {why}")))
}

/// `removal: Keep` counts also if it came after the removal.
fn keep_workloads(in_force: &InForce, retired: &mut [Retired]) {
    for Retired { component, release, .. } in retired {
        if let Some(release) =
            release.as_mut().filter(|_| in_force.removal_of(component) == RemovalPolicy::Keep)
        {
            release.deletion = Deletion::Orphan;
        }
    }
}

/// The input says which Resources are desired, so without a valid input every Resource stays.
async fn retired_resources(
    env: &Env<'_>,
    in_force: &InForce,
    revision: &Revision,
) -> Result<Vec<Retired>, Failure> {
    let Some(blueprint) = &in_force.blueprint else { return Ok(Vec::new()) };
    let (scope, namespace) = (Scope::all(Kind::RESOURCE), Some(env.key().namespace()));
    let resources = match env.applier.reader.list(&env.context.runtime, scope, namespace).await {
        Err(Failure { fault: Fault::NotInstalled, .. }) => Vec::new(),
        listed => listed?,
    };
    let manager = env.applier.manager();
    let retire = |live| retire_resource(live, blueprint, revision, in_force.is_behind, manager);
    Ok(resources.iter().filter_map(|live| retire(live)).collect())
}

/// Resources are written ahead of any revision, so some are on no record. For such a Resource the proof of
/// ownership is our field `manager`, which names the PlatformMesh.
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
    let user = revision.content.components.iter().find(|(_, entry)| entry.resources.contains(key));
    if user.is_some_and(|(user, _)| is_behind || !blueprint.components.contains_key(user)) {
        return None;
    }
    let entry = unrecorded(resource);
    let is_same = |old: &&Retired| old.object == entry.object && old.is(resource, revision.created);
    match revision.retired.iter().find(is_same) {
        Some(recorded) => Some(recorded.clone()),
        None => (user.is_some() || resource.has_manager(manager)).then_some(entry),
    }
}

pub(super) fn unrecorded(resource: &Live) -> Retired {
    let object = Kind::RESOURCE.at(&resource.key);
    Retired { uid: Some(resource.uid.clone()), ..Retired::new(object, &resource.key) }
}

/// After a change of the source's kind, the old source serves until the release has moved.
fn is_source_in_use(
    entry: &Retired,
    in_force: &Content,
    has_not_moved: impl Fn(&Key) -> bool,
) -> bool {
    let is_source = !entry.object.kind.is_release() && entry.object.kind != Kind::RESOURCE;
    is_source
        && in_force.components.contains_key(&entry.component)
        && has_not_moved(&entry.component)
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
    fn an_old_source_stays_until_its_release_has_moved() {
        let (content, key) = (desired(&["a"], 1).content, Key::new("home", "a"));
        let in_use = |kind: Kind, held: &[Key]| {
            let object = kind.at(&key);
            let entry = Retired::new(object, &key);
            is_source_in_use(&entry, &content, |component| held.contains(component))
        };
        let held = [key.clone()];
        assert!(in_use(Kind::GIT_REPOSITORY, &held));
        assert!(!in_use(Kind::GIT_REPOSITORY, &[]) && !in_use(Kind::APPLICATION, &held));
    }
}
