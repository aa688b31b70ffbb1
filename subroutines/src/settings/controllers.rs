//! The flags that switch controllers and their subroutines on and off.

use clap::Args;
use k8s_openapi::api::core::v1::ResourceRequirements;

/// Which of a PlatformMesh's subroutines run.
#[derive(Args, Clone, Copy, Debug, PartialEq)]
pub struct Switches {
    /// Deliver the profile: everything from ProfileSubroutine to DeploymentSubroutine
    #[arg(id = "subroutines-deployment-enabled", long, default_value = "true")]
    pub deployment: bool,
    /// Apply the manifests to kcp's workspaces
    #[arg(id = "subroutines-kcp-setup-enabled", long, default_value = "true")]
    pub kcp_setup: bool,
    /// Write the services' kubeconfigs
    #[arg(id = "subroutines-provider-secret-enabled", long, default_value = "true")]
    pub provider_secret: bool,
    /// Apply the content of spec.featureToggles
    #[arg(id = "subroutines-feature-toggles-enabled", long)]
    pub feature_toggles: bool,
    /// Be Ready only when the releases and spec.wait are
    #[arg(id = "subroutines-wait-enabled", long, default_value = "true")]
    pub wait: bool,
}

/// The flags of the Provider and ManagedProvider controllers.
#[derive(Args, Clone, Debug, PartialEq)]
pub struct ProviderSettings {
    /// Give each Provider a workspace
    #[arg(id = "subroutines-providers-workspace-enabled", long, default_value = "true")]
    pub workspace: bool,
    /// Give each Provider a kubeconfig for that workspace
    #[arg(id = "subroutines-providers-kubeconfig-enabled", long, default_value = "true")]
    pub kubeconfig: bool,
    /// The APIExportEndpointSlice through which Providers are found
    #[arg(
        id = "providers-apiexport-endpointslice-name",
        long,
        value_name = "NAME",
        default_value = "providers.platform-mesh.io"
    )]
    pub slice_name: String,
    /// The workspace of that slice
    #[arg(
        id = "providers-apiexport-endpointslice-workspace",
        long,
        value_name = "PATH",
        default_value = "root:platform-mesh-system"
    )]
    pub slice_workspace: String,
    /// Reconcile ManagedProviders
    #[arg(id = "controllers-managed-provider-enabled", long, default_value = "true")]
    pub managed: bool,
    /// Make nothing for a ManagedProvider before its PlatformMesh is Ready
    #[arg(
        id = "subroutines-managed-provider-wait-platform-mesh-enabled",
        long,
        default_value = "true"
    )]
    pub wait_platform_mesh: bool,
    /// Create a ManagedProvider's Provider
    #[arg(id = "subroutines-managed-provider-resource-enabled", long, default_value = "true")]
    pub resource: bool,
    /// Wait until that Provider is Ready
    #[arg(id = "subroutines-managed-provider-wait-enabled", long, default_value = "true")]
    pub wait_provider: bool,
    /// Copy that Provider's kubeconfig
    #[arg(id = "subroutines-managed-provider-kubeconfig-enabled", long, default_value = "true")]
    pub kubeconfig_copy: bool,
    /// Install a ManagedProvider's charts
    #[arg(id = "subroutines-managed-provider-deploy-enabled", long, default_value = "true")]
    pub deploy: bool,
}

/// The flags of the Module controller.
#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct ModuleSettings {
    /// Reconcile Modules, and allow them in profiles
    #[arg(id = "modules-enabled", long)]
    pub enabled: bool,
    /// The image of the Modules' Jobs, which has this program and `tofu`
    #[arg(id = "module-runner-image", long, value_name = "IMAGE")]
    pub runner_image: Option<String>,
    /// The `resources` of those Jobs
    #[arg(id = "module-runner-resources", long, value_name = "JSON", default_value = "{}", value_parser = resources)]
    pub runner_resources: ResourceRequirements,
    /// How many of those Jobs may run at once. A tenant's namespace gets at most half of them
    #[arg(id = "module-max-runs", long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_runs: u16,
}

fn resources(json: &str) -> serde_json::Result<ResourceRequirements> {
    serde_json::from_str(json)
}
