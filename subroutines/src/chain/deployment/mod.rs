//! `DeploymentSubroutine`: what kcp needs in order to start, and whether it has.

mod istio;
mod webhook;

use async_trait::async_trait;
use platform_mesh_api::ConditionType;

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::kcp::Session;
use crate::object::{Kind, ObjectRef};

pub(super) struct Deployment;

#[async_trait]
impl Subroutine for Deployment {
    fn condition(&self) -> ConditionType {
        ConditionType::Deployment
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let switches = pass.context.settings.enabled;
        if !(switches.kcp_setup || switches.provider_secret || switches.feature_toggles) {
            return Ok(Done::default());
        }
        let session = pass.kcp();
        cert_manager_is_installed(session).await?;
        // kcp cannot start without this, so it must come before the wait for kcp.
        webhook::configure(session).await?;
        if session.flags().istio {
            istio::check(session).await?;
        }
        session.kcp_is_available().await.map(|()| Done::default())
    }
}

async fn cert_manager_is_installed(session: Session<'_>) -> Result<(), Halt> {
    for name in ["issuers.cert-manager.io", "certificates.cert-manager.io"] {
        let target = ObjectRef::new(Kind::CRD, "", name);
        let crd = session.applier.reader.get(&session.context.runtime, &target).await?;
        if !crd.is_some_and(|crd| crd.observed().is_true("Established")) {
            return Err(Halt::waiting(format!("cert-manager CRD {name} is not established")));
        }
    }
    Ok(())
}
