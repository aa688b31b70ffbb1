//! Leader election, with the real timing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{CLUSTER_ROLE_BINDING, LEASE};
use platform_mesh_e2e::{Credentials, Fault, Operator, Platform, Requests, Signal, eventually};
use serde_json::json;

use crate::shop;

const LEASE_NAME: &str = "81924e50.platform-mesh.org";
const ELECT: [&str; 1] = ["--leader-elect"];

async fn leads(operator: &Operator) -> Result<bool> {
    let metrics = operator.metrics().await?;
    let status = metrics.sum("leader_election_master_status", &[("name", LEASE_NAME)]);
    Ok(status.context("no status")? == 1.0)
}

async fn wait_leading(operator: &Operator) -> Result<()> {
    eventually("it leads", || async { leads(operator).await?.then_some(()).context("it does not") })
        .await
}

#[tokio::test]
async fn a_standby_takes_over_from_a_frozen_leader_which_then_writes_nothing() -> Result<()> {
    let platform = Platform::start().await?;
    let leader = platform.operator().args(ELECT).start().await?;
    shop::install(&platform).await?;

    // Under another name, so that the audit log tells the two apart.
    let subjects = json!({"subjects": [
        {"kind": "User", "name": "operator"}, {"kind": "User", "name": "standby"},
    ]});
    platform.patch(CLUSTER_ROLE_BINDING, "", "operator", subjects).await?;
    let kubeconfig = platform.plane.kubeconfig(Credentials::User("standby"))?;
    let standby = platform.operator().kubeconfig(kubeconfig).args(ELECT).start().await?;
    standby.probe("/readyz").await?;
    assert!(leads(&leader).await? && !leads(&standby).await?);

    leader.signal(Signal::SIGSTOP)?;
    let frozen = Instant::now();
    shop::set_replicas(&platform, 3).await?;
    shop::wait_replicas(&platform, 3).await?;
    let took = frozen.elapsed();
    println!("the standby applied the edit {took:?} after the freeze");
    assert!(took > Duration::from_secs(12), "{took:?}");

    // The old leader wakes up with both edits in its watches' buffers.
    shop::set_replicas(&platform, 4).await?;
    let thawed = platform.audit.mark();
    leader.signal(Signal::SIGCONT)?;
    assert_eq!(leader.exited().await?.code(), Some(1));
    assert!(leader.log().contains("lost the Lease"));
    shop::wait_replicas(&platform, 4).await?;
    let mut writes = platform.audit.requests_since(thawed).await?;
    writes.retain(|request| request.is_write() && request.user == "operator");
    assert_eq!(writes, []);
    Ok(())
}

#[tokio::test]
async fn the_lease_is_respected_released_on_shutdown_and_given_up_when_cut_off() -> Result<()> {
    let platform = Platform::start().await?;
    let holder = async || {
        let lease = platform.get(LEASE, "default", LEASE_NAME).await?;
        anyhow::Ok(lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned())
    };
    // By its timestamp this claim ran out long ago, but its holder's clock may be wrong.
    let claim = json!({
        "apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": {"name": LEASE_NAME},
        "spec": {
            "holderIdentity": "the-go-operator", "leaseDurationSeconds": 3,
            "renewTime": "2020-01-01T00:00:00.000000Z",
        },
    });
    platform.apply_object(&claim).await?;
    let first = platform.operator().args(ELECT).spawn().await?;
    let started = Instant::now();
    wait_leading(&first).await?;
    assert!(started.elapsed() > Duration::from_secs(3), "{:?}", started.elapsed());

    let proxy = platform.proxy().await?;
    let second = proxy.operator().args(ELECT).start().await?;
    let first_identity = holder().await?;
    assert!(first.terminate().await?.success());
    ensure!(holder().await? != first_identity, "the lease was not released");
    wait_leading(&second).await?;

    proxy.inject(Requests::all().of(LEASE), Fault::Hold);
    assert_eq!(second.exited().await?.code(), Some(1));
    // No one may take over until 15 s after the last renewal.
    assert!(second.log().contains("not renewed within 10s"));
    Ok(())
}
