//! The state of a HelmRelease's first install.

use std::collections::BTreeMap;

use serde::Deserialize;

/// On a HelmRelease whose first install has failed, until it has run: the generation that failed.
/// The value is 0 if the spec has changed since.
pub(crate) const FAILED_INSTALL: &str = "core.platform-mesh.io/failed-install";

#[derive(Default)]
pub(crate) struct FirstInstall {
    /// Helm has a version of the release that was deployed and passed its tests.
    pub has_run: bool,
    /// Helm has a version that failed, or whose tests failed.
    pub has_failed: bool,
    /// The release has [`FAILED_INSTALL`], and the retry strategy that goes with it.
    pub is_being_retried: bool,
    /// The failure in the status is from before the operator's request to retry, and still counts.
    pub repeats_failure: bool,
}

/// An entry of `status.history`.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HelmVersion {
    pub name: String,
    pub namespace: String,
    pub version: i64,
    pub chart_version: String,
    pub config_digest: String,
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
