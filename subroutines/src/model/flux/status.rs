//! The parts of a Flux object that tell its health, read once for each version of the object.

use crate::base::duration;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::first_install::{FAILED_INSTALL, FirstInstall, HelmVersion};
use super::takeover::{RefusedObject, Stage, Takeover};
use super::{AWAITING_CHART, REQUESTED_AT, RESET_AT, SOURCE_KINDS};
use crate::object::redact::controller_message;
use crate::object::{Key, Kind, Live, ObjectRef, ObservedCondition, Rules};

const DOWNLOAD_ERRORS: [&str; 3] = ["failed to download", "giving up after", "failed to copy"];
/// What Flux gives a Helm action without `spec.timeout`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// What a source, HelmChart, HelmRelease or Kustomization says. Absent texts are empty.
#[derive(Default)]
pub(crate) struct FluxStatus {
    /// Why the object cannot be decoded.
    pub unreadable: Option<String>,
    pub is_suspended: bool,
    /// The operator has suspended the release until its new chart is there.
    pub awaits_chart: bool,
    /// Someone has asked for another try, which has not ended yet.
    pub is_retry_pending: bool,
    /// A HelmRepository of type `oci`, which Flux never reconciles.
    pub is_static: bool,
    pub source: Option<ObjectRef>,
    pub helm_chart: Option<ObjectRef>,
    /// The chart that a HelmChart names, or that a HelmRelease asks for.
    pub chart: Chart,

    /// Whether `status.observedGeneration` is the generation. Flux updates the field only after succeeding or
    /// giving up.
    pub is_observed: bool,
    /// The `Ready` condition, if it is about the current generation.
    pub ready: Option<FluxCondition>,
    /// What Helm failed with. `Ready` describes the remediation that followed.
    pub helm_failure: Option<FluxCondition>,
    pub is_stalled: bool,
    /// Flux got as far as an attempt, and the attempt has failed.
    pub will_retry: bool,
    /// Flux has the chart's archive, and Helm refuses to load it.
    pub is_chart_unloadable: bool,
    /// Flux is in the middle of a Helm action, for whichever generation. With its remediation, the action may
    /// take this long.
    pub action_time: Option<Duration>,
    /// `Ready` is True at some generation. Suspending moves the generation.
    pub was_ready: bool,
    /// `Ready` only repeats the outcome of a Helm action, which may be of an earlier chart.
    pub ready_repeats_helm: bool,

    pub artifact_revision: String,
    pub observed_source_revision: String,
    pub last_handled_request: String,
    pub attempted_this_generation: bool,
    pub attempted_revision: String,
    pub attempted_digest: String,
    pub applied_revision: String,
    /// Flux resets its counts when the chart or the values change.
    pub has_counted_failures: bool,

    pub first_install: FirstInstall,
    /// An object of the chart that Helm has refused, because the object exists already.
    pub refusal: Option<RefusedObject>,
    pub takeover: Option<Takeover>,
    /// Helm has made a release version of this chart and these values since it last refused an object, so its ownership check has passed.
    pub has_passed_check: bool,
    /// The number of Helm's latest release version, or 0.
    pub latest_version: i64,
    /// The namespace and name of the Helm release that Flux has last worked on.
    pub helm_release: Option<Key>,
    pub storage_namespace: String,
}

pub(crate) struct FluxCondition {
    /// `None` if the condition's status is Unknown.
    pub holds: Option<bool>,
    pub reason: String,
    /// The message is kept only when the condition is False.
    pub message: String,
}

#[derive(Default, PartialEq)]
pub(crate) struct Chart {
    pub name: String,
    pub version: String,
    /// `reconcileStrategy: Revision`, with which the commit becomes part of the version.
    pub follows_commit: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct FluxObject<S> {
    spec: S,
    status: RawStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct RawSpec {
    suspend: bool,
    #[serde(rename = "type")]
    type_: String,
    chart: ChartTemplate,
    chart_ref: Option<SourceRef>,
    source_ref: Option<SourceRef>,
    release_name: Option<String>,
    target_namespace: Option<String>,
    test: RawTest,
    timeout: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct RawTest {
    enable: bool,
    ignore_failures: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ChartTemplate {
    spec: ChartSpec,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ChartSpec {
    chart: String,
    version: String,
    reconcile_strategy: String,
    source_ref: Option<SourceRef>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct SourceRef {
    kind: String,
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct RawStatus {
    observed_generation: Option<i64>,
    conditions: Vec<ObservedCondition>,
    artifact: RawArtifact,
    helm_chart: String,
    observed_source_artifact_revision: String,
    last_handled_reconcile_at: String,
    last_attempted_generation: Option<i64>,
    last_attempted_config_digest: String,
    last_attempted_revision: String,
    last_attempted_revision_digest: String,
    last_applied_revision: String,
    install_failures: i64,
    upgrade_failures: i64,
    history: Vec<HelmVersion>,
    storage_namespace: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RawArtifact {
    revision: String,
}

/// `rules` are those of `kind`, and tell what a message must not quote.
pub(crate) fn of(kind: Kind, rules: &Rules, live: &Live) -> Arc<FluxStatus> {
    live.memo(|| {
        let decoded = if kind == Kind::HELM_CHART {
            live.decode().map(|FluxObject { spec, status }| {
                (RawSpec { chart: ChartTemplate { spec }, ..RawSpec::default() }, status)
            })
        } else {
            live.decode().map(|FluxObject { spec, status }| (spec, status))
        };
        match decoded {
            Ok((spec, status)) => read(live, rules, spec, status),
            Err(why) => FluxStatus { unreadable: Some(why), ..FluxStatus::default() },
        }
    })
}

fn read(live: &Live, rules: &Rules, spec: RawSpec, status: RawStatus) -> FluxStatus {
    let any = |type_: &str| status.conditions.iter().find(|c| c.type_ == type_);
    let current = |type_: &str| {
        any(type_).filter(|condition| {
            condition.observed_generation.or(status.observed_generation) == Some(live.generation)
        })
    };
    let helm_failures = ["Released", "TestSuccess"].into_iter().filter_map(any);
    let helm_failures = helm_failures.filter(|outcome| outcome.status == "False");
    let current_failure = helm_failures.clone().find(|failure| current(&failure.type_).is_some());
    let before_retry = Some(live.generation - 1)
        .filter(|generation| live.annotation(FAILED_INSTALL) == Some(&generation.to_string()));
    let helm_failure = current_failure.or_else(|| {
        helm_failures
            .clone()
            .find(|failure| before_retry.is_some() && failure.observed_generation == before_retry)
    });
    let tests_count = spec.test.enable && !spec.test.ignore_failures;
    let first_install = FirstInstall {
        has_run: status.history.iter().any(|version| version.has_run(tests_count)),
        has_failed: status.history.iter().any(|version| version.has_failed(tests_count)),
        is_being_retried: live.annotation(FAILED_INSTALL).is_some(),
        repeats_failure: before_retry.is_some() && helm_failure.is_some(),
    };
    let refusal = current_failure.and_then(|failure| {
        let namespace = spec.target_namespace.as_deref().unwrap_or(live.key.namespace());
        let name = spec.release_name.as_deref().unwrap_or(live.key.name());
        RefusedObject::in_message(&failure.message, &Key::new(namespace, name))
    });
    let mut helm_outcomes = ["Released", "TestSuccess", "Remediated"].into_iter().filter_map(any);
    let ready_repeats_helm =
        any("Ready").is_some_and(|ready| helm_outcomes.any(|c| c.reason == ready.reason));

    let takeover = Takeover::of(live);
    let latest_version = status.history.first().map_or(0, |latest| latest.version);
    let is_of_this_attempt = |latest: &HelmVersion| {
        latest.config_digest == status.last_attempted_config_digest
            && latest.chart_version == status.last_attempted_revision
    };
    let has_passed_check = status.history.first().is_some_and(is_of_this_attempt)
        && matches!(takeover, Some(Takeover { stage: Stage::CheckingAfter(known), .. }) if latest_version > known);
    let ChartSpec { chart, version, reconcile_strategy, source_ref } = spec.chart.spec;
    let source = spec.chart_ref.or(source_ref).or(spec.source_ref);
    let helm_chart = status.helm_chart.split_once('/');
    FluxStatus {
        unreadable: None,
        is_suspended: spec.suspend,
        awaits_chart: live.annotation(AWAITING_CHART).is_some(),
        is_retry_pending: live.annotation(RESET_AT).is_some_and(|token| {
            live.annotation(REQUESTED_AT) == Some(token)
                && status.last_handled_reconcile_at != token
        }),
        is_static: spec.type_ == "oci",
        source: source.and_then(|source| source.resolve(live.key.namespace())),
        helm_chart: helm_chart.map(|(ns, name)| ObjectRef::new(Kind::HELM_CHART, ns, name)),
        chart: Chart { name: chart, version, follows_commit: reconcile_strategy == "Revision" },
        is_observed: status.observed_generation == Some(live.generation),
        ready: current("Ready").map(|ready| FluxCondition::new(ready, rules, live)),
        helm_failure: helm_failure.map(|failure| {
            let mut failure = FluxCondition::new(failure, rules, live);
            // Flux retries a failed install as an upgrade.
            if failure.reason == "UpgradeFailed" && live.annotation(FAILED_INSTALL).is_some() {
                failure.reason = "InstallFailed".into();
            }
            failure
        }),
        is_stalled: current("Stalled").is_some_and(|c| c.status == "True"),
        will_retry: current("Reconciling").is_some_and(|c| c.reason == "ProgressingWithRetry"),
        // Flux gives the same reason for an archive that is not there yet.
        is_chart_unloadable: current("Ready").is_some_and(|ready| {
            ready.message.starts_with("Could not load chart")
                && !DOWNLOAD_ERRORS.iter().any(|words| ready.message.contains(words))
        }),
        action_time: any("Reconciling")
            .filter(|c| c.status == "True" && c.reason == "Progressing")
            .map(|_| duration::parse(&spec.timeout).unwrap_or(DEFAULT_TIMEOUT).saturating_mul(2)),
        was_ready: any("Ready").is_some_and(|c| c.status == "True"),
        ready_repeats_helm,
        artifact_revision: status.artifact.revision,
        observed_source_revision: status.observed_source_artifact_revision,
        last_handled_request: status.last_handled_reconcile_at,
        attempted_this_generation: status.last_attempted_generation == Some(live.generation),
        attempted_revision: status.last_attempted_revision,
        attempted_digest: status.last_attempted_revision_digest,
        applied_revision: status.last_applied_revision,
        has_counted_failures: status.install_failures > 0 || status.upgrade_failures > 0,
        first_install,
        refusal,
        has_passed_check,
        takeover,
        latest_version,
        storage_namespace: status.storage_namespace,
        helm_release: status
            .history
            .first()
            .map(|latest| Key::new(&latest.namespace, &latest.name)),
    }
}

impl FluxCondition {
    fn new(condition: &ObservedCondition, rules: &Rules, object: &Live) -> Self {
        let holds = match condition.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        };
        let mut message = String::new();
        // Without the object's values, nothing tells what in the message is secret.
        if holds == Some(false)
            && let Ok(object) = object.decode()
        {
            message = controller_message(&condition.message, rules, &object);
        }
        Self { holds, reason: condition.reason.clone(), message }
    }
}

impl SourceRef {
    fn resolve(self, own_namespace: &str) -> Option<ObjectRef> {
        let kind = SOURCE_KINDS.into_iter().find(|kind| kind.name() == self.kind)?;
        Some(ObjectRef::new(kind, self.namespace.as_deref().unwrap_or(own_namespace), &self.name))
    }
}
