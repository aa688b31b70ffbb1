//! Whether delivering a chart would destroy anything unseen. A ManagedProvider has no plans to tell that.

use super::approval;
use crate::controllers::providers::env::ProviderEnv;
use crate::delivery::RecordLists;
use crate::model::adoption;
use crate::model::claim::{ClaimOutcome, HelmClaim};
use crate::model::content::Component;
use crate::model::release::{self, Installation};
use crate::object::{Live, ObjectRef, Owner};
use crate::runtime::Blocked;

/// `Ok` if the `component`, whose HelmRelease is `release`, may be delivered.
pub(super) async fn check(
    env: &ProviderEnv<'_>,
    release: &ObjectRef,
    component: &Component,
) -> Result<(), Blocked> {
    let desired = component.installation().unwrap_or_default();
    match env.access().get(release).await? {
        Some(live) => check_change(env, release, &live, &desired).await,
        None => claim(env, release, desired).await,
    }
}

/// Another chart deletes the objects that it lacks, and another cluster leaves the old workloads running.
async fn check_change(
    env: &ProviderEnv<'_>,
    target: &ObjectRef,
    live: &Live,
    desired: &Installation,
) -> Result<(), Blocked> {
    if let Some(objection) = adoption::objection(target, live) {
        return Err(env.applier.conflict(objection));
    }
    let source = match release::source_of(target.kind, live) {
        Some(source) => env.applier.reader.get(env.home, &source).await?,
        None => None,
    };
    let source = source.and_then(|source| source.decode().ok()).unwrap_or_default();
    let Some(found) = release::installation_of(target.kind, live.json(), &source) else {
        return Ok(());
    };
    // The operator sets no name or namespace here, so a name or namespace that someone else has set stays.
    let desired = Installation {
        chart: desired.chart.clone(),
        kubeconfig: desired.kubeconfig.clone(),
        swaps_charts_in_place: false,
        ..found.clone()
    };
    if let Some(cause) = found.reason_to_reinstall(&desired) {
        return approval::check(env.live, &format!("reinstalls {target} because {cause}"));
    }
    if found.changes_cluster_for(&desired) {
        let impact =
            format!("moves {target} to another cluster, and leaves the old workloads running");
        return approval::check_move(env.live, &impact);
    }
    Ok(())
}

/// `Ok` if nobody else owns the Helm release, or if its owner has given it up.
async fn claim(
    env: &ProviderEnv<'_>,
    target: &ObjectRef,
    desired: Installation,
) -> Result<(), Blocked> {
    let Some(claim) = HelmClaim::new(target, desired) else { return Ok(()) };
    let rivals = env.access().rivals(std::slice::from_ref(&claim)).await?.into_iter().flatten();
    let rivals = Vec::from_iter(rivals.map(|rival| (rival, Owner::SomeoneElse)));
    let records = env.access().helm_records(&claim, &mut RecordLists::default()).await?;
    // A release that is on record has been made before, and was lost or restored.
    let was_made = env.recorded().objects.contains(target);
    match claim.judge(&rivals, &records, |_, _| was_made.then(|| claim.installation.clone())) {
        ClaimOutcome::Contested(objection) => Err(env.applier.conflict(objection)),
        ClaimOutcome::Adopted { reinstall: Some(cause), .. } => {
            approval::check(env.live, &format!("reinstalls {target} because {cause}"))
        }
        ClaimOutcome::Free | ClaimOutcome::Adopted { .. } => Ok(()),
    }
}
