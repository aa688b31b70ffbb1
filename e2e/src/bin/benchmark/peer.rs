//! Our operator and the Go operator on the same work, each on a new control plane.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use platform_mesh_e2e::kcp::NAMESPACE;
use platform_mesh_e2e::kinds::HELM_RELEASE;
use platform_mesh_e2e::{Credentials, Operator, Platform};
use serde::Serialize;

use crate::floor;
use crate::measure::start_operator;
use crate::observe::{self, Watch, milliseconds, until_quiet, usage};
use crate::report::Samples;
use crate::workload::Workload;

const EDITS: u16 = 7;
const PROFILE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SideBySide {
    pub name: String,
    pub ours: Delivery,
    pub peer: Delivery,
    pub edit_floor_ms: Samples,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub until_images_ms: Samples,
    pub edit_ms: Samples,
    pub writes_per_edit: Samples,
    pub cpu_ms_per_edit: Samples,
    pub peak_mib: Samples,
    /// It is infinite if the edit has not arrived in time.
    pub profile_edit_ms: Samples,
}

/// The two take turns, because the speed of a shared machine changes from minute to minute.
pub async fn side_by_side(binary: &Path, services: usize, runs: u16) -> Result<SideBySide> {
    let workload = Workload::generated(NAMESPACE, services);
    let (mut ours, mut peer, mut edit_floor_ms) = <(_, _, Samples)>::default();
    for _ in 0..runs {
        let platform = workload.platform().await?;
        deliver(&platform, start_operator(&platform).await?, &workload, services, &mut ours)
            .await?;
        edit_floor_ms.0.extend(edit_floor(&platform, &workload).await?);
        drop(platform);

        let platform = workload.platform().await?;
        let operator = platform.go_operator(binary).await?.quiet().start().await?;
        deliver(&platform, operator, &workload, services, &mut peer).await?;
    }
    Ok(SideBySide { name: workload.name, ours, peer, edit_floor_ms })
}

/// With the same pauses as the operators' edits, on a platform whose operator has stopped.
async fn edit_floor(platform: &Platform, workload: &Workload) -> Result<Vec<f64>> {
    let client = platform.plane.connect(Credentials::Operator).await?;
    let relay = async |number| floor::relay(&client, workload, number).await;
    let settle = async || until_quiet(platform).await;
    observe::edits(platform, workload, EDITS..2 * EDITS, relay, settle).await
}

/// The Go operator is Ready before anything is installed, so this goes by the releases alone.
async fn deliver(
    platform: &Platform,
    operator: Operator,
    workload: &Workload,
    services: usize,
    figures: &mut Delivery,
) -> Result<()> {
    let mut releases = Watch::open(platform, HELM_RELEASE, NAMESPACE, None).await?;
    let started = Instant::now();
    platform.apply_object(&workload.mesh).await?;
    let all_have_images =
        releases.until_all(services, |it| it.data["spec"]["values"]["image"]["tag"].is_string());
    all_have_images.await.with_context(|| operator.log_tail(20))?;
    figures.until_images_ms.0.push(milliseconds(started));
    drop(releases);
    until_quiet(platform).await?;

    let (mark, cpu_before) = (platform.audit.mark(), usage(operator.pid())?.0);
    let settle = async || until_quiet(platform).await;
    let times = observe::edits(platform, workload, 0..EDITS, async |_| Ok(()), settle).await?;
    let writes = platform.audit.writes_since(mark).await?.len() as f64;
    let (cpu, peak_mib) = usage(operator.pid())?;
    figures.edit_ms.0.extend(times);
    figures.writes_per_edit.0.push(writes / f64::from(EDITS));
    figures.cpu_ms_per_edit.0.push((cpu - cpu_before) / f64::from(EDITS));
    figures.peak_mib.0.push(peak_mib);

    let mut release =
        Watch::open(platform, HELM_RELEASE, NAMESPACE, Some(&workload.service)).await?;
    let started = Instant::now();
    platform.apply_object(&workload.profile_with_replicas(3)).await?;
    let arrival = release.until(|it| it.data["spec"]["values"]["replicas"] == 3);
    let arrived = tokio::time::timeout(PROFILE_PATIENCE, arrival).await.ok().transpose()?;
    figures.profile_edit_ms.0.push(arrived.map_or(f64::INFINITY, |_| milliseconds(started)));
    Ok(())
}
