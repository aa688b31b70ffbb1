//! The chain: all that a pass does for a PlatformMesh, in order.
//!
//! Every pass starts at the top, and nothing sleeps, so no wait can delay an edit. Each subroutine gets the
//! results of earlier subroutines as arguments. If such a result is an error, the subroutine's condition is
//! False and names what is missing.

use super::deliver::data::{self, DataReport};
use super::deliver::recall;
use platform_mesh_api::ConditionType::{
    Deployment, FeatureToggle, GitRepository, HelmRelease, HelmRepository, KcpSetup, OciChart,
    OcmResource, Plan, Profile, ProviderSecret, Prune, Rollout, Wait,
};
use platform_mesh_api::{DeletionPolicy, FINALIZER};

use super::deliver::{self, Platform, prune, retry, rollout, teardown};
use super::env::Env;
use super::input::{ocm_resource, profile, release_index};
use super::kcp::{SettingsInForce, deployment, feature_toggle, provider_secret, setup};
use super::status::{Carryover, PassEnd, PassFindings};
use super::switches::enabled_chain;
use super::{plan, wait};
use crate::delivery::Undeleted;
use crate::runtime::cluster::Failure;
use crate::runtime::{Blocked, Conclusion};

/// What each subroutine keeps from pass to pass. After a restart, work is repeated.
#[derive(Default)]
pub(super) struct ChainMemory {
    profile: profile::ProfileMemory,
    ocm: ocm_resource::OcmMemory,
    plan: plan::PlanMemory,
    pub rollout: rollout::RolloutMemory,
}

/// `previous` is how far the previous pass has got.
pub(super) async fn converge(
    env: &Env<'_>,
    previous: &Carryover,
    memory: &mut ChainMemory,
) -> (Conclusion, PassFindings) {
    let mut chain = enabled_chain(env);

    // From the input to the revision in force, which stays in force while the input is invalid.
    let input = chain.run_always(Profile, profile::run(env, &mut memory.profile)).await;
    env.context.release_indexes.publish(env.key(), release_index::of(env, &input).await);
    let resolved = chain.run(OcmResource, ocm_resource::run(env, &input, &mut memory.ocm)).await;
    let so_far = (previous.revisions, memory.rollout.progress(), &previous.kept[..]);
    let planning = plan::run(env, &input, &resolved, so_far, &mut memory.plan);
    let planned = chain.run_always(Plan, planning).await;

    // Which components move to the revision in force now. The other components stay as they were.
    recall::workloads(env, &planned, &previous.reports);
    let platform = Platform::of(env, &planned).await;
    let retried = retry::run(env, &platform, &previous.retried).await;
    let rollout = rollout::run(env, &platform, &retried, &previous.reports, &mut memory.rollout);
    let running = chain.run(Rollout, rollout).await;

    // Sources go first: Flux delays an upgrade while the release's source has an unobserved change.
    let helm = chain.run(HelmRepository, deliver::helm_repository(&running)).await;
    let git = chain.run(GitRepository, deliver::git_repository(&running)).await;
    let oci = chain.run(OciChart, deliver::oci_chart(&running)).await;
    let written = chain.run(HelmRelease, deliver::helm_release(&running, [helm, git, oci])).await;
    let DataReport { kept, blockers } =
        data::run(env, &running, &written, previous.revisions.pruned, &planned.report.kept).await;
    let pruned =
        chain.run(Prune, prune::run(env, &running, &written, previous.revisions, blockers)).await;
    planned.tidy_up(env).await;

    // kcp, which the platform's releases install.
    let settings = SettingsInForce::of(env, &planned);
    chain.check(Deployment, deployment::run(env, &planned)).await;
    let kcp = chain.run(KcpSetup, setup::run(env, &settings, chain.require(&[Deployment]))).await;
    let gate = chain.require(&[KcpSetup, Deployment]);
    chain.check(ProviderSecret, provider_secret::run(env, &settings, gate)).await;
    let gate = chain.require(&[ProviderSecret, KcpSetup, Deployment]);
    chain.check(FeatureToggle, feature_toggle::run(env, &settings, gate)).await;

    // Whether everything has come up.
    let reports = deliver::health(&running, written, &previous.reports).await;
    chain.check(Wait, wait::run(env, &settings, &reports, &kcp)).await;

    let in_force = planned.in_force.as_ref().ok().map(|in_force| &*in_force.revision);
    let is_delivered = chain.is_done_after(Plan);
    let progress =
        previous.next(in_force, pruned.as_ref().ok(), is_delivered, reports, retried, kept);
    let findings =
        PassFindings::new(env, input, resolved, &planned, &running, (pruned, kcp), progress);
    drop(platform);
    (chain.conclude(), PassFindings { in_force: planned.in_force.ok(), ..findings })
}

/// Only a teardown needs the finalizer, which would block a PlatformMesh's deletion while no operator runs.
pub(super) async fn add_finalizer(env: &Env<'_>) -> Result<(), Failure> {
    if env.mesh.spec.deletion_policy == Some(DeletionPolicy::Delete) && !env.mesh.spec.suspend {
        env.applier.set_finalizers(env.subject(), &[(FINALIZER, true)]).await?;
    }
    Ok(())
}

/// With `deletionPolicy: Delete`, undoes the chain from its end. Returns `None` once nothing of the
/// operator's blocks the deletion.
pub(super) async fn tear_down(
    env: &Env<'_>,
    memory: &mut ChainMemory,
) -> Option<(Conclusion, PassEnd)> {
    let is_due = env.mesh.spec.deletion_policy == Some(DeletionPolicy::Delete)
        && env.live.finalizers().iter().any(|name| name == FINALIZER);
    let (chain, mut undeleted) = (enabled_chain(env), Vec::new());
    let steps = async {
        let input = profile::run(env, &mut memory.profile).await.output;
        let (blueprint, revisions) = (input.blueprint.as_deref().ok(), &mut memory.plan.revisions);
        chain.finalize(Prune, teardown::check(env, blueprint, revisions)).await?;
        chain.finalize(FeatureToggle, feature_toggle::tear_down(env.kcp)).await?;
        chain.finalize(ProviderSecret, provider_secret::tear_down(env.kcp)).await?;
        chain.finalize(KcpSetup, setup::tear_down(env.kcp)).await?;
        let removal = async {
            undeleted = teardown::remove_all(env, blueprint, revisions).await?;
            Blocked::any_of(Undeleted::blockers(&undeleted))
        };
        chain.finalize(Prune, removal).await?;
        chain.finalize(Plan, plan::tear_down(env)).await
    };
    if is_due && let Err((subroutine, blocked)) = Box::pin(steps).await {
        let conclusion = Conclusion::of([(subroutine, Err(blocked.about("the deletion waits")))]);
        return Some((conclusion, PassEnd::Deleting(undeleted)));
    }
    let removed = env.applier.set_finalizers(env.subject(), &[(FINALIZER, false)]).await;
    Some((removed.err()?.into(), PassEnd::Interrupted))
}
