//! What Pods cost, and how soon a crash is in the status. No node runs: a client writes what a kubelet would.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use platform_mesh_e2e::Platform;
use platform_mesh_e2e::kinds::{DEPLOYMENT, PLATFORM_MESH, POD};
use serde::Serialize;
use serde_json::{Value, json};

use crate::measure::start_operator;
use crate::observe::{Watch, bootstrap, milliseconds, until_quiet, usage};
use crate::report::Samples;
use crate::workload::Workload;

const SERVICES: usize = 100;
const PODS: usize = 5000;
const CRASHES: usize = 5;
const NAMESPACE: &str = "platform";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodCosts {
    pub peak_mib_without: f64,
    /// With Pods of other people's Deployments, in the platform's own namespace.
    pub peak_mib_with_others: f64,
    pub peak_mib_with_own: f64,
    pub crash_to_halt_ms: Samples,
    pub crash_to_degraded_ms: Samples,
}

pub async fn measure() -> Result<PodCosts> {
    let workload = Workload::generated(NAMESPACE, SERVICES);
    let peak_mib_without = with_pods(&workload, None).await?.1;
    let peak_mib_with_others = with_pods(&workload, Some("other")).await?.1;
    let (platform, peak_mib_with_own) = with_pods(&workload, Some("service")).await?;

    let _operator = start_operator(&platform).await?;
    let (mut crash_to_halt_ms, mut crash_to_degraded_ms) = (Samples::default(), Samples::default());
    for n in 0..CRASHES {
        crash_to_degraded_ms.0.push(crash(&platform, n, ("state", "Degraded")).await?);
    }
    for n in CRASHES..2 * CRASHES {
        let name = format!("service-{n}");
        let mut meshes = Watch::open(&platform, PLATFORM_MESH, NAMESPACE, None).await?;
        let edit = json!({"rollout": {"soak": "1h"}, "values": {&name: {"values": {"edit": 1}}}});
        platform
            .patch(PLATFORM_MESH, NAMESPACE, workload.mesh_name(), json!({"spec": edit}))
            .await?;
        meshes.until(|mesh| shows(&mesh.data, &name, ("rollout", "Soaking"))).await?;
        crash_to_halt_ms.0.push(crash(&platform, n, ("rollout", "Failed")).await?);
    }
    Ok(PodCosts {
        peak_mib_without,
        peak_mib_with_others,
        peak_mib_with_own,
        crash_to_halt_ms,
        crash_to_degraded_ms,
    })
}

/// A platform beside the Pods of [`add_pods`], and the peak memory of the operator that has bootstrapped it.
async fn with_pods(workload: &Workload, prefix: Option<&str>) -> Result<(Platform, f64)> {
    let platform = workload.platform().await?;
    let metadata = json!({"namespace": NAMESPACE, "name": "default"});
    platform
        .apply_object(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await?;
    for n in 0..SERVICES {
        add_deployment(&platform, &format!("service-{n}")).await?;
    }
    if let Some(prefix) = prefix {
        add_pods(&platform, prefix).await?;
    }
    let operator = start_operator(&platform).await?;
    bootstrap(&platform, workload).await?;
    until_quiet(&platform).await?;
    let peak = usage(operator.pid())?.1;
    Ok((platform, peak))
}

/// The time from a container's exit until the entry of its service has the `expected` field.
async fn crash(platform: &Platform, service: usize, expected: (&str, &str)) -> Result<f64> {
    let name = format!("service-{service}");
    until_quiet(platform).await?;
    let mut meshes = Watch::open(platform, PLATFORM_MESH, NAMESPACE, None).await?;
    let exit = json!({"terminated": {"exitCode": 3, "startedAt": now(), "finishedAt": now()}});
    let started = Instant::now();
    platform
        .patch_status(POD, NAMESPACE, &format!("{name}-abc-{service}"), pod_status(false, exit))
        .await?;
    let one_less =
        json!({"readyReplicas": PODS / SERVICES - 1, "availableReplicas": PODS / SERVICES - 1});
    platform.patch_status(DEPLOYMENT, NAMESPACE, &name, one_less).await?;
    meshes.until(|mesh| shows(&mesh.data, &name, expected)).await?;
    Ok(milliseconds(started))
}

fn shows(mesh: &Value, service: &str, (field, value): (&str, &str)) -> bool {
    let mut rows = mesh["status"]["components"].as_array().into_iter().flatten();
    rows.any(|row| row["name"] == service && row[field] == value)
}

async fn add_deployment(platform: &Platform, name: &str) -> Result<()> {
    let (labels, replicas) = (json!({"app": name}), PODS / SERVICES);
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {
            "namespace": NAMESPACE, "name": name, "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-namespace": NAMESPACE, "meta.helm.sh/release-name": name},
        },
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}},
    });
    let generation = platform.apply_object(&deployment).await?["metadata"]["generation"].take();
    let counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
    let mut status = Value::from_iter(counts.map(|key| (key, replicas)));
    status["observedGeneration"] = generation;
    platform.patch_status(DEPLOYMENT, NAMESPACE, name, status).await.map(drop)
}

/// Adds running Pods to the Deployments whose names start with `prefix`.
async fn add_pods(platform: &Platform, prefix: &str) -> Result<()> {
    let add = async |n: usize| {
        let set = format!("{prefix}-{}-abc", n % SERVICES);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true});
        let name = format!("{set}-{n}");
        let metadata = json!({"namespace": NAMESPACE, "name": name, "labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]});
        platform.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()})).await?;
        let running = pod_status(true, json!({"running": {"startedAt": now()}}));
        platform.patch_status(POD, NAMESPACE, &name, running).await.map(drop)
    };
    futures::stream::iter(0..PODS).map(add).buffer_unordered(16).try_collect().await
}

/// With its status and its field managers, such a Pod has about 6 KB.
fn pod_spec() -> Value {
    let env = (0..30).map(|n| json!({"name": format!("SETTING_{n}"), "value": "x".repeat(40)}));
    json!({"containers": [{"name": "main", "image": "example.com/app:1", "env": Value::from_iter(env)}]})
}

fn pod_status(is_ready: bool, state: Value) -> Value {
    json!({
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now()}],
        "containerStatuses": [{"name": "main", "image": "example.com/app:1", "imageID": "", "restartCount": 0, "ready": is_ready, "state": state}],
    })
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
