//! The floor: a bare client that knows every object in advance, and only writes.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Cluster, Credentials};
use platform_mesh_subroutines::runtime::WRITE_CONCURRENCY;
use serde_json::{Value, json};

use crate::observe::{self, Watch, is_ready, milliseconds};
use crate::workload::Workload;

/// The milliseconds of one bootstrap and of each edit. It does not wait for OCM between the
/// Resources and the rest, as the operator must; it ends when every release is Ready.
pub async fn measure(
    workload: &Workload,
    objects: &[Value],
    status: Value,
    edits: u16,
) -> Result<(f64, Vec<f64>)> {
    let platform = workload.platform().await?;
    let (namespace, name) = (workload.namespace(), workload.mesh_name());
    // As the operator's user, so that its requests are audited alike.
    let client = platform.plane.connect(Credentials::Operator).await?;
    let mut releases = Watch::open(&platform, HELM_RELEASE, namespace, None).await?;
    let is_release = |object: &&Value| object["kind"] == HELM_RELEASE.kind;
    let count = objects.iter().filter(is_release).count();
    let mut ordered: Vec<&Value> = objects.iter().collect();
    ordered.sort_by_key(|object| (object["kind"] != "Resource", is_release(object)));

    let started = Instant::now();
    let write = async {
        platform.apply_object(&workload.mesh).await?;
        let writes = futures::stream::iter(ordered).map(|object| client.apply_object(object));
        writes.buffer_unordered(WRITE_CONCURRENCY).try_for_each(async |_| Ok(())).await
    };
    futures::try_join!(write, releases.until_all(count, is_ready))?;
    let bootstrap = milliseconds(started);
    drop(releases);

    // The same PlatformMesh as the operator's, status included, costs the same to edit.
    platform.patch_status(PLATFORM_MESH, namespace, name, status).await?;
    let relay = async |number| relay(&client, workload, number).await;
    Ok((bootstrap, observe::edits(&platform, workload, 0..edits, relay, async || Ok(())).await?))
}

/// Writes an edit of the PlatformMesh to its release.
pub async fn relay(client: &Cluster, workload: &Workload, number: u16) -> Result<()> {
    let patch = json!({"spec": {"values": {"edit": number}}});
    client.patch(HELM_RELEASE, workload.namespace(), &workload.service, patch).await.map(drop)
}
