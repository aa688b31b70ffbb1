use proptest::prelude::*;
use serde_json::{Value, json};

use crate::base::Step;
use crate::base::generators::any_value;
use crate::model::kinds::rules;
use crate::object::*;

/// The paths that differ, with `-` before a path that is to be removed.
fn differences(kind: Kind, desired: Value, mut live: Value, managers: Value) -> Vec<String> {
    let entries = managers.as_object().unwrap().iter();
    live["metadata"]["managedFields"] =
        entries.map(|(manager, fields)| json!({"manager": manager, "fieldsV1": fields})).collect();
    let ownership = Ownership::of(&live, |manager| manager == "us");
    let found =
        Comparison::new(rules(kind), Strictness::Exact).differences(&desired, &live, &ownership);
    found
        .iter()
        .map(|d| format!("{}{}", if d.desired.is_some() { "" } else { "-" }, d.path))
        .collect()
}

#[test]
fn defaults_and_respelled_durations_are_no_difference() {
    let desired = json!({"spec": {"interval": "1m", "ocmConfig": [{"name": "r"}]}});
    let live = json!({"spec": {
        "interval": "1m0s", "verificationPolicy": "Always",
        "ocmConfig": [{"name": "r", "policy": "Propagate"}],
    }});
    assert_eq!(differences(Kind::RESOURCE, desired, live, json!({})), [""; 0]);
}

#[test]
fn inside_values_and_list_items_every_detail_counts() {
    let desired =
        json!({"spec": {"dependsOn": [{"name": "a"}], "values": {"interval": "1m", "n": null}}});
    let live = json!({"spec": {
        "dependsOn": [{"name": "a", "namespace": "b"}], "values": {"interval": "60s"},
    }});
    assert_eq!(
        differences(Kind::HELM_RELEASE, desired, live, json!({})),
        ["spec.dependsOn", "spec.values.interval", "spec.values.n"]
    );
}

#[test]
fn only_our_own_stale_fields_go() {
    let live = json!({
        "metadata": {"labels": {"old": "1", "team": "x"}, "finalizers": ["flux"]},
        "spec": {"values": {"gone": {"a": 1}, "mixed": {"ours": 1, "theirs": 2}, "hooked": 1}},
    });
    let managers = json!({
        "us": {
            "f:metadata": {"f:labels": {"f:old": {}}},
            "f:spec": {"f:values": {"f:gone": {"f:a": {}}, "f:mixed": {"f:ours": {}}}},
        },
        "them": {
            "f:metadata": {"f:labels": {"f:team": {}}},
            "f:spec": {"f:values": {"f:gone": {".": {}}, "f:mixed": {"f:theirs": {}}}},
        },
    });
    assert_eq!(
        differences(Kind::HELM_RELEASE, json!({"metadata": {}, "spec": {}}), live, managers),
        ["-metadata.labels.old", "-spec.values.gone", "-spec.values.mixed.ours"]
    );
}

#[test]
fn argo_values_are_compared_as_yaml() {
    let application = |values: &str| json!({"spec": {"source": {"helm": {"values": values}}}});
    let compare =
        |live| differences(Kind::APPLICATION, application("a: 1\nb: x\n"), live, json!({}));
    assert_eq!(compare(application("b: 'x'\na: 1")), [""; 0]);
    assert_eq!(compare(application("a: '1'\nb: x")), ["spec.source.helm.values"]);
}

proptest! {
    #[test]
    fn ending_the_differences_gives_exactly_the_desired_values(before in any_value(), after in any_value()) {
        let release = |value: &Value| json!({"spec": {"values": {"key": value}}});
        let (mut live, desired) = (release(&before), release(&after));
        let comparison = Comparison::new(rules(Kind::HELM_RELEASE), Strictness::Exact);
        for Difference { mut path, desired } in comparison.differences(&desired, &live, &Ownership::all_ours()) {
            let Some(Step::Key(key)) = path.0.pop() else { panic!("a difference inside a list") };
            let parent = live.pointer_mut(&path.pointer()).unwrap().as_object_mut().unwrap();
            match desired {
                Some(value) => parent.insert(key, value),
                None => parent.remove(&key),
            };
        }
        prop_assert_eq!(live, desired);
    }
}
