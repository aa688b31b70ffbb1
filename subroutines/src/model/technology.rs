/// What installs a platform's releases: `deploymentTechnology` in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Technology {
    #[default]
    Flux,
    Argo,
}
