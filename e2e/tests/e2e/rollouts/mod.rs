//! `spec.rollout`, on the stand-ins. `delivery/rollouts.rs` has it on the real controllers too.

mod commands;
mod failures;
mod new_chart;
mod order;
mod records;
mod visibility;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Artifact, Controllers, Launch, Operator, Platform, Source, eventually};
use serde_json::{Value, json};

use crate::scene::*;

pub const SERVICES: [&str; 4] = ["api", "db", "other", "web"];

/// `web` depends on `api`, and that on `db`. `other` stands alone.
pub fn chain() -> Value {
    let mut input = services(&SERVICES);
    input["components"]["services"]["api"]["dependsOn"] = json!([{"name": "db"}]);
    input["components"]["services"]["web"]["dependsOn"] = json!([{"name": "api"}]);
    input
}

/// The chain at version 1.0.0 as revision 1, and then with an ordered rollout and these `settings`.
async fn start(platform: &Platform, settings: Value) -> Result<(Mesh<'_>, Operator)> {
    start_with(platform, platform.operator(), settings).await
}

async fn start_with(
    platform: &Platform,
    launch: Launch,
    mut settings: Value,
) -> Result<(Mesh<'_>, Operator)> {
    let operator = launch.args(QUICK).start().await?;
    let mesh = Mesh::prepare(platform, chain()).await?;
    publish(&mesh, "1.0.0", "").await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    settings["strategy"] = "Ordered".into();
    mesh.patch_spec(json!({"rollout": settings})).await?;
    mesh.ready().await?;
    Ok((mesh, operator))
}

/// Every chart and image at `version`. The chart of the service `broken` is refused.
fn artifacts(version: &str, broken: &str) -> Vec<Artifact> {
    let of_service = |name| {
        let chart =
            Artifact { is_broken: name == broken, ..Artifact::chart(name, Source::Oci, version) };
        [chart, Artifact::image(name, version)]
    };
    SERVICES.into_iter().flat_map(of_service).collect()
}

pub async fn publish(mesh: &Mesh<'_>, version: &str, broken: &str) -> Result<()> {
    mesh.platform.publish(&mesh.namespace, version, &artifacts(version, broken)).await
}

/// Waits until the members of the rollout are as `expected`, which is written like `api=Moving db=Done`.
async fn members(mesh: &Mesh<'_>, expected: &str) -> Result<Value> {
    eventually(expected, || async {
        let found = mesh.get(PLATFORM_MESH, NAME).await?;
        let member =
            |it: &Value| Some(format!("{}={}", it["name"].as_str()?, it["rollout"].as_str()?));
        let components = found["status"]["components"].as_array().into_iter().flatten();
        ensure!(
            Vec::from_iter(components.filter_map(member)).join(" ") == expected,
            "{:#}",
            found["status"]
        );
        Ok(found)
    })
    .await
}

pub async fn phase(mesh: &Mesh<'_>, revision: i64, phase: &str) -> Result<Value> {
    eventually(&format!("the rollout of revision {revision} is {phase}"), || async {
        let found = mesh.get(PLATFORM_MESH, NAME).await?;
        let rollout = &found["status"]["rollout"];
        ensure!(
            rollout["revision"] == revision && rollout["phase"] == phase,
            "{:#}",
            found["status"]
        );
        Ok(found)
    })
    .await
}

async fn image_of(mesh: &Mesh<'_>, name: &str) -> Result<Value> {
    Ok(mesh.get(HELM_RELEASE, name).await?["spec"]["values"]["image"]["tag"].take())
}

/// What was installed since the first four installs, written like `db 2.0.0`.
pub async fn upgrades(mesh: &Mesh<'_>) -> Result<Vec<String>> {
    let history = mesh.platform.history(&mesh.namespace).await?;
    ensure!(
        history.iter().all(|(_, it)| it.chart == it.image),
        "a chart got another's image: {history:#?}"
    );
    let in_the_chain = history.into_iter().skip(SERVICES.len()).filter(|(name, _)| name != "other");
    Ok(in_the_chain.map(|(name, it)| format!("{name} {}", it.chart)).collect())
}

async fn gauge(
    operator: &Operator,
    name: &str,
    labels: &[(&str, &str)],
    expected: Option<f64>,
) -> Result<()> {
    eventually(&format!("{name} is {expected:?}"), || async {
        let found =
            operator.metrics().await?.sum(&format!("platform_mesh_operator_{name}"), labels);
        ensure!(found == expected, "it is {found:?}");
        Ok(())
    })
    .await
}
