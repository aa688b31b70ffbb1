use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use platform_mesh_api::PlatformMesh;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::content::{Cause, Content, Revision};
use crate::model::controls::RolloutSettings;
use crate::model::health::Readiness;
use crate::model::profile::tests::{blueprint, read, rendered};
use crate::model::revision::Plan;
use crate::model::revision::tests::revision;
use crate::object::Key;

fn key(name: &str) -> Key {
    Key::new("home", name)
}

/// Each word of `shape` is a service, as in `web:api,db`. Those in `changed` have another value.
fn content(shape: &str, changed: &str, more: Value) -> Content {
    let mut services = json!({});
    for word in shape.split_whitespace() {
        let (name, dependencies) = word.split_once(':').unwrap_or((word, ""));
        let dependencies =
            dependencies.split(',').filter(|n| !n.is_empty()).map(|n| json!({"name": n}));
        let is_changed = changed == "*" || changed.split_whitespace().any(|n| n == name);
        services[name] = json!({"enabled": true, "dependsOn": Value::from_iter(dependencies), "values": {"new": is_changed}});
    }
    crate::base::merge(&mut services, more);
    rendered(&blueprint(&json!({"components": {"services": services}}).to_string())).content
}

/// Rollouts, on a cluster that does what the test says.
struct Run {
    mesh: PlatformMesh,
    old: Revision,
    /// The revision in force.
    new: Revision,
    readiness_of: BTreeMap<Key, Readiness>,
    paused: BTreeSet<Key>,
    unwritten: BTreeSet<Key>,
    busy_for: Option<Duration>,
    now: Timestamp,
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
        let (readiness_of, paused, unwritten, busy_for, now) = Default::default();
        let mut run = Self {
            mesh,
            old: Revision::default(),
            new: revision(1, old),
            readiness_of,
            paused,
            unwritten,
            busy_for,
            now,
        };
        let cause = if is_reversed { Cause::Rollback { to: 1 } } else { Cause::Change };
        run.record(Revision { content: new, cause, ..Revision::default() });
        run
    }

    fn record(&mut self, mut draft: Revision) {
        (draft.number, draft.created) = (self.new.number + 1, self.now);
        draft.progress.retries.clone_from(&self.new.progress.retries);
        begin(&self.mesh, Some(&self.new), &mut draft, &Default::default());
        for (key, ..) in draft.members().filter(|(_, member, state)| {
            *state == Moving && member.rollouts.contains(&draft.number)
        }) {
            self.readiness_of.insert(key.clone(), Readiness::default());
        }
        self.old = std::mem::replace(&mut self.new, draft);
    }

    /// One pass of an operator that has just started. A component that starts to move is not Ready until the test
    /// says so.
    fn look(&mut self) -> &mut Self {
        let mut rollouts = Rollouts::new(self.new.clone().into());
        for key in self.new.content.components.keys() {
            let seen = Observation {
                readiness: self.readiness_of.get(key).cloned().unwrap_or(Readiness::READY),
                is_behind: rollouts.state(key) == Some(Waiting) || self.unwritten.contains(key),
                is_paused: self.paused.contains(key),
                busy_for: self.busy_for,
                ..Observation::default()
            };
            rollouts.observe(key, seen);
        }
        let mut progress = rollouts.starting_point("uid");
        let retry = RetryRequest::of(&self.mesh)
            .filter(|request| request.record(&mut progress, &self.new, None));
        let step = rollouts.advance(
            progress,
            RolloutSettings::of(&self.mesh.spec).unwrap(),
            retry.as_ref(),
            self.now,
        );
        for (key, ..) in self
            .new
            .members()
            .filter(|(key, _, state)| *state == Waiting && step.started.contains(key))
        {
            self.readiness_of.insert(key.clone(), Readiness::default());
        }
        self.new.progress = step.progress;
        self
    }

    /// The input now asks for `desired`.
    fn supersede(&mut self, desired: Content) -> &mut Self {
        let (content, failures) = keep_out(&self.mesh, &self.new, &desired, &BTreeSet::new());
        self.record(Revision { content, failures, ..Revision::default() });
        self.look()
    }

    fn undone(&self) -> Option<Revision> {
        undo(&self.mesh, &self.new, &[key("gone")].into(), &Default::default())
    }

    fn roll_back(&mut self) -> &mut Self {
        self.record(self.undone().unwrap());
        self.look()
    }

    fn retry(&mut self, token: &str) -> &mut Self {
        self.mesh.metadata.annotations =
            Some([(platform_mesh_api::RETRY_ANNOTATION.into(), token.into())].into());
        self.look()
    }

    /// Every component that has not failed comes up.
    fn settle(&mut self) -> &mut Self {
        for _ in 0..self.new.content.components.len() {
            self.readiness_of.retain(|_, readiness| readiness.failure().is_some());
            self.look();
        }
        self
    }

    /// The value at `path` that a component was last given.
    fn given(&self, name: &str, path: &str) -> Value {
        self.new.given().content.components[&key(name)].release.as_ref().unwrap().value()["spec"]["values"][path].take()
    }

    fn failure(&self) -> &str {
        self.new.progress.newest_failure().map_or("", |(_, failure)| &failure.message)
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
        Vec::from_iter(
            self.new.members().filter(|(_, _, own)| *own == state).map(|(key, ..)| key.name()),
        )
        .join(" ")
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
    assert_eq!(run.failure(), "a failed");
    assert_eq!(run.retry("now").names(Moving), "a2 b2");
    // The request is used up.
    assert_eq!(run.fail("a2").look().names(Failed), "a2");
}

#[test]
fn a_timeout_halts_and_so_does_a_failure_of_one_that_was_done() {
    let mut run = Run::new("db web:db", "*", json!({"timeout": "10m"}));
    assert_eq!(run.look().after(599).names(Failed), "");
    assert_eq!(run.after(1).failure(), "home/db is not Ready after 10m");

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
    assert_eq!(run.fail("stuck").up("db").names(Moving), "stuck web");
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
    let next = run.undone().unwrap();

    let is_as_in = |revision: &Revision, name| {
        next.content.components.get(&key(name)) == revision.content.components.get(&key(name))
    };
    assert!(["db", "gone", "web"].into_iter().all(|name| is_as_in(&run.old, name)));
    assert!(["added", "moved"].into_iter().all(|name| is_as_in(&run.new, name)));

    let (_, failures) = keep_out(&run.mesh, &next, &run.new.content, &BTreeSet::new());
    assert_eq!(failures, next.failures);
    assert_eq!(Vec::from_iter(failures[0].stayed.iter().map(Key::name)), ["added", "moved"]);
}

/// The services of `shape` with these values, where `late` is in wave 1.
fn with_values(shape: &str, values: Value) -> Content {
    let mut more = json!({"late": {"enabled": true, "wave": 1}});
    for (name, own) in values.as_object().unwrap() {
        more[name]["values"] = own.clone();
    }
    content(shape, "", more)
}

fn from_v1(shape: &str, values: Value) -> Run {
    Run::between(with_values(shape, json!({})), with_values(shape, values), json!({}), false)
}

#[test]
fn a_component_goes_back_to_its_own_last_good_entry_although_another_stays_broken() {
    let db = |version: u8| with_values("db broken", json!({"db": {"v": version}}));
    let mut run = from_v1("db broken", json!({"db": {"v": 2}}));
    run.fail("broken")
        .settle()
        .supersede(db(3))
        .settle()
        .supersede(db(4))
        .fail("db")
        .roll_back()
        .settle();
    assert_eq!(run.given("db", "v"), 3);
}

#[test]
fn a_correction_that_fails_too_goes_back_past_the_content_that_it_corrects() {
    let mut run = from_v1("db", json!({"db": {"v": 2}}));
    run.look()
        .fail("db")
        .supersede(with_values("db", json!({"db": {"v": 3}})))
        .fail("db")
        .roll_back();
    assert_eq!(run.given("db", "v"), Value::Null);
}

#[test]
fn a_halt_outlasts_other_edits_which_reach_the_versions_that_run() {
    let asked = json!({"canary": {"v": 2}, "late": {"v": 2}});
    let mut run = from_v1("canary other", asked);
    let edited = json!({"canary": {"v": 2}, "late": {"v": 2, "password": "new"}, "other": {"password": "new"}});
    run.look().fail("canary").supersede(with_values("canary other", edited)).settle();
    assert_eq!([run.names(Failed), run.names(Waiting)], ["canary", "late"]);
    let given =
        [run.given("late", "v"), run.given("late", "password"), run.given("other", "password")];
    assert_eq!(json!(given), json!([null, "new", "new"]));
}

#[test]
fn a_later_wave_does_not_get_what_the_canary_has_dropped_unless_someone_retries() {
    let mut run = from_v1("canary", json!({"canary": {"v": 2}, "late": {"v": 2}}));
    run.look().fail("canary").supersede(with_values("canary", json!({"late": {"v": 2}}))).settle();
    assert_eq!(run.given("late", "v"), Value::Null);
    assert_eq!(run.retry("now").given("late", "v"), 2);
}

#[test]
fn what_was_undone_stays_out_through_other_edits_and_through_a_used_retry() {
    let asked = |password: &str| {
        with_values(
            "db other",
            json!({"db": {"v": 2, "password": password}, "other": {"password": password}}),
        )
    };
    let mut run = Run::between(
        with_values("db other", json!({"db": {"password": "old"}, "other": {"password": "old"}})),
        asked("old"),
        json!({}),
        false,
    );
    run.retry("in git").retry("by hand").fail("db").roll_back().settle();
    let edited = with_values(
        "db other",
        json!({"db": {"v": 2, "password": "old"}, "other": {"password": "new"}}),
    );
    run.retry("in git").supersede(edited.clone()).settle();
    assert_eq!(json!([run.given("db", "v"), run.given("other", "password")]), json!([null, "new"]));

    run.retry("new").supersede(edited).fail("db").roll_back().settle();
    assert_eq!(
        (run.new.number, json!([run.given("db", "v"), run.given("other", "password")])),
        (6, json!([null, "new"]))
    );
}

#[test]
fn a_component_that_never_goes_back_keeps_its_dependencies_with_it() {
    let shape = |changed| {
        content("store db:store api:db", changed, json!({"db": {"automaticRollback": false}}))
    };
    let start = || Run::between(shape(""), shape("*"), json!({}), false);
    assert!(start().look().up("store").fail("db").undone().is_none());

    let mut run = start();
    run.look().up("store").up("db").fail("api").roll_back().settle();
    assert_eq!(["store", "db", "api"].map(|name| run.given(name, "new")), [true, true, false]);
}

#[test]
fn an_edit_before_the_failure_outlasts_the_rollback_wherever_its_component_is() {
    let asked = |edited: Value| {
        let values = json!({"done": edited, "moving": edited, "late": edited, "db": {"v": 2}});
        with_values("done moving db", values)
    };
    let start = with_values("done moving db", json!({}));
    let mut run = Run::between(start, asked(json!({"v": 2})), json!({}), false);
    run.look().up("done").supersede(asked(json!({"v": 2, "password": "new"}))).up("done");
    run.fail("db").roll_back().settle();
    for name in ["done", "moving", "late"] {
        let given = json!([run.given(name, "v"), run.given(name, "password")]);
        assert_eq!(given, json!([null, "new"]), "{name}");
    }
    assert_eq!(run.new.failures[0].rollout(), 2);
}

#[test]
fn a_bad_edit_of_a_component_that_is_done_undoes_only_that_edit() {
    let mut run = from_v1("api db", json!({"api": {"v": 2}, "db": {"v": 2}}));
    let edited = json!({"api": {"v": 2, "typo": true}, "db": {"v": 2}});
    run.look().up("api").supersede(with_values("api db", edited)).fail("api").roll_back();
    assert_eq!(json!([run.given("api", "v"), run.given("api", "typo")]), json!([2, null]));
    assert_eq!(run.up("api").fail("db").roll_back().settle().given("api", "v"), Value::Null);
}

#[test]
fn a_migrated_component_keeps_its_dependencies_also_after_an_edit() {
    let shape = |changed, password: &str| {
        let db = json!({"automaticRollback": false, "values": {"password": password}});
        content("store db:store api", changed, json!({"db": db}))
    };
    let mut run = Run::between(shape("", "old"), shape("*", "old"), json!({}), false);
    run.look().up("store").up("db").supersede(shape("*", "new")).up("db");
    run.fail("api").roll_back().settle();
    assert_eq!(["store", "db", "api"].map(|name| run.given(name, "new")), [true, true, false]);
}

#[test]
fn a_rollback_takes_back_the_edit_that_has_broken_a_held_component() {
    let mut run = from_v1("canary", json!({"canary": {"v": 2}, "late": {"v": 2}}));
    let edited = json!({"canary": {"v": 2}, "late": {"v": 2, "typo": true}});
    run.look().fail("canary").supersede(with_values("canary", edited));
    let row = json!({"name": "late", "namespace": "home", "state": "Failed"});
    run.mesh.status = serde_json::from_value(json!({"components": [row]})).unwrap();
    assert_eq!(run.roll_back().settle().given("late", "typo"), Value::Null);
}

#[test]
fn a_retry_of_another_component_lifts_no_bar() {
    let mut run = from_v1("canary other", json!({"canary": {"v": 2}, "late": {"v": 2}}));
    let reverted = with_values("canary other", json!({"late": {"v": 2}}));
    run.look().fail("canary").supersede(reverted).settle();
    assert_eq!(run.retry("now home/other").given("late", "v"), Value::Null);
    assert_eq!(run.retry("now home/late").given("late", "v"), 2);
}

#[test]
fn what_a_suspended_release_was_given_has_not_run_well() {
    let asked = |version: u8, suspend: bool| {
        content("db", "", json!({"db": {"suspend": suspend, "values": {"v": version}}}))
    };
    let mut run = Run::between(asked(1, false), asked(1, true), json!({}), false);
    run.settle().supersede(asked(2, true)).settle().supersede(asked(2, false));
    assert_eq!(run.fail("db").roll_back().given("db", "v"), 1);
}

#[test]
fn the_time_that_flux_spends_on_earlier_content_does_not_count() {
    let mut run = Run::new("db", "*", json!({"timeout": "60s"}));
    run.busy_for = Some(Duration::from_secs(600));
    assert_eq!(run.look().after(30).after(170).names(Moving), "db");
    run.busy_for = None;
    assert_eq!(run.look().after(59).names(Moving), "db");
    assert_eq!(run.after(1).names(Failed), "db");
}

#[test]
fn a_plan_starts_from_what_a_waiting_component_was_given() {
    let asked = |changed, namespace: &str| {
        content("api db", changed, json!({"db": {"wave": 1, "targetNamespace": namespace}}))
    };
    let mut run = Run::between(asked("", "here"), asked("api", "there"), json!({}), false);
    run.look().fail("api");
    let plan = |desired| Plan::new(Some(&run.new), &desired, &Default::default());

    let revert = plan(asked("", "here"));
    assert_eq!(
        (revert.impacts.len(), revert.changes.len(), revert.withdrawn),
        (0, 1, vec![key("db")])
    );
    assert!(plan(asked("api", "there")).is_empty());
    assert!(plan(asked("*", "there")).impacts[0].uninstalls);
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
    assert!(run.undone().is_none());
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
        let found = read(spec, profile, "").err().map(|n| n.to_string()).unwrap_or_default();
        assert!(found.contains(error), "{found}");
    }
}

proptest! {
    /// Service `n` may depend on those before n. All become Ready together, one step at a time.
    #[test]
    fn a_rollout_takes_the_steps_that_its_plan_shows(
        services in prop::collection::vec((any::<u8>(), any::<bool>(), any::<bool>()), 1..8),
    ) {
        let (mut shape, mut changed, mut waves, mut wave) = (String::new(), "s0".to_owned(), json!({}), 0);
        for (n, (dependencies, is_changed, starts_a_wave)) in services.into_iter().enumerate() {
            let names = Vec::from_iter((0..n).filter(|bit| dependencies >> bit & 1 == 1).map(|bit| format!("s{bit}")));
            shape += &format!(" s{n}:{}", names.join(","));
            changed += &if is_changed { format!(" s{n}") } else { String::new() };
            wave += i64::from(starts_a_wave);
            waves[format!("s{n}")] = json!({"wave": wave});
        }
        let mut run = Run::between(content(&shape, "", waves.clone()), content(&shape, &changed, waves), json!({}), false);
        let change = Plan::new(Some(&run.old), &run.new.content, &Default::default());
        let planned = preview(&run.mesh, Some(&run.old), &change, &Default::default()).unwrap();

        let mut taken = Vec::new();
        while !run.look().new.progress.is_complete() && taken.len() < 10 {
            taken.push(Vec::from_iter(run.new.members().filter(|(_, _, state)| *state == Moving).map(|(key, ..)| key.clone())));
            run.readiness_of.clear();
        }
        prop_assert_eq!(taken, planned.steps);
    }
}
