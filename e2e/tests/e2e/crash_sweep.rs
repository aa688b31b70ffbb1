//! The operator is killed at each write in turn, and must end where it would have without that.

use anyhow::Result;
use platform_mesh_e2e::kinds::PLATFORM_MESH;
use platform_mesh_e2e::{Fault, Platform, Requests};
use serde_json::{Value, json};

use crate::scene::*;

#[derive(Clone, Copy, Debug)]
enum Change {
    Install,
    /// New values and a new service.
    Upgrade,
    ApprovedRemoval,
    Rollback,
    Teardown,
}

fn start_profile() -> Value {
    profile(
        json!({"api": service(json!({"a": {"b": 1}})), "old": {"enabled": true, "suspend": true}}),
    )
}

fn upgrade() -> Value {
    json!({"values": {"api": {"values": {"a": null}}, "new": {"enabled": true, "helmRepo": true}}})
}

impl Change {
    /// Brings a new PlatformMesh to just before the change, and returns the spec that makes it.
    async fn prepare(self, mesh: &Mesh<'_>) -> Result<Value> {
        if !matches!(self, Self::Install) {
            mesh.set_spec(json!({})).await?;
            mesh.ready().await?;
        }
        Ok(match self {
            Self::Install => json!({}),
            Self::Upgrade => upgrade(),
            Self::ApprovedRemoval => {
                let values = json!({"api": {"values": {"a": 2}}, "old": {"enabled": false}});
                mesh.set_spec(json!({"values": values, "approval": {"mode": "Manual"}})).await?;
                let plan = mesh.plan("uninstalls").await?;
                json!({"values": values, "approval": {"mode": "Manual", "approvePlan": plan["id"]}})
            }
            Self::Rollback => {
                let mut spec = mesh.set_spec(upgrade()).await?["spec"].take();
                mesh.ready().await?;
                spec["rollbackTo"] = json!(1);
                spec
            }
            Self::Teardown => {
                let spec = mesh.set_spec(json!({"deletionPolicy": "Delete"})).await?["spec"].take();
                mesh.ready().await?;
                spec
            }
        })
    }

    /// Makes the change, and returns the objects that it ends with.
    async fn make(self, mesh: &Mesh<'_>, spec: Value) -> Result<Vec<Value>> {
        if matches!(self, Self::Teardown) {
            mesh.delete(PLATFORM_MESH, NAME).await?;
            mesh.gone(PLATFORM_MESH, NAME).await?;
        } else {
            mesh.set_spec(spec).await?;
            mesh.ready().await?;
        }
        // A new service joins in a revision of its own, unless a crash gives OCM time to answer.
        let allowed = match self {
            Self::Teardown => 0..=0,
            Self::Install => 1..=1,
            Self::ApprovedRemoval => 2..=2,
            Self::Upgrade => 2..=3,
            Self::Rollback => 3..=4,
        };
        let revisions = mesh.revisions().await?;
        assert!(allowed.contains(&revisions.len()), "{self:?} left the revisions {revisions:?}");
        mesh.portable().await
    }
}

/// With `HoldReply` the write has happened when the operator dies; with `Silence` it has not.
async fn sweep(changes: &[Change], fault: Fault) -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let mut operator = proxy.operator().args(["--settle-time=1m"]).quiet().start().await?;
    for change in changes {
        let undisturbed = Mesh::prepare(&platform, start_profile()).await?;
        let expected = change.make(&undisturbed, change.prepare(&undisturbed).await?).await?;

        for write in 0.. {
            let mesh = Mesh::prepare(&platform, start_profile()).await?;
            let spec = change.prepare(&mesh).await?;
            let trap = proxy.inject(Requests::writes().after(write).times(1), fault);
            let crash = async {
                trap.wait_hits(1).await?;
                operator.kill();
                trap.lift();
                restart(&mut operator, 0).await
            };
            let (mut crash, mut made) = (Box::pin(crash), Box::pin(change.make(&mesh, spec)));
            let found = tokio::select! {
                crashed = &mut crash => {
                    crashed?;
                    made.await?
                }
                found = &mut made => {
                    if trap.hits() > 0 {
                        (&mut crash).await?;
                    }
                    found?
                }
            };
            drop(crash);
            trap.lift();
            assert_eq!(found, expected, "{change:?}, killed at write {write}");
            if trap.hits() == 0 {
                assert!(write >= 5, "{change:?} made only {write} writes");
                println!("{change:?}: killed at each of {write} writes ({fault:?})");
                break;
            }
        }
        // It covers every PlatformMesh that crashed. Deleting them keeps later restarts quick.
        assert_quiet(&platform, &mut operator).await?;
        for mesh in platform.list(PLATFORM_MESH, "").await? {
            platform
                .delete(
                    PLATFORM_MESH,
                    mesh["metadata"]["namespace"].as_str().unwrap_or_default(),
                    NAME,
                )
                .await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_install_and_an_upgrade_survive_a_crash_after_any_write() -> Result<()> {
    sweep(&[Change::Install, Change::Upgrade], Fault::HoldReply).await
}

#[tokio::test]
async fn approval_pruning_and_rollback_survive_a_crash_after_any_write() -> Result<()> {
    sweep(&[Change::ApprovedRemoval, Change::Rollback], Fault::HoldReply).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn every_change_survives_a_crash_before_any_write_and_a_teardown_after_any() -> Result<()> {
    use Change::*;
    sweep(&[Install, Upgrade, ApprovedRemoval, Rollback, Teardown], Fault::Silence).await?;
    sweep(&[Teardown], Fault::HoldReply).await
}
