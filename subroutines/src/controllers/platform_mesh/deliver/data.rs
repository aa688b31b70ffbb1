//! The guard on data, as a part of `PruneSubroutine`: marks what the releases have installed, finds what their charts
//! have dropped, and deletes what has been approved.

use super::Platform;
use crate::delivery::ReleaseProgress;
use crate::model::content::Revision;
use crate::object::ObjectRef;
use platform_mesh_api::GuardedObject;
use platform_mesh_api::RolloutState;
use std::collections::BTreeSet;

use super::rollout::Running;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::InForce;
use crate::delivery::{Reports, takes_others_with_it};
use crate::model::content::{Doomed, RemovalPolicy};
use crate::model::release::Deletion;
use crate::model::revision::deletable;
use crate::runtime::Blocked;

/// The status must fit in one object. Further objects are listed once these are deleted.
const MAX_KEPT: usize = 200;

#[derive(Default)]
pub(crate) struct DataReport {
    /// The guarded objects that their charts have dropped. `None` if the pass has not looked.
    pub kept: Option<Vec<GuardedObject>>,
    pub blockers: Vec<Blocked>,
}

/// `pruned` is the revision whose deletions were all done after the previous pass. `planned` are the kept objects
/// that this pass's Plan subroutine has known of.
pub(crate) async fn run(
    env: &Env<'_>,
    running: &Result<Running<'_>, Blocked>,
    written: &Result<Reports, Blocked>,
    pruned: Option<i64>,
    planned: &[GuardedObject],
) -> DataReport {
    let (Ok(Running { platform, revision, .. }), Ok(reports)) = (running, written) else {
        return DataReport::default();
    };
    let (in_force, delivery) = (platform.in_force, &platform.delivery);
    let is_due =
        |doomed: &&Doomed| pruned != Some(revision.number) && is_still_wanted(in_force, doomed);
    let doomed = Vec::from_iter(revision.doomed.iter().filter(is_due));
    // Only a release that has applied its spec, before and after its objects are read, tells what it has dropped.
    let mut unsettled = unsettled_among(&doomed, platform, revision, reports).await;
    let (mut kept, mut blockers) =
        (delivery.guard_data(&revision.content, reports).await, Vec::new());
    unsettled.extend(unsettled_among(&doomed, platform, revision, reports).await);
    for doomed @ Doomed { object, release, .. } in doomed {
        if !in_force.knows_input {
            blockers.push(Blocked::waiting(format!(
                "{object} is not deleted while the input is invalid"
            )));
            continue;
        }
        if Box::pin(delivery.inspector.is_still_needed(doomed, &revision.content, &revision.doomed))
            .await
        {
            continue;
        }
        if doomed.is_uninstalled && takes_others_with_it(object) && has_left_workloads(in_force) {
            continue;
        }
        let successor =
            in_force.revision.content.enabled(&release.key).and_then(|entry| entry.installation());
        let progress = ReleaseProgress {
            is_settled: !unsettled.contains(release),
            is_moving: successor
                .is_none_or(|new| doomed.installation.reason_to_relocate(&new).is_some()),
        };
        match delivery.inspector.delete_doomed(doomed, &kept, progress).await {
            Ok(()) => kept.retain(|kept| kept.uid != object.uid),
            Err(blocked) => blockers.push(blocked),
        }
    }
    kept.sort();
    kept.truncate(MAX_KEPT);
    let offered = |kept| deletable(kept, &in_force.revision, in_force.blueprint.as_deref());
    if offered(&kept) != offered(planned) {
        env.applier.reader.signal().trigger_now();
        blockers.push(Blocked::waiting("the plan for the kept objects is yet to be made"));
    }
    DataReport { kept: Some(kept), blockers }
}

/// Whether `removal: Keep` has left workloads running. No release lists their objects any more.
fn has_left_workloads(InForce { history, revision, .. }: &InForce) -> bool {
    let installations = revision.content.components.values().filter_map(|it| it.installation());
    let current = BTreeSet::from_iter(installations.map(|installation| installation.name));
    let mut retired = history.retirements().map(|retired| retired.installation.name);
    retired.any(|name| !current.contains(&name) && history.left_running(&name).is_some())
}

/// A deletion may have been approved long before its turn, and the input may have changed its mind since.
fn is_still_wanted(in_force: &InForce, Doomed { release, is_uninstalled, .. }: &Doomed) -> bool {
    let retired = in_force
        .revision
        .retired
        .iter()
        .find(|entry| entry.object == *release)
        .and_then(|entry| entry.release.as_ref());
    match in_force.removal_of(&release.key) {
        RemovalPolicy::Forbid => false,
        // `Keep` does not keep a release from being reinstalled.
        RemovalPolicy::Keep => {
            *is_uninstalled && in_force.revision.content.object(release).is_some()
        }
        RemovalPolicy::Uninstall => {
            retired.is_none_or(|retired| retired.deletion == Deletion::Uninstall)
        }
    }
}

/// The releases of the `doomed` objects that stay, and have yet to apply what `revision` asks of them.
async fn unsettled_among<'a>(
    doomed: &[&'a Doomed],
    Platform { delivery, .. }: &Platform<'_>,
    revision: &Revision,
    reports: &Reports,
) -> BTreeSet<&'a ObjectRef> {
    let mut unsettled = BTreeSet::new();
    for release in BTreeSet::from_iter(doomed.iter().map(|doomed| &doomed.release)) {
        let is_written = reports.get(&release.key).is_none_or(|report| report.is_written())
            && revision
                .members()
                .all(|(key, _, state)| *key != release.key || state != RolloutState::Waiting);
        if revision.content.object(release).is_some()
            && !(is_written && delivery.has_applied(release).await == Ok(true))
        {
            unsettled.insert(release);
        }
    }
    unsettled
}
