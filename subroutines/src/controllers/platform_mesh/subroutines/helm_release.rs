//! `HelmReleaseSubroutine`: writes the releases of the revision in force, each whole, with its
//! image tags. Kustomizations and Argo CD's Applications are releases too.

use std::collections::BTreeSet;

use platform_mesh_api::ComponentState;

use tokio::sync::OnceCell;

use crate::base::text::some_of;
use crate::controllers::platform_mesh::app_project;
use crate::controllers::platform_mesh::delivery::Delivery;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::helm_names;
use crate::controllers::platform_mesh::install_order::{self, InstallOrder};
use crate::controllers::platform_mesh::new_chart;
use crate::controllers::platform_mesh::owners::owner_of_listed;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::WrittenSources;
use crate::model::adoption;
use crate::model::content::{Component, Retired, Revision};
use crate::model::release;
use crate::model::written::Written;
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::chain::Finished;

/// What stood in the way of sources and releases.
#[derive(Default)]
pub(crate) struct Unwritten {
    /// The components whose release may not have moved to the revision's source yet.
    pub held: BTreeSet<Key>,
    /// Those for which a write has failed.
    pub refused: BTreeSet<Key>,
    /// The components whose retired release must be gone before another is created.
    pub predecessors: BTreeSet<Key>,
}

pub(crate) async fn run(
    env: &Env<'_>,
    in_force: &InForce,
    sources: Vec<&WrittenSources>,
) -> Finished<Unwritten> {
    let (revision, mut delivery, mut waits) = (&in_force.revision, Delivery::default(), Vec::new());
    for (key, resources) in in_force.unresolved() {
        let message = format!("{key} waits for Resource {}", some_of(resources, ", "));
        env.components.report(key, ComponentState::Resolving, &message);
        waits.push(Blocked::waiting(message));
    }
    // Argo CD refuses an Application whose project does not allow it yet.
    let project = app_project::write(env, revision).await;

    delivery.report_contested(env, &in_force.contested, Kind::is_release);
    let mut predecessors = BTreeSet::new();
    let (mut due, mut new, retired) = (Vec::new(), Vec::new(), OnceCell::new());
    for (key, component) in &revision.content.components {
        let Some(release) = &component.release else { continue };
        // Writing a release that cannot be read gives the error.
        let (target, found) = (release.target(), env.get(release.target()).await);
        let (is_new, live) = (matches!(found, Ok(None)), found.ok().flatten());
        let owner = live.as_ref().map(|live| owner_of_listed(env, target.kind, live));
        let Written { object: release, contest } =
            in_force.to_write(component, release, live.as_ref());
        let moved =
            live.as_ref().and_then(|live| helm_names::moved_by_hand(in_force, component, live));
        let mut wait = |blocked| {
            env.components.report_blocked(key, &blocked);
            waits.push(blocked);
        };

        if lacks_source(key, &sources) {
            wait(Blocked::waiting(format!("{target} waits for its source")));
        } else if let Some(objection) = owner.and_then(|owner| owner.objection(target)).or(moved) {
            delivery.block(env, key, env.applier.conflict(objection));
        } else if let Some(live) = &live
            && let Err(blocked) =
                new_chart::check_has_arrived(env, in_force, component, &release, live).await
        {
            wait(blocked);
        } else if let Some(source) = &component.source
            && sources.iter().any(|written| written.awaiting_index.contains(key))
        {
            let repository = source.target();
            let message =
                format!("{target} is written once Flux has fetched the index of {repository}");
            wait(Blocked::waiting(message));
        } else if is_new
            && let Some(old) = retired
                .get_or_init(|| leaving(env, revision))
                .await
                .iter()
                .find(|it| component.replaces(it))
        {
            wait(Blocked::waiting(format!("{target} is created once {} is gone", old.object)));
            predecessors.insert(old.component.clone());
        } else if is_new {
            new.push((key, &**component, release));
        } else {
            // An edit may be what ends the contest, so the release is written all the same.
            if let Some(contest) = contest {
                delivery.block(env, key, env.applier.conflict(contest));
            }
            due.push((key, release));
        }
    }
    let (ordered, unordered): (Vec<_>, Vec<_>) =
        new.into_iter().partition(|(_, component, _)| install_order::applies_to(component));
    due.extend(those_free(env, in_force, unordered, &mut delivery).await);
    write(env, &due, &mut delivery).await;

    // Only now, so that a dependency that has just changed does not count with its old state.
    if !ordered.is_empty() {
        let (order, mut allowed) = (InstallOrder::observe(env, in_force).await, Vec::new());
        for (key, component, release) in ordered {
            match order.check(env, component, release.target()).await {
                Ok(()) => allowed.push((key, component, release)),
                Err(blocked) => {
                    env.components.report_blocked(key, &blocked);
                    waits.push(blocked);
                }
            }
        }
        let allowed = those_free(env, in_force, allowed, &mut delivery).await;
        write(env, &allowed, &mut delivery).await;
    }
    for (_, release) in due {
        if let Err(blocked) = ask_controller(env, release.target()).await {
            waits.push(blocked);
        }
    }
    match project {
        Ok(note) => delivery.notes.extend(note),
        Err(blocked) => waits.push(blocked),
    }

    let outdated = outdated_controllers(env, in_force).await;
    delivery.notes.splice(..0, outdated.clone());
    let outcome = delivery.outcome(waits).map_err(|blocked| {
        outdated.iter().fold(blocked, |blocked, note| {
            Blocked::new(blocked.reason, format!("{}; {note}", blocked.message))
        })
    });
    let refused = sources
        .iter()
        .flat_map(|it| &it.delivery.refused)
        .chain(&delivery.refused)
        .cloned()
        .collect();
    Finished {
        output: Unwritten { held: held(delivery, &sources), refused, predecessors },
        outcome,
    }
}

/// The new releases whose Helm release nobody else has.
async fn those_free<'a>(
    env: &Env<'_>,
    in_force: &InForce,
    new: Vec<(&'a Key, &Component, DesiredObject)>,
    delivery: &mut Delivery,
) -> Vec<(&'a Key, DesiredObject)> {
    let components = Vec::from_iter(new.iter().map(|(_, component, _)| *component));
    let mut cleared = helm_names::clear_all(env, in_force, &components).await;
    let mut free = Vec::new();
    for (key, _, release) in new {
        match cleared.remove(key).unwrap_or(Ok(None)) {
            Ok(predecessor) => {
                free.push((key, adoption::succeeding(release, predecessor.as_ref())))
            }
            Err(blocked) => delivery.block(env, key, blocked),
        }
    }
    free
}

/// Names a Flux or an Argo CD that the platform uses, and that is older than the operator needs.
async fn outdated_controllers(env: &Env<'_>, in_force: &InForce) -> Vec<String> {
    let mut warnings = Vec::from_iter(in_force.flux.warning());
    if in_force.revision.content.has_release_of(Kind::APPLICATION) {
        let (context, signal) = (env.context, env.applier.reader.signal());
        warnings.extend(context.installed.argo_warning(&context.infra, signal).await);
    }
    warnings
}

fn lacks_source(component: &Key, sources: &[&WrittenSources]) -> bool {
    sources.iter().any(|written| written.missing.contains(component))
}

/// The components whose release or source was not written.
fn held(releases: Delivery, sources: &[&WrittenSources]) -> BTreeSet<Key> {
    let by_source = sources.iter().flat_map(|it| it.missing.union(&it.delivery.held));
    let by_index = sources.iter().flat_map(|it| &it.awaiting_index);
    by_source.chain(by_index).cloned().chain(releases.held).collect()
}

async fn write(env: &Env<'_>, releases: &[(&Key, DesiredObject)], delivery: &mut Delivery) {
    delivery.apply(env, &Vec::from_iter(releases.iter().map(|(key, it)| (*key, it)))).await;
}

/// The retired releases that are not known to be gone.
async fn leaving<'a>(env: &Env<'_>, revision: &'a Revision) -> Vec<&'a Retired> {
    let mut leaving = Vec::new();
    for entry in revision.retired.iter().filter(|entry| entry.object.kind.is_release()) {
        match env.get_if_installed(&entry.object).await {
            Ok(live) if live.as_ref().is_none_or(|live| !entry.is(live, revision.created)) => {}
            _ => leaving.push(entry),
        }
    }
    leaving
}

/// Does what the release's kind needs besides its spec, such as ending an outdated sync.
async fn ask_controller(env: &Env<'_>, target: &ObjectRef) -> Result<(), Blocked> {
    // Writing a release that cannot be read has given the error.
    let Ok(Some(live)) = env.get(target).await else { return Ok(()) };
    let infra = &env.context.infra;
    if let Some(request) = release::find(target.kind).and_then(|kind| (kind.request)(&live)) {
        env.applier.ask_controller(infra, target.kind, &live, request).await?;
    }
    if let Some(key) = adoption::predecessor(&live)
        && let Some(old) = env.get_if_installed(&ObjectRef { kind: Kind::APPLICATION, key }).await?
        && let Some(request) = adoption::finish_deletion(&old, target)
    {
        env.applier.ask_controller(infra, Kind::APPLICATION, &old, request).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_source_stops_its_release_but_any_unwritten_object_holds_the_old_source() {
        let [missing, paused, refused, awaiting, fine] =
            ["a", "b", "c", "d", "e"].map(|it| Key::new("home", it));
        let holding = |key: &Key| Delivery { held: [key.clone()].into(), ..Delivery::default() };
        let sources = WrittenSources {
            delivery: holding(&paused),
            missing: [missing.clone()].into(),
            awaiting_index: [awaiting.clone()].into(),
        };

        let stopped = [&missing, &paused, &refused, &fine].map(|it| lacks_source(it, &[&sources]));
        assert_eq!(stopped, [true, false, false, false]);
        assert_eq!(
            held(holding(&refused), &[&sources]),
            [missing, paused, refused, awaiting].into()
        );
    }
}
