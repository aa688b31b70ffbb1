//! All that a pass does for a Provider, in order.

use super::{kubeconfig, workspace};
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::finalizers::{self, Teardown};
use crate::controllers::providers::status::{self, ChainReport, Unfinished};
use crate::model::provider::{DesiredProvider, ProviderWorkspace};
use crate::object::Key;
use crate::runtime::Blocked;
use crate::runtime::chain::Chain;

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ProviderReconciler";

const WORKSPACE: &str = "ProviderWorkspaceSubroutine";
const KUBECONFIG: &str = "ScopedKubeconfigSubroutine";

const WORKSPACE_FINALIZER: &str = "provider-workspace";
const KUBECONFIG_FINALIZER: &str = "scoped-kubeconfig";

/// `None` if nothing of the operator's holds up the Provider's deletion any more.
pub(super) async fn run(
    env: &ProviderEnv<'_>,
    key: &Key,
) -> Option<Result<ChainReport, Unfinished>> {
    Some(if env.live.deleting {
        Err(tear_down(env, key).await.err()?)
    } else {
        converge(env, key).await
    })
}

async fn converge(env: &ProviderEnv<'_>, key: &Key) -> Result<ChainReport, Unfinished> {
    let desired = DesiredProvider::read(key, env.live)
        .map_err(|why| Unfinished::Stopped(Blocked::invalid(why)))?;
    let (flags, mut chain) = (&env.context.settings.providers, enabled_chain(env));
    finalizers::add(
        env,
        &[(WORKSPACE_FINALIZER, flags.workspace), (KUBECONFIG_FINALIZER, flags.kubeconfig)],
    )
    .await?;

    let workspace = chain.run(WORKSPACE, Ok(workspace::run(env, &desired.workspace))).await;
    let kubeconfig =
        chain.run(KUBECONFIG, workspace.done().map(|()| kubeconfig::run(env, &desired))).await;

    let outcomes = chain.into_outcomes();
    let phase = status::phase(&outcomes, KUBECONFIG, |subroutine, _| match subroutine {
        WORKSPACE => "ProvisioningWorkspace",
        _ => "ProvisioningKubeconfig",
    });
    let is_written = flags.kubeconfig && kubeconfig.done().is_ok();
    let (secret, token_expiry) =
        (is_written.then_some(desired.secret.secret), kubeconfig.output.flatten());
    Ok(ChainReport { outcomes, phase, secret, stalled: None, token_expiry })
}

/// It needs no valid spec. With a name that no workspace can have, there is none to delete.
async fn tear_down(env: &ProviderEnv<'_>, key: &Key) -> Result<(), Unfinished> {
    let (mut teardown, own) =
        (Teardown::new(env, enabled_chain(env)), ProviderWorkspace::of(key).ok());
    teardown
        .step(
            KUBECONFIG,
            KUBECONFIG_FINALIZER,
            Box::pin(kubeconfig::tear_down(env, key, own.as_ref())),
        )
        .await?;
    teardown
        .step(WORKSPACE, WORKSPACE_FINALIZER, Box::pin(workspace::tear_down(env, own.as_ref())))
        .await
}

fn enabled_chain(env: &ProviderEnv<'_>) -> Chain {
    let (workspace, kubeconfig) =
        (env.context.settings.providers.workspace, env.context.settings.providers.kubeconfig);
    Chain::new(
        CONTROLLER,
        move |subroutine| if subroutine == WORKSPACE { workspace } else { kubeconfig },
    )
}
