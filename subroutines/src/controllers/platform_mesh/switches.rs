//! Which subroutines the `--subroutines-*-enabled` flags switch off.

use platform_mesh_api::ConditionType::{
    self, Deployment, FeatureToggle, GitRepository, HelmRelease, HelmRepository, KcpSetup,
    OciChart, OcmResource, Plan, Profile, ProviderSecret, Prune, Rollout, Wait,
};

use super::env::Env;
use crate::runtime::{Chain, metrics};
use crate::settings::Switches;

/// The label `controller` of the metrics.
pub(crate) const CONTROLLER: &str = "PlatformMeshReconciler";

pub(super) fn enabled_chain(env: &Env<'_>) -> Chain<ConditionType> {
    let switches = env.switches();
    Chain::new(CONTROLLER, move |subroutine| is_enabled(subroutine, switches))
}

/// A subroutine with no flag of its own follows `--subroutines-deployment-enabled`.
fn is_enabled(subroutine: ConditionType, switches: Switches) -> bool {
    match subroutine {
        KcpSetup => switches.kcp_setup,
        ProviderSecret => switches.provider_secret,
        FeatureToggle => switches.feature_toggles,
        Wait => switches.wait,
        _ => switches.deployment,
    }
}

/// Gives each subroutine its counters from the start.
pub(super) fn register_subroutines(switches: Switches) {
    let delivery =
        [Profile, OcmResource, Plan, Rollout, HelmRepository, GitRepository, OciChart, HelmRelease];
    let later = [Prune, Deployment, KcpSetup, ProviderSecret, FeatureToggle, Wait];
    for subroutine in delivery.into_iter().chain(later).filter(|name| is_enabled(*name, switches)) {
        metrics::register_subroutine(CONTROLLER, subroutine.as_str());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switching_delivery_off_leaves_the_subroutines_that_have_their_own_flag() {
        let switches =
            Switches { deployment: false, ..crate::settings::Settings::default().enabled };
        let enabled = [Plan, Deployment, KcpSetup, FeatureToggle, Wait]
            .map(|type_| is_enabled(type_, switches));
        assert_eq!(enabled, [false, false, true, false, true]);
    }
}
