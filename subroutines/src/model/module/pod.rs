//! What `spec.runner` may ask for.

use std::path::Path;

use platform_mesh_api::{MODULE_LABEL, ModuleRunner};
use serde_json::Value;

pub(super) const COMPONENT: (&str, &str) = ("app.kubernetes.io/component", "module-runner");
pub(super) const WORK_VOLUME: &str = "work";
pub(super) const WORK_FOLDER: &str = "/tmp";

/// The volumes that the Pod Security Standard `restricted` admits.
const RESTRICTED_VOLUMES: [&str; 8] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
/// The operator and the Job controller find a run's Pod by these labels.
const OWN_LABELS: [&str; 6] = [
    MODULE_LABEL,
    COMPONENT.0,
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
];

/// The error starts with the key of `runner` that is refused.
pub(crate) fn check_runner(runner: &ModuleRunner, is_tenants: bool) -> Result<(), String> {
    if let Some(label) = OWN_LABELS.iter().find(|label| runner.labels.contains_key(**label)) {
        return Err(format!("labels: the operator sets {label} itself"));
    }
    let lifts_a_profile =
        |key: &&String| key.contains("apparmor.security.") || key.contains("seccomp.security.");
    if let Some(key) = runner.annotations.keys().find(lifts_a_profile) {
        return Err(format!(
            "annotations: {key} could take the Pod out of the standard `restricted`"
        ));
    }
    let is_amounts = |(key, amounts): (&String, &Value)| {
        matches!(&**key, "requests" | "limits") && amounts.is_object()
    };
    if !runner
        .resources
        .as_ref()
        .is_none_or(|all| all.as_object().is_some_and(|all| all.iter().all(is_amounts)))
    {
        return Err("resources may have only the maps `requests` and `limits`".into());
    }
    for (index, volume) in runner.volumes.iter().enumerate() {
        check_volume(volume, is_tenants).map_err(|why| format!("volumes[{index}]: {why}"))?;
    }
    for (index, mount) in runner.volume_mounts.iter().enumerate() {
        if runner.volumes.iter().all(|volume| volume["name"] != *mount.name) {
            return Err(format!("volumeMounts[{index}]: `volumes` has no volume {}", mount.name));
        }
        let (own, asked) = (Path::new(WORK_FOLDER), Path::new(&mount.mount_path));
        if own.starts_with(asked) || asked.starts_with(own) {
            return Err(format!(
                "volumeMounts[{index}]: the run needs the folder {WORK_FOLDER} for itself"
            ));
        }
    }
    // Each of these can reach a node, a role or a share of the cluster that the tenant has not been given.
    let privileges = [
        ("annotations", !runner.annotations.is_empty()),
        ("tolerations", !runner.tolerations.is_empty()),
        ("priorityClassName", runner.priority_class_name.is_some()),
        ("runtimeClassName", runner.runtime_class_name.is_some()),
        ("resources.limits", runner.resources.as_ref().is_some_and(|all| !all["limits"].is_null())),
    ];
    match privileges.into_iter().find(|(_, is_set)| is_tenants && *is_set) {
        Some((key, _)) => Err(format!("{key}: a tenant may not set this field")),
        None => Ok(()),
    }
}

fn check_volume(volume: &Value, is_tenants: bool) -> Result<(), String> {
    let keys = volume.as_object().into_iter().flat_map(|all| all.keys());
    match Vec::from_iter(keys.filter(|key| *key != "name").map(String::as_str))[..] {
        _ if volume["name"] == WORK_VOLUME => Err(format!("the name {WORK_VOLUME} is taken")),
        ["csi"] if is_tenants => Err("a tenant may not use a driver's inline volume".into()),
        [source] if RESTRICTED_VOLUMES.contains(&source) && volume["name"].is_string() => Ok(()),
        _ => Err(format!("a volume needs a name, and one of {}", RESTRICTED_VOLUMES.join(", "))),
    }
}
