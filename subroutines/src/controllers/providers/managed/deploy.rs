//! `DeploySubroutine`: installs the charts through Flux. A new chart waits until earlier charts are Ready.

use super::{admission, lookup, prune};
use crate::controllers::providers::env::ProviderEnv;
use crate::delivery::{ComponentReport, Delivery, Reports, Requester};
use crate::model::content::{Component, Content, Supplements};
use crate::model::provider::{ChartSource, ProviderChart, ProviderOwner};
use crate::model::written::{FormerOwners, Writing};
use crate::object::{Kind, Live, Owner};
use crate::runtime::{Blocked, Done, Finished};

pub(super) async fn run(
    env: &ProviderEnv<'_>,
    charts: &[ProviderChart],
    mut gate: Result<(), Blocked>,
    earlier: &Reports,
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
    earlier: &Reports,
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
    let mut report =
        delivery.deliver(&content, earlier).await.remove(&chart.key).unwrap_or_default();
    if report.release.blocked().is_none()
        && let Err(blocked) = prune::former_sources(env, chart).await
    {
        report.source.block(blocked);
    }
    Ok(report)
}

impl FormerOwners for ProviderOwner {}

impl Requester for ProviderOwner {
    fn owner_of(&self, kind: Kind, live: &Live) -> Owner {
        ProviderOwner::owner_of(self, kind, live)
    }
}
