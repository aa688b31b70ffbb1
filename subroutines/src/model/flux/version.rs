//! Which Flux is installed, as the schema of its HelmRelease tells.

use serde_json::Value;

use crate::object::schema_lacks;

/// The versions of Flux that differ in the safeguards that they have. A later version has more.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum FluxVersion {
    /// Without `install.disableTakeOwnership`.
    Before2_5,
    /// Without the strategy `RetryOnFailure`.
    Before2_7,
    /// Without `upgrade.chartNameChangeStrategy`.
    Before2_9,
    #[default]
    Current,
}

impl FluxVersion {
    pub fn of(helm_release_schema: &Value) -> Self {
        let lacks = |field: &[&str]| schema_lacks(helm_release_schema, field);
        if lacks(&["spec", "install", "disableTakeOwnership"]) {
            Self::Before2_5
        } else if lacks(&["spec", "install", "strategy"]) {
            Self::Before2_7
        } else if lacks(&["spec", "upgrade", "chartNameChangeStrategy"]) {
            Self::Before2_9
        } else {
            Self::Current
        }
    }

    /// What the status says about an older Flux.
    pub fn warning(self) -> Option<String> {
        let uninstalls = "a new `name` in a chart's Chart.yaml uninstalls its release";
        let (version, effect) = match self {
            Self::Before2_5 => ("2.5", "charts in OCI registries cannot be installed, and "),
            Self::Before2_7 => ("2.7", "a failed install is tried again only after `retry`, and "),
            Self::Before2_9 => ("2.9", ""),
            Self::Current => return None,
        };
        Some(format!(
            "Flux is older than {version}, so {effect}{uninstalls}; upgrade to Flux 2.9 or later"
        ))
    }
}
