//! Features that newer releases of the Go operator have, and this operator lacks. Ignoring such a
//! feature would harm a platform that uses it.

use platform_mesh_api::PlatformMeshSpec;
use serde_json::Value;

use crate::base::{Path, Step, is_on};
use crate::object::{DesiredObject, Live};

/// Toggles that take a service out of the platform, and out of kcp's content.
const TOGGLES: [&str; 2] = ["feature-disable-keycloak", "feature-disable-openfga"];

/// Services that read kubeconfigs of other names than the default names.
const RENAMED_SERVICES: [&str; 3] =
    ["pm-openfga-operator", "pm-openfga-authz-webhook", "pm-keycloak-operator"];

const SIGNING_SECRET: &str = "ocm-signing-public-cert";

/// The keys of the spec that are refused, each with what to do instead.
pub(crate) fn unsupported_keys(spec: &PlatformMeshSpec) -> Vec<(Path, String)> {
    let fields = [
        ("services", &spec.services, "set `enabled` of each service in spec.values"),
        (
            "authentication",
            &spec.authentication,
            "give the services their OIDC settings in spec.values",
        ),
    ];
    let set = fields.into_iter().filter(|(_, value, _)| value.as_ref().is_some_and(is_on));
    let fields = set.map(|(field, _, remedy)| {
        (Path::of(["spec", field]), format!("is not supported; {remedy}, and remove this key"))
    });
    let toggles = spec.feature_toggles.iter().enumerate();
    let toggles = toggles.filter(|(_, toggle)| TOGGLES.contains(&&*toggle.name));
    let toggles = toggles.map(|(index, toggle)| {
        let why = format!(
            "{} is not supported; disable the service in spec.values, leave its objects out of \
             the kcp manifests, and remove the toggle",
            toggle.name
        );
        (Path::of(["spec", "featureToggles"]).join(&[Step::Index(index)]), why)
    });
    fields.chain(toggles).collect()
}

/// Whether a service would get no kubeconfig, or no new token, from the default connections.
pub(crate) fn is_renamed_service(name: &str) -> bool {
    RENAMED_SERVICES.contains(&name)
}

/// `desired` with the signing certificate that the live Resource has among its `ocmConfig`, if
/// there is such an entry. Without the certificate OCM could no longer verify the component.
pub(crate) fn keep_signing_config(desired: &DesiredObject, live: &Live) -> Option<DesiredObject> {
    struct SigningEntry(Option<Value>);
    let is_signing = |entry: &&Value| entry["kind"] == "Secret" && entry["name"] == SIGNING_SECRET;
    let found = live.memo(|| {
        let resource: Value = live.decode().unwrap_or_default();
        let entries = resource["spec"]["ocmConfig"].as_array();
        SigningEntry(entries.and_then(|entries| entries.iter().find(is_signing)).cloned())
    });
    let entry = found.0.clone()?;
    let mut entries = desired.value()["spec"]["ocmConfig"].as_array()?.clone();
    if entries.iter().any(|entry| is_signing(&entry)) {
        return None;
    }
    entries.push(entry);
    Some(desired.with_field("/spec", "ocmConfig", Some(entries.into())))
}
