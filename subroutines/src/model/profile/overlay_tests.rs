use serde_json::json;

use super::tests::{blueprint, object, read, rendered, services};
use crate::object::Key;

#[test]
fn the_sections_overlay_goes_first_and_null_removes_a_field() {
    let profile = services(
        "a: {enabled: true, overlay: {HelmRelease: {spec: {install: {crds: Skip}, maxHistory: 2}}}}\n\
         b: {enabled: true}",
    ) + "  overlay: {HelmRelease: {metadata: {labels: {tier: 1}}, spec: {install: null, maxHistory: 1}}}";
    let spec = json!({"values": {"a": {"overlay": {"HelmRelease": {"spec": {"timeout": null}}}}}});
    let blueprint = read(spec, &profile, "").unwrap();
    let [a, b] = ["a", "b"].map(|name| object(&blueprint, "HelmRelease", name));
    assert_eq!(
        (&a["spec"]["install"], &a["spec"]["maxHistory"]),
        (&json!({"crds": "Skip"}), &json!(2))
    );
    assert_eq!((b["spec"].get("install"), &b["spec"]["maxHistory"]), (None, &json!(1)));
    assert_eq!((a["spec"].get("timeout"), &b["spec"]["timeout"]), (None, &json!("15m")));
    assert_eq!(
        a["metadata"]["labels"],
        json!({"core.platform-mesh.io/operator-created": "true", "tier": "1"})
    );
}

#[test]
fn an_overlay_sets_no_name_no_values_and_no_version() {
    for (overlay, key) in [
        ("HelmRelease: {metadata: {name: x}}", "metadata.name: cannot be set"),
        ("HelmRelease: {kind: Pod}", "kind: is not allowed here"),
        ("HelmRelease: {spec: {values: {a: 1}}}", "spec.values: cannot be set by an overlay; use"),
        ("HelmRelease: {spec: {values: null}}", "spec.values: cannot be set"),
        ("HelmRelease: {spec: {chart: null}}", "spec.chart: cannot be set"),
        ("HelmRelease: {spec: {chart: {spec: {version: 1}}}}", "spec.version: cannot be set"),
        ("HelmRelease: {spec: {chartRef: {name: x}}}", "spec.chartRef: cannot be set"),
        ("HelmRelease: {spec: {dependsOn: [a]}}", "must be a list of {name, namespace}"),
        ("HelmRelease: {spec: {dependsOn: [{name: a}]}}", "is part of a cycle"),
        ("HelmRelease: {spec: text}", "spec: must be a map"),
        ("OCIRepository: {spec: {ref: {semver: '*'}}}", "spec.ref: cannot be set"),
        ("Application: {spec: {source: {targetRevision: x}}}", "targetRevision: cannot be set"),
        ("Application: {spec: {source: {helm: {values: x}}}}", "helm.values: cannot be set"),
        ("Application: {spec: {source: {helm: {parameters: []}}}}", "parameters: cannot be set"),
        ("Resource: {metadata: {labels: {core.platform-mesh.io/x: a}}}", "belong to the operator"),
        ("Deployment: {}", "Deployment: is no kind that is written"),
    ] {
        let profile = services(&format!("a: {{enabled: true, overlay: {{{overlay}}}}}"));
        let error =
            read(json!({}), &profile, "").err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(key), "{overlay}: {error}");
    }
}

#[test]
fn the_operator_knows_what_an_overlay_says_of_order_and_suspension() {
    let blueprint = blueprint(&services(
        "a: {enabled: true, overlay: {HelmRelease: {spec: {suspend: true, dependsOn: [{name: b, readyExpr: x}]}}}}\n\
         b: {enabled: true}",
    ));
    let a = &rendered(&blueprint).content.components[&Key::new("home", "a")];
    assert_eq!((a.suspended, &a.depends_on[..]), (true, &[Key::new("home", "b")][..]));
    assert_eq!(object(&blueprint, "HelmRelease", "a")["spec"]["dependsOn"][0]["readyExpr"], "x");
}

#[test]
fn a_service_may_be_named_overlay() {
    let blueprint = read(json!({"values": {"overlay": {"enabled": true}}}), "{}", "").unwrap();
    assert_eq!(blueprint.origins().count(), 1);
}

#[test]
fn an_ordinary_slip_gets_a_warning_with_its_remedy() {
    for (keys, warning) in [
        ("overlay: {HelmRelease: {spec: {upgrade: {crd: Create}}}}", "did you mean `crds`?"),
        ("overlay: {HelmRelease: {spec: {secretRef: {name: a}}}}", "set it on HelmRepository?"),
        ("overlay: {HelmRelease: {spec: {valuesFrom: {name: a}}}}", "must be a list"),
        ("overlay: {HelmRelease: {spec: {interval: null}}}", "cannot be removed"),
        (
            "imageResources: [{annotations: {artifact: image, repo: oci, pth: a}}]",
            "did you mean `path`?",
        ),
        ("templates: 'false'", "remove the quotes"),
    ] {
        let blueprint = blueprint(&services(&format!("a: {{enabled: true, {keys}}}")));
        let warnings = Vec::from_iter(blueprint.warnings().iter().map(|w| &*w.message));
        assert!(warnings.concat().contains(warning), "{keys}: {warnings:?}");
    }
}
