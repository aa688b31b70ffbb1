//! The Job of a run, and how far it is.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ContainerState, Pod};
use platform_mesh_api::MODULE_LABEL;
use serde_json::json;

use super::{DesiredModule, ModuleObjects};
use crate::base::clipped;
use crate::object::{DesiredObject, Kind, Live};
use crate::settings::ModuleSettings;

const COMPONENT: (&str, &str) = ("app.kubernetes.io/component", "module-runner");

/// After SIGTERM, OpenTofu lets what it has begun finish, and then saves the state.
const GRACE_SECONDS: u32 = 600;
/// How long a finished Job is kept, so that someone can read the log of a run that has just failed.
const KEPT_SECONDS: u32 = 900;

/// The Pod meets the Pod Security Standard `restricted`.
pub(crate) fn job(desired: &DesiredModule, name: &str, settings: &ModuleSettings) -> DesiredObject {
    let labels = json!({MODULE_LABEL: desired.key.name(), COMPONENT.0: COMPONENT.1});
    let mut pod_labels = labels.clone();
    // A sidecar would keep the Job from ending.
    pod_labels["sidecar.istio.io/inject"] = "false".into();
    let container = json!({
        "name": "runner",
        "image": settings.runner_image,
        "command": ["platform-mesh-operator", "run-module", desired.key.namespace(), name],
        "resources": settings.runner_resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "work", "mountPath": "/tmp"}],
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let pod = json!({
        "serviceAccountName": desired.service_account,
        "automountServiceAccountToken": true,
        "enableServiceLinks": false,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "work", "emptyDir": {}}],
    });
    let annotations = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
    });
    let spec = json!({
        // The operator decides what follows a failure.
        "backoffLimit": 0,
        "activeDeadlineSeconds": desired.timeout.as_secs(),
        "ttlSecondsAfterFinished": KEPT_SECONDS,
        "template": {"metadata": {"labels": pod_labels, "annotations": annotations}, "spec": pod},
    });
    // The Job has no owner, so that deleting the Module kills no apply.
    let target = ModuleObjects(&desired.key).named(Kind::JOB, name);
    DesiredObject::new(target, json!({"metadata": {"labels": labels}, "spec": spec}))
}

/// The label selector for the Pods of all runs.
pub(crate) fn runner_pods() -> String {
    format!("{}={}", COMPONENT.0, COMPONENT.1)
}

/// The reason with which a Job has ended, if it has.
pub(crate) struct JobEnd(Option<String>);

impl JobEnd {
    pub fn of(job: &Live) -> Self {
        let status = job.status(&job.key).unwrap_or_default();
        let end = ["Failed", "Complete"].into_iter().find(|type_| status.is_true(type_));
        Self(end.and_then(|type_| status.condition(type_)).map(|c| c.reason.clone()))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum JobProgress {
    /// The Job has not ended. The text names a lasting reason why its Pod does not start, if there is one.
    Running(Option<String>),
    /// No Pod of the Job runs, and none will. The text is the cause.
    Ended(String),
}

impl JobProgress {
    /// `job` is `None` if the Job does not exist. `pods` may include the Pods of other Jobs.
    pub fn of(name: &str, job: Option<&JobEnd>, pods: &[Arc<Live>]) -> Self {
        let own = pods.iter().filter(|p| p.label("batch.kubernetes.io/job-name") == Some(name));
        let statuses: Vec<_> = own
            .map(|pod| pod.decode::<Pod>().ok().and_then(|pod| pod.status).unwrap_or_default())
            .collect();
        let runner = statuses.iter().flat_map(|pod| pod.container_statuses.iter().flatten());
        let runner = runner.filter(|c| c.name == "runner").find_map(|c| c.state.as_ref());
        let end = job.and_then(|job| job.0.as_deref());
        let is_alive =
            statuses.iter().any(|s| !matches!(s.phase.as_deref(), Some("Succeeded" | "Failed")));

        if is_alive || (job.is_some() && end.is_none()) {
            let conditions = statuses.iter().flat_map(|pod| pod.conditions.iter().flatten());
            let mut unscheduled =
                conditions.filter(|c| c.type_ == "PodScheduled" && c.status == "False");
            let waiting = runner.and_then(|state| state.waiting.as_ref()?.reason.clone());
            let waiting =
                waiting.filter(|why| !matches!(&**why, "ContainerCreating" | "PodInitializing"));
            return Self::Running(waiting.or_else(|| unscheduled.next()?.reason.clone()));
        }
        Self::Ended(match (end, runner.and_then(exit_of)) {
            (None, _) => "the run's Job was deleted".into(),
            (Some("DeadlineExceeded"), _) => "the run took longer than spec.timeout".into(),
            (_, Some(exit)) => exit,
            (_, None) => "the run's Pod is gone".into(),
        })
    }
}

/// The message is the end of the runner's log, which has no secrets.
fn exit_of(runner: &ContainerState) -> Option<String> {
    let ended = runner.terminated.as_ref()?;
    let last_line = ended.message.as_deref().and_then(|log| log.lines().next_back());
    Some(match last_line.and_then(|line| line.strip_prefix("error: ")) {
        Some(error) => clipped(error.into(), 500),
        None => {
            let reason = ended.reason.as_deref().unwrap_or("Error");
            format!("the run's Pod ended with {reason}, and the exit code {}", ended.exit_code)
        }
    })
}
