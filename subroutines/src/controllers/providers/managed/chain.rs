//! All that a pass does for a ManagedProvider, in order.
//!
//! A `gate` blocks only the objects that do not exist yet. Existing objects are kept up to date, so neither a
//! platform that is not Ready nor an outage of kcp blocks an edit.

use platform_mesh_api::ProviderCondition::{
    self, Deploy, KubeconfigCopy, ProviderResource, WaitPlatformMesh, WaitProvider,
};

use super::kubeconfig_copy::{self, TargetClusters};
use super::{deploy, provider_resource, prune, wait};
use crate::controllers::providers::env::ProviderEnv;
use crate::controllers::providers::finalizers::{self, Teardown};
use crate::controllers::providers::status::{self, ProviderReport};
use crate::delivery::{Reports, WorkloadMemory};
use crate::model::provider::DesiredManagedProvider;
use crate::runtime::{Blocked, Category, Chain, Conclusion};

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ManagedProviderReconciler";

#[derive(Default)]
pub(super) struct ManagedMemory {
    clusters: TargetClusters,
    /// The charts' reports of the previous pass.
    reports: Reports,
    workloads: WorkloadMemory,
}

/// Returns `None` if nothing of the operator's blocks the ManagedProvider's deletion any more.
pub(super) async fn run(
    env: &ProviderEnv<'_>,
    memory: &mut ManagedMemory,
) -> Option<ProviderReport> {
    let report = if env.live.deleting {
        Err(tear_down(env, memory).await.err()?)
    } else {
        converge(env, memory).await
    };
    Some(report.unwrap_or_else(|conclusion| ProviderReport::unfinished(env.live, conclusion)))
}

async fn converge(
    env: &ProviderEnv<'_>,
    memory: &mut ManagedMemory,
) -> Result<ProviderReport, Conclusion> {
    if is_in_tenant_namespace(env) {
        return Err(
            Blocked::invalid("metadata.namespace: a tenant may have no ManagedProvider").into()
        );
    }
    let desired = &DesiredManagedProvider::read(env.live).map_err(Blocked::invalid)?;
    let (flags, mut chain) = (&env.context.settings.providers, enabled_chain(env));
    let needed = [
        (finalizers::PROVIDER, flags.resource && provider_resource::is_cleaned_up(env)),
        (finalizers::COPY, flags.kubeconfig_copy),
        (finalizers::DEPLOY, flags.deploy),
    ];
    finalizers::add(env, &needed).await?;

    chain.check(WaitPlatformMesh, wait::for_platform_mesh(env, desired)).await;
    let mesh_gate = chain.require(&[WaitPlatformMesh]);
    chain.check(ProviderResource, provider_resource::run(env, desired, mesh_gate.clone())).await;
    let gate = chain.require(&[ProviderResource]);
    chain.check(WaitProvider, wait::for_provider(env, desired, gate)).await;
    let provided = chain.require(&[ProviderResource, WaitProvider]);
    let copy = kubeconfig_copy::run(env, desired, provided, mesh_gate, &mut memory.clusters);
    chain.check(KubeconfigCopy, copy).await;
    let gate = chain.require(&[WaitPlatformMesh, ProviderResource, WaitProvider, KubeconfigCopy]);
    let reports = chain
        .run(Deploy, deploy::run(env, &desired.charts, gate, (&memory.reports, &memory.workloads)))
        .await;

    memory.reports = reports.unwrap_or_default();
    memory.workloads.retain(|chart| memory.reports.contains_key(chart));
    let is_copied = flags.kubeconfig_copy && chain.require(&[KubeconfigCopy]).is_ok();
    let stalled = memory
        .reports
        .values()
        .find_map(|report| report.stalled().or_else(|| report.lacks_chart()));
    Ok(ProviderReport {
        phase: status::phase(&chain, Deploy, phase_of),
        conclusion: Conclusion { stalled, ..chain.conclude() },
        secret: is_copied.then(|| desired.secret.secret.clone()),
        token_expiry: None,
    })
}

/// A teardown needs no valid spec.
async fn tear_down(env: &ProviderEnv<'_>, memory: &mut ManagedMemory) -> Result<(), Conclusion> {
    let mut teardown = Teardown::new(env, enabled_chain(env));
    teardown.step(Deploy, finalizers::DEPLOY, Box::pin(prune::tear_down(env))).await?;
    let copies = Box::pin(kubeconfig_copy::tear_down(env, &mut memory.clusters));
    teardown.step(KubeconfigCopy, finalizers::COPY, copies).await?;
    let provider = Box::pin(provider_resource::tear_down(env));
    teardown.step(ProviderResource, finalizers::PROVIDER, provider).await
}

fn phase_of(subroutine: ProviderCondition, category: Category) -> &'static str {
    match (subroutine, category) {
        (_, Category::AwaitingApproval) => "AwaitingApproval",
        (WaitPlatformMesh, _) => "WaitingForPlatformMesh",
        (ProviderResource, Category::Contested) => "CopyingKubeconfigFailed",
        (ProviderResource | WaitProvider, _) => "WaitingForProvider",
        (KubeconfigCopy, _) if category.is_waiting() => "CopyingKubeconfig",
        (KubeconfigCopy, _) => "CopyingKubeconfigFailed",
        _ => "Deploying",
    }
}

fn enabled_chain(env: &ProviderEnv<'_>) -> Chain<ProviderCondition> {
    let flags = &env.context.settings.providers;
    let switches = [
        (WaitPlatformMesh, flags.wait_platform_mesh),
        (ProviderResource, flags.resource),
        (WaitProvider, flags.wait_provider),
        (KubeconfigCopy, flags.kubeconfig_copy),
        (Deploy, flags.deploy),
    ];
    // A tenant's ManagedProvider may list anyone's objects, so it is deleted without a teardown.
    let is_trusted = !is_in_tenant_namespace(env);
    Chain::new(CONTROLLER, move |subroutine| is_trusted && switches.contains(&(subroutine, true)))
}

fn is_in_tenant_namespace(env: &ProviderEnv<'_>) -> bool {
    env.context.settings.tenancy.tenant(env.live.key.namespace()).is_some()
}
