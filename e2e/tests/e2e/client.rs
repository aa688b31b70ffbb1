//! How the operator treats an API server: proxies, logins, and watches that break.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{
    Credentials, Fault, Mark, Platform, Request, Requests, Tunnel, eventually, output,
};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::scene::*;

fn edited(kubeconfig: PathBuf, edit: impl FnOnce(&mut Value)) -> Result<PathBuf> {
    let mut content: Value = serde_json::from_slice(&fs::read(&kubeconfig)?)?;
    edit(&mut content);
    fs::write(&kubeconfig, content.to_string())?;
    Ok(kubeconfig)
}

async fn requests(platform: &Platform, mark: Mark, verb: &str) -> Result<Vec<Request>> {
    let mut all = platform.audit.requests_since(mark).await?;
    all.retain(|request| request.verb == verb);
    Ok(all)
}

#[tokio::test]
async fn the_client_takes_the_proxy_that_kubectl_would_and_notices_a_silent_connection()
-> Result<()> {
    let platform = Platform::start().await?;
    let (plane, tunnel) = (&platform.plane, Tunnel::start(&platform.plane).await?);
    // Only the proxy knows this name.
    let behind_it = edited(plane.kubeconfig(Credentials::Operator)?, |it| {
        it["clusters"][0]["cluster"]["server"] = "https://api.cluster.invalid:6443".into();
        it["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    })?;
    let with_login = format!("http://me:p%40ss@{}", tunnel.address());
    let launch = platform.operator().kubeconfig(&behind_it).env("HTTPS_PROXY", &with_login);
    let operator = launch.env("NO_PROXY", "example.com,").start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let head = tunnel.requests().remove(0);
    assert!(head.starts_with("CONNECT api.cluster.invalid:6443 "), "{head}");
    assert!(
        head.contains(&BASE64_STANDARD.encode("me:p@ss")) && !operator.log().contains("p%40ss")
    );

    // Without pings, the watches would end only after five minutes or more.
    let mark = platform.audit.mark();
    tunnel.freeze();
    eventually("the watches are back", || async {
        ensure!(requests(&platform, mark, "watch").await?.len() > 5);
        Ok(())
    })
    .await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    mesh.value("api", "replicas", 2).await?;
    drop(operator);

    let mut cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let uses_the_proxy = |cli: &CommandLine, no_proxy: &str| {
        let (before, mut status) = (tunnel.requests().len(), cli.command("status"));
        status.env("https_proxy", tunnel.address()).env("NO_PROXY", no_proxy);
        tokio::task::spawn_blocking(move || output(&mut status).map(|_| before))
    };
    let before = uses_the_proxy(&cli, "example.com").await??;
    assert_eq!(tunnel.requests().len(), before, "loopback needs no proxy");
    cli.kubeconfig =
        edited(cli.kubeconfig, |it| it["clusters"][0]["cluster"]["proxy-url"] = json!(with_login))?;
    assert!(uses_the_proxy(&cli, "*").await?? < tunnel.requests().len());
    cli.kubeconfig =
        edited(cli.kubeconfig, |it| it["clusters"][0]["cluster"]["proxy-url"] = json!("ftp://a"))?;
    cli.assert_refused("status", "the kubeconfig's proxy is no http, https or socks5 URL").await
}

#[tokio::test]
async fn watches_are_long_but_one_and_more_than_a_connection_holds_get_another() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let entry = |n| {
        json!({
            "group": "", "version": "v1", "kind": "Pod", "matchLabels": {"app": format!("a{n}")},
            "conditionType": "Ready", "conditionStatus": "True",
        })
    };
    let wait = json!({"wait": {"resourceTypes": Vec::from_iter((0..100).map(entry))}});
    Mesh::create(&platform, services(&["api"]), wait).await?.ready().await?;
    let watches = requests(&platform, Mark::START, "watch").await?;
    let is_short = |it: &&Request| {
        it.uri.contains("timeoutSeconds=30&") || it.uri.ends_with("timeoutSeconds=30")
    };
    let mut short = Vec::from_iter(watches.iter().filter(is_short).map(|it| &it.resource));
    short.dedup();
    assert!(watches.len() > 100 && short.len() == 1, "{} {short:?}", watches.len());
    Ok(())
}

#[tokio::test]
async fn a_broken_or_refused_watch_resumes_and_only_an_expired_one_lists_again() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let _operator = proxy.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let whole_lists = async |mark| {
        let lists = requests(&platform, mark, "list").await?;
        anyhow::Ok(lists.iter().filter(|it| it.uri.contains("limit=200") && it.code == 200).count())
    };

    let mark = platform.audit.mark();
    for (replicas, code) in [(2, 429), (3, 503)] {
        let refusals = Requests::watches().of(PLATFORM_MESH).times(2);
        let refusals = proxy.inject(refusals, Fault::Status(code));
        let began = Instant::now();
        proxy.cut_watches();
        refusals.wait_hits(1).await?;
        mesh.patch_spec(values("api", json!({"replicas": replicas}))).await?;
        mesh.value("api", "replicas", replicas).await?;
        // Each 429 asks for a pause of a second.
        assert!(code != 429 || began.elapsed() > Duration::from_secs(2));
        mesh.ready().await?;
    }
    assert_eq!(whole_lists(mark).await?, 0);

    proxy.expire_watches();
    mesh.patch_spec(values("api", json!({"replicas": 4}))).await?;
    mesh.value("api", "replicas", 4).await?;
    assert!(whole_lists(mark).await? > 0);

    let (refusal, began) = (
        proxy.inject(Requests::writes().of(HELM_RELEASE).times(1), Fault::Status(429)),
        Instant::now(),
    );
    mesh.patch_spec(values("api", json!({"replicas": 5}))).await?;
    mesh.value("api", "replicas", 5).await?;
    assert!(refusal.hits() == 1 && began.elapsed() > Duration::from_secs(1));
    Ok(())
}

#[tokio::test]
async fn a_page_that_is_too_slow_or_too_large_is_asked_for_in_parts() -> Result<()> {
    let platform = Platform::start().await?;
    let (proxy, mesh) =
        (platform.proxy().await?, Mesh::prepare(&platform, services(&["api"])).await?);
    for n in 0..20 {
        let spec =
            json!({"interval": "5m", "suspend": true, "values": {"text": "x".repeat(1 << 20)}});
        platform
            .create(&mesh.object(HELM_RELEASE, &format!("large-{n}"), json!({"spec": spec})))
            .await?;
    }
    proxy.inject(Requests::reads().of(RESOURCE).times(1), Fault::Silence);
    let _operator = proxy.operator().start().await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    let lists = requests(&platform, Mark::START, "list").await?;
    let has = |kind: Kind, limit| {
        lists.iter().any(|it| it.resource == kind.plural && it.uri.contains(limit))
    };
    assert!(has(RESOURCE, "limit=100") && has(HELM_RELEASE, "limit=12&continue="), "{lists:#?}");
    Ok(())
}

#[tokio::test]
async fn credentials_that_are_refused_are_read_again() -> Result<()> {
    let platform = Platform::start().await?;
    let kubeconfig = platform.plane.kubeconfig(Credentials::Token("expired"))?;
    let operator = platform.operator().kubeconfig(&kubeconfig).start().await?;
    operator
        .wait_until("it is refused", || async {
            operator.log().contains("HTTP 401").then_some(()).context("it is not")
        })
        .await?;
    fs::copy(platform.plane.kubeconfig(Credentials::Operator)?, kubeconfig)?;
    Mesh::install(&platform, services(&["api"])).await.map(drop)
}
