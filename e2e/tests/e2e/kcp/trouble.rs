//! A kcp that is away, slow, hanging or starting holds back nothing else, and loses nothing.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::kinds::AUTHENTICATION;
use platform_mesh_e2e::kcp::{SYSTEM_WORKSPACE, Trouble};
use platform_mesh_e2e::kinds::{HELM_RELEASE, SERVICE_ACCOUNT};
use platform_mesh_e2e::{condition, eventually};
use serde_json::json;

use super::*;

on_both! { a_kcp_that_is_down_holds_no_release_and_no_ca; }

async fn a_kcp_that_is_down_holds_no_release_and_no_ca(flavour: Flavour) -> Result<()> {
    let (scene, _operator) = Scene::settled(flavour).await?;
    an_outage_holds_no_release_and_no_ca(&scene, Outage::Down).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn a_kcp_that_goes_silent_holds_no_release() -> Result<()> {
    let (scene, _operator) = Scene::settled(Flavour::StandIn).await?;
    an_outage_holds_no_release_and_no_ca(&scene, Outage::Silent).await
}

/// Edits a release, with a toggle that gives the operator something to write to kcp.
async fn edit_arrives(scene: &Scene, value: &str) -> Result<()> {
    let mut spec = toggles(&[TOUR]);
    spec["values"] = json!({"portal": {"values": {"n": value}}});
    scene.edit(spec).await?;
    let started = Instant::now();
    let arrived = || async {
        let release = scene.platform.get(HELM_RELEASE, NAMESPACE, "portal").await?;
        ensure!(release["spec"]["values"]["n"] == value);
        Ok(())
    };
    eventually(value, arrived).await?;
    eprintln!("{value}: the edit took {:?}", started.elapsed());
    Ok(())
}

async fn an_outage_holds_no_release_and_no_ca(scene: &Scene, outage: Outage) -> Result<()> {
    scene.kcp.set_outage(Some(outage)).await?;
    edit_arrives(scene, "before the outage is noticed").await?;
    edit_arrives(scene, "behind a request").await?;
    scene.shows(SETUP, "Stopped", &scene.kcp.url()).await?;
    edit_arrives(scene, "after it is noticed").await?;

    scene.kcp.rotate("root-ca").await?;
    let ca = scene.secret("root-ca", "tls.crt").await?;
    let followed = || async {
        for secret in ["portal-kubeconfig", "iam-service-kubeconfig"] {
            ensure!(scene.trusted(secret).await?.contains(&ca), "{secret}");
        }
        Ok(())
    };
    eventually("an admin and a scoped kubeconfig have the new CA", followed).await?;
    scene.kcp.set_outage(None).await?;
    scene.edit(toggles(&[])).await?;
    scene.ready().await.map(drop)
}

#[tokio::test]
async fn a_slow_kcp_holds_no_release() -> Result<()> {
    let (scene, mut operator) = Scene::settled(Flavour::StandIn).await?;
    scene.kcp.stand_in()?.set_trouble(Some(("", Trouble::Slow(Duration::from_secs(2)))));
    operator.restart().await?;
    scene.platform.audit.assert_silent_for(Duration::from_secs(6)).await?;
    edit_arrives(&scene, "during the first lists").await?;
    scene.shows(SETUP, "Stopped", "slow").await?;
    edit_arrives(&scene, "between two slow passes").await?;
    scene.kcp.stand_in()?.set_trouble(Some(("", Trouble::Slow(Duration::from_millis(400)))));
    scene.ready().await?;
    scene.kcp.stand_in()?.set_trouble(None);
    Ok(())
}

#[tokio::test]
async fn a_hanging_webhook_holds_only_wait() -> Result<()> {
    let (scene, _operator) = Scene::settled(Flavour::StandIn).await?;
    let hang = Trouble::Slow(Duration::from_secs(600));
    scene.kcp.stand_in()?.set_trouble(Some(("identityproviderconfigurations/welcome", hang)));
    scene.edit(json!({"exposure": {"port": 443}})).await?;
    let mesh = scene.shows("WaitSubroutine", "Stopped", "no answer").await?;
    for step in [SETUP, SECRETS, "FeatureToggleSubroutine"] {
        assert_eq!(condition(&mesh, step)["reason"], "Complete", "{step}");
    }
    scene.platform.audit.assert_silent_for(Duration::from_secs(2)).await?;
    edit_arrives(&scene, "beside a hanging webhook").await?;
    scene.kcp.stand_in()?.set_trouble(None);
    scene.edit(json!({"exposure": null})).await?;
    scene.ready().await.map(drop)
}

fn only(secret: &str) -> Value {
    let scoped = json!({"secret": secret, "path": SYSTEM_WORKSPACE, "apiExportNames": ["core.platform-mesh.io"]});
    json!({"kcp": {"providerConnections": [scoped]}})
}

async fn accounts(scene: &Scene) -> Result<usize> {
    Ok(scene.kcp.workspace(SYSTEM_WORKSPACE).await?.list(SERVICE_ACCOUNT, "default").await?.len())
}

#[tokio::test]
async fn a_starting_shard_erases_nothing() -> Result<()> {
    let (scene, mut operator) = Scene::settled(Flavour::StandIn).await?;
    let before = scene.kcp.writes().await?;
    scene.kcp.stand_in()?.set_trouble(Some(("root:platform-mesh-system/", Trouble::NotFound)));
    operator.restart().await?;
    scene.edit(only("iam-service-kubeconfig")).await?;
    scene.approve_revocation().await?;
    scene.shows(SECRETS, "Stopped", "meanwhile").await?;
    assert_eq!(scene.kcp.writes().await?, before);
    let authentication =
        scene.kcp.workspace("root").await?.get(AUTHENTICATION, "", "orgs-authentication").await?;
    assert_eq!(authentication["spec"]["jwt"][0]["issuer"]["audiences"], json!(["id-of-portal"]));

    scene
        .kcp
        .stand_in()?
        .set_trouble(Some(("workspaceauthenticationconfigurations", Trouble::NotFound)));
    operator.restart().await?;
    scene.shows("WaitSubroutine", "Stopped", "WorkspaceAuthenticationConfiguration").await?;
    scene.kcp.stand_in()?.set_trouble(None);
    scene.ready().await?;
    assert_eq!(accounts(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_broken_manifest_holds_no_revocation() -> Result<()> {
    let (scene, _operator) = Scene::settled(Flavour::StandIn).await?;
    scene.edit(only("iam-service-kubeconfig")).await?;
    scene.approve_revocation().await?;
    scene.ready().await?;
    fs::write(scene.manifest("kcp/broken.yaml"), "a: [")?;
    scene.edit(only("new")).await?;
    scene.approve_revocation().await?;
    scene.shows(SETUP, "InvalidInput", "broken.yaml").await?;
    scene.shows(SECRETS, "Stopped", SETUP).await?;
    let revoked = || async {
        ensure!(scene.platform.find(SECRET, NAMESPACE, "iam-service-kubeconfig").await?.is_none());
        Ok(())
    };
    eventually("the old connection is revoked", revoked).await?;
    assert_eq!(accounts(&scene).await?, 0);
    assert!(scene.platform.find(SECRET, NAMESPACE, "new").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn an_admission_that_lags_is_a_wait_and_an_unavailable_workspace_is_named() -> Result<()> {
    let (scene, operator) = Scene::settled(Flavour::StandIn).await?;
    let stand_in = scene.kcp.stand_in()?;
    stand_in.set_trouble(Some(("workspaces/team", Trouble::NotYetReady)));
    scene.replace(
        &scene.manifest("kcp/team.yaml"),
        &json!({
            "apiVersion": "tenancy.kcp.io/v1alpha1", "kind": "Workspace",
            "metadata": {"name": "team"}, "spec": {"type": {"name": "universal", "path": "root"}},
        })
        .to_string(),
    )?;
    scene.edit(toggles(&[TOUR])).await?;
    scene.shows(SETUP, "Stopped", "not yet ready").await?;
    stand_in.set_trouble(None);
    scene.ready().await?;
    let errors = operator
        .metrics()
        .await?
        .sum("platform_mesh_operator_subroutine_total", &[("result", "error")]);
    assert_eq!(errors, Some(0.0));

    let before = scene.kcp.writes().await?;
    stand_in.set_unavailable(SYSTEM_WORKSPACE, true)?;
    let mesh = scene.shows(SETUP, "Stopped", "Unavailable").await?;
    assert_eq!(mesh["status"]["kcpWorkspaces"][0]["phase"], "Unavailable");
    stand_in.set_unavailable(SYSTEM_WORKSPACE, false)?;
    scene.ready().await?;
    assert_eq!(scene.kcp.writes().await?, before);
    Ok(())
}
