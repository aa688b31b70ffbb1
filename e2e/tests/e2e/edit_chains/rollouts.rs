//! Generated chains of whatever can happen around a rollout, judged by what the Flux stand-in has installed.
//!
//! `a` is the canary, and `b` depends on it. `c` is in a later wave and has the chart of `a`, which the stand-in
//! refuses only for `a`. `d` may stay broken.

use anyhow::Context;
use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_e2e::{Artifact, Controllers, Credentials, Source, parse_yaml};

use super::*;
use crate::command_line::CommandLine;

#[derive(Clone, Copy, Debug)]
enum Move {
    /// New charts for `a` and `b`, of which the named service's chart is broken.
    Publish(&'static str),
    /// OCM offers the charts before the latest again.
    Revert,
    Greet(&'static str),
    BreakForGood,
    /// Flux leaves the release alone, or comes back to it.
    Queue(&'static str, bool),
    SuspendAll(bool),
    Suspend(&'static str, bool),
    /// Pins the service to its first version, or ends the pin.
    Pin(&'static str, bool),
    Enable(&'static str, bool),
    Reinstall(&'static str, bool),
    Removal(&'static str, &'static str),
    GoesBack(&'static str, bool),
    OnFailure(&'static str),
    Approve,
    Retry,
    RollBack(bool),
    Restore(Managers, usize),
    /// Deletes the newest revision. The flags say whether the operator is down, and whether the progress goes too.
    Lose(bool, bool),
    Kill,
    /// Waits until OCM's versions have had their effect.
    Settle,
}

fn moves() -> impl Strategy<Value = Move> {
    let name = || prop::sample::select(&SERVICES[..]);
    let (often, seldom) = (|| prop::bool::weighted(0.7), || prop::bool::weighted(0.35));
    let managers =
        prop::sample::select(&[Managers::Kept, Managers::Replaced, Managers::Stripped][..]);
    prop_oneof![
        6 => prop::sample::select(&["", "", "a", "a", "b"][..]).prop_map(Move::Publish),
        2 => Just(Move::Revert),
        5 => name().prop_map(Move::Greet),
        1 => Just(Move::BreakForGood),
        2 => (name(), seldom()).prop_map(|(name, on)| Move::Queue(name, on)),
        1 => prop::bool::weighted(0.2).prop_map(Move::SuspendAll),
        1 => (name(), seldom()).prop_map(|(name, on)| Move::Suspend(name, on)),
        2 => (name(), any::<bool>()).prop_map(|(name, on)| Move::Pin(name, on)),
        2 => (prop::sample::select(&SERVICES[1..]), any::<bool>()).prop_map(|(name, on)| Move::Enable(name, on)),
        2 => (name(), any::<bool>()).prop_map(|(name, on)| Move::Reinstall(name, on)),
        2 => (name(), prop::sample::select(&["Uninstall", "Keep", "Forbid"][..])).prop_map(|(name, policy)| Move::Removal(name, policy)),
        1 => (name(), often()).prop_map(|(name, on)| Move::GoesBack(name, on)),
        1 => prop::sample::select(&["Halt", "Rollback"][..]).prop_map(Move::OnFailure),
        3 => Just(Move::Approve),
        1 => Just(Move::Retry),
        1 => prop::bool::weighted(0.25).prop_map(Move::RollBack),
        1 => (managers, 0..9_usize).prop_map(|(managers, shift)| Move::Restore(managers, shift)),
        1 => any::<(bool, bool)>().prop_map(|(is_down, with_progress)| Move::Lose(is_down, with_progress)),
        2 => Just(Move::Kill),
        9 => Just(Move::Settle),
    ]
}

/// A chart's major version and a greeting. Both count up.
type Entry = (u32, u32);

struct Chain<'a> {
    mesh: Mesh<'a>,
    witness: Witness,
    /// Each version so far, with the service for which it is broken.
    published: Vec<(u32, &'static str)>,
    offered: (u32, &'static str),
    publications: u32,
    greetings: BTreeMap<&'static str, u32>,
    /// The greetings that the status is known to take into account.
    observed_greetings: BTreeMap<&'static str, u32>,
    pinned: BTreeSet<&'static str>,
    is_rolled_back: bool,
    has_lost_managers: bool,
    /// What each service was last seen to run well with, or something older that the user has asked for since.
    floors: BTreeMap<&'static str, Entry>,
    /// The broken versions that the user may have sent past the canary.
    excused: BTreeSet<u32>,
    checked_installs: usize,
}

fn number(text: &str) -> u32 {
    text.split('.').next().and_then(|major| major.parse().ok()).unwrap_or_default()
}

impl Chain<'_> {
    async fn offer(&mut self, offered @ (version, broken): (u32, &'static str)) -> Result<()> {
        let chart = |name| Artifact {
            is_broken: name == broken,
            ..Artifact::chart(name, Source::Oci, &format!("{version}.0.0"))
        };
        (self.offered, self.publications) = (offered, self.publications + 1);
        let all = [chart("a"), chart("b"), Artifact::chart("d", Source::Oci, "1.0.0")];
        self.mesh
            .platform
            .publish(&self.mesh.namespace, &format!("0.{}.0", self.publications), &all)
            .await
    }

    fn asked(&self, name: &str) -> Entry {
        let version = if name == "d" || self.pinned.contains(name) { 1 } else { self.offered.0 };
        (version, self.greetings.get(name).copied().unwrap_or_default())
    }

    fn is_canary_away(&self) -> bool {
        self.pinned.contains("a")
            || self.mesh.profile["components"]["services"]["a"]["suspend"] == true
    }

    /// A user who takes the canary out before it has failed lets the version through.
    async fn before_the_canary_leaves(&mut self, name: &str) -> Result<()> {
        let (found, version) =
            (self.mesh.get(PLATFORM_MESH, NAME).await?, format!("{}.0.0", self.offered.0));
        let (rollout, canary) = (&found["status"]["rollout"], &found["status"]["components"][0]);
        let is_undone = rollout["backTo"].is_number()
            && canary["desiredVersion"] == version
            && canary["rollout"].is_null()
            && rollout["message"].to_string().contains("/a ");
        if name == "a"
            && !(is_undone || (canary["rollout"] == "Failed" && canary["version"] == version))
        {
            self.excused.extend(self.published.iter().map(|(version, _)| version));
        }
        Ok(())
    }

    async fn set(&mut self, name: &str, key: &str, value: Value) -> Result<()> {
        self.mesh.edit_profile(|all| all[name][key] = value).await
    }

    async fn make(&mut self, step: Move, operator: &mut Operator) -> Result<()> {
        let flux = &self.mesh.platform.flux;
        match step {
            Move::Publish(broken) => {
                self.published.push((self.published.len() as u32 + 1, broken));
                self.offer(self.published[self.published.len() - 1]).await?;
            }
            Move::Revert => {
                self.offer(self.published[self.published.len().saturating_sub(2)]).await?
            }
            Move::Greet(name) => {
                let greeting =
                    *self.greetings.entry(name).and_modify(|count| *count += 1).or_insert(1);
                self.set(name, "values", json!({"greeting": greeting.to_string()})).await?;
            }
            Move::BreakForGood => flux.fail("d"),
            Move::Queue(name, true) => flux.queue(name),
            Move::Queue(name, false) => flux.release(name),
            Move::SuspendAll(on) => {
                drop(self.mesh.patch_spec(json!({"suspend": on.then_some(true)})).await?)
            }
            Move::Suspend(name, on) => {
                self.before_the_canary_leaves(if on { name } else { "" }).await?;
                self.set(name, "suspend", on.into()).await?;
            }
            Move::Pin(name, on) => {
                self.before_the_canary_leaves(if on { name } else { "" }).await?;
                let _ = if on { self.pinned.insert(name) } else { self.pinned.remove(name) };
                self.mesh.patch_spec(json!({"pins": {format!("{name}-chart"): on.then(|| json!({"version": "1.0.0"}))}})).await?;
            }
            Move::Enable(name, on) => self.set(name, "enabled", on.into()).await?,
            Move::Reinstall(name, on) => {
                // While the canary's reinstall waits for approval, the canary gets no new version.
                if name == "a" {
                    self.excused.extend(1..99);
                }
                let other = self.mesh.second_namespace().await?;
                self.set(name, "targetNamespace", json!(on.then_some(other))).await?;
            }
            Move::Removal(name, policy) => self.set(name, "removal", policy.into()).await?,
            Move::GoesBack(name, on) => self.set(name, "automaticRollback", on.into()).await?,
            Move::OnFailure(what) => {
                drop(self.mesh.patch_spec(json!({"rollout": {"onFailure": what}})).await?)
            }
            Move::Approve => {
                wait_until_observed(&self.mesh).await?;
                self.witness.approve(&self.mesh).await?;
            }
            Move::Retry => {
                if self.is_canary_away() {
                    self.excused.extend(self.published.iter().map(|(version, _)| version));
                }
                retry(&self.mesh, &format!("{:?}", Instant::now())).await?;
            }
            Move::RollBack(on) => {
                let last_ready =
                    self.mesh.get(PLATFORM_MESH, NAME).await?["status"]["lastReadyRevision"].take();
                self.is_rolled_back = on;
                self.mesh.patch_spec(json!({"rollbackTo": on.then_some(last_ready)})).await?;
            }
            Move::Restore(managers, shift) => {
                self.mesh.patch_spec(json!({"suspend": null})).await?;
                self.has_lost_managers |= !matches!(managers, Managers::Kept);
                replace_with_copies(&self.mesh, operator, managers, shift).await?;
            }
            Move::Lose(is_down, with_progress) => {
                // Without a revision and without field managers, nothing shows whose the objects are.
                let is_down = is_down && !self.has_lost_managers;
                self.settle().await?;
                self.witness.check(&self.mesh).await?;
                if is_down {
                    operator.kill();
                }
                let newest = self.mesh.revisions().await?.pop().map(|number| number.to_string());
                for suffix in
                    newest.iter().map(String::as_str).chain(with_progress.then_some("progress"))
                {
                    drop(self.mesh.delete(SECRET, &format!("mesh-revision-{suffix}")).await);
                }
                if is_down {
                    operator.restart().await?;
                }
                self.settle().await?;
            }
            Move::Kill => {
                operator.kill();
                operator.restart().await?;
            }
            Move::Settle => self.settle().await?,
        }
        if self.is_canary_away()
            && matches!(step, Move::Publish(_) | Move::Revert | Move::RollBack(_))
        {
            self.excused.insert(self.offered.0);
        }
        Ok(())
    }

    /// Any moment would do for the next step. This wait only makes the later moments of a rollout likely.
    async fn settle(&mut self) -> Result<()> {
        tokio::time::sleep(MOMENT).await;
        self.observed_greetings.clone_from(&self.greetings);
        wait_until_observed(&self.mesh).await
    }

    async fn check(&mut self) -> Result<()> {
        self.witness.check(&self.mesh).await?;
        let (platform, found) = (self.mesh.platform, self.mesh.get(PLATFORM_MESH, NAME).await?);
        for name in SERVICES {
            let (asked, floor) = (
                if self.is_rolled_back { (0, 0) } else { self.asked(name) },
                self.floors.entry(name).or_default(),
            );
            *floor = (floor.0.min(asked.0), floor.1.min(asked.1));
        }
        let installs =
            platform.history(&self.mesh.namespace).await?.split_off(self.checked_installs);
        self.checked_installs += installs.len();
        for (name, installed) in installs {
            let (version, greeting, floor) =
                (number(&installed.chart), number(&installed.greeting), self.floors[&*name]);
            ensure!(
                version >= floor.0 && greeting >= floor.1,
                "{name} went back from {floor:?} to {installed:?}"
            );
            let has_failed =
                self.published.contains(&(version, "a")) && !self.excused.contains(&version);
            ensure!(
                name != "c" || !has_failed,
                "c got version {version}, which is broken for the canary"
            );
        }

        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"]
            && !self.is_rolled_back;
        for row in
            found["status"]["components"].as_array().into_iter().flatten().filter(|_| is_current)
        {
            let Some(name) = SERVICES.into_iter().find(|name| row["name"] == *name) else {
                continue;
            };
            let Some(installed) = platform.installed(&self.mesh.namespace, name).await? else {
                continue;
            };
            let runs = (number(&installed.chart), number(&installed.greeting));
            let is_about_that = row["version"] == installed.chart
                && self.observed_greetings.get(name) == self.greetings.get(name);
            if row["state"] == "Ready"
                && row["rollout"].is_null()
                && is_about_that
                && runs == self.asked(name)
            {
                self.floors.insert(name, runs);
            }
        }
        Ok(())
    }

    /// Ends every hindrance, and waits until the cluster has what `render` prints.
    async fn finish(&mut self, operator: &mut Operator) -> Result<()> {
        let ends = SERVICES.into_iter().flat_map(|name| {
            [
                Move::Queue(name, false),
                Move::Removal(name, "Uninstall"),
                Move::Suspend(name, false),
                Move::Pin(name, false),
            ]
        });
        for step in [Move::Publish(""), Move::SuspendAll(false), Move::RollBack(false)]
            .into_iter()
            .chain(ends)
        {
            self.make(step, operator).await?;
        }
        // `Forbid` ends only in an edit of its own.
        for name in SERVICES {
            self.mesh
                .edit_profile(|all| {
                    (all[name]["enabled"], all[name]["targetNamespace"]) =
                        (true.into(), Value::Null)
                })
                .await?;
        }
        let (version, deadline) =
            (format!("{}.0.0", self.offered.0), Instant::now() + Duration::from_secs(90));
        loop {
            self.make(Move::Approve, operator).await?;
            self.check().await?;
            let found = self.mesh.get(PLATFORM_MESH, NAME).await?;
            let rows = found["status"]["components"].as_array().into_iter().flatten();
            if condition(&found, "Ready")["status"] == "True"
                && rows.filter(|row| row["version"] == version).count() == 3
            {
                break;
            }
            ensure!(
                Instant::now() < deadline,
                "the platform does not come up: {:#}",
                found["status"]
            );
            if condition(&found, "Stalled").is_object() {
                self.excused.extend(1..99);
                self.make(Move::Retry, operator).await?;
            }
        }
        self.assert_equals_render().await?;
        assert_quiet(self.mesh.platform, operator).await?;
        self.check().await
    }

    async fn assert_equals_render(&self) -> Result<()> {
        let cli = CommandLine::on(self.mesh.platform, Credentials::Admin).await?;
        let mut files = vec![
            self.mesh.object(PLATFORM_MESH, NAME, json!({"spec": {}})),
            self.mesh.get(CONFIG_MAP, "mesh-profile").await?,
        ];
        files.extend(self.mesh.backup(RESOURCE).await?);
        cli.write("input.json", files.iter().map(Value::to_string).collect::<String>())?;
        let run = cli.run("render -f input.json").await?;
        let mut rendered = parse_yaml(&run.stdout)?;
        rendered.retain(|object| object["kind"] != RESOURCE.kind);
        ensure!(rendered.len() == 2 * SERVICES.len(), "{run:#?}");
        for kind in [OCI_REPOSITORY, HELM_RELEASE] {
            let specs = |objects: &[Value]| {
                Vec::from_iter(
                    objects
                        .iter()
                        .filter(|object| object["kind"] == kind.kind)
                        .map(|object| object["spec"].clone()),
                )
            };
            let (live, mut expected) = (specs(&self.mesh.backup(kind).await?), specs(&rendered));
            // The CRD's defaults.
            for spec in expected.iter_mut().filter(|_| kind == OCI_REPOSITORY) {
                json_patch::merge(spec, &json!({"provider": "generic", "timeout": "60s"}));
            }
            ensure!(
                live == expected,
                "the cluster has {}\nand `render` prints {}",
                json!(live),
                json!(expected)
            );
        }
        Ok(())
    }
}

async fn run_chains(seeds: std::ops::Range<u8>) -> Result<()> {
    for seed in seeds {
        // The stand-ins remember which version of a chart is broken.
        let platform = Platform::start().await?;
        platform.flux.use_finalizer();
        let mut operator = platform.operator().args(QUICK).quiet().start().await?;
        let mut runner = TestRunner::new_with_rng(
            Config::default(),
            TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
        );
        let steps = prop::collection::vec(moves(), 30)
            .new_tree(&mut runner)
            .map_err(anyhow::Error::msg)?
            .current();
        println!("seed {seed}: {steps:?}");

        let mut services = Value::from_iter(SERVICES.map(|name| (name, json!({"enabled": true}))));
        services["b"]["dependsOn"] = json!([{"name": "a"}]);
        services["c"] = json!({"enabled": true, "wave": 1, "referencePath": [{"name": "a"}]});
        let (greetings, observed_greetings, pinned, floors, excused) = Default::default();
        let mut chain = Chain {
            mesh: Mesh::prepare(&platform, profile(services)).await?,
            witness: Witness::new(&platform).await?,
            published: Vec::new(),
            offered: (0, ""),
            publications: 0,
            is_rolled_back: false,
            has_lost_managers: false,
            checked_installs: 0,
            greetings,
            observed_greetings,
            pinned,
            floors,
            excused,
        };
        chain.make(Move::Publish(""), &mut operator).await?;
        let rollout = json!({"strategy": "Ordered", "onFailure": if seed % 3 == 0 { "Halt" } else { "Rollback" }, "soak": if seed % 2 == 0 { "300ms" } else { "0s" }});
        chain.mesh.set_spec(json!({"rollout": rollout, "revisionHistoryLimit": 6})).await?;
        chain.mesh.ready().await?;
        for (index, step) in steps.into_iter().enumerate() {
            chain.check().await.with_context(|| format!("seed {seed}, before step {index}"))?;
            chain
                .make(step, &mut operator)
                .await
                .with_context(|| format!("seed {seed}, step {index}"))?;
        }
        chain.check().await.with_context(|| format!("seed {seed}, after the last step"))?;
        chain.finish(&mut operator).await.with_context(|| format!("seed {seed}, at the end"))?;
    }
    Ok(())
}

#[tokio::test]
async fn generated_rollouts_lose_nothing_and_end_as_rendered() -> Result<()> {
    run_chains(0..4).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn many_generated_rollouts_lose_nothing_and_end_as_rendered() -> Result<()> {
    let seeds = std::env::var("SEEDS").unwrap_or("4..200".into());
    let (first, end) = seeds.split_once("..").context("SEEDS must be a range, such as 4..20")?;
    run_chains(first.parse()?..end.parse()?).await
}
