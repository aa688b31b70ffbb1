//! A ManagedProvider's Provider and the copy of its kubeconfig, under the chart's permissions.

use platform_mesh_e2e::kcp::Trouble;
use platform_mesh_e2e::kinds::NAMESPACE as NAMESPACES;
use platform_mesh_e2e::{Credentials, Mark};

use super::*;
use crate::chart;
use crate::command_line::CommandLine;

on_both! { a_managed_provider_gets_a_provider_and_a_copy_and_is_deleted_as_its_spec_says; }

const COPY: &str = "toys-provider-kubeconfig";

async fn a_managed_provider_gets_a_provider_and_a_copy_and_is_deleted_as_its_spec_says(
    flavour: Flavour,
) -> Result<()> {
    let scene = with_providers(flavour).await?;
    let (platform, plane) = (&scene.platform, &scene.platform.plane);
    chart::install(
        plane,
        &chart::folder(),
        json!({"crds": {"enabled": false}, "operator": {"leaderElect": false}}),
    )
    .await?;
    let spec = with_charts(json!([flux("toys", json!({}))]));
    let toys = Handle::managed(platform, "toys").create(spec.clone()).await?;
    platform.flux.queue("portal");
    let mut operator = chart::as_the_pod(plane, scene.operator()).await?.start().await?;
    let home = enter(&scene, HOME).await?;
    toys.shows("WaitingForPlatformMesh", "Stopped", "is not Ready").await?;
    let (provider, release) = (
        Handle::new(&home, PROVIDER, "", "toys"),
        Handle::new(platform, HELM_RELEASE, NAMESPACE, "toys"),
    );
    assert!(!provider.exists().await? && !release.exists().await?);

    platform.flux.release("portal");
    let status = toys.ready().await?["status"].take();
    assert_eq!(
        status["providerKubeconfigSecretRef"],
        json!({"namespace": NAMESPACE, "name": COPY})
    );
    let [original, copy] = [&home, platform].map(|it| Handle::new(it, SECRET, NAMESPACE, COPY));
    let kubeconfig = copy.kubeconfig().await?;
    assert_eq!(kubeconfig, original.kubeconfig().await?);
    answers(&log_in(&kubeconfig).await?, CONFIG_MAP, 200).await?;
    let page = CommandLine::on(platform, Credentials::Admin).await?.run("status").await?.stdout;
    assert!(page.contains(&format!("ManagedProvider {NAMESPACE}/toys  Ready")), "{page}");
    scene.assert_silent(&mut operator).await?;

    // A rotation reaches the copy.
    let workspace = workspace_of(&scene, "system", "toys").await?;
    let inside = enter(&scene, &format!("{PROVIDERS}:{}", workspace.name)).await?;
    inside.delete(SECRET, "default", "toys-provider-token").await?;
    let kubeconfig = copy.next_kubeconfig(&kubeconfig).await?;
    answers(&log_in(&kubeconfig).await?, CONFIG_MAP, 200).await?;

    a_managed_provider_takes_nothing_that_is_someone_elses(&scene, &toys, &provider).await?;
    the_copy_follows_the_target_cluster(&scene, &toys, &copy).await?;

    // It had the finalizer for the Provider, and no longer wants that deleted.
    for cleans_up in [true, false] {
        toys.patch(json!({"spec": {"cleanupOnDelete": cleans_up}})).await?;
        toys.ready().await?;
    }
    toys.delete().await?;
    toys.gone().await?;
    assert!(!release.exists().await? && !copy.exists().await?);
    assert!(provider.exists().await? && workspace.exists().await?);

    let toys = toys.create(spec).await?;
    toys.patch(json!({"spec": {"cleanupOnDelete": true}})).await?;
    toys.ready().await?;
    assert_eq!(copy.kubeconfig().await?, kubeconfig);
    toys.delete().await?;
    toys.gone().await?;
    assert!(!provider.exists().await? && !workspace.exists().await? && !original.exists().await?);
    chart::assert_nothing_was_refused(plane).await
}

#[tokio::test]
async fn a_starting_shard_does_not_make_a_provider_count_as_gone() -> Result<()> {
    let scene = with_providers(Flavour::StandIn).await?;
    let mut spec = with_charts(json!([]));
    spec["spec"]["cleanupOnDelete"] = true.into();
    let toys = Handle::managed(&scene.platform, "toys").create(spec).await?;
    let mut operator = scene.operator().start().await?;
    toys.ready().await?;

    operator.kill();
    let kind = "root:providers:system/apis/providers.platform-mesh.io";
    scene.kcp.stand_in()?.set_trouble(Some((kind, Trouble::NotFound)));
    toys.delete().await?;
    operator.restart().await?;
    toys.shows("Deleting", "Stopped", "is not installed in root:providers:system").await?;
    scene.kcp.stand_in()?.set_trouble(None);
    toys.gone().await?;
    assert!(enter(&scene, HOME).await?.list(PROVIDER, "").await?.is_empty());
    Ok(())
}

async fn a_managed_provider_takes_nothing_that_is_someone_elses(
    scene: &Scene,
    toys: &Handle,
    provider: &Handle,
) -> Result<()> {
    let (platform, before) = (&scene.platform, provider.get().await?["spec"].take());
    let mut rival = with_charts(json!([]));
    rival["spec"]["provider"] = json!({"path": HOME, "name": "toys"});
    rival["spec"]["cleanupOnDelete"] = true.into();
    let rival = Handle::managed(platform, "rival").create(rival).await?;
    rival.shows("CopyingKubeconfigFailed", "Contested", "belongs to ManagedProvider").await?;

    // The name keeps it from getting a workspace, which this test does not need.
    let tenants = Handle::new(&provider.cluster, PROVIDER, "", "a.tenant")
        .create(json!({"spec": {}}))
        .await?;
    rival.patch(json!({"spec": {"provider": {"name": "a.tenant"}}})).await?;
    rival.shows("CopyingKubeconfigFailed", "Contested", "is adopted only if").await?;
    rival.delete().await?;
    rival.gone().await?;
    assert_eq!(
        (tenants.get().await?["spec"].take(), provider.get().await?["spec"].take()),
        (json!({}), before)
    );

    let platforms = platform.get(SECRET, NAMESPACE, "portal-kubeconfig").await?;
    for (name, why) in [
        ("portal-kubeconfig", "belongs to a PlatformMesh"),
        ("kubeconfig-kcp-admin", "made by someone else"),
    ] {
        toys.patch(
            json!({"spec": {"providerKubeconfigSecret": {"name": name, "key": "kubeconfig"}}}),
        )
        .await?;
        toys.shows("CopyingKubeconfigFailed", "Contested", why).await?;
    }
    assert_eq!(platform.get(SECRET, NAMESPACE, "portal-kubeconfig").await?, platforms);
    toys.patch(json!({"spec": {"providerKubeconfigSecret": null}})).await?;
    toys.ready().await.map(drop)
}

async fn the_copy_follows_the_target_cluster(
    scene: &Scene,
    toys: &Handle,
    copy: &Handle,
) -> Result<()> {
    let edge = scene.platform.plane.another(&[]).await?;
    let kubeconfig = std::fs::read_to_string(edge.kubeconfig(Credentials::Operator)?)?;
    let login = |text: String| json!({"stringData": {"kubeconfig": text}});
    let secret = Handle::new(&scene.platform, SECRET, NAMESPACE, "edge");
    let secret = secret.create(login(kubeconfig.replace("\"token\"", "\"tokenFile\""))).await?;
    toys.patch(json!({"spec": {"runtimeKubeconfigSecretName": "edge"}})).await?;
    toys.approve("another cluster").await?;
    toys.shows("CopyingKubeconfigFailed", "InvalidInput", "must hold its credentials inline")
        .await?;
    assert!(
        edge.audit.requests_since(Mark::START).await?.iter().all(|it| it.resource != "secrets")
    );

    secret.patch(login(kubeconfig)).await?;
    toys.ready().await?;
    let (remote, release) = (
        Handle::new(&edge.admin, SECRET, NAMESPACE, COPY),
        Handle::new(&scene.platform, HELM_RELEASE, NAMESPACE, "toys"),
    );
    assert!(remote.exists().await? && !copy.exists().await?);
    assert_eq!(release.get().await?["spec"]["kubeConfig"]["secretRef"]["name"], "edge");

    toys.patch(json!({"spec": {"runtimeKubeconfigSecretName": null}})).await?;
    toys.approve("another cluster").await?;
    toys.ready().await?;
    assert!(copy.exists().await? && !remote.exists().await?);
    assert!(release.get().await?["spec"]["kubeConfig"].is_null());
    edge.admin.get(NAMESPACES, "", NAMESPACE).await?;

    // A deletion does not wait for a cluster whose kubeconfig is gone.
    let mut spec = with_charts(json!([]));
    spec["spec"]["runtimeKubeconfigSecretName"] = "edge".into();
    let far = Handle::managed(&scene.platform, "far").create(spec).await?;
    far.ready().await?;
    secret.delete().await?;
    far.shows("CopyingKubeconfig", "Stopped", "edge does not exist").await?;
    far.delete().await?;
    far.gone().await
}
