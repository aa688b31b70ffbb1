//! Revisions that are missing, damaged or from the future.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::Platform;
use platform_mesh_e2e::kinds::*;
use serde_json::json;

use crate::scene::*;

/// A revision is immutable, so changing one means making it again.
async fn forge(mesh: &Mesh<'_>, number: u32, key: &str, content: &str) -> Result<()> {
    let name = format!("mesh-revision-{number}");
    let mut secret = mesh.get(SECRET, &name).await?;
    assert_eq!(secret["immutable"], true);
    secret["data"][key] = BASE64_STANDARD.encode(content).into();
    secret["metadata"] = json!({});
    mesh.delete(SECRET, &name).await?;
    mesh.platform.apply_object(&mesh.object(SECRET, &name, secret)).await.map(drop)
}

#[tokio::test]
async fn lost_or_damaged_state_is_rebuilt_and_nothing_moves() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    let edit = json!({"api": {"values": {"replicas": 2, "empty": {}, "none": null}}, "web": {"enabled": true, "gitRepo": true}});
    mesh.set_spec(json!({"values": edit, "approval": {"autoPrune": true}})).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/components/1/state", Some(json!("Ready"))).await?;
    let head =
        u32::try_from(mesh.ready().await?["status"]["revision"].as_u64().unwrap_or_default())?;
    let mark = platform.audit.mark();
    let rebuilt = async |mesh: &Mesh<'_>, number: u32, cause: &str| {
        mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(json!(number))).await?;
        let events = mesh.events("StateRebuilt").await?;
        assert!(events.iter().any(|event| event.contains(cause)), "{events:?}");
        assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
        anyhow::Ok(())
    };

    // Falling back to revision 1 would undo the edit and prune `web`.
    operator.kill();
    mesh.write_profile("components: [").await?;
    mesh.delete(SECRET, &format!("mesh-revision-{head}")).await?;
    operator.restart().await?;
    rebuilt(&mesh, head + 1, "is missing").await?;
    mesh.edit_profile(|_| {}).await?;
    assert_eq!(mesh.ready().await?["status"]["revision"], head + 1);

    operator.kill();
    forge(&mesh, head + 1, "revision.json.zst", "rubbish").await?;
    operator.restart().await?;
    rebuilt(&mesh, head + 2, "checksum").await?;
    assert!(
        mesh.revisions().await?.contains(&(head + 1)),
        "the damaged one is left for inspection"
    );

    operator.kill();
    forge(&mesh, head + 2, "format", "5").await?;
    mesh.patch_spec(values("api", json!({"replicas": 3}))).await?;
    let before = mesh.stored().await?;
    operator.restart().await?;
    mesh.condition("Ready", "Error", "the revision has format 5").await?;
    assert_eq!(mesh.stored().await?, before);

    // With nothing left at all, not even the status, the field managers still tell.
    operator.kill();
    mesh.delete(PLATFORM_MESH, NAME).await?;
    for number in mesh.revisions().await? {
        mesh.delete(SECRET, &format!("mesh-revision-{number}")).await?;
    }
    mesh.set_spec(json!({"values": edit})).await?;
    operator.restart().await?;
    rebuilt(&mesh, 1, "no revision is on record").await?;
    mesh.assert_converged(&mut operator).await
}
