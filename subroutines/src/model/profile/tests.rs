use std::sync::Arc;

use platform_mesh_api::PlatformMeshSpec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::generators::any_value;
use crate::base::{merge, yaml};
use crate::model::render::{Rendered, Resolutions, render};
use crate::object::{Key, Live};
use crate::settings::Settings;

pub(crate) fn read(
    spec: Value,
    profile: &str,
    ocm_configuration: &str,
) -> Result<Blueprint, Invalid> {
    let spec: PlatformMeshSpec = serde_json::from_value(spec).unwrap();
    Blueprint::new(Input {
        namespace: "home",
        spec: &spec,
        profile,
        ocm_configuration,
        settings: &Settings::default(),
    })
}

pub(crate) fn blueprint(profile: &str) -> Blueprint {
    read(json!({}), profile, "").unwrap()
}

/// Every Resource of the blueprint with this status.
pub(crate) fn answered(blueprint: &Blueprint, status: impl Fn(&str) -> Value) -> Resolutions {
    let live = blueprint.resources().map(|resource| {
        let mut value = resource.value();
        value["status"] = status(resource.target().key.name());
        Arc::new(Live::from_value(&value).unwrap())
    });
    Resolutions::new(blueprint, &live.collect::<Vec<_>>())
}

pub(crate) fn at_version(version: &str) -> Value {
    json!({"resource": {"version": version, "access": {"imageReference": "host:5000/charts/app"}}})
}

pub(crate) fn rendered(blueprint: &Blueprint) -> Rendered {
    render(blueprint, &answered(blueprint, |_| at_version("1.0.0")), None)
}

pub(super) fn object(blueprint: &Blueprint, kind: &str, name: &str) -> Value {
    let content = rendered(blueprint).content;
    let mut all = content.objects().chain(blueprint.resources()).map(|object| object.value());
    all.find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
}

pub(super) fn services(text: &str) -> String {
    format!(
        "components:\n  services:\n{}",
        text.lines().map(|line| format!("    {line}\n")).collect::<String>()
    )
}

#[test]
fn layers_merge_from_the_ocm_configuration_up_to_the_spec() {
    let lowest =
        "a: {enabled: true, values: {one: low, two: low, list: [1, 2], raw: '{{ .port }}'}}";
    let profile = services("a: {values: {two: mid, three: mid, gone: {x: 1}}}");
    let spec = json!({"values": {"a": {"values": {"three": "{{ .Values.port }}", "list": [3], "gone": null}}}});
    assert_eq!(
        object(&read(spec, &profile, lowest).unwrap(), "HelmRelease", "a")["spec"]["values"],
        json!({"one": "low", "two": "mid", "three": "8443", "list": [3], "gone": null, "raw": "{{ .port }}"})
    );
}

#[test]
fn each_layer_has_its_own_variables() {
    let profile = r#"
infra:
  deploymentNamespace: flux
  traefik:
    {enabled: true, name: t, interval: 1m, targetNamespace: x, ocmResourceName: chart, values:
      {ns: "{{ .releaseNamespace }} {{ .helmReleaseNamespace }} {{ .traefik.name }}", odd: "{{ .port"}}
components:
  port: 1
  realm: "{{ .protocol }}"
  services:
    a:
      enabled: true
      values:
        "{{ .baseDomain }}": "{{ .baseDomainPort }} {{ .baseDomainWithPort }} {{ .port }} {{ .realm }}"
        proxy: "{{ .internalFrontProxyUrl }}"
        helm: "{{ .Release.Name }}"
"#;
    let blueprint =
        read(json!({"exposure": {"baseDomain": "d", "port": 80}}), profile, "").unwrap();
    let infra = &object(&blueprint, "HelmRelease", "t")["spec"]["values"];
    assert_eq!((&infra["ns"], &infra["odd"]), (&json!("home flux t"), &json!("{{ .port")));
    assert_eq!(
        object(&blueprint, "HelmRelease", "a")["spec"]["values"],
        json!({
            "d": "d d:80 80 {{ .protocol }}",
            "proxy": "https://frontproxy-front-proxy.platform-mesh-system:8443",
            "helm": "{{ .Release.Name }}",
        })
    );
    let warned: Vec<_> = blueprint
        .warnings()
        .iter()
        .map(|warning| (warning.path.to_string(), warning.line))
        .collect();
    assert_eq!(warned, [("infra.traefik.values.odd".into(), Some(6))]);
}

#[test]
fn each_mistake_is_named_by_its_key() {
    let long = "x".repeat(54);
    for (profile, expected) in [
        (
            services("A_b: {enabled: true}"),
            "line 3: components.services.A_b: the service's name must be",
        ),
        (services(&format!("{long}: {{enabled: true}}")), "at most 53"),
        (services("a: [enabled]"), "components.services.a: must be a map, not a list"),
        (
            services("a: {enabled: true, targetNamespace: A}"),
            "a.targetNamespace: must be a namespace name",
        ),
        (services("a: {enabled: true, dependsOn: [b]}"), "a.dependsOn[0]: must be a map, not text"),
        (
            services("a: {enabled: true, install: {remediation: {retries: often}}}"),
            "retries: must be a whole number",
        ),
        (
            services("a: {enabled: true, imageResources: [{labels: {for: a/b}}]}"),
            "labels.for: must be a label value",
        ),
        (
            services(
                "a: {enabled: true, imageResources: [{annotations: {artifact: image, path: a..b}}]}",
            ),
            "`path`",
        ),
        (
            services("a: {enabled: true, imageResources: [{}, {}]}"),
            "imageResources[1]: makes Resource home/a-image, as",
        ),
        (
            services(
                "a: {enabled: true, dependsOn: [{name: b}]}\nb: {enabled: true, dependsOn: [{name: a}]}",
            ),
            "a.dependsOn: is part of a cycle: a -> b -> a",
        ),
        (
            services("t: {enabled: true}")
                + "infra: {traefik: {enabled: true, name: t, interval: 1m, targetNamespace: x, ocmResourceName: c}}",
            "components.services.t: makes the release home/t, as infra.traefik does",
        ),
        (
            "infra: {certManager: {enabled: true, name: c}}".into(),
            "infra.certManager.interval: is required",
        ),
        ("components: {timeout: 5 minutes}".into(), "components.timeout: must be a duration"),
        ("- a list".into(), "must be a YAML map"),
        (
            format!(
                "components: {{x: &t '{{{{ printf \"%900000s\" \"\" }}}}', l: [{}]}}",
                "*t,".repeat(2000)
            ),
            "all templates together",
        ),
        (
            format!("components: {{ocm: {{referencePath: [{}]}}}}", "{name: a},".repeat(33)),
            "at most 32 steps",
        ),
        (format!("a: {}", "x".repeat(1 << 20)), "larger than 1 MiB"),
    ] {
        let message = read(json!({}), &profile, "")
            .err()
            .map(|invalid| invalid.to_string())
            .unwrap_or_default();
        assert!(message.contains(expected), "{:.200}\ngave: {message}", profile);
    }
    let spec = json!({"values": {"services": {"a": {"values": 1}}}});
    let invalid = read(spec, &services("a: {enabled: true}"), "").err().unwrap();
    assert_eq!(invalid.to_string(), "spec.values.services.a.values: must be a map, not a number");
}

#[test]
fn absent_sections_and_null_entries_are_empty() {
    for profile in
        ["{}", "infra:\ncomponents:", "infra: {traefik: }\ncomponents: {services: {a: }}"]
    {
        assert_eq!(blueprint(profile).resources().count(), 0, "{profile}");
    }
}

#[test]
fn what_the_go_operator_skips_is_no_error() {
    let profile =
        services("a: {enabled: true, values: [], dependsOn: {}, imageResources: false, ocm: ''}")
            + "---\nmore: 1";
    let blueprint = read(json!({"values": {"baseDomain": "x"}}), &profile, "").unwrap();
    let warnings: Vec<_> = blueprint.warnings().iter().map(ToString::to_string).collect();
    assert_eq!(
        warnings,
        [
            "profile.yaml: only the first YAML document is read; remove the later `---`",
            "spec.values.baseDomain: is not a service, and is ignored; a Helm value goes at spec.values.<service>.values"
        ]
    );
}

#[test]
fn zero_is_a_value_and_waves_follow_the_services() {
    let flux = blueprint(&services("a: {enabled: true, upgrade: {remediation: {retries: 0}}}"));
    assert_eq!(object(&flux, "HelmRelease", "a")["spec"]["upgrade"]["remediation"]["retries"], 0);

    let argo = blueprint(
        &(services(
            "zero: {enabled: true, syncWave: 0}\nfive: {enabled: true, syncWave: '5'}\noff: {syncWave: 9}\n\
         b: {enabled: true, dependsOn: [{name: five}, {name: 'false'}, {name: unknown}]}\n\
         a: {enabled: true, dependsOn: [{name: b}, {name: zero}]}\nfree: {enabled: true}",
        ) + "  deploymentTechnology: ArgoCD"),
    );
    let wave = |name| {
        object(&argo, "Application", name)["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].take()
    };
    assert_eq!(["zero", "five", "b", "a", "free"].map(wave), ["0", "5", "6", "7", "1"]);
    let source = &object(&argo, "Application", "a")["spec"]["source"];
    assert_eq!(
        source,
        &json!({"repoURL": "host:5000/charts", "chart": "app", "targetRevision": "1.0.0"})
    );
}

#[test]
fn the_project_allows_every_namespace_that_an_application_uses() {
    let profile = "
infra:
  deploymentTechnology: argocd
  prometheusOperatorCRDs: {enabled: true, name: p, targetNamespace: metrics, ocmResourceName: c, ocmComponentName: p}
components: {deploymentTechnology: argocd, deploymentNamespace: apps, services: {a: {enabled: true}}}";
    let project = &object(&blueprint(profile), "AppProject", "platform-mesh-runtime")["spec"];
    let namespaces: Vec<_> =
        project["destinations"].as_array().unwrap().iter().map(|d| &d["namespace"]).collect();
    assert_eq!(namespaces, ["home", "kube-system", "etcd-druid-system", "metrics"]);
    assert_eq!(project["sourceNamespaces"], json!(["home", "apps"]));
}

#[test]
fn an_image_follows_its_release_into_another_section_and_namespace() {
    let profile = "
infra:
  deploymentNamespace: flux
  certManager: {enabled: true, name: certs, interval: 1m, targetNamespace: x, ocmResourceName: chart}
components:
  services:
    a: {enabled: true, imageResources: [{annotations: {artifact: image, repo: oci, for: certs, path: x.tag}}]}";
    let release = object(&blueprint(profile), "HelmRelease", "certs");
    assert_eq!(release["metadata"]["namespace"], "flux");
    for path in ["/x/tag", "/image/tag", "/webhook/image/tag"] {
        assert_eq!(release["spec"]["values"].pointer(path), Some(&json!("1.0.0")), "{path}");
    }
}

#[test]
fn a_status_that_lacks_a_field_is_named_and_holds_only_its_component() {
    let blueprint = blueprint(&services("a: {enabled: true, helmRepo: true}\nb: {enabled: true}"));
    let resolutions = answered(&blueprint, |_| at_version("1+build"));
    let unresolved: Vec<_> = resolutions.unresolved().map(|(key, why)| (key.name(), why)).collect();
    assert_eq!(
        unresolved,
        [("a-chart", Some("the Resource's status lacks resource.access.helmRepository"))]
    );
    let content = render(&blueprint, &resolutions, None).content;
    let versions: Vec<_> =
        content.components.iter().map(|(key, c)| (key.name(), &*c.version)).collect();
    assert_eq!(versions, [("b", "1_build")]);
}

#[test]
fn a_chain_of_dependencies_as_long_as_the_platform_is_no_problem() {
    let link = |n: usize| format!("s{n}: {{enabled: true, dependsOn: [{{name: s{}}}]}}\n", n + 1);
    assert_eq!(
        blueprint(&services(&(0..3000).map(link).collect::<String>())).resources().count(),
        3000
    );
}

fn any_entry() -> impl Strategy<Value = Value> {
    let key = "enabled|name|values|dependsOn|imageResources|chartResources|ocm|referencePath|kustomization\
               |syncWave|syncOptions|postRenderers|install|gitRepo|chart|overlay|templates|ignoreDifferences";
    prop::collection::vec((key, any_value()), 0..4).prop_map(|fields| {
        [("enabled".to_owned(), json!(true))].into_iter().chain(fields).collect()
    })
}

proptest! {
    #[test]
    fn merging_is_idempotent_and_the_higher_layer_wins(lower in any_value(), higher in any_value()) {
        let mut once = lower;
        merge(&mut once, higher.clone());
        let mut twice = once.clone();
        merge(&mut twice, higher.clone());
        prop_assert_eq!(&twice, &once);
        let mut reversed = higher;
        merge(&mut reversed, once.clone());
        prop_assert_eq!(reversed, once);
    }

    #[test]
    fn any_profile_is_rendered_or_refused(
        service in any_entry(),
        infra in any_entry(),
        values in any_value(),
        technology in "fluxcd|argocd",
    ) {
        let profile = json!({
            "infra": if service.get("name").is_some() { json!({"gatewayApi": infra}) } else { json!({}) },
            "components": {"deploymentTechnology": technology, "services": {"a": service}},
        });
        let spec = json!({"values": values.is_object().then_some(values)});
        match read(spec, &yaml::to_string(&profile), "") {
            Ok(blueprint) => {
                let Rendered { content, held } = rendered(&blueprint);
                prop_assert_eq!(content.components.len() + held.len(), blueprint.origins().count());
            }
            Err(Invalid(problems)) => prop_assert!(problems.iter().all(|problem| !problem.path.0.is_empty())),
        }
    }
}

#[test]
fn a_dependency_is_found_in_its_section_and_left_to_flux_only_if_flux_can_wait_for_it() {
    let profile = "
infra:
  deploymentNamespace: flux
  certManager: {enabled: true, name: certs, interval: 1m, targetNamespace: x, ocmResourceName: c}
  traefik: {enabled: false, name: proxy}
  gatewayApi: {enabled: true, name: crds, ocmResourceName: c, kustomization: {interval: 1m}}
components:
  services:
    a: {enabled: true, dependsOn: [{name: certs}, {name: crds}, {name: proxy}, {name: yours}]}
    b: {enabled: true, dependsOn: [{name: crds}]}";
    let blueprint = blueprint(profile);
    assert_eq!(
        object(&blueprint, "HelmRelease", "a")["spec"]["dependsOn"],
        json!([{"name": "certs", "namespace": "flux"}, {"name": "yours"}])
    );
    assert_eq!(object(&blueprint, "HelmRelease", "b")["spec"].get("dependsOn"), None);
    let a = &rendered(&blueprint).content.components[&Key::new("home", "a")];
    assert_eq!(a.install_after, [Key::new("flux", "crds")]);
}

#[test]
fn a_wave_that_contradicts_a_dependency_cannot_make_two_wait_for_each_other() {
    let entries = "early: {enabled: true, syncWave: 1, dependsOn: [{name: late}]}\nlate: {enabled: true, syncWave: 5}";
    let content =
        rendered(&blueprint(&(services(entries) + "  deploymentTechnology: argocd"))).content;
    let waves: Vec<_> = content.components.values().map(|c| c.wave.unwrap().number).collect();
    assert_eq!(waves, [5, 5]);
}

#[test]
fn services_alone_get_a_project_where_argo_cd_runs() {
    let profile = services("a: {enabled: true}")
        + "  deploymentTechnology: argocd\n  argocdNamespace: gitops";
    let project = object(&blueprint(&profile), "AppProject", "platform-mesh-runtime");
    assert_eq!(project["metadata"]["namespace"], "gitops");
}

#[test]
fn argo_cd_has_helms_limit_on_names_unless_there_may_be_no_chart() {
    let is_valid = |keys: &str| {
        let profile = services(&format!("{}: {{enabled: true{keys}}}", "a".repeat(54)));
        read(json!({}), &(profile + "  deploymentTechnology: argocd"), "").is_ok()
    };
    assert_eq!((is_valid(""), is_valid(", gitRepo: true")), (false, true));
}

#[test]
fn the_settings_and_a_removal_policy_are_checked_with_their_keys() {
    let error = |spec, profile| read(spec, profile, "").err().unwrap().to_string();
    let connection = json!({"secret": "s", "namespace": "Acme", "adminAuth": true, "path": "root"});
    let wait = json!({"group": "", "version": "v1", "kind": "Pod", "conditionType": "Ready"});
    for (spec, start) in [
        (
            json!({"kcp": {"extraProviderConnections": [connection]}}),
            "spec.kcp.extraProviderConnections[0]: namespace must be",
        ),
        (
            json!({"wait": {"resourceTypes": [wait]}}),
            "spec.wait.resourceTypes[0]: conditionType and",
        ),
        (
            json!({"exposure": {"baseDomain": "https://a/"}}),
            "spec.exposure.baseDomain: must be a host name",
        ),
        (json!({"exposure": {"port": 70000}}), "spec.exposure.port: must be between"),
    ] {
        let found = error(spec, "components: {}");
        assert!(found.starts_with(start), "{found}");
    }
    let misspelt = services("a: {enabled: true, removal: keep}");
    assert!(
        error(json!({}), &misspelt).ends_with("a.removal: must be `Uninstall`, `Keep` or `Forbid`")
    );
}

#[test]
fn what_only_newer_go_operators_have_is_refused_by_its_key() {
    let plain = services("a: {enabled: true}");
    let renamed = services("pm-openfga-operator: {enabled: true}");
    let toggles = json!([{"name": "feature-x"}, {"name": "feature-disable-openfga"}]);
    for (spec, profile, key) in [
        (json!({"services": [{"name": "a", "enabled": true}]}), &plain, "spec.services"),
        (json!({"authentication": {"oidc": {"issuer": "i"}}}), &plain, "spec.authentication"),
        (json!({"featureToggles": toggles}), &plain, "spec.featureToggles[1]"),
        (json!({"exposure": {"traefikClusterIP": "soon"}}), &plain, "exposure.traefikClusterIP"),
        (json!({}), &renamed, "spec.kcp.providerConnections"),
    ] {
        let refusal = read(spec, profile, "").err().expect(key).to_string();
        assert!(refusal.contains(key), "{refusal}");
    }
    let listed = json!([{"secret": "s", "path": "root", "adminAuth": true}]);
    let spec = json!({"services": [], "kcp": {"providerConnections": listed}});
    assert!(read(spec, &renamed, "").is_ok());
    for (secret, is_enough) in [("s", false), ("pm-openfga-operator-kubeconfig", true)] {
        let extra = json!([{"secret": secret, "path": "root", "adminAuth": true}]);
        let spec = json!({"kcp": {"extraProviderConnections": extra}});
        assert_eq!(read(spec, &renamed, "").is_ok(), is_enough, "{secret}");
    }
}

#[test]
fn the_specs_traefik_address_wins() {
    let profile = services("a: {enabled: true, values: {ip: '{{ .traefikClusterIP }}'}}")
        + "  traefikClusterIP: 10.0.0.1\n";
    for (spec, ip) in [
        (json!({}), "10.0.0.1"),
        (json!({"exposure": {"traefikClusterIP": "10.0.0.2"}}), "10.0.0.2"),
    ] {
        let blueprint = read(spec, &profile, "").unwrap();
        assert_eq!(object(&blueprint, "HelmRelease", "a")["spec"]["values"]["ip"], ip);
    }
}
