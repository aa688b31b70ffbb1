//! What the set-up shows: delivery, one edit, and silence.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, HELM_RELEASE, Kind, PLATFORM_MESH, RESOURCE};
use platform_mesh_e2e::{Controllers, eventually};
use platform_mesh_operator::wait_until_ready;
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::object::Key;
use serde_json::{Value, json};

use crate::quoted;

const PATIENCE: Duration = Duration::from_secs(180);
const SILENCE: Duration = Duration::from_secs(3);

/// Shows progress until the PlatformMesh is Ready.
pub async fn deliver(platform: &impl Controllers, mesh: &Key) -> Result<()> {
    println!("Applied PlatformMesh {mesh}. This is `platform-mesh-operator status --wait`:\n");
    let mut approved = Vec::new();
    let reviewing = async {
        loop {
            approved.extend(approve(platform, mesh).await?);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let outcome: Result<()> = tokio::select! {
        outcome = wait_until_ready(platform.client(), mesh.namespace(), mesh.name(), PATIENCE) => outcome,
        failure = reviewing => failure,
    };
    // Only now, because the view redraws itself.
    approved.iter().for_each(|id| println!("  Approved {id}."));
    outcome
}

/// In Manual mode the tour plays the reviewer. Returns the id that it approved.
async fn approve(platform: &impl Controllers, mesh: &Key) -> Result<Option<String>> {
    let object = platform.get(PLATFORM_MESH, mesh.namespace(), mesh.name()).await?;
    let annotation = platform_mesh_api::APPROVE_PLAN_ANNOTATION;
    let plan = &object["status"]["plan"]["id"];
    let id = plan.as_str().filter(|_| object["metadata"]["annotations"][annotation] != *plan);
    if id.is_some() {
        let patch = json!({"metadata": {"annotations": {annotation: id}}});
        platform.patch(PLATFORM_MESH, mesh.namespace(), mesh.name(), patch).await?;
    }
    Ok(id.map(String::from))
}

/// A Helm value of one service, set through the PlatformMesh.
pub struct Edit {
    mesh: Key,
    kind: Kind,
    release: Key,
    /// Whether `spec.values` has its services under the key `services`.
    is_nested: bool,
}

/// Makes one edit and shows it arrive. Returns `None` if the platform has no service.
pub async fn edit(platform: &impl Controllers, mesh: &Key) -> Result<Option<Edit>> {
    let Some(edit) = Edit::choose(platform, mesh).await? else {
        println!("\nThe platform has no service to edit.");
        return Ok(None);
    };
    let Edit { kind, release, .. } = &edit;
    println!("\nSetting the Helm value `greeting` of {} in the PlatformMesh.", release.name());
    let (mark, started) = (platform.plane().audit.mark(), Instant::now());
    platform.patch(PLATFORM_MESH, mesh.namespace(), mesh.name(), edit.patch("hello")).await?;
    eventually("the edit arrives", || async {
        if let Some(id) = approve(platform, mesh).await? {
            println!("  Approved {id}.");
        }
        let spec = &platform.get(*kind, release.namespace(), release.name()).await?["spec"];
        let values = spec["source"]["helm"]["values"]
            .as_str()
            .map_or(Ok(spec["values"].clone()), yaml::parse)?;
        ensure!(values["greeting"] == "hello", "the release does not have it");
        Ok(())
    })
    .await?;
    println!("  It reached {} {release} after {} ms.", kind.kind, started.elapsed().as_millis());

    platform.wait_ready(mesh.namespace(), mesh.name()).await?;
    println!("  The operator's writes, from the API server's audit log:");
    for write in platform.plane().audit.writes_since(mark).await? {
        println!(
            "    {}",
            [write.verb, write.resource, write.name, write.subresource].join(" ").trim_end()
        );
    }
    Ok(Some(edit))
}

pub async fn silence(platform: &impl Controllers) -> Result<()> {
    println!("\nWatching the audit log for {} s...", SILENCE.as_secs());
    platform.plane().audit.assert_silent_for(SILENCE).await?;
    println!("  0 writes. The platform is settled.");
    Ok(())
}

impl Edit {
    async fn choose(platform: &impl Controllers, mesh: &Key) -> Result<Option<Self>> {
        let object = platform.get(PLATFORM_MESH, mesh.namespace(), mesh.name()).await?;
        let is_nested = object["spec"]["values"]["services"].is_object();
        let resources = platform.list(RESOURCE, mesh.namespace()).await?;
        for component in object["status"]["components"].as_array().into_iter().flatten().rev() {
            let [namespace, name] =
                ["namespace", "name"].map(|key| component[key].as_str().unwrap_or_default());
            // Only a service's chart Resource is named so; infra is edited elsewhere.
            if !resources
                .iter()
                .any(|resource| resource["metadata"]["name"] == format!("{name}-chart"))
            {
                continue;
            }
            for kind in [HELM_RELEASE, APPLICATION] {
                if platform.find(kind, namespace, name).await?.is_some() {
                    return Ok(Some(Self {
                        mesh: mesh.clone(),
                        kind,
                        release: Key::new(namespace, name),
                        is_nested,
                    }));
                }
            }
        }
        Ok(None)
    }

    fn patch(&self, greeting: &str) -> Value {
        let services = json!({self.release.name(): {"values": {"greeting": greeting}}});
        json!({"spec": {"values": if self.is_nested { json!({"services": services}) } else { services }}})
    }

    /// Commands that make the edit again, and show its result.
    pub fn to_try(&self) -> [String; 3] {
        let (Self { mesh, kind, release, .. }, patch) =
            (self, quoted(&self.patch("again").to_string()));
        [
            format!(
                "kubectl -n {} patch platformmesh {} --type merge -p {patch}",
                mesh.namespace(),
                mesh.name()
            ),
            format!(
                "kubectl -n {} get {} {} -o yaml",
                release.namespace(),
                kind.plural,
                release.name()
            ),
            format!("kubectl -n {} get platformmesh,events", mesh.namespace()),
        ]
    }
}
