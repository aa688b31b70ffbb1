//! Any valid Helm value arrives as it was written.

use anyhow::Result;
use platform_mesh_e2e::Platform;
use platform_mesh_e2e::kinds::HELM_RELEASE;
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn what_yaml_reads_otherwise_than_json_is_stored_exactly_in_the_first_write() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let odd = json!({
        "text": "a\u{7f}b\u{80}\u{85} c\u{9f}\u{2028} d\u{2029}\u{feff}\u{fffe}\u{ffff}\u{1f600}",
        "\u{85}key": 1,
        "<<": {"merge": "key"},
    });
    let long = json!({"k".repeat(1100): {"\u{80}".repeat(200): [{"a": {}}]}});
    // In the spec, and sent as JSON: the profile and the test's own apply are read as YAML too.
    let spec = json!({"values": {"odd": {"enabled": true, "values": odd}, "long": {"enabled": true, "values": long}}});
    let mesh = Mesh::prepare(&platform, services(&[])).await?;
    platform
        .create(&mesh.object(platform_mesh_e2e::kinds::PLATFORM_MESH, NAME, json!({"spec": spec})))
        .await?;
    mesh.ready().await?;
    for (name, values) in [("odd", odd), ("long", long)] {
        let release = mesh.get(HELM_RELEASE, name).await?;
        assert_eq!(
            (&release["spec"]["values"], &release["metadata"]["generation"]),
            (&values, &json!(1))
        );
    }
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn more_changes_than_one_json_patch_may_have_arrive_in_one_write() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"values": {"theirs": true}}})).await?;
    let mark = platform.audit.mark();

    let many = Value::from_iter((0..10_500).map(|n| (format!("k{n}"), n)));
    mesh.edit_profile(|all| all["api"]["values"] = many).await?;
    let release = mesh.value("api", "k10499", 10_499).await?;
    let values = &release["spec"]["values"];
    assert_eq!((&values["theirs"], values.get("replicas")), (&json!(true), None));
    assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases api"]);
    Ok(())
}
