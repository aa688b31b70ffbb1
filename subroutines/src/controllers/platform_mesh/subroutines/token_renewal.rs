//! Renews the tokens in the connections' Secrets.

use jiff::Timestamp;

use crate::controllers::platform_mesh::env::Env;
use crate::kcp::Session;
use crate::object::Key;

/// An expired token stops a service, so this goes on whatever the conditions or `spec.suspend` say.
/// It must come last, since it lifts the suspension. Gives when each Secret's token expires.
pub(crate) async fn run(env: &Env<'_>, kcp: Session<'_>) -> Vec<(Key, Timestamp)> {
    if !env.switches().provider_secret {
        return Vec::new();
    }
    env.applier.lift_suspension();
    kcp.renew_tokens(&env.mesh.spec).await
}
