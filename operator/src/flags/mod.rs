//! The flags of `operator`, which match the Go operator's flags so that existing arguments keep working.

mod ignored;
mod process;
mod syntax;
mod tenancy;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::ensure;
use clap::Args;
use platform_mesh_subroutines::settings::{KcpPlace, RenderSettings, Settings, given};

use ignored::IgnoredFlags;
pub(crate) use process::{BindAddress, LogFlags, ProcessFlags, ServerFlags, TracingFlags};
pub(crate) use syntax::subcommand_first;
use tenancy::TenancyFlags;
pub(crate) use tenancy::tenancy_in_arguments;

#[derive(Args, Debug)]
#[command(mut_args = syntax::go_style)]
pub(crate) struct OperatorFlags {
    #[command(flatten, next_help_heading = "Process")]
    pub process: ProcessFlags,
    #[command(flatten, next_help_heading = "Clusters")]
    pub clusters: ClusterFlags,
    #[command(flatten, next_help_heading = "Probes and metrics")]
    pub servers: ServerFlags,
    #[command(flatten, next_help_heading = "Logs and traces")]
    pub log: LogFlags,
    #[command(flatten)]
    pub tracing: TracingFlags,
    #[command(flatten, next_help_heading = "Subroutines")]
    settings: Settings,
    #[command(flatten, next_help_heading = "Tenants")]
    tenancy: TenancyFlags,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

impl OperatorFlags {
    pub fn settings(&self, own_namespace: &str) -> anyhow::Result<Settings> {
        let mut settings = Settings {
            watched_namespaces: self.clusters.watch_namespaces.clone().unwrap_or_default().0,
            tenancy: self.tenancy.for_operator(own_namespace),
            ..self.settings.clone()
        };
        let lacks_image =
            settings.modules.enabled && given(&settings.modules.runner_image).is_none();
        ensure!(!lacks_image, "--modules-enabled needs --module-runner-image");
        if self.clusters.remote_runtime().is_none() {
            settings.render.remote_runtime_infra_secret_name = None;
        }
        Ok(settings)
    }

    /// A warning for each flag that will not do what its author expects.
    pub fn warnings(&self) -> Vec<String> {
        let (runtime, infra) = (self.clusters.remote_runtime(), self.clusters.remote_infra());
        let has_secret = self.settings.render.remote_runtime_secret().is_some();
        let remote = match runtime {
            None if has_secret => Some(
                "--remote-runtime-infra-secret-name has no effect without --remote-runtime-kubeconfig",
            ),
            Some(_) if !has_secret && runtime != infra => Some(
                "without --remote-runtime-infra-secret-name, Flux installs the releases on the cluster that Flux runs on",
            ),
            _ => None,
        };
        self.ignored.warnings.iter().cloned().chain(remote.map(String::from)).collect()
    }
}

#[derive(Args, Debug)]
pub(crate) struct ClusterFlags {
    /// The operator's own cluster. Default: $KUBECONFIG, the Pod's ServiceAccount, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The cluster with the PlatformMesh, its profile and the OCM Resources. Default: the operator's cluster
    #[arg(long, value_name = "FILE")]
    remote_runtime_kubeconfig: Option<String>,
    /// The cluster with Flux or Argo CD. Default: the operator's cluster
    #[arg(long, value_name = "FILE")]
    remote_infra_kubeconfig: Option<String>,
    /// Watch only these namespaces, which needs no ClusterRole. Default: all namespaces
    #[arg(long, value_name = "A,B", value_parser = tenancy::namespaces)]
    watch_namespaces: Option<tenancy::Namespaces>,
}

impl ClusterFlags {
    pub fn own(&self) -> Option<&Path> {
        given(&self.kubeconfig).map(Path::new)
    }

    pub fn remote_runtime(&self) -> Option<&Path> {
        given(&self.remote_runtime_kubeconfig).map(Path::new)
    }

    pub fn remote_infra(&self) -> Option<&Path> {
        given(&self.remote_infra_kubeconfig).map(Path::new)
    }
}

/// The operator's flags that `render` and `plan` take too.
#[derive(Args, Debug)]
#[command(
    next_help_heading = "The operator's flags",
    mut_arg("allow_cross_namespace_resources", syntax::go_style)
)]
pub(crate) struct RenderFlags {
    #[command(flatten)]
    render: RenderSettings,
    #[command(flatten)]
    kcp: KcpPlace,
    #[command(flatten)]
    pub tenancy: TenancyFlags,
}

impl RenderFlags {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings { render: self.render.clone(), ..Settings::default() };
        (settings.kcp.place, settings.tenancy) = (self.kcp.clone(), self.tenancy.over(None));
        settings
    }
}
