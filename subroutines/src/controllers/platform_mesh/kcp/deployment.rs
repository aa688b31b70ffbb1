//! `DeploymentSubroutine`: sets up what kcp needs in order to start, and waits until kcp is available.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::Planned;
use crate::kcp::{istio, webhook};
use crate::object::{Kind, ObjectRef};
use crate::runtime::{Blocked, Done, Outcome};
use crate::settings::Switches;

pub(crate) async fn run(env: &Env<'_>, planned: &Planned) -> Outcome {
    planned.in_force.as_ref()?;
    let kcp = env.kcp;
    if !uses_kcp(env.switches()) {
        return Ok(Done::default());
    }
    // Without cluster-wide access, the first write of a Certificate shows whether cert-manager is there.
    if env.context.runtime.is_cluster_wide() {
        wait_for_cert_manager(env).await?;
    }
    // kcp cannot start without the webhook's configuration, so that comes before the wait for kcp.
    webhook::configure(kcp).await?;
    if kcp.flags.istio {
        istio::check(kcp, &env.context.infra, &env.context.own).await?;
    }
    kcp.kcp_is_available().await?;
    Ok(Done::default())
}

fn uses_kcp(switches: Switches) -> bool {
    switches.kcp_setup || switches.provider_secret || switches.feature_toggles
}

async fn wait_for_cert_manager(env: &Env<'_>) -> Result<(), Blocked> {
    for name in ["issuers.cert-manager.io", "certificates.cert-manager.io"] {
        let target = ObjectRef::new(Kind::CRD, "", name);
        match env.applier.reader.get(&env.context.runtime, &target).await? {
            Some(crd) if crd.status(&target)?.is_true("Established") => {}
            _ => {
                return Err(Blocked::waiting(format!(
                    "cert-manager CRD {name} is not established"
                )));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kcp_is_waited_for_only_if_a_later_subroutine_uses_it() {
        let without = Switches {
            kcp_setup: false,
            provider_secret: false,
            ..crate::settings::Settings::default().enabled
        };
        assert!(!uses_kcp(without) && uses_kcp(Switches { feature_toggles: true, ..without }));
    }
}
