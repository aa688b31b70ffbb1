//! All that a pass does for a Provider, in order.

use platform_mesh_api::ProviderCondition::{self, ScopedKubeconfig, Workspace};

use super::{kubeconfig, workspace};
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::finalizers::{self, Teardown};
use crate::controllers::providers::status::{self, ProviderReport};
use crate::model::provider::{DesiredProvider, ProviderWorkspace};
use crate::object::Key;
use crate::runtime::{Blocked, Chain, Conclusion};
use crate::settings::ProviderSettings;

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ProviderReconciler";

/// Returns `None` if nothing of the operator's blocks the Provider's deletion any more.
pub(super) async fn run(env: &ProviderEnv<'_>, key: &Key) -> Option<ProviderReport> {
    let report = if env.live.deleting {
        Err(tear_down(env, key).await.err()?)
    } else {
        converge(env, key).await
    };
    Some(report.unwrap_or_else(|conclusion| ProviderReport::unfinished(env.live, conclusion)))
}

async fn converge(env: &ProviderEnv<'_>, key: &Key) -> Result<ProviderReport, Conclusion> {
    let desired = DesiredProvider::read(key, env.live).map_err(Blocked::invalid)?;
    let (flags, mut chain) = (&env.context.settings.providers, enabled_chain(env));
    finalizers::add(
        env,
        &[(finalizers::WORKSPACE, flags.workspace), (finalizers::KUBECONFIG, flags.kubeconfig)],
    )
    .await?;

    chain.check(Workspace, workspace::run(env, &desired.workspace)).await;
    let gate = chain.require(&[Workspace]);
    let expiry = chain.run(ScopedKubeconfig, kubeconfig::run(env, &desired, gate)).await;

    let is_written = flags.kubeconfig && chain.require(&[ScopedKubeconfig]).is_ok();
    Ok(ProviderReport {
        phase: status::phase(&chain, ScopedKubeconfig, |subroutine, _| match subroutine {
            Workspace => "ProvisioningWorkspace",
            _ => "ProvisioningKubeconfig",
        }),
        conclusion: chain.conclude(),
        secret: is_written.then_some(desired.secret.secret),
        token_expiry: expiry.ok().flatten(),
    })
}

/// A teardown needs no valid spec. A Provider with a name that no workspace can have has none to delete.
async fn tear_down(env: &ProviderEnv<'_>, key: &Key) -> Result<(), Conclusion> {
    let mut teardown = Teardown::new(env, enabled_chain(env));
    let own = ProviderWorkspace::of(key).ok();
    let revocation = Box::pin(kubeconfig::tear_down(env, key, own.as_ref()));
    teardown.step(ScopedKubeconfig, finalizers::KUBECONFIG, revocation).await?;
    let removal = Box::pin(workspace::tear_down(env, own.as_ref()));
    teardown.step(Workspace, finalizers::WORKSPACE, removal).await
}

fn enabled_chain(env: &ProviderEnv<'_>) -> Chain<ProviderCondition> {
    let ProviderSettings { workspace, kubeconfig, .. } = env.context.settings.providers;
    Chain::new(
        CONTROLLER,
        move |subroutine| if subroutine == Workspace { workspace } else { kubeconfig },
    )
}
