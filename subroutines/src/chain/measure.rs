//! The metrics of passes and subroutines. The loop measures; no subroutine measures itself.

use std::time::{Duration, Instant};

use metrics::{counter, histogram};
use platform_mesh_api::{ConditionType, Reason};

use super::CHAIN;
use super::subroutine::Outcome;
use crate::object::Kind;
use crate::settings::Switches;

/// The value of the label `controller`.
#[derive(Clone, Copy)]
pub enum Controller {
    /// The chain.
    PlatformMesh,
    /// Users' own Resources.
    Resource,
}

impl Controller {
    fn label(self) -> &'static str {
        match self {
            Self::PlatformMesh => "PlatformMeshReconciler",
            Self::Resource => "ResourceReconciler",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Process,
    Finalize,
}

fn result(failed: bool) -> &'static str {
    if failed { "error" } else { "success" }
}

fn is_error(reason: Reason) -> bool {
    matches!(reason, Reason::Error | Reason::InvalidInput)
}

/// Creates the counters at zero, so that `rate()` sees their first step.
pub fn register_metrics(switches: Switches) {
    for failed in [false, true] {
        for controller in [Controller::PlatformMesh, Controller::Resource] {
            add_reconciles(controller, failed, 0);
        }
        for step in CHAIN.iter().filter(|step| step.is_enabled(switches)) {
            let subroutine = step.condition().as_str();
            counter!("platform_mesh_operator_subroutine_total", "subroutine" => subroutine, "result" => result(failed)).increment(0);
            let controller = Controller::PlatformMesh.label();
            counter!("lifecycle_subroutine_errors_total", "controller" => controller, "subroutine" => subroutine, "action" => "process").increment(0);
        }
    }
    for kind in Kind::DELIVERED.into_iter().chain([Kind::RESOURCE]) {
        counter!("platform_mesh_operator_writes_skipped_total", "kind" => kind.name()).increment(0);
        for verb in ["create", "update", "delete"] {
            counter!("platform_mesh_operator_writes_total", "kind" => kind.name(), "verb" => verb)
                .increment(0);
        }
    }
}

/// Counts one pass. A wait is a success, as in the Go operator.
pub fn count_reconcile(controller: Controller, failed: bool, took: Duration) {
    add_reconciles(controller, failed, 1);
    histogram!("controller_runtime_reconcile_time_seconds", "controller" => controller.label())
        .record(took);
}

fn add_reconciles(controller: Controller, failed: bool, count: u64) {
    let controller = controller.label();
    for family in ["platform_mesh_operator_reconcile_total", "controller_runtime_reconcile_total"] {
        counter!(family, "controller" => controller, "result" => result(failed)).increment(count);
    }
    counter!("controller_runtime_reconcile_errors_total", "controller" => controller)
        .increment(count * u64::from(failed));
}

pub(super) async fn measured(
    step: ConditionType,
    action: Action,
    work: impl Future<Output = Outcome>,
) -> Outcome {
    let started = Instant::now();
    let outcome = work.await;
    let reason = outcome.as_ref().map_or_else(|halt| halt.reason, |_| Reason::Complete);
    count(Controller::PlatformMesh, step.as_str(), action, reason, started.elapsed());
    outcome
}

/// Counts the one subroutine of users' own Resources.
pub(crate) fn count_subroutine(reason: Reason, took: Duration) {
    count(Controller::Resource, "ResourceSubroutine", Action::Process, reason, took);
}

fn count(
    controller: Controller,
    subroutine: &'static str,
    action: Action,
    reason: Reason,
    took: Duration,
) {
    let (controller, failed) = (controller.label(), is_error(reason));
    let action = match action {
        Action::Process => "process",
        Action::Finalize => "finalize",
    };
    counter!("platform_mesh_operator_subroutine_total", "subroutine" => subroutine, "result" => result(failed)).increment(1);
    histogram!("platform_mesh_operator_subroutine_duration_seconds", "subroutine" => subroutine)
        .record(took);
    let labels = [("controller", controller), ("subroutine", subroutine), ("action", action)];
    counter!("lifecycle_subroutine_errors_total", &labels).increment(failed.into());
    let labels = [labels[0], labels[1], labels[2], ("outcome", outcome_label(reason))];
    histogram!("lifecycle_subroutine_duration_seconds", &labels).record(took);
}

/// Counts the delay before a failed subroutine is tried again. Waits have none: a watch ends them.
pub(super) fn count_requeue(step: ConditionType, delay: Duration) {
    let labels = [
        ("controller", Controller::PlatformMesh.label()),
        ("subroutine", step.as_str()),
        ("outcome", "error"),
    ];
    histogram!("lifecycle_subroutine_requeue_seconds", &labels).record(delay);
}

fn outcome_label(reason: Reason) -> &'static str {
    match reason {
        Reason::Complete => "ok",
        Reason::AwaitingApproval | Reason::Suspended => "pending",
        Reason::Stopped | Reason::Contested => "stop",
        Reason::Error | Reason::InvalidInput => "error",
    }
}
