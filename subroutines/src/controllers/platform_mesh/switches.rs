//! Which subroutines the `--subroutines-*-enabled` flags switch off.

use platform_mesh_api::ConditionType::{
    self, Deployment, FeatureToggle, GitRepository, HelmRelease, HelmRepository, KcpSetup,
    OciChart, OcmResource, Plan, Profile, ProviderSecret, Prune, Wait,
};
use platform_mesh_api::ROLLOUT_CONDITION;

use super::env::Env;
use crate::runtime::chain::Chain;
use crate::runtime::metrics;
use crate::settings::Switches;

/// The label `controller` of the metrics.
pub(crate) const CONTROLLER: &str = "PlatformMeshReconciler";

pub(super) fn enabled_chain(env: &Env<'_>) -> Chain {
    let switches = env.switches();
    Chain::new(CONTROLLER, move |subroutine| is_enabled(subroutine, switches))
}

/// A subroutine with no flag of its own follows `--subroutines-deployment-enabled`.
fn is_enabled(subroutine: &str, switches: Switches) -> bool {
    let own_flags = [
        (KcpSetup, switches.kcp_setup),
        (ProviderSecret, switches.provider_secret),
        (FeatureToggle, switches.feature_toggles),
        (Wait, switches.wait),
    ];
    let own = own_flags.into_iter().find(|(type_, _)| type_.as_str() == subroutine);
    own.map_or(switches.deployment, |(_, is_on)| is_on)
}

/// These have their counters from the start. Any other subroutine gets them when it first runs.
pub(super) fn register_subroutines(switches: Switches) {
    let delivery =
        [Profile, OcmResource, Plan, HelmRepository, GitRepository, OciChart, HelmRelease];
    let later = [Prune, Deployment, KcpSetup, ProviderSecret, FeatureToggle, Wait];
    for subroutine in
        delivery.into_iter().chain(later).map(ConditionType::as_str).chain([ROLLOUT_CONDITION])
    {
        if is_enabled(subroutine, switches) {
            metrics::register_subroutine(CONTROLLER, subroutine);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switching_delivery_off_leaves_the_subroutines_that_have_their_own_flag() {
        let switches = Switches { deployment: false, ..Switches::default() };
        let enabled = [Plan, Deployment, KcpSetup, FeatureToggle, Wait]
            .map(|type_| is_enabled(type_.as_str(), switches));
        assert_eq!(enabled, [false, false, true, false, true]);
    }
}
