//! What no approval allows, and what changes or gets around the approval gate itself.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Credentials, Platform, condition, eventually};
use serde_json::json;

use crate::command_line::CommandLine;
use crate::scene::*;
use crate::shop;

#[tokio::test]
async fn forbid_holds_against_a_plan_a_rollback_a_loss_and_a_teardown() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.edit_profile(|all| all["db"] = json!({"enabled": true, "removal": "Forbid"})).await?;
    mesh.state("db", "Ready").await?;
    let release = mesh.get(HELM_RELEASE, "db").await?;
    let (approval, refusal) = (json!({"autoPrune": true}), "which `removal: Forbid` rules out");

    for entry in
        [json!({"enabled": false}), json!({"targetNamespace": "x", "removal": "Uninstall"})]
    {
        let edit = json!({"db": entry, "api": {"values": {"entry": entry.to_string()}}});
        mesh.set_spec(json!({"approval": approval, "values": edit})).await?;
        mesh.value("api", "entry", entry.to_string()).await?;
        let status = mesh.condition("PlanSubroutine", "InvalidInput", refusal).await?;
        assert!(status["status"]["plan"].is_null());
        let run = cli.run("plan").await?;
        assert!(run.code == 1 && run.stdout.contains("`removal: Forbid`"), "{run:#?}");
    }
    mesh.set_spec(json!({"rollbackTo": 1})).await?;
    mesh.condition("PlanSubroutine", "InvalidInput", "the rollback uninstalls").await?;
    assert_eq!(cli.run("rollback 1 --yes").await?.code, 1);

    operator.kill();
    let newest = mesh.revisions().await?.pop().unwrap_or_default();
    mesh.delete(SECRET, &format!("mesh-revision-{newest}")).await?;
    mesh.set_profile(services(&["api"])).await?;
    mesh.set_spec(json!({"approval": approval, "deletionPolicy": "Delete"})).await?;
    operator.restart().await?;
    mesh.condition("PlanSubroutine", "InvalidInput", "the input uninstalls").await?;

    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.condition("Ready", "InvalidInput", "set deletionPolicy to Orphan").await?;
    mesh.patch_spec(json!({"deletionPolicy": "Orphan"})).await?;
    mesh.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(mesh.get(HELM_RELEASE, "db").await?, release);
    mesh.get(HELM_RELEASE, "api").await.map(drop)
}

#[tokio::test]
async fn a_teardown_heeds_a_protection_that_still_waits_for_approval() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["db"])).await?;
    let spec = json!({"approval": {"mode": "Manual"}, "deletionPolicy": "Delete", "values": {"db": {"removal": "Forbid"}}});
    mesh.patch_spec(spec).await?;
    mesh.plan("/db to Forbid").await?;
    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.condition("Ready", "InvalidInput", "rules out uninstalling").await?;
    mesh.get(HELM_RELEASE, "db").await.map(drop)
}

#[tokio::test]
async fn forbid_is_lifted_by_an_edit_of_its_own() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mut input = services(&["api", "db"]);
    input["components"]["services"]["db"]["removal"] = "Forbid".into();
    let mesh = Mesh::install(&platform, input).await?;
    mesh.patch_spec(
        json!({"approval": {"mode": "Manual"}, "values": {"db": {"removal": "Uninstall"}}}),
    )
    .await?;
    mesh.approve(&mesh.plan("/db to Uninstall").await?).await?;
    mesh.ready().await?;

    mesh.patch_spec(json!({"values": {"db": {"enabled": false}}})).await?;
    let status =
        mesh.condition("PlanSubroutine", "AwaitingApproval", "the plan uninstalls").await?;
    assert!(!condition(&status, "PlanSubroutine")["message"].to_string().contains("stale"));
    mesh.approve(&status["status"]["plan"]).await?;
    mesh.gone(HELM_RELEASE, "db").await
}

#[tokio::test]
async fn plan_marks_each_impact_and_shows_a_change_of_the_gate() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    shop::install(&platform).await?;
    let with_spec = |lines: &str| shop::INPUT.replacen("spec:\n", &format!("spec:\n{lines}\n"), 1);

    cli.write("gate.yaml", with_spec("  deletionPolicy: Delete\n  approval: {autoPrune: true}"))?;
    assert_eq!(cli.snapshot("plan-gate", "plan -f gate.yaml").await?.code, 2);

    let input = with_spec("  featureToggles: []")
        .replace("helmRepo: true\n", "helmRepo: true\n          targetNamespace: data\n")
        .replace("api:\n          enabled: true", "api:\n          enabled: false");
    cli.write("impacts.yaml", input)?;
    cli.snapshot("plan-impacts", "plan -f impacts.yaml").await?;
    let data = cli.run("plan -f impacts.yaml -o json").await?.json()?;
    let types = |list: &str, key: &str| {
        json!(Vec::from_iter(data[list].as_array().into_iter().flatten().map(|it| &it[key])))
    };
    assert_eq!(types("impacts", "type"), json!(["removal", "reinstall"]));
    assert_eq!(types("changes", "impact"), json!(["removal", "reinstall", "update", "update"]));

    cli.write(
        "kcp.yaml",
        with_spec("  kcp: {providerConnections: [{secret: own, path: root, adminAuth: true}]}"),
    )?;
    cli.snapshot("plan-revocations", "plan -f kcp.yaml").await?;
    cli.write(
        "kcp.yaml",
        with_spec("  kcp: {providerConnections: [{secret: own, namespace: Acme}]}"),
    )?;
    let run = cli.run("render -f kcp.yaml").await?;
    assert!(
        run.code == 1 && run.stderr.contains("kcp.yaml:7: error: spec.kcp.providerConnections[0]"),
        "{run:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn rollback_approves_what_it_has_shown_and_an_edit_behind_one_is_shown() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    cli.assert_refused("rollback", "no earlier revision is known to have been Ready").await?;
    platform.flux.fail("a");
    mesh.set_profile(services(&["a", "api", "b", "c", "d"])).await?;
    mesh.state("a", "Failed").await?;
    let history = cli.run("history -o json").await?.json()?;
    assert_eq!([&history[0]["wasReady"], &history[1]["wasReady"]], [true, false]);

    let unconfirmed = cli.run("rollback").await?;
    assert!(
        unconfirmed.code == 1 && unconfirmed.stdout.contains("to revision 1"),
        "{unconfirmed:#?}"
    );
    assert_eq!(cli.run("rollback --yes").await?.code, 0);
    mesh.gone(HELM_RELEASE, "d").await?;
    assert_eq!((cli.run("status --wait").await?.code, cli.run("plan").await?.code), (0, 0));

    mesh.patch_spec(values("api", json!({"replicas": 7}))).await?;
    let (status, plan) = (cli.run("status --wait").await?, cli.run("plan").await?);
    assert!(status.code == 2 && status.stdout.contains("holds back an edit"), "{status:#?}");
    assert!(plan.code == 2 && plan.stdout.contains("replicas: 7"), "{plan:#?}");

    let from_git = Mesh::create(&platform, services(&["api"]), json!({"rollbackTo": 1})).await?;
    from_git.condition("Ready", "InvalidInput", "or remove spec.rollbackTo").await.map(drop)
}

#[tokio::test]
async fn status_names_a_first_plan_and_the_resource_that_it_lacks() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    platform.ocm.fail_with("web-image", "not found");
    let mesh =
        Mesh::create(&platform, services(&["api", "web"]), json!({"approval": {"mode": "Manual"}}))
            .await?;
    mesh.plan("2 to add").await?;
    let run = CommandLine::on(&platform, Credentials::Admin).await?.run("status --wait").await?;
    assert!(run.code == 2 && !run.stdout.contains("The operator continues"), "{run:#?}");
    assert!(
        run.stdout.contains("approve mesh") && run.stdout.contains("Cause: Resource"),
        "{run:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn settings_that_wait_for_approval_still_wait_after_the_revisions_are_lost() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let lose = async |operator: &mut platform_mesh_e2e::Operator, number: u32| {
        operator.kill();
        mesh.delete(SECRET, &format!("mesh-revision-{number}")).await?;
        operator.restart().await?;
        mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some((number + 1).into())).await
    };
    mesh.patch_spec(json!({"approval": {"mode": "Manual"}, "exposure": {"port": 443}})).await?;
    mesh.plan("new exposure").await?;
    lose(&mut operator, 1).await?;
    let plan = mesh.plan("the settings in force were lost").await?;
    mesh.condition("WaitSubroutine", "Stopped", "needs the settings in force").await?;
    mesh.approve(&plan).await?;
    mesh.ready().await?;

    // Now the status says that the spec was in force.
    lose(&mut operator, 3).await?;
    mesh.ready().await.map(drop)
}

#[tokio::test]
async fn a_refusal_that_quotes_a_revision_reaches_neither_status_nor_log() -> Result<()> {
    let platform = Platform::start().await?;
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quoting}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations:
    - expression: 'false'
      messageExpression: \"'too long=' + string(object.data['revision.json.zst']).substring(0, 90)\"
      message: no data
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: quoting}
spec: {policyName: quoting, validationActions: [Deny]}
";
    platform.apply(policy).await?;
    let mesh = Mesh::prepare(&platform, services(&["api"])).await?;
    eventually("the policy is in force", || async {
        let probe = platform.apply_object(&mesh.object(SECRET, "probe", json!({}))).await;
        anyhow::ensure!(probe.is_err() || mesh.delete(SECRET, "probe").await.is_err());
        Ok(())
    })
    .await?;
    let operator = platform.operator().start().await?;
    mesh.set_spec(json!({})).await?;
    let status = mesh.condition("PlanSubroutine", "Error", "too long=<value>").await?;
    // Every gzip stream starts like this in base64.
    assert!(!status.to_string().contains("H4sI") && !operator.log().contains("H4sI"));
    Ok(())
}
