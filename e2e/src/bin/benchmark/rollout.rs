//! What one step of an ordered rollout costs, and how soon the step starts.

use std::time::Instant;

use anyhow::Result;
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use serde::Serialize;
use serde_json::{Value, json};

use crate::measure::start_operator;
use crate::observe::{Watch, bootstrap, is_ready, milliseconds, usage};
use crate::report::Samples;
use crate::workload::Workload;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepCosts {
    pub services: usize,
    /// From when a watch shows one service Ready until the watch shows the edit in the next.
    pub delay_ms: Samples,
    pub time_ms: f64,
    pub cpu_ms: f64,
    /// With the stand-in's writes.
    pub etcd_kib: f64,
}

/// Edits every service, each in a wave of its own, and takes the mean over the whole rollout.
pub async fn step_costs(services: usize) -> Result<StepCosts> {
    let workload = Workload::generated("platform", services);
    let (platform, namespace) = (workload.platform().await?, workload.namespace());
    let operator = start_operator(&platform).await?;
    bootstrap(&platform, &workload).await?;

    let names = Vec::from_iter((0..services).map(|n| format!("service-{n}")));
    let edit = |(wave, name)| (name, json!({"wave": wave, "values": {"edit": 1}}));
    let values = Value::from_iter(names.iter().enumerate().map(edit));
    let mut watch = Watch::open(&platform, HELM_RELEASE, namespace, None).await?;
    let patch = json!({"spec": {"rollout": {"strategy": "Ordered"}, "values": values}});
    platform.patch(PLATFORM_MESH, namespace, workload.mesh_name(), patch).await?;

    let totals = async || {
        anyhow::Ok((Instant::now(), usage(operator.pid())?.0, platform.plane.bytes_stored().await?))
    };
    let (mut delays, mut opened, mut start) = (Vec::new(), None, None);
    for name in &names {
        let is_named =
            |release: &kube::api::DynamicObject| release.metadata.name.as_ref() == Some(name);
        watch
            .until(|release| is_named(release) && release.data["spec"]["values"]["edit"] == 1)
            .await?;
        delays.extend(opened.map(milliseconds));
        watch.until(|release| is_named(release) && is_ready(release)).await?;
        // Recording the revision is no part of a step.
        if start.is_none() {
            start = Some(totals().await?);
        }
        opened = Some(Instant::now());
    }
    let (end, steps) = (totals().await?, delays.len().max(1) as f64);
    let (started, cpu, bytes) = start.unwrap_or(end);
    Ok(StepCosts {
        services,
        delay_ms: Samples(delays),
        time_ms: (end.0 - started).as_secs_f64() * 1000.0 / steps,
        cpu_ms: (end.1 - cpu) / steps,
        etcd_kib: (end.2 - bytes) / 1024.0 / steps,
    })
}
