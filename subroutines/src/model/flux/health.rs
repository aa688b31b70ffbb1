//! The health of Flux's objects.
//!
//! A new OCI tag or commit changes only the source. The release then stays Ready at an unchanged
//! generation until a worker of Flux gets to it, so its conditions alone prove nothing.

use super::RULES;
use super::requests::token_for_lacking_index;
use super::status::{self, Chart, FluxCondition, FluxStatus};
use crate::base::Digest;
use crate::model::health::{Health, ReleaseObjects, State};
use crate::object::{DesiredObject, Kind, Live, Rules};

/// With these reasons, `Ready=False` means that the object waits for another object.
const WAITING_REASONS: [&str; 5] = [
    "DependencyNotReady",
    "SourceNotReady",
    "ArtifactFailed",
    "HealthCheckCanceled",
    "NoSourceArtifact",
];

/// What a kind of release adds to [`release_health`].
pub(crate) struct Judge {
    pub rules: &'static Rules,
    /// Whether the release's latest attempt was at its source's current revision.
    pub has_tried: fn(&Attempt<'_>) -> bool,
    /// The health of a release that is not suspended and whose source is there. The argument is Ready.
    pub health: fn(Health, &Attempt<'_>) -> Health,
}

/// A release, together with the current revision of its source.
pub(crate) struct Attempt<'a> {
    pub release: &'a FluxStatus,
    pub source_kind: Kind,
    /// `[<tag or branch>@]<algorithm>:<digest>`
    pub source_revision: &'a str,
}

pub(crate) fn release_health(objects: ReleaseObjects<'_>, judge: &Judge) -> Health {
    let ReleaseObjects { kind, release, source, helm_chart } = objects;
    let status = status::of(kind, judge.rules, release);
    let (Some(source_ref), None) = (&status.source, &status.unreadable) else {
        return by_ready_condition(kind, judge.rules, release);
    };
    let source_status = source.map(|source| status::of(source_ref.kind, &RULES, source));
    let revision = source_status.as_ref().map_or("", |status| &status.artifact_revision);
    let source_health = match source {
        Some(source) => source_health(source_ref.kind, source),
        None => Health::ready(source_ref.clone(), Digest::of("")).with(
            State::Progressing,
            "the object does not exist yet",
            "",
        ),
    };
    let attempt =
        Attempt { release: &status, source_kind: source_ref.kind, source_revision: revision };
    let has_source = source_health.state.is_applied();

    let own = fresh(kind, release, revision);
    if status.is_suspended && !status.awaits_chart {
        let is_current = has_source && (judge.has_tried)(&attempt) && status.was_ready;
        return Health { state: State::Suspended { is_current }, ..own };
    }
    if !has_source {
        return source_health;
    }
    let health = if status.awaits_chart {
        own.with(State::Progressing, "the release waits for its new chart", "")
    } else {
        unless_retried((judge.health)(own, &attempt), &status)
    };
    match (health.state, helm_chart, source) {
        // A source that is Ready may carry a warning.
        (State::Ready, ..) if source_health.has_trouble() => source_health,
        (State::Progressing, Some(chart), Some(source)) => {
            chart_failure(chart, (release, &status), source_ref.kind, source).unwrap_or(health)
        }
        _ => health,
    }
}

pub(crate) fn source_health(kind: Kind, source: &Live) -> Health {
    let status = status::of(kind, &RULES, source);
    let health = by_ready_condition(kind, &RULES, source);
    if status.is_static {
        return health.with(State::Ready, "", "");
    }
    let has_artifact = !status.artifact_revision.is_empty();
    match health.state {
        State::Suspended { .. } => {
            Health { state: State::Suspended { is_current: has_artifact }, ..health }
        }
        State::Stalled => health,
        // A poll that fails leaves the artifact in place, and releases go on using it.
        State::Failed if has_artifact && status.is_observed => {
            Health { state: State::Ready, ..health }
        }
        _ if has_artifact && status.is_observed => health.with(State::Ready, "", ""),
        // The conditions are written a moment before the artifact.
        State::Ready => health.not_reconciled(),
        _ => health,
    }
}

/// What the object's own conditions say about its current generation.
pub(crate) fn by_ready_condition(kind: Kind, rules: &Rules, live: &Live) -> Health {
    let status = status::of(kind, rules, live);
    let health = fresh(kind, live, &status.observed_source_revision);
    if let Some(why) = &status.unreadable {
        return health.with(State::Failed, "the object cannot be read", why);
    }
    if status.is_suspended {
        return Health { state: State::Suspended { is_current: status.was_ready }, ..health };
    }
    unless_retried(with_ready_condition(health, &status), &status)
}

/// Flux reports the old failure until the try that someone has asked for is over.
fn unless_retried(health: Health, status: &FluxStatus) -> Health {
    if status.is_retry_pending && health.has_failed() {
        return Health {
            is_in_a_try: false,
            ..health.with(State::Progressing, "Flux tries again", "")
        };
    }
    health
}

/// A Ready health for the attempt at this generation and revision. The caller refines the state.
fn fresh(kind: Kind, live: &Live, revision: &str) -> Health {
    let attempt = [live.uid.as_bytes(), &live.generation.to_be_bytes(), revision.as_bytes()];
    Health::ready(kind.at(&live.key), Digest::of_parts(attempt))
}

pub(crate) fn with_ready_condition(health: Health, status: &FluxStatus) -> Health {
    let Some(ready) = &status.ready else { return health.not_reconciled() };
    match ready.holds {
        Some(true) => health,
        None => Health { is_in_a_try: true, ..health.with(State::Progressing, &ready.reason, "") },
        Some(false) if WAITING_REASONS.contains(&ready.reason.as_str()) && !status.is_stalled => {
            health.with(State::Progressing, &ready.reason, &ready.message)
        }
        Some(false) => {
            let helm_failure = status.helm_failure.as_ref().filter(|_| status.ready_repeats_helm);
            failed(health, status, helm_failure.unwrap_or(ready))
        }
    }
}

pub(crate) fn failed(health: Health, status: &FluxStatus, cause: &FluxCondition) -> Health {
    let state = if status.is_stalled { State::Stalled } else { State::Failed };
    health.with(state, &cause.reason, &cause.message)
}

pub(crate) fn not_picked_up(health: Health) -> Health {
    health.with(State::Progressing, "Flux has not applied the new revision yet", "")
}

/// Whether a release that is written now could be installed with another chart than the one that its source
/// names. `desired` is the release as it would be written.
///
/// Flux itself waits for a source that a release names directly, but not for a source behind a HelmChart. A
/// Kustomization waits for no source.
pub(crate) fn may_get_old_chart(
    source_kind: Kind,
    source: &Live,
    helm_chart: Option<&Live>,
    desired: &DesiredObject,
) -> bool {
    let status = status::of(source_kind, &RULES, source);
    if !status.artifact_revision.is_empty()
        && !source_health(source_kind, source).state.is_applied()
    {
        return true;
    }
    let Some(chart) = helm_chart.map(|chart| status::of(Kind::HELM_CHART, &RULES, chart)) else {
        return false;
    };
    let is_made = chart.observed_source_revision == status.artifact_revision
        && chart.ready.as_ref().is_some_and(|ready| ready.holds == Some(true));
    if is_made || chart.artifact_revision.is_empty() {
        return false;
    }
    // With another path or version, Flux makes the HelmChart anew and waits for it.
    let template = desired.value()["spec"]["chart"]["spec"].take();
    template["chart"] == chart.chart.name.as_str()
        && template["version"].as_str().is_none_or(|version| version == chart.chart.version)
        && chart.source.as_ref().is_some_and(|source| source.kind == source_kind)
}

/// Why Flux cannot make the chart that the release asks for now, if it cannot.
fn chart_failure(
    chart: &Live,
    (release, release_status): (&Live, &FluxStatus),
    source_kind: Kind,
    source: &Live,
) -> Option<Health> {
    let status = status::of(Kind::HELM_CHART, &RULES, chart);
    let revision = &status::of(source_kind, &RULES, source).artifact_revision;
    if status.chart != release_status.chart || status.observed_source_revision != *revision {
        return None;
    }
    let mut health = by_ready_condition(Kind::HELM_CHART, &RULES, chart);
    if !health.has_failed() {
        return health.is_in_a_try.then_some(health);
    }
    if source_kind == Kind::HELM_REPOSITORY {
        // Flux says "no chart name found" without saying which name it looked for.
        let Chart { name, version, .. } = &status.chart;
        health.detail = format!("chart {name} {version}: {}", health.detail);
        if let Some(token) = token_for_lacking_index(source, release, version) {
            (health.state, health.index_request) = (State::Progressing, Some(token));
        }
    }
    Some(health)
}
