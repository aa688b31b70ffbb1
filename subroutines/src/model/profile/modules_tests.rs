use serde_json::{Value, json};

use super::tests::{read, rendered};
use crate::base::merge;
use crate::object::{Kind, ObjectRef};

/// The module `db` and the service `api`, which takes an output, with `edit` merged over the section.
fn profile(edit: Value) -> String {
    let output = json!({"module": "db", "output": "password", "targetPath": "db.password"});
    let mut section = json!({
        "modules": {"db": {"enabled": true}},
        "services": {"api": {"enabled": true, "valuesFrom": [output]}},
    });
    merge(&mut section, edit);
    json!({"components": section}).to_string()
}

fn spec(edit: Value, kind: Kind, name: &str) -> Value {
    let blueprint = read(json!({}), &profile(edit), "").unwrap();
    assert_eq!(blueprint.warnings(), []);
    let content = rendered(&blueprint).content;
    content.object(&ObjectRef::new(kind, "home", name)).unwrap().value()["spec"].take()
}

#[test]
fn outputs_come_after_the_values_from_of_an_overlay() {
    let own = json!({"kind": "Secret", "name": "own"});
    let overlay = json!({"overlay": {"HelmRelease": {"spec": {"valuesFrom": [own]}}}});
    let release = spec(overlay, Kind::HELM_RELEASE, "api");
    assert_eq!(
        [&release["valuesFrom"][0], &release["valuesFrom"][1]["name"]],
        [&own, &json!("db-outputs")]
    );
    // Flux would look for a HelmRelease of that name.
    assert!(release["dependsOn"].is_null());
}

#[test]
fn variables_are_templates_unless_the_module_says_otherwise() {
    for (templates, expected) in [(true, "home"), (false, "{{ .helmReleaseNamespace }}")] {
        let entry =
            json!({"templates": templates, "variables": {"a": "{{ .helmReleaseNamespace }}"}});
        assert_eq!(
            spec(json!({"modules": {"db": entry}}), Kind::MODULE, "db")["variables"]["a"],
            expected
        );
    }
}

#[test]
fn a_mistake_is_named_by_its_key() {
    let db = |entry: Value| json!({"modules": {"db": entry}});
    for (edit, text) in [
        (db(json!({"enabled": false})), "api.valuesFrom[0].module: names no enabled module"),
        (db(json!({"path": "../x"})), "db.path: leaves the source's artifact"),
        (
            db(json!({"approval": {"mode": "manual"}})),
            "db.approval.mode: must be `Automatic` or `Manual`",
        ),
        (db(json!({"removal": "Uninstall"})), "db.removal: can only be `Forbid`"),
        (db(json!({"envFrom": [{"name": "x"}]})), "db.envFrom[0]: must have either"),
        (db(json!({"dependsOn": [{"name": "api"}]})), "is part of a cycle"),
        (json!({"deploymentTechnology": "argocd"}), "api.valuesFrom: needs a HelmRelease"),
    ] {
        let error = read(json!({}), &profile(edit), "").err().expect(text).to_string();
        assert!(error.contains(text), "{error}");
    }
}

#[test]
fn what_older_profiles_have_at_these_keys_stays_valid() {
    let api = json!({"enabled": true, "valuesFrom": [{"kind": "Secret", "name": "own"}]});
    for modules in [json!(["a"]), json!({"a": "text"})] {
        let profile = json!({"components": {"modules": modules, "services": {"api": api}}});
        let blueprint = read(json!({}), &profile.to_string(), "").unwrap();
        let [warning] = blueprint.warnings() else { panic!("{:?}", blueprint.warnings()) };
        assert!(warning.to_string().contains("overlay.HelmRelease.spec.valuesFrom"), "{warning}");
    }
}
