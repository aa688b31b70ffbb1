//! The flags of `operator`. They are the Go operator's, so that its arguments keep working.

mod ignored;
mod modules;
mod process;
mod providers;
mod subroutines;
mod syntax;
mod tenancy;
#[cfg(test)]
mod tests;

use std::path::Path;

use clap::Args;
use platform_mesh_subroutines::settings::Settings;

use ignored::IgnoredFlags;
use modules::ModuleFlags;
pub(crate) use process::{BindAddress, LogFlags, ProcessFlags, ServerFlags, TracingFlags};
use providers::ProviderFlags;
pub(crate) use subroutines::RenderFlags;
use subroutines::SubroutineFlags;
pub(crate) use syntax::subcommand_first;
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
    pub subroutines: SubroutineFlags,
    #[command(flatten, next_help_heading = "Providers")]
    pub providers: ProviderFlags,
    #[command(flatten, next_help_heading = "Modules")]
    pub modules: ModuleFlags,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

impl OperatorFlags {
    /// For an operator that runs in `own_namespace`.
    pub fn settings(&self, own_namespace: &str) -> anyhow::Result<Settings> {
        let mut settings = Settings {
            watched_namespaces: self.clusters.watched().to_vec(),
            tenancy: self.subroutines.render.tenancy.for_operator(own_namespace),
            providers: self.providers.settings(),
            modules: self.modules.settings()?,
            ..self.subroutines.settings()
        };
        if self.clusters.remote_runtime().is_none() {
            settings.remote_runtime_secret = None;
        }
        Ok(settings)
    }

    /// What was given, but will not do what its author expects.
    pub fn warnings(&self) -> Vec<String> {
        let (runtime, infra) = (self.clusters.remote_runtime(), self.clusters.remote_infra());
        let has_secret = self.subroutines.settings().remote_runtime_secret.is_some();
        let remote = match runtime {
            None if has_secret => Some(
                "--remote-runtime-infra-secret-name has no effect without --remote-runtime-kubeconfig",
            ),
            Some(_) if !has_secret && runtime != infra => Some(
                "without --remote-runtime-infra-secret-name, Flux installs the releases on its own cluster",
            ),
            _ => None,
        };
        self.ignored.warnings.iter().cloned().chain(remote.map(String::from)).collect()
    }
}

#[derive(Args, Debug)]
pub(crate) struct ClusterFlags {
    /// The own cluster. Default: $KUBECONFIG, the Pod's ServiceAccount, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The cluster with the PlatformMesh, its profile and the OCM Resources. Default: the own
    #[arg(long, value_name = "FILE")]
    remote_runtime_kubeconfig: Option<String>,
    /// The cluster with Flux or Argo CD. Default: the own
    #[arg(long, value_name = "FILE")]
    remote_infra_kubeconfig: Option<String>,
    /// Look only at these namespaces, which needs no ClusterRole. Default: all
    #[arg(long, value_name = "A,B", value_parser = tenancy::namespaces)]
    watch_namespaces: Option<tenancy::Namespaces>,
}

impl ClusterFlags {
    pub fn own(&self) -> Option<&Path> {
        given(&self.kubeconfig).map(Path::new)
    }

    /// Empty for all.
    pub fn watched(&self) -> &[String] {
        self.watch_namespaces.as_ref().map_or(&[], |it| &it.0)
    }

    pub fn remote_runtime(&self) -> Option<&Path> {
        given(&self.remote_runtime_kubeconfig).map(Path::new)
    }

    pub fn remote_infra(&self) -> Option<&Path> {
        given(&self.remote_infra_kubeconfig).map(Path::new)
    }
}

/// Charts pass `--flag=` for a value that is not set.
pub(crate) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
