//! The health of Flux's objects.
//!
//! A new OCI tag or commit changes only the source. The release then stays Ready at an unchanged
//! generation until a worker of Flux gets to it, so its conditions alone prove nothing.

use semver::Version;

use super::flux_status::{self, Chart, Condition, FluxStatus};
use super::{Health, Objects, State};
use crate::digest::Digest;
use crate::object::{Kind, Live, ObjectRef};

/// With these, `Ready=False` means that the object waits for another.
const WAITING_REASONS: [&str; 5] = [
    "DependencyNotReady",
    "SourceNotReady",
    "ArtifactFailed",
    "HealthCheckCanceled",
    "NoSourceArtifact",
];

/// Flux appends this much of a commit to the chart's version.
const COMMIT_DIGITS: usize = 12;

pub(super) fn release_health(objects: Objects<'_>) -> Health {
    let Objects { kind, release, source, helm_chart } = objects;
    let status = flux_status::of(kind, release);
    let (Some(source_ref), None) = (&status.source, &status.unreadable) else {
        return by_ready_condition(kind, release);
    };
    let source_status = source.map(|source| flux_status::of(source_ref.kind, source));
    let revision = source_status.as_ref().map_or("", |it| &it.artifact_revision);
    let source_health = match source {
        Some(source) => source_health(source_ref.kind, source),
        None => Health::ready(source_ref.clone(), Digest::of("")).with(
            State::Progressing,
            "it does not exist yet",
            "",
        ),
    };
    let has_tried_this_chart = has_tried(kind, &status, source_ref.kind, revision);
    let has_source =
        matches!(source_health.state, State::Ready | State::Suspended { is_current: true });

    let own = fresh(kind, release, revision);
    if status.is_suspended {
        let is_current = has_source && has_tried_this_chart && status.was_ready;
        return Health { state: State::Suspended { is_current }, ..own };
    }
    if !has_source {
        return source_health;
    }
    let health = if kind == Kind::KUSTOMIZATION {
        kustomization(own, &status, revision)
    } else {
        helm_release(own, &status, has_tried_this_chart)
    };
    match (health.state, helm_chart, &source_status) {
        // It may carry a warning.
        (State::Ready, ..) if source_health.has_trouble() => source_health,
        (State::Progressing, Some(chart), Some(source)) => {
            chart_failure(chart, &status, source_ref.kind, source).unwrap_or(health)
        }
        _ => health,
    }
}

pub(super) fn source_health(kind: Kind, source: &Live) -> Health {
    let status = flux_status::of(kind, source);
    let health = by_ready_condition(kind, source);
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
pub(super) fn by_ready_condition(kind: Kind, live: &Live) -> Health {
    let status = flux_status::of(kind, live);
    let health = fresh(kind, live, &status.observed_source_revision);
    if let Some(why) = &status.unreadable {
        return health.with(State::Failed, "it cannot be read", why);
    }
    if status.is_suspended {
        return Health { state: State::Suspended { is_current: status.was_ready }, ..health };
    }
    with_ready_condition(health, &status)
}

/// Ready, as the start of a verdict on an attempt at this generation and revision.
fn fresh(kind: Kind, live: &Live, revision: &str) -> Health {
    let attempt = [live.uid.as_bytes(), &live.generation.to_be_bytes(), revision.as_bytes()];
    Health::ready(ObjectRef { kind, key: live.key.clone() }, Digest::of_parts(attempt))
}

fn with_ready_condition(health: Health, status: &FluxStatus) -> Health {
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

fn failed(health: Health, status: &FluxStatus, cause: &Condition) -> Health {
    let state = if status.is_stalled { State::Stalled } else { State::Failed };
    health.with(state, &cause.reason, &cause.message)
}

fn not_picked_up(health: Health) -> Health {
    health.with(State::Progressing, "Flux has not applied the new revision yet", "")
}

fn helm_release(health: Health, status: &FluxStatus, has_tried_this_chart: bool) -> Health {
    let is_this_attempt = has_tried_this_chart && status.attempted_this_generation;
    let is_ready = status.ready.as_ref().is_some_and(|ready| ready.holds == Some(true));
    match &status.helm_failure {
        // Between two tries `Ready` is Unknown, or tells of the remediation.
        Some(cause) if is_this_attempt && status.has_counted_failures && !is_ready => {
            failed(health, status, cause)
        }
        _ if !is_this_attempt && (is_ready || status.ready_repeats_helm) => not_picked_up(health),
        // The case above covers every retry, so this is the first try.
        _ => Health { is_in_a_try: false, ..with_ready_condition(health, status) },
    }
}

fn kustomization(health: Health, status: &FluxStatus, revision: &str) -> Health {
    let health = with_ready_condition(health, status);
    let is_applied = status.is_observed && status.applied_revision == revision;
    match health.state {
        // `Ready` is Unknown during every run, also the one at each interval.
        State::Progressing if health.is_in_a_try && is_applied => health.with(State::Ready, "", ""),
        State::Ready if !is_applied => not_picked_up(health),
        // It had its artifact, so this is no wait: the path does not exist, for one.
        State::Progressing if health.reason == "ArtifactFailed" && status.will_retry => {
            Health { state: State::Failed, ..health }
        }
        State::Failed if status.will_retry && status.attempted_revision != revision => {
            not_picked_up(health)
        }
        _ => health,
    }
}

/// Whether the release's latest attempt was at the source's `revision`.
fn has_tried(kind: Kind, release: &FluxStatus, source: Kind, revision: &str) -> bool {
    // A revision is `[<tag or branch>@]<algorithm>:<digest>`.
    let digest = |revision: &str| revision.rsplit(':').next().unwrap_or_default().to_owned();
    match source {
        _ if kind == Kind::KUSTOMIZATION => release.applied_revision == revision,
        Kind::OCI_REPOSITORY => digest(&release.attempted_digest) == digest(revision),
        Kind::GIT_REPOSITORY if release.chart.follows_commit => {
            let commit: String = digest(revision).chars().take(COMMIT_DIGITS).collect();
            release.attempted_revision.contains(&format!("+{commit}"))
        }
        // A range of versions, or a git chart that goes by its version, matches any attempt.
        _ => {
            let version = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
            version(&release.chart.version)
                .zip(version(&release.attempted_revision))
                .is_none_or(|(wanted, tried)| wanted.cmp_precedence(&tried).is_eq())
        }
    }
}

/// Why Flux cannot make the chart that the release asks for now, if it cannot.
fn chart_failure(
    chart: &Live,
    release: &FluxStatus,
    source_kind: Kind,
    source: &FluxStatus,
) -> Option<Health> {
    let status = flux_status::of(Kind::HELM_CHART, chart);
    if status.chart != release.chart || status.observed_source_revision != source.artifact_revision
    {
        return None;
    }
    let mut health = by_ready_condition(Kind::HELM_CHART, chart);
    if !health.has_failed() {
        return health.is_in_a_try.then_some(health);
    }
    if source_kind == Kind::HELM_REPOSITORY {
        // Flux says "no chart name found" without saying which name it looked for.
        let Chart { name, version, .. } = &status.chart;
        health.detail = format!("chart {name} {version}: {}", health.detail);
    }
    let request = format!("{}-{}", status.chart.version, chart.generation);
    let has_index = source_kind == Kind::HELM_REPOSITORY && !source.is_static;
    if has_index && source.last_handled_request != request {
        return Some(Health { state: State::Progressing, index_request: Some(request), ..health });
    }
    Some(health)
}
