//! The real manifests with the real profile, under the chart's RBAC.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::kinds::{
    API_EXPORT, AUTHENTICATION, ENDPOINT_SLICE, PROVIDER, WORKSPACE_TYPE,
};
use platform_mesh_e2e::kinds::{CONFIG_MAP, Kind};
use platform_mesh_e2e::{ControlPlane, Crds, Platform, condition, eventually, reference_data};
use serde_json::json;

use super::*;
use crate::chart;

const SYSTEM: &str = "/clusters/root:platform-mesh-system";
const DEFAULTS: [(&str, &str); 12] = [
    ("account-operator", SYSTEM),
    ("security-operator", SYSTEM),
    ("kubernetes-graphql-gateway", SYSTEM),
    ("virtual-workspaces", SYSTEM),
    ("init-agent", SYSTEM),
    ("security-initializer", "/clusters/root"),
    ("security-terminator", "/clusters/root"),
    ("virtual-workspace-clusteraccess", "/services/marketplace"),
    ("portal", "/services/contentconfigurations"),
    ("rebac-authz-webhook", SYSTEM),
    ("extension-manager-operator", SYSTEM),
    ("iam-service", SYSTEM),
];
const SCOPED: [&str; 3] = ["rebac-authz-webhook", "extension-manager-operator", "iam-service"];
const ACCOUNT: Kind = Kind::new("core.platform-mesh.io/v1alpha1", "Account", "accounts");
const POLICY: Kind =
    Kind::new("core.platform-mesh.io/v1alpha1", "APIExportPolicy", "apiexportpolicies");
const MUTATING_WEBHOOK: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);

on_both! {
    #[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
    an_empty_kcp_reaches_ready_without_an_error_and_goes_quiet;
}

async fn an_empty_kcp_reaches_ready_without_an_error_and_goes_quiet(
    flavour: Flavour,
) -> Result<()> {
    let case = crate::corrections::corrected("local-setup")?;
    let plane = ControlPlane::start().await?;
    plane.admin.install_crds(&Crds::Real.objects()?).await?;
    chart::install(&plane, &chart::folder(), json!({})).await?;
    let platform = Platform::on(plane);
    platform.ocm.resolve_as(case.resolved.clone());
    let manifests = reference_data()?.join("compat/kcp-content");
    let mut scene = Scene::on(platform, flavour, Crds::Real, &manifests).await?;
    scene.platform.apply(&case.input).await?;
    let launch = chart::as_the_pod(&scene.platform.plane, scene.operator()).await?;
    // After a kill, a successor would wait for the lease to run out.
    let mut operator = launch.args(["--leader-elect=false"]).start().await?;
    scene.shows("DeploymentSubroutine", "Stopped", "issuers.cert-manager.io").await?;
    scene.kcp.install().await?;

    let mesh = scene.ready().await?;
    let metrics = operator.metrics().await?;
    let passes =
        |result| metrics.sum("platform_mesh_operator_subroutine_total", &[("result", result)]);
    assert!(passes("success") > Some(0.0));
    let log = operator.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
    assert_eq!(passes("error"), Some(0.0), "{warnings:#?}");
    assert_eq!(scene.kcp.refusals().await?, [""; 0]);
    case.check(&scene.platform).await?;
    let workspaces = [SYSTEM_WORKSPACE, "root:orgs", "root:providers"];
    let workspaces = workspaces.map(|name| json!({"name": name, "phase": "Ready"}));
    assert_eq!(mesh["status"]["kcpWorkspaces"], json!(workspaces));
    let authentication =
        scene.kcp.workspace("root").await?.get(AUTHENTICATION, "", "orgs-authentication").await?;
    let audiences = &authentication["spec"]["jwt"][0]["issuer"]["audiences"];
    assert_eq!(*audiences, json!(["id-of-welcome", "id-of-welcome-kubectl"]));

    eprintln!("writes to kcp: {}", scene.kcp.writes().await?.len());
    scene.assert_silent(&mut operator).await?;
    scene.assert_silent_across_a_restart_of_kcp().await?;
    the_default_kubeconfigs_work(&scene).await?;
    every_copy_follows_its_ca(&scene).await?;
    the_terminal_goes_on_and_off(&scene).await?;
    chart::assert_nothing_was_refused(&scene.platform.plane).await
}

async fn the_default_kubeconfigs_work(scene: &Scene) -> Result<()> {
    let scoped_ca = scene.kcp.ca() + &scene.secret("root-ca", "tls.crt").await?;
    let admin_ca = scoped_ca.clone() + &scene.secret("root-ca", "ca.crt").await?;
    for (service, path) in DEFAULTS {
        let name = format!("{service}-kubeconfig");
        let server = &scene.kubeconfig(&name).await?["clusters"][0]["cluster"]["server"];
        assert_eq!(*server, format!("{FRONT}{path}"), "{name}");
        let is_scoped = SCOPED.contains(&service);
        assert_eq!(scene.secret(&name, "token").await.is_ok(), is_scoped, "{name}");
        assert_eq!(
            scene.trusted(&name).await?,
            *if is_scoped { &scoped_ca } else { &admin_ca },
            "{name}"
        );
    }
    for (service, _) in DEFAULTS.iter().filter(|(service, _)| !SCOPED.contains(service)) {
        // Two of them name a virtual workspace that another service would serve.
        answers(&scene.log_in_at(&format!("{service}-kubeconfig"), SYSTEM).await?, CONFIG_MAP, 200)
            .await?;
    }
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE).await?;
    let everywhere = async |export: &str| {
        let slice = system.get(ENDPOINT_SLICE, "", export).await?;
        let url = slice["status"]["endpoints"][0]["url"].as_str().context("no endpoint")?;
        anyhow::Ok(format!("{}/clusters/*", url.replace(&scene.kcp.url(), "")))
    };
    for service in SCOPED {
        let (name, providers) =
            (format!("{service}-kubeconfig"), if service == "iam-service" { 200 } else { 403 });
        let scoped = scene.log_in(&name).await?;
        for (kind, code) in [
            (ACCOUNT, 200),
            (CONTENT, 200),
            (POLICY, 403),
            (PROVIDER, providers),
            (CONFIG_MAP, 403),
        ] {
            answers(&scoped, kind, code).await?;
        }
        for (path, kind, code) in [
            (everywhere(CORE).await?, CONTENT, 200),
            (everywhere("providers.platform-mesh.io").await?, PROVIDER, providers),
            (everywhere("system.platform-mesh.io").await?, POLICY, 403),
            ("/clusters/root".into(), CONFIG_MAP, 403),
            ("/clusters/root:providers:system".into(), CONTENT, 403),
        ] {
            answers(&scene.log_in_at(&name, &path).await?, kind, code).await.context(path)?;
        }
    }
    Ok(())
}

async fn every_copy_follows_its_ca(scene: &Scene) -> Result<()> {
    let (root, system) =
        (scene.kcp.workspace("root").await?, scene.kcp.workspace(SYSTEM_WORKSPACE).await?);
    scene.kcp.rotate("root-ca").await?;
    let shard = scene.secret("root-ca", "tls.crt").await?;
    let domain = scene.kcp.rotate("domain-certificate").await?;
    let authorization = scene.kcp.rotate("rebac-authz-webhook-cert").await?;
    let accounts = scene.kcp.rotate("account-operator-webhook-server-cert").await?;
    let security = scene.kcp.rotate("security-operator-ca-secret").await?;
    let rotated = std::time::Instant::now();
    let followed = || async {
        for (service, _) in DEFAULTS {
            ensure!(
                scene.trusted(&format!("{service}-kubeconfig")).await?.contains(&shard),
                "{service}"
            );
        }
        ensure!(scene.trusted("kcp-webhook-secret").await? == authorization);
        let authentication = root.get(AUTHENTICATION, "", "orgs-authentication").await?;
        ensure!(authentication["spec"]["jwt"][0]["issuer"]["certificateAuthority"] == *domain);
        let mut webhooks = system.list(MUTATING_WEBHOOK, "").await?;
        webhooks.extend(system.list(VALIDATING_WEBHOOK, "").await?);
        let bundles =
            webhooks.iter().map(|it| decoded(&it["webhooks"][0]["clientConfig"]["caBundle"]));
        ensure!(bundles.collect::<Result<Vec<_>>>()? == [&*accounts, &security, &accounts]);
        Ok(())
    };
    eventually("every copy has its new CA", followed).await?;
    eprintln!("the new CAs took {:?}", rotated.elapsed());
    Ok(())
}

async fn the_terminal_goes_on_and_off(scene: &Scene) -> Result<()> {
    let (root, system) =
        (scene.kcp.workspace("root").await?, scene.kcp.workspace(SYSTEM_WORKSPACE).await?);
    let binds_terminal = async || {
        anyhow::Ok(
            root.get(WORKSPACE_TYPE, "", "org").await?["spec"].to_string().contains("terminal"),
        )
    };
    let secret =
        || scene.platform.find(SECRET, NAMESPACE, "terminal-controller-manager-kubeconfig");
    scene.edit(toggles(&["feature-enable-terminal-controller-manager"])).await?;
    scene.ready().await?;
    let core = system.get(API_EXPORT, "", "core.platform-mesh.io").await?;
    let terminal = system.get(API_EXPORT, "", "terminal.platform-mesh.io").await?;
    assert_eq!(
        terminal["spec"]["permissionClaims"][0]["identityHash"],
        core["status"]["identityHash"]
    );
    assert!(binds_terminal().await? && secret().await?.is_some());
    assert!(system.find(CONTENT, "", "account-accounts").await?.is_none());

    scene.edit(toggles(&[])).await?;
    scene.approve_revocation().await?;
    let mesh = scene.ready().await?;
    assert!(!binds_terminal().await? && secret().await?.is_none());
    system.get(API_EXPORT, "", "terminal.platform-mesh.io").await?;
    let message = condition(&mesh, "FeatureToggleSubroutine")["message"].to_string();
    assert!(
        message.contains("APIExport terminal") && message.contains("APIBinding providers"),
        "{message}"
    );
    Ok(())
}
