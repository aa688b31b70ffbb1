//! `DeploySubroutine`: installs the charts through Flux. Each is first written when those before it
//! are Ready.

use std::collections::HashMap;

use platform_mesh_api::Reason;

use super::{lookup, prune, release};
use crate::controllers::health::read_health;
use crate::controllers::providers::env::ProviderEnv;
use crate::model::health::{Health, State};
use crate::model::provider::{ChartSource, ProviderChart};
use crate::object::{Key, Kind};
use crate::runtime::Blocked;
use crate::runtime::chain::{Done, Finished, Needed};

/// The latest of each release, so that Flux's retries change no status.
#[derive(Default)]
pub(super) struct ReportedHealth(HashMap<Key, Health>);

/// Gives what Flux has given up on.
pub(super) async fn run(
    env: &ProviderEnv<'_>,
    charts: &[ProviderChart],
    gate: Needed<'_, ()>,
    reported: &mut ReportedHealth,
) -> Finished<Option<Blocked>> {
    let (mut blockers, mut stalled, mut has_new) = (Vec::new(), None, false);
    for chart in charts {
        has_new |= !is_begun(env, chart).await;
    }
    // A chart that was renamed goes before its successor comes, since both hold the same objects. So
    // it stays while that one could not come.
    let mut gate = gate.map_err(Blocked::clone);
    if gate.is_ok() || !has_new {
        blockers.extend(prune::removed_charts(env, charts).await.err());
    }
    if !blockers.is_empty() {
        gate = gate.and(Err(Blocked::waiting("the charts that were removed must be gone first")));
    }

    reported.0.retain(|key, _| charts.iter().any(|chart| chart.key == *key));
    for chart in charts {
        let blocked = match &gate {
            Err(unmet) if !is_begun(env, chart).await => unmet.clone(),
            _ => match deploy(env, chart, reported).await {
                Ok(health) if health.state.is_applied() => continue,
                Ok(health) => {
                    let blocked = not_ready(&health);
                    stalled = stalled.or((health.state == State::Stalled).then(|| blocked.clone()));
                    blocked
                }
                Err(blocked) => blocked,
            },
        };
        gate =
            gate.and(Err(Blocked::waiting(format!("later charts wait for {}", chart.key.name()))));
        blockers.push(blocked);
    }
    Finished { output: stalled, outcome: Blocked::any_of(blockers).map(|()| Done::default()) }
}

async fn is_begun(env: &ProviderEnv<'_>, chart: &ProviderChart) -> bool {
    let release = chart.target(Kind::HELM_RELEASE);
    env.recorded().objects.iter().any(|recorded| recorded.key == chart.key)
        || matches!(env.applier.reader.get(env.home, &release).await, Ok(Some(_)))
}

async fn deploy(
    env: &ProviderEnv<'_>,
    chart: &ProviderChart,
    reported: &mut ReportedHealth,
) -> Result<Health, Blocked> {
    // All of them first, so that half a chart is never written.
    for target in chart.targets() {
        env.check_is_ours(
            target.kind,
            env.applier.reader.get(env.home, &target).await?.as_deref(),
        )?;
    }
    let artifact = match &chart.source {
        ChartSource::Given(artifact) => artifact.clone(),
        // Until then the release keeps its values too, which may be meant for the new chart.
        ChartSource::Ocm(ocm) => {
            let lookup =
                chart.lookup(ocm).map(|(kind, body)| env.owner.marked(chart.target(kind), body));
            env.record(|it| it.objects.extend(lookup.iter().map(|it| it.target().clone()))).await?;
            for object in &lookup {
                env.applier.apply(env.home, object).await?;
            }
            lookup::resolved(env, chart, ocm).await?
        }
    };
    let no_chart = || Blocked::invalid(format!("{} is no chart", chart.target(Kind::RESOURCE)));
    release::write(env, chart, chart.delivery(&artifact).ok_or_else(no_chart)?).await?;
    prune::former_sources(env, chart).await?;

    let release = chart.target(Kind::HELM_RELEASE);
    let health = read_health(&env.applier.reader, env.home, &release).await?;
    let mut health =
        health.ok_or_else(|| Blocked::waiting(format!("{release} does not exist yet")))?;
    if let Some(earlier) = reported.0.get(&chart.key) {
        health = health.after(earlier);
    }
    reported.0.insert(chart.key.clone(), health.clone());
    Ok(health)
}

fn not_ready(health: &Health) -> Blocked {
    let object = &health.object;
    match health.state {
        State::Suspended { .. } => {
            Blocked::new(Reason::Suspended, format!("{object} is suspended"))
        }
        State::Failed | State::Stalled => {
            Blocked::waiting(format!("{object} has failed: {}", health.cause()))
        }
        _ => Blocked::waiting(format!("{object} is not ready: {}", health.cause())),
    }
}
