//! The chain: all that a pass does for a PlatformMesh, in order.
//!
//! Every pass starts at the top, and nothing sleeps, so no wait can hold back an edit. A line with
//! `chain.run` has a condition. It is given what it needs through `map`, and when that is missing
//! the condition is False and names it.

use platform_mesh_api::ConditionType::{
    Deployment, FeatureToggle, GitRepository, HelmRelease, HelmRepository, KcpSetup, OciChart,
    OcmResource, Plan, Profile, ProviderSecret, Prune, Wait,
};
use platform_mesh_api::ROLLOUT_CONDITION;

use super::ending::{ChainResult, Completed, Stopped};
use super::env::Env;
use super::revisions::RevisionProgress;
use super::subroutines::*;
use super::switches::enabled_chain;
use crate::kcp::{KcpMemory, KcpPass};
use crate::runtime::chain::{Needs, outputs};

#[rustfmt::skip]
async fn converge(env: &Env<'_>, memory: &mut ChainMemory) -> Result<Completed, Stopped> {
    let (mut chain, kcp_pass) = (enabled_chain(env), KcpPass::default());
    let kcp = env.kcp(&memory.kcp, &kcp_pass);
    finalizer::add(env).await?;
    last_ready::restore(env, &mut memory.progress.last_ready);

    // From the input to the revision in force, which stays in force while the input is invalid.
    let profile = chain.run_always(Profile, profile::run(env, &mut memory.profile)).await;
    let blueprint = profile.gave(|it| it.blueprint.as_ref());
    release_index::publish(env, blueprint.ok()).await;
    let ocm = chain.run(OcmResource, blueprint.map(|it| ocm_resource::run(env, it, &mut memory.ocm))).await;
    let resolutions = ocm.gave(Option::as_ref);
    let plan = chain.run(Plan, Ok(plan::run(env, kcp, blueprint, resolutions, memory.progress, &mut memory.plan))).await;
    let (recorded, settings) = (plan::in_force(&plan), plan::settings(env, &plan));

    // Which components move to it now. The others keep what they had.
    let retry = retry::run(env, recorded.ok(), &mut memory.handled_retry).await;
    let rollout = chain.run(ROLLOUT_CONDITION, recorded.map(|it| rollout::run(env, it, retry.as_ref(), &mut memory.rollout))).await;
    let in_force = recorded.and(rollout.gave(|it| Some(&it.in_force)));

    // Sources go first: Flux holds an upgrade while its source has a change that it has not seen.
    let helm = chain.run(HelmRepository, in_force.map(|it| helm_repository::run(env, it))).await;
    let git = chain.run(GitRepository, in_force.map(|it| git_repository::run(env, it))).await;
    let oci = chain.run(OciChart, in_force.map(|it| oci_chart::run(env, it))).await;
    let sources = in_force.and_also(outputs([&helm, &git, &oci]));
    let releases = chain.run(HelmRelease, sources.map(|(it, sources)| helm_release::run(env, it, sources))).await;
    let unwritten = in_force.and_also(releases.gave(Some));
    chain.run(Prune, unwritten.map(|(it, unwritten)| prune::run(env, it, unwritten, &mut memory.progress.pruned))).await;
    revision_annotation::write(env, in_force.ok(), &memory.plan.revisions).await;
    revision_history::trim(env, in_force.ok()).await;

    // kcp, which those releases install.
    let settings = settings.as_ref().map_err(|unmet| *unmet);
    let deployment = chain.run(Deployment, in_force.map(|_| deployment::run(env, kcp))).await;
    let setup = chain.run(KcpSetup, settings.after(&deployment).map(|it| kcp_setup::run(env, kcp, it))).await;
    let gate = setup.done().after(&deployment);
    let secrets = chain.run(ProviderSecret, settings.map(|it| provider_secret::run(env, kcp, it, gate))).await;
    let gated = settings.after(&secrets).after(&setup).after(&deployment);
    chain.run(FeatureToggle, gated.map(|it| feature_toggle::run(env, kcp, it))).await;

    // Whether it has all come up.
    let health = release_health::check(env, in_force.ok(), helm.output.as_ref(), &mut memory.health).await;
    let deferred = setup.output.as_ref().and_then(|it| it.deferred.as_ref());
    chain.run(Wait, settings.map(|it| wait::run(env, kcp, it, &health, deferred))).await;
    last_ready::note(in_force.ok(), &health, chain.is_done_after(Plan), &mut memory.progress.last_ready);
    rollout::note(releases.output, &health, &mut memory.rollout);

    Ok(Completed {
        pins: resolutions.ok().map(|it| it.pin_statuses(env.key().namespace())),
        outcomes: chain.into_outcomes(),
        observed_profile: profile.output.and_then(|it| it.digest),
        plan: plan.output.map(|it| it.report),
        rollout: rollout.output,
        handled_retry: memory.handled_retry.clone(),
        last_ready: memory.progress.last_ready,
        workspaces: setup.output.and_then(|it| it.workspaces),
        health,
    })
}

/// With `deletionPolicy: Delete` it undoes the chain from its end, as far as it can get.
async fn tear_down(env: &Env<'_>, memory: &mut ChainMemory) -> Result<(), Stopped> {
    if finalizer::is_teardown_due(env) {
        let (chain, kcp_pass) = (enabled_chain(env), KcpPass::default());
        let kcp = env.kcp(&memory.kcp, &kcp_pass);
        let blueprint = profile::run(env, &mut memory.profile).await.output.blueprint;
        let (blueprint, revisions) = (blueprint.as_deref(), &mut memory.plan.revisions);
        chain.finalize(Prune, prune::check_teardown(env, blueprint, revisions)).await?;
        chain.finalize(FeatureToggle, feature_toggle::tear_down(kcp)).await?;
        chain.finalize(ProviderSecret, provider_secret::tear_down(kcp)).await?;
        chain.finalize(KcpSetup, kcp_setup::tear_down(kcp)).await?;
        chain.finalize(Prune, prune::tear_down(env, blueprint, revisions)).await?;
        chain.finalize(Plan, plan::tear_down(env)).await?;
    }
    Ok(finalizer::remove(env).await?)
}

/// One pass. `None` if nothing of the operator's holds up the PlatformMesh's deletion any more.
pub(super) async fn run(env: &Env<'_>, memory: &mut ChainMemory) -> Option<ChainResult> {
    let ending = match env.spec_error {
        Some(error) => Err(Stopped::UnreadableSpec(error.clone())),
        None if env.live.deleting => Err(tear_down(env, memory).await.err()?),
        None => converge(env, memory).await,
    };
    let tokens = token_renewal::run(env, env.kcp(&memory.kcp, &KcpPass::default())).await;
    Some(ChainResult { ending, tokens })
}

/// What the subroutines keep from pass to pass. A restart loses it: work is then repeated, waits
/// start anew, and Prune checks the revision's retired objects again.
#[derive(Default)]
pub(super) struct ChainMemory {
    profile: profile::ProfileMemory,
    ocm: ocm_resource::OcmMemory,
    plan: plan::PlanMemory,
    progress: RevisionProgress,
    handled_retry: Option<String>,
    rollout: rollout::RolloutMemory,
    health: release_health::HealthMemory,
    kcp: KcpMemory,
}

impl ChainMemory {
    /// Keeps only what is known of kcp.
    pub fn forget_the_cluster(&mut self) {
        *self = Self { kcp: std::mem::take(&mut self.kcp), ..Self::default() };
    }
}
