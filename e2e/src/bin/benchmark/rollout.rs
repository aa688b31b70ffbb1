//! How soon the next step of an ordered rollout starts.

use std::time::Instant;

use anyhow::Result;
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use serde_json::{Value, json};

use crate::measure::start_operator;
use crate::observe::{Watch, bootstrap, is_ready, milliseconds};
use crate::workload::Workload;

const STEPS: usize = 11;

/// Edits services that are each in a wave of their own. Returns the milliseconds from when a watch shows
/// one of them Ready until it shows the edit in the next.
pub async fn step_times(services: usize) -> Result<Vec<f64>> {
    let workload = Workload::generated("platform", services);
    let (platform, namespace) = (workload.platform().await?, workload.namespace());
    let _operator = start_operator(&platform).await?;
    bootstrap(&platform, &workload).await?;

    let names = Vec::from_iter((0..services.min(STEPS)).map(|n| format!("service-{n}")));
    let edit = |(wave, name)| (name, json!({"wave": wave, "values": {"edit": 1}}));
    let values = Value::from_iter(names.iter().enumerate().map(edit));
    let mut watch = Watch::open(&platform, HELM_RELEASE, namespace, None).await?;
    let patch = json!({"spec": {"rollout": {"strategy": "Ordered"}, "values": values}});
    platform.patch(PLATFORM_MESH, namespace, workload.mesh_name(), patch).await?;

    let (mut times, mut opened) = (Vec::new(), None);
    for name in &names {
        watch
            .until(|it| {
                it.metadata.name.as_ref() == Some(name) && it.data["spec"]["values"]["edit"] == 1
            })
            .await?;
        times.extend(opened.map(milliseconds));
        watch.until(|it| it.metadata.name.as_ref() == Some(name) && is_ready(it)).await?;
        opened = Some(Instant::now());
    }
    Ok(times)
}
