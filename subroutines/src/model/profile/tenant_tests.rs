use serde_json::{Value, json};

use super::tests::{object, rendered};
use super::*;
use crate::model::revision::tests::revision;
use crate::settings::{Settings, Tenancy};

fn tenancy() -> Tenancy {
    Tenancy::trusting(["system".into()], "deployer".into())
}

fn read_in(namespace: &str, spec: &Value, profile: &Value) -> Result<Blueprint, Invalid> {
    let (spec, profile) = (&serde_json::from_value(spec.clone()).unwrap(), &profile.to_string());
    let settings = &Settings {
        render: crate::settings::RenderSettings {
            allow_cross_namespace_resources: true,
            ..Settings::default().render
        },
        tenancy: tenancy(),
        ..Settings::default()
    };
    Blueprint::new(Input { namespace, spec, profile, ocm_configuration: "", settings })
}

/// A profile with the service `a`, whose entry and section have these further keys.
fn profile(mut entry: Value, mut section: Value) -> Value {
    entry["enabled"] = true.into();
    section["services"] = json!({"a": entry});
    json!({"components": section})
}

#[test]
fn each_key_that_reaches_outside_is_named_and_a_trusted_namespace_may_have_it() {
    let none = || json!({});
    let in_spec = |spec| (spec, profile(none(), none()));
    let in_section = |section| (none(), profile(none(), section));
    let in_entry = |entry| (none(), profile(entry, none()));
    let overlay = |kind: &str, spec| json!({"overlay": {kind: {"spec": spec}}});
    let argo = |spec| {
        (none(), profile(overlay("Application", spec), json!({"deploymentTechnology": "argocd"})))
    };
    let wait = |namespace| {
        let entry = json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": namespace, "conditionType": "Available", "conditionStatus": "True"});
        in_spec(json!({"wait": {"resourceTypes": [entry]}}))
    };
    let image = json!({"annotations": {"artifact": "image", "repo": "oci", "for": "other/b"}});
    let infra = json!({"enabled": true, "name": "t", "ocmResourceName": "t", "interval": "1m", "targetNamespace": "other"});
    let module = json!({"enabled": true, "serviceAccountName": "admin"});
    for ((spec, profile), key) in [
        (
            in_spec(json!({"profileConfigMap": {"name": "a", "namespace": "other"}})),
            "spec.profileConfigMap.namespace",
        ),
        (
            in_spec(
                json!({"kcp": {"extraWorkspaces": [{"path": "root:a", "type": {"name": "a", "path": "root"}}]}}),
            ),
            "spec.kcp",
        ),
        (in_spec(json!({"featureToggles": [{"name": "a"}]})), "spec.featureToggles"),
        (in_spec(json!({"pins": {"other/a": {"version": "1"}}})), "spec.pins"),
        (
            in_spec(json!({"values": {"a": {"targetNamespace": "other"}}})),
            "spec.values.a.targetNamespace",
        ),
        (wait(""), "spec.wait.resourceTypes[0].namespace"),
        (wait("other"), "spec.wait.resourceTypes[0].namespace"),
        (in_section(json!({"deploymentNamespace": "other"})), "components.deploymentNamespace"),
        (in_section(json!({"deploymentNamespace": 7})), "components.deploymentNamespace"),
        (in_section(json!({"argocdNamespace": "other"})), "components.argocdNamespace"),
        (
            in_section(overlay("HelmRelease", json!({"serviceAccountName": null}))),
            "components.overlay.HelmRelease.spec.serviceAccountName",
        ),
        (in_entry(json!({"targetNamespace": "{{ print \"other\" }}"})), "a.targetNamespace"),
        (
            in_entry(json!({"dependsOn": [{"name": "b", "namespace": "other"}]})),
            "dependsOn[0].namespace",
        ),
        (in_entry(json!({"imageResources": [image]})), "imageResources[0]"),
        (
            in_entry(overlay("HelmRelease", json!({"serviceAccountName": "admin"}))),
            "spec.serviceAccountName",
        ),
        (
            in_entry(overlay("HelmRelease", json!({"storageNamespace": "other"}))),
            "spec.storageNamespace",
        ),
        (
            in_entry(overlay("HelmRelease", json!({"kubeConfig": {"secretRef": {"name": "a"}}}))),
            "spec.kubeConfig",
        ),
        (in_entry(overlay("OCIRepository", json!({"provider": "aws"}))), "spec.provider"),
        (
            in_entry(overlay(
                "Resource",
                json!({"ocmConfig": [{"name": "a", "namespace": "other"}]}),
            )),
            "ocmConfig[0].namespace",
        ),
        (
            in_section(overlay("Kustomization", json!({"decryption": {"provider": "sops"}}))),
            "spec.decryption",
        ),
        (argo(json!({"project": "default"})), "spec.project"),
        (argo(json!({"destination": {"namespace": "other"}})), "spec.destination.namespace"),
        ((none(), json!({"infra": {"traefik": infra}})), "infra.traefik.targetNamespace"),
        (in_section(json!({"modules": {"db": module}})), "db.serviceAccountName"),
    ] {
        let refusal = read_in("home", &spec, &profile).err().expect(key).to_string();
        assert!(refusal.contains(key) && refusal.contains("a tenant"), "{key}: {refusal}");
        assert_eq!(read_in("system", &spec, &profile).err().map(|e| e.to_string()), None);
    }
}

#[test]
fn a_tenants_releases_get_its_rights_and_its_values_may_say_anything() {
    let entry = json!({"targetNamespace": "home", "values": {"namespace": "other"}});
    let objection = |blueprint: &Blueprint| {
        let stored = revision(1, rendered(blueprint).content);
        tenancy().tenant("home").unwrap().objection_to_revision(&stored, false)
    };
    for (technology, kind, key, value) in [
        ("fluxcd", "HelmRelease", "serviceAccountName", "deployer"),
        ("argocd", "Application", "project", "home"),
    ] {
        let profile = profile(entry.clone(), json!({"deploymentTechnology": technology}));
        let blueprint = read_in("home", &json!({}), &profile).unwrap();
        assert_eq!(object(&blueprint, kind, "a")["spec"][key], value);
        assert_eq!(blueprint.resource_namespaces(), [Some("home")]);
        assert_eq!(objection(&blueprint), None);
        let while_trusted = objection(&tests::blueprint(&profile.to_string())).unwrap();
        assert!(while_trusted.contains(if kind == "Application" { "AppProject" } else { key }));
    }
}
