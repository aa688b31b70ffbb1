//! A platform among other things: unrelated objects, and other PlatformMeshes.

use anyhow::{Result, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt};
use platform_mesh_e2e::kinds::{CONFIG_MAP, HELM_RELEASE, SECRET};
use platform_mesh_subroutines::runtime::WRITE_CONCURRENCY;
use serde::Serialize;
use serde_json::json;

use crate::measure::start_operator;
use crate::observe::{bootstrap, edits_by_operator, usage};
use crate::report::Samples;
use crate::workload::Workload;

const UNRELATED_PER_KIND: usize = 5000;
const MESHES: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unrelated {
    pub peak_mib_without: f64,
    pub peak_mib_with: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Neighbours {
    pub edit_ms_when_calm: Samples,
    pub edit_ms_during_bootstrap: Samples,
    pub peak_mib: f64,
}

/// The unrelated objects are in the PlatformMesh's own namespace.
pub async fn unrelated_objects() -> Result<Unrelated> {
    let workload = Workload::of_size(24)?;
    let peak = async |count: usize| {
        let platform = workload.platform().await?;
        let text = "x".repeat(1000);
        let release = json!({
            "interval": "5m", "suspend": true, "values": {"text": text},
            "chartRef": {"kind": "OCIRepository", "name": "chart"},
        });
        let bodies = [
            (SECRET, "stringData", json!({"k": text})),
            (CONFIG_MAP, "data", json!({"k": text})),
            (HELM_RELEASE, "spec", release),
        ];
        let objects = (0..count).flat_map(|n| {
            let metadata = json!({"name": format!("unrelated-{n}"), "namespace": workload.namespace()});
            bodies.iter().map(move |(kind, field, body)| {
                json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, *field: body})
            })
        });
        let writes =
            futures::stream::iter(objects).map(async |object| platform.apply_object(&object).await);
        writes.buffer_unordered(WRITE_CONCURRENCY).try_for_each(async |_| Ok(())).await?;

        let operator = start_operator(&platform).await?;
        bootstrap(&platform, &workload).await?;
        edits_by_operator(&platform, &workload, 0..3).await?;
        anyhow::Ok(usage(operator.pid())?.1)
    };
    Ok(Unrelated {
        peak_mib_without: peak(0).await?,
        peak_mib_with: peak(UNRELATED_PER_KIND).await?,
    })
}

/// Edits of one small PlatformMesh, while one of its 99 neighbours has a broken profile and
/// another bootstraps 1,000 services.
pub async fn neighbours() -> Result<Neighbours> {
    let (edited, large) = (Workload::generated("edited", 3), Workload::generated("large", 1000));
    let platform = edited.platform().await?;
    let operator = start_operator(&platform).await?;
    let mut broken = Workload::generated("broken", 3);
    broken.surroundings[1]["data"]["profile.yaml"] = "components: [".into();
    broken.prepare(&platform).await?;
    platform.apply_object(&broken.mesh).await?;
    for n in 3..MESHES {
        let neighbour = Workload::generated(&format!("team-{n}"), 3);
        neighbour.prepare(&platform).await?;
        bootstrap(&platform, &neighbour).await?;
    }
    bootstrap(&platform, &edited).await?;
    let calm = edits_by_operator(&platform, &edited, 0..20).await?;

    large.prepare(&platform).await?;
    let mut bootstrapping = Box::pin(bootstrap(&platform, &large)).fuse();
    let busy = tokio::select! {
        times = edits_by_operator(&platform, &edited, 20..30) => times?,
        _ = &mut bootstrapping => Vec::new(),
    };
    ensure!(!busy.is_empty(), "the bootstrap ended before the edits did");
    bootstrapping.await?;
    let peak_mib = usage(operator.pid())?.1;
    Ok(Neighbours {
        edit_ms_when_calm: Samples(calm),
        edit_ms_during_bootstrap: Samples(busy),
        peak_mib,
    })
}
