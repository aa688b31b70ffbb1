//! Refuses each key of a tenant's input that reaches outside its namespace.

use std::collections::BTreeMap;

use platform_mesh_api::{Kcp, ModuleRunner, PlatformMeshSpec};
use serde::Deserialize;
use serde_json::Value;

use super::component::ComponentSpec;
use super::overlay;
use crate::base::{Path, Step};
use crate::model::module::check_runner;
use crate::model::node::Findings;
use crate::model::tenant::check_cluster;
use crate::model::wait;
use crate::object::{Key, Kind};
use crate::settings::Tenant;

/// These checks need no profile, so the controller runs them before it reads the profile.
pub(crate) fn spec_objections(tenant: Tenant<'_>, spec: &PlatformMeshSpec) -> Vec<(Path, String)> {
    let mut found = Vec::new();
    let mut check = |path: Path, checked: Result<(), String>| {
        found.extend(checked.err().map(|why| (path, why)))
    };
    let profile = spec.profile_config_map.as_ref().and_then(|map| map.namespace.as_deref());
    check(
        Path::of(["spec", "profileConfigMap", "namespace"]),
        tenant.check_namespace(profile.unwrap_or_default()),
    );
    let has_kcp = spec.kcp.as_ref().is_some_and(|kcp| *kcp != Kcp::default());
    for (key, is_set) in [("kcp", has_kcp), ("featureToggles", !spec.feature_toggles.is_empty())] {
        check(
            Path::of(["spec", key]),
            if is_set { Err("a tenant has no kcp".into()) } else { Ok(()) },
        );
    }
    for (index, target) in spec.wait.iter().flat_map(|wait| &wait.resource_types).enumerate() {
        let steps = [Step::Index(index), Step::Key("namespace".into())];
        check(
            Path::of(["spec", "wait", "resourceTypes"]).join(&steps),
            wait::check_for(tenant, target),
        );
    }
    for name in spec.pins.keys() {
        let namespace = name.split_once('/').map_or("", |(namespace, _)| namespace);
        check(Path::of(["spec", "pins", name]), tenant.check_namespace(namespace));
    }
    found
}

pub(super) fn check_profile(
    tenant: Tenant<'_>,
    profile: &Value,
    components: &BTreeMap<Key, ComponentSpec>,
    findings: &Findings,
) {
    let check = |path: Path| {
        // A number is read as text, too.
        let value = path.find(profile).filter(|value| !value.is_null());
        let text = value.map(|v| v.as_str().map_or_else(|| v.to_string(), String::from));
        if let Err(why) = tenant.check_namespace(&text.unwrap_or_default()) {
            findings.error(path, why);
        }
    };
    let check_overlay = |holder: &Path| {
        for kind in overlay::kinds() {
            let path = holder.join(&Path::of(["overlay", kind.name()]).0);
            let spec = path.find(profile).map_or(&Value::Null, |object| &object["spec"]);
            for (inner, why) in tenant.objections_to_part(kind, spec) {
                findings.error(path.join(&inner.0), why);
            }
        }
    };
    for section in ["infra", "components"] {
        check(Path::of([section, "deploymentNamespace"]));
        check(Path::of([section, "argocdNamespace"]));
        if let Some(Err(why)) = profile[section]["destinationServer"].as_str().map(check_cluster) {
            findings.error(Path::of([section, "destinationServer"]), why);
        }
        check_overlay(&Path::of([section]));
    }
    for component in components.values() {
        let at = |key: &str| component.origin.join(&[Step::Key(key.into())]);
        check(at("targetNamespace"));
        check_overlay(&component.origin);
        let dependencies = at("dependsOn").find(profile).and_then(Value::as_array);
        for index in 0..dependencies.map_or(0, Vec::len) {
            check(at("dependsOn").join(&[Step::Index(index), Step::Key("namespace".into())]));
        }
        let account = at("serviceAccountName").find(profile).filter(|v| !v.is_null());
        if component.has_release_of(Kind::MODULE)
            && account.is_some_and(|name| name != tenant.service_account)
        {
            findings.error(at("serviceAccountName"), tenant.wrong_identity(Kind::MODULE));
        }
        if component.has_release_of(Kind::MODULE) {
            check(at("deploymentNamespace"));
            let runner =
                at("runner").find(profile).and_then(|it| ModuleRunner::deserialize(it).ok());
            if let Some(Err(why)) = runner.map(|runner| check_runner(&runner, true)) {
                findings.error(at("runner"), why);
            }
        }
        for lookup in &component.lookups {
            let named = lookup.role.as_ref().and_then(|role| role.release().namespace.as_deref());
            if let Err(why) = tenant.check_namespace(named.unwrap_or_default()) {
                findings.error(lookup.origin.clone(), format!("the annotation `for`: {why}"));
            }
        }
    }
}
