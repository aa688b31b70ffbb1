use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A pin replaces what OCM resolves for one Resource. With `version` alone, OCM still supplies the location.
/// With a location too, OCM is not needed.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The chart's version, the commit, or the image's tag.
    pub version: String,
    /// The digest of a chart in an OCI registry, or of an image. The digest that OCM resolves is never kept.
    pub digest: Option<String>,
    /// The location of a chart in an OCI registry, such as `registry.example.com/charts/api`.
    pub oci_repository: Option<String>,
    /// Whether the registry of `ociRepository` is reached without TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    /// The location of a chart in a Helm repository: that repository's URL.
    pub helm_repository: Option<String>,
    /// The chart's name in `helmRepository`.
    pub chart: Option<String>,
    /// The location of a chart or of manifests in git: the repository's URL.
    pub git_repository: Option<String>,
    /// The location of an image, together with `repository`.
    pub registry: Option<String>,
    /// The image's name in `registry`.
    pub repository: Option<String>,
    /// When true, only the image's tag is put into the values. Set `tagOnly` in place of an image's location.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tag_only: bool,
}

/// A Resource that is pinned.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PinStatus {
    /// The pin's key in `spec.pins`.
    pub resource: String,
    /// The component that the Resource belongs to, as `namespace/name`.
    pub component: String,
    /// The version that the Resource is pinned to.
    pub version: String,
    /// The version that OCM offers. The field is empty while OCM has not resolved the Resource.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub offered: String,
}
