//! The flags that become the subroutines' `Settings`.

use std::sync::LazyLock;
use std::time::Duration;

use clap::Args;
use platform_mesh_subroutines::settings::{KcpSettings, SecretKeyRef, Settings, Switches};

use super::given;
use super::syntax::go_style;
use super::tenancy::TenancyFlags;
use platform_mesh_subroutines::base::duration;

static DEFAULT: LazyLock<Settings> = LazyLock::new(Settings::default);

// The flags that change which objects are desired. `render` and `plan` take them too.
#[derive(Args, Debug)]
#[command(mut_arg("allow_cross_namespace_resources", go_style))]
pub(crate) struct RenderFlags {
    /// Let an OCM Resource set versions of releases in any namespace
    #[arg(long)]
    allow_cross_namespace_resources: bool,
    /// Handle only PlatformMeshes and Resources whose label debug.platform-mesh.io has this value
    #[arg(long, value_name = "TEXT")]
    debug_label_value: Option<String>,
    /// The Secret through which Flux reaches the runtime cluster
    #[arg(long, value_name = "NAME")]
    remote_runtime_infra_secret_name: Option<String>,
    /// The kubeconfig's key in that Secret
    #[arg(long, value_name = "KEY")]
    remote_runtime_infra_secret_key: Option<String>,
    /// The template variable gatewayServiceClusterIP
    #[arg(long, value_name = "IP", default_value = DEFAULT.gateway_service_cluster_ip.as_str())]
    gateway_service_cluster_ip: String,
    /// The namespace in which kcp runs
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.namespace.as_str())]
    kcp_namespace: String,
    /// The name of kcp's FrontProxy
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.front_proxy_name.as_str())]
    kcp_front_proxy_name: String,
    /// The port of the front proxy's Service
    #[arg(long, value_name = "PORT", default_value = DEFAULT.kcp.front_proxy_port.as_str())]
    kcp_front_proxy_port: String,
    #[command(flatten)]
    pub tenancy: TenancyFlags,
}

impl RenderFlags {
    /// The default settings, with these flags applied.
    pub fn settings(&self) -> Settings {
        let secret_key = self.remote_runtime_infra_secret_key.clone().unwrap_or_default();
        Settings {
            allow_cross_namespace_resources: self.allow_cross_namespace_resources,
            debug_label_value: self.debug_label_value.clone().unwrap_or_default(),
            remote_runtime_secret: given(&self.remote_runtime_infra_secret_name)
                .map(|name| SecretKeyRef { name: name.to_owned(), key: secret_key }),
            gateway_service_cluster_ip: self.gateway_service_cluster_ip.clone(),
            kcp: KcpSettings {
                namespace: self.kcp_namespace.clone(),
                front_proxy_name: self.kcp_front_proxy_name.clone(),
                front_proxy_port: self.kcp_front_proxy_port.clone(),
                ..KcpSettings::default()
            },
            tenancy: self.tenancy.over(None),
            ..Settings::default()
        }
    }
}

#[derive(Args, Debug)]
pub(crate) struct SubroutineFlags {
    /// Deliver the profile: everything from ProfileSubroutine to DeploymentSubroutine
    #[arg(long, default_value = "true")]
    subroutines_deployment_enabled: bool,
    /// Apply the manifests to kcp's workspaces
    #[arg(long, default_value = "true")]
    subroutines_kcp_setup_enabled: bool,
    /// Write the services' kubeconfigs
    #[arg(long, default_value = "true")]
    subroutines_provider_secret_enabled: bool,
    /// Apply the content of spec.featureToggles
    #[arg(long)]
    subroutines_feature_toggles_enabled: bool,
    /// Be Ready only when the releases and spec.wait are
    #[arg(long, default_value = "true")]
    subroutines_wait_enabled: bool,
    /// How long OCM must be quiet before new versions are taken in
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    settle_time: Duration,
    /// Record approvers as verified, because the chart's admission policy checks their names
    #[arg(long)]
    pub approval_policy_installed: bool,
    /// The template variable userClaim of the kcp manifests
    #[arg(long, value_name = "CLAIM", default_value = DEFAULT.user_claim.as_str())]
    pub user_claim: String,
    #[command(flatten)]
    pub render: RenderFlags,
    #[command(flatten, next_help_heading = "kcp")]
    kcp: KcpFlags,
}

impl SubroutineFlags {
    pub fn settings(&self) -> Settings {
        let rendering = self.render.settings();
        Settings {
            enabled: Switches {
                deployment: self.subroutines_deployment_enabled,
                kcp_setup: self.subroutines_kcp_setup_enabled,
                provider_secret: self.subroutines_provider_secret_enabled,
                feature_toggles: self.subroutines_feature_toggles_enabled,
                wait: self.subroutines_wait_enabled,
            },
            settle_time: self.settle_time,
            kcp: self.kcp.applied_to(rendering.kcp),
            user_claim: self.user_claim.clone(),
            are_approvers_verified: self.approval_policy_installed,
            ..rendering
        }
    }
}

#[derive(Args, Debug)]
struct KcpFlags {
    /// The folder that holds manifests/kcp and manifests/features
    #[arg(long, value_name = "FOLDER", default_value = DEFAULT.kcp.workspace_dir.as_os_str())]
    workspace_dir: String,
    /// kcp's address. Default: the front proxy's Service
    #[arg(long, value_name = "URL")]
    kcp_url: Option<String>,
    /// The name of kcp's RootShard
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.root_shard_name.as_str())]
    kcp_root_shard_name: String,
    /// The Secret with the operator's credentials for kcp
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.cluster_admin_secret_name.as_str())]
    kcp_cluster_admin_secret_name: String,
    /// The Secret with kcp's authorization webhook configuration
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.webhook_secret_name.as_str())]
    authorization_webhook_secret_name: String,
    /// The Secret with that webhook's CA
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.webhook_ca_secret_name.as_str())]
    authorization_webhook_secret_ca_name: String,
    /// The Secret with the CA of the platform's domain
    #[arg(long, value_name = "NAME", default_value = DEFAULT.kcp.domain_ca.name.as_str())]
    domain_certificate_ca_secret_name: String,
    /// The CA's key in that Secret
    #[arg(long, value_name = "KEY", default_value = DEFAULT.kcp.domain_ca.key.as_str())]
    domain_certificate_ca_secret_key: String,
    /// Let users register with the identity provider
    #[arg(long)]
    idp_registration_allowed: bool,
    /// Further redirect URIs of the welcome client
    #[arg(long, value_name = "URI,...", value_delimiter = ',')]
    idp_welcome_additional_redirect_uris: Vec<String>,
    /// Further post-logout redirect URIs of the welcome client
    #[arg(long, value_name = "URI,...", value_delimiter = ',')]
    idp_welcome_additional_post_logout_redirect_uris: Vec<String>,
    /// Wait for Istio, and for a sidecar in the operator's Pod
    #[arg(long, default_value = "true")]
    subroutines_deployment_enable_istio: bool,
    /// Never restart the operator's Pod to get that sidecar
    #[arg(long)]
    is_local: bool,
}

impl KcpFlags {
    fn applied_to(&self, base: KcpSettings) -> KcpSettings {
        let list =
            |items: &[String]| items.iter().filter(|item| !item.is_empty()).cloned().collect();
        KcpSettings {
            workspace_dir: self.workspace_dir.clone().into(),
            url: given(&self.kcp_url).map(String::from),
            root_shard_name: self.kcp_root_shard_name.clone(),
            cluster_admin_secret_name: self.kcp_cluster_admin_secret_name.clone(),
            webhook_secret_name: self.authorization_webhook_secret_name.clone(),
            webhook_ca_secret_name: self.authorization_webhook_secret_ca_name.clone(),
            domain_ca: SecretKeyRef {
                name: self.domain_certificate_ca_secret_name.clone(),
                key: self.domain_certificate_ca_secret_key.clone(),
            },
            idp_registration_allowed: self.idp_registration_allowed,
            idp_redirect_uris: list(&self.idp_welcome_additional_redirect_uris),
            idp_post_logout_redirect_uris: list(
                &self.idp_welcome_additional_post_logout_redirect_uris,
            ),
            istio: self.subroutines_deployment_enable_istio,
            is_local: self.is_local,
            ..base
        }
    }
}
