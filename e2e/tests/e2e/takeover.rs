//! Starting on a cluster that the Go operator has set up.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Case, Mark, Platform, condition, eventually, parse_yaml, reference_data};
use serde_json::{Value, json};

use crate::corrections::as_planned;
use crate::scene::{Mesh, NAME, assert_quiet, restart, services};

const SYSTEM: &str = "platform-mesh-system";
const MESH: &str = "platform-mesh";
const FINALIZER: &str = "platform-mesh.core.platform-mesh.io/finalizer";

/// A case's objects under the Go operator's field managers, and its CRD.
async fn as_go_left_it(case: &Case) -> Result<Platform> {
    let platform = Platform::for_case(case).await?;
    platform.flux.use_finalizer();
    let path =
        reference_data()?.join("crds/platform-mesh/platformmeshes.core.platform-mesh.io.yaml");
    let mut crd = parse_yaml(&std::fs::read_to_string(path)?)?.pop().context("no CRD")?;
    let installed = platform.get(CRD, "", "platformmeshes.core.platform-mesh.io").await?;
    crd["metadata"]["resourceVersion"] = installed["metadata"]["resourceVersion"].clone();
    platform.replace(&crd).await?;
    platform.apply(&case.input).await?;
    platform
        .patch(
            PLATFORM_MESH,
            SYSTEM,
            MESH,
            json!({"metadata": {"finalizers": [FINALIZER, FINALIZER]}}),
        )
        .await?;

    for object in &case.expected {
        let is_source = object["kind"].as_str().is_some_and(|kind| kind.ends_with("Repository"));
        let manager = if is_source { "platform-mesh-resource" } else { "platform-mesh-deployment" };
        // Image values came later, by plain updates under the binary's name.
        let mut applied = object.clone();
        let image =
            applied.pointer_mut("/spec/values").and_then(|v| v.as_object_mut()?.remove("image"));
        platform.as_manager(manager).apply_object(&applied).await?;
        if let (Some(image), Some(name)) = (image, object["metadata"]["name"].as_str()) {
            let patch = json!({"spec": {"values": {"image": image}}});
            platform.as_manager("manager").patch(HELM_RELEASE, SYSTEM, name, patch).await?;
        }
    }
    eventually("OCM has resolved everything, and Flux has pulled it", || async {
        let resources = platform.list(RESOURCE, SYSTEM).await?;
        anyhow::ensure!(
            resources.iter().all(|resource| resource["status"]["observedGeneration"] == 1)
        );
        for source in platform.list(OCI_REPOSITORY, SYSTEM).await? {
            anyhow::ensure!(source["status"]["observedGeneration"] == 1);
        }
        Ok(())
    })
    .await?;
    Ok(platform)
}

/// Each object, without what the operator adds to it that causes no Helm upgrade.
async fn identities(platform: &Platform) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for kind in DELIVERED {
        for mut object in platform.list(kind, "").await? {
            let safeguards = json!({
                "install": {"remediation": null, "strategy": null, "disableTakeOwnership": null},
                "upgrade": {"chartNameChangeStrategy": null, "disableTakeOwnership": null},
                "ref": {"digest": null},
            });
            json_patch::merge(&mut object["spec"], &safeguards);
            if let Some(Value::Array(options)) = object.pointer_mut("/spec/syncPolicy/syncOptions")
            {
                options.retain(|option| option != "FailOnSharedResource=true");
            }
            if let Some(values) = object.pointer_mut("/spec/source/helm/values") {
                *values = parse_yaml(values.as_str().unwrap_or_default())?.into();
            }
            let metadata = &object["metadata"];
            found.push(json!([metadata["name"], metadata["uid"], object["spec"]]));
        }
    }
    Ok(found)
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn what_agrees_does_not_move_and_later_edits_need_no_approval() -> Result<()> {
    for (name, kind) in [("local-setup", HELM_RELEASE), ("argocd", APPLICATION)] {
        let platform = as_go_left_it(&as_planned(name)?).await?;
        let before = identities(&platform).await?;
        let mut operator = platform.operator().start().await?;
        let mesh = platform.wait_ready(SYSTEM, MESH).await?;
        let warning = condition(&mesh, "PlanSubroutine")["message"].to_string();
        assert!(
            warning.contains("in force is revision 1") && warning.contains("upgrade the chart"),
            "{warning}"
        );
        assert_quiet(&platform, &mut operator).await?;
        assert_eq!(identities(&platform).await?, before);
        let mut writes = platform.audit.writes_since(Mark::START).await?;
        writes.retain(|w| !["secrets", "events", "platformmeshes"].contains(&&*w.resource));
        let safeguarded = ["helmreleases", "ocirepositories", "applications"];
        assert!(writes.iter().all(|w| safeguarded.contains(&&*w.resource)), "{writes:?}");
        let objects = BTreeSet::from_iter(writes.iter().map(|w| (&w.resource, &w.name)));
        assert_eq!(objects.len(), writes.len(), "{writes:?}");

        // Fields that only the Go operator's managers own are ours to remove.
        let edit = json!({"spec": {"values": {"iam-ui": {"imageResources": []}}}});
        platform.patch(PLATFORM_MESH, SYSTEM, MESH, edit).await?;
        platform.wait_ready(SYSTEM, MESH).await?;
        let release = platform.get(kind, SYSTEM, "iam-ui").await?;
        assert!(
            release["spec"]["values"].is_null() && release["spec"]["source"]["helm"].is_null(),
            "{release}"
        );
        assert_eq!(platform.find(RESOURCE, SYSTEM, "iam-ui-image").await?, None);

        platform.delete(PLATFORM_MESH, SYSTEM, MESH).await?;
        eventually("both finalizers are removed", || async {
            anyhow::ensure!(platform.find(PLATFORM_MESH, SYSTEM, MESH).await?.is_none());
            Ok(())
        })
        .await?;
        platform.get(kind, SYSTEM, "portal").await?;
    }
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn what_differs_goes_only_after_approval() -> Result<()> {
    let case = Case::load("local-setup")?;
    let platform = as_go_left_it(&case).await?;
    let value = |key: &str| json!({"spec": {"values": {key: true}}});
    platform.as_manager("manager").patch(HELM_RELEASE, SYSTEM, "portal", value("stale")).await?;
    platform
        .as_manager("kubectl-edit")
        .patch(HELM_RELEASE, SYSTEM, "portal", value("mine"))
        .await?;
    let mut leftover =
        case.expected.iter().find(|o| o["kind"] == "HelmRelease").context("no release")?.clone();
    leftover["metadata"]["name"] = json!("disabled-long-ago");
    leftover["spec"]["releaseName"] = json!("disabled-long-ago");
    platform.as_manager("platform-mesh-deployment").apply_object(&leftover).await?;
    let before = identities(&platform).await?;

    let mut operator = platform.operator().start().await?;
    let mesh = platform
        .wait_condition(SYSTEM, MESH, "Ready", "AwaitingApproval", "1 to change, 1 to remove")
        .await?;
    platform.wait_condition(SYSTEM, MESH, "WaitSubroutine", "Complete", "").await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(identities(&platform).await?, before);

    let id = condition(&mesh, "Ready")["message"].as_str().and_then(|text| text.split(' ').next());
    let approval = json!({"metadata": {"annotations": {"core.platform-mesh.io/approve-plan": id}}});
    platform.patch(PLATFORM_MESH, SYSTEM, MESH, approval).await?;
    platform.wait_ready(SYSTEM, MESH).await?;
    let portal = platform.get(HELM_RELEASE, SYSTEM, "portal").await?;
    assert_eq!(
        (portal["spec"]["values"].get("stale"), &portal["spec"]["values"]["mine"]),
        (None, &json!(true))
    );
    assert_eq!(portal["metadata"]["finalizers"], json!(["finalizers.fluxcd.io"]));
    let moved: Vec<_> =
        identities(&platform).await?.into_iter().filter(|id| !before.contains(id)).collect();
    assert_eq!(moved.len(), 1, "{moved:?}");
    assert_eq!(platform.find(HELM_RELEASE, SYSTEM, "disabled-long-ago").await?, None);

    // Upgrading the CRD fills in the status and ends the warning.
    let mut crd = platform.get(CRD, "", "platformmeshes.core.platform-mesh.io").await?;
    crd["spec"] = serde_json::to_value(platform_mesh_api::crd().spec)?;
    platform.replace(&crd).await?;
    eventually("the status is whole", || async {
        anyhow::ensure!(
            platform.get(PLATFORM_MESH, SYSTEM, MESH).await?["status"]["revision"] == 2
        );
        Ok(())
    })
    .await?;
    // Until it lists again, the operator may still see the status through the old schema.
    restart(&mut operator, 1).await?;
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn a_correction_waits_for_approval_like_any_other_difference() -> Result<()> {
    let platform = as_go_left_it(&Case::load("argocd")?).await?;
    let _operator = platform.operator().start().await?;
    let only_the_commit = "0 to add, 1 to change, 0 to remove";
    platform.wait_condition(SYSTEM, MESH, "Ready", "AwaitingApproval", only_the_commit).await?;
    platform.wait_condition(SYSTEM, MESH, "HelmReleaseSubroutine", "Complete", "").await?;
    let mut case = Case::load("argocd")?;
    case.expected.iter_mut().for_each(crate::corrections::guard);
    case.check(&platform).await
}

#[tokio::test]
async fn a_release_that_appears_while_the_first_install_waits_is_taken_over() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    platform.ocm.hold("*");
    let mesh = Mesh::create(&platform, services(&["api"]), json!({})).await?;
    mesh.condition("PlanSubroutine", "Stopped", "the first revision waits").await?;

    let release = json!({
        "apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind,
        "metadata": {"namespace": mesh.namespace, "name": "api"},
        "spec": {"interval": "1m", "releaseName": "api", "values": {"replicas": 7}},
    });
    platform.as_manager("platform-mesh-deployment").apply_object(&release).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(1.into())).await?;
    platform.ocm.release("*");
    mesh.plan("the plan changes what the Go operator left").await?;
    assert_eq!(mesh.get(HELM_RELEASE, "api").await?["spec"]["values"], release["spec"]["values"]);
    Ok(())
}

#[tokio::test]
async fn coming_back_after_the_go_operator_is_a_new_takeover() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    operator.kill();

    // The server records times in whole seconds.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    let upgrade = json!({"spec": {"values": {"replicas": 7}}});
    platform
        .as_manager("platform-mesh-deployment")
        .patch(HELM_RELEASE, &mesh.namespace, "api", upgrade)
        .await?;
    let mark = platform.audit.mark();
    operator.restart().await?;
    let plan = mesh.plan("the plan changes what the Go operator left").await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    mesh.approve(&plan).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_resource_keeps_the_signing_certificate_of_a_newer_go_operator() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    let namespace = mesh.namespace.clone();
    let config = async || {
        anyhow::Ok(
            platform.get(RESOURCE, &namespace, "api-chart").await?["spec"]["ocmConfig"].take(),
        )
    };
    let mut entries = config().await?;
    let signing = json!({"apiVersion": "v1", "kind": "Secret", "name": "ocm-signing-public-cert"});
    entries.as_array_mut().context("it has no ocmConfig")?.push(signing);
    let (go, patch) =
        (platform.as_manager("platform-mesh-deployment"), json!({"spec": {"ocmConfig": entries}}));
    let written = go.patch(RESOURCE, &mesh.namespace, "api-chart", patch).await?;
    let generation = Some(written["metadata"]["generation"].clone());
    mesh.until(RESOURCE, "api-chart", "/status/observedGeneration", generation).await?;
    mesh.edit_profile(|services| services["api"]["values"]["replicas"] = json!(2)).await?;
    mesh.value("api", "replicas", 2).await?;
    mesh.until(PLATFORM_MESH, crate::scene::NAME, "/status/lastReadyRevision", Some(2.into()))
        .await?;
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(config().await?, written["spec"]["ocmConfig"]);
    Ok(())
}
