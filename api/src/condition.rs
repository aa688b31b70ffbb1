use strum::{Display, IntoStaticStr};

/// The conditions of a PlatformMesh, in the order of the chain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Display, IntoStaticStr)]
pub enum ConditionType {
    /// The PlatformMesh's spec and profile are read and valid.
    #[strum(serialize = "ProfileSubroutine")]
    Profile,
    /// The OCM Resources are written and resolved.
    #[strum(serialize = "OcmResourceSubroutine")]
    OcmResource,
    /// The revision in force is what the input describes.
    #[strum(serialize = "PlanSubroutine")]
    Plan,
    /// Every component has moved to the revision in force.
    #[strum(serialize = "RolloutSubroutine")]
    Rollout,
    /// The HelmRepositories are written.
    #[strum(serialize = "HelmRepositorySubroutine")]
    HelmRepository,
    /// The GitRepositories are written.
    #[strum(serialize = "GitRepositorySubroutine")]
    GitRepository,
    /// The OCIRepositories are written.
    #[strum(serialize = "OciChartSubroutine")]
    OciChart,
    /// The releases are written.
    #[strum(serialize = "HelmReleaseSubroutine")]
    HelmRelease,
    /// The objects that the revision in force no longer has are deleted.
    #[strum(serialize = "PruneSubroutine")]
    Prune,
    /// kcp's prerequisites are in place, and kcp is available.
    #[strum(serialize = "DeploymentSubroutine")]
    Deployment,
    /// kcp's workspaces have their content.
    // The Go operator's spelling, which users' scripts wait for.
    #[strum(serialize = "KcpsetupSubroutine")]
    KcpSetup,
    /// The services have their kubeconfigs.
    #[strum(serialize = "ProvidersecretSubroutine")]
    ProviderSecret,
    /// The manifests of the enabled features are applied.
    #[strum(serialize = "FeatureToggleSubroutine")]
    FeatureToggle,
    /// The releases, and whatever `spec.wait` names, are ready.
    #[strum(serialize = "WaitSubroutine")]
    Wait,
    /// Every subroutine's condition is True. Otherwise `Ready` carries the first cause.
    Ready,
    /// `Reconciling` is present while the operator works towards Ready (kstatus).
    Reconciling,
    /// `Stalled` is present if the input is invalid, or Flux or Argo CD has given up on a release (kstatus).
    Stalled,
}

impl ConditionType {
    /// The type as it stands in the status.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The subroutines' conditions of a Provider and of a ManagedProvider, in the order of their chains.
#[derive(Clone, Copy, PartialEq, Eq, Debug, IntoStaticStr)]
#[strum(suffix = "Subroutine")]
pub enum ProviderCondition {
    /// The Provider has its workspace.
    #[strum(serialize = "ProviderWorkspace")]
    Workspace,
    /// The Provider has its kubeconfig.
    ScopedKubeconfig,
    /// The ManagedProvider's PlatformMesh is Ready.
    WaitPlatformMesh,
    /// The ManagedProvider has its Provider.
    ProviderResource,
    /// The ManagedProvider's Provider is Ready.
    WaitProvider,
    /// The charts' cluster has a copy of the kubeconfig.
    KubeconfigCopy,
    /// The charts are installed.
    Deploy,
}

/// The subroutines' conditions of a Module, in the order of the chain.
#[derive(Clone, Copy, PartialEq, Eq, Debug, IntoStaticStr)]
#[strum(suffix = "Subroutine")]
pub enum ModuleCondition {
    /// The source has an artifact, and the run's Secrets and ConfigMaps exist.
    Source,
    /// The OpenTofu state matches the Module's record, and the state's lock is free.
    State,
    /// The latest plan is empty, or may be applied.
    Plan,
    /// The latest plan is applied.
    Apply,
    /// The Secret with the outputs is written.
    Outputs,
}

/// Why a condition has its status, from harmless to most in need of attention.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Display, IntoStaticStr)]
pub enum Reason {
    /// The subroutine has finished.
    Complete,
    /// The subroutine is waiting for something that the message names.
    Stopped,
    /// A change is blocked by `spec.suspend` or by a paused object.
    Suspended,
    /// A plan waits for approval.
    AwaitingApproval,
    /// Another writer keeps undoing a write, or another PlatformMesh owns the object.
    Contested,
    /// A request failed, and will be retried.
    Error,
    /// The input must be corrected.
    InvalidInput,
}

impl Reason {
    /// The reason as it stands in the status.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
