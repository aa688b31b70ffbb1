//! The operator's own Module, as a component of a platform.

use platform_mesh_api::Reason;
use serde_json::{Value, json};

use super::installation::{Installation, text_or};
use super::kind::{Deletion, ReleaseInput, ReleaseKind, ReleaseSpec};
use crate::model::flux;
use crate::model::flux::health::{Attempt, Judge, failed};
use crate::model::health::{Health, State};
use crate::model::ocm::{Artifact, USE_A_PIN};
use crate::model::technology::Technology;
use crate::object::{ControllerRequest, DesiredObject, Kind, Rules, WriteMethod};

pub(crate) const KIND: ReleaseKind = ReleaseKind {
    kind: Kind::MODULE,
    // Flux fetches a Module's source, also for a platform that Argo CD delivers.
    technology: Technology::Flux,
    read_service: |_| None,
    waits_for_own_kind: false,
    health: |objects| {
        flux::health::release_health(objects, &Judge { rules: &RULES, has_tried, health })
    },
    // The name and the namespace locate the state. Another path or source only makes another plan.
    installation: |module, _| Installation {
        name: text_or(module, "/metadata/name", ""),
        namespace: text_or(module, "/metadata/namespace", ""),
        ..Installation::default()
    },
    looks_rendered: |body| body["spec"]["sourceRef"]["name"] == body["metadata"]["name"],
    storage_key: None,
    order_field: None,
    is_unseen: |_| false,
    prepare_deletion,
    version: &[],
    finalizers: &[],
    rules: RULES,
    request: |_, _| None,
    retry: flux::retry_request,
    apply_again: |_, _| None,
    set_versions: None,
};

const RULES: Rules = Rules {
    write: WriteMethod::JsonPatch,
    verbatim: Some(&["spec", "variables"]),
    reserved: &[
        (&["sourceRef"], USE_A_PIN),
        (&["deletionPolicy"], "set the module's own `deletionPolicy`"),
    ],
    spec_keys: "approval backendConfigFrom copyOutputsTo deletionPolicy driftInterval envFrom path runner \
        serviceAccountName sourceRef stateBackend suspend timeout varFiles variables variablesFrom \
        workspace",
    sensitive: &["/spec/variables"],
    public: &["/status/lastAttemptedRevision"],
    ..flux::RULES
};

/// The Module's spec, all but its source.
pub(crate) struct ModuleRelease(pub Value);

impl ReleaseSpec for ModuleRelease {
    fn kind(&self) -> &'static ReleaseKind {
        &KIND
    }

    fn render(&self, input: ReleaseInput<'_>) -> DesiredObject {
        let source = match input.chart {
            Artifact::Git { .. } => Kind::GIT_REPOSITORY,
            _ => Kind::OCI_REPOSITORY,
        };
        let mut spec = self.0.clone();
        spec["sourceRef"] = json!({"kind": source.name(), "name": input.key.name()});
        input.object(Kind::MODULE, json!({}), spec)
    }

    /// Without `layerSelector`, Flux unpacks the first layer, as for an artifact of `flux push`.
    fn source(&self, for_a_chart: DesiredObject) -> DesiredObject {
        for_a_chart.with_field("/spec", "layerSelector", None)
    }

    fn is_suspended(&self) -> bool {
        self.0["suspend"] == true
    }
}

/// The request never makes a Module destroy what the Module's own spec would keep.
fn prepare_deletion(module: &Value, deletion: Deletion) -> Option<ControllerRequest> {
    let (key, value) = match deletion {
        _ if module["spec"]["deletionPolicy"] != "Delete" => return None,
        Deletion::Orphan => ("deletionPolicy", json!("Orphan")),
        Deletion::Uninstall if module["spec"]["suspend"] == true => ("suspend", json!(false)),
        Deletion::Uninstall => return None,
    };
    let operation = json!({"op": "add", "path": format!("/spec/{key}"), "value": value});
    Some(ControllerRequest { field: format!("spec.{key}"), operations: vec![operation] })
}

fn health(health: Health, attempt: &Attempt<'_>) -> Health {
    let status = attempt.release;
    let Some(ready) = &status.ready else { return health.not_reconciled() };
    let is = |reason: Reason| ready.reason == reason.as_str();
    // A stall blocks every run, so it applies to this revision without an attempt.
    let is_current = status.attempted_revision == attempt.source_revision || status.is_stalled;
    match ready.holds {
        Some(true) if has_tried(attempt) => health,
        Some(false) if is(Reason::Stopped) => health.with(State::Progressing, &ready.message, ""),
        Some(false) if is_current && is(Reason::AwaitingApproval) => {
            health.with(State::AwaitingApproval, &ready.message, "")
        }
        Some(false) if is_current => failed(health, status, ready),
        _ => health.with(State::Progressing, "the new revision is not planned yet", ""),
    }
}

fn has_tried(attempt: &Attempt<'_>) -> bool {
    attempt.release.applied_revision == attempt.source_revision
}
