//! What the operator's flags tell the subroutines.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use platform_mesh_api::{DEBUG_LABEL, TenancyStatus};

use crate::object::Live;

/// Where a platform usually is. This namespace is trusted by default.
pub const SYSTEM_NAMESPACE: &str = "platform-mesh-system";

/// In `--trusted-namespaces`: every namespace.
pub const ALL_NAMESPACES: &str = "*";

/// The flags that subroutines read. The defaults are the flags' defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Which subroutines run.
    pub enabled: Switches,
    /// How long resolutions must be quiet before they are taken in.
    pub settle_time: Duration,
    /// Whether a Resource may set versions of releases in any namespace.
    pub allow_cross_namespace_resources: bool,
    /// Only PlatformMeshes and users' Resources with this value of the debug label are handled.
    pub debug_label_value: String,
    /// The Secret through which Flux reaches a remote runtime cluster.
    pub remote_runtime_secret: Option<SecretKeyRef>,
    /// The template variable `gatewayServiceClusterIP`.
    pub gateway_service_cluster_ip: String,
    /// Where kcp is, and what it is set up with.
    pub kcp: KcpSettings,
    /// The claim of an OIDC token that names its user, for the kcp manifests.
    pub user_claim: String,
    /// Whether an admission policy checks the name that an approval carries.
    pub are_approvers_verified: bool,
    /// The only namespaces that the operator looks at. Empty for all.
    pub watched_namespaces: Vec<String>,
    /// Which namespaces are trusted.
    pub tenancy: Tenancy,
    /// The flags of the Provider and ManagedProvider controllers.
    pub providers: ProviderSettings,
    /// The flags of the Module controller.
    pub modules: ModuleSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: Switches::default(),
            settle_time: Duration::from_secs(5),
            allow_cross_namespace_resources: false,
            debug_label_value: String::new(),
            remote_runtime_secret: None,
            gateway_service_cluster_ip: "10.96.188.4".into(),
            kcp: KcpSettings::default(),
            user_claim: "email".into(),
            are_approvers_verified: false,
            watched_namespaces: Vec::new(),
            tenancy: Tenancy::default(),
            providers: ProviderSettings::default(),
            modules: ModuleSettings::default(),
        }
    }
}

impl Settings {
    /// Whether an object's debug label gives it to this operator.
    pub fn handles(&self, live: &Live) -> bool {
        live.label(DEBUG_LABEL).unwrap_or_default() == self.debug_label_value
    }

    /// The flags as they count for a PlatformMesh in `namespace`.
    pub(crate) fn for_namespace(&self, namespace: &str) -> Self {
        let is_trusted = self.tenancy.tenant(namespace).is_none();
        Self {
            enabled: self.switches_in(namespace),
            allow_cross_namespace_resources: self.allow_cross_namespace_resources && is_trusted,
            ..self.clone()
        }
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

/// Whose input may use the operator's rights. `Tenancy::default()` trusts every namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenancy {
    /// `None` stands for all namespaces.
    trusted: Option<BTreeSet<String>>,
    service_account: String,
}

/// A namespace that is not trusted.
#[derive(Clone, Copy)]
pub(crate) struct Tenant<'a> {
    pub namespace: &'a str,
    /// The ServiceAccount that the tenant's releases run as.
    pub service_account: &'a str,
}

impl Tenancy {
    /// Every other namespace is a tenant's, whose releases run as its `service_account`. There is
    /// none if `namespaces` has [`ALL_NAMESPACES`].
    pub fn trusting(namespaces: impl IntoIterator<Item = String>, service_account: String) -> Self {
        let trusted = BTreeSet::from_iter(namespaces);
        Self { trusted: (!trusted.contains(ALL_NAMESPACES)).then_some(trusted), service_account }
    }

    /// What the status of a PlatformMesh in `namespace` says. A tenant does not learn who is trusted.
    pub(crate) fn status(&self, namespace: &str) -> TenancyStatus {
        let trusted_namespaces = match &self.trusted {
            None => vec![ALL_NAMESPACES.into()],
            Some(trusted) if trusted.contains(namespace) => trusted.iter().cloned().collect(),
            Some(_) => Vec::new(),
        };
        TenancyStatus { trusted_namespaces, tenant_service_account: self.service_account.clone() }
    }

    pub(crate) fn tenant<'a>(&'a self, namespace: &'a str) -> Option<Tenant<'a>> {
        let (trusted, service_account) = (self.trusted.as_ref()?, &self.service_account);
        (!trusted.contains(namespace)).then_some(Tenant { namespace, service_account })
    }

    /// Whether an object in the namespace `from` may have a say about one in `to`.
    pub fn may_reach(&self, from: &str, to: &str) -> bool {
        from == to || self.tenant(from).is_none()
    }
}

/// The `--subroutines-*-enabled` flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switches {
    /// Everything from Profile to Deployment.
    pub deployment: bool,
    /// `KcpsetupSubroutine`.
    pub kcp_setup: bool,
    /// `ProvidersecretSubroutine`.
    pub provider_secret: bool,
    /// `FeatureToggleSubroutine`.
    pub feature_toggles: bool,
    /// `WaitSubroutine`.
    pub wait: bool,
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            deployment: true,
            kcp_setup: true,
            provider_secret: true,
            feature_toggles: false,
            wait: true,
        }
    }
}

/// The flags of the Provider and ManagedProvider controllers.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderSettings {
    /// A Provider's `ProviderWorkspaceSubroutine`.
    pub workspace: bool,
    /// A Provider's `ScopedKubeconfigSubroutine`.
    pub kubeconfig: bool,
    /// Whether ManagedProviders are reconciled at all. The next five are their subroutines.
    pub managed: bool,
    /// `WaitPlatformMeshSubroutine`.
    pub wait_platform_mesh: bool,
    /// `ProviderResourceSubroutine`.
    pub resource: bool,
    /// `WaitProviderSubroutine`.
    pub wait_provider: bool,
    /// `KubeconfigCopySubroutine`.
    pub kubeconfig_copy: bool,
    /// `DeploySubroutine`.
    pub deploy: bool,
    /// The APIExportEndpointSlice through which Providers are found.
    pub slice_name: String,
    /// That slice's workspace.
    pub slice_workspace: String,
}

impl Default for ProviderSettings {
    fn default() -> Self {
        Self {
            workspace: true,
            kubeconfig: true,
            managed: true,
            wait_platform_mesh: true,
            resource: true,
            wait_provider: true,
            kubeconfig_copy: true,
            deploy: true,
            slice_name: "providers.platform-mesh.io".into(),
            slice_workspace: "root:platform-mesh-system".into(),
        }
    }
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The key.
    pub key: String,
}

/// The flags of the kcp subroutines.
#[derive(Clone, Debug, PartialEq)]
pub struct KcpSettings {
    /// The folder that holds `manifests/`.
    pub workspace_dir: PathBuf,
    /// kcp's address, if it is not the front proxy's Service.
    pub url: Option<String>,
    /// The namespace in which kcp runs.
    pub namespace: String,
    /// The RootShard's name.
    pub root_shard_name: String,
    /// The FrontProxy's name.
    pub front_proxy_name: String,
    /// The port of the front proxy's Service.
    pub front_proxy_port: String,
    /// The Secret with the operator's own credentials for kcp.
    pub cluster_admin_secret_name: String,
    /// The Secret with kcp's authorization webhook configuration.
    pub webhook_secret_name: String,
    /// The Secret with that webhook's CA.
    pub webhook_ca_secret_name: String,
    /// Where the CA of the platform's domain is.
    pub domain_ca: SecretKeyRef,
    /// Whether users may register with the identity provider.
    pub idp_registration_allowed: bool,
    /// Further redirect URIs of the welcome client.
    pub idp_redirect_uris: Vec<String>,
    /// Further post-logout redirect URIs of the welcome client.
    pub idp_post_logout_redirect_uris: Vec<String>,
    /// Whether Istio must be up, and the operator's Pod have its sidecar.
    pub istio: bool,
    /// Whether the operator runs outside a Pod, so that it cannot restart itself for the sidecar.
    pub is_local: bool,
}

impl Default for KcpSettings {
    fn default() -> Self {
        Self {
            workspace_dir: "/operator/".into(),
            url: None,
            namespace: SYSTEM_NAMESPACE.into(),
            root_shard_name: "root".into(),
            front_proxy_name: "frontproxy".into(),
            front_proxy_port: "8443".into(),
            cluster_admin_secret_name: "kcp-cluster-admin-client-cert".into(),
            webhook_secret_name: "kcp-webhook-secret".into(),
            webhook_ca_secret_name: "rebac-authz-webhook-cert".into(),
            domain_ca: SecretKeyRef { name: "domain-certificate".into(), key: "ca.crt".into() },
            idp_registration_allowed: false,
            idp_redirect_uris: Vec::new(),
            idp_post_logout_redirect_uris: Vec::new(),
            istio: true,
            is_local: false,
        }
    }
}

impl KcpSettings {
    /// The front proxy's address inside the cluster.
    pub(crate) fn front_proxy_url(&self) -> String {
        let Self { front_proxy_name: name, namespace, front_proxy_port: port, .. } = self;
        format!("https://{name}-front-proxy.{namespace}:{port}")
    }
}

/// The flags of the Module controller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModuleSettings {
    /// Whether Modules are reconciled.
    pub enabled: bool,
    /// The image of their Jobs, which has this program and `tofu`.
    pub runner_image: String,
    /// The requests and limits of those Jobs.
    pub runner_resources: k8s_openapi::api::core::v1::ResourceRequirements,
}
