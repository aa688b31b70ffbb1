//! The chain: the subroutines in their order, and the loop that runs them.
//!
//! Every pass starts at the top. A subroutine runs only if what it needs holds in this pass, and
//! none sleeps, so no wait can hold back an edit.

mod argo_cd;
mod context;
mod deletion;
mod deployment;
mod feature_toggle;
mod health;
mod helm_release;
mod install_order;
mod kcp_setup;
mod measure;
mod mesh;
mod ocm_resource;
mod pass;
mod plan;
mod profile;
mod provider_secret;
mod prune;
mod reconciler;
mod record;
mod recovery;
mod report;
mod sources;
mod status;
mod subroutine;
mod wait;

use platform_mesh_api::ConditionType;
use tracing::Instrument;

pub use self::context::Context;
pub(crate) use self::measure::count_subroutine;
use self::measure::{Action, measured};
pub use self::measure::{Controller, count_reconcile, register_metrics};
use self::pass::Pass;
pub use self::reconciler::{Reconciler, Report};
use self::subroutine::{Need, Subroutine};
use crate::apply::Halt;

const CHAIN: &[&dyn Subroutine] = &[
    &profile::Profile,
    &ocm_resource::OcmResource,
    &plan::Plan,
    // Sources go first: Flux holds an upgrade while its OCIRepository has an unobserved change.
    &sources::HELM_REPOSITORY,
    &sources::GIT_REPOSITORY,
    &sources::OCI_CHART,
    &helm_release::HelmRelease,
    &prune::Prune,
    &deployment::Deployment,
    &kcp_setup::KcpSetup,
    &provider_secret::ProviderSecret,
    &feature_toggle::FeatureToggle,
    &wait::Wait,
];

fn enabled(pass: &Pass<'_>) -> Vec<&'static dyn Subroutine> {
    CHAIN.iter().copied().filter(|step| step.is_enabled(pass.context.settings.enabled)).collect()
}

async fn run(pass: &mut Pass<'_>) {
    for step in enabled(pass) {
        let span = tracing::info_span!("subroutine", name = step.condition().as_str());
        let outcome = match step.needs().iter().find_map(|need| unmet(*need, pass)) {
            Some(gate) => Err(held(step, gate, pass).instrument(span).await),
            None => {
                measured(step.condition(), Action::Process, step.run(pass).instrument(span)).await
            }
        };
        pass.conclude(step.condition(), outcome);
    }
}

/// The outcome of a subroutine whose needs are not met.
async fn held(step: &dyn Subroutine, gate: Halt, pass: &mut Pass<'_>) -> Halt {
    if unmet(Need::Revision, pass).is_some() {
        return gate;
    }
    match step.maintain(pass).await {
        Ok(()) => gate,
        Err(halt) => {
            Halt::new(gate.reason, format!("{}; meanwhile {}", gate.message, halt.message))
        }
    }
}

/// Undoes the chain from its end, as far as it can get.
async fn tear_down(pass: &mut Pass<'_>) -> Result<(), (ConditionType, Halt)> {
    for step in enabled(pass).into_iter().rev() {
        let outcome = measured(step.condition(), Action::Finalize, step.tear_down(pass)).await;
        outcome.map_err(|halt| (step.condition(), halt))?;
    }
    Ok(())
}

fn unmet(need: Need, pass: &Pass<'_>) -> Option<Halt> {
    let cause =
        |condition| pass.outcomes.iter().find(|(type_, _)| *type_ == condition)?.1.as_ref().err();
    match need {
        // A subroutine that is switched off has no outcome, and holds nothing.
        Need::Condition(condition) => {
            cause(condition).map(|_| Halt::waiting(format!("needs {condition}")))
        }
        Need::Revision => (cause(ConditionType::Plan).filter(|_| pass.revision.is_none()))
            .map(|halt| Halt::waiting(format!("needs a revision in force: {}", halt.message))),
    }
}
