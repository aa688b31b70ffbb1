//! What `--real` shows: the example as Helm installed it, an upgrade, a failure and the way back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{OCM_COMPONENT, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Content, Controllers, RealPlatform, Source, condition, eventually,
};
use platform_mesh_operator::wait_until_ready;
use platform_mesh_subroutines::object::Key;
use serde_json::{Value, json};

/// As in the example.
const COMPONENT: &str = "example.com/platform";
const RELEASES: [(&str, &str); 4] = [
    ("cert-manager", "cert-manager"),
    ("platform-mesh-system", "database"),
    ("platform-mesh-system", "runbooks"),
    ("platform-mesh-system", "storefront"),
];
const PATIENCE: Duration = Duration::from_secs(300);

/// What the example's profile asks OCM for, but for the storefront's chart.
fn artifacts(version: &str) -> Vec<Artifact> {
    let of_cert_manager = |resource, name, content| {
        Artifact::new(&["cert-manager"], resource, name, version, content)
    };
    let mut all = vec![
        of_cert_manager("chart", "cert-manager", Content::Chart(Source::Oci)),
        Artifact {
            name: "postgresql".into(),
            ..Artifact::chart("database", Source::Helm, version)
        },
        Artifact::chart("runbooks", Source::Git, version),
        Artifact::image("storefront", version),
    ];
    let images = ["controller-image", "webhook-image", "cainjector-image"];
    all.extend(images.map(|image| of_cert_manager(image, image, Content::Image)));
    all
}

fn storefront(version: &str) -> Artifact {
    Artifact::chart("storefront", Source::Oci, version)
}

pub async fn publish_first_version(platform: &RealPlatform) -> Result<()> {
    println!("Publishing the charts, and version 1.0.0 of the OCM component {COMPONENT}...");
    platform
        .push(COMPONENT, "1.0.0", &[artifacts("1.0.0"), vec![storefront("1.0.0")]].concat())
        .await
}

pub async fn show_installed(platform: &RealPlatform) -> Result<()> {
    println!("\n  {:<14}{:<8}{:<8}Helm revision", "Installed", "Chart", "Image");
    for (namespace, name) in RELEASES {
        let found = platform.installed(namespace, name).await?;
        let found = found.with_context(|| format!("{name} is not installed"))?;
        println!("  {name:<14}{:<8}{:<8}{}", found.chart, found.image, found.helm_revision);
    }
    Ok(())
}

pub async fn upgrade_fail_and_roll_back(platform: &RealPlatform, mesh: &Key) -> Result<()> {
    let wait = || wait_until_ready(platform.client(), mesh.namespace(), mesh.name(), PATIENCE);

    println!("\n== Upgrading to version 1.1.0, which has new charts and images.\n");
    move_to(platform, mesh, "1.1.0", &[artifacts("1.1.0"), vec![storefront("1.1.0")]].concat())
        .await?;
    wait().await?;
    show_installed(platform).await?;

    println!("\n== Upgrading to version 1.2.0, whose storefront chart is broken.");
    println!("   Flux tries four times, which takes about a minute.\n");
    let broken = [artifacts("1.1.0"), vec![storefront("1.2.0").broken()]].concat();
    move_to(platform, mesh, "1.2.0", &broken).await?;
    let outcome = wait().await;
    let object = read(platform, mesh).await?;
    ensure!(condition(&object, "Stalled").is_object(), "the upgrade did not fail: {outcome:?}");

    let good = &object["status"]["lastReadyRevision"];
    println!("\n== Setting spec.rollbackTo to {good}, the last revision that was Ready.\n");
    let patch = json!({"spec": {"rollbackTo": good}});
    platform.patch(PLATFORM_MESH, mesh.namespace(), mesh.name(), patch).await?;
    wait().await?;
    show_installed(platform).await
}

/// Publishes a version, sets it in the OCM Component, and waits for the revision that has it.
async fn move_to(
    platform: &RealPlatform,
    mesh: &Key,
    version: &str,
    artifacts: &[Artifact],
) -> Result<()> {
    let before = read(platform, mesh).await?["status"]["revision"].take();
    platform.push(COMPONENT, version, artifacts).await?;
    let patch = json!({"spec": {"semver": version}});
    platform.patch(OCM_COMPONENT, mesh.namespace(), "platform-mesh", patch).await?;
    eventually("the version is in force", || async {
        ensure!(read(platform, mesh).await?["status"]["revision"] != before, "it is not");
        Ok(())
    })
    .await
}

async fn read(platform: &RealPlatform, mesh: &Key) -> Result<Value> {
    platform.get(PLATFORM_MESH, mesh.namespace(), mesh.name()).await
}

pub fn to_try(mesh: &Key) -> Vec<String> {
    let kubectl = format!("kubectl -n {}", mesh.namespace());
    vec![
        format!("{kubectl} get platformmesh,helmreleases,configmaps"),
        format!(
            r#"{kubectl} patch platformmesh {} --type merge -p '{{"spec": {{"rollbackTo": 1}}}}'"#,
            mesh.name()
        ),
    ]
}
