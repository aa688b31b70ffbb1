//! Flux's HelmRelease.

use semver::Version;
use serde_json::{Value, json};

use super::installation::{Installation, kubeconfig_of, last_part, text_or};
use super::kind::{
    ReleaseInput, ReleaseKind, ReleaseSpec, ServiceEntry, VersionEdit, is_unseen_by_flux,
    prepare_flux_deletion,
};
use crate::base::{NAMESPACE, is_on};
use crate::model::flux;
use crate::model::flux::health::{Attempt, Judge, failed, not_picked_up, with_ready_condition};
use crate::model::flux::{FOR_EVER, IN_PLACE};
use crate::model::health::{Health, State};
use crate::model::ocm::{Artifact, USE_A_PIN, USE_VALUES};
use crate::model::technology::Technology;
use crate::object::{DesiredObject, Kind, OWNER_REFERENCES, Rules, WriteMethod, kinds};

kinds! { HELM_RELEASE = "helm.toolkit.fluxcd.io/v2" "HelmRelease" "helmreleases" true; }

pub(crate) const KIND: ReleaseKind = ReleaseKind {
    kind: Kind::HELM_RELEASE,
    technology: Technology::Flux,
    read_service: |service| Some(Box::new(HelmSpec::read(service))),
    waits_for_own_kind: true,
    health: |objects| {
        flux::health::release_health(objects, &Judge { rules: &RULES, has_tried, health })
    },
    installation,
    looks_rendered: |release| release["spec"]["releaseName"] == release["metadata"]["name"],
    storage_key: Some("storageNamespace"),
    order_field: Some(("/spec", "dependsOn")),
    is_unseen: is_unseen_by_flux,
    prepare_deletion: prepare_flux_deletion,
    version: &["/spec/chart/spec/version"],
    finalizers: &[],
    rules: RULES,
    request: |_, _| None,
    retry: flux::retry_request,
    apply_again: flux::force_request,
    set_versions: Some(set_versions),
};

const RULES: Rules = Rules {
    // An apply turns an emptied map in `values` into null, which means something else to Helm.
    write: WriteMethod::JsonPatch,
    suspend: Some("suspend"),
    exclusive: &[&["spec", "chart"], &["spec", "chartRef"], OWNER_REFERENCES],
    verbatim: Some(&["spec", "values"]),
    is_default: |field, value| match field {
        ["spec", "values"] => !is_on(value),
        ["spec", "chart", "spec", "version"] => value == "*",
        _ => false,
    },
    reserved: &[
        (&["values"], USE_VALUES),
        (&["chartRef"], USE_A_PIN),
        (&["chart", "spec", "version"], USE_A_PIN),
        (&["chart", "spec", "sourceRef"], USE_A_PIN),
    ],
    spec_keys: "chart chartRef commonMetadata dependsOn driftDetection healthCheckExprs install \
        interval kubeConfig maxHistory persistentClient postRenderers releaseName rollback \
        serviceAccountName storageNamespace suspend targetNamespace test timeout uninstall upgrade \
        values valuesFrom waitStrategy",
    inner_keys: &[
        (
            "install",
            "crds createNamespace disableHooks disableTakeOwnership disableWait remediation replace \
            strategy timeout",
        ),
        (
            "upgrade",
            "chartNameChangeStrategy cleanupOnFail crds disableHooks disableWait force remediation \
            strategy timeout",
        ),
        ("driftDetection", "ignore mode"),
    ],
    sensitive: &["/spec/values", "/spec/postRenderers"],
    public: &["/spec/targetNamespace", "/status/lastAttemptedRevision"],
    ..flux::RULES
};

/// Flux appends this much of a commit to the chart's version.
const COMMIT_DIGITS: usize = 12;

pub(crate) struct HelmSpec {
    pub interval: String,
    pub timeout: String,
    pub target_namespace: String,
    /// The chart's name in a Helm repository, if the input gives it.
    pub chart: Option<String>,
    pub path: String,
    pub create_namespace: bool,
    pub install_retries: i64,
    pub upgrade_retries: i64,
    pub post_renderers: Option<Value>,
    pub suspend: bool,
}

impl Default for HelmSpec {
    fn default() -> Self {
        Self {
            interval: "1m".into(),
            timeout: "15m".into(),
            target_namespace: String::new(),
            chart: None,
            path: String::new(),
            create_namespace: false,
            install_retries: FOR_EVER,
            upgrade_retries: 3,
            post_renderers: None,
            suspend: false,
        }
    }
}

impl HelmSpec {
    fn read(service: &ServiceEntry<'_>) -> Self {
        let (node, defaults) = (service.node, Self::default());
        let retries = |action| node.get(action).get("remediation").get("retries").integer();
        let target_namespace = node.get("targetNamespace").checked(NAMESPACE);
        Self {
            timeout: service.timeout.map_or(defaults.timeout, str::to_owned),
            target_namespace: target_namespace.unwrap_or_else(|| service.home.to_owned()),
            chart: service.text("chart"),
            path: service.git_path(),
            install_retries: retries("install").unwrap_or(defaults.install_retries),
            upgrade_retries: retries("upgrade").unwrap_or(defaults.upgrade_retries),
            post_renderers: node.get("postRenderers").maps(),
            suspend: node.get("suspend").is_on(),
            ..defaults
        }
    }
}

impl ReleaseSpec for HelmSpec {
    fn kind(&self) -> &'static ReleaseKind {
        &KIND
    }

    fn render(&self, mut input: ReleaseInput<'_>) -> DesiredObject {
        let (namespace, name) = (input.key.namespace(), input.key.name());
        let mut spec = json!({
            "releaseName": name,
            "interval": self.interval,
            "timeout": self.timeout,
            "targetNamespace": self.target_namespace,
            "install": {"remediation": {"retries": self.install_retries}},
            "upgrade": {"remediation": {"retries": self.upgrade_retries}},
        });
        let template = |chart: &str, source: Kind, strategy: &str| {
            json!({"spec": {
                "chart": chart,
                "reconcileStrategy": strategy,
                "sourceRef": {"kind": source.name(), "name": name},
            }})
        };
        match input.chart {
            Artifact::Helm { version, chart, .. } => {
                let chart = self.chart.as_deref().or(chart.as_deref()).unwrap_or(name);
                spec["chart"] = template(chart, Kind::HELM_REPOSITORY, "ChartVersion");
                spec["chart"]["spec"]["version"] = version.as_str().into();
            }
            // With `ChartVersion`, Flux ignores a commit that leaves the version in Chart.yaml.
            Artifact::Git { .. } => {
                spec["chart"] = template(&self.path, Kind::GIT_REPOSITORY, "Revision")
            }
            _ => {
                let kind = Kind::OCI_REPOSITORY.name();
                spec["chartRef"] = json!({"kind": kind, "name": name, "namespace": namespace});
            }
        }

        if self.create_namespace {
            spec["install"]["createNamespace"] = true.into();
        }
        if let Some(dependencies) = &input.depends_on {
            spec["dependsOn"] = json!(dependencies);
        }
        if let Some(post_renderers) = &self.post_renderers {
            spec["postRenderers"] = post_renderers.clone();
        }
        if self.suspend || input.unsuspend {
            spec["suspend"] = (!input.unsuspend).into();
        }
        // `values: null` would move the generation at every write.
        if is_on(&input.values) {
            spec["values"] = input.values.take();
        }
        input.flux_object(Kind::HELM_RELEASE, spec)
    }

    fn is_suspended(&self) -> bool {
        self.suspend
    }
}

fn installation(release: &Value, source: &Value) -> Installation {
    let home = text_or(release, "/metadata/namespace", "");
    let name = text_or(release, "/metadata/name", "");
    let default_name = match text_or(release, "/spec/targetNamespace", "").as_str() {
        "" => name,
        target => format!("{target}-{name}"),
    };
    let chart = match source["kind"].as_str() {
        _ if release["spec"]["chart"].is_object() => last_part(release, "/spec/chart/spec/chart"),
        Some(_) => last_part(source, "/spec/url"),
        None => text_or(release, "/status/history/0/chartName", ""),
    };
    let is_from_git = source["kind"] == Kind::GIT_REPOSITORY.name();
    Installation {
        name: text_or(release, "/spec/releaseName", &default_name),
        namespace: text_or(release, "/spec/targetNamespace", &home),
        chart,
        repository: if is_from_git { last_part(source, "/spec/url") } else { String::new() },
        storage_namespace: text_or(release, "/spec/storageNamespace", &home),
        server: String::new(),
        is_remote: release["spec"]["kubeConfig"].is_object(),
        kubeconfig: kubeconfig_of(release),
        renaming: String::new(),
        swaps_charts_in_place: release["spec"]["upgrade"]["chartNameChangeStrategy"] == IN_PLACE,
    }
}

fn health(ready: Health, attempt: &Attempt<'_>) -> Health {
    let (status, health) = (attempt.release, health_of_the_helm_action(ready, attempt));
    let is_ready = health.state == State::Ready;
    // An action may fail for lack of the objects that were left out.
    if (is_ready && status.takeover.is_some()) || (health.has_failed() && status.has_passed_check) {
        return health.awaiting_takeover("Helm takes over the objects that exist");
    }
    // The operator's next write would make Flux look at the release again.
    if is_ready && status.first_install.is_being_retried {
        return health.with(State::Progressing, "the retries of the install are ending", "");
    }
    health
}

fn health_of_the_helm_action(health: Health, attempt: &Attempt<'_>) -> Health {
    let status = attempt.release;
    let is_this_attempt = has_tried(attempt) && status.attempted_this_generation;
    let is_ready = status.ready.as_ref().is_some_and(|ready| ready.holds == Some(true));
    let health = Health { busy_for: status.action_time.filter(|_| !is_this_attempt), ..health };
    let not_ready = status.ready.as_ref().filter(|ready| ready.holds == Some(false));
    if let Some(cause) = not_ready.filter(|_| status.is_chart_unloadable) {
        return failed(health, status, cause);
    }
    if status.refusal.is_some() {
        // The operator either lets the release take the object, or reports the contest.
        return health.with(State::Progressing, "some objects of the chart exist already", "");
    }
    match &status.helm_failure {
        // The operator has only changed how Flux tries again.
        Some(cause) if has_tried(attempt) && status.first_install.repeats_failure && !is_ready => {
            failed(health, status, cause)
        }
        // Between two tries `Ready` is Unknown, or tells of the remediation.
        Some(cause) if is_this_attempt && status.has_counted_failures && !is_ready => {
            Health { is_own_failure: true, ..failed(health, status, cause) }
        }
        _ if !is_this_attempt && (is_ready || status.ready_repeats_helm) => not_picked_up(health),
        // Flux has undone an earlier failure, and goes on saying so until it has tested the release again.
        None if !status.is_stalled
            && not_ready.is_some_and(|ready| ready.reason == "RollbackSucceeded") =>
        {
            not_picked_up(health)
        }
        // The cases above cover every retry, so this is the first try.
        _ => Health { is_in_a_try: false, ..with_ready_condition(health, status) },
    }
}

fn has_tried(&Attempt { release, source_kind, source_revision }: &Attempt<'_>) -> bool {
    let digest = |revision: &str| revision.rsplit(':').next().unwrap_or_default().to_owned();
    match source_kind {
        Kind::OCI_REPOSITORY => digest(&release.attempted_digest) == digest(source_revision),
        Kind::GIT_REPOSITORY if release.chart.follows_commit => {
            let commit: String = digest(source_revision).chars().take(COMMIT_DIGITS).collect();
            release.attempted_revision.contains(&format!("+{commit}"))
        }
        // A range of versions, or a git chart that goes by its version, matches any attempt.
        _ => {
            let version = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
            version(&release.chart.version)
                .zip(version(&release.attempted_revision))
                .is_none_or(|(desired, tried)| desired.cmp_precedence(&tried).is_eq())
        }
    }
}

fn set_versions(release: &mut Value, edit: &VersionEdit<'_>) -> Result<(), String> {
    let spec = &mut release["spec"];
    let mut values = spec["values"].clone();
    edit.inject_images(&mut values)?;
    if values.is_object() {
        spec["values"] = values;
    }
    if let Some(Artifact::Helm { version, .. }) = edit.chart
        && let Some(template) = spec.pointer_mut("/chart/spec")
    {
        template["version"] = version.as_str().into();
    }
    if edit.unsuspend {
        spec["suspend"] = false.into();
    }
    Ok(())
}
