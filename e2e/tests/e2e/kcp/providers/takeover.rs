//! `helm upgrade` from the Go operator's chart, while that has a ManagedProvider running.

use platform_mesh_e2e::ControlPlane;
use platform_mesh_e2e::kcp::kinds::ENDPOINT_SLICE;
use platform_mesh_e2e::kinds::{
    CLUSTER_ROLE_BINDING, NAMESPACE as NAMESPACES, OCI_REPOSITORY, SERVICE_ACCOUNT,
};

use super::*;
use crate::chart;

on_both! {
    #[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
    the_upgrade_moves_nothing;
}

const COPY: &str = "toys-provider-kubeconfig";

fn finalizers(names: &[&str]) -> Value {
    json!({"finalizers": Vec::from_iter(names.iter().map(|it| format!("providers.platform-mesh.io/{it}")))})
}

async fn the_upgrade_moves_nothing(flavour: Flavour) -> Result<()> {
    let platform = Platform::on(ControlPlane::start().await?);
    platform.install_crds(&Crds::Real.objects()?).await?;
    chart::install(&platform.plane, &chart::go_shaped_chart(&platform.plane.sandbox)?, json!({}))
        .await?;
    let mut scene =
        Scene::on(platform, flavour, Crds::Small, &repository().join("examples/kcp")).await?;
    scene.kcp.install().await?;
    scene.platform.apply(INPUT).await?;
    scene.edit(toggles(&["feature-providers"])).await?;
    // This operator only sets the platform up here, and leaves providers alone.
    let others = [
        "--controllers-managed-provider-enabled=false",
        "--providers-apiexport-endpointslice-name=none",
    ];
    let first = scene.operator().args(others).start().await?;
    scene.ready().await?;
    drop(first);

    let objects = as_the_go_operator(&scene).await?;
    let state = async || {
        let mut all = Vec::new();
        for object in &objects {
            let mut it = object.get().await?;
            // The safeguards cause no Helm upgrade.
            if object.kind == HELM_RELEASE {
                let safeguards = json!({"install": null, "upgrade": null});
                json_patch::merge(
                    &mut it,
                    &json!({"spec": safeguards, "metadata": {"generation": null}}),
                );
            }
            all.push(json!([
                it["metadata"]["uid"],
                it["metadata"]["generation"],
                it["spec"],
                it["data"],
                it["subjects"]
            ]));
        }
        anyhow::Ok(all)
    };
    let (before, plane) = (state().await?, &scene.platform.plane);
    chart::install(plane, &chart::folder(), json!({"operator": {"leaderElect": false}})).await?;
    let mut operator = chart::as_the_pod(plane, scene.operator()).await?.start().await?;
    let toys = Handle::managed(&scene.platform, "toys");
    toys.ready().await?;
    let mesh = Handle::new(&scene.platform, PLATFORM_MESH, NAMESPACE, NAME);
    mesh.until("has the status of the new CRD", |it| it["status"]["revision"] == 1).await?;
    scene.ready().await?;
    assert_eq!(state().await?, before);
    scene.assert_silent(&mut operator).await?;

    // They are ours now: a field that leaves the spec goes, and so do they in the end.
    toys.patch(with_charts(json!([flux("toys", json!({}))]))).await?;
    toys.ready().await?;
    assert!(scene.platform.get(HELM_RELEASE, NAMESPACE, "toys").await?["spec"]["values"].is_null());
    toys.delete().await?;
    toys.gone().await?;
    for object in
        objects.iter().filter(|it| it.name != "toys-provider" && it.name != "toys-provider-token")
    {
        assert!(!object.exists().await?, "{} {}", object.kind.kind, object.name);
    }
    Ok(())
}

/// `root:providers:system` as its controller for Providers reaches it, naming no field manager.
async fn through_the_export(scene: &Scene) -> Result<Cluster> {
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE).await?;
    let url = eventually("the export has an endpoint", || async {
        let slice = system.get(ENDPOINT_SLICE, "", "providers.platform-mesh.io").await?;
        slice["status"]["endpoints"][0]["url"].as_str().map(String::from).context("it has none")
    });
    let home = scene.kcp.workspace(PROVIDERS).await?.get(WORKSPACE, "", "system").await?;
    let id = home["spec"]["cluster"].as_str().context("no id")?;
    let server = format!("{}/clusters/{id}", url.await?);
    Ok(connect_at(&scene.kcp.kubeconfig("root")?, &server).await?.as_manager(""))
}

/// Writes what it would, with its plain creates and its field manager.
async fn as_the_go_operator(scene: &Scene) -> Result<Vec<Handle>> {
    let create = async |cluster: &Cluster, kind, namespace, name: &str, body| {
        Handle::new(&cluster.as_manager("manager"), kind, namespace, name).create(body).await
    };
    let (runtime, home) = (&*scene.platform, enter(scene, HOME).await?);
    let mut spec = with_charts(json!([flux("toys", json!({"values": {"replicas": 2}}))]));
    spec["spec"]["cleanupOnDelete"] = true.into();
    let toys = Handle::managed(runtime, "toys").create(spec).await?;
    let own = finalizers(&["provider-resource", "kubeconfig-secret", "runtime-deployments"]);
    runtime
        .as_manager("manager")
        .patch_object(&toys.get().await?, json!({"metadata": own}))
        .await?;
    let secret = json!({"namespace": NAMESPACE, "name": COPY, "key": "kubeconfig"});
    let provider = json!({"spec": {"providerKubeconfigSecret": secret}});
    let provider = create(&home, PROVIDER, "", "toys", provider).await?;
    let endpoint = through_the_export(scene).await?;
    let own = finalizers(&["provider-workspace", "scoped-kubeconfig"]);
    let held = eventually("the endpoint has the Provider", || {
        endpoint.patch(PROVIDER, "", "toys", json!({"metadata": own}))
    });
    let managers = held.await?["metadata"]["managedFields"].to_string();
    assert!(managers.contains(r#""manager":"kcp""#), "{managers}");

    let Handle { cluster, name, .. } = workspace_of(scene, "system", "toys").await?;
    let workspace = create(
        &cluster,
        WORKSPACE,
        "",
        &name,
        json!({"spec": {"type": {"name": "provider", "path": "root"}}}),
    )
    .await?;
    let inside = enter(scene, &format!("{PROVIDERS}:{name}")).await?;
    inside.apply("{apiVersion: v1, kind: Namespace, metadata: {name: default}}").await?;
    let account = create(&inside, SERVICE_ACCOUNT, "default", "toys-provider", json!({})).await?;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "toys-provider"}],
    });
    let binding = create(&inside, CLUSTER_ROLE_BINDING, "", "toys-provider", binding).await?;
    let annotations = json!({"kubernetes.io/service-account.name": "toys-provider"});
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}});
    let token = create(&inside, SECRET, "default", "toys-provider-token", token).await?;
    let data =
        token.until("is filled in", |it| it["data"]["token"].is_string()).await?["data"].take();

    let id = workspace.get().await?["spec"]["cluster"].take();
    let server = format!("{}/clusters/{}", scene.kcp.url(), id.as_str().unwrap_or_default());
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "preferences": {}, "current-context": "default-context",
        "clusters": [{"name": "default-cluster", "cluster": {"server": server, "certificate-authority-data": data["ca.crt"]}}],
        "users": [{"name": "default-auth", "user": {"token": decoded(&data["token"])?}}],
        "contexts": [{"name": "default-context", "context": {"cluster": "default-cluster", "user": "default-auth"}}],
    });
    let mut objects = vec![workspace, account, binding, token];
    create(&home, NAMESPACES, "", NAMESPACE, json!({})).await?;
    for (owner, writer) in [(&provider, endpoint), (&toys, runtime.as_manager("manager"))] {
        let body = json!({"data": {"kubeconfig": BASE64_STANDARD.encode(kubeconfig.to_string())}});
        Handle::new(&writer, SECRET, NAMESPACE, COPY).create(body).await?;
        objects.push(Handle::new(&owner.cluster, SECRET, NAMESPACE, COPY));
        let status = json!({"phase": "Ready", "providerKubeconfigSecretRef": {"namespace": NAMESPACE, "name": COPY}});
        owner.cluster.patch_status(owner.kind, &owner.namespace, "toys", status).await?;
    }

    let source = json!({
        "url": "oci://registry.example.com/charts/toys", "ref": {"tag": "1.0.0"},
        "provider": "generic", "interval": "1m0s", "insecure": false,
        "layerSelector": {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": "copy"},
    });
    let chart = json!({"kind": "OCIRepository", "name": "toys", "namespace": NAMESPACE});
    let release = json!({"interval": "5m", "chartRef": chart, "values": {"replicas": 2}});
    for (kind, spec) in [(OCI_REPOSITORY, source), (HELM_RELEASE, release)] {
        objects.push(create(runtime, kind, NAMESPACE, "toys", json!({"spec": spec})).await?);
    }
    objects.extend([provider, toys]);
    Ok(objects)
}
