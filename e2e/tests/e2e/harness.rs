//! The other tests trust the control plane, the audit log, the stand-ins and the proxy.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, WatchEvent};
use platform_mesh_e2e::kinds::{
    CLUSTER_ROLE_BINDING, CONFIG_MAP, HELM_RELEASE, NAMESPACE, RESOURCE,
};
use platform_mesh_e2e::{
    Case, Cluster, ControlPlane, Crds, Credentials, Fault, Mark, OPERATOR_USER, Platform, Requests,
    Sandbox, Signal, condition, eventually,
};
use serde_json::{Value, json};
use tokio::signal::unix::SignalKind;

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

fn refusal<T>(result: Result<T>) -> Option<u16> {
    Cluster::refusal(&result.err()?)
}

#[tokio::test]
async fn the_audit_log_is_exact_and_the_server_survives_a_restart() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let operator = plane.connect(Credentials::Operator).await?;
    for round in 0..20 {
        let (mark, name) = (plane.audit.mark(), format!("map-{round}"));
        plane.admin.apply_object(&config_map("the-admins")).await?;
        operator.apply_object(&config_map(&name)).await?;
        let writes = plane.audit.writes_since(mark).await?;
        let seen: Vec<_> = writes.iter().map(|it| (&*it.resource, &*it.name, it.code)).collect();
        assert_eq!(seen, [("configmaps", &*name, 201)]);
    }

    plane.admin.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}").await?;
    let token = plane.admin.service_account_token("default", "robot").await?;
    for credentials in [Credentials::Token(&token), Credentials::User("stranger")] {
        assert_eq!(
            refusal(plane.connect(credentials).await?.list(CONFIG_MAP, "").await),
            Some(403)
        );
    }

    plane.admin.delete(CLUSTER_ROLE_BINDING, "", OPERATOR_USER).await?;
    plane.stop();
    assert!(plane.admin.list(CONFIG_MAP, "").await.is_err());
    plane.resume().await?;
    let mark = plane.audit.mark();
    plane.admin.get(CONFIG_MAP, "default", "map-0").await?;
    assert_eq!(refusal(operator.delete(CONFIG_MAP, "default", "map-0").await), Some(403));
    assert!(plane.audit.assert_silent_since(mark).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_server_that_is_used_again_has_nothing_of_the_test_before() -> Result<()> {
    // No other test asks for this flag, so none can take the server in between.
    let next = async || ControlPlane::start().await?.another(&["--event-ttl=2h"]).await;
    let first = next().await?;
    first.admin.install_crds(&Crds::Only(&[HELM_RELEASE]).objects()?).await?;
    let mut held = config_map("held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    first.connect(Credentials::Operator).await?.apply_object(&held).await?;
    let url = first.url();
    drop(first);

    let second = next().await?;
    assert_eq!(second.url(), url);
    assert_eq!(second.admin.find(CONFIG_MAP, "default", "held").await?, None);
    assert_eq!(refusal(second.admin.list(HELM_RELEASE, "").await), Some(404));
    assert_eq!(second.audit.writes_since(Mark::START).await?, []);

    let label = json!({"metadata": {"labels": {"changed": "yes"}}});
    second.admin.patch(NAMESPACE, "", "default", label).await?;
    drop(second);
    let namespace = next().await?.admin.get(NAMESPACE, "", "default").await?;
    assert!(namespace["metadata"]["labels"]["changed"].is_null());
    Ok(())
}

#[tokio::test]
async fn the_stand_ins_and_the_proxy_do_as_they_are_told() -> Result<()> {
    let platform = Platform::start().await?;
    stand_ins(&platform).await?;
    proxy(&platform).await
}

async fn stand_ins(platform: &Platform) -> Result<()> {
    let reaches = async |kind, reason: &str| {
        let check = || async {
            let object = platform.get(kind, "default", "app").await?;
            ensure!(condition(&object, "Ready")["reason"] == reason, "{object}");
            Ok(object)
        };
        eventually(reason, check).await
    };
    platform.ocm.hold("app");
    platform.flux.fail("app");
    platform.flux.hold_uninstall("app");
    let input = "
{apiVersion: delivery.ocm.software/v1alpha1, kind: Resource, metadata: {name: app}, spec: {}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app},
 spec: {install: {remediation: {retries: -1}}}}";
    platform.apply(input).await?;
    reaches(RESOURCE, "ResolutionInProgress").await?;
    reaches(HELM_RELEASE, "InstallFailed").await?;

    platform.ocm.set_version("app", "2.0.0");
    platform.ocm.release("app");
    reaches(RESOURCE, "Succeeded").await?;
    platform.ocm.fail("default/app");
    let failed = reaches(RESOURCE, "ResourceIsNotAvailable").await?;
    assert_eq!(failed["status"]["resource"]["version"], "2.0.0");

    platform.delete(HELM_RELEASE, "default", "app").await?;
    platform.get(HELM_RELEASE, "default", "app").await?;
    platform.flux.release("app");
    let gone = || async {
        ensure!(platform.find(HELM_RELEASE, "default", "app").await?.is_none());
        Ok(())
    };
    eventually("the release is gone", gone).await
}

async fn proxy(platform: &Platform) -> Result<()> {
    let proxy = platform.proxy().await?;
    let client = Cluster::connect(&std::fs::read_to_string(proxy.kubeconfig())?).await?;
    let exists =
        async |name| anyhow::Ok(platform.find(CONFIG_MAP, "default", name).await?.is_some());
    let api = Api::<ConfigMap>::namespaced(client.client(), "default");
    let mut events = api.watch(&Default::default(), "0").await?.boxed();

    proxy.inject(Requests::watches().named("first"), Fault::DropEvents);
    proxy.inject(Requests::writes().of(CONFIG_MAP).after(1).times(1), Fault::Status(429));
    client.apply_object(&config_map("first")).await?;
    assert_eq!(refusal(client.apply_object(&config_map("refused")).await), Some(429));
    proxy.inject(Requests::writes().named("lost"), Fault::LoseReply);
    assert!(client.apply_object(&config_map("lost")).await.is_err());
    assert!(exists("lost").await? && !exists("refused").await?);

    let event = events.try_next().await?;
    let Some(WatchEvent::Added(seen)) = event else { panic!("{event:?}") };
    assert_eq!(seen.metadata.name.as_deref(), Some("lost"));
    proxy.expire_watches();
    assert!(matches!(events.try_next().await?, Some(WatchEvent::Error(it)) if it.code == 410));

    for (name, fault, stored) in [("held", Fault::Hold, false), ("done", Fault::HoldReply, true)] {
        let (rule, object) = (proxy.inject(Requests::writes(), fault), config_map(name));
        let observe = async {
            rule.wait_hits(1).await?;
            assert_eq!(exists(name).await?, stored);
            rule.lift();
            Ok(())
        };
        tokio::try_join!(client.apply_object(&object), observe)?;
    }
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn a_case_is_compared_field_by_field_on_the_real_crds() -> Result<()> {
    let case = Case::load("sources")?;
    let platform = Platform::for_case(&case).await?;
    platform.apply(&case.input).await?;
    for object in &case.expected {
        platform.apply_object(object).await?;
    }
    case.check(&platform).await?;
    let answered = || async {
        for resource in platform.list(RESOURCE, "").await? {
            ensure!(condition(&resource, "Ready")["status"] == "True", "{resource}");
        }
        Ok(())
    };
    eventually("every Resource is resolved", answered).await?;

    let stray = json!({"spec": {"values": {"stray": 1}}});
    platform.patch(HELM_RELEASE, "platform-mesh-system", "api", stray).await?;
    let difference = case.check(&platform).await.unwrap_err().to_string();
    assert!(difference.contains("api .spec.values.stray: expected nothing"), "{difference}");
    Ok(())
}

const ENDING: &str = "SANDBOX_OWNER_ENDING";

/// The test runs itself as a child that owns a sandbox and comes to a bad end.
#[tokio::test]
async fn nothing_is_left_after_a_panic_an_interrupt_or_a_kill() -> Result<()> {
    if let Ok(ending) = std::env::var(ENDING) {
        // A shell starts background jobs with SIGINT ignored, and children inherit that.
        let mut interrupt = tokio::signal::unix::signal(SignalKind::interrupt())?;
        let sandbox = Sandbox::new()?;
        let process = sandbox.spawn("sleep", Command::new("sleep").arg("600"))?;
        println!("\nowns {} {}", process.pid(), sandbox.folder().display());
        assert_ne!(ending, "panic");
        interrupt.recv().await;
        std::process::exit(130);
    }

    let sandbox = Sandbox::new()?;
    for signal in [None, Some(Signal::SIGINT), Some(Signal::SIGKILL)] {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["nothing_is_left_after_a_panic", "--nocapture"]);
        let owner =
            sandbox.spawn("owner", command.env(ENDING, signal.map_or("panic", Signal::as_str)))?;
        let report = || async {
            let log = owner.log();
            let line = log.split_once("\nowns ").and_then(|(_, rest)| rest.split_once('\n'));
            let (pid, folder) = line.and_then(|it| it.0.split_once(' ')).context(log.clone())?;
            Ok((pid.to_owned(), folder.to_owned()))
        };
        let (pid, folder) = eventually("the child has a sandbox", report).await?;
        if let Some(signal) = signal {
            assert!(Path::new(&folder).exists() && runs(&pid)?);
            owner.signal(signal)?;
        }
        let clean = || async {
            ensure!(!Path::new(&folder).exists() && !runs(&pid)?, "after {signal:?}");
            Ok(())
        };
        eventually("the process and the folder are gone", clean).await?;
    }
    Ok(())
}

/// A zombie has ended; where no init process reaps orphans, it stays listed.
fn runs(pid: &str) -> Result<bool> {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output()?.stdout;
    Ok(state.trim_ascii().first().is_some_and(|&state| state != b'Z'))
}

#[tokio::test]
async fn the_operator_can_be_started_scraped_restarted_and_stopped() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let first = operator.pid();
    operator.restart().await?;
    assert_ne!(operator.pid(), first);
    assert!(operator.metrics().await?.sum("process_start_time_seconds", &[]).is_some());
    assert!(operator.terminate().await?.success());
    Ok(())
}
