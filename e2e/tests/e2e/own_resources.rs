//! Resources that users write themselves.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Mark, Platform, eventually};
use serde_json::{Value, json};

use crate::scene::*;

async fn resource(mesh: &Mesh<'_>, name: &str, annotations: Value) -> Result<Value> {
    let body =
        json!({"metadata": {"annotations": annotations}, "spec": {"componentRef": {"name": name}}});
    mesh.platform.apply_object(&mesh.object(RESOURCE, name, body)).await
}

fn image(release: &str, path: &str) -> Value {
    json!({"artifact": "image", "repo": "oci", "for": release, "path": path})
}

#[tokio::test]
async fn a_resource_that_aims_at_our_release_is_an_input_and_one_from_afar_is_refused() -> Result<()>
{
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let stranger = Mesh::prepare(&platform, json!({})).await?;

    let mark = platform.audit.mark();
    resource(&stranger, "hijack", image(&format!("{}/api", mesh.namespace), "image.tag")).await?;
    resource(&mesh, "sidecar", image("api", "sidecar.tag")).await?;
    platform.ocm.set_version("hijack", "6.6.6");
    mesh.value("api", "sidecar/tag", "1.0.0").await?;
    eventually("the refusal is an event", || async {
        ensure!(stranger.events("Refused").await?.len() == 1);
        Ok(())
    })
    .await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(json!(2))).await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases api"]);

    mesh.delete(RESOURCE, "sidecar").await?;
    mesh.assert_converged(&mut operator).await?;

    // The profile's image for a user's release obeys spec.suspend.
    let mut input = services(&["own"]);
    input["components"]["services"]["own"]["skipHelmRelease"] = json!(true);
    let mesh = Mesh::install(&platform, input).await?;
    mesh.patch_spec(json!({"suspend": true})).await?;
    mesh.condition("Ready", "Suspended", "").await?;
    platform
        .apply_object(&mesh.object(HELM_RELEASE, "own", json!({"spec": {"interval": "5m"}})))
        .await?;
    platform.audit.assert_silent_for(MOMENT).await?;
    mesh.patch_spec(json!({"suspend": null})).await?;
    mesh.value("own", "image/tag", "1.0.0").await?;
    Ok(())
}

#[tokio::test]
async fn resources_work_without_a_platform_mesh_and_with_delivery_switched_off() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator =
        platform.operator().args(["--subroutines-deployment-enabled=false"]).start().await?;
    let flux = Mesh::prepare(&platform, json!({})).await?;
    platform.ocm.hold("shop-image");
    resource(
        &flux,
        "shop-chart",
        json!({"artifact": "chart", "repo": "helm", "unsuspend": "true"}),
    )
    .await?;
    resource(&flux, "shop-image", image("shop", "image.tag")).await?;
    flux.until(HELM_REPOSITORY, "shop", "/spec/provider", Some(json!("generic"))).await?;
    assert_eq!(flux.find(HELM_RELEASE, "shop").await?, None, "a user's release is never created");

    let spec = json!({"suspend": true, "chart": {"spec": {"chart": "shop"}}, "values": {"image": {"pull": "Always"}}});
    platform.apply_object(&flux.object(HELM_RELEASE, "shop", json!({"spec": spec}))).await?;
    let release =
        flux.until(HELM_RELEASE, "shop", "/spec/chart/spec/version", Some(json!("1.0.0"))).await?;
    assert_eq!(release["spec"]["suspend"], true, "an image is still unresolved");
    platform.ocm.release("shop-image");
    let release = flux.until(HELM_RELEASE, "shop", "/spec/suspend", Some(json!(false))).await?;
    assert_eq!(release["spec"]["values"], json!({"image": {"pull": "Always", "tag": "1.0.0"}}));

    // The profile beside a Resource says which technology it steers.
    let argo =
        Mesh::install(&platform, json!({"infra": {"deploymentTechnology": "argocd"}})).await?;
    let spec = json!({"source": {"repoURL": "old", "helm": {"values": "replicas: 2"}}});
    platform.apply_object(&argo.object(APPLICATION, "blog", json!({"spec": spec}))).await?;
    resource(&argo, "blog-chart", json!({"artifact": "chart"})).await?;
    resource(&argo, "blog-image", json!({"artifact": "image"})).await?;
    let source = json!({
        "repoURL": "registry.example.com/platform", "chart": "blog", "targetRevision": "1.0.0",
        "helm": {"values": "image:\n  tag: \"1.0.0\"\nreplicas: 2\n"},
    });
    argo.until(APPLICATION, "blog", "/spec/source", Some(source)).await?;
    let spec = json!({"source": {"helm": {"valuesObject": {"replicas": 2}}}});
    platform.apply_object(&argo.object(APPLICATION, "wiki", json!({"spec": spec}))).await?;
    resource(&argo, "wiki-image", json!({"artifact": "image"})).await?;
    let helm = json!({"valuesObject": {"replicas": 2, "image": {"tag": "1.0.0"}}});
    argo.until(APPLICATION, "wiki", "/spec/source/helm", Some(helm)).await?;

    let writes = platform.audit.writes_since(Mark::START).await?;
    assert!(
        writes.iter().all(|write| !["resources", "secrets"].contains(&&*write.resource)),
        "{writes:?}"
    );
    assert_quiet(&platform, &mut operator).await
}
