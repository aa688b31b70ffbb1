//! The subcommands that read a cluster.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{CRD, HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Credentials, Operator, Platform, eventually, parse_yaml};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::shop::{self, NAME, NAMESPACE};

fn manual(input: &str, approval: &str) -> String {
    input.replacen(
        "spec:\n",
        &format!("spec:\n  approval: {{mode: Manual, approvePlan: '{approval}'}}\n"),
        1,
    )
}

async fn waiting_plan(platform: &Platform) -> Result<String> {
    let mesh = platform.wait_condition(NAMESPACE, NAME, "Ready", "AwaitingApproval", "").await?;
    Ok(mesh["status"]["plan"]["id"].as_str().context("no plan")?.to_owned())
}

async fn wait_revision(platform: &Platform, number: i64) -> Result<Value> {
    eventually(&format!("revision {number} is Ready"), || async {
        let mesh = platform.wait_ready(NAMESPACE, NAME).await?;
        ensure!(mesh["status"]["revision"] == number, "{}", mesh["status"]);
        Ok(mesh)
    })
    .await
}

#[tokio::test]
async fn the_id_from_plan_approves_the_change_in_the_same_commit() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    shop::install(&platform).await?;
    platform.apply(&manual(shop::INPUT, "")).await?;
    wait_revision(&platform, 1).await?;
    let cli = CommandLine::on(&platform, Credentials::Operator).await?;
    let start = platform.audit.mark();
    cli.snapshot("plan-no-change", "plan").await?;

    let edited = shop::INPUT
        .replace("replicas: 2", "replicas: 3.0")
        .replace("hunter2", "hunter3")
        .replace("shop.example.com", "shop.example.org");
    cli.write("shop.yaml", manual(&edited, ""))?;
    let shown = cli.snapshot("plan", "plan -f shop.yaml").await?;
    let markdown = cli.snapshot("plan-markdown", "plan -f shop.yaml -o markdown").await?;
    let data = cli.run("plan -f shop.yaml -o json").await?;
    assert!(
        [&shown, &markdown, &data]
            .iter()
            .all(|run| run.code == 2 && !run.stdout.contains("hunter"))
    );
    assert!(
        cli.run("plan -f shop.yaml --show-secrets").await?.stdout.contains("password: hunter3")
    );
    let id = data.json()?["id"].as_str().context("no id")?.to_owned();
    assert!(shown.stdout.contains(&id) && markdown.stdout.contains(&id));

    cli.write(
        "new.yaml",
        shop::INPUT.replace("        web:\n", "        search: {enabled: true}\n        web:\n"),
    )?;
    cli.snapshot("plan-unresolved", "plan -f new.yaml").await?;
    assert_eq!(cli.run("plan -f new.yaml -o json").await?.json()?["id"], Value::Null);
    cli.write(
        "removal.yaml",
        shop::INPUT.replace("web:\n          enabled: true", "web:\n          enabled: false"),
    )?;
    cli.snapshot("plan-removal", "plan -f removal.yaml").await?;
    cli.write("other.yaml", "kind: Secret\nmetadata: {name: other}")?;
    cli.assert_refused("plan -f other.yaml", "neither a PlatformMesh nor the profile").await?;
    platform.audit.assert_silent_since(start).await?;

    cli.write("shop.yaml", manual(&edited, &id))?;
    let mut kubectl = platform_mesh_e2e::Tool::Kubectl.command().await?;
    kubectl.args([
        "apply",
        "--server-side",
        "--force-conflicts",
        "--cache-dir=cache",
        "-f",
        "shop.yaml",
    ]);
    kubectl
        .current_dir(cli.sandbox.folder())
        .env("KUBECONFIG", platform.plane.kubeconfig(Credentials::Admin)?);
    platform_mesh_e2e::output(&mut kubectl)?;
    wait_revision(&platform, 2).await?;
    shop::wait_replicas(&platform, 3).await?;
    assert_eq!(cli.run("history -o json").await?.json()?[1]["cause"]["plan"], id);
    assert_eq!(cli.run("plan -f shop.yaml").await?.code, 0);
    Ok(())
}

/// The shop at revision 1, switched to Manual.
async fn manual_shop(platform: &Platform) -> Result<(Operator, CommandLine)> {
    let operator = platform.operator().start().await?;
    shop::install(platform).await?;
    let cli = CommandLine::on(platform, Credentials::Admin).await?;
    cli.assert_refused("approve --yes", "no plan of default/shop waits").await?;
    shop::edit(platform, json!({"approval": {"mode": "Manual"}})).await?;
    Ok((operator, cli))
}

/// Sets the label by which Flux marks what it applies from git.
async fn label(platform: &Platform, value: Value) -> Result<Value> {
    let labels = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": value}}});
    platform.patch(PLATFORM_MESH, NAMESPACE, NAME, labels).await
}

#[tokio::test]
async fn approve_changes_nothing_unless_the_plan_that_it_showed_is_confirmed() -> Result<()> {
    let platform = Platform::start().await?;
    let (_operator, cli) = manual_shop(&platform).await?;
    shop::set_replicas(&platform, 3).await?;
    let first = waiting_plan(&platform).await?;
    cli.snapshot("status-awaiting-approval", "status").await?;
    assert_eq!(cli.run("status --wait").await?.code, 2);
    assert_eq!(cli.run_with_input("approve", "n\n").await?.code, 1);
    assert!(cli.run("approve").await?.stderr.contains("--yes skips the question"));

    // The plan changes while the user reads it.
    let mut asking = cli.command("approve").spawn()?;
    let mut question = asking.stderr.take().context("no pipe")?;
    question.read_exact(&mut [0; "Approve it? [y/N] ".len()])?;
    shop::set_replicas(&platform, 4).await?;
    let second = waiting_plan(&platform).await?;
    asking.stdin.take().context("no pipe")?.write_all(b"y\n")?;
    assert_eq!(asking.wait()?.code(), Some(1));
    assert!(std::io::read_to_string(question)?.contains(&format!("{first} no longer waits")));
    cli.assert_refused(&format!("approve {first} --yes"), &format!("is {second}, not {first}"))
        .await?;
    cli.assert_refused("approve --yes --remote-runtime-infra-secret-name=other", "cannot show")
        .await?;

    Ok(())
}

#[tokio::test]
async fn approve_leaves_a_platform_mesh_from_git_to_git() -> Result<()> {
    let platform = Platform::start().await?;
    let (_operator, cli) = manual_shop(&platform).await?;
    shop::set_replicas(&platform, 4).await?;
    let second = waiting_plan(&platform).await?;
    label(&platform, "platform".into()).await?;
    let for_git = cli.snapshot("approve-git", "approve --yes").await?;
    assert!(for_git.stdout.contains(&format!("approvePlan: {second}")));
    let mesh = label(&platform, Value::Null).await?;
    assert!(mesh["metadata"]["annotations"]["core.platform-mesh.io/approve-plan"].is_null());
    cli.snapshot("approve", &format!("-n default approve shop {second} --yes")).await?;
    wait_revision(&platform, 2).await?;
    shop::wait_replicas(&platform, 4).await?;

    Ok(())
}

#[tokio::test]
async fn rollback_and_history_change_only_what_they_showed() -> Result<()> {
    let platform = Platform::start().await?;
    let (_operator, cli) = manual_shop(&platform).await?;
    shop::set_replicas(&platform, 4).await?;
    let id = waiting_plan(&platform).await?;
    assert_eq!(cli.run(&format!("approve {id} --yes")).await?.code, 0);
    wait_revision(&platform, 2).await?;

    cli.assert_refused("rollback 9", "there is no revision 9; on record: 1, 2").await?;
    label(&platform, "platform".into()).await?;
    cli.snapshot("rollback-git", "rollback 1").await?;
    cli.snapshot("rollback", "rollback 1 --force").await?;
    wait_revision(&platform, 1).await?;
    shop::wait_replicas(&platform, 2).await?;
    cli.snapshot("history", "history").await?;
    cli.snapshot("history-diff", "history 1 2").await?;
    assert_eq!(cli.run("history 1 3 -o json").await?.json()?["changes"], json!([]));
    assert_eq!(cli.run("plan").await?.code, 0);

    cli.snapshot("rollback-clear", "rollback --clear").await?;
    assert!(platform.get(PLATFORM_MESH, NAMESPACE, NAME).await?["spec"]["rollbackTo"].is_null());

    Ok(())
}

#[tokio::test]
async fn approve_works_before_the_operator_has_reported_on_an_edit() -> Result<()> {
    let platform = Platform::start().await?;
    let (_operator, cli) = manual_shop(&platform).await?;

    shop::set_replicas(&platform, 6).await?;
    assert_eq!(cli.run("approve --yes").await?.code, 0);
    shop::wait_replicas(&platform, 6).await?;
    Ok(())
}

#[tokio::test]
async fn status_follows_dependencies_to_the_first_cause_and_waits_for_the_outcome() -> Result<()> {
    let platform = Platform::start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    cli.assert_refused("status", "there is no PlatformMesh in the namespace default").await?;
    platform.apply(shop::INPUT).await?;
    assert!(cli.run("status").await?.stdout.contains("check that the operator runs"));

    platform.flux.fail("database");
    platform.ocm.fail_with("api-image", "not found");
    let _operator = platform.operator().start().await?;
    let wait_states = async |expected: [&str; 3]| {
        eventually("the components have their states", || async {
            let components =
                platform.get(PLATFORM_MESH, NAMESPACE, NAME).await?["status"]["components"].take();
            ensure!([0, 1, 2].map(|index| &components[index]["state"]) == expected, "{components}");
            let releases = platform.list(HELM_RELEASE, NAMESPACE).await?;
            ensure!(releases.iter().all(|release| release["status"]["conditions"].is_array()));
            Ok(())
        })
        .await
    };
    wait_states(["Resolving", "Failed", "Progressing"]).await?;
    let causes = cli.run("status -o json").await?.json()?["causes"].take();
    assert!(
        causes[0]["what"].as_str().is_some_and(|it| it.starts_with("Resource default/api-image")),
        "{causes}"
    );
    assert_eq!(causes[0]["holds"], json!(["web"]));

    platform.ocm.release("api-image");
    wait_states(["Progressing", "Failed", "Progressing"]).await?;
    let all_reported =
        "api is not ready: DependencyNotReady; HelmRelease default/web is not ready: Dep";
    platform.wait_condition(NAMESPACE, NAME, "WaitSubroutine", "Stopped", all_reported).await?;
    cli.snapshot("status-failed", "status").await?;
    cli.assert_refused("status --wait --timeout 1s", "is not Ready after 1s").await?;

    let watching = cli.sandbox.spawn("watch", &mut cli.command("status --watch"))?;
    let mut waiting = cli.command("status --wait").spawn()?;
    let mut progress = BufReader::new(waiting.stdout.take().context("no pipe")?).lines();
    assert!(
        progress
            .next()
            .context("no progress")??
            .contains("0/3 components: HelmRelease default/database")
    );
    platform.flux.release("database");
    assert!(tokio::task::spawn_blocking(move || waiting.wait()).await??.success());
    watching
        .wait_until("--watch shows the change", || async {
            watching.log().contains("is Ready").then_some(()).context("not yet")
        })
        .await?;
    cli.snapshot("status", "status").await?;

    shop::edit(&platform, json!({"values": {"api": {"dependsOn": "database"}}})).await?;
    let invalid = cli.run("status --wait").await?;
    assert!(
        invalid.code == 1 && invalid.stdout.contains("spec.values.api.dependsOn"),
        "{invalid:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_missing_permission_crd_or_cluster_is_one_line() -> Result<()> {
    let platform = Platform::start().await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: elsewhere}}").await?;
    platform.apply(&shop::INPUT.replace("namespace: default", "namespace: elsewhere")).await?;
    assert_eq!(cli.run("status -o json").await?.json()?["platformMesh"], "elsewhere/shop");
    cli.assert_refused("status -n default", "there is no PlatformMesh in the namespace default")
        .await?;
    cli.assert_refused("status -n a?b", "is not a valid name").await?;
    cli.assert_refused("status --context other", "other").await?;
    let mut kubeconfig = parse_yaml(&std::fs::read_to_string(&cli.kubeconfig)?)?.remove(0);
    let mut other = kubeconfig["contexts"][0].clone();
    (other["name"], other["context"]["namespace"]) = ("other".into(), "nowhere".into());
    kubeconfig["contexts"] = json!([kubeconfig["contexts"][0], other]);
    cli.write("two-contexts", kubeconfig.to_string())?;
    cli.assert_refused(
        "status absent --kubeconfig two-contexts --context other",
        "absent in the namespace nowhere",
    )
    .await?;
    platform
        .apply(
            &shop::INPUT
                .replace("namespace: default", "namespace: elsewhere")
                .replace("name: shop\n", "name: second\n"),
        )
        .await?;
    cli.assert_refused("history -n elsewhere", "elsewhere/second, elsewhere/shop").await?;
    assert_eq!(
        cli.run("history platformmesh/second").await?.stdout,
        "No revision is on record yet.\n"
    );

    let nobody = platform.plane.kubeconfig(Credentials::User("nobody"))?;
    let as_nobody = format!("plan --kubeconfig {}", nobody.display());
    cli.assert_refused(&as_nobody, r#"User "nobody" cannot list resource "platformmeshes""#)
        .await?;

    platform.delete(CRD, "", "platformmeshes.core.platform-mesh.io").await?;
    eventually("the CRD is gone", || cli.assert_refused("status", "has no PlatformMesh CRD"))
        .await?;
    platform.plane.stop();
    cli.assert_refused("status", "cannot reach the cluster").await
}
