//! What people see of a rollout.

use platform_mesh_e2e::Credentials;

use super::*;
use crate::command_line::CommandLine;
use crate::shop;

#[tokio::test]
async fn the_plan_shows_the_steps_and_the_status_how_far_they_are() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let (cli, mesh) =
        (CommandLine::on(&platform, Credentials::Admin).await?, shop::mesh(&platform));
    shop::install(&platform).await?;
    let edit = json!({"values": {"edited": true}});
    let values = json!({"database": edit, "api": edit, "web": {"enabled": false}});
    let spec = json!({"rollout": {"strategy": "Ordered", "soak": "1h"}, "approval": {"mode": "Manual"}, "values": values});
    shop::edit(&platform, spec).await?;
    platform.wait_condition(shop::NAMESPACE, shop::NAME, "Ready", "AwaitingApproval", "").await?;
    cli.snapshot("plan-steps", "plan").await?;
    cli.snapshot("plan-steps-markdown", "plan -o markdown").await?;

    assert_eq!(cli.run("approve --yes").await?.code, 0);
    mesh.until(PLATFORM_MESH, shop::NAME, "/status/components/1/rollout", Some("Soaking".into()))
        .await?;
    cli.snapshot("status-rollout", "status").await.map(drop)
}

#[tokio::test]
async fn a_failure_and_its_rollback_are_events_log_lines_metrics_and_history() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, operator) = start(&platform, json!({})).await?;
    let api = format!("{}/api", mesh.namespace);
    publish(&mesh, "2.0.0", "api").await?;
    phase(&mesh, 2, "Halted").await?;
    gauge(&operator, "rollout", &[("phase", "Halted")], Some(1.0)).await?;
    gauge(
        &operator,
        "component",
        &[("component", &api), ("state", "Failed"), ("version", "2.0.0")],
        Some(1.0),
    )
    .await?;
    gauge(&operator, "component_failing", &[("component", &api)], Some(1.0)).await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let run = cli.run("status --wait").await?;
    assert!(
        run.code == 1
            && run.stdout.contains("The rollout is halted")
            && run.stdout.contains("operator retry mesh -n"),
        "{run:#?}"
    );

    mesh.patch_spec(json!({"rollout": {"onFailure": "Rollback"}})).await?;
    phase(&mesh, 3, "RolledBack").await?;
    gauge(&operator, "rolled_back", &[], Some(1.0)).await?;
    gauge(&operator, "component_failing", &[], None).await?;
    publish(&mesh, "2.0.1", "").await?;
    phase(&mesh, 4, "Complete").await?;
    gauge(&operator, "rolled_back", &[], Some(0.0)).await?;

    for (reason, count) in [
        ("RolloutStarted", 2),
        ("ComponentFailed", 1),
        ("RolloutHalted", 1),
        ("RollbackStarted", 1),
        ("ComponentRecovered", 1),
        ("RolledBack", 1),
        ("RolloutCompleted", 1),
    ] {
        assert_eq!(mesh.events(reason).await?.len(), count, "{reason}");
        assert!(operator.log().contains(&format!("\"reason\":\"{reason}\"")), "{reason}");
    }
    mesh.ready().await?;
    let history = cli.run("history -o json").await?.json()?;
    let outcomes =
        Vec::from_iter(history.as_array().into_iter().flatten().map(|row| row["outcome"].clone()));
    assert_eq!(outcomes, ["Ready", "RolledBack", "Ready", "Ready"]);
    Ok(())
}
