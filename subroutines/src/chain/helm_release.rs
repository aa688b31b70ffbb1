//! `HelmReleaseSubroutine`: write the releases of the revision in force, each whole, with its
//! image tags. Kustomizations and Argo CD's objects are releases too.

use async_trait::async_trait;
use platform_mesh_api::{ComponentState, ConditionType};

use super::install_order::{self, InstallOrder};
use super::pass::Delivery;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use super::{Pass, argo_cd};
use crate::apply::Halt;
use crate::object::{Key, Kind, Object};
use crate::revision::Revision;
use crate::text::some_of;

pub(super) struct HelmRelease;

#[async_trait]
impl Subroutine for HelmRelease {
    fn condition(&self) -> ConditionType {
        ConditionType::HelmRelease
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let Some(revision) = pass.revision.clone() else { return Ok(Done::default()) };
        let mut waits = Vec::new();
        for (key, resources) in pass.rendered.clone().iter().flat_map(|rendered| &rendered.held) {
            let message = format!("{key} waits for Resource {}", some_of(resources, ", "));
            pass.find(key, ComponentState::Resolving, &message);
            waits.push(Halt::waiting(message));
        }
        // Argo CD refuses an Application whose project does not allow it yet.
        let project = argo_cd::write_project(pass, &revision).await;

        let (mut due, mut ordered) = (Vec::new(), Vec::new());
        for (key, component) in &revision.content.components {
            let Some(release) = &component.release else { continue };
            if pass.without_source.contains(key) {
                waits.push(Halt::waiting(format!("{} waits for its source", release.target())));
            } else if install_order::applies_to(component) && is_missing(pass, release).await {
                ordered.push((key, component, release));
            } else {
                due.push((key, release));
            }
        }
        let mut delivery = write(pass, &revision, &due).await;

        // Only now, so that a dependency that has just changed does not count with its old state.
        if !ordered.is_empty() {
            let order = InstallOrder::observe(pass, &revision.content).await;
            let mut allowed = Vec::new();
            for (key, component, release) in ordered {
                match order.check(pass, component, release.target()).await {
                    Ok(()) => allowed.push((key, release)),
                    Err(halt) => {
                        pass.find_halt(key, &halt);
                        waits.push(halt);
                    }
                }
            }
            delivery.halts.extend(write(pass, &revision, &allowed).await.halts);
        }
        for (_, release) in due.iter().filter(|(_, it)| it.target().kind == Kind::APPLICATION) {
            waits.extend(argo_cd::end_stale_sync(pass, release.target()).await.err());
        }
        match project {
            Ok(Done(note)) if note.is_empty() => {}
            Ok(Done(note)) => delivery.notes.push(note),
            Err(halt) => waits.push(halt),
        }
        delivery.outcome(waits)
    }
}

/// If it cannot be read, writing it gives the error.
async fn is_missing(pass: &Pass<'_>, release: &Object) -> bool {
    matches!(pass.applier.reader.get(&pass.context.infra, release.target()).await, Ok(None))
}

async fn write(pass: &mut Pass<'_>, revision: &Revision, releases: &[(&Key, &Object)]) -> Delivery {
    let reclaiming: Vec<Option<Object>> = releases
        .iter()
        .map(|(key, release)| Some(release.reclaiming(revision.reclaimed.get(key)?.clone())))
        .collect();
    let releases = releases.iter().zip(&reclaiming);
    let releases =
        releases.map(|((key, plain), other)| (Some(*key), other.as_ref().unwrap_or(plain)));
    pass.deliver(&releases.collect::<Vec<_>>()).await
}
