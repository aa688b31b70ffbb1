//! The subroutines that write the sources and the releases: one for each step of `delivery`.

use super::Platform;
use super::rollout::Running;
use crate::base::some_of;
use crate::controllers::platform_mesh::plan::InForce;
use crate::delivery::{ReleaseOrder, Reports, TargetAccess, WriteState, outcome_of};
use crate::model::content::{Retired, Revision};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::{Blocked, Category, Done, Finished};

type Delivered = Result<Finished<Reports>, Blocked>;

/// `HelmRepositorySubroutine`: writes a HelmRepository for each chart from a Helm repository.
pub(crate) async fn helm_repository(running: &Result<Running<'_>, Blocked>) -> Delivered {
    sources(running.as_ref()?, Kind::HELM_REPOSITORY).await
}

/// `GitRepositorySubroutine`: writes a GitRepository for each chart or folder of manifests in git.
pub(crate) async fn git_repository(running: &Result<Running<'_>, Blocked>) -> Delivered {
    sources(running.as_ref()?, Kind::GIT_REPOSITORY).await
}

/// `OciChartSubroutine`: writes an OCIRepository for each chart in an OCI registry.
pub(crate) async fn oci_chart(running: &Result<Running<'_>, Blocked>) -> Delivered {
    sources(running.as_ref()?, Kind::OCI_REPOSITORY).await
}

async fn sources(running: &Running<'_>, kind: Kind) -> Delivered {
    let mut reports =
        running.platform.delivery.write_sources(&running.revision.content, kind).await;
    for (component, blocked) in contested(running, |other| other == kind) {
        reports.entry(component).or_default().source.block(blocked);
    }
    Ok(Finished {
        outcome: outcome_of(reports.values().map(|report| &report.source)),
        output: reports,
    })
}

/// `HelmReleaseSubroutine`: writes the releases of every kind, with their image tags. `sources` are the
/// results of the three subroutines above.
pub(crate) async fn helm_release(
    running: &Result<Running<'_>, Blocked>,
    sources: [Result<Reports, Blocked>; 3],
) -> Delivered {
    let running = running.as_ref()?;
    let Running { platform, revision, .. } = running;
    let mut reports = Reports::new();
    for written in sources {
        reports.extend(written?);
    }
    for (component, blocked) in contested(running, Kind::is_release) {
        reports.entry(component).or_default().release.block(blocked);
    }
    let (delivery, content) = (&platform.delivery, &revision.content);
    let project = delivery.write_project(content, &revision.retired).await;
    let order = ReleaseOrder {
        leaving: leaving(delivery.access, revision).await,
        absent_waves: absent_waves(running),
    };
    let reports = delivery.write_releases(content, reports, &order).await;

    let unresolved = Vec::from_iter(
        unresolved(platform.in_force)
            .map(|(_, message)| WriteState::Blocked(Blocked::waiting(message))),
    );
    let releases = reports.values().map(|report| &report.release);
    let mut outcome = outcome_of(unresolved.iter().chain(releases).chain([&project]));
    let (Ok(Done(message)) | Err(Blocked { message, .. })) = &mut outcome;
    for warning in delivery.outdated_controllers(content).await {
        *message += if message.is_empty() { "" } else { "; " };
        *message += &warning;
    }
    Ok(Finished { output: reports, outcome })
}

/// Completes the reports with each release's health, which the status shows also while Wait is switched off.
pub(crate) async fn health(
    running: &Result<Running<'_>, Blocked>,
    written: Result<Reports, Blocked>,
    earlier: &Reports,
) -> Reports {
    let Ok(Running { platform, revision, .. }) = running else { return Reports::new() };
    platform
        .delivery
        .with_health(&revision.content, written.unwrap_or_default(), earlier, platform.workloads)
        .await
}

/// The components that OCM has yet to resolve, each with a message.
pub(crate) fn unresolved(in_force: &InForce) -> impl Iterator<Item = (&Key, String)> {
    in_force.unresolved().map(|(key, resources)| {
        (key, format!("{key} waits for Resource {}", some_of(resources, ", ")))
    })
}

/// The components that Plan has left out for an object of such a kind, each with the cause.
fn contested(running: &Running<'_>, is_own_kind: impl Fn(Kind) -> bool) -> Vec<(Key, Blocked)> {
    let Platform { in_force, delivery, .. } = running.platform;
    let counted = |(target, blocked): &(ObjectRef, Blocked)| match blocked.category {
        Category::Contested => {
            (target.key.clone(), delivery.access.applier.conflict(blocked.message.clone()))
        }
        _ => (target.key.clone(), blocked.clone()),
    };
    in_force.contested.iter().filter(|(target, _)| is_own_kind(target.kind)).map(counted).collect()
}

/// The retired releases that are not known to be gone.
async fn leaving<'a>(access: TargetAccess<'_>, revision: &'a Revision) -> Vec<&'a Retired> {
    let mut leaving = Vec::new();
    for entry in revision.retired.iter().filter(|entry| entry.object.kind.is_release()) {
        match access.get_if_installed(&entry.object).await {
            Ok(live) if live.as_ref().is_none_or(|live| !entry.is(live, revision.created)) => {}
            _ => leaving.push(entry),
        }
    }
    leaving
}

/// The Applications with a given sync wave that the revision lacks, because OCM has yet to resolve them.
fn absent_waves(Running { platform, revision, .. }: &Running<'_>) -> Vec<(i64, ObjectRef)> {
    let absent = platform
        .in_force
        .unresolved()
        .filter(|(key, _)| !revision.content.components.contains_key(key));
    let with_wave = |(key, _): (&Key, _)| {
        let wave = platform.in_force.blueprint.as_ref()?.components.get(key)?.wave?;
        wave.is_given.then(|| (wave.number, Kind::APPLICATION.at(key)))
    };
    absent.filter_map(with_wave).collect()
}
