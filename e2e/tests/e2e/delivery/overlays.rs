//! Overlays, as Flux and Argo CD take them.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Artifact, Controllers, RealPlatform, Registry, Source, eventually};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::{profile, service};

const PASSWORD: &str = r#""correct,horse\battery={1}""#;

on_both! {
    overlays_settle: Flux, ArgoCd;
}

/// With values that a controller drops or respells when it stores the object again.
async fn overlays_settle(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let overlay = match stage.technology {
        Technology::Flux => json!({
            "HelmRelease": {"spec": {"interval": "90s", "maxHistory": 0, "upgrade": {"crds": "CreateReplace", "force": false}}},
            "Kustomization": {"spec": {"retryInterval": "90s", "wait": false}},
            "Resource": {"metadata": {"labels": {"team": "data"}}},
        }),
        Technology::ArgoCd => json!({"Application": {"spec": {
            "info": [],
            "source": {"helm": {"passCredentials": false}},
            "syncPolicy": {"automated": {"allowEmpty": false}, "retry": {"limit": 0}},
        }}}),
    };
    stage.mesh.patch_spec(json!({"values": {"overlay": overlay}})).await?;
    stage.ready_at(2).await?;
    stage.publish(&stage.artifacts("2.0.0", "2.0.0")).await?;
    stage.ready_at(3).await?;
    stage.assert_runs("2.0.0", "2.0.0", "hello").await?;
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_chart_from_a_private_registry_gets_its_password_from_a_secret() -> Result<()>
{
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.mesh.set_profile(profile(json!({"db": service(json!({}))}))).await?;
    stage
        .publish(&[Artifact::chart("db", Source::Oci, "1.0.0"), Artifact::image("db", "1.0.0")])
        .await?;
    platform.servers.registry.require_login().await?;

    let (mesh, (username, password)) = (&stage.mesh, Registry::LOGIN);
    let auths = json!({"auths": {platform.servers.registry.host(): {"username": username, "password": password}}});
    let login = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": auths.to_string()}});
    platform.apply_object(&mesh.object(SECRET, "registry-login", login)).await?;
    platform
        .apply_object(&mesh.object(SECRET, "db", json!({"stringData": {"password": PASSWORD}})))
        .await?;
    let ocm_config = json!([{"apiVersion": "v1", "kind": "Secret", "name": "registry-login", "policy": "Propagate"}]);
    mesh.patch(OCM_REPOSITORY, "platform-mesh", json!({"spec": {"ocmConfig": ocm_config}})).await?;
    mesh.set_spec(json!({})).await?;
    let refusal = mesh.state("db", "Failed").await?;
    assert!(refusal["message"].to_string().contains("OCIRepository"), "{refusal}");

    let from_secret = json!({"kind": "Secret", "name": "db", "valuesKey": "password", "targetPath": "greeting", "literal": true});
    let overlay = json!({
        "OCIRepository": {"spec": {"secretRef": {"name": "registry-login"}}},
        "HelmRelease": {"spec": {"valuesFrom": [from_secret]}},
    });
    mesh.patch_spec(json!({"values": {"db": {"overlay": overlay}}})).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.installed("db").await?.greeting, PASSWORD);

    // Without `literal`, Flux fails, and quotes what follows the comma.
    let mut split = overlay.clone();
    split["HelmRelease"]["spec"]["valuesFrom"][0]["literal"] = false.into();
    let with_comma = json!({"stringData": {"password": "first,horse"}});
    platform.apply_object(&mesh.object(SECRET, "split", with_comma)).await?;
    split["HelmRelease"]["spec"]["valuesFrom"][0]["name"] = "split".into();
    mesh.patch_spec(json!({"values": {"db": {"overlay": split}}})).await?;
    let failed = stage.failed_with("db", "lacks `literal: true`").await?;
    assert!(mesh.get(HELM_RELEASE, "db").await?["status"].to_string().contains("horse"));
    mesh.patch_spec(json!({"values": {"db": {"overlay": overlay}}})).await?;
    stage.ready_at(4).await?;

    let cli = stage.command_line().await?;
    let mut ours = vec![stage.operator.log(), failed.to_string()];
    ours.extend(mesh.portable().await?.iter().map(Value::to_string));
    let mut events = platform.list(EVENT, &mesh.namespace).await?;
    events.retain(|event| event["involvedObject"]["kind"] == PLATFORM_MESH.kind);
    ours.extend(events.iter().map(Value::to_string));
    for command in ["history 0 2 --show-secrets", "plan --show-secrets", "status -o yaml"] {
        ours.push(cli.run(command).await?.stdout);
    }
    assert!(ours.concat().contains("targetPath: greeting"));
    for secret in ["horse", password, &BASE64_STANDARD.encode(PASSWORD)] {
        assert!(!ours.concat().contains(secret), "{secret}");
    }

    let before = (mesh.portable().await?, platform.installation_id(&mesh.namespace, "db").await?);
    mesh.delete(HELM_RELEASE, "db").await?;
    mesh.delete(OCI_REPOSITORY, "db").await?;
    eventually("it is installed anew", || async {
        let id = platform.installation_id(&mesh.namespace, "db").await?;
        ensure!(id.is_some() && id != before.1, "it is {id:?}");
        Ok(())
    })
    .await?;
    mesh.becomes(&before.0).await?;
    assert_eq!(stage.installed("db").await?.greeting, PASSWORD);
    stage.mesh.state("db", "Ready").await?;
    stage.assert_settled().await
}
