use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::or_empty;

/// Objects that must be ready, besides the platform's own releases.
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    /// The objects to wait for, on the cluster that runs Flux or Argo CD.
    pub resource_types: Vec<WaitTarget>,
}

/// One object, or all that match a selector, and the condition that they must have.
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitTarget {
    /// The objects' API group, which is empty for the core group.
    pub group: String,
    /// The objects' API version.
    pub version: String,
    /// The objects' kind.
    pub kind: String,
    /// The name of one object, which must exist. When `name` is set, the selectors are ignored.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The objects' namespace. Without `namespace`, the selectors match in every namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Labels that the objects have. When nothing matches, the wait is over.
    #[serde(
        default,
        deserialize_with = "crate::fields::or_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements on the labels.
    pub match_expressions: Vec<LabelSelectorRequirement>,
    /// The condition's type, such as `Ready`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub condition_type: String,
    /// The status that the condition must have, such as `"True"`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub condition_status: String,
}
