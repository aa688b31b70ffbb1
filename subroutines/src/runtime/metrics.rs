//! The metrics of passes, subroutines and writes. No subroutine measures itself.
//!
//! Counters are created at zero, so that `rate()` sees their first step.

use std::time::Duration;

use metrics::{counter, histogram};
use platform_mesh_api::Reason;

use crate::object::Kind;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Process,
    Finalize,
}

pub(crate) fn register_controller(controller: &'static str) {
    for failed in [false, true] {
        add_reconciles(controller, failed, 0);
    }
}

pub(crate) fn register_subroutine(controller: &'static str, subroutine: &'static str) {
    for failed in [false, true] {
        add_runs(subroutine, failed, 0);
    }
    let labels = [("controller", controller), ("subroutine", subroutine), ("action", "process")];
    counter!("lifecycle_subroutine_errors_total", &labels).increment(0);
}

pub(crate) fn register_writes(kind: Kind) {
    count_skipped_writes(kind, 0);
    for verb in ["create", "update", "delete"] {
        count_writes(kind, verb, 0);
    }
}

pub(super) fn count_writes(kind: Kind, verb: &'static str, count: u64) {
    let labels = [("kind", kind.name()), ("verb", verb)];
    counter!("platform_mesh_operator_writes_total", &labels).increment(count);
}

pub(super) fn count_skipped_writes(kind: Kind, count: u64) {
    counter!("platform_mesh_operator_writes_skipped_total", "kind" => kind.name()).increment(count);
}

/// `result` is a word of a fixed set.
pub(crate) fn count_module_runs(result: &'static str, count: u64) {
    counter!("platform_mesh_operator_module_runs_total", "result" => result).increment(count);
}

/// Counts one pass. A wait is a success.
pub(crate) fn count_reconcile(controller: &'static str, failed: bool, took: Duration) {
    add_reconciles(controller, failed, 1);
    histogram!("controller_runtime_reconcile_time_seconds", "controller" => controller)
        .record(took);
}

fn add_reconciles(controller: &'static str, failed: bool, count: u64) {
    for family in ["platform_mesh_operator_reconcile_total", "controller_runtime_reconcile_total"] {
        counter!(family, "controller" => controller, "result" => result(failed)).increment(count);
    }
    counter!("controller_runtime_reconcile_errors_total", "controller" => controller)
        .increment(count * u64::from(failed));
}

pub(super) fn count_subroutine(
    controller: &'static str,
    subroutine: &'static str,
    action: Action,
    reason: Reason,
    took: Duration,
) {
    let failed = matches!(reason, Reason::Error | Reason::InvalidInput);
    let action = match action {
        Action::Process => "process",
        Action::Finalize => "finalize",
    };
    add_runs(subroutine, failed, 1);
    add_runs(subroutine, !failed, 0);
    histogram!("platform_mesh_operator_subroutine_duration_seconds", "subroutine" => subroutine)
        .record(took);
    let labels = [("controller", controller), ("subroutine", subroutine), ("action", action)];
    counter!("lifecycle_subroutine_errors_total", &labels).increment(failed.into());
    let labels = [labels[0], labels[1], labels[2], ("outcome", outcome_label(reason))];
    histogram!("lifecycle_subroutine_duration_seconds", &labels).record(took);
}

fn add_runs(subroutine: &'static str, failed: bool, count: u64) {
    let labels = [("subroutine", subroutine), ("result", result(failed))];
    counter!("platform_mesh_operator_subroutine_total", &labels).increment(count);
}

/// Counts the delay before a failed subroutine is retried. A wait has no delay: a watch ends the wait.
pub(crate) fn count_requeue(controller: &'static str, subroutine: &str, delay: Duration) {
    let labels = [("controller", controller), ("subroutine", subroutine), ("outcome", "error")];
    let labels = labels.map(|(name, value)| (name, value.to_owned()));
    histogram!("lifecycle_subroutine_requeue_seconds", &labels).record(delay);
}

fn result(failed: bool) -> &'static str {
    if failed { "error" } else { "success" }
}

fn outcome_label(reason: Reason) -> &'static str {
    match reason {
        Reason::Complete => "ok",
        Reason::AwaitingApproval | Reason::Suspended => "pending",
        Reason::Stopped | Reason::Contested => "stop",
        Reason::Error | Reason::InvalidInput => "error",
    }
}
