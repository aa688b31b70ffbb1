use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use platform_mesh_api::PlatformMesh;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::content::{Content, Revision};
use crate::model::controls::RolloutSettings;
use crate::model::health::Readiness;
use crate::model::profile::tests::{blueprint, read, rendered};
use crate::model::revision::tests::{history, revision};
use crate::model::revision::{History, Plan};
use crate::object::Key;

fn key(name: &str) -> Key {
    Key::new("home", name)
}

fn no_history() -> History {
    history(&key("mesh"), [])
}

/// Each word of `shape` is a service, as in `web:api,db`. Those in `changed` have another value.
fn content(shape: &str, changed: &str, more: Value) -> Content {
    let mut services = json!({});
    for word in shape.split_whitespace() {
        let (name, dependencies) = word.split_once(':').unwrap_or((word, ""));
        let dependencies =
            dependencies.split(',').filter(|it| !it.is_empty()).map(|it| json!({"name": it}));
        let is_changed = changed == "*" || changed.split_whitespace().any(|it| it == name);
        services[name] = json!({"enabled": true, "dependsOn": Value::from_iter(dependencies), "values": {"new": is_changed}});
    }
    crate::base::merge(&mut services, more);
    rendered(&blueprint(&json!({"components": {"services": services}}).to_string())).content
}

/// A rollout, on a cluster that does what the test says.
struct Run {
    mesh: PlatformMesh,
    old: Revision,
    new: Revision,
    progress: RolloutProgress,
    readiness_of: BTreeMap<Key, Readiness>,
    paused: BTreeSet<Key>,
    unwritten: BTreeSet<Key>,
    clocks: Clocks,
    now: Instant,
}

impl Run {
    fn new(shape: &str, changed: &str, settings: Value) -> Self {
        Self::between(
            content(shape, "", json!({})),
            content(shape, changed, json!({})),
            settings,
            false,
        )
    }

    fn between(old: Content, new: Content, mut settings: Value, is_reversed: bool) -> Self {
        settings["strategy"] = "Ordered".into();
        let mesh = PlatformMesh::new(
            "mesh",
            serde_json::from_value(json!({"rollout": settings})).unwrap(),
        );
        let (old, mut new) = (revision(1, old), revision(2, new));
        new.rollout = begin(
            &mesh,
            (Some(&old), &no_history()),
            &new.content,
            is_reversed,
            &Default::default(),
        );
        let progress = RolloutProgress::of(&new, &no_history()).unwrap();
        Self {
            mesh,
            old,
            new,
            progress,
            readiness_of: BTreeMap::new(),
            paused: BTreeSet::new(),
            unwritten: BTreeSet::new(),
            clocks: Clocks::default(),
            now: Instant::now(),
        }
    }

    /// One pass. A component that starts to move is not Ready until the test says so.
    fn look(&mut self) -> &mut Self {
        let observe = |key: &Key| {
            let (readiness, is_written) = (
                self.readiness_of.get(key).cloned().unwrap_or(Readiness::READY),
                self.progress.states.get(key) != Some(&Waiting) && !self.unwritten.contains(key),
            );
            (
                key.clone(),
                Observation {
                    readiness,
                    is_written,
                    is_paused: self.paused.contains(key),
                    is_refused: false,
                },
            )
        };
        let observed = self.new.content.components.keys().map(observe).collect();
        let (settings, retry) =
            (RolloutSettings::of(&self.mesh.spec).unwrap(), RetryRequest::of(&self.mesh));
        let rollout = (&self.new.content, self.new.rollout.as_ref().unwrap());
        let next = advance(
            rollout,
            &self.progress,
            settings,
            &observed,
            retry.as_ref(),
            &mut self.clocks,
            self.now,
        )
        .progress;
        for key in next.with_state(Moving).filter(|key| self.progress.states[*key] != Moving) {
            self.readiness_of.insert(key.clone(), Readiness::Progressing(String::new()));
        }
        self.progress = next;
        self
    }

    /// A revision with `content` takes over where this one has got to.
    fn supersede(&mut self, content: Content) -> &mut Self {
        let mut secret = self.new.to_secret(&key("mesh")).unwrap().value();
        secret["metadata"]["annotations"][PROGRESS_ANNOTATION] =
            self.progress.to_annotation().into();
        let (history, mut next) =
            (history(&key("mesh"), [secret]), revision(self.new.number + 1, content));
        next.rollout = begin(
            &self.mesh,
            (Some(&self.new), &history),
            &next.content,
            false,
            &Default::default(),
        );
        self.progress = RolloutProgress::of(&next, &history).unwrap();
        self.old = std::mem::replace(&mut self.new, next);
        self.look()
    }

    fn set(&mut self, name: &str, readiness: Readiness) -> &mut Self {
        self.readiness_of.insert(key(name), readiness);
        self.look()
    }

    fn up(&mut self, name: &str) -> &mut Self {
        self.set(name, Readiness::READY)
    }

    fn fail(&mut self, name: &str) -> &mut Self {
        self.set(name, Readiness::Failed { message: format!("{name} failed"), is_final: false })
    }

    fn after(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self.look()
    }

    fn names(&self, state: RolloutState) -> String {
        Vec::from_iter(self.progress.with_state(state).map(Key::name)).join(" ")
    }
}

#[test]
fn the_order_leads_through_a_component_that_does_not_change() {
    let mut run = Run::new("db api:db web:api other", "db web other", json!({}));
    assert_eq!(run.look().names(Moving), "db other");
    assert_eq!(run.up("db").names(Moving), "other web");
}

#[test]
fn a_soak_starts_again_when_the_component_stops_being_ready() {
    let mut run = Run::new("db web:db", "*", json!({"soak": "60s", "timeout": "30s"}));
    run.look()
        .up("db")
        .after(59)
        .set("db", Readiness::Progressing(String::new()))
        .after(1)
        .up("db");
    assert_eq!(run.after(59).names(Moving), "db");
    assert_eq!(run.after(1).names(Moving), "web");
}

#[test]
fn waves_and_max_parallel_hold_what_has_no_dependency() {
    let with_waves = |changed| content("a b c d e:d", changed, json!({"d": {"wave": 1}}));
    let mut run =
        Run::between(with_waves(""), with_waves("a b c e"), json!({"maxParallel": 2}), false);
    assert_eq!(run.look().names(Moving), "a b");
    assert_eq!(run.up("a").up("b").names(Moving), "c");
    assert_eq!(run.up("c").names(Moving), "e");
}

#[test]
fn a_failure_halts_every_branch_until_someone_retries() {
    let mut run = Run::new("a b a2:a b2:b", "*", json!({}));
    assert_eq!(run.look().fail("a").up("b").up("a").names(Waiting), "a2 b2");
    assert_eq!(run.progress.failure, "a failed");
    run.mesh.metadata.annotations =
        Some([(platform_mesh_api::RETRY_ANNOTATION.into(), "now".into())].into());
    assert_eq!(run.look().names(Moving), "a2 b2");
    // The request is used up.
    assert_eq!(run.fail("a2").look().names(Failed), "a2");
}

#[test]
fn a_timeout_halts_and_so_does_a_failure_of_one_that_was_done() {
    let mut run = Run::new("db web:db", "*", json!({"timeout": "10m"}));
    assert_eq!(run.look().after(599).names(Failed), "");
    assert_eq!(run.after(1).progress.failure, "home/db is not Ready after 10m");

    let mut run = Run::new("db api:db web:api", "*", json!({}));
    assert_eq!(run.look().up("db").fail("db").up("api").names(Waiting), "web");
}

#[test]
fn a_broken_component_that_does_not_change_holds_only_its_dependants() {
    let mut run = Run::new("db web:db other", "web other", json!({}));
    assert_eq!(run.fail("db").up("other").after(3600).names(Done), "other");
    assert_eq!((run.names(Waiting), run.up("db").names(Moving)), ("web".into(), "web".into()));
}

#[test]
fn a_failure_in_a_first_install_holds_only_its_dependants() {
    let mut run =
        Run::between(Content::default(), content("a b a2:a b2:b", "", json!({})), json!({}), false);
    assert_eq!(run.look().fail("a").up("b").after(3600).names(Moving), "a b2");
}

#[test]
fn what_never_came_up_in_the_install_does_not_halt_the_next_rollout() {
    let version = |changed| content("stuck db web:db", changed, json!({}));
    let mut run = Run::between(Content::default(), version(""), json!({}), false);
    run.look().up("db").up("web").after(3600).supersede(version("db web"));
    assert_eq!(run.fail("stuck").up("db").names(Moving), "web");
    // These two had come up, so this is an upgrade.
    assert_eq!(run.fail("web").names(Failed), "web");
}

#[test]
fn a_dependency_whose_change_never_arrived_holds_its_dependants() {
    let mut run = Run::new("db web:db", "web", json!({}));
    run.unwritten.insert(key("db"));
    assert_eq!(run.look().names(Waiting), "web");
    run.unwritten.clear();
    assert_eq!(run.look().names(Moving), "web");
}

#[test]
fn the_timeout_starts_again_when_a_pause_ends() {
    let mut run = Run::new("db", "*", json!({"timeout": "10m"}));
    run.look().paused.insert(key("db"));
    run.look().paused.clear();
    assert_eq!(run.after(3600).after(599).names(Moving), "db");
    assert_eq!(run.after(1).names(Failed), "db");
}

#[test]
fn a_rollback_takes_a_dependency_that_is_down_along_with_its_dependant() {
    let [old, new] = ["*", ""].map(|changed| content("db api:db web:api", changed, json!({})));
    let mut run = Run::between(old, new, json!({}), true);
    assert_eq!(
        run.look().set("api", Readiness::Progressing(String::new())).names(Moving),
        "api web"
    );
}

#[test]
fn a_rollback_takes_dependants_first_and_does_not_soak() {
    let [old, new] = ["*", ""].map(|changed| content("db api:db web:api", changed, json!({})));
    let mut run = Run::between(old, new, json!({"soak": "1h"}), true);
    assert_eq!(run.look().names(Moving), "web");
    assert_eq!(run.up("web").names(Moving), "api");
}

#[test]
fn undoing_makes_only_updates_and_remembers_what_failed() {
    let reinstalled = json!({"moved": {"targetNamespace": "other"}});
    let new = content("db added moved web:db", "*", reinstalled);
    let mut run =
        Run::between(content("db gone moved web:db", "", json!({})), new, json!({}), false);
    run.look().fail("db");
    let next = undo(&run.new, &run.progress, &run.old, &[key("gone")].into(), &Default::default())
        .unwrap();

    let is_as_in = |revision: &Revision, name| {
        next.content.components.get(&key(name)) == revision.content.components.get(&key(name))
    };
    assert!(["db", "gone", "web"].into_iter().all(|name| is_as_in(&run.old, name)));
    assert!(["added", "moved"].into_iter().all(|name| is_as_in(&run.new, name)));

    let (failed, mut edited) = (next.failed.unwrap(), run.new.content.clone());
    assert!(still_asks_for(&failed, &edited, &BTreeSet::new()));
    edited.components.insert(key("db"), run.old.content.components[&key("db")].clone());
    assert!(!still_asks_for(&failed, &edited, &BTreeSet::new()));
    assert!(still_asks_for(&failed, &edited, &[key("db")].into()));
}

#[test]
fn nothing_is_undone_if_only_a_new_component_has_moved() {
    let mut run = Run::between(
        content("web", "", json!({})),
        content("db web:db", "*", json!({})),
        json!({}),
        false,
    );
    run.look().fail("db");
    assert!(
        undo(&run.new, &run.progress, &run.old, &BTreeSet::new(), &Default::default()).is_none()
    );
}

#[test]
fn a_bad_setting_or_wave_is_refused_with_its_key() {
    let waves = "components: {services: {db: {enabled: true, wave: 2}, \
        api: {enabled: true, dependsOn: [{name: db}]}, web: {enabled: true, wave: 1, dependsOn: [{name: api}]}}}";
    for (spec, profile, error) in [
        (json!({"rollout": {"soak": "2 minutes"}}), "{}", "spec.rollout.soak: must be a duration"),
        (json!({"rollout": {"timeout": "0s"}}), "{}", "spec.rollout.timeout: must be more than 0"),
        (
            json!({"rollout": {"maxParallel": 0}}),
            "{}",
            "spec.rollout.maxParallel: must be at least 1",
        ),
        (
            json!({"revisionHistoryLimit": 0}),
            "{}",
            "spec.revisionHistoryLimit: must be from 1 to 100",
        ),
        (json!({}), waves, "services.web.wave: must be at least 2, the wave of its dependency api"),
        (
            json!({}),
            "components: {services: {a: {enabled: true, wave: first}}}",
            "a.wave: must be a whole number",
        ),
    ] {
        let found = read(spec, profile, "").err().map(|it| it.to_string()).unwrap_or_default();
        assert!(found.contains(error), "{found}");
    }
}

proptest! {
    /// Service `n` may depend on those before it. All become Ready together, one step at a time.
    #[test]
    fn a_rollout_takes_the_steps_that_its_plan_shows(
        services in prop::collection::vec((any::<u8>(), any::<bool>(), any::<bool>()), 1..8),
    ) {
        let (mut shape, mut changed, mut waves, mut wave) = (String::new(), "s0".to_owned(), json!({}), 0);
        for (n, (dependencies, is_changed, starts_a_wave)) in services.into_iter().enumerate() {
            let names = Vec::from_iter((0..n).filter(|it| dependencies >> it & 1 == 1).map(|it| format!("s{it}")));
            shape += &format!(" s{n}:{}", names.join(","));
            changed += &if is_changed { format!(" s{n}") } else { String::new() };
            wave += i64::from(starts_a_wave);
            waves[format!("s{n}")] = json!({"wave": wave});
        }
        let mut run = Run::between(content(&shape, "", waves.clone()), content(&shape, &changed, waves), json!({}), false);
        let change = Plan::new(Some(&run.old), &run.new.content, &Default::default());
        let planned = preview(&run.mesh, Some(&run.old), &no_history(), &change, &Default::default()).unwrap();

        let mut taken = Vec::new();
        while !run.look().progress.is_complete() && taken.len() < 10 {
            taken.push(Vec::from_iter(run.progress.with_state(Moving).cloned()));
            run.readiness_of.clear();
        }
        prop_assert_eq!(taken, planned.steps);
    }
}
