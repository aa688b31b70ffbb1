//! A ManagedProvider's charts, on the stand-ins for Flux and OCM. These tests need no kcp.

use platform_mesh_e2e::kinds::{
    HELM_REPOSITORY, OCI_REPOSITORY, OCM_COMPONENT, OCM_REPOSITORY, RESOURCE,
};

use super::*;
use crate::scene::assert_quiet;

const WITHOUT_KCP: [&str; 3] = [
    "--subroutines-managed-provider-resource-enabled=false",
    "--subroutines-managed-provider-wait-enabled=false",
    "--subroutines-managed-provider-kubeconfig-enabled=false",
];

async fn start() -> Result<(Platform, Operator)> {
    let platform =
        Platform::with_crds(if cfg!(reference_data) { Crds::Real } else { Crds::Small }).await?;
    platform.flux.use_finalizer();
    platform.apply(INPUT).await?;
    let operator = platform.operator().args(WITHOUT_KCP).start().await?;
    platform.wait_ready(NAMESPACE, NAME).await?;
    Ok((platform, operator))
}

#[tokio::test]
async fn charts_come_in_order_follow_edits_and_go_when_they_are_removed() -> Result<()> {
    let (platform, mut operator) = start().await?;
    let object = |kind, name| Handle::new(&platform, kind, NAMESPACE, name);
    let [api, web] = ["api", "web"].map(|name| object(HELM_RELEASE, name));
    let replicas = |count: u8| json!({"values": {"replicas": count}});
    platform.flux.queue("api");
    let entries = json!([flux("api", replicas(1)), flux("web", replicas(1))]);
    let toys = Handle::managed(&platform, "toys").create(with_charts(entries)).await?;
    toys.shows("Deploying", "Stopped", "later charts wait for api").await?;
    assert!(!web.exists().await?);
    platform.flux.release("api");
    toys.ready().await?;
    let chart = json!({"kind": "OCIRepository", "name": "api", "namespace": NAMESPACE});
    let mut written = api.get().await?;
    assert!(written["spec"]["postRenderers"].is_array());
    crate::corrections::remove_guard(&mut written);
    assert_eq!(
        written["spec"],
        json!({
            "interval": "5m", "chartRef": chart, "values": {"replicas": 1},
            "install": {"disableTakeOwnership": true},
            "upgrade": {"chartNameChangeStrategy": "InPlaceUpdate", "disableTakeOwnership": true},
        })
    );
    assert_quiet(&platform, &mut operator).await?;

    // Neither a failing chart nor a platform that is not Ready holds back an edit or a repair.
    platform.flux.fail("api");
    let failed = toys.shows("Deploying", "Stopped", "api failed").await?;
    assert_eq!(condition(&failed, "Stalled")["status"], "True");
    platform.patch(PLATFORM_MESH, NAMESPACE, NAME, json!({"spec": {"suspend": true}})).await?;
    toys.patch(with_charts(json!([
        flux("api", replicas(1)),
        flux("web", replicas(2)),
        flux("new", json!({}))
    ])))
    .await?;
    web.until("has the edit", |it| it["spec"]["values"]["replicas"] == 2).await?;
    let source = object(OCI_REPOSITORY, "web");
    source.delete().await?;
    source.until("is back", |_| true).await?;
    toys.shows("WaitingForPlatformMesh", "Stopped", "").await?;
    assert!(!object(HELM_RELEASE, "new").exists().await?);
    platform.patch(PLATFORM_MESH, NAMESPACE, NAME, json!({"spec": {"suspend": false}})).await?;
    platform.flux.release("api");
    toys.ready().await?;

    let from_helm = json!({"type": "helm", "registry": "https://charts.example.com"});
    platform.flux.hold_uninstall("new");
    toys.patch(with_charts(json!([flux("api", from_helm), flux("web", json!({}))]))).await?;
    toys.shows("AwaitingApproval", "AwaitingApproval", "uninstalls").await?;
    // The edits of the other charts go ahead.
    let silence = || platform.audit.assert_silent_for(2 * crate::scene::MOMENT);
    platform_mesh_e2e::eventually("the operator only waits", silence).await?;
    assert!(object(HELM_RELEASE, "new").get().await?["metadata"]["deletionTimestamp"].is_null());
    toys.approve("/new").await?;
    toys.shows("Deploying", "Stopped", "new is being deleted").await?;
    assert!(object(OCI_REPOSITORY, "new").exists().await?);
    platform.flux.release("new");
    toys.ready().await?;
    let spec = api.get().await?["spec"].take();
    assert!(
        spec["chart"]["spec"]["sourceRef"]["kind"] == "HelmRepository"
            && spec["chartRef"].is_null()
    );
    assert!(spec["values"].is_null() && web.get().await?["spec"]["values"].is_null());
    for name in ["api", "new"] {
        assert!(!object(OCI_REPOSITORY, name).exists().await?, "{name}");
    }
    assert_quiet(&platform, &mut operator).await?;

    // What is deleted follows from the record, whatever has become of the spec.
    toys.patch(with_charts(json!([{}]))).await?;
    toys.shows("Pending", "InvalidInput", "runtimeDeployments[0]: give either").await?;
    assert!(api.exists().await?);
    toys.delete().await?;
    toys.gone().await?;
    assert!(!api.exists().await? && !web.exists().await? && !source.exists().await?);
    assert!(platform.list(HELM_REPOSITORY, NAMESPACE).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_managed_provider_takes_neither_a_helm_install_nor_a_release_that_a_chart_would_delete()
-> Result<()> {
    let (platform, mut operator) = start().await?;
    let toys = Handle::managed(&platform, "toys")
        .create(with_charts(json!([flux("api", json!({}))])))
        .await?;
    toys.ready().await?;
    operator.terminate().await?;
    let release = Handle::new(&platform, HELM_RELEASE, NAMESPACE, "api");
    let spec = release.get().await?["spec"].take();
    release.delete().await?;
    release.gone().await?;
    let cli =
        crate::command_line::CommandLine::on(&platform, platform_mesh_e2e::Credentials::Admin)
            .await?;
    cli.helm_install(NAMESPACE, "api").await?;
    operator.restart().await?;
    toys.shows("Deploying", "Contested", "a `helm install`").await?;

    let annotations =
        json!({"core.platform-mesh.io/adopt": "true", "meta.helm.sh/release-name": "parent"});
    release.create(json!({"metadata": {"annotations": annotations}, "spec": spec})).await?;
    toys.shows("Deploying", "Contested", "whose uninstall would delete it").await.map(drop)
}

#[tokio::test]
async fn a_managed_provider_leaves_a_release_of_the_platform_or_of_another_provider_alone()
-> Result<()> {
    let (platform, _operator) = start().await?;
    let portal = platform.get(HELM_RELEASE, NAMESPACE, "portal").await?["spec"].take();
    let first = Handle::managed(&platform, "first")
        .create(with_charts(json!([flux("web", json!({}))])))
        .await?;
    first.ready().await?;
    let second = Handle::managed(&platform, "second").create(with_charts(json!([]))).await?;
    for (chart, why) in
        [("portal", "belongs to a PlatformMesh"), ("web", "belongs to ManagedProvider")]
    {
        second.patch(with_charts(json!([flux(chart, json!({"values": {"a": 1}}))]))).await?;
        second.shows("Deploying", "Contested", why).await?;
    }
    second.delete().await?;
    second.gone().await?;
    assert_eq!(platform.get(HELM_RELEASE, NAMESPACE, "portal").await?["spec"], portal);

    // Nor does the platform take a provider's.
    platform
        .patch(
            PLATFORM_MESH,
            NAMESPACE,
            NAME,
            json!({"spec": {"values": {"web": {"enabled": true}}}}),
        )
        .await?;
    platform.wait_condition(NAMESPACE, NAME, "Ready", "Contested", "web").await?;
    let web = platform.get(HELM_RELEASE, NAMESPACE, "web").await?;
    assert!(web["spec"]["values"].is_null() && web["spec"]["releaseName"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_version_that_ocm_has_not_resolved_is_not_ready_and_changes_no_release() -> Result<()> {
    let (platform, mut operator) = start().await?;
    let object = |kind| Handle::new(&platform, kind, NAMESPACE, "web");
    let entry = |version: &str| {
        let ocm = json!({"registry": "registry.example.com/a", "component": "example.com/web", "version": version, "values": {"for": version}});
        with_charts(json!([{"ocm": ocm}]))
    };
    // The stand-in resolves only Resources.
    let report = async |version: &str, ready: &str| {
        let generation = object(OCM_COMPONENT).get().await?["metadata"]["generation"].take();
        let ready = json!({"type": "Ready", "status": ready, "reason": "Said", "message": "no downgrade", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"observedGeneration": generation, "conditions": [ready], "component": {"version": version, "component": "example.com/web", "repositorySpec": {}}});
        platform.patch_status(OCM_COMPONENT, NAMESPACE, "web", status).await
    };
    let toys = Handle::managed(&platform, "toys").create(entry("1.0.0")).await?;
    toys.shows("Deploying", "Stopped", "resolve Component").await?;
    report("1.0.0", "True").await?;
    toys.ready().await?;
    assert_quiet(&platform, &mut operator).await?;
    // Its Resource looks like a user's own, for which another controller would write this source.
    let source = object(OCI_REPOSITORY).get().await?;
    let managers = source["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut writers =
        managers.filter(|it| it["subresource"].is_null() && it["operation"] == "Apply");
    assert!(writers.all(|it| it["manager"].to_string().contains("ManagedProvider")), "{source}");

    toys.patch(entry("0.9.0")).await?;
    toys.shows("Deploying", "Stopped", "resolve Component").await?;
    report("1.0.0", "False").await?;
    toys.shows("Deploying", "Stopped", "no downgrade").await?;
    toys.patch(entry("2.0.0")).await?;
    object(OCM_COMPONENT).until("has the version", |it| it["spec"]["semver"] == "2.0.0").await?;
    report("2.0.0", "True").await?;
    toys.shows("Deploying", "Stopped", "resolve Resource").await?;
    assert_eq!(object(HELM_RELEASE).get().await?["spec"]["values"]["for"], "1.0.0");
    platform.ocm.set_version("web", "2.0.0");
    toys.ready().await?;
    assert_eq!(object(OCI_REPOSITORY).get().await?["spec"]["ref"]["tag"], "2.0.0");

    toys.delete().await?;
    toys.gone().await?;
    for kind in [HELM_RELEASE, OCI_REPOSITORY, RESOURCE, OCM_COMPONENT, OCM_REPOSITORY] {
        assert!(!object(kind).exists().await?, "{kind:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_deletion_waits_for_no_missing_kind_and_no_subroutine_that_is_off() -> Result<()> {
    let platform = Platform::with_crds(Crds::Only(&[])).await?;
    platform.apply(INPUT).await?;
    let _operator = platform.operator().args(WITHOUT_KCP).start().await?;
    let mut body = with_charts(json!([flux("web", json!({}))]));
    let ours = ["runtime-deployments", "kubeconfig-secret", "provider-resource"]
        .map(|it| format!("providers.platform-mesh.io/{it}"));
    body["metadata"]["finalizers"] = json!([ours[0], "example.com/other", ours[1], ours[2]]);
    let toys = Handle::managed(&platform, "toys").create(body).await?;
    toys.delete().await?;
    toys.until("has only the other finalizer", |it| {
        it["metadata"]["finalizers"] == json!(["example.com/other"])
    })
    .await
    .map(drop)
}
