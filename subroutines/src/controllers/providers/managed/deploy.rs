//! `DeploySubroutine`: installs the charts through Flux. A new chart waits until earlier charts are Ready.

use super::{admission, approval, lookup, prune};
use crate::controllers::providers::env::ProviderEnv;
use crate::delivery::ReleaseProgress;
use crate::delivery::{ComponentReport, Delivery, Reports, Requester, WorkloadMemory};
use crate::model::content::{Component, Content, Doomed, Supplements};
use crate::model::provider::{ChartSource, ProviderChart, ProviderOwner};
use crate::model::written::{FormerOwners, Writing};
use crate::object::{Kind, Live, Owner};
use crate::runtime::{Blocked, Done, Finished};
use platform_mesh_api::GuardedObject;

pub(super) async fn run(
    env: &ProviderEnv<'_>,
    charts: &[ProviderChart],
    mut gate: Result<(), Blocked>,
    earlier: (&Reports, &WorkloadMemory),
) -> Result<Finished<Reports>, Blocked> {
    let (mut blockers, mut reports, mut has_new) = (Vec::new(), Reports::new(), false);
    for chart in charts {
        has_new |= !is_begun(env, chart).await;
    }
    // A renamed chart goes before its successor comes, since both have the same objects. So the old
    // chart stays while the successor could not come.
    if gate.is_ok() || !has_new {
        blockers.extend(prune::removed_charts(env, charts).await.err());
    }
    if !blockers.is_empty() {
        gate = gate.and(Err(Blocked::waiting("the charts that were removed must be gone first")));
    }
    for chart in charts {
        let cause = match &gate {
            Err(unmet) if !is_begun(env, chart).await => Some(Blocked::waiting(&unmet.message)),
            _ => match deploy(env, chart, earlier).await {
                Ok(report) => reports.entry(chart.key.clone()).or_insert(report).cause(),
                Err(blocked) => Some(blocked),
            },
        };
        if cause.is_some() {
            gate = gate
                .and(Err(Blocked::waiting(format!("later charts wait for {}", chart.key.name()))));
        }
        blockers.extend(cause);
    }
    Ok(Finished { output: reports, outcome: Blocked::any_of(blockers).map(|()| Done::default()) })
}

async fn is_begun(env: &ProviderEnv<'_>, chart: &ProviderChart) -> bool {
    env.recorded().objects.iter().any(|recorded| recorded.key == chart.key)
        || matches!(env.access().get(&chart.target(Kind::HELM_RELEASE)).await, Ok(Some(_)))
}

async fn deploy(
    env: &ProviderEnv<'_>,
    chart: &ProviderChart,
    earlier: (&Reports, &WorkloadMemory),
) -> Result<ComponentReport, Blocked> {
    // All objects are checked first, so that half a chart is never written.
    for target in chart.targets() {
        env.check_is_ours(target.kind, env.access().get(&target).await?.as_deref())?;
    }
    let artifact = match &chart.source {
        ChartSource::Given(artifact) => artifact.clone(),
        // Until OCM has answered, the release keeps its values too, which may be meant for the new chart.
        ChartSource::Ocm(ocm) => {
            let lookup =
                chart.lookup(ocm).map(|(kind, body)| env.owner.marked(chart.target(kind), body));
            env.record(|record| {
                record.objects.extend(lookup.iter().map(|object| object.target().clone()))
            })
            .await?;
            for object in &lookup {
                env.applier.apply(env.home, object).await?;
            }
            lookup::resolved(env, chart, ocm).await?
        }
    };
    let no_chart = || Blocked::invalid(format!("{} is no chart", chart.target(Kind::RESOURCE)));
    let objects = chart.delivery(&artifact).ok_or_else(no_chart)?;
    let [source, release] =
        objects.map(|(kind, body)| Some(env.owner.marked(chart.target(kind), body)));
    let (version, supplements) = (artifact.version().to_owned(), Some(Supplements::default()));
    let component = Component { version, source, release, supplements, ..Component::default() };
    admission::check(env, &chart.target(Kind::HELM_RELEASE), &component).await?;
    env.record(|record| record.objects.extend(chart.targets())).await?;

    let content = Content::of(&chart.key, component);
    let writing = Writing { flux: env.access().flux_for(&content).await, ..Writing::FRESH };
    let delivery = Delivery::new(env.access(), env.owner.clone(), writing);
    let mut reports = delivery.deliver(&content, earlier.0, earlier.1).await;
    let kept = Box::pin(delivery.guard_data(&content, &reports)).await;
    let mut report = reports.remove(&chart.key).unwrap_or_default();
    if let Err(blocked) = Box::pin(delete_kept(env, &delivery, &content, &kept)).await {
        report.release.block(blocked);
    }
    if report.release.blocked().is_none()
        && let Err(blocked) = prune::former_sources(env, chart).await
    {
        report.source.block(blocked);
    }
    Ok(report)
}

/// Deletes the guarded objects that the chart of `content` has dropped, once that is approved.
async fn delete_kept(
    env: &ProviderEnv<'_>,
    delivery: &Delivery<'_>,
    content: &Content,
    kept: &[GuardedObject],
) -> Result<(), Blocked> {
    let component = content.components.values().next().filter(|_| !kept.is_empty());
    let Some((release, installation)) =
        component.and_then(|entry| entry.release.as_ref().zip(entry.installation()))
    else {
        return Ok(());
    };
    approval::check_deletion(env.live, kept)?;
    for object in kept {
        let doomed = Doomed {
            object: object.clone(),
            release: release.target().clone(),
            installation: installation.clone(),
            is_uninstalled: false,
        };
        let progress = ReleaseProgress { is_settled: true, is_moving: false };
        delivery.inspector.delete_doomed(&doomed, kept, progress).await?;
    }
    Ok(())
}

impl FormerOwners for ProviderOwner {}

impl Requester for ProviderOwner {
    fn owner_of(&self, kind: Kind, live: &Live) -> Owner {
        ProviderOwner::owner_of(self, kind, live)
    }
}
