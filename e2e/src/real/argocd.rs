//! Argo CD's application controller and repo server, with what they need.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;

use anyhow::Result;
use serde_json::json;

use super::Registry;
use super::programs::Programs;
use crate::{ControlPlane, Sandbox, Tool};

pub async fn start(
    programs: &mut Programs,
    plane: &ControlPlane,
    registry: &Registry,
    application_namespaces: &str,
) -> Result<()> {
    configure(plane, registry).await?;

    let redis_port = programs.port()?.to_string();
    let mut redis = Tool::Redis.command().await?;
    redis.args(["--bind", "127.0.0.1", "--port", &redis_port, "--save", ""]);
    programs.start("redis", &mut redis, None).await?;
    let redis = format!("--redis=127.0.0.1:{redis_port}");

    // Argo CD deletes in the foreground, which only the garbage collector completes.
    let mut collector = Tool::KubeControllerManager.command().await?;
    collector.args(["--controllers=garbagecollector", "--secure-port=0", "--leader-elect=false"]);
    collector.arg("--kubeconfig").arg(&programs.kubeconfig);
    programs.start("kube-controller-manager", &mut collector, None).await?;

    let (port, metrics) = (programs.port()?, programs.port()?);
    let mut server = programs.command("argocd")?;
    server.env("ARGOCD_BINARY_NAME", "argocd-repo-server").env("ARGOCD_GPG_ENABLED", "false");
    for variable in ["ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH"] {
        server.env(variable, programs.sandbox.directory("argocd")?);
    }
    server.env("ARGOCD_ASK_PASS_SOCK", programs.sandbox.path("askpass"));
    server.env("PATH", path_for_repo_server(&programs.sandbox).await?);
    server.args(["--address=127.0.0.1", "--metrics-address=127.0.0.1", &redis]);
    server.args([format!("--port={port}"), format!("--metrics-port={metrics}")]);
    server.args(["--disable-tls", "--client-ca-path="]);
    let probe = format!("http://127.0.0.1:{metrics}/healthz");
    programs.start("argocd-repo-server", &mut server, Some(&probe)).await?;

    let metrics = programs.port()?;
    let mut controller = programs.command("argocd")?;
    controller.env("ARGOCD_BINARY_NAME", "argocd-application-controller");
    controller.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("HOSTNAME", "controller-0");
    controller.args(["--namespace=argocd", &redis, "--commit-server=127.0.0.1:1"]);
    controller.arg(format!("--application-namespaces={application_namespaces}"));
    controller
        .args([format!("--repo-server=127.0.0.1:{port}"), format!("--metrics-port={metrics}")]);
    controller.arg("--repo-server-plaintext");
    let probe = format!("http://127.0.0.1:{metrics}/healthz");
    programs.start("argocd-application-controller", &mut controller, Some(&probe)).await
}

/// It runs `helm`, and for each commit a script that prints its signature. Ours have none.
async fn path_for_repo_server(sandbox: &Sandbox) -> Result<OsString> {
    let folder = sandbox.directory("programs")?;
    symlink(Tool::Helm.path().await?, folder.join("helm"))?;
    symlink("/usr/bin/true", folder.join("git-verify-wrapper.sh"))?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([folder].into_iter().chain(env::split_paths(&inherited)))?)
}

async fn configure(plane: &ControlPlane, registry: &Registry) -> Result<()> {
    let own = json!({"app.kubernetes.io/part-of": "argocd"});
    let secret_type = |type_: &str| json!({"argocd.argoproj.io/secret-type": type_});
    let charts = format!("{}/charts", registry.host());
    // Without these two it would speak TLS to the registry: by chart and version, and by digest.
    let by_version = json!({
        "type": "helm", "name": "charts", "url": charts, "enableOCI": "true", "insecureOCIForceHttp": "true",
    });
    let by_digest =
        json!({"type": "oci", "url": format!("oci://{charts}"), "insecureOCIForceHttp": "true"});

    plane.admin.apply("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}").await?;
    for (kind, name, labels, data) in [
        ("ConfigMap", "argocd-cm", own.clone(), None),
        ("Secret", "argocd-secret", own, Some(json!({"server.secretkey": "only for tests"}))),
        ("Secret", "charts", secret_type("repository"), Some(by_version)),
        ("Secret", "charts-by-digest", secret_type("repo-creds"), Some(by_digest)),
    ] {
        let metadata = json!({"name": name, "namespace": "argocd", "labels": labels});
        let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        if let Some(data) = data {
            object["stringData"] = data;
        }
        plane.admin.apply_object(&object).await?;
    }
    Ok(())
}
