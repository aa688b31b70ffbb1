//! A Provider's workspace and kubeconfig, from its creation to its deletion.

use platform_mesh_e2e::kinds::{NAMESPACE as NAMESPACES, SERVICE_ACCOUNT};
use platform_mesh_e2e::{Credentials, eventually};

use super::*;
use crate::command_line::CommandLine;

on_both! {
    each_provider_gets_its_own_workspace_and_a_token_for_it_alone;
    a_service_account_that_is_made_again_does_not_bring_its_token_back;
}

const KUBECONFIG: &str = "toys-provider-kubeconfig";

async fn each_provider_gets_its_own_workspace_and_a_token_for_it_alone(
    flavour: Flavour,
) -> Result<()> {
    let scene = with_providers(flavour).await?;
    let mut operator = scene.operator().start().await?;
    scene.ready().await?;
    let home = enter(&scene, HOME).await?;
    let first = Handle::new(&home, PROVIDER, "", "toys").create(json!({"spec": {}})).await?;
    let status = first.ready().await?["status"].take();
    assert_eq!(
        status["providerKubeconfigSecretRef"],
        json!({"namespace": "default", "name": KUBECONFIG})
    );

    // Its workspace binds the export too, and so can hold a Provider of the same name.
    let workspace = workspace_of(&scene, "system", "toys").await?;
    let inside = enter(&scene, &format!("{PROVIDERS}:{}", workspace.name)).await?;
    let second = Handle::new(&inside, PROVIDER, "", "toys").create(json!({"spec": {}})).await?;
    second.ready().await?;
    let second_workspace = workspace_of(&scene, &workspace.name, "toys").await?;
    let [secret, second_secret] =
        [&home, &inside].map(|it| Handle::new(it, SECRET, "default", KUBECONFIG));
    let kubeconfigs = [secret.kubeconfig().await?, second_secret.kubeconfig().await?];
    for (own, other, workspace) in [(0, 1, &workspace), (1, 0, &second_workspace)] {
        let id = workspace.get().await?["spec"]["cluster"].take();
        assert_eq!(
            server_in(&kubeconfigs[own])?,
            format!("{}/clusters/{}", scene.kcp.url(), id.as_str().unwrap_or_default())
        );
        answers(&log_in(&kubeconfigs[own]).await?, SECRET, 200).await?;
        for elsewhere in
            [server_in(&kubeconfigs[other])?, format!("{}/clusters/{HOME}", scene.kcp.url())]
        {
            answers(&connect_at(&kubeconfigs[own], &elsewhere).await?, SECRET, 403).await?;
        }
    }
    both_are_shown(&scene, &operator).await?;
    scene.assert_silent(&mut operator).await?;
    scene.assert_silent_across_a_restart_of_kcp().await?;

    tokens_are_rotated_and_signed_again(&scene, &first, &secret, &inside).await?;
    assert_eq!(server_in(&second_secret.kubeconfig().await?)?, server_in(&kubeconfigs[1])?);
    the_kubeconfig_moves_and_harms_no_other_secret(&first, &secret).await?;
    a_name_that_cannot_work_is_refused_and_can_be_deleted(&home).await?;

    second.delete().await?;
    second.gone().await?;
    assert!(!second_workspace.exists().await? && !second_secret.exists().await?);
    assert!(workspace.exists().await?);
    first.delete().await?;
    first.gone().await?;
    assert!(!workspace.exists().await?);
    let shared = home.get(SECRET, "acme", "shared").await?;
    assert_eq!(shared["data"], json!({"theirs": "eA=="}));
    assert!(shared["metadata"]["annotations"][OWNER].is_null());
    Ok(())
}

async fn both_are_shown(scene: &Scene, operator: &Operator) -> Result<()> {
    let counted = || async {
        let labels = [("kind", "Provider"), ("phase", "Ready"), ("ready", "True")];
        ensure!(
            operator.metrics().await?.sum("platform_mesh_operator_provider", &labels) == Some(2.0)
        );
        Ok(())
    };
    eventually("each has a gauge", counted).await?;
    let cli = CommandLine::on(&scene.platform, Credentials::Admin).await?;
    cli.write("kcp", scene.kcp.kubeconfig("root")?)?;
    let page = cli.run("status --kcp-kubeconfig kcp").await?.stdout;
    let rows = page
        .lines()
        .filter(|it| it.starts_with("Provider ") && it.contains("/toys") && it.contains("Ready"));
    assert_eq!(rows.count(), 2, "{page}");
    Ok(())
}

fn expiring(value: Value) -> Value {
    json!({"metadata": {"annotations": {"providers.platform-mesh.io/expiring-token": value}}})
}

async fn tokens_are_rotated_and_signed_again(
    scene: &Scene,
    provider: &Handle,
    secret: &Handle,
    inside: &Cluster,
) -> Result<()> {
    let (mut kubeconfig, mut revoked) = (secret.kubeconfig().await?, Vec::new());
    for step in 0..4 {
        revoked.push(log_in(&kubeconfig).await?);
        match step {
            0 => inside.delete(SECRET, "default", "toys-provider-token").await?,
            1 => inside.delete(SERVICE_ACCOUNT, "default", "toys-provider-2").await?,
            2 => provider.patch(expiring("true".into())).await.map(drop)?,
            _ => provider.patch(expiring(Value::Null)).await.map(drop)?,
        }
        kubeconfig = secret.next_kubeconfig(&kubeconfig).await?;
        answers(&log_in(&kubeconfig).await?, CONFIG_MAP, 200).await?;
        for old in &revoked {
            answers(old, CONFIG_MAP, 403).await?;
        }
        assert_eq!(kubeconfig.contains("tokenFile"), step == 2);
        secret
            .until("has a token file only if that expires", |it| {
                it["data"]["token"].is_string() == (step == 2)
            })
            .await?;
    }

    scene.kcp.replace_signing_key().await?;
    let works = || async { log_in(&secret.kubeconfig().await?).await?.list(CONFIG_MAP, "").await };
    eventually("the kubeconfig works again", works).await?;
    inside.get(SERVICE_ACCOUNT, "default", "toys-provider-5").await?;

    kubeconfig = secret.kubeconfig().await?;
    secret.delete().await?;
    assert_eq!(secret.next_kubeconfig("").await?, kubeconfig);
    provider.ready().await.map(drop)
}

async fn the_kubeconfig_moves_and_harms_no_other_secret(
    provider: &Handle,
    secret: &Handle,
) -> Result<()> {
    let (home, to) =
        (&provider.cluster, |name| json!({"namespace": "acme", "name": name, "key": "kubeconfig"}));
    let host = "https://kcp.example.com:8443";
    provider
        .patch(json!({"spec": {"providerKubeconfigSecret": to("moved"), "hostOverride": host}}))
        .await?;
    provider.ready().await?;
    home.get(NAMESPACES, "", "acme").await?;
    let moved = Handle::new(home, SECRET, "acme", "moved");
    assert!(server_in(&moved.kubeconfig().await?)?.starts_with(host) && !secret.exists().await?);

    let shared = Handle::new(home, SECRET, "acme", "shared")
        .create(json!({"stringData": {"theirs": "x"}}))
        .await?;
    provider.patch(json!({"spec": {"providerKubeconfigSecret": to("shared")}})).await?;
    provider
        .shows("ProvisioningKubeconfig", "Contested", "shared was made by someone else")
        .await?;
    assert!(shared.kubeconfig().await.is_err() && moved.exists().await?);
    shared
        .patch(json!({"metadata": {"annotations": {"core.platform-mesh.io/adopt": "true"}}}))
        .await?;
    provider.ready().await?;
    assert!(shared.kubeconfig().await.is_ok() && !moved.exists().await?);

    shared.patch(json!({"stringData": {"token": "x"}})).await?;
    provider.patch(expiring("true".into())).await?;
    provider.shows("ProvisioningKubeconfig", "Contested", "already has the key token").await?;
    assert_eq!(shared.get().await?["data"]["token"], "eA==");
    shared.patch(json!({"data": {"token": null}})).await?;
    provider.ready().await?;
    Ok(())
}

async fn a_name_that_cannot_work_is_refused_and_can_be_deleted(home: &Cluster) -> Result<()> {
    let finalizers = ["provider-workspace", "scoped-kubeconfig"]
        .map(|it| format!("providers.platform-mesh.io/{it}"));
    let body = json!({"metadata": {"finalizers": finalizers}, "spec": {}});
    let dotted = Handle::new(home, PROVIDER, "", "toys.example.com").create(body).await?;
    dotted.shows("Pending", "InvalidInput", "no dot").await?;
    dotted.delete().await?;
    dotted.gone().await
}

async fn a_service_account_that_is_made_again_does_not_bring_its_token_back(
    flavour: Flavour,
) -> Result<()> {
    let scene = with_providers(flavour).await?;
    let mut operator = scene.operator().start().await?;
    scene.ready().await?;
    let home = enter(&scene, HOME).await?;
    let mut body = expiring("true".into());
    body["spec"] = json!({});
    Handle::new(&home, PROVIDER, "", "toys").create(body).await?.ready().await?;
    let workspace = workspace_of(&scene, "system", "toys").await?;
    let inside = enter(&scene, &format!("{PROVIDERS}:{}", workspace.name)).await?;
    let secret = Handle::new(&home, SECRET, "default", KUBECONFIG);
    let kubeconfig = secret.kubeconfig().await?;
    let old = log_in(&kubeconfig).await?;
    answers(&old, CONFIG_MAP, 200).await?;

    operator.terminate().await?;
    let account = Handle::new(&inside, SERVICE_ACCOUNT, "default", "toys-provider");
    account.delete().await?;
    account.create(json!({})).await?;
    operator.restart().await?;
    answers(&log_in(&secret.next_kubeconfig(&kubeconfig).await?).await?, CONFIG_MAP, 200).await?;
    answers(&old, CONFIG_MAP, 403).await
}
