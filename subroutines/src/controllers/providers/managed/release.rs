//! Writing the source and the HelmRelease of one chart, if that destroys nothing unseen.

use serde_json::Value;

use super::approval;
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::rivals::{HelmRecords, rivals, supersede};
use crate::model::adoption;
use crate::model::claim::{ClaimOutcome, HelmClaim, Holder};
use crate::model::content::{Component, Supplements};
use crate::model::provider::ProviderChart;
use crate::model::release::{self, Installation};
use crate::model::written::{Writing, Written};
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::Blocked;

/// `objects` are the source and the release, with their bodies.
pub(super) async fn write(
    env: &ProviderEnv<'_>,
    chart: &ProviderChart,
    objects: [(Kind, Value); 2],
) -> Result<(), Blocked> {
    let [source, release] =
        objects.map(|(kind, body)| Some(env.owner.marked(chart.target(kind), body)));
    let supplements = Some(Supplements::default());
    let component = Component { source, release, supplements, ..Component::default() };
    let (target, reader) = (chart.target(Kind::HELM_RELEASE), &env.applier.reader);
    let desired = component.installation().unwrap_or_default();
    match reader.get(env.home, &target).await? {
        Some(live) => check_change(env, &target, &live, &desired).await?,
        None => claim(env, &target, desired).await?,
    }
    env.record(|record| record.objects.extend(chart.targets())).await?;

    let flux = env.context.installed.flux(env.home, reader.signal()).await;
    let (writing, mut contested) = (Writing { flux, ..Writing::FRESH }, None);
    for object in component.objects() {
        let live = reader.get(env.home, object.target()).await?;
        let Written { object, contest } = writing.of(&component, object, live.as_ref());
        env.applier.apply(env.home, &object).await?;
        contested = contested.or(contest);
    }
    contested.map_or(Ok(()), |contest| Err(env.applier.conflict(contest)))
}

/// Another chart deletes the objects that it lacks, and another cluster leaves the old ones running.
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
    // The operator sets no name or namespace here, so those that someone else has set stay.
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
        return approval::check(env.live, &impact);
    }
    Ok(())
}

/// `Ok` if nobody else has the Helm release, or if its owner has given it up.
async fn claim(
    env: &ProviderEnv<'_>,
    target: &ObjectRef,
    desired: Installation,
) -> Result<(), Blocked> {
    let Some(claim) = HelmClaim::new(target, desired) else { return Ok(()) };
    let found = rivals(env.applier, env.home, std::slice::from_ref(&claim)).await?;
    let found =
        Vec::from_iter(found.into_iter().flatten().map(|rival| (rival, Holder::SomeoneElse)));
    let mut records = Vec::new();
    if !claim.is_remote() {
        records = HelmRecords::default().on(env.home, env.applier, &claim).await?;
    }
    // A release that is on record has been made before, and was lost or restored.
    let was_made = env.recorded().objects.contains(target);
    if let Some(objection) = claim.objection_to_records(&found, &records) {
        return Err(env.applier.conflict(objection));
    }
    match claim.judge(&found, &records, |_, _| was_made.then(|| claim.installation.clone())) {
        ClaimOutcome::Free => Ok(()),
        ClaimOutcome::Contested(objection) => Err(env.applier.conflict(objection)),
        ClaimOutcome::Adopted { reinstall, .. } => {
            if let Some(cause) = reinstall {
                approval::check(env.live, &format!("reinstalls {target} because {cause}"))?;
            }
            for (rival, _) in &found {
                supersede(env.applier, env.home, rival, target).await?;
            }
            Ok(())
        }
    }
}
