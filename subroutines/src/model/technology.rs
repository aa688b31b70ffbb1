/// What installs a platform's releases: `deploymentTechnology` in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Technology {
    #[default]
    Flux,
    Argo,
}

impl Technology {
    /// By its name in a profile, in any case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "fluxcd" => Some(Self::Flux),
            "argocd" => Some(Self::Argo),
            _ => None,
        }
    }
}
