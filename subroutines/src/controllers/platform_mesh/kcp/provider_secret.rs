//! `ProvidersecretSubroutine`: writes a kubeconfig for each connection, and revokes old ones.

use jiff::Timestamp;
use platform_mesh_api::ConditionType;

use super::SettingsInForce;
use crate::base::some_of;
use crate::controllers::platform_mesh::env::Env;
use crate::kcp::credentials::Connections;
use crate::kcp::{KcpPass, Session, credentials};
use crate::model::kcp::connection::connections;
use crate::object::Key;
use crate::runtime::{Blocked, Done, Outcome};

/// Only a new Secret needs the `gate`. While the gate is closed, existing Secrets still follow their CAs, and
/// removed connections are revoked.
pub(crate) async fn run(
    env: &Env<'_>,
    settings: &Result<SettingsInForce<'_>, Blocked>,
    gate: Result<(), Blocked>,
) -> Outcome {
    let (kcp, settings) = (env.kcp, settings.as_ref()?);
    let desired = connections(&settings.values, kcp.flags);
    if let Err(unmet) = gate {
        return Err(meanwhile(&unmet, maintain(kcp, desired).await));
    }
    let result = if let Err(outage) = kcp.kcp_is_available().await {
        Blocked::any_of([outage].into_iter().chain(maintain(kcp, desired).await.err()))
            .map(|()| Vec::new())
    } else {
        credentials::apply(kcp, &desired).await
    };
    let outcome = result.map(|warnings| Done(some_of(warnings, "; ")));
    settings.keep_success(env.mesh, ConditionType::ProviderSecret, kcp.was_cut_short(), outcome)
}

/// An expired token stops a service, so renewals go on whatever the conditions or `spec.suspend` say. Call
/// this function last in a pass, since it lifts the suspension. Returns when each Secret's token expires.
pub(crate) async fn renew_tokens(env: &Env<'_>) -> Vec<(Key, Timestamp)> {
    if !env.switches().provider_secret {
        return Vec::new();
    }
    env.applier.lift_suspension();
    // The chain may have used up the pass's time for kcp.
    Session { pass: &KcpPass::default(), ..env.kcp }.renew_tokens(&env.mesh.spec).await
}

pub(crate) async fn tear_down(kcp: Session<'_>) -> Result<(), Blocked> {
    credentials::apply(kcp, &Connections::new()).await?;
    kcp.close_inventory().await
}

async fn maintain(kcp: Session<'_>, mut desired: Connections) -> Result<(), Blocked> {
    let recorded = kcp.inventory().await?.connections;
    desired.retain(|secret, _| recorded.contains_key(secret));
    credentials::apply(kcp, &desired).await.map(drop)
}

fn meanwhile(unmet: &Blocked, maintained: Result<(), Blocked>) -> Blocked {
    let Err(blocked) = maintained else { return unmet.clone() };
    Blocked::new(unmet.category, format!("{}; meanwhile {}", unmet.message, blocked.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gated_subroutine_names_its_own_trouble_and_the_reason_stays_a_wait() {
        let unmet = Blocked::waiting("needs KcpsetupSubroutine");
        assert_eq!(meanwhile(&unmet, Ok(())), unmet);
        assert_eq!(
            meanwhile(&unmet, Err(Blocked::invalid("a: no CA"))),
            Blocked::waiting("needs KcpsetupSubroutine; meanwhile a: no CA")
        );
    }
}
