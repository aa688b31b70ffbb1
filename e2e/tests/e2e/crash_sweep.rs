//! The operator is killed at each write in turn, and must end where it would have without that.

use anyhow::Result;
use platform_mesh_e2e::kinds::PLATFORM_MESH;
use platform_mesh_e2e::{Controllers, Fault, Platform, Requests};
use serde_json::{Value, json};

use crate::rollouts;
use crate::scene::*;

#[derive(Clone, Copy, Debug)]
enum Change {
    Install,
    /// New values and a new service.
    Upgrade,
    ApprovedRemoval,
    Rollback,
    Teardown,
    /// New charts and images, in order.
    OrderedUpgrade,
    /// The same, where the second one fails and all go back.
    FailedRollout,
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
        if self.is_rollout() {
            let mut input = services(&["api", "db", "web"]);
            // Flux knows nothing of waves, so only the operator keeps this order.
            for (wave, name) in ["db", "api", "web"].into_iter().enumerate() {
                input["components"]["services"][name]["wave"] = wave.into();
            }
            mesh.write_profile(&input.to_string()).await?;
            // It is never offered, and only makes the chart of that version known as broken.
            rollouts::publish(mesh, "6.6.6", "api").await?;
            rollouts::publish(mesh, "1.0.0", "").await?;
        }
        if !matches!(self, Self::Install) {
            mesh.set_spec(json!({})).await?;
            mesh.ready().await?;
        }
        Ok(match self {
            Self::Install => json!({}),
            Self::Upgrade => upgrade(),
            Self::OrderedUpgrade | Self::FailedRollout => {
                let version = if matches!(self, Self::FailedRollout) { "6.6.6" } else { "2.0.0" };
                let resources = ["api", "db", "web"]
                    .into_iter()
                    .flat_map(|it| [format!("{it}-chart"), format!("{it}-image")]);
                let pins =
                    Value::from_iter(resources.map(|name| (name, json!({"version": version}))));
                json!({"pins": pins, "rollout": {"strategy": "Ordered", "onFailure": "Rollback"}})
            }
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
                mesh.set_spec(spec.clone()).await?;
                spec["approval"]["approvePlan"] = mesh.plan("uninstalls").await?["id"].take();
                spec
            }
            Self::Teardown => {
                let spec = mesh.set_spec(json!({"deletionPolicy": "Delete"})).await?["spec"].take();
                mesh.ready().await?;
                spec
            }
        })
    }

    fn is_rollout(self) -> bool {
        matches!(self, Self::OrderedUpgrade | Self::FailedRollout)
    }

    /// Makes the change, and returns the objects that it ends with.
    async fn make(self, mesh: &Mesh<'_>, spec: Value) -> Result<Vec<Value>> {
        if matches!(self, Self::Teardown) {
            mesh.delete(PLATFORM_MESH, NAME).await?;
            mesh.gone(PLATFORM_MESH, NAME).await?;
        } else if matches!(self, Self::FailedRollout) {
            mesh.set_spec(spec).await?;
            rollouts::phase(mesh, 3, "RolledBack").await?;
            mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(3.into())).await?;
        } else {
            mesh.set_spec(spec).await?;
            mesh.ready().await?;
        }
        if self.is_rollout() {
            let history = mesh.platform.history(&mesh.namespace).await?;
            let upgrades = history
                .iter()
                .skip(3)
                .map(|(name, it)| format!("{name} {} {}", it.chart, it.image));
            let expected: &[&str] = match self {
                Self::FailedRollout => &["db 6.6.6 6.6.6", "db 1.0.0 1.0.0"],
                _ => &["db 2.0.0 2.0.0", "api 2.0.0 2.0.0", "web 2.0.0 2.0.0"],
            };
            assert_eq!(Vec::from_iter(upgrades), expected);
        }
        // A new service joins in a revision of its own, unless a crash gives OCM time to answer.
        let allowed = match self {
            Self::Teardown => 0..=0,
            Self::Install => 1..=1,
            Self::ApprovedRemoval | Self::OrderedUpgrade => 2..=2,
            Self::FailedRollout => 3..=3,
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
async fn a_failed_rollout_survives_a_crash_after_any_write() -> Result<()> {
    sweep(&[Change::FailedRollout], Fault::HoldReply).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn rollouts_survive_a_crash_before_or_after_any_write() -> Result<()> {
    sweep(&[Change::OrderedUpgrade], Fault::HoldReply).await?;
    sweep(&[Change::OrderedUpgrade, Change::FailedRollout], Fault::Silence).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn every_change_survives_a_crash_before_any_write_and_a_teardown_after_any() -> Result<()> {
    use Change::*;
    sweep(&[Install, Upgrade, ApprovedRemoval, Rollback, Teardown], Fault::Silence).await?;
    sweep(&[Teardown], Fault::HoldReply).await
}
