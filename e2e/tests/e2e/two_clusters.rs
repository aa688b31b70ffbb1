//! The PlatformMesh on one API server, and Flux on another.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Credentials, Platform, eventually};
use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn each_object_goes_to_its_cluster_and_a_replaced_kubeconfig_is_read_again() -> Result<()> {
    let runtime = Platform::with_crds(Crds::Only(&[RESOURCE])).await?;
    let infra = Platform::on(runtime.plane.another(&[]).await?);
    infra.install_crds(&Crds::Only(&[OCI_REPOSITORY, HELM_RELEASE]).objects()?).await?;
    let kubeconfig = infra.plane.kubeconfig(Credentials::User("nobody"))?;
    let flags = [
        format!(
            "--remote-runtime-kubeconfig={}",
            runtime.plane.kubeconfig(Credentials::Operator)?.display()
        ),
        format!("--remote-infra-kubeconfig={}", kubeconfig.display()),
        "--remote-runtime-infra-secret-name=runtime".into(),
        "--remote-runtime-infra-secret-key=kubeconfig".into(),
    ];
    let mut operator = infra.operator().args(flags).start().await?;
    let mesh = Mesh::create(&runtime, services(&["api"]), json!({})).await?;
    infra
        .apply_object(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": mesh.namespace}}),
        )
        .await?;
    mesh.condition("Ready", "Error", "in the infra cluster").await?;

    std::fs::rename(infra.plane.kubeconfig(Credentials::Operator)?, &kubeconfig)?;
    mesh.ready().await?;
    let release = infra.get(HELM_RELEASE, &mesh.namespace, "api").await?;
    assert_eq!(
        release["spec"]["kubeConfig"],
        json!({"secretRef": {"name": "runtime", "key": "kubeconfig"}})
    );
    assert_eq!(mesh.revisions().await?, [1]);
    assert!(infra.list(SECRET, &mesh.namespace).await?.is_empty());

    infra.delete(OCI_REPOSITORY, &mesh.namespace, "api").await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    eventually("the edit and the repair arrive", || async {
        infra.get(OCI_REPOSITORY, &mesh.namespace, "api").await?;
        ensure!(
            infra.get(HELM_RELEASE, &mesh.namespace, "api").await?["spec"]["values"]["replicas"]
                == 2
        );
        Ok(())
    })
    .await?;
    mesh.ready().await?;
    let mark = infra.audit.mark();
    assert_quiet(&runtime, &mut operator).await?;
    infra.audit.assert_silent_since(mark).await
}
