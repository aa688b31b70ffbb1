//! The entries of `spec.wait.resourceTypes`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use platform_mesh_api::WaitTarget;

use crate::base::{LABEL_VALUE, METADATA_KEY, NAMESPACE};
use crate::object::Kind;
use crate::settings::Tenant;

/// Each entry has a watch and a cache of its own.
const MAX_ENTRIES: usize = 100;

/// What can be checked of the entry at `index` without asking a cluster about the kind.
pub(crate) fn check(index: usize, target: &WaitTarget) -> Result<(), String> {
    if index >= MAX_ENTRIES {
        return Err(format!("there may be at most {MAX_ENTRIES} entries"));
    }
    if target.kind.is_empty() || target.version.is_empty() {
        return Err("kind and version are required".into());
    }
    if target.condition_type.is_empty() || target.condition_status.is_empty() {
        return Err("conditionType and conditionStatus are required".into());
    }
    if target.group.is_empty() && matches!(target.kind.as_str(), "Secret" | "ConfigMap") {
        return Err(format!("a {} has no conditions, so this could never be met", target.kind));
    }
    match Kind::known(&api_version(target), &target.kind) {
        Some(kind) => namespace(target, kind).map(drop)?,
        None if target.namespace.is_empty() || (NAMESPACE.allows)(&target.namespace) => {}
        None => return Err(invalid_namespace()),
    }
    if target.name.is_empty() { selector(target).map(drop) } else { Ok(()) }
}

/// Without a namespace, an entry would match objects in all namespaces.
pub(crate) fn check_for(tenant: Tenant<'_>, target: &WaitTarget) -> Result<(), String> {
    if let Some(kind) = Kind::known(&api_version(target), &target.kind) {
        check_kind_for_tenant(kind)?;
    }
    if target.namespace.is_empty() {
        return Err(format!("a tenant must name its own namespace, {}", tenant.namespace));
    }
    tenant.check_namespace(&target.namespace)
}

pub(crate) fn check_kind_for_tenant(kind: Kind) -> Result<(), String> {
    if kind.is_namespaced() {
        return Ok(());
    }
    Err(format!("a tenant cannot wait for a {kind}, which has no namespace"))
}

pub(crate) fn api_version(target: &WaitTarget) -> String {
    match target.group.as_str() {
        "" => target.version.clone(),
        group => format!("{group}/{}", target.version),
    }
}

/// Where to look for objects of `kind`. `None` means all namespaces.
pub(crate) fn namespace(target: &WaitTarget, kind: Kind) -> Result<Option<&str>, String> {
    if !kind.is_namespaced() || (target.namespace.is_empty() && target.name.is_empty()) {
        Ok(None)
    } else if (NAMESPACE.allows)(&target.namespace) {
        Ok(Some(&target.namespace))
    } else {
        Err(invalid_namespace())
    }
}

fn invalid_namespace() -> String {
    format!("namespace must be {}", NAMESPACE.expected)
}

pub(crate) fn selector(target: &WaitTarget) -> Result<String, String> {
    let expressions = target.match_expressions.iter();
    let mut keys = target.match_labels.keys().chain(expressions.clone().map(|e| &e.key));
    let mut values =
        target.match_labels.values().chain(expressions.flat_map(|e| e.values.iter().flatten()));
    let is_plain = keys.all(|key| (METADATA_KEY.allows)(key))
        && values.all(|value| (LABEL_VALUE.allows)(value));
    let selector = Selector::try_from(LabelSelector {
        match_labels: Some(target.match_labels.clone()),
        match_expressions: Some(target.match_expressions.clone()),
    });
    match selector {
        Ok(selector) if is_plain => Ok(selector.to_string()),
        _ => Err("the label selector is not valid".into()),
    }
}
