//! All that a pass does for a ManagedProvider, in order.
//!
//! A `gate` holds back only what does not exist yet. What does is kept up to date, so neither a
//! platform that is not Ready nor an outage of kcp holds an edit.

use platform_mesh_api::Reason;

use super::deploy::{self, ReportedHealth};
use super::kubeconfig_copy::{self, TargetClusters};
use super::{provider_resource, prune, wait};
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::finalizers::{self, Teardown};
use crate::controllers::providers::status::{self, ChainReport, Unfinished};
use crate::model::provider::DesiredManagedProvider;
use crate::runtime::Blocked;
use crate::runtime::chain::{Chain, Needs};

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ManagedProviderReconciler";

const WAIT_PLATFORM_MESH: &str = "WaitPlatformMeshSubroutine";
const PROVIDER_RESOURCE: &str = "ProviderResourceSubroutine";
const WAIT_PROVIDER: &str = "WaitProviderSubroutine";
const KUBECONFIG_COPY: &str = "KubeconfigCopySubroutine";
const DEPLOY: &str = "DeploySubroutine";

const PROVIDER_FINALIZER: &str = "provider-resource";
const COPY_FINALIZER: &str = "kubeconfig-secret";
const DEPLOY_FINALIZER: &str = "runtime-deployments";

/// What the subroutines keep from pass to pass.
#[derive(Default)]
pub(super) struct ManagedMemory {
    clusters: TargetClusters,
    health: ReportedHealth,
}

/// `None` if nothing of the operator's holds up the ManagedProvider's deletion any more.
pub(super) async fn run(
    env: &ProviderEnv<'_>,
    memory: &mut ManagedMemory,
) -> Option<Result<ChainReport, Unfinished>> {
    Some(if env.live.deleting {
        Err(tear_down(env, memory).await.err()?)
    } else {
        converge(env, memory).await
    })
}

#[rustfmt::skip]
async fn converge(env: &ProviderEnv<'_>, memory: &mut ManagedMemory) -> Result<ChainReport, Unfinished> {
    if is_a_tenants(env) {
        return Err(Unfinished::Stopped(Blocked::invalid("metadata.namespace: a tenant may have no ManagedProvider")));
    }
    let desired = &DesiredManagedProvider::read(env.live).map_err(|why| Unfinished::Stopped(Blocked::invalid(why)))?;
    let (flags, mut chain) = (&env.context.settings.providers, enabled_chain(env));
    finalizers::add(env, &[
        (PROVIDER_FINALIZER, flags.resource && provider_resource::is_cleaned_up(env)),
        (COPY_FINALIZER, flags.kubeconfig_copy),
        (DEPLOY_FINALIZER, flags.deploy),
    ]).await?;

    let mesh = chain.run(WAIT_PLATFORM_MESH, Ok(wait::for_platform_mesh(env, desired))).await;
    let resource = chain.run(PROVIDER_RESOURCE, Ok(provider_resource::run(env, desired, mesh.done()))).await;
    let provider = chain.run(WAIT_PROVIDER, resource.done().map(|()| wait::for_provider(env, desired))).await;
    let provided = resource.done().after(&provider);
    let copy = chain.run(KUBECONFIG_COPY, provided.map(|()| kubeconfig_copy::run(env, desired, mesh.done(), &mut memory.clusters))).await;
    let gate = mesh.done().after(&resource).after(&provider).after(&copy);
    let deploy = chain.run(DEPLOY, Ok(deploy::run(env, &desired.charts, gate, &mut memory.health))).await;

    let outcomes = chain.into_outcomes();
    Ok(ChainReport {
        phase: status::phase(&outcomes, DEPLOY, phase_of),
        outcomes,
        secret: (flags.kubeconfig_copy && copy.done().is_ok()).then(|| desired.secret.secret.clone()),
        stalled: deploy.output.flatten(),
        token_expiry: None,
    })
}

/// It needs no valid spec.
#[rustfmt::skip]
async fn tear_down(env: &ProviderEnv<'_>, memory: &mut ManagedMemory) -> Result<(), Unfinished> {
    let mut teardown = Teardown::new(env, enabled_chain(env));
    teardown.step(DEPLOY, DEPLOY_FINALIZER, Box::pin(prune::tear_down(env))).await?;
    teardown.step(KUBECONFIG_COPY, COPY_FINALIZER, Box::pin(kubeconfig_copy::tear_down(env, &mut memory.clusters))).await?;
    teardown.step(PROVIDER_RESOURCE, PROVIDER_FINALIZER, Box::pin(provider_resource::tear_down(env))).await
}

fn phase_of(subroutine: &str, blocked: &Blocked) -> &'static str {
    match (subroutine, blocked.reason) {
        (_, Reason::AwaitingApproval) => "AwaitingApproval",
        (WAIT_PLATFORM_MESH, _) => "WaitingForPlatformMesh",
        (PROVIDER_RESOURCE, Reason::Contested) => "CopyingKubeconfigFailed",
        (PROVIDER_RESOURCE | WAIT_PROVIDER, _) => "WaitingForProvider",
        (KUBECONFIG_COPY, Reason::Stopped) => "CopyingKubeconfig",
        (KUBECONFIG_COPY, _) => "CopyingKubeconfigFailed",
        _ => "Deploying",
    }
}

fn enabled_chain(env: &ProviderEnv<'_>) -> Chain {
    let flags = &env.context.settings.providers;
    let switches = [
        (WAIT_PLATFORM_MESH, flags.wait_platform_mesh),
        (PROVIDER_RESOURCE, flags.resource),
        (WAIT_PROVIDER, flags.wait_provider),
        (KUBECONFIG_COPY, flags.kubeconfig_copy),
        (DEPLOY, flags.deploy),
    ];
    // What a tenant's asks to have deleted may be anyone's, so it goes without a teardown.
    let is_trusted = !is_a_tenants(env);
    Chain::new(CONTROLLER, move |subroutine| is_trusted && switches.contains(&(subroutine, true)))
}

fn is_a_tenants(env: &ProviderEnv<'_>) -> bool {
    env.context.settings.tenancy.tenant(env.live.key.namespace()).is_some()
}
