//! Pins, the commands that set them, and the platform's own version.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Credentials, Platform, parse_yaml};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::scene::*;
use crate::shop;

async fn chart_is(mesh: &Mesh<'_>, name: &str, version: &str) -> Result<Value> {
    mesh.until(OCI_REPOSITORY, name, "/spec/ref/tag", Some(version.into())).await
}

#[tokio::test]
async fn a_hot_fix_needs_no_settle_time_drops_the_digest_and_outlasts_a_failure_of_ocm()
-> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(["--settle-time=1h"]).start().await?;
    let mesh =
        Mesh::create(&platform, services(&["api"]), json!({"pinChartDigests": true})).await?;
    mesh.ready().await?;
    let before = mesh.get(OCI_REPOSITORY, "api").await?;

    let pins = |version| json!({"pins": {"api-chart": {"version": version}, "api-image": {"version": "fix"}}});
    mesh.patch_spec(pins("1.0.1")).await?;
    let source = chart_is(&mesh, "api", "1.0.1").await?;
    assert_eq!(
        (&source["spec"]["url"], source["spec"]["ref"].get("digest")),
        (&before["spec"]["url"], None)
    );
    let image = mesh.value("api", "image/tag", "fix").await?["spec"]["values"]["image"].take();
    assert!(image["repository"].is_string() && image["digest"] == "");

    let component = format!("{}/api", mesh.namespace);
    assert_eq!(
        mesh.ready().await?["status"]["pins"][0],
        json!({"resource": "api-chart", "component": component, "version": "1.0.1", "offered": "1.0.0"})
    );
    let labels = [("resource", "api-image"), ("version", "fix"), ("offered", "1.0.0")];
    assert_eq!(operator.metrics().await?.sum("platform_mesh_operator_pinned", &labels), Some(1.0));
    assert_quiet(&platform, &mut operator).await?;

    platform.ocm.fail_with("api-chart", "not found");
    mesh.condition("OcmResourceSubroutine", "Stopped", "not found").await?;
    mesh.patch_spec(pins("1.0.2")).await?;
    chart_is(&mesh, "api", "1.0.2").await.map(drop)
}

#[tokio::test]
async fn one_service_goes_back_while_the_rest_move_on() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let (cli, mesh) =
        (CommandLine::on(&platform, Credentials::Admin).await?, shop::mesh(&platform));
    let move_to = async |version: &str, revision: i64| {
        platform.resolve_component(shop::NAMESPACE, "shop", &format!("{version}-platform")).await?;
        platform.ocm.set_version("*", version);
        mesh.until(PLATFORM_MESH, shop::NAME, "/status/lastReadyRevision", Some(revision.into()))
            .await
    };
    platform.resolve_component(shop::NAMESPACE, "shop", "1.0.0-platform").await?;
    shop::install(&platform).await?;
    move_to("2.0.0", 2).await?;

    cli.snapshot("pin", "pin api --revision 1").await?;
    mesh.until(PLATFORM_MESH, shop::NAME, "/status/lastReadyRevision", Some(3.into())).await?;
    move_to("3.0.0", 4).await?;
    chart_is(&mesh, "web", "3.0.0").await?;
    chart_is(&mesh, "api", "1.0.0").await?;
    mesh.value("api", "image/tag", "1.0.0").await?;
    cli.snapshot("status-pinned", "status").await?;
    cli.snapshot("history-versions", "history").await?;
    cli.snapshot("history-upgrade", "history 4").await?;
    cli.assert_refused("pin apj", "apj is not an enabled component").await?;
    assert_quiet(&platform, &mut operator).await?;

    assert_eq!(cli.run("unpin api").await?.code, 0);
    mesh.value("api", "image/tag", "3.0.0").await?;
    assert_eq!(platform.wait_ready(shop::NAMESPACE, shop::NAME).await?["status"].get("pins"), None);
    Ok(())
}

#[tokio::test]
async fn a_pin_that_would_make_the_input_invalid_is_refused() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.patch_spec(json!({"values": {"api": {"helmRepo": true}}})).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(2.into())).await?;

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let run = cli.run("pin api --revision 1").await?;
    assert!(run.code == 1 && run.stderr.contains("would make the input invalid"), "{run:#?}");
    assert_eq!(mesh.get(PLATFORM_MESH, NAME).await?["spec"].get("pins"), None);
    Ok(())
}

#[tokio::test]
async fn pin_and_unpin_leave_a_platform_mesh_from_git_to_git() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let (cli, mesh) =
        (CommandLine::on(&platform, Credentials::Admin).await?, shop::mesh(&platform));
    shop::install(&platform).await?;
    let from_git = json!({"spec": {"pins": {"web-chart": {"version": "1.0.0"}}}});
    let flux = platform.as_manager("kustomize-controller");
    flux.patch(PLATFORM_MESH, shop::NAMESPACE, shop::NAME, from_git.clone()).await?;
    platform.wait_ready(shop::NAMESPACE, shop::NAME).await?;
    let pins =
        async || anyhow::Ok(mesh.get(PLATFORM_MESH, shop::NAME).await?["spec"]["pins"].take());

    cli.snapshot("pin-git", "pin api").await?;
    assert_eq!(cli.run("unpin web").await?.code, 2);
    assert_eq!(pins().await?, from_git["spec"]["pins"]);

    assert_eq!(cli.run("pin api --force").await?.code, 0);
    assert!(pins().await?["api-image"].is_object());
    assert_eq!(cli.run("unpin api").await?.code, 0);
    assert_eq!(pins().await?, from_git["spec"]["pins"]);
    Ok(())
}

#[tokio::test]
async fn an_apply_removes_the_last_pin_however_it_leaves_the_key() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let apply = async |pins: Value| {
        let spec = json!({"spec": {"pins": pins}});
        platform.apply_object(&mesh.object(PLATFORM_MESH, NAME, spec)).await
    };
    for emptied in [Value::Null, json!({})] {
        apply(json!({"api-chart": {"version": "0.9.0"}})).await?;
        chart_is(&mesh, "api", "0.9.0").await?;
        apply(emptied).await?;
        chart_is(&mesh, "api", "1.0.0").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_lock_builds_the_same_releases_offline_and_on_a_cluster_without_ocm() -> Result<()> {
    let without_ocm = Crds::Only(&[HELM_RELEASE, HELM_REPOSITORY, OCI_REPOSITORY, HELM_CHART]);
    let (first, second) = tokio::try_join!(Platform::start(), Platform::with_crds(without_ocm))?;
    let _operator = first.operator().start().await?;
    let cli = CommandLine::on(&first, Credentials::Admin).await?;
    shop::install(&first).await?;
    let mark = first.audit.mark();
    let lock = cli.snapshot("lock", "pin --all -o yaml").await?.stdout;
    let as_json = cli.run("pin --all -o json").await?.json()?;
    assert_eq!(parse_yaml(&lock)?, std::slice::from_ref(&as_json));
    first.audit.assert_silent_since(mark).await?;

    cli.write("shop.yaml", shop::INPUT)?;
    cli.write("lock.yaml", &lock)?;
    assert_eq!(cli.run("plan -f shop.yaml -f lock.yaml").await?.code, 0);
    let offline = cli.run("render --strict -f shop.yaml -f lock.yaml").await?;
    assert_eq!((offline.code, &*offline.stderr), (0, ""));
    assert_eq!(offline.stdout.matches("kind: HelmRelease").count(), 3);

    second.apply(shop::INPUT).await?;
    shop::edit(&second, as_json["spec"].clone()).await?;
    let mut operator = second.operator().start().await?;
    second.wait_ready(shop::NAMESPACE, shop::NAME).await?;
    for kind in [HELM_RELEASE, HELM_REPOSITORY, OCI_REPOSITORY] {
        let specs = async |platform: &Platform| {
            anyhow::Ok(Vec::from_iter(
                platform.list(kind, "").await?.into_iter().map(|mut it| it["spec"].take()),
            ))
        };
        assert_eq!(specs(&second).await?, specs(&first).await?);
    }
    assert_quiet(&second, &mut operator).await
}

#[tokio::test]
async fn the_platforms_version_is_the_one_in_force() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(["--settle-time=2s"]).start().await?;
    let mesh = Mesh::prepare(&platform, services(&["api"])).await?;
    let version_is = async |version: &str| {
        mesh.until(PLATFORM_MESH, NAME, "/status/version", Some(version.into())).await
    };
    platform.resolve_component(&mesh.namespace, "platform-mesh", "1").await?;
    mesh.set_spec(json!({})).await?;
    version_is("1").await?;

    // A version with the same charts and images needs no revision.
    platform.resolve_component(&mesh.namespace, "platform-mesh", "2").await?;
    assert_eq!(version_is("2").await?["status"]["revision"], 1);

    mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    platform.resolve_component(&mesh.namespace, "platform-mesh", "3").await?;
    platform.ocm.set_version("*", "3.0.0");
    let plan = mesh.plan("").await?;
    assert_quiet(&platform, &mut operator).await?;
    version_is("2").await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(
        cli.run("plan -o json").await?.json()?["platformVersion"],
        json!({"from": "2", "to": "3"})
    );
    mesh.approve(&plan).await?;
    version_is("3").await?;

    mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    version_is("1").await.map(drop)
}
