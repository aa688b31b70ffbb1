//! The Job of a run.

use platform_mesh_api::MODULE_LABEL;
use serde_json::json;

use super::pod::{COMPONENT, WORK_FOLDER, WORK_VOLUME};
use super::{DesiredModule, ModuleObjects};
use crate::base::merge;
use crate::object::{DesiredObject, Kind};
use crate::settings::ModuleSettings;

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
    let runner = &desired.runner;
    merge(&mut pod_labels, json!(runner.labels));
    let mut resources = json!(settings.runner_resources);
    merge(&mut resources, runner.resources.clone().unwrap_or_else(|| json!({})));
    let mut mounts = vec![json!({"name": WORK_VOLUME, "mountPath": WORK_FOLDER})];
    mounts.extend(runner.volume_mounts.iter().map(|mount| json!(mount)));
    let volumes = [&[json!({"name": WORK_VOLUME, "emptyDir": {}})], &runner.volumes[..]].concat();
    let container = json!({
        "name": "runner",
        "image": settings.runner_image,
        "command": ["platform-mesh-operator", "run-module", desired.key.namespace(), name],
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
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
        "volumes": volumes,
        "nodeSelector": runner.node_selector,
        "affinity": runner.affinity,
        "tolerations": runner.tolerations,
        "priorityClassName": runner.priority_class_name,
        "runtimeClassName": runner.runtime_class_name,
    });
    let mut annotations = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
    });
    merge(&mut annotations, json!(runner.annotations));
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
