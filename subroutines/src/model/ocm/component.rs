//! An OCM Component: the object in which a user chooses a version.

use semver::Version;
use serde_json::Value;

use crate::object::Live;

const GIT_TOOLS: [&str; 3] = ["kustomize-controller", "helm-controller", "argocd-controller"];

/// OCM's progress with a Component.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OcmComponent {
    pub generation: i64,
    /// The version that OCM has last resolved.
    pub version: Option<String>,
    /// Whether `version` answers the current spec. OCM updates `observedGeneration` only on success.
    pub is_resolved: bool,
    /// Flux or Argo CD applies the Component, and both apply the objects of a commit one after the other.
    pub is_from_git: bool,
}

impl OcmComponent {
    pub fn of(live: &Live) -> Self {
        let read = || {
            let status = live.decode::<Value>().unwrap_or_default()["status"].take();
            Self {
                generation: live.generation,
                version: status["component"]["version"].as_str().map(str::to_owned),
                is_resolved: status["observedGeneration"]
                    .as_i64()
                    .is_none_or(|observed| observed == live.generation),
                is_from_git: live
                    .managers
                    .iter()
                    .any(|manager| GIT_TOOLS.contains(&manager.as_str())),
            }
        };
        Self::clone(&live.memo(read))
    }
}

/// The version that an OCM Component object has resolved.
pub fn platform_version(component: &Live) -> Option<String> {
    OcmComponent::of(component).version
}

/// Why OCM would not take the `current` Component to the version that it has `tried` for the `asked` one.
pub fn refuses_downgrade(asked: &Value, current: &Value, tried: &Live) -> Option<String> {
    let (from, to) =
        (current["status"]["component"]["version"].as_str()?, platform_version(tried)?);
    let [old, new] = [from, &to].map(|text| Version::parse(text.trim_start_matches('v')).ok());
    (new?.cmp_precedence(&old?).is_lt() && asked["spec"]["downgradePolicy"] != "Allow")
        .then(|| format!("OCM goes back from {from} to {to} only with `downgradePolicy: Allow`"))
}
