//! The subroutines for kcp, which the platform's releases install. The work is done in `crate::kcp`.

mod settings;

pub(super) mod deployment;
pub(super) mod feature_toggle;
pub(super) mod provider_secret;
pub(super) mod setup;

pub(super) use settings::SettingsInForce;
