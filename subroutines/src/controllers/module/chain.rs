//! All that a pass does for a Module, in order.

use platform_mesh_api::ModuleCondition::{Apply, Outputs, Plan, Source, State};
use platform_mesh_api::{DeletionPolicy, ModuleStatus, PlanStatus};

use super::env::ModuleEnv;
use super::stored_record::StoredRecord;
use super::{outputs, plan, runs, source, state};
use crate::model::module::{DesiredModule, ModuleRecord};
use crate::runtime::{Blocked, Chain, Conclusion};

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ModuleReconciler";

const FINALIZER: &str = "core.platform-mesh.io/destroy";

/// What a pass has found, if it has run every subroutine.
pub(super) struct ModuleReport {
    pub record: ModuleRecord,
    pub plan: Option<PlanStatus>,
    pub state_to_adopt: Option<String>,
    pub is_queued: bool,
}

/// Returns `None` if nothing of the operator's blocks the Module's deletion any more.
pub(super) async fn run(
    env: &ModuleEnv<'_>,
    status: &ModuleStatus,
) -> Result<Option<(Conclusion, ModuleReport)>, Blocked> {
    let spec = DesiredModule::spec_of(env.live).map_err(Blocked::invalid)?;
    DesiredModule::check_name(env.live.key.name()).map_err(Blocked::invalid)?;
    let destroys = spec.deletion_policy == Some(DeletionPolicy::Delete);
    env.applier.set_finalizers(env.subject(), &[(FINALIZER, destroys)]).await?;
    if env.live.deleting
        && !(destroys && env.live.finalizers().iter().any(|name| name == FINALIZER))
    {
        return Ok(None);
    }
    let mut stored = StoredRecord::load(env, status).await?;
    let tenant = env.context.settings.tenancy.tenant(env.live.key.namespace());
    let desired = &match DesiredModule::read(env.live, tenant) {
        Ok(desired) => desired,
        Err(why) => {
            runs::follow(env, None, &mut stored).await?;
            let is_gone = end_deletion(env, stored.get()).await?;
            return if is_gone { Ok(None) } else { Err(Blocked::invalid(why)) };
        }
    };
    let mut chain = Chain::new(CONTROLLER, |_| true);

    let input = chain.run(Source, source::run(env, desired, stored.get())).await;
    let valid = input.as_ref().ok();
    let active = runs::follow(env, valid.map(|input| (desired, input)), &mut stored).await?;
    let wrong_state = chain.run_always(State, state::run(env, desired, valid, &mut stored)).await;
    if end_deletion(env, stored.get()).await? {
        return Ok(None);
    }
    let input = input.and_then(|input| chain.require(&[State]).map(|()| input));
    let plan = chain.run(Plan, plan::run(env, desired, &input, active, &mut stored)).await;
    let plan = plan.unwrap_or_default();
    chain.check(Apply, plan::apply(&plan, chain.require(&[Plan]))).await;
    // Outputs are written also while a later plan waits or fails, since releases may be using them.
    chain.check(Outputs, outputs::run(env, desired, &mut stored)).await;

    let mut conclusion = chain.conclude();
    conclusion.stalled =
        conclusion.cause.clone().filter(|_| plan.is_stalled || wrong_state.is_some());
    let state_to_adopt = wrong_state.and_then(|mismatch| mismatch.id).or(plan.state_to_adopt);
    Ok(Some((
        conclusion,
        ModuleReport {
            record: stored.get().clone(),
            plan: plan.waiting,
            state_to_adopt,
            is_queued: plan.is_queued,
        },
    )))
}

/// Lets a deleted Module go once it has no resources, and returns whether the Module is gone. The state,
/// the snapshots and the record stay.
async fn end_deletion(env: &ModuleEnv<'_>, record: &ModuleRecord) -> Result<bool, Blocked> {
    if !env.live.deleting || record.may_have_resources() {
        return Ok(false);
    }
    outputs::delete_all(env, record).await?;
    env.applier.set_finalizers(env.subject(), &[(FINALIZER, false)]).await?;
    Ok(true)
}
