//! The feature toggles that mean something besides a folder of manifests.

use platform_mesh_api::FeatureToggle;

pub(crate) const TERMINAL: &str = "feature-enable-terminal-controller-manager";
pub(crate) const NO_EMAIL_VERIFICATION: &str = "feature-disable-email-verification";
pub(crate) const NO_CONTENT_CONFIGURATIONS: &str = "feature-disable-contentconfigurations";
pub(crate) const NO_IDP_WEBHOOK: &str = "feature-disable-idp-webhook";

/// These toggles need no folder. The marketplace's toggles never had a folder.
pub(crate) const WITHOUT_FOLDER: [&str; 5] = [
    NO_EMAIL_VERIFICATION,
    NO_CONTENT_CONFIGURATIONS,
    NO_IDP_WEBHOOK,
    "feature-enable-marketplace-account",
    "feature-enable-marketplace-org",
];

/// For these toggles a missing folder is a mistake in the installation, and not an unknown name.
pub(crate) const WITH_FOLDER: [&str; 5] = [
    TERMINAL,
    "feature-enable-getting-started",
    "feature-accounts-in-accounts",
    "feature-enable-account-iam-ui",
    "feature-enable-provider-permissions",
];

pub(crate) fn is_on(toggles: &[FeatureToggle], name: &str) -> bool {
    toggles.iter().any(|toggle| toggle.name == name)
}
