use std::fmt;

/// The conditions of a PlatformMesh, in the order of the chain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum ConditionType {
    /// The input is read and valid.
    Profile,
    /// The OCM Resources are written and resolved.
    OcmResource,
    /// The revision in force is what the input describes.
    Plan,
    /// The HelmRepositories are written.
    HelmRepository,
    /// The GitRepositories are written.
    GitRepository,
    /// The OCIRepositories are written.
    OciChart,
    /// The releases are written.
    HelmRelease,
    /// What the revision no longer has is gone.
    Prune,
    /// kcp has what it needs, and is available.
    Deployment,
    /// kcp's workspaces have their content.
    KcpSetup,
    /// The services have their kubeconfigs.
    ProviderSecret,
    /// The features that are switched on have their content.
    FeatureToggle,
    /// The releases, and whatever `spec.wait` names, are ready.
    Wait,
    /// All of the above hold. Otherwise it carries the first cause.
    Ready,
    /// Present while the operator works towards Ready (kstatus).
    Reconciling,
    /// Present while the input is invalid, or Flux or Argo CD has given up on a release (kstatus).
    Stalled,
}

impl ConditionType {
    /// The type as it stands in the status.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Profile => "ProfileSubroutine",
            Self::OcmResource => "OcmResourceSubroutine",
            Self::Plan => "PlanSubroutine",
            Self::HelmRepository => "HelmRepositorySubroutine",
            Self::GitRepository => "GitRepositorySubroutine",
            Self::OciChart => "OciChartSubroutine",
            Self::HelmRelease => "HelmReleaseSubroutine",
            Self::Prune => "PruneSubroutine",
            Self::Deployment => "DeploymentSubroutine",
            // The Go operator's spelling, which users' scripts wait for.
            Self::KcpSetup => "KcpsetupSubroutine",
            Self::ProviderSecret => "ProvidersecretSubroutine",
            Self::FeatureToggle => "FeatureToggleSubroutine",
            Self::Wait => "WaitSubroutine",
            Self::Ready => "Ready",
            Self::Reconciling => "Reconciling",
            Self::Stalled => "Stalled",
        }
    }
}

impl From<ConditionType> for &'static str {
    fn from(type_: ConditionType) -> Self {
        type_.as_str()
    }
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Why a condition has its status, from harmless to most in need of attention.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Reason {
    /// Done.
    Complete,
    /// Waiting for something that the message names.
    Stopped,
    /// A change is held by `spec.suspend` or by a paused object.
    Suspended,
    /// A plan waits for approval.
    AwaitingApproval,
    /// Another writer keeps undoing a write, or another PlatformMesh has the object.
    Contested,
    /// A request failed, and will be retried.
    Error,
    /// The input must be corrected.
    InvalidInput,
}

impl Reason {
    /// The reason as it stands in the status.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "Complete",
            Self::Stopped => "Stopped",
            Self::Suspended => "Suspended",
            Self::AwaitingApproval => "AwaitingApproval",
            Self::Contested => "Contested",
            Self::Error => "Error",
            Self::InvalidInput => "InvalidInput",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
