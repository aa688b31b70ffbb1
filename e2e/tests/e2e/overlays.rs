//! Overlays reach their objects, take part in plans, and settle.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Platform};
use serde_json::{Value, json};

use crate::backup::{Managers, restore};
use crate::scene::*;

fn values_from(reference: Value) -> Value {
    json!({"HelmRelease": {"spec": {"valuesFrom": [reference]}}})
}

/// The small CRD has a default for `valuesKey`, which the operator does not know.
#[tokio::test]
async fn a_default_in_a_list_is_no_difference_and_an_edit_or_drift_there_is_one() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut input = services(&["api"]);
    let plain = json!({"kind": "Secret", "name": "db"});
    input["components"]["services"]["api"]["overlay"] =
        values_from(json!({"kind": "Secret", "name": "db", "optional": true}));
    let mut mesh = Mesh::install(&platform, input).await?;
    assert_quiet(&platform, &mut operator).await?;

    let stored = Some(json!([{"kind": "Secret", "name": "db", "valuesKey": "values.yaml"}]));
    mesh.edit_profile(|all| all["api"]["overlay"] = values_from(plain.clone())).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/valuesFrom", stored.clone()).await?;

    let drift = json!([{"kind": "Secret", "name": "db", "targetPath": "x"}]);
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"valuesFrom": drift}})).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/valuesFrom", stored).await?;
    mesh.assert_converged(&mut operator).await?;

    // Flux's default is true, so absent is not the same as false.
    let off = json!({"HelmRelease": {"spec": {"persistentClient": false}}});
    mesh.edit_profile(|all| all["api"]["overlay"] = off).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/persistentClient", Some(false.into())).await?;
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"persistentClient": null}})).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/persistentClient", Some(false.into())).await?;

    mesh.edit_profile(|all| all["api"]["overlay"] = Value::Null).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/valuesFrom", None).await.map(drop)
}

#[tokio::test]
async fn neither_a_lost_revision_nor_a_restore_moves_a_release_with_an_overlay() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut input = services(&["api"]);
    input["components"]["overlay"] = values_from(json!({"kind": "Secret", "name": "db"}));
    input["components"]["overlay"]["HelmRelease"]["spec"]["releaseName"] = "legacy".into();
    let mesh = Mesh::install(&platform, input).await?;
    mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    mesh.ready().await?;

    let mark = platform.audit.mark();
    mesh.delete(SECRET, "mesh-revision-1").await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(2.into())).await?;
    mesh.ready().await?;

    operator.kill();
    let backup = mesh.get(HELM_RELEASE, "api").await?;
    mesh.delete(HELM_RELEASE, "api").await?;
    restore(&platform, &backup, Managers::Replaced).await?;
    restart(&mut operator, 1).await?;
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!((mesh.writes_since(mark).await?, mesh.revisions().await?), (vec![], vec![2]));
    Ok(())
}

#[tokio::test]
async fn an_overlay_that_would_reinstall_a_release_waits_for_approval() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "db"])).await?;
    for (kind, spec, cause) in [
        ("HelmRelease", json!({"releaseName": "other"}), "release name changes from db to other"),
        ("HelmRelease", json!({"storageNamespace": "other"}), "storage namespace changes"),
        ("OCIRepository", json!({"url": "oci://mirror/other"}), "chart changes from db to other"),
    ] {
        mesh.set_spec(json!({"values": {"db": {"overlay": {kind: {"spec": spec}}}}})).await?;
        assert_eq!(mesh.plan(cause).await?["impacts"][0]["type"], "reinstall");
    }
    assert_eq!(mesh.revisions().await?, [1]);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn every_kind_takes_an_overlay_and_settles_on_the_real_crds() -> Result<()> {
    let platform = Platform::with_crds(Crds::Real).await?;
    platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}").await?;
    let mut operator = platform.operator().start().await?;
    let login = json!({"secretRef": {"name": "login"}, "interval": "10m"});
    let verify = json!({"verify": {"secretRef": {"name": "keys"}}});
    let specs = [
        (RESOURCE, "oci-chart", json!({"ocmConfig": [{"kind": "Secret", "name": "login"}]})),
        (OCI_REPOSITORY, "oci", verify.clone()),
        (GIT_REPOSITORY, "git", verify),
        (HELM_REPOSITORY, "helm", login),
        (
            HELM_RELEASE,
            "oci",
            json!({"timeout": null, "upgrade": {"crds": "CreateReplace"}, "chart": {"spec": {"verify": {}}}}),
        ),
        (
            KUSTOMIZATION,
            "crds",
            json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}}),
        ),
    ];
    let mut overlay = json!({});
    for (kind, _, spec) in &specs {
        overlay[kind.kind] = json!({"metadata": {"labels": {"team": "data"}}, "spec": spec});
    }
    let on = |switch: &str| json!({"enabled": true, switch: true});
    let crds = json!({"enabled": true, "name": "crds", "ocmResourceName": "crds", "kustomization": {"interval": "1m"}});
    let mut input =
        profile(json!({"oci": on("enabled"), "git": on("gitRepo"), "helm": on("helmRepo")}));
    input["infra"] = json!({"gatewayApi": crds});
    let spec = json!({"values": {"overlay": overlay}, "infraValues": {"overlay": overlay}});
    let flux = Mesh::create(&platform, input, spec).await?;

    let mut input = services(&["app"]);
    input["components"]["deploymentTechnology"] = "argocd".into();
    input["components"]["overlay"] = json!({"Application": {"spec": {
        "destination": {"namespace": "shop"},
        "syncPolicy": {"automated": {"allowEmpty": false}, "retry": {"limit": 2}},
    }}});
    let argo = Mesh::install(&platform, input).await?;
    assert_eq!(argo.get(APPLICATION, "app").await?["spec"]["syncPolicy"]["retry"]["limit"], 2);
    let project = platform.get(APP_PROJECT, "argocd", "platform-mesh-runtime").await?;
    assert_eq!(project["spec"]["destinations"][3]["namespace"], "shop");

    flux.ready().await?;
    for (kind, name, _) in specs {
        let object = flux.get(kind, name).await?;
        assert_eq!(object["metadata"]["labels"]["team"], "data");
        assert_eq!(object["metadata"]["generation"], 1);
    }
    let (oci, helm) = (flux.get(HELM_RELEASE, "oci").await?, flux.get(HELM_RELEASE, "helm").await?);
    assert_eq!((oci["spec"].get("timeout"), oci["spec"].get("chart")), (None, None));
    assert_eq!(helm["spec"]["chart"]["spec"]["verify"], json!({"provider": "cosign"}));
    assert_quiet(&platform, &mut operator).await
}
