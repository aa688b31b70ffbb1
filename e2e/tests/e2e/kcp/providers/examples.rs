//! The public examples of a ManagedProvider, on the real kcp, Flux and OCM.

use platform_mesh_e2e::{Artifact, Content, RealPlatform, Source, reference_data};

use super::*;

const CHARTS: [(&str, &str); 3] = [
    ("wildwest-controller", "controller-chart"),
    ("wildwest-portal", "portal-chart"),
    ("wildwest-armament-sync", "armament-sync-chart"),
];

/// An example, with its charts in the local registry.
fn example(platform: &RealPlatform, file: &str) -> Result<Value> {
    let text =
        std::fs::read_to_string(reference_data()?.join("compat/providers-examples").join(file))?;
    let mut example = parse_yaml(&text)?.remove(0);
    for entry in example["spec"]["runtimeDeployments"].as_array_mut().context("no charts")? {
        if let Some(flux) = entry.get_mut("flux") {
            (flux["registry"], flux["insecure"]) =
                (format!("{}/charts", platform.servers.registry.host()).into(), true.into());
        } else {
            entry["ocm"]["registry"] = platform.servers.registry.url().into();
        }
    }
    Ok(example)
}

#[tokio::test]
#[cfg_attr(
    not(all(controller_binaries, reference_data)),
    ignore = "needs CONTROLLER_BINARIES and REFERENCE_DATA"
)]
async fn real_flux_installs_them_and_their_deletion_follows_cleanup_on_delete() -> Result<()> {
    let manifests = reference_data()?.join("compat/kcp-content");
    let mut scene =
        Scene::on(RealPlatform::with_flux().await?, Flavour::Real, Crds::Real, &manifests).await?;
    scene.kcp.install().await?;
    let platform = &scene.platform;
    for version in ["0.0.9", "0.0.12"] {
        let charts = CHARTS.map(|(name, resource)| {
            Artifact::new(&[], resource, name, version, Content::Chart(Source::Oci))
        });
        platform.push("github.com/platform-mesh/provider-quickstart", version, &charts).await?;
    }
    platform.apply(&INPUT.replace("{portal: {enabled: true}}", "{}")).await?;
    let mut operator = scene.operator().start().await?;
    let installed = async || {
        let mut versions = Vec::new();
        for (name, _) in CHARTS {
            versions.extend(platform.installed(NAMESPACE, name).await?.map(|it| it.chart));
        }
        anyhow::Ok(versions)
    };

    let wildwest = Handle::managed(platform, "wildwest")
        .create(example(platform, "wildwest-flux.yaml")?)
        .await?;
    wildwest.ready().await?;
    assert_eq!(installed().await?, ["0.0.9"; 3]);
    let copy = Handle::new(platform, SECRET, NAMESPACE, "wildwest-provider-kubeconfig");
    let kubeconfig = copy.kubeconfig().await?;
    answers(&log_in(&kubeconfig).await?, CONTENT, 200).await?;
    scene.assert_silent(&mut operator).await?;

    let workspace = workspace_of(&scene, "system", "wildwest").await?;
    wildwest.delete().await?;
    wildwest.gone().await?;
    assert!(installed().await?.is_empty() && !copy.exists().await? && workspace.exists().await?);

    let wildwest = wildwest.create(example(platform, "wildwest-ocm.yaml")?).await?;
    let mut spec = wildwest.ready().await?["spec"].take();
    assert_eq!(
        (installed().await?, copy.kubeconfig().await?),
        (vec!["0.0.12".to_owned(); 3], kubeconfig)
    );
    scene.assert_silent(&mut operator).await?;

    spec["runtimeDeployments"][0]["ocm"]["version"] = "0.0.9".into();
    spec["cleanupOnDelete"] = true.into();
    wildwest.patch(json!({"spec": spec})).await?;
    wildwest.shows("Deploying", "Stopped", "downgrade").await?;
    assert_eq!(installed().await?, ["0.0.12"; 3]);

    // A Provider in that workspace goes with it.
    let inside = enter(&scene, &format!("{PROVIDERS}:{}", workspace.name)).await?;
    let held = Handle::new(&inside, PROVIDER, "", "inner").create(json!({"spec": {}})).await?;
    held.ready().await?;
    // It makes the deletion last until the operator has missed the Secret's namespace.
    let latch = Handle::new(&inside, platform_mesh_e2e::kinds::NAMESPACE, "", "latch");
    let latch = latch.create(json!({"metadata": {"finalizers": ["example.com/latch"]}})).await?;
    let inner = workspace_of(&scene, &workspace.name, "inner").await?;
    wildwest.delete().await?;
    held.shows("ProvisioningKubeconfig", "Stopped", "workspace is being deleted").await?;
    latch.patch(json!({"metadata": {"finalizers": null}})).await?;
    inner.gone().await?;
    if let Err(error) = wildwest.gone().await {
        return Err(error.context(format!("kcp has its workspace as {:?}", workspace.get().await)));
    }
    assert!(installed().await?.is_empty() && !workspace.exists().await?);
    Ok(())
}
