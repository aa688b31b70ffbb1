use std::collections::BTreeMap;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::{free_form, or_empty};
use crate::{APPROVE_PLAN_ANNOTATION, Kcp, Pin, PlatformMeshStatus, Rollout, Wait};

/// The desired platform: a profile, and what this installation changes in it.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(CustomResource, Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.platform-mesh.io",
    version = "v1alpha1",
    kind = "PlatformMesh",
    plural = "platformmeshes",
    namespaced,
    status = "PlatformMeshStatus",
    doc = "A platform, delivered through Flux or Argo CD and served by kcp.",
    printcolumn = r#"{"name":"KCP","type":"string","jsonPath":".status.conditions[?(@.type=='KcpsetupSubroutine')].status"}"#,
    printcolumn = r#"{"name":"KCP_REASON","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='KcpsetupSubroutine')].reason"}"#,
    printcolumn = r#"{"name":"SECRET","type":"string","jsonPath":".status.conditions[?(@.type=='ProvidersecretSubroutine')].status"}"#,
    printcolumn = r#"{"name":"SECRET_REASON","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='ProvidersecretSubroutine')].reason"}"#,
    printcolumn = r#"{"name":"DEPLOYMENT","type":"string","jsonPath":".status.conditions[?(@.type=='DeploymentSubroutine')].status"}"#,
    printcolumn = r#"{"name":"DEPLOYMENT_REASON","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='DeploymentSubroutine')].reason"}"#,
    printcolumn = r#"{"name":"WAIT","type":"string","jsonPath":".status.conditions[?(@.type=='WaitSubroutine')].status"}"#,
    printcolumn = r#"{"name":"WAIT_REASON","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='WaitSubroutine')].reason"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".status.revision"}"#,
    printcolumn = r#"{"name":"Plan","type":"string","jsonPath":".status.plan.id"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Components","type":"string","jsonPath":".status.readyComponents"}"#,
    printcolumn = r#"{"name":"Rollout","type":"string","priority":1,"jsonPath":".status.rollout.phase"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type=='Ready')].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PlatformMeshSpec {
    /// The address under which users reach the platform. The profile's templates read this address.
    pub exposure: Option<Exposure>,
    /// The ConfigMap whose key `profile.yaml` is the profile. Default: `<name>-profile`.
    pub profile_config_map: Option<ProfileRef>,
    /// The OCM settings that replace `ocm` in both sections of the profile.
    pub ocm: Option<Ocm>,
    /// The values to merge over the profile's `components.services`. Helm values go at `<service>.values`.
    #[schemars(default, schema_with = "free_form")]
    pub values: Option<Value>,
    /// The values to merge over the profile's `infra`.
    #[schemars(default, schema_with = "free_form")]
    pub infra_values: Option<Value>,
    /// Workspaces, bindings and provider connections in kcp.
    pub kcp: Option<Kcp>,
    /// Optional features that are switched on.
    pub feature_toggles: Vec<FeatureToggle>,
    /// Further objects that must be ready before the platform is Ready.
    pub wait: Option<Wait>,
    /// Whether charts in OCI registries are pulled by the digest that OCM verified, so that pushing a tag
    /// again changes nothing. By default Flux pulls by digest where OCM has a digest. `true` requires a
    /// digest, and also applies to Argo CD. `false` pulls by tag.
    pub pin_chart_digests: Option<bool>,
    /// The versions that replace what OCM resolves, by the name of the Resource. A Resource in another
    /// namespace is written as `namespace/name`.
    #[serde(
        default,
        deserialize_with = "crate::fields::or_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub pins: BTreeMap<String, Pin>,
    /// The platform's version that `pins` lock. While there are pins, the status and the history show this
    /// version in place of the version that OCM offers.
    pub pinned_version: Option<String>,
    /// When true, the operator writes nothing but status and token renewals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// Which changes wait for approval, and the approval itself.
    pub approval: Option<Approval>,
    /// How a new revision reaches the components. Without `rollout`, all components move at once and no
    /// failure halts anything.
    pub rollout: Option<Rollout>,
    /// How many revisions are kept, from 1 to 100. Default: 10.
    pub revision_history_limit: Option<i64>,
    /// The revision to roll back to. That revision stays in force until the field is removed.
    #[schemars(range(min = 1))]
    pub rollback_to: Option<i64>,
    /// What deleting the PlatformMesh does: `Orphan` (default) leaves the platform running,
    /// `Delete` uninstalls it.
    pub deletion_policy: Option<DeletionPolicy>,
    /// This field, with which newer Go operators choose services, is unsupported and makes the input invalid.
    #[schemars(default, schema_with = "free_form")]
    pub services: Option<Value>,
    /// This field, with which newer Go operators set up OIDC, is unsupported and makes the input invalid.
    #[schemars(default, schema_with = "free_form")]
    pub authentication: Option<Value>,
}

impl PlatformMesh {
    /// The plan ids that the field and the annotation approve.
    pub fn approvals(&self) -> impl Iterator<Item = &str> {
        let field = self.spec.approval.as_ref().and_then(|a| a.approve_plan.as_ref());
        let annotation = self.annotations().get(APPROVE_PLAN_ANNOTATION);
        field.into_iter().chain(annotation).map(|id| id.trim()).filter(|id| !id.is_empty())
    }

    /// Whether every plan waits for approval.
    pub fn is_manual(&self) -> bool {
        self.spec.approval.as_ref().and_then(|approval| approval.mode) == Some(ApprovalMode::Manual)
    }

    /// The namespace and name of the profile's ConfigMap.
    pub fn profile_location(&self) -> (String, String) {
        let own_namespace = self.namespace().unwrap_or_default();
        match &self.spec.profile_config_map {
            None => (own_namespace, format!("{}-profile", self.name_any())),
            Some(ProfileRef { name, namespace }) => {
                (given(namespace).map_or(own_namespace, str::to_owned), name.clone())
            }
        }
    }
}

/// The Go operator cannot tell an empty string from an absent one, so neither do we.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// The platform's public address.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    /// The portal's domain. Default: `portal.localhost`.
    pub base_domain: Option<String>,
    /// The port of the public address. Default: 8443.
    pub port: Option<i64>,
    /// The URL scheme. Default: `https`.
    pub protocol: Option<String>,
    /// The template variable `traefikClusterIP`. Default: `--gateway-service-cluster-ip`.
    #[serde(rename = "traefikClusterIP")]
    pub traefik_cluster_ip: Option<String>,
}

impl Exposure {
    /// The domain, or its default.
    pub fn base_domain(&self) -> &str {
        given(&self.base_domain).unwrap_or("portal.localhost")
    }

    /// The port, or its default.
    pub fn port(&self) -> i64 {
        self.port.filter(|port| *port != 0).unwrap_or(8443)
    }

    /// The scheme, or its default.
    pub fn protocol(&self) -> &str {
        given(&self.protocol).unwrap_or("https")
    }

    /// The address of Traefik's Service, if one is given.
    pub fn traefik_cluster_ip(&self) -> Option<&str> {
        given(&self.traefik_cluster_ip)
    }

    /// `<domain>:<port>`, or the domain alone if the port is one of `implied_ports`.
    pub fn authority(&self, implied_ports: &[i64]) -> String {
        if implied_ports.contains(&self.port()) {
            self.base_domain().to_owned()
        } else {
            format!("{}:{}", self.base_domain(), self.port())
        }
    }
}

/// Where the profile is.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProfileRef {
    /// The ConfigMap's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The ConfigMap's namespace. Default: the PlatformMesh's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// Where OCM looks for charts and images.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ocm {
    /// The OCM Repository object.
    pub repo: Option<OcmName>,
    /// The OCM Component object.
    pub component: Option<OcmName>,
    /// The references to follow from `component`, before each service's own references.
    pub reference_path: Vec<PathStep>,
}

/// An OCM object in the PlatformMesh's namespace.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OcmName {
    /// The object's name.
    #[serde(default = "default_ocm_name")]
    pub name: String,
}

fn default_ocm_name() -> String {
    "platform-mesh".to_owned()
}

/// One step along OCM component references.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PathStep {
    /// The reference's name.
    pub name: String,
}

/// A feature that is switched on.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FeatureToggle {
    /// The feature, such as `feature-enable-getting-started`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The parameters are accepted and ignored.
    #[serde(
        default,
        deserialize_with = "crate::fields::or_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub parameters: BTreeMap<String, String>,
}

/// Which changes wait for approval.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// `Automatic` (default) needs approval only for reinstalls, moves, removals and revocations; `Manual`
    /// needs approval for every change.
    pub mode: Option<ApprovalMode>,
    /// The id of the plan to apply, as `status.plan.id` or the `plan` command gives it.
    pub approve_plan: Option<String>,
    /// When true, up to 3 reinstalls, moves, removals and revocations need no approval in Automatic mode.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_prune: bool,
}

/// Whether ordinary changes wait for approval.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum ApprovalMode {
    /// Updates apply at once; reinstalls, moves, removals and revocations wait.
    Automatic,
    /// Every change waits.
    Manual,
}

/// What deleting the PlatformMesh or the Module does.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// The releases of the PlatformMesh, or the resources of the Module, stay.
    Orphan,
    /// The releases are uninstalled, or the resources are destroyed, dependants first.
    Delete,
}
