use platform_mesh_subroutines::model::revision::{ReleaseChange, Succession};
use platform_mesh_subroutines::object::Key;
use serde_json::{Value, json};

use super::*;
use crate::view::Hiding;

const RBAC: &str = "rbac.authorization.k8s.io";

fn rendering((kind, group): (&str, &str), body: &Value) -> Rendering {
    let id = ObjectId {
        role: ObjectRole::Applied,
        kind: kind.into(),
        group: group.into(),
        key: Key::new("", "x"),
    };
    Rendering::from_iter((!body.is_null()).then(|| (id, body.clone())))
}

fn preview(before: &RenderedSide, after: &RenderedSide, succession: Succession) -> Value {
    let change =
        ComponentChange::between(before, after, succession != Succession::Upgrade, CrdPolicy::Skip);
    json!(ComponentPreview::of(
        &ReleaseChange::bare(Key::new("a", "b"), succession),
        Ok(change),
        Hiding::Secrets
    ))
}

/// Each risk as its kind and what it says about the object.
fn risks(kind: (&str, &str), before: Value, after: Value) -> Vec<String> {
    let [before, after] = [before, after]
        .map(|body| RenderedSide { objects: rendering(kind, &body), ..RenderedSide::default() });
    let risk = |risk: &Value| {
        format!(
            "{}:{}",
            risk["kind"].as_str().unwrap(),
            risk["message"].as_str().unwrap().split_once(" x").unwrap().1
        )
    };
    preview(&before, &after, Succession::Upgrade)["risks"]
        .as_array()
        .unwrap()
        .iter()
        .map(risk)
        .collect()
}

#[test]
fn only_new_rights_are_wider() {
    let role = |rules: Value| json!({"rules": rules});
    let rule = |verbs: &[&str], names: &[&str]| json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": verbs, "resourceNames": names}]);
    let of = |before, after| risks(("Role", RBAC), role(before), role(after));
    assert_eq!(
        of(rule(&["get"], &[]), rule(&["get", "list", "watch"], &[])),
        ["rbac: newly grants list/watch on secrets"]
    );
    assert_eq!(
        of(rule(&["get"], &["one"]), rule(&["get"], &[])),
        ["rbac: newly grants get on secrets"]
    );
    assert!(
        of(rule(&["*"], &[]), rule(&["get"], &["one"])).is_empty()
            && of(rule(&["get"], &[]), json!([])).is_empty()
    );

    let binding = |role: &str, users: &[&str]| json!({"roleRef": {"kind": "Role", "name": role}, "subjects": Value::from_iter(users.iter().map(|name| json!({"kind": "User", "name": name})))});
    let of = |before, after| risks(("RoleBinding", RBAC), before, after);
    assert_eq!(
        of(binding("view", &["a"]), binding("view", &["b", "a"])),
        ["rbac: gives the Role view to User b"]
    );
    assert_eq!(
        of(binding("view", &["a"]), binding("edit", &["a"])),
        ["rbac: gives the Role edit to User a", "refused: changes what is immutable: roleRef"]
    );
    assert!(of(binding("view", &["a"]), Value::Null).is_empty());
}

#[test]
fn storage_shrinks_by_its_amount_and_not_by_its_text() {
    let claim = |size: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    let of = |before, after| risks(("PersistentVolumeClaim", ""), claim(before), claim(after));
    assert_eq!(of("1Gi", "1G"), ["shrink: shrinks its storage from 1Gi to 1G"]);
    assert!(of("900Mi", "1Gi").is_empty() && of("1Gi", "1024Mi").is_empty());
    let database = |size: &str, instances: u32| json!({"spec": {"instances": instances, "storage": {"size": size}}});
    let found = risks(("Cluster", "postgresql.cnpg.io"), database("2Ti", 1), database("2Gi", 0));
    assert_eq!(
        found,
        ["shrink: shrinks its storage from 2Ti to 2Gi", "zero-replicas: goes to zero instances"]
    );
}

#[test]
fn a_workload_is_judged_by_what_it_gains_and_loses() {
    let of = |before, after| risks(("CronJob", "batch"), before, after);
    let job = |pod: Value| json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}});
    let (plain, wide) =
        (job(json!({"containers": []})), job(json!({"containers": [], "hostPID": true})));
    assert_eq!(
        of(plain.clone(), wide.clone()),
        ["privileged: gets privileges: the Pod gets hostPID"]
    );
    assert!(of(wide, plain).is_empty());
    let with_context =
        |context: Value| job(json!({"containers": [{"name": "main", "securityContext": context}]}));
    let lifted = of(with_context(json!({"runAsNonRoot": true})), with_context(json!({})));
    assert_eq!(lifted, ["privileged: gets privileges: the container main loses runAsNonRoot"]);

    let of = |before, after| risks(("StatefulSet", "apps"), before, after);
    assert_eq!(
        of(
            json!({"spec": {}}),
            json!({"spec": {"replicas": 0, "podManagementPolicy": "OrderedReady"}})
        ),
        ["zero-replicas: goes to zero replicas"]
    );
    assert!(
        of(Value::Null, json!({"spec": {"replicas": 0}})).is_empty()
            && of(json!({"spec": {}}), Value::Null).is_empty()
    );
    let scaled = |replicas: u32, policy: &str| json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}});
    assert!(of(scaled(3, "Retain"), scaled(1, "Delete"))[0].starts_with("data: goes from 3 to 1"));
    assert!(of(scaled(3, "Delete"), scaled(1, "Delete")).is_empty());
    let with_claims =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    assert!(of(with_claims, Value::Null)[0].starts_with("data: is dropped"));
}

#[test]
fn a_crd_may_gain_versions_but_keeps_its_scope() {
    let crd =
        |scope: &str, versions: Value| json!({"spec": {"scope": scope, "versions": versions}});
    let of = |after| {
        risks(
            ("CustomResourceDefinition", "apiextensions.k8s.io"),
            crd("Cluster", json!([{"name": "v0"}, {"name": "v1", "storage": true}])),
            after,
        )
    };
    assert!(
        of(crd("Cluster", json!([{"name": "v1"}, {"name": "v2", "storage": true}]))).is_empty()
    );
    assert_eq!(
        of(crd("Namespaced", json!([{"name": "v1"}]))),
        ["crd: changes its scope from Cluster to Namespaced"]
    );
}

#[test]
fn a_random_value_is_no_change_but_may_restart_pods() {
    let side = |[first, second]: [&str; 2]| {
        let of = |value: &str| {
            rendering(("Deployment", "apps"), &json!({"spec": {"template": {"roll": value}}}))
        };
        RenderedSide { objects: of(first), repeated: Some(of(second)), ..RenderedSide::default() }
    };
    let found = preview(&side(["a", "b"]), &side(["c", "d"]), Succession::Upgrade);
    assert_eq!(
        [&found["objects"], &found["restarts"], &found["mayRestart"]],
        [&json!([]), &json!([]), &json!(["Deployment x"])]
    );
}

#[test]
fn an_uninstall_takes_also_the_objects_that_the_successor_has() {
    let side = RenderedSide {
        objects: rendering(("Namespace", ""), &json!({"a": 1})),
        ..RenderedSide::default()
    };
    let found = preview(&side, &side, Succession::Uninstall);
    assert_eq!(found["counts"], json!({"add": 1, "change": 0, "remove": 1}));
    assert!(found["risks"][0]["message"].to_string().contains("is deleted with the release"));
}
