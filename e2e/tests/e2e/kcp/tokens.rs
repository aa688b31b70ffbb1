//! Scoped tokens are renewed, revoked, and replaced when kcp no longer takes them.

use std::time::Instant;

use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use platform_mesh_e2e::eventually;
use platform_mesh_e2e::kcp::Trouble;
use platform_mesh_e2e::kinds::{CONFIG_MAP, SERVICE_ACCOUNT};

use super::*;

on_both! { a_revoked_token_stays_refused_and_a_new_signing_key_brings_a_new_one; }

async fn with_one_connection(flavour: Flavour) -> Result<(Scene, Operator)> {
    let mut scene = Scene::example(flavour).await?;
    scene.kcp.install().await?;
    scene.edit(json!({"kcp": {"extraProviderConnections": [scoped("toys", CORE)]}})).await?;
    let operator = scene.operator().start().await?;
    scene.ready().await?;
    Ok((scene, operator))
}

async fn a_revoked_token_stays_refused_and_a_new_signing_key_brings_a_new_one(
    flavour: Flavour,
) -> Result<()> {
    let (scene, mut operator) = with_one_connection(flavour).await?;
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE).await?;
    let mut revoked = Vec::new();
    for (account, is_made_again) in
        [("platform-mesh-provider-toys", false), ("platform-mesh-provider2-toys", true)]
    {
        let (leaked, token) = (scene.log_in("toys").await?, scene.secret("toys", "token").await?);
        answers(&leaked, CONTENT, 200).await?;
        operator.kill();
        system.delete(SERVICE_ACCOUNT, "default", account).await?;
        if is_made_again {
            system
                .apply(&format!(
                    "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}}}}}"
                ))
                .await?;
        }
        operator.restart().await?;
        next_token(&scene, &token).await?;
        answers(&scene.log_in("toys").await?, CONTENT, 200).await?;
        revoked.push(leaked);
        for leaked in &revoked {
            answers(leaked, CONTENT, 403).await?;
        }
    }

    // The bindings say which account is in use, so a lost inventory revives no other.
    scene.platform.delete(SECRET, NAMESPACE, "platform-mesh-kcp-inventory").await?;
    scene.platform.delete(SECRET, NAMESPACE, "toys").await?;
    next_token(&scene, "").await?;
    answers(&scene.log_in("toys").await?, CONTENT, 200).await?;
    answers(&revoked[0], CONTENT, 403).await?;

    let old = scene.log_in("toys").await?;
    scene.kcp.replace_signing_key().await?;
    let restarted = Instant::now();
    let work = || async {
        for secret in ["toys", "iam-service-kubeconfig", "rebac-authz-webhook-kubeconfig"] {
            scene.log_in(secret).await?.list(CONTENT, "").await?;
        }
        Ok(())
    };
    eventually("the Secrets have tokens that work", work).await?;
    eprintln!("the new tokens took {:?}", restarted.elapsed());
    answers(&old, CONTENT, 401).await?;
    scene.ready().await?;
    scene.assert_silent(&mut operator).await
}

#[tokio::test]
async fn a_kcp_that_refuses_every_token_is_reported_and_not_asked_for_one_after_another()
-> Result<()> {
    let (scene, mut operator) = with_one_connection(Flavour::StandIn).await?;
    scene.kcp.stand_in()?.set_trouble(Some(("", Trouble::NoTokens)));
    operator.restart().await?;
    scene.shows(SECRETS, "Stopped", "toys: kcp refuses the Secret's token").await?;
    let before = scene.kcp.writes().await?;
    scene.platform.audit.assert_silent_for(Duration::from_secs(3)).await?;
    assert_eq!(scene.kcp.writes().await?, before);

    scene.kcp.stand_in()?.set_trouble(None);
    scene.kcp.restart().await?;
    scene.ready().await.map(drop)
}

fn expiry(token: &str) -> Result<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).context("no claims")?)?;
    serde_json::from_slice::<Value>(&claims)?["exp"].as_i64().context("no expiry")
}

/// Waits for the token that follows the present one.
async fn next_token(scene: &Scene, present: &str) -> Result<String> {
    let changed = || async {
        let token = scene.secret("toys", "token").await?;
        ensure!(token != present);
        Ok(token)
    };
    eventually("the token is replaced", changed).await
}

#[tokio::test]
async fn tokens_are_renewed_whatever_the_state() -> Result<()> {
    let (scene, mut operator) = with_one_connection(Flavour::StandIn).await?;
    let (scene, system) = (&scene, scene.kcp.workspace(SYSTEM_WORKSPACE).await?);
    let now = || jiff::Timestamp::now().as_second();
    let week_long = scene.secret("toys", "token").await?;
    assert!((604_000..=604_800).contains(&(expiry(&week_long)? - now())));
    let labels = [("secret", "platform-mesh-system/toys")];
    let metric = operator
        .metrics()
        .await?
        .sum("platform_mesh_operator_token_expiry_timestamp_seconds", &labels);
    assert_eq!(metric, Some(expiry(&week_long)? as f64));

    scene.kcp.stand_in()?.limit_token_life(Some(Duration::from_secs(12)));
    system.delete(SERVICE_ACCOUNT, "default", "platform-mesh-provider-toys").await?;
    next_token(scene, &week_long).await?;
    let renewed_in_time = async || {
        let old = scene.secret("toys", "token").await?;
        next_token(scene, &old).await?;
        let left = expiry(&old)? - now();
        assert!((1..=6).contains(&left), "renewed with {left} s of 12 left");
        answers(&scene.log_in("toys").await?, CONTENT, 200).await
    };
    renewed_in_time().await?;

    scene.edit(json!({"suspend": true})).await?;
    scene.shows("Ready", "Suspended", "").await?;
    renewed_in_time().await?;

    let profile = |text: &Value| json!({"data": {"profile.yaml": text}});
    let good = scene.platform.get(CONFIG_MAP, NAMESPACE, "platform-mesh-profile").await?;
    scene
        .platform
        .patch(CONFIG_MAP, NAMESPACE, "platform-mesh-profile", profile(&json!("a: [")))
        .await?;
    scene.edit(json!({"suspend": false})).await?;
    scene.shows("Ready", "InvalidInput", "").await?;
    operator.restart().await?;
    scene.kcp.stand_in()?.limit_token_life(None);
    renewed_in_time().await?;
    let good = profile(&good["data"]["profile.yaml"]);
    scene.platform.patch(CONFIG_MAP, NAMESPACE, "platform-mesh-profile", good).await.map(drop)
}
