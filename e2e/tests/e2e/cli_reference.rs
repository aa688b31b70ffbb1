//! The command line on the real profile, and with the Go operator's CRD.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::HELM_RELEASE;
use platform_mesh_e2e::{
    Case, ControlPlane, Crds, Credentials, Platform, Tool, eventually, output, parse_yaml,
};
use serde_json::json;

use crate::command_line::CommandLine;
use crate::{chart, shop};

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn plan_foresees_the_id_of_an_edit_that_kubectl_applies_to_the_real_profile() -> Result<()> {
    let (namespace, name) = ("platform-mesh-system", "platform-mesh");
    let case = Case::load("local-setup")?;
    let platform = Platform::for_case(&case).await?;
    let _operator = platform.operator().start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let apply = async || {
        let mut kubectl = Tool::Kubectl.command().await?;
        kubectl.args(["apply", "--cache-dir=cache", "-f", "input.yaml"]);
        output(kubectl.current_dir(cli.sandbox.folder()).env("KUBECONFIG", &cli.kubeconfig))
    };
    cli.write("input.yaml", &case.input)?;
    apply().await?;
    platform.wait_ready(namespace, name).await?;
    assert_eq!(cli.run("plan -f input.yaml").await?.code, 0);

    let mut objects = parse_yaml(&case.input)?;
    let mesh =
        objects.iter().position(|it| it["kind"] == "PlatformMesh").context("no PlatformMesh")?;
    objects[mesh]["spec"]["exposure"] = json!({"baseDomain": "portal.example.com", "port": 443});
    objects[mesh]["spec"]["approval"] = json!({"mode": "Manual"});
    let write = |objects: &_| {
        cli.write(
            "input.yaml",
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        )
    };
    write(&objects)?;
    let plan = cli.run("plan -f input.yaml -o json").await?.json()?;
    assert!(
        plan["counts"]["change"].as_u64() > Some(3) && plan["needsApproval"] == true,
        "{}",
        plan["counts"]
    );

    objects[mesh]["spec"]["approval"]["approvePlan"] = plan["id"].clone();
    write(&objects)?;
    apply().await?;
    assert_eq!(platform.wait_ready(namespace, name).await?["status"]["revision"], 2);
    // The last change is that of the approval mode, which is in no revision.
    let recorded =
        plan["changes"].as_array().and_then(|all| all.split_last()).map(|(_, rest)| rest);
    assert_eq!(cli.run("history 2 -o json").await?.json()?["changes"], json!(recorded));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn with_the_go_operators_crd_approve_works_and_rollback_says_why_not() -> Result<()> {
    let platform = Platform::on(ControlPlane::start().await?);
    platform
        .install_crds(&[Crds::Small.objects()?, parse_yaml(&chart::go_crd()?)?].concat())
        .await?;
    let _operator = platform.operator().start().await?;
    shop::install(&platform).await?;
    shop::edit(&platform, json!({"values": {"web": {"enabled": false}}})).await?;
    platform.wait_condition(shop::NAMESPACE, shop::NAME, "Ready", "AwaitingApproval", "").await?;

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert!(cli.run("status").await?.stdout.contains("approve shop -n default"));
    assert!(
        cli.run("plan")
            .await?
            .stdout
            .contains("set the annotation core.platform-mesh.io/approve-plan")
    );
    let approved = cli.run("approve --yes").await?;
    assert!(
        approved.code == 0 && approved.stdout.contains("- HelmRelease default/web"),
        "{approved:#?}"
    );
    eventually("web is removed", || async {
        ensure!(platform.find(HELM_RELEASE, shop::NAMESPACE, "web").await?.is_none());
        Ok(())
    })
    .await?;
    cli.assert_refused("rollback 1", "the installed CRD has no spec.rollbackTo").await
}
