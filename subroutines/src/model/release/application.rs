//! Argo CD's Application.

use crate::model::argo::status::RESPECT_IGNORED;
use crate::model::flux::{CLAIM_OWNERS, RETAINS_CLAIMS};
use crate::model::health::SyncStage;
use std::any::Any;
use std::sync::Arc;

use serde_json::{Value, json};

use super::installation::{Installation, last_part, renaming_by, text_or};
use super::kind::{Deletion, ReleaseInput, ReleaseKind, ReleaseSpec, ServiceEntry, VersionEdit};
use crate::base::{Digest, is_on, yaml};
use crate::model::argo::project::{self, Destination};
use crate::model::argo::shared::SharedObject;
use crate::model::argo::status::{Application, REFRESH_ANNOTATION, StaleSync, text};
use crate::model::argo::sync_hold;
use crate::model::health::{Health, State};
use crate::model::ocm::{Artifact, USE_A_PIN, USE_VALUES};
use crate::model::technology::Technology;
use crate::object::redact::controller_message;
use crate::object::{
    ControllerRequest, DesiredObject, Kind, Live, OWNER_REFERENCES, Rules, kinds, test_operation,
};

kinds! { APPLICATION = "argoproj.io/v1alpha1" "Application" "applications" true; }

pub(crate) const KIND: ReleaseKind = ReleaseKind {
    kind: Kind::APPLICATION,
    technology: Technology::Argo,
    read_service: |service| Some(Box::new(ArgoSpec::read(service))),
    waits_for_own_kind: false,
    health: |objects| observe(objects.release).health.clone(),
    installation,
    looks_rendered: |application| {
        // A tenant's Application is in the project that has the name of the tenant's namespace.
        let project = &application["spec"]["project"];
        project == project::NAME || *project == application["metadata"]["namespace"]
    },
    storage_key: None,
    order_field: Some(("/metadata/annotations", WAVE_ANNOTATION)),
    is_unseen: |_| false,
    prepare_deletion,
    version: &["/spec/source/targetRevision"],
    finalizers: &[FINALIZER],
    rules: RULES,
    request: |live, replaces_failure| observe(live).stale_sync.as_ref()?.request(replaces_failure),
    retry: |live, _| Application(&live.decode().ok()?).retry_request(),
    apply_again: |live, _| {
        Application(&live.decode().ok().filter(|it| !sync_hold::is_held(it))?).sync_request()
    },
    set_versions: Some(set_versions),
};

const RULES: Rules = Rules {
    status_moves_generation: true,
    // An Application has no `suspend` field. Only the operator's annotation pauses an Application.
    suspend: None,
    // A request to sync is made once, and is never desired state.
    ignored: &[
        &["operation"],
        &["metadata", "annotations", REFRESH_ANNOTATION],
        &["metadata", "annotations", CLAIM_OWNERS],
        &["metadata", "annotations", RETAINS_CLAIMS],
    ],
    exclusive: &[
        &["spec", "sources"],
        &["spec", "source", "chart"],
        &["spec", "source", "path"],
        &["spec", "source", "helm", "valuesObject"],
        OWNER_REFERENCES,
    ],
    yaml_texts: &[&["spec", "source", "helm", "values"]],
    // Each sync stores the Application again, without such fields as `group: ""`.
    drops_empty_texts: true,
    drops_when_off: |field| {
        !matches!(field, [.., "revisionHistoryLimit" | "automated" | "enabled"])
    },
    is_stamped: true,
    reserved: &[
        (&["sources"], USE_A_PIN),
        (&["source", "targetRevision"], USE_A_PIN),
        (&["source", "helm", "values"], USE_VALUES),
        (&["source", "helm", "valuesObject"], USE_VALUES),
        (&["source", "helm", "parameters"], USE_VALUES),
        (&["source", "helm", "fileParameters"], USE_VALUES),
    ],
    spec_keys: "destination ignoreDifferences info project revisionHistoryLimit source sources syncPolicy",
    sensitive: &[
        "/spec/source/helm/values",
        "/spec/source/helm/valuesObject",
        "/spec/source/helm/parameters",
        "/status/operationState/operation/sync/source/helm/values",
        "/status/sync/comparedTo/source/helm/values",
    ],
    public: &["/spec/source/targetRevision"],
    ..Rules::DEFAULT
};

/// Makes Argo CD delete an Application's objects with it.
const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
/// The cluster that Argo CD runs in.
pub(crate) const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
pub(crate) const LOCAL_CLUSTER_NAME: &str = "in-cluster";
const WAVE_ANNOTATION: &str = "argocd.argoproj.io/sync-wave";

pub(crate) struct ArgoSpec {
    pub destination: Destination,
    /// The chart's name in a Helm repository, if the input gives it.
    pub chart: Option<String>,
    /// The chart's name if neither the input nor OCM gives one.
    pub default_chart: String,
    pub path: String,
    /// `None` only until the wave is derived from the dependencies.
    pub wave: Option<i64>,
    pub sync_options: Vec<String>,
    pub ignore_differences: Option<Value>,
    pub skip_crds: bool,
}

impl ArgoSpec {
    fn read(service: &ServiceEntry<'_>) -> Self {
        let node = service.node;
        let default_options = ["CreateNamespace=true", RESPECT_IGNORED];
        let sync_options = node.get("syncOptions").texts();
        Self {
            destination: Destination {
                namespace: service.home.to_owned(),
                server: service.destination_server.to_owned(),
            },
            chart: service.text("chart"),
            default_chart: service.name.to_owned(),
            path: service.git_path(),
            wave: node.get("syncWave").integer(),
            sync_options: sync_options.unwrap_or_else(|| default_options.map(Into::into).into()),
            ignore_differences: node.get("ignoreDifferences").maps(),
            skip_crds: node.get("skipCrds").is_on(),
        }
    }

    /// The AppProject and the sync waves span all Applications, and so need this downcast.
    pub fn of(release: &dyn ReleaseSpec) -> Option<&Self> {
        (release as &dyn Any).downcast_ref()
    }

    pub fn of_mut(release: &mut dyn ReleaseSpec) -> Option<&mut Self> {
        (release as &mut dyn Any).downcast_mut()
    }
}

impl ReleaseSpec for ArgoSpec {
    fn kind(&self) -> &'static ReleaseKind {
        &KIND
    }

    fn render(&self, input: ReleaseInput<'_>) -> DesiredObject {
        let (chart, values) = (input.chart, &input.values);
        let mut source = match chart {
            Artifact::Git { .. } => json!({"path": self.path}),
            Artifact::Helm { chart, .. } => {
                json!({"chart": self.chart.as_ref().or(chart.as_ref()).unwrap_or(&self.default_chart)})
            }
            _ => json!({}),
        };
        point_at(&mut source, chart);
        if self.skip_crds {
            source["helm"]["skipCrds"] = true.into();
        }
        if is_on(values) {
            source["helm"]["values"] = yaml::to_string(values).into();
        }

        let mut spec = json!({
            "project": project::NAME,
            "destination": self.destination,
            "source": source,
            "syncPolicy": {
                "automated": {"prune": true, "selfHeal": true},
                "syncOptions": self.sync_options,
            },
        });
        if let Some(ignored) = &self.ignore_differences {
            spec["ignoreDifferences"] = ignored.clone();
        }
        let metadata = json!({
            "annotations": {WAVE_ANNOTATION: self.wave.unwrap_or_default().to_string()},
            "finalizers": KIND.finalizers,
        });
        input.object(Kind::APPLICATION, metadata, spec)
    }
}

fn installation(application: &Value, _source: &Value) -> Installation {
    // Only other people's Applications have several sources.
    let several = application["spec"]["sources"].as_array().into_iter().flatten();
    let with_chart = several.clone().find(|source| source["chart"].is_string());
    let source = with_chart.or(several.clone().next()).unwrap_or(&application["spec"]["source"]);
    let (chart, repository) = match source["path"].as_str() {
        None => (last_part(source, "/chart"), String::new()),
        Some(_) if text(&source["repoURL"]).starts_with("oci://") => {
            (last_part(source, "/repoURL"), String::new())
        }
        Some(_) => (last_part(source, "/path"), last_part(source, "/repoURL")),
    };
    let cluster_name = text_or(application, "/spec/destination/name", "");
    let mut server = text_or(application, "/spec/destination/server", &cluster_name);
    if server == LOCAL_CLUSTER_NAME {
        server = LOCAL_SERVER.into();
    }
    let renaming = [
        "/helm/namespace",
        "/kustomize/namespace",
        "/kustomize/namePrefix",
        "/kustomize/nameSuffix",
    ];
    Installation {
        name: text_or(source, "/helm/releaseName", text(&application["metadata"]["name"])),
        namespace: text_or(application, "/spec/destination/namespace", "(none)"),
        chart,
        repository,
        is_remote: server != LOCAL_SERVER,
        server,
        renaming: renaming_by(source, &renaming),
        ..Installation::default()
    }
}

fn prepare_deletion(application: &Value, deletion: Deletion) -> Option<ControllerRequest> {
    let found = &application["metadata"]["finalizers"];
    let before = found.as_array().cloned().unwrap_or_default();
    let mut after = before.clone();
    match deletion {
        // Argo CD adds finalizers of its own for a chart's delete hooks.
        Deletion::Orphan => after.retain(|f| !text(f).contains("-finalizer.argocd.argoproj.io")),
        Deletion::Uninstall if before.iter().any(|f| text(f).starts_with(FINALIZER)) => {}
        Deletion::Uninstall => after.push(FINALIZER.into()),
    }
    let path = "/metadata/finalizers";
    (after != before)
        .then(|| ControllerRequest {
            field: "metadata.finalizers".into(),
            operations: vec![
                test_operation(path, found.clone()),
                json!({"op": "add", "path": path, "value": after}),
            ],
        })
        .or_else(|| Application(application).end_of_retries())
}

/// Sets the fields of an Application's `source`, which must be a map, that a chart decides.
fn point_at(source: &mut Value, chart: &Artifact) {
    let (url, revision) = match chart {
        // With the scheme, Argo CD takes the URL for the whole artifact and ignores `chart`.
        Artifact::Helm { url, version, .. } => {
            (url.strip_prefix("oci://").unwrap_or(url).to_owned(), version)
        }
        Artifact::Git { url, revision } => (url.clone(), revision),
        // Argo CD can pull by digest only from an `oci://` URL.
        Artifact::Oci { location, digest: Some(digest), .. } => {
            source["path"] = ".".into();
            (format!("oci://{location}"), digest)
        }
        Artifact::Oci { location, tag, .. } => {
            let (repository, name) = location.rsplit_once('/').unwrap_or_default();
            source["chart"] = name.into();
            (repository.to_owned(), tag)
        }
        Artifact::Image { .. } | Artifact::Nothing => return,
    };
    source["repoURL"] = url.into();
    source["targetRevision"] = revision.as_str().into();
}

fn set_versions(application: &mut Value, edit: &VersionEdit<'_>) -> Result<(), String> {
    let source = &mut application["spec"]["source"];
    // An Application with several sources has no `source`, and is left alone.
    if !source.is_object() {
        return Ok(());
    }
    if let Some(chart) = edit.chart {
        point_at(source, chart);
    }
    // Argo CD ignores `values` beside `valuesObject`.
    if let Some(values) = source.pointer_mut("/helm/valuesObject").filter(|v| v.is_object()) {
        return edit.inject_images(values);
    }
    // Values that cannot be read must not be replaced.
    let Ok(before) = yaml::parse(text(&source["helm"]["values"])) else { return Ok(()) };
    let mut values = before.clone();
    edit.inject_images(&mut values)?;
    if values != before {
        source["helm"]["values"] = yaml::to_string(&values).into();
    }
    Ok(())
}

/// What one version of a live Application says.
pub(crate) struct ObservedApplication {
    pub health: Health,
    /// Whether Argo CD has applied the current spec, healthy or not.
    pub is_synced: bool,
    pub stale_sync: Option<StaleSync>,
    /// The objects of the current spec that another Application has, unless the user allows that.
    pub shared_objects: Vec<SharedObject>,
}

pub(crate) fn observe(live: &Live) -> Arc<ObservedApplication> {
    live.memo(|| {
        let object = Kind::APPLICATION.at(&live.key);
        match live.decode::<Value>() {
            Ok(value) => {
                let attempt = Digest::of_parts([&live.uid, &value["spec"]["source"].to_string()]);
                let application = Application(&value);
                let shared_objects = SharedObject::all_of(&application);
                let ready = Health::ready(object, attempt);
                ObservedApplication {
                    health: match shared_objects.first() {
                        // The operator either lets the Application take the object, or reports the contest.
                        Some(shared) if sync_hold::is_held(&value) => {
                            ready.awaiting_takeover(&shared.to_string())
                        }
                        Some(shared) => ready.with(State::Progressing, &shared.to_string(), ""),
                        None => health(&application, ready),
                    },
                    shared_objects,
                    is_synced: application.is_compared()
                        && (application.sync_status_of_the_chart() == "Synced"
                            || application.is_self_healing()),
                    stale_sync: application.stale_sync(),
                }
            }
            Err(why) => {
                let health = Health::ready(object, Digest::of(&live.uid));
                let health = health.with(State::Failed, "the object cannot be read", &why);
                ObservedApplication {
                    health,
                    is_synced: false,
                    stale_sync: None,
                    shared_objects: Vec::new(),
                }
            }
        }
    })
}

fn health(application: &Application<'_>, ready: Health) -> Health {
    let object = application.0;
    let (status, namespace) = (&object["status"], ready.object.key.namespace().to_owned());
    let with = |state, reason: &str, message: &Value| {
        ready.clone().with(state, reason, &controller_message(text(message), &RULES, object))
    };
    // These errors end the comparison before it begins, so the check cannot wait for `comparedTo`.
    if let Some(error) =
        application.condition(&["InvalidSpecError", "UnknownError", "DeletionError"])
    {
        return with(State::Failed, text(&error["type"]), &error["message"]);
    }
    if application.sync_status().is_empty() {
        let hint = format!(
            "not seen by Argo CD; if this lasts, add {namespace} to Argo CD's --application-namespaces"
        );
        return ready.with(State::Progressing, &hint, "");
    }
    if !application.is_compared() {
        return ready.not_reconciled();
    }

    let (operation, health) = (application.operation(), text(&status["health"]["status"]));
    let phase = if application.is_operation_current() { text(&operation["phase"]) } else { "" };
    if let Some(error) = application.condition(&["ComparisonError"]) {
        // What was synced keeps running while the registry cannot be reached.
        let is_healthy = health == "Healthy";
        let state = if is_healthy && phase == "Succeeded" { State::Ready } else { State::Failed };
        let health = with(state, "ComparisonError", &error["message"]);
        return Health { may_stay_ready: is_healthy && phase.is_empty(), ..health };
    }
    if sync_hold::is_held(object) {
        return ready.awaiting_takeover("the objects of the chart are yet to be checked");
    }
    match phase {
        "Failed" | "Error" if object["operation"].is_null() => {
            return with(State::Stalled, "SyncFailed", &operation["message"]);
        }
        // Between two tries the operation has a finishing time, and the message is the error.
        "Running" if application.has_retried() => {
            let failed = with(State::Failed, "SyncFailed", &operation["message"]);
            return Health { is_in_a_try: operation["finishedAt"].is_null(), ..failed };
        }
        _ => {}
    }
    if let Some(error) = application.current_sync_error() {
        return with(State::Failed, "SyncError", &error["message"]);
    }

    let summary = format!("{}, {health}", application.sync_status());
    let in_stage = |sync_stage, health| Health { sync_stage, ..health };
    match (application.sync_status_of_the_chart(), health) {
        ("OutOfSync", "Healthy")
            if application.is_self_healing() && application.is_first_self_heal() =>
        {
            let syncing =
                in_stage(SyncStage::Syncing, ready.with(State::Progressing, "syncing", ""));
            Health { may_stay_ready: true, ..syncing }
        }
        // Some objects differ for good, such as a CRD with a field that the server drops.
        ("OutOfSync", "Healthy") if application.is_self_healing() => ready.with(
            State::Ready,
            "OutOfSync",
            "some objects still differ after a sync; see `ignoreDifferences`",
        ),
        ("OutOfSync", "Degraded") if application.is_self_healing() => {
            in_stage(SyncStage::Synced, with(State::Failed, &summary, &status["health"]["message"]))
        }
        _ if !object["operation"].is_null() => {
            in_stage(SyncStage::Syncing, ready.with(State::Progressing, "syncing", ""))
        }
        ("Synced", "Healthy") if application.stale_sync().is_some() => {
            ready.with(State::Progressing, "the last sync has failed, and another is due", "")
        }
        ("Synced", "Healthy") => ready,
        ("Synced", "Degraded") => {
            in_stage(SyncStage::Synced, with(State::Failed, &summary, &status["health"]["message"]))
        }
        ("Synced", _) if application.stale_sync().is_none() => {
            in_stage(SyncStage::Synced, ready.with(State::Progressing, &summary, ""))
        }
        _ => in_stage(SyncStage::Syncing, ready.with(State::Progressing, &summary, "")),
    }
}
