//! Generated chains of edits. Whatever happened on the way, the end is a fresh install.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Operator, Platform, condition, eventually};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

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
        2 => Just(Step::Approve),
        1 => (1..4_i64).prop_map(Step::RollBack),
        1 => Just(Step::Restart),
        5 => Just(Step::Pause),
    ]
}

async fn take(step: Step, mesh: &mut Mesh<'_>, operator: &mut Operator) -> Result<()> {
    let ocm = &mesh.platform.ocm;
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
        Step::DeleteObject(name, kind) => drop(mesh.delete(kind, name).await),
        Step::HoldResolution(name) => ocm.hold(&format!("{name}-chart")),
        Step::NewVersion(name, minor) => {
            ocm.set_version(&format!("{name}-image"), &format!("1.{minor}.0"))
        }
        Step::Manual(on) => {
            drop(mesh.patch_spec(json!({"approval": {"mode": on.then_some("Manual")}})).await?)
        }
        Step::Approve => {
            drop(mesh.approve(&mesh.get(PLATFORM_MESH, NAME).await?["status"]["plan"]).await?)
        }
        Step::RollBack(number) => drop(mesh.patch_spec(json!({"rollbackTo": number})).await?),
        Step::Restart => restart(operator, 0).await?,
        Step::Pause => wait_until_observed(mesh).await?,
    }
    Ok(())
}

async fn wait_until_observed(mesh: &Mesh<'_>) -> Result<()> {
    let patched = mesh.patch_spec(json!({"suspend": false})).await?;
    let generation =
        mesh.patch_spec(json!({"suspend": null})).await?["metadata"]["generation"].take();
    ensure!(patched["metadata"]["generation"] != generation);
    mesh.until(PLATFORM_MESH, NAME, "/status/observedGeneration", Some(generation)).await.map(drop)
}

async fn run_chains(seeds: std::ops::Range<u8>) -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).quiet().start().await?;
    for seed in seeds {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut runner = TestRunner::new_with_rng(Config::default(), random);
        let tree =
            prop::collection::vec(step(), 30).new_tree(&mut runner).map_err(anyhow::Error::msg)?;
        println!("seed {seed}: {:?}", tree.current());

        let mut mesh = Mesh::create(&platform, services(&SERVICES), json!({})).await?;
        for step in tree.current() {
            take(step, &mut mesh, &mut operator).await?;
        }
        SERVICES.iter().for_each(|name| platform.ocm.release(&format!("{name}-chart")));
        mesh.edit_profile(|_| {}).await?;
        mesh.patch_spec(json!({"rollbackTo": null})).await?;

        let expected = mesh.fresh_install().await?;
        eventually("every plan is approved", || async {
            let status = mesh.get(PLATFORM_MESH, NAME).await?;
            if status["status"]["plan"].is_object() {
                mesh.approve(&status["status"]["plan"]).await?;
            }
            ensure!(mesh.portable().await? == expected, "it is at {}", condition(&status, "Ready"));
            Ok(())
        })
        .await?;
        wait_until_observed(&mesh).await?;
        mesh.becomes(&expected).await?;
        assert_quiet(&platform, &mut operator).await?;
        mesh.delete(PLATFORM_MESH, NAME).await?;
    }
    Ok(())
}

#[tokio::test]
async fn generated_chains_end_as_a_fresh_install() -> Result<()> {
    run_chains(0..4).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn many_generated_chains_end_as_a_fresh_install() -> Result<()> {
    run_chains(4..64).await
}
