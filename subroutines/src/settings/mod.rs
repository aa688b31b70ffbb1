//! The flags that the model and the controllers read. A field's comment is the flag's help text.

mod controllers;
mod kcp;
mod tenancy;

use std::sync::LazyLock;
use std::time::Duration;

use clap::{Args, Parser};
use platform_mesh_api::DEBUG_LABEL;

use crate::base::duration;
use crate::object::Live;
pub use controllers::{ModuleSettings, ProviderSettings, Switches};
pub use kcp::{KcpPlace, KcpSettings};
pub(crate) use tenancy::Tenant;
pub use tenancy::{ALL_NAMESPACES, SYSTEM_NAMESPACE, Tenancy};

/// The flags that subroutines read.
#[derive(Clone, Debug, Parser, PartialEq)]
pub struct Settings {
    /// Which subroutines run.
    #[command(flatten)]
    pub enabled: Switches,
    /// How long OCM must be quiet before new versions enter a plan
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    pub settle_time: Duration,
    /// Record approvers as verified, because the chart's admission policy checks their names
    #[arg(id = "approval-policy-installed", long)]
    pub are_approvers_verified: bool,
    /// The template variable userClaim of the kcp manifests
    #[arg(long, value_name = "CLAIM", default_value = "email")]
    pub user_claim: String,
    /// What changes the desired objects.
    #[command(flatten)]
    pub render: RenderSettings,
    /// Where kcp is, and what kcp is set up with.
    #[command(flatten, next_help_heading = "kcp")]
    pub kcp: KcpSettings,
    /// The flags of the Provider and ManagedProvider controllers.
    #[command(flatten, next_help_heading = "Providers")]
    pub providers: ProviderSettings,
    /// The flags of the Module controller.
    #[command(flatten, next_help_heading = "Modules")]
    pub modules: ModuleSettings,
    /// The only namespaces that the operator watches. An empty list stands for all namespaces.
    #[arg(skip)]
    pub watched_namespaces: Vec<String>,
    /// Which namespaces are trusted. The default depends on the operator's own namespace.
    #[arg(skip)]
    pub tenancy: Tenancy,
}

impl Default for Settings {
    fn default() -> Self {
        static WITHOUT_FLAGS: LazyLock<Settings> = LazyLock::new(|| Settings::parse_from([""]));
        WITHOUT_FLAGS.clone()
    }
}

impl Default for KcpSettings {
    fn default() -> Self {
        Settings::default().kcp
    }
}

impl Settings {
    /// Whether an object's debug label gives it to this operator.
    pub(crate) fn handles(&self, live: &Live) -> bool {
        live.label(DEBUG_LABEL).unwrap_or_default() == self.render.debug_label_value
    }

    /// The flags as they count for a PlatformMesh in `namespace`.
    pub(crate) fn for_namespace(&self, namespace: &str) -> Self {
        let mut settings = Self { enabled: self.switches_in(namespace), ..self.clone() };
        settings.render.allow_cross_namespace_resources &= self.tenancy.tenant(namespace).is_none();
        settings
    }

    /// Which subroutines run for a PlatformMesh in `namespace`. A tenant has no kcp.
    pub(crate) fn switches_in(&self, namespace: &str) -> Switches {
        match self.tenancy.tenant(namespace) {
            Some(_) => Switches {
                kcp_setup: false,
                provider_secret: false,
                feature_toggles: false,
                ..self.enabled
            },
            None => self.enabled,
        }
    }
}

/// The flags that change which objects are desired. `render` and `plan` take these flags too.
#[derive(Args, Clone, Debug, PartialEq)]
pub struct RenderSettings {
    /// Let an OCM Resource set versions of releases in any namespace
    #[arg(long)]
    pub allow_cross_namespace_resources: bool,
    /// Handle only PlatformMeshes and Resources whose label debug.platform-mesh.io has this value
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub debug_label_value: String,
    /// The Secret through which Flux reaches the runtime cluster
    #[arg(long, value_name = "NAME")]
    pub remote_runtime_infra_secret_name: Option<String>,
    /// The kubeconfig's key in that Secret
    #[arg(long, value_name = "KEY")]
    pub remote_runtime_infra_secret_key: Option<String>,
    /// The template variable gatewayServiceClusterIP
    #[arg(long, value_name = "IP", default_value = "10.96.188.4")]
    pub gateway_service_cluster_ip: String,
}

impl RenderSettings {
    /// The name of the Secret through which Flux reaches a remote runtime cluster, and the key if one is given.
    pub fn remote_runtime_secret(&self) -> Option<(&str, Option<&str>)> {
        Some((
            given(&self.remote_runtime_infra_secret_name)?,
            given(&self.remote_runtime_infra_secret_key),
        ))
    }
}

/// Charts pass `--flag=` for a value that is not set.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
