//! What large values, many PlatformMeshes and rest cost.

use std::time::Duration;

use anyhow::Result;
use platform_mesh_e2e::kinds::PLATFORM_MESH;
use serde::Serialize;

use crate::measure::start_operator;
use crate::observe::{Watch, bootstrap, edits_by_operator, is_ready, until_quiet, usage};
use crate::report::Samples;
use crate::workload::Workload;

const EDITS: u16 = 20;
const AT_REST: Duration = Duration::from_secs(120);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Costs {
    pub cpu_ms_per_edit_with_large_values: f64,
    pub peak_mib_with_large_values: f64,
    pub cpu_ms_to_start_50: Samples,
    pub cpu_ms_to_start_200: Samples,
    pub requests_at_rest: usize,
}

pub async fn measure(runs: u16) -> Result<Costs> {
    let (cpu_ms_per_edit_with_large_values, peak_mib_with_large_values) = large_values().await?;
    let (mut few, mut many) = (Samples::default(), Samples::default());
    for _ in 0..runs {
        few.0.push(cpu_to_start(50).await?);
        many.0.push(cpu_to_start(200).await?);
    }
    Ok(Costs {
        cpu_ms_per_edit_with_large_values,
        peak_mib_with_large_values,
        cpu_ms_to_start_50: few,
        cpu_ms_to_start_200: many,
        requests_at_rest: requests_at_rest().await?,
    })
}

async fn large_values() -> Result<(f64, f64)> {
    let workload = Workload::with_large_values();
    let platform = workload.platform().await?;
    let operator = start_operator(&platform).await?;
    bootstrap(&platform, &workload).await?;
    until_quiet(&platform).await?;
    let before = usage(operator.pid())?.0;
    edits_by_operator(&platform, &workload, 0..EDITS).await?;
    until_quiet(&platform).await?;
    let (after, peak) = usage(operator.pid())?;
    Ok(((after - before) / f64::from(EDITS), peak))
}

/// Of a process that finds `count` new PlatformMeshes, until they are all Ready.
async fn cpu_to_start(count: usize) -> Result<f64> {
    let workloads =
        Vec::from_iter((0..count).map(|n| Workload::generated(&format!("team-{n}"), 3)));
    let platform = workloads[0].platform().await?;
    for workload in &workloads {
        workload.prepare(&platform).await?;
        platform.apply_object(&workload.mesh).await?;
    }
    let mut meshes = Watch::open(&platform, PLATFORM_MESH, "", None).await?;
    let operator = start_operator(&platform).await?;
    meshes.until_all(count, is_ready).await?;
    Ok(usage(operator.pid())?.0)
}

async fn requests_at_rest() -> Result<usize> {
    let workload = Workload::of_size(24)?;
    let platform = workload.platform().await?;
    let _operator = start_operator(&platform).await?;
    bootstrap(&platform, &workload).await?;
    until_quiet(&platform).await?;
    let mark = platform.audit.mark();
    tokio::time::sleep(AT_REST).await;
    Ok(platform.audit.requests_since(mark).await?.len())
}
