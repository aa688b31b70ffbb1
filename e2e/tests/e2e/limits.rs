//! Inputs at and past the stated limits.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Credentials, Mark, Platform};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::command_line::CommandLine;
use crate::scene::*;

/// Text that does not compress to less than half.
fn noise(seed: &str, bytes: usize) -> String {
    (0..bytes / 64).map(|n| format!("{:x}", Sha256::digest(format!("{seed} {n}")))).collect()
}

/// `count` services that all have the same `values`.
fn aliased(values: &str, count: usize) -> String {
    let entries = (1..count).map(|n| format!("    s{n}: {{enabled: true, values: *shared}}\n"));
    format!("components:\n  services:\n    s0: {{enabled: true, values: &shared {values}}}\n")
        + &String::from_iter(entries)
}

#[tokio::test]
async fn ten_megabytes_of_values_fit_and_plan_foresees_what_does_not() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::prepare(&platform, json!({})).await?;
    mesh.write_profile(&aliased(&format!("{{text: x{}}}", noise("a", 500_000)), 20)).await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    mesh.patch_spec(values("s1", json!({"replicas": 2}))).await?;
    mesh.value("s1", "replicas", 2).await?;
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await?;

    let (cli, mark) =
        (CommandLine::on(&platform, Credentials::Admin).await?, platform.audit.mark());
    mesh.write_profile(&aliased(&format!("{{text: {}}}", "x".repeat(100_000)), 600)).await?;
    mesh.condition("Ready", "InvalidInput", "takes the platform past its limit of 32 MiB").await?;
    assert!(cli.run("plan").await?.stderr.contains("past its limit of 32 MiB"));

    mesh.patch_spec(json!({"approval": {"autoPrune": true}, "values": {"s1": {"values": {"more": noise("b", 1_200_000)}}}})).await?;
    mesh.write_profile(
        &aliased(&format!("{{text: x{}}}", noise("a", 1_000_000)), 20)
            .replace("values: *shared", "values: {}"),
    )
    .await?;
    mesh.condition("Ready", "InvalidInput", "a Secret holds 1 MiB").await?;
    cli.assert_refused("plan", "could not store this change: the revision takes").await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_wait_for_secrets_or_with_too_many_entries_is_refused_before_any_is_read() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let entry = json!({"group": "", "version": "v1", "kind": "Secret", "conditionType": "A", "conditionStatus": "True"});
    let mesh =
        Mesh::create(&platform, services(&["api"]), json!({"wait": {"resourceTypes": [entry]}}))
            .await?;
    mesh.condition(
        "Ready",
        "InvalidInput",
        "spec.wait.resourceTypes[0]: a Secret has no conditions",
    )
    .await?;
    let entry = json!({"group": "", "version": "v1", "kind": "Pod", "conditionType": "A", "conditionStatus": "True"});
    mesh.patch_spec(json!({"wait": {"resourceTypes": vec![entry; 101]}})).await?;
    mesh.condition("Ready", "InvalidInput", "resourceTypes[100]: there may be at most 100").await?;
    let requests = platform.audit.requests_since(Mark::START).await?;
    assert!(requests.iter().all(|it| it.resource != SECRET.plural || !it.namespace.is_empty()));
    Ok(())
}
