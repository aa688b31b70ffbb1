use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::base::Digest;
use crate::model::health::{Health, Readiness};
use crate::object::{Kind, Live, ObjectRef, Summary};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn at(seconds: i64) -> Timestamp {
    START + SignedDuration::from_secs(seconds)
}

fn summary<T: Summary>(kind: Kind, mut object: Value) -> Option<std::sync::Arc<T>> {
    crate::base::merge(&mut object, json!({"metadata": {"namespace": "home", "generation": 1}}));
    let live = Live::from_value(&object).unwrap();
    T::of(kind, &live).map(Into::into)
}

/// A Deployment of two replicas, of which `ready` are ready.
fn deployment(ready: u8) -> Value {
    json!({"metadata": {"name": "api"}, "spec": {"replicas": 2}, "status": {
        "observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": ready, "availableReplicas": ready,
    }})
}

fn pod(is_ready: bool, mut container: Value) -> Value {
    (container["name"], container["ready"]) = ("main".into(), is_ready.into());
    let owner = json!({"kind": "ReplicaSet", "name": "api-5f", "controller": true});
    json!({
        "metadata": {"name": "api-5f-x", "labels": {"pod-template-hash": "5f"}, "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "main", "image": "example.com/api:2"}]},
        "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}], "containerStatuses": [container]},
    })
}

/// A run of 8 s that has ended at `seconds`.
fn exit(seconds: i64, reason: &str) -> Value {
    json!({"terminated": {"exitCode": 3, "reason": reason, "message": "a line of the log", "startedAt": at(seconds - 8), "finishedAt": at(seconds)}})
}

/// What a watch says at `seconds` about a release that has applied its spec, and has one object.
fn judge(
    watch: &mut WorkloadWatch,
    seconds: i64,
    (kind, object): (Kind, Value),
    pods: &[Value],
) -> Vitals {
    judge_all(watch, seconds, &[sighting("api", (kind, object), pods)])
}

fn sighting(name: &str, (kind, object): (Kind, Value), pods: &[Value]) -> Sighting<'static> {
    let status = (!object.is_null()).then(|| summary(kind, object)).flatten();
    Sighting {
        pods: pods.iter().filter_map(|pod| summary(Kind::POD, pod.clone())).collect(),
        ..Sighting::of(ObjectRef::new(kind, "home", name), None, status)
    }
}

fn judge_all(watch: &mut WorkloadWatch, seconds: i64, sightings: &[Sighting<'_>]) -> Vitals {
    let release = ObjectRef::new(Kind::HELM_RELEASE, "home", "api");
    let examination = Examination {
        health: &Health::ready(release, Digest::of("")),
        readiness: Readiness::READY,
        applied: Digest::of(""),
        sightings,
        is_complete: true,
        overrules_argo: false,
        hide: &str::to_owned,
    };
    watch.judge(&examination, at(seconds)).0
}

fn api(watch: &mut WorkloadWatch, seconds: i64, ready: u8, pods: &[Value]) -> Readiness {
    judge(watch, seconds, (Kind::DEPLOYMENT, deployment(ready)), pods).readiness
}

#[test]
fn a_workload_must_come_up_whole_and_may_then_replace_its_pods() {
    let watch = &mut WorkloadWatch::default();
    assert!(matches!(api(watch, 0, 1, &[]), Readiness::Progressing(_)));
    assert_eq!(api(watch, 1, 2, &[]), Readiness::READY);
    assert_eq!([api(watch, 2, 1, &[]), api(watch, 9000, 1, &[])], [Readiness::READY; 2]);
    assert_eq!([api(watch, 9001, 0, &[]), api(watch, 9300, 0, &[])], [Readiness::READY; 2]);
    assert!(matches!(api(watch, 9301, 0, &[]), Readiness::Degraded(_)));
}

#[test]
fn a_crash_loop_keeps_one_message_until_the_container_has_run_for_long_enough() {
    let watch = &mut WorkloadWatch::after_ready();
    let down = |seconds| [pod(false, json!({"state": exit(seconds, "Error")}))];
    let up = |seconds| {
        [pod(
            true,
            json!({"state": {"running": {"startedAt": at(seconds)}}, "lastState": exit(seconds, "Error")}),
        )]
    };
    assert_eq!(api(watch, 0, 1, &down(0)), Readiness::READY);
    let degraded = api(watch, 10, 1, &down(0));
    let message =
        "Deployment home/api is down: container main of Pod api-5f-x has exited with code 3";
    assert_eq!(degraded, Readiness::Degraded(message.into()));
    for later in
        [api(watch, 20, 2, &up(20)), api(watch, 28, 1, &down(28)), api(watch, 95, 2, &up(50))]
    {
        assert_eq!(later, degraded);
    }
    assert_eq!(api(watch, 96, 2, &up(50)), Readiness::READY);
}

#[test]
fn the_message_names_the_cause_and_no_line_of_a_log() {
    let pulling = json!({"state": {"waiting": {"reason": "ImagePullBackOff"}}});
    for (container, cause) in [
        (
            json!({"state": exit(0, "OOMKilled")}),
            "container main of Pod api-5f-x has run out of memory",
        ),
        (
            json!({"state": {"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"key\" not found"}}}),
            "Pod api-5f-x cannot start: Secret key does not exist",
        ),
        (pulling, "the image example.com/api:2 cannot be pulled"),
    ] {
        let found = api(&mut WorkloadWatch::default(), 0, 0, &[pod(false, container)]);
        assert_eq!(found, Readiness::Progressing(format!("Deployment home/api is down: {cause}")));
    }
}

#[test]
fn the_exit_of_an_evicted_pod_is_no_crash() {
    let mut evicted = pod(false, json!({"state": exit(0, "Error")}));
    let workload = || (Kind::DEPLOYMENT, deployment(1));
    let crash = |pod: &Value| {
        judge(&mut WorkloadWatch::after_ready(), 0, workload(), std::slice::from_ref(pod)).crash
    };
    assert!(crash(&evicted).is_some());
    evicted["status"]["conditions"][0] = json!({"type": "DisruptionTarget", "status": "True"});
    assert_eq!(crash(&evicted), None);
}

#[test]
fn each_kind_goes_by_its_own_rules() {
    let widget = Kind::RESOURCE;
    let with = |type_: &str, status: &str| json!({"status": {"conditions": [{"type": type_, "status": status}]}});
    let partitioned = json!({
        "spec": {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}},
        "status": {"observedGeneration": 1, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1},
    });
    for (kind, mut object, is_ready) in [
        (Kind::STATEFUL_SET, partitioned, true),
        (Kind::DAEMON_SET, json!({"status": {"observedGeneration": 1}}), true),
        (Kind::DAEMON_SET, json!({"status": {}}), false),
        (Kind::JOB, with("Complete", "True"), true),
        (Kind::JOB, with("Failed", "True"), false),
        (Kind::JOB, Value::Null, true),
        (Kind::DEPLOYMENT, Value::Null, false),
        (Kind::VOLUME_CLAIM, json!({"status": {"phase": "Pending"}}), false),
        (widget, json!({}), true),
        (widget, with("Ready", "False"), false),
        (widget, with("Stalled", "True"), false),
    ] {
        if !object.is_null() {
            object["metadata"]["name"] = "api".into();
        }
        let found = judge(&mut WorkloadWatch::default(), 0, (kind, object.clone()), &[]);
        assert_eq!(found.readiness.is_up(), is_ready, "{kind} {object}");
    }
}

#[test]
fn events_are_still_read_once_a_cause_has_shortened_the_grace() {
    let (watch, object) =
        (&mut WorkloadWatch::default(), ObjectRef::new(Kind::DEPLOYMENT, "home", "api"));
    api(watch, 0, 0, &[]);
    assert!(!watch.wants_events_of(&object, at(2)));
    api(watch, 3, 0, &[pod(false, json!({"state": exit(0, "Error")}))]);
    assert!(watch.wants_events_of(&object, at(3)));
}

#[test]
fn two_crash_loops_that_are_down_in_turns_keep_one_message() {
    let watch = &mut WorkloadWatch::after_ready();
    let mut with_down = |down: &str, seconds| {
        let both = ["api", "worker"].map(|name| {
            let running = json!({"running": {"startedAt": at(seconds)}});
            let pod = match name == down {
                true => pod(false, json!({"state": exit(seconds, "Error")})),
                false => pod(true, json!({"state": running, "lastState": exit(seconds, "Error")})),
            };
            sighting(name, (Kind::DEPLOYMENT, deployment(if name == down { 1 } else { 2 })), &[pod])
        });
        judge_all(watch, seconds, &both).readiness
    };
    with_down("api", 0);
    let degraded = with_down("api", 10);
    assert!(matches!(degraded, Readiness::Degraded(_)));
    assert_eq!(with_down("worker", 20), degraded);
}

#[test]
fn a_workload_whose_pods_stop_being_ready_is_degraded_in_the_end() {
    let watch = &mut WorkloadWatch::after_ready();
    let mut unready = pod(false, json!({"state": {"running": {"startedAt": at(-100)}}}));
    unready["status"]["conditions"][0]["lastTransitionTime"] = json!(at(0));
    let pods = [unready];
    assert!(judge(watch, 0, (Kind::DEPLOYMENT, deployment(1)), &pods).is_shaky);
    let message = "Deployment home/api is partly down: Pod api-5f-x is no longer ready";
    assert_eq!(api(watch, 300, 1, &pods), Readiness::Degraded(message.into()));
}

#[test]
fn without_an_inventory_a_workload_is_lost_unless_it_goes_with_a_helm_action() {
    let watch = &mut WorkloadWatch::default();
    let named = |name: &&str| ObjectRef::new(Kind::DEPLOYMENT, "home", name);
    let mut lost = |applied, present: &[&str], seconds| {
        watch.lost_workloads(Digest::of(applied), present.iter().map(named).collect(), at(seconds))
    };
    assert_eq!(lost("1", &["api", "dropped"], 0), []);
    assert_eq!(lost("1", &["api"], 1), []);
    assert_eq!(lost("1", &[], 3600), [named(&"api")]);
    assert_eq!(lost("2", &[], 3700), []);
}
