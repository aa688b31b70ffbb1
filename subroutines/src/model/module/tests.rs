use jiff::{SignedDuration, Timestamp};
use platform_mesh_api::StateMark;
use serde_json::{Value, json};

use super::*;
use crate::base::{Digest, merge};
use crate::object::{Key, Live};

fn mark(lineage: &str, serial: i64, empty: bool) -> Option<StateMark> {
    Some(StateMark { lineage: lineage.into(), serial, empty })
}

#[test]
fn only_a_state_without_resources_may_be_lost_or_replaced() {
    let (full, empty) = (mark("a", 5, false), mark("a", 1, true));
    for (recorded, found, refusal) in [
        (&None, None, ""),
        (&empty, None, ""),
        (&empty, mark("b", 1, true), ""),
        (&full, mark("a", 6, true), ""),
        (&full, None, "is missing"),
        (&full, mark("a", 4, false), "is older"),
        (&full, mark("b", 9, true), "another lineage"),
        (&None, full.clone(), "has not made"),
        (&empty, mark("b", 2, false), "has not made"),
    ] {
        let message = check_state(recorded.as_ref(), found.as_ref()).err().map(|why| why.message);
        assert_eq!(message.is_some(), !refusal.is_empty(), "{recorded:?} {found:?}");
        assert!(message.unwrap_or_default().contains(refusal));
    }
    let id = |serial| check_state(mark("a", serial, false).as_ref(), None).unwrap_err().id;
    assert_ne!(id(5), id(6));
    let encrypted = br#"{"lineage": "a", "serial": 5, "encryption_version": "v0"}"#;
    let header = StateHeader::of(&gzip(encrypted)).unwrap();
    assert_eq!((Some(header.mark), header.is_encrypted), (full, true));
}

/// An update of one attribute, with `edit` merged over its change.
fn plan(edit: Value) -> TofuPlan {
    let mut change = json!({
        "actions": ["update"], "before": {"size": 1, "used": 7}, "after": {"size": 2, "used": 7},
        "after_unknown": {"owner": true},
    });
    merge(&mut change, edit);
    let resource = json!({"address": "module.m.disk.data", "type": "disk", "change": change});
    serde_json::from_value(json!({"resource_changes": [resource]})).unwrap()
}

#[test]
fn a_plans_id_follows_what_it_would_do_and_nothing_else() {
    let (state, code) = (mark("a", 5, false), Digest::of("code"));
    let id = |edit| plan(edit).id("salt", 0, state.as_ref(), code);
    let first = id(json!({}));
    assert_eq!(id(json!({"before": {"used": 8}, "after": {"used": 8}})), first);
    let same = plan(json!({}));
    for other in [
        id(json!({"after": {"size": 3}})),
        id(json!({"actions": ["delete", "create"]})),
        same.id("other", 0, state.as_ref(), code),
        same.id("salt", 1, state.as_ref(), code),
        same.id("salt", 0, mark("a", 6, false).as_ref(), code),
        same.id("salt", 0, state.as_ref(), Digest::of("other code")),
    ] {
        assert_ne!(other, first);
    }
}

#[test]
fn a_variable_counts_wherever_its_value_comes_from() {
    let id = |region| {
        let plan = json!({"variables": {"region": {"value": region}}});
        serde_json::from_value::<TofuPlan>(plan).unwrap().id("salt", 0, None, Digest::of(""))
    };
    assert_ne!(id("north"), id("south"));
}

#[test]
fn whatever_takes_a_resource_from_the_state_counts_as_destroying() {
    for actions in [json!(["delete"]), json!(["create", "delete"]), json!(["forget"])] {
        let status = plan(json!({"actions": actions})).status(String::new());
        assert_eq!((status.remove, status.impacts.len()), (1, 1), "{actions}");
    }
    for action in ["no-op", "open", "read"] {
        assert!(plan(json!({"actions": [action]})).is_empty(), "{action}");
    }
    assert!(!plan(json!({"actions": ["no-op"], "importing": {"id": "x"}})).is_empty());
}

#[test]
fn a_summary_has_the_heading_and_the_place_and_no_value() {
    let text = "Warning: odd\n\nError: cannot log in with hunter2\n\n  with db.main,\n  on db/main.tf line 4, in resource:\n   4: password = \"detail\"\n";
    assert_eq!(
        summary_of(text, &json!(["hunter2"])),
        "cannot log in with <value> (db/main.tf line 4)"
    );
}

#[test]
fn a_lock_is_a_jobs_only_if_the_host_is_one_of_its_pods() {
    let is_ours = |who: &str| {
        LockInfo { who: who.into(), ..LockInfo::default() }.job_up_to("db-9-abcd").is_some()
    };
    assert!(is_ours("runner@db-9-abcd-x7k2p") && is_ours("runner@db-1-abcd-x7k2p"));
    for other in [
        "runner@db-11-abcd-x7k2p",
        "runner@db-1-ffff-x7k2p",
        "runner@dns-1-abcd-x7k2p",
        "db-1-abcd-x7k2p@laptop",
        "",
    ] {
        assert!(!is_ours(other), "{other}");
    }
}

#[test]
fn a_runner_stays_restricted_and_within_a_tenants_limits() {
    let volume = |source: &str| json!({"volumes": [{"name": "v", source: {}}]});
    let mount = |path: &str| json!({"volumes": [{"name": "v", "secret": {}}], "volumeMounts": [{"name": "v", "mountPath": path}]});
    for (runner, for_the_trusted, for_a_tenant) in [
        (json!({"labels": {"azure.workload.identity/use": "true"}}), true, true),
        (mount("/etc/ssh/keys"), true, true),
        (json!({"resources": {"requests": {"cpu": 1}}}), true, true),
        (json!({"resources": {"limits": {"memory": "9Gi"}}}), true, false),
        (json!({"tolerations": [{"operator": "Exists"}]}), true, false),
        (json!({"annotations": {"iam.amazonaws.com/role": "admin"}}), true, false),
        (volume("csi"), true, false),
        (volume("hostPath"), false, false),
        (mount("/tmp"), false, false),
        (json!({"labels": {"core.platform-mesh.io/module": "other"}}), false, false),
        (
            json!({"annotations": {"container.apparmor.security.beta.kubernetes.io/runner": "unconfined"}}),
            false,
            false,
        ),
    ] {
        let allows = |is_tenants| {
            check_runner(&serde_json::from_value(runner.clone()).unwrap(), is_tenants).is_ok()
        };
        assert_eq!([allows(false), allows(true)], [for_the_trusted, for_a_tenant], "{runner}");
    }
}

#[test]
fn a_text_that_is_too_long_says_so() {
    let noise = |n: u32| Digest::of(n.to_string()).to_string() + "\n";
    let text = PackedText::of(&(0..40_000).map(noise).collect::<String>()).text();
    assert!(text.starts_with(&noise(0)) && text.ends_with("more lines are too long to store]\n"));
}

/// A Module and its record, with a clock.
struct Runs {
    desired: DesiredModule,
    record: ModuleRecord,
    now: Timestamp,
    inputs: Vec<Digest>,
}

impl Runs {
    fn new(mut spec: Value) -> Self {
        spec["sourceRef"] = json!({"kind": "GitRepository", "name": "infra"});
        let module = json!({"metadata": {"namespace": "a", "name": "db"}, "spec": spec});
        let desired = DesiredModule::read(&Live::from_value(&module).unwrap(), None).unwrap();
        Self {
            desired,
            record: ModuleRecord::new("salt".into(), None, None),
            now: Timestamp::UNIX_EPOCH,
            inputs: Vec::new(),
        }
    }

    fn input(&self) -> RunInput {
        self.desired.input("salt", SourceArtifact::default(), &self.inputs)
    }

    fn run(&mut self, report: RunReport, result: RunResult) -> RunRequest {
        let (_, request) = self.record.start(&self.desired, &self.input(), |_| None, self.now);
        self.record.finish(&report, result, self.now);
        request
    }

    fn pause(&self) -> Option<i64> {
        match self.record.next_run(&self.desired, &self.input()) {
            NextRun::At(time) => Some(time.duration_since(self.now).as_secs()),
            NextRun::Never => None,
            _ => Some(0),
        }
    }
}

fn applying() -> RunReport {
    RunReport { applied: Some(Default::default()), ..RunReport::default() }
}

#[test]
fn failures_back_off_until_the_input_changes() {
    let mut runs = Runs::new(json!({}));
    let fail = |runs: &mut Runs| {
        runs.run(RunReport::default(), RunResult::Failed("no".into()));
        runs.pause().unwrap()
    };
    let pauses: Vec<_> = (0..40).map(|_| fail(&mut runs)).collect();
    assert_eq!((&pauses[..3], pauses[39], runs.record.history.len()), (&[5, 10, 20][..], 900, 1));
    runs.desired.path = "other".into();
    assert_eq!((runs.pause(), fail(&mut runs)), (Some(0), 5));
    runs.run(RunReport::default(), RunResult::UpToDate);
    assert_eq!(runs.pause(), None);
}

#[test]
fn applies_that_cause_each_other_end_and_hourly_repairs_do_not() {
    for (between, expected) in [(1, [true, true, true, false]), (3600, [true; 4])] {
        let mut runs = Runs::new(json!({"driftInterval": "1h"}));
        let is_automatic = [(); 4].map(|()| {
            runs.now += SignedDuration::from_secs(between);
            runs.run(applying(), RunResult::UpToDate).is_automatic
        });
        assert_eq!((is_automatic, runs.pause()), (expected, Some(3600)));
    }
}

#[test]
fn slow_modules_that_feed_each_other_end_too() {
    let mut runs = Runs::new(json!({}));
    let is_automatic = ["1", "2", "3", "4"].map(|output| {
        runs.now += SignedDuration::from_mins(3);
        runs.inputs = vec![Digest::of(output)];
        runs.run(applying(), RunResult::UpToDate).is_automatic
    });
    assert_eq!(is_automatic, [true, true, true, false]);
}

#[test]
fn a_deletion_waits_also_if_it_removes_only_outputs() {
    let mut runs = Runs::new(json!({}));
    runs.desired.destroys = true;
    let request = runs.run(RunReport::default(), RunResult::Planned(Default::default()));
    assert_eq!((request.is_automatic, runs.pause()), (false, None));
}

#[test]
fn the_ten_newest_snapshots_are_kept() {
    let mut runs = Runs::new(json!({}));
    for number in 0..11 {
        let snapshots = vec![number.to_string(), (number + 1).to_string()];
        runs.run(RunReport { snapshots, ..applying() }, RunResult::UpToDate);
    }
    assert_eq!(runs.record.surplus_snapshots(), ["0", "1"]);
}

/// A running operator wrote the fixture, for a Module with an approved apply and a plan that waits.
#[test]
fn a_record_of_format_1_opens_whole() {
    let secret: Value =
        serde_json::from_str(include_str!("../../../fixtures/module-record-format-1.json"))
            .unwrap();
    let content =
        |secret: &Value| json_in::<Value>(&Live::from_value(secret).unwrap(), "record.json");
    let record = ModuleRecord::read(&Live::from_value(&secret).unwrap()).unwrap();
    assert!(
        record.text().contains("Plan: 1 to add")
            && record.history.iter().any(|run| run.approval().is_some())
    );
    // The names of the Jobs show which were the Module's, so their list is not needed.
    let mut expected = content(&secret).unwrap().unwrap();
    expected.as_object_mut().unwrap().remove("killedJobs");
    assert_eq!(content(&record.secret(&Key::new("a", "db")).value()), Ok(Some(expected)));
}
