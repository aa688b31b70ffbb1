//! The kcp half, with no more than the chart's permissions.

use platform_mesh_e2e::kinds::POD;

use super::*;
use crate::chart;

#[tokio::test]
async fn the_charts_permissions_cover_the_kcp_half() -> Result<()> {
    let mut scene = Scene::example(Flavour::StandIn).await?;
    let plane = &scene.platform.plane;
    scene.kcp.install().await?;
    let values = json!({"crds": {"enabled": false}, "istio": {"enabled": true}});
    chart::install(plane, &chart::folder(), values).await?;
    let containers = json!([{"name": "istio-proxy", "image": "proxy"}]);
    let metadata = json!({"name": "own", "namespace": NAMESPACE});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}});
    scene.platform.apply_object(&pod).await?;
    scene.edit(json!({"values": {"istio-istiod": {"enabled": true}}})).await?;
    let _operator =
        chart::as_the_pod(plane, scene.operator()).await?.env("HOSTNAME", "own").start().await?;
    scene.ready().await?;

    let mark = plane.audit.mark();
    scene.kcp.rotate("rebac-authz-webhook-cert").await?;
    let admin =
        json!({"secret": "only", "namespace": "default", "path": "root", "adminAuth": true});
    scene.edit(json!({"kcp": {"providerConnections": [admin]}})).await?;
    scene.approve_revocation().await?;
    eventually("kcp is restarted and the other Secrets are removed", || async {
        let writes = plane.audit.writes_since(mark).await?;
        let deleted =
            |kind: Kind| writes.iter().any(|it| it.verb == "delete" && it.resource == kind.plural);
        ensure!(deleted(POD) && deleted(SECRET));
        Ok(())
    })
    .await?;
    scene.ready().await?;
    chart::assert_nothing_was_refused(plane).await
}
