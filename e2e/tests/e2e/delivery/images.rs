//! The image that real Flux renders from a chart that has a default digest and no registry value.

use anyhow::Result;
use platform_mesh_e2e::RealPlatform;
use platform_mesh_e2e::kinds::DEPLOYMENT;
use serde_json::json;

use super::stage::*;

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_the_workload_has_the_image_that_was_asked_for() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({})).await?;
    let image_at = async |revision| {
        stage.ready_at(revision).await?;
        let workload = stage.mesh.get(DEPLOYMENT, "db").await?;
        let image = workload.pointer("/spec/template/spec/containers/0/image");
        anyhow::Ok(image.and_then(|it| it.as_str()).unwrap_or_default().to_owned())
    };
    let repository = format!("{}/images/db", platform.servers.registry.host());

    let image = image_at(1).await?;
    assert!(
        image.starts_with(&format!("{repository}:1.0.0")) && !image.contains(":0000"),
        "{image}"
    );

    stage.mesh.set_spec(json!({"pins": {"db-image": {"version": "1.0.1-fix"}}})).await?;
    assert_eq!(image_at(2).await?, format!("{repository}:1.0.1-fix"));

    let combined = json!({"artifact": "image", "repo": "oci", "image-ref": "combined"});
    let db = json!({"imageResources": [{"annotations": combined}]});
    stage.mesh.set_spec(json!({"values": {"db": db}})).await?;
    assert_eq!(image_at(3).await?, format!("{repository}:1.0.0"));
    stage.assert_settled().await
}
