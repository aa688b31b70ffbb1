//! The flags of the Provider and ManagedProvider controllers.

use std::sync::LazyLock;

use clap::Args;
use platform_mesh_subroutines::settings::ProviderSettings;

static DEFAULT: LazyLock<ProviderSettings> = LazyLock::new(ProviderSettings::default);

#[derive(Args, Debug)]
pub(crate) struct ProviderFlags {
    /// Give each Provider a workspace
    #[arg(long, default_value = "true")]
    subroutines_providers_workspace_enabled: bool,
    /// Give each Provider a kubeconfig for that workspace
    #[arg(long, default_value = "true")]
    subroutines_providers_kubeconfig_enabled: bool,
    /// The APIExportEndpointSlice through which Providers are found
    #[arg(long, value_name = "NAME", default_value = DEFAULT.slice_name.as_str())]
    providers_apiexport_endpointslice_name: String,
    /// The workspace of that slice
    #[arg(long, value_name = "PATH", default_value = DEFAULT.slice_workspace.as_str())]
    providers_apiexport_endpointslice_workspace: String,
    /// Reconcile ManagedProviders
    #[arg(long, default_value = "true")]
    controllers_managed_provider_enabled: bool,
    /// Make nothing for a ManagedProvider before its PlatformMesh is Ready
    #[arg(long, default_value = "true")]
    subroutines_managed_provider_wait_platform_mesh_enabled: bool,
    /// Create a ManagedProvider's Provider
    #[arg(long, default_value = "true")]
    subroutines_managed_provider_resource_enabled: bool,
    /// Wait until that Provider is Ready
    #[arg(long, default_value = "true")]
    subroutines_managed_provider_wait_enabled: bool,
    /// Copy that Provider's kubeconfig
    #[arg(long, default_value = "true")]
    subroutines_managed_provider_kubeconfig_enabled: bool,
    /// Install a ManagedProvider's charts
    #[arg(long, default_value = "true")]
    subroutines_managed_provider_deploy_enabled: bool,
}

impl ProviderFlags {
    pub fn settings(&self) -> ProviderSettings {
        ProviderSettings {
            workspace: self.subroutines_providers_workspace_enabled,
            kubeconfig: self.subroutines_providers_kubeconfig_enabled,
            slice_name: self.providers_apiexport_endpointslice_name.clone(),
            slice_workspace: self.providers_apiexport_endpointslice_workspace.clone(),
            managed: self.controllers_managed_provider_enabled,
            wait_platform_mesh: self.subroutines_managed_provider_wait_platform_mesh_enabled,
            resource: self.subroutines_managed_provider_resource_enabled,
            wait_provider: self.subroutines_managed_provider_wait_enabled,
            kubeconfig_copy: self.subroutines_managed_provider_kubeconfig_enabled,
            deploy: self.subroutines_managed_provider_deploy_enabled,
        }
    }
}
