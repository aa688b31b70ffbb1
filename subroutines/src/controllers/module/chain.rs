//! All that a pass does for a Module, in order.

use platform_mesh_api::{DeletionPolicy, ModuleStatus, PlanStatus, Reason};

use super::env::{ModuleEnv, StoredRecord};
use super::{outputs, plan, runs, source, state};
use crate::model::module::{DesiredModule, ModuleRecord};
use crate::object::Kind;
use crate::runtime::Blocked;
use crate::runtime::chain::{Chain, Needs, Outcome};

/// The label `controller` of the metrics.
pub(super) const CONTROLLER: &str = "ModuleReconciler";

const SOURCE: &str = "SourceSubroutine";
const STATE: &str = "StateSubroutine";
const PLAN: &str = "PlanSubroutine";
const APPLY: &str = "ApplySubroutine";
const OUTPUTS: &str = "OutputsSubroutine";

const FINALIZER: &str = "core.platform-mesh.io/destroy";

/// A pass that has run every subroutine.
pub(super) struct ModuleReport {
    pub outcomes: Vec<(&'static str, Outcome)>,
    pub record: ModuleRecord,
    pub plan: Option<PlanStatus>,
    pub state_to_adopt: Option<String>,
    pub is_stalled: bool,
}

impl ModuleReport {
    /// The errors of the other subroutines are those of runs. A write that fails sets its own retry.
    pub fn has_failed_request(&self) -> bool {
        self.outcomes.iter().any(|(name, outcome)| {
            ![PLAN, APPLY].contains(name)
                && outcome.as_ref().is_err_and(|it| it.reason == Reason::Error)
        })
    }
}

/// `None` if nothing of the operator's holds up the Module's deletion any more.
#[rustfmt::skip]
pub(super) async fn run(env: &ModuleEnv<'_>, status: &ModuleStatus) -> Result<Option<ModuleReport>, Blocked> {
    let spec = DesiredModule::spec_of(env.live).map_err(Blocked::invalid)?;
    DesiredModule::check_name(env.live.key.name()).map_err(Blocked::invalid)?;
    if !hold_deletion(env, spec.deletion_policy == Some(DeletionPolicy::Delete)).await? {
        return Ok(None);
    }
    let mut stored = StoredRecord::load(env, status).await?;
    let desired = &match DesiredModule::read(env.live, env.context.settings.tenancy.tenant(env.live.key.namespace())) {
        Ok(desired) => desired,
        Err(why) => {
            runs::follow(env, None, &mut stored).await?;
            return end_deletion(env, stored.get()).await?.map_or(Err(Blocked::invalid(why)), |()| Ok(None));
        }
    };
    let mut chain = Chain::new(CONTROLLER, |_| true);

    let source = chain.run(SOURCE, Ok(source::run(env, desired, stored.get()))).await;
    let input = source.gave(Option::as_ref);
    let active = runs::follow(env, input.ok().map(|input| (desired, input)), &mut stored).await?;
    let state = chain.run(STATE, Ok(state::run(env, desired, input.ok(), &mut stored))).await;
    if end_deletion(env, stored.get()).await?.is_some() {
        return Ok(None);
    }
    let plan = chain.run(PLAN, input.after(&state).map(|input| plan::run(env, desired, input, active, &mut stored))).await;
    chain.run(APPLY, plan.gave(Some).after(&plan).map(plan::apply)).await;
    // Also while a later plan waits or fails, since releases may be using the outputs.
    chain.run(OUTPUTS, Ok(outputs::run(env, stored.get()))).await;

    let (plan, wrong_state) = (plan.output.unwrap_or_default(), state.output.flatten());
    Ok(Some(ModuleReport {
        outcomes: chain.into_outcomes(),
        record: stored.get().clone(),
        is_stalled: plan.is_stalled || wrong_state.is_some(),
        plan: plan.waiting,
        state_to_adopt: wrong_state.and_then(|it| it.id).or(plan.state_to_adopt),
    }))
}

/// Adds or removes the finalizer. Returns whether the Module is still the operator's business.
async fn hold_deletion(env: &ModuleEnv<'_>, is_wanted: bool) -> Result<bool, Blocked> {
    let (present, is_deleted) = (env.live.finalizers(), env.live.deleting);
    let has_it = present.iter().any(|it| it == FINALIZER);
    // The server takes no new finalizer for an object that is deleted.
    let keeps_it = is_wanted && (has_it || !is_deleted);
    if keeps_it != has_it {
        let others = present.iter().filter(|it| *it != FINALIZER).cloned();
        let all: Vec<_> = others.chain(keeps_it.then(|| FINALIZER.into())).collect();
        env.applier.set_finalizers(env.cluster, Kind::MODULE, env.live, &all).await?;
    }
    Ok(keeps_it || !is_deleted)
}

/// Lets a deleted Module go, once it has no resources. Its state, snapshots and record stay.
async fn end_deletion(env: &ModuleEnv<'_>, record: &ModuleRecord) -> Result<Option<()>, Blocked> {
    if !env.live.deleting || record.may_have_resources() {
        return Ok(None);
    }
    outputs::write(env, &Default::default()).await?;
    hold_deletion(env, false).await.map(|_| Some(()))
}
