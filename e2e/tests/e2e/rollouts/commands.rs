//! What the subcommands do during a halt and after a rollback.

use platform_mesh_api::RETRY_ANNOTATION;
use platform_mesh_e2e::Credentials;

use super::*;
use crate::command_line::CommandLine;

#[tokio::test]
async fn a_pin_is_of_what_runs_and_a_lock_is_of_what_works() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = start(&platform, json!({})).await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let lock = cli.run("pin --all -o json").await?.json()?;
    assert_eq!(lock["spec"]["pinnedVersion"], "1.0.0");

    publish(&mesh, "2.0.0", "api").await?;
    members(&mesh, "api=Failed db=Done other=Done web=Waiting").await?;
    for (name, version) in [("api", "1.0.0"), ("db", "2.0.0"), ("web", "1.0.0")] {
        let pins = cli.run(&format!("pin {name} -o json")).await?.json()?;
        assert_eq!(pins["spec"]["pins"][format!("{name}-chart")]["version"], version);
    }
    cli.assert_refused("pin --all -o yaml", "api is Failed").await?;
    assert_eq!(cli.run("pin --all -o json --revision 1").await?.json()?, lock);
    assert_eq!(cli.run("pin --all -o json --force").await?.code, 0);

    mesh.patch_spec(lock["spec"].clone()).await?;
    assert_eq!(mesh.ready().await?["status"]["version"], "1.0.0");
    assert_eq!(cli.run("unpin --all").await?.code, 0);
    let unlocked = mesh.until(PLATFORM_MESH, NAME, "/status/version", Some("2.0.0".into())).await?;
    assert_eq!(unlocked["spec"].get("pinnedVersion"), None);
    Ok(())
}

#[tokio::test]
async fn a_retry_value_that_git_puts_back_is_no_request() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"onFailure": "Rollback"})).await?;
    let from_git = json!({"metadata": {"annotations": {RETRY_ANNOTATION: "1"}}});
    mesh.patch(PLATFORM_MESH, NAME, from_git.clone()).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastHandledRetry", Some("1".into())).await?;
    publish(&mesh, "2.0.0", "api").await?;
    phase(&mesh, 3, "RolledBack").await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("retry").await?.code, 0);
    mesh.condition("Stalled", "Stopped", "revision 4 has failed").await?;

    mesh.patch(PLATFORM_MESH, NAME, from_git).await?;
    restart(&mut operator, 1).await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(mesh.revisions().await?, [1, 2, 3, 4, 5]);
    Ok(())
}

#[tokio::test]
async fn the_history_says_what_failed_who_asked_and_what_really_moved() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = start(&platform, json!({})).await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let commit = json!({"metadata": {"annotations": {"org.opencontainers.image.revision": "bad"}}});
    mesh.patch(PLATFORM_MESH, NAME, commit).await?;
    publish(&mesh, "2.0.0", "api").await?;
    members(&mesh, "api=Failed db=Done other=Done web=Waiting").await?;
    assert_eq!(cli.run("retry").await?.code, 0);
    mesh.condition("Stalled", "Stopped", "is halted").await?;

    mesh.patch_spec(json!({"suspend": true})).await?;
    cli.assert_refused("rollback 1", "spec.suspend is set").await?;
    mesh.patch_spec(json!({"suspend": null})).await?;
    assert_eq!(cli.run("rollback 1").await?.code, 0);
    phase(&mesh, 3, "RolledBack").await?;

    let history = cli.run("history -o json").await?.json()?;
    let (failed, back) = (&history[1], &history[2]);
    assert!(failed["failure"].to_string().contains("/api failed"), "{failed:#}");
    assert!(
        back["requester"]["name"].is_string() && failed["retries"][0]["by"] == back["requester"],
        "{history:#}"
    );
    assert_eq!(json!([failed["commit"], back["commit"]]), json!(["bad", null]));
    assert_eq!([&failed["moved"], &back["moved"]], [&json!(["api", "db", "other"]); 2]);

    // A merge leaves the forced field in place, so the plan must not show the field going.
    let spec =
        json!({"rollout": {"strategy": "Ordered"}, "values": {"web": {"values": {"fixed": true}}}});
    cli.write("mesh.json", mesh.object(PLATFORM_MESH, NAME, json!({"spec": spec})).to_string())?;
    let plan = cli.run("plan -f mesh.json").await?.stdout.replace('\n', " ");
    assert!(
        plan.contains("Held by spec.rollbackTo") && plan.contains("`rollback --clear`"),
        "{plan}"
    );
    Ok(())
}
