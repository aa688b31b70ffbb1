/// What installs a platform's releases: `deploymentTechnology` in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Technology {
    #[default]
    Flux,
    Argo,
}

impl Technology {
    /// The technology with this name in a profile. The name is case-insensitive.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "fluxcd" => Some(Self::Flux),
            "argocd" => Some(Self::Argo),
            _ => None,
        }
    }
}
