//! `HelmReleaseSubroutine`: writes the releases of the revision in force, each whole, with its
//! image tags. Kustomizations and Argo CD's Applications are releases too.

use std::borrow::Cow;
use std::collections::BTreeSet;

use platform_mesh_api::ComponentState;

use crate::base::text::some_of;
use crate::controllers::platform_mesh::app_project;
use crate::controllers::platform_mesh::delivery::Delivery;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::install_order::{self, InstallOrder};
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::WrittenSources;
use crate::model::content::Revision;
use crate::model::release;
use crate::object::{DesiredObject, Key, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::chain::Finished;

/// Gives the components whose release may not have moved to the revision's source yet.
pub(crate) async fn run(
    env: &Env<'_>,
    in_force: &InForce,
    sources: Vec<&WrittenSources>,
) -> Finished<BTreeSet<Key>> {
    let (revision, mut delivery, mut waits) = (&in_force.revision, Delivery::default(), Vec::new());
    for (key, resources) in in_force.unresolved() {
        let message = format!("{key} waits for Resource {}", some_of(resources, ", "));
        env.components.report(key, ComponentState::Resolving, &message);
        waits.push(Blocked::waiting(message));
    }
    // Argo CD refuses an Application whose project does not allow it yet.
    let project = app_project::write(env, revision).await;

    let (mut due, mut ordered) = (Vec::new(), Vec::new());
    for (key, component) in &revision.content.components {
        let Some(release) = &component.release else { continue };
        let target = release.target();
        let is_new =
            install_order::applies_to(component) && matches!(env.get(target).await, Ok(None));
        if lacks_source(key, &sources) {
            waits.push(Blocked::waiting(format!("{target} waits for its source")));
        } else if is_new {
            ordered.push((key, component, release));
        } else {
            due.push((key, release));
        }
    }
    write(env, revision, &due, &mut delivery).await;

    // Only now, so that a dependency that has just changed does not count with its old state.
    if !ordered.is_empty() {
        let (order, mut allowed) = (InstallOrder::observe(env, in_force).await, Vec::new());
        for (key, component, release) in ordered {
            match order.check(env, component, release.target()).await {
                Ok(()) => allowed.push((key, release)),
                Err(blocked) => {
                    env.components.report_blocked(key, &blocked);
                    waits.push(blocked);
                }
            }
        }
        write(env, revision, &allowed, &mut delivery).await;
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

    let outcome = delivery.outcome(waits);
    Finished { output: held(delivery, &sources), outcome }
}

fn lacks_source(component: &Key, sources: &[&WrittenSources]) -> bool {
    sources.iter().any(|written| written.missing.contains(component))
}

/// The components whose release or source was not written.
fn held(releases: Delivery, sources: &[&WrittenSources]) -> BTreeSet<Key> {
    let by_source = sources.iter().flat_map(|it| it.missing.union(&it.delivery.held));
    by_source.cloned().chain(releases.held).collect()
}

async fn write(
    env: &Env<'_>,
    revision: &Revision,
    releases: &[(&Key, &DesiredObject)],
    delivery: &mut Delivery,
) {
    let objects: Vec<_> = releases.iter().map(|(key, it)| to_write(revision, key, it)).collect();
    let objects: Vec<_> =
        releases.iter().zip(&objects).map(|((key, _), it)| (*key, &**it)).collect();
    delivery.apply(env, &objects).await;
}

/// The release, with the fields that must go although another field manager holds them.
fn to_write<'a>(
    revision: &Revision,
    component: &Key,
    release: &'a DesiredObject,
) -> Cow<'a, DesiredObject> {
    match revision.reclaimed.get(component) {
        Some(fields) => Cow::Owned(release.reclaiming(fields.clone())),
        None => Cow::Borrowed(release),
    }
}

/// Does what the release's kind needs besides its spec, such as ending an outdated sync.
async fn ask_controller(env: &Env<'_>, target: &ObjectRef) -> Result<(), Blocked> {
    // Writing a release that cannot be read has given the error.
    if let Some(kind) = release::find(target.kind)
        && let Ok(Some(live)) = env.get(target).await
        && let Some(request) = (kind.request)(&live)
    {
        env.applier.ask_controller(&env.context.infra, target.kind, &live, request).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_source_stops_its_release_but_any_unwritten_object_holds_the_old_source() {
        let [missing, paused, refused, fine] = ["a", "b", "c", "d"].map(|it| Key::new("home", it));
        let holding = |key: &Key| Delivery { held: [key.clone()].into(), ..Delivery::default() };
        let sources =
            WrittenSources { delivery: holding(&paused), missing: [missing.clone()].into() };

        let stopped = [&missing, &paused, &refused, &fine].map(|it| lacks_source(it, &[&sources]));
        assert_eq!(stopped, [true, false, false, false]);
        assert_eq!(held(holding(&refused), &[&sources]), [missing, paused, refused].into());
    }
}
