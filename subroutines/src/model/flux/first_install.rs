//! The state of a HelmRelease's first install.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::base::clipped;

/// On a HelmRelease whose first install has failed, until it has run: the generation that failed.
/// The value is 0 if the spec has changed since.
pub(crate) const FAILED_INSTALL: &str = "core.platform-mesh.io/failed-install";

const REFUSAL: &str = " exists and cannot be imported into the current release";
const MAX_QUOTE: usize = 300;

#[derive(Default)]
pub(crate) struct FirstInstall {
    /// Helm has a version of the release that was deployed and passed its tests.
    pub has_run: bool,
    /// Helm has a version that failed, or whose tests failed.
    pub has_failed: bool,
    /// The failure in the status is from before the operator's request to retry, and still counts.
    pub repeats_failure: bool,
}

/// An entry of `status.history`.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HelmVersion {
    pub name: String,
    pub namespace: String,
    status: String,
    test_hooks: Option<BTreeMap<String, TestHook>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct TestHook {
    phase: String,
}

impl HelmVersion {
    /// `tests_count` says that the release runs its tests, and does not ignore their failures.
    pub fn has_run(&self, tests_count: bool) -> bool {
        matches!(self.status.as_str(), "deployed" | "superseded")
            && (!tests_count || (self.test_hooks.is_some() && !self.has_failed(tests_count)))
    }

    pub fn has_failed(&self, tests_count: bool) -> bool {
        let mut tests = self.test_hooks.iter().flat_map(BTreeMap::values);
        self.status == "failed" || (tests_count && tests.any(|test| test.phase == "Failed"))
    }
}

/// An existing object that Helm refuses to import into a release.
#[derive(Debug, PartialEq)]
pub(crate) struct RefusedObject {
    /// The object's kind, name and namespace, in Helm's words.
    object: String,
    /// The Helm release that owns the object, if any.
    pub owner: Option<String>,
}

impl RefusedObject {
    /// The object as `Kind/name`.
    pub fn id(&self) -> String {
        let mut parts = self.object.split('"').map(str::trim);
        format!("{}/{}", parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    }

    /// People create a chart's namespace themselves, and Helm leaves its annotations off the CRDs of a
    /// chart's `crds` folder.
    pub fn is_often_made_first(&self) -> bool {
        matches!(self.object.split(' ').next(), Some("Namespace" | "CustomResourceDefinition"))
    }

    /// Reads Helm's error for the release `name`.
    pub(super) fn in_message(message: &str, name: &str) -> Option<Self> {
        let (before, causes) = message.split_once(REFUSAL)?;
        let current = |key: &str| {
            let (_, rest) = causes.split_once(&format!("key \"meta.helm.sh/{key}\" must equal"))?;
            let (_, value) = rest.split_once("current value is \"")?;
            Some(clipped(value.split('"').next()?.to_owned(), MAX_QUOTE))
        };
        // A release of the same name in another namespace is another release.
        let namesake = || current("release-namespace").map(|_| name.to_owned());
        Some(Self {
            object: clipped(before.rsplit(": ").next()?.to_owned(), MAX_QUOTE),
            owner: current("release-name").or_else(namesake),
        })
    }
}

impl fmt::Display for RefusedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Some(owner) => write!(f, "{} belongs to the Helm release {owner}", self.object),
            None => write!(f, "{} exists already", self.object),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(causes: &str) -> String {
        let message = format!(
            "Helm install failed for release data/db with chart db@1.0.0: unable to continue with \
             install: Service \"db\" in namespace \"data\"{REFUSAL}: invalid ownership metadata; {causes}"
        );
        RefusedObject::in_message(&message, "db").unwrap().to_string()
    }

    #[test]
    fn a_refusal_names_the_object_and_its_helm_release() {
        let object = "Service \"db\" in namespace \"data\"";
        let missing = "annotation validation error: missing key \"meta.helm.sh/release-name\": must be set to \"db\"";
        assert_eq!(refusal(missing), format!("{object} exists already"));
        let other = "annotation validation error: key \"meta.helm.sh/release-name\" must equal \"db\": current value is \"old\"";
        assert_eq!(refusal(other), format!("{object} belongs to the Helm release old"));
        let elsewhere =
            "key \"meta.helm.sh/release-namespace\" must equal \"data\": current value is \"x\"";
        assert_eq!(refusal(elsewhere), format!("{object} belongs to the Helm release db"));
        assert_eq!(RefusedObject::in_message("timeout waiting for the condition", "db"), None);
    }
}
