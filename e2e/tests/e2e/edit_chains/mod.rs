//! Generated chains of edits. At no step is a release uninstalled unless someone has asked for it,
//! and whatever happened on the way, the end is a fresh install.

mod rollouts;
mod witness;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Operator, Platform, condition, eventually};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use self::witness::Witness;
use crate::backup::{Managers, restore};
use crate::scene::*;

const SERVICES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
enum Step {
    SetValue(&'static str, Value),
    SetValueInSpec(&'static str, Value),
    SetKey(&'static str, &'static str, bool),
    BreakProfile,
    Drift(&'static str),
    DeleteObject(&'static str, Kind),
    HoldResolution(&'static str),
    NewVersion(&'static str, u8),
    Manual(bool),
    Approve,
    RollBack(i64),
    EndRollback,
    SetTargetNamespace(&'static str, bool),
    SetDeploymentNamespace(bool),
    /// Gives `a` the name `z`, or the other way round.
    Rename,
    Keep(&'static str),
    /// Someone else makes a release, which the input then asks for or not.
    Foreign(bool),
    /// Replaces every object with a copy. The number shifts the order.
    Restore(Managers, usize),
    /// With `onFailure: Rollback` or without.
    Ordered(bool),
    /// Flux fails every upgrade of the release, until the end of the chain.
    Fail(&'static str),
    Retry(u8),
    Restart,
    /// Lets the operator get somewhere; other steps follow each other at once.
    Pause,
}

fn value() -> impl Strategy<Value = Value> {
    let leaves = json!([null, 0, 1.5, false, "", "1.10", "x", [], {}, [{"k": null}], 9_007_199_254_740_993_u64]);
    let leaf = prop::sample::select(leaves.as_array().cloned().unwrap_or_default());
    leaf.prop_recursive(2, 6, 2, |inner| {
        prop::collection::vec(("k|l|m\\.n", inner), 0..3).prop_map(Value::from_iter)
    })
}

fn step() -> impl Strategy<Value = Step> {
    let name = || prop::sample::select(&SERVICES[..]);
    let key =
        prop::sample::select(&["enabled", "helmRepo", "gitRepo", "suspend", "skipHelmRelease"][..]);
    let kind = prop::sample::select(&[HELM_RELEASE, OCI_REPOSITORY][..]);
    let managers =
        prop::sample::select(&[Managers::Kept, Managers::Replaced, Managers::Stripped][..]);
    prop_oneof![
        4 => (name(), value()).prop_map(|(name, value)| Step::SetValue(name, value)),
        2 => (name(), value()).prop_map(|(name, value)| Step::SetValueInSpec(name, value)),
        4 => (name(), key, any::<bool>()).prop_map(|(name, key, on)| Step::SetKey(name, key, on)),
        1 => Just(Step::BreakProfile),
        1 => name().prop_map(Step::Drift),
        1 => (name(), kind).prop_map(|(name, kind)| Step::DeleteObject(name, kind)),
        1 => name().prop_map(Step::HoldResolution),
        1 => (name(), 1..9_u8).prop_map(|(name, minor)| Step::NewVersion(name, minor)),
        1 => any::<bool>().prop_map(Step::Manual),
        4 => Just(Step::Approve),
        1 => Just(Step::EndRollback),
        2 => (name(), any::<bool>()).prop_map(|(name, on)| Step::SetTargetNamespace(name, on)),
        2 => any::<bool>().prop_map(Step::SetDeploymentNamespace),
        1 => Just(Step::Rename),
        1 => name().prop_map(Step::Keep),
        1 => any::<bool>().prop_map(Step::Foreign),
        1 => (managers, 0..9_usize).prop_map(|(managers, shift)| Step::Restore(managers, shift)),
        1 => (1..4_i64).prop_map(Step::RollBack),
        2 => any::<bool>().prop_map(Step::Ordered),
        1 => name().prop_map(Step::Fail),
        1 => any::<u8>().prop_map(Step::Retry),
        1 => Just(Step::Restart),
        5 => Just(Step::Pause),
    ]
}

async fn take(
    step: Step,
    mesh: &mut Mesh<'_>,
    operator: &mut Operator,
    witness: &mut Witness,
) -> Result<()> {
    let (ocm, other) = (&mesh.platform.ocm, mesh.second_namespace().await?);
    match step {
        Step::SetValue(name, value) => {
            mesh.edit_profile(|all| all[name]["values"]["v"] = value).await?
        }
        Step::SetValueInSpec(name, value) => {
            let operations = json!([{"op": "add", "path": "/spec/values", "value": {name: {"values": {"v": value}}}}]);
            mesh.platform.json_patch(PLATFORM_MESH, &mesh.namespace, NAME, operations).await?;
        }
        Step::SetKey(name, key, on) => mesh.edit_profile(|all| all[name][key] = on.into()).await?,
        Step::BreakProfile => mesh.write_profile("components: [").await?,
        // These two may find that the object does not exist just now.
        Step::Drift(name) => {
            drop(mesh.patch(HELM_RELEASE, name, json!({"spec": {"timeout": "1s"}})).await)
        }
        Step::DeleteObject(name, kind) => {
            if mesh.delete(kind, name).await.is_ok() && kind == HELM_RELEASE {
                witness.deleted_by_hand(name);
            }
        }
        Step::HoldResolution(name) => ocm.hold(&format!("{name}-chart")),
        Step::NewVersion(name, minor) => {
            ocm.set_version(&format!("{name}-image"), &format!("1.{minor}.0"))
        }
        Step::Manual(on) => {
            drop(mesh.patch_spec(json!({"approval": {"mode": on.then_some("Manual")}})).await?)
        }
        Step::Approve => {
            wait_until_observed(mesh).await?;
            witness.approve(mesh).await?;
        }
        Step::EndRollback => drop(mesh.patch_spec(json!({"rollbackTo": null})).await?),
        Step::SetTargetNamespace(name, on) => {
            mesh.edit_profile(|all| all[name]["targetNamespace"] = json!(on.then_some(other)))
                .await?
        }
        Step::SetDeploymentNamespace(on) => {
            mesh.profile["components"]["deploymentNamespace"] = json!(on.then_some(other));
            mesh.edit_profile(|_| {}).await?;
        }
        Step::Rename => {
            ocm.resolve_like("z-chart", "a-chart");
            mesh.edit_profile(|all| {
                let is_z = all["z"]["enabled"] == true;
                all["a"]["enabled"] = is_z.into();
                all["z"] = json!({"enabled": !is_z});
            })
            .await?
        }
        Step::Keep(name) => mesh.edit_profile(|all| all[name]["removal"] = "Keep".into()).await?,
        Step::Foreign(is_asked_for) => {
            witness.make_foreign_release(mesh).await?;
            mesh.edit_profile(|all| all[witness::FOREIGN] = json!({"enabled": is_asked_for}))
                .await?;
        }
        Step::Restore(managers, shift) => {
            replace_with_copies(mesh, operator, managers, shift).await?
        }
        Step::RollBack(number) => drop(mesh.patch_spec(json!({"rollbackTo": number})).await?),
        Step::Ordered(rolls_back) => drop(mesh.patch_spec(ordered(rolls_back)).await?),
        Step::Fail(name) => mesh.platform.flux.fail(name),
        Step::Retry(number) => retry(mesh, &number.to_string()).await?,
        Step::Restart => restart(operator, 0).await?,
        Step::Pause => wait_until_observed(mesh).await?,
    }
    Ok(())
}

fn ordered(rolls_back: bool) -> Value {
    json!({"rollout": {"strategy": "Ordered", "maxParallel": 2, "onFailure": rolls_back.then_some("Rollback")}})
}

async fn retry(mesh: &Mesh<'_>, word: &str) -> Result<()> {
    let annotations = json!({"core.platform-mesh.io/retry": word});
    mesh.patch(PLATFORM_MESH, NAME, json!({"metadata": {"annotations": annotations}}))
        .await
        .map(drop)
}

/// The workloads stay, as when only the objects are lost.
async fn replace_with_copies(
    mesh: &Mesh<'_>,
    operator: &mut Operator,
    managers: Managers,
    shift: usize,
) -> Result<()> {
    // What is left of a removal that is under way would be spared.
    wait_until_observed(mesh).await?;
    let status = eventually("no removal is under way", || async {
        let status = mesh.get(PLATFORM_MESH, NAME).await?;
        let prune = condition(&status, "PruneSubroutine");
        let is_postponed = ["after the rollout", "is not uninstalled"]
            .iter()
            .any(|cause| prune["message"].to_string().contains(cause));
        ensure!(
            prune["status"] == "True" || is_postponed || status["status"]["revision"].is_null(),
            "{prune}"
        );
        Ok(status)
    })
    .await?;
    if condition(&status, "PruneSubroutine")["status"] != "True"
        && status["status"]["revision"].is_number()
    {
        return restart(operator, 0).await;
    }
    operator.kill();
    let components = status["status"]["components"].as_array().into_iter().flatten();
    let in_force = Vec::from_iter(
        components.filter(|it| it["version"].is_string()).filter_map(|it| it["name"].as_str()),
    );
    let is_in_force = |object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        name.starts_with(NAME) || in_force.iter().any(|it| name.split('-').next() == Some(it))
    };

    let mut kinds = [
        HELM_RELEASE,
        OCI_REPOSITORY,
        HELM_REPOSITORY,
        GIT_REPOSITORY,
        RESOURCE,
        SECRET,
        CONFIG_MAP,
        PLATFORM_MESH,
    ];
    let mut backup = Vec::new();
    for kind in kinds {
        for mut object in mesh.backup(kind).await?.into_iter().filter(is_in_force) {
            let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            if kind == HELM_RELEASE && object["metadata"]["deletionTimestamp"].is_null() {
                mesh.patch(kind, &name, json!({"spec": {"suspend": true}})).await?;
            }
            drop(mesh.delete(kind, &name).await);
            mesh.gone(kind, &name).await?;
            object["metadata"]["finalizers"].take();
            backup.push(object);
        }
    }
    kinds.rotate_left(shift % 8);
    for kind in kinds {
        for object in backup.iter().filter(|object| object["kind"] == kind.kind) {
            restore(mesh.platform, object, managers).await?;
        }
    }
    operator.restart().await
}

async fn wait_until_observed(mesh: &Mesh<'_>) -> Result<()> {
    let patched = mesh.patch_spec(json!({"deletionPolicy": "Orphan"})).await?;
    let generation =
        mesh.patch_spec(json!({"deletionPolicy": null})).await?["metadata"]["generation"].take();
    ensure!(patched["metadata"]["generation"] != generation);
    mesh.until(PLATFORM_MESH, NAME, "/status/observedGeneration", Some(generation)).await.map(drop)
}

async fn run_chains(seeds: std::ops::Range<u8>) -> Result<()> {
    let platform = Platform::start().await?;
    platform.flux.use_finalizer();
    let mut operator = platform.operator().args(QUICK).quiet().start().await?;
    for seed in seeds {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut runner = TestRunner::new_with_rng(Config::default(), random);
        let tree =
            prop::collection::vec(step(), 30).new_tree(&mut runner).map_err(anyhow::Error::msg)?;
        println!("seed {seed}: {:?}", tree.current());

        let (mut input, spec) =
            (services(&SERVICES), if seed % 2 == 1 { ordered(true) } else { json!({}) });
        input["components"]["services"]["b"]["wave"] = 1.into();
        let mut mesh = Mesh::create(&platform, input, spec).await?;
        let mut witness = Witness::new(&platform).await?;
        if seed % 4 != 0 {
            mesh.ready().await?;
        }
        for step in tree.current() {
            take(step, &mut mesh, &mut operator, &mut witness).await?;
            witness.check(&mesh).await?;
        }
        SERVICES.iter().for_each(|name| platform.ocm.release(&format!("{name}-chart")));
        SERVICES.iter().for_each(|name| platform.flux.release(name));
        witness.delete_foreign_release(&mesh).await?;
        mesh.profile["components"]["deploymentNamespace"].take();
        mesh.edit_profile(|_| {}).await?;
        mesh.patch_spec(json!({"rollbackTo": null})).await?;

        let (expected, deadline) =
            (mesh.fresh_install().await?, Instant::now() + Duration::from_secs(120));
        // A plan that changes only a removal policy shows in no object.
        let is_ready = async || {
            anyhow::Ok(
                condition(&mesh.get(PLATFORM_MESH, NAME).await?, "Ready")["status"] == "True",
            )
        };
        wait_until_observed(&mesh).await?;
        while !(is_ready().await? && mesh.portable().await? == expected)
            && Instant::now() < deadline
        {
            retry(&mesh, &format!("{:?}", Instant::now())).await?;
            witness.approve(&mesh).await?;
            wait_until_observed(&mesh).await?;
            witness.check(&mesh).await?;
        }
        mesh.becomes(&expected).await?;
        assert_quiet(&platform, &mut operator).await?;
        witness.check(&mesh).await?;
        assert_eq!(
            platform.list(HELM_RELEASE, &mesh.second_namespace().await?).await?,
            [Value::Null; 0]
        );
        mesh.delete(PLATFORM_MESH, NAME).await?;
    }
    Ok(())
}

#[tokio::test]
async fn generated_chains_end_as_a_fresh_install() -> Result<()> {
    run_chains(0..6).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn many_generated_chains_end_as_a_fresh_install() -> Result<()> {
    run_chains(6..66).await
}
