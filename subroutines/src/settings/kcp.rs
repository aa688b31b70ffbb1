//! The flags of the kcp subroutines.

use clap::Args;

use super::tenancy::SYSTEM_NAMESPACE;

/// Where kcp runs. The services' kubeconfigs depend on that, so `render` and `plan` take these flags too.
#[derive(Args, Clone, Debug, PartialEq)]
pub struct KcpPlace {
    /// The namespace in which kcp runs
    #[arg(id = "kcp-namespace", long, value_name = "NAME", default_value = SYSTEM_NAMESPACE)]
    pub namespace: String,
    /// The name of kcp's FrontProxy
    #[arg(id = "kcp-front-proxy-name", long, value_name = "NAME", default_value = "frontproxy")]
    pub front_proxy_name: String,
    /// The port of the front proxy's Service
    #[arg(id = "kcp-front-proxy-port", long, value_name = "PORT", default_value = "8443")]
    pub front_proxy_port: String,
}

impl KcpPlace {
    /// The front proxy's address inside the cluster.
    pub(crate) fn front_proxy_url(&self) -> String {
        let Self { front_proxy_name: name, namespace, front_proxy_port: port } = self;
        format!("https://{name}-front-proxy.{namespace}:{port}")
    }
}

/// How the operator reaches kcp, and what kcp is set up with.
#[derive(Args, Clone, Debug, PartialEq)]
pub struct KcpSettings {
    /// Where kcp runs.
    #[command(flatten)]
    pub place: KcpPlace,
    /// The folder that holds manifests/kcp and manifests/features
    #[arg(long, value_name = "FOLDER", default_value = "/operator/")]
    pub workspace_dir: String,
    /// kcp's address. Default: the front proxy's Service
    #[arg(id = "kcp-url", long, value_name = "URL")]
    pub url: Option<String>,
    /// The name of kcp's RootShard
    #[arg(id = "kcp-root-shard-name", long, value_name = "NAME", default_value = "root")]
    pub root_shard_name: String,
    /// The Secret with the operator's credentials for kcp
    #[arg(
        id = "kcp-cluster-admin-secret-name",
        long,
        value_name = "NAME",
        default_value = "kcp-cluster-admin-client-cert"
    )]
    pub cluster_admin_secret_name: String,
    /// The Secret with kcp's authorization webhook configuration
    #[arg(
        id = "authorization-webhook-secret-name",
        long,
        value_name = "NAME",
        default_value = "kcp-webhook-secret"
    )]
    pub webhook_secret_name: String,
    /// The Secret with that webhook's CA
    #[arg(
        id = "authorization-webhook-secret-ca-name",
        long,
        value_name = "NAME",
        default_value = "rebac-authz-webhook-cert"
    )]
    pub webhook_ca_secret_name: String,
    /// The Secret with the CA of the platform's domain
    #[arg(long, value_name = "NAME", default_value = "domain-certificate")]
    pub domain_certificate_ca_secret_name: String,
    /// The CA's key in that Secret
    #[arg(long, value_name = "KEY", default_value = "ca.crt")]
    pub domain_certificate_ca_secret_key: String,
    /// Let users register with the identity provider
    #[arg(long)]
    pub idp_registration_allowed: bool,
    /// Further redirect URIs of the welcome client
    #[arg(long, value_name = "URI,...", value_delimiter = ',')]
    pub idp_welcome_additional_redirect_uris: Vec<String>,
    /// Further post-logout redirect URIs of the welcome client
    #[arg(long, value_name = "URI,...", value_delimiter = ',')]
    pub idp_welcome_additional_post_logout_redirect_uris: Vec<String>,
    /// Wait for Istio, and for a sidecar in the operator's Pod
    #[arg(id = "subroutines-deployment-enable-istio", long, default_value = "true")]
    pub istio: bool,
    /// Never restart the operator's Pod to get that sidecar
    #[arg(long)]
    pub is_local: bool,
}
