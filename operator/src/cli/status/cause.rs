//! From whatever is not ready to the first cause, and what to do about it.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::{
    ComponentState, ConditionType, RECONCILE_ANNOTATION, ROLLOUT_CONDITION, Reason, RolloutPhase,
    RolloutState,
};
use platform_mesh_subroutines::object::{Key, Kind};
use serde::Serialize;

use super::report::{ComponentRow, ConditionRow, Part, PartState, StatusReport};
use crate::cli::program;

/// The subroutines whose waits are about components, which the tree explains better.
const ABOUT_COMPONENTS: [ConditionType; 4] = [
    ConditionType::OcmResource,
    ConditionType::Plan,
    ConditionType::HelmRelease,
    ConditionType::Wait,
];

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct RootCause {
    pub what: String,
    /// The components that wait for it through their dependencies.
    pub holds: Vec<String>,
    pub remedy: String,
    pub command: Option<String>,
}

impl RootCause {
    fn new(what: impl Into<String>, remedy: impl Into<String>, command: Option<String>) -> Self {
        Self { what: what.into(), holds: Vec::new(), remedy: remedy.into(), command }
    }
}

pub(super) fn causes(report: &StatusReport) -> Vec<RootCause> {
    let Some(ready) = &report.ready else {
        let remedy = "If this lasts, check that the operator runs and leads.";
        return vec![RootCause::new(
            "The operator has not reported on the current spec and profile.",
            remedy,
            None,
        )];
    };
    if ready.is_done() {
        return Vec::from_iter(report.held_by_rollback.then(|| held_edit(&report.platform_mesh)));
    }
    let mut causes = component_causes(report, ready);
    let first_open = report.chain.iter().find(|step| !step.is_done());
    let is_about_components = first_open.is_some_and(|step| {
        step.type_ == ROLLOUT_CONDITION
            || ABOUT_COMPONENTS.iter().any(|it| it.as_str() == step.type_)
    });
    let failed_rollout = failed_rollout(report);
    let is_explained = !causes.is_empty() || failed_rollout.is_some();
    causes.splice(..0, failed_rollout);
    let waits_for_module = ready.is(Reason::AwaitingApproval) && report.plan_condition().is_none();
    if !is_explained || !(ready.is(Reason::Stopped) || waits_for_module) || !is_about_components {
        causes.insert(0, platform_cause(&report.platform_mesh, ready));
    }
    if let Some(plan) = report.plan_condition().filter(|_| !ready.is(Reason::AwaitingApproval)) {
        causes.insert(0, platform_cause(&report.platform_mesh, plan));
    }
    causes
}

fn retry_command(mesh: &Key, component: &str) -> String {
    let words = [program(), "retry", mesh.name(), component, "-n", mesh.namespace()];
    Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
}

fn failed_rollout(report: &StatusReport) -> Option<RootCause> {
    let rollout = report.rollout.as_ref().filter(|it| !it.message.is_empty())?;
    let what = match (rollout.phase, report.rolled_back_to) {
        (RolloutPhase::Halted, _) => format!("The rollout is halted: {}", rollout.message),
        (_, to) => format!(
            "A rollout has failed, and was rolled back to revision {}: {}",
            to?, rollout.message
        ),
    };
    let remedy =
        "Correct the input or publish a fixed version. If the cause was elsewhere, try again.";
    let waiting =
        report.components.iter().filter(|it| it.status.rollout == Some(RolloutState::Waiting));
    let holds = waiting
        .filter(|_| rollout.phase == RolloutPhase::Halted)
        .map(|it| it.status.name.clone())
        .collect();
    Some(RootCause {
        holds,
        ..RootCause::new(what, remedy, Some(retry_command(&report.platform_mesh, "")))
    })
}

fn held_edit(mesh: &Key) -> RootCause {
    RootCause::new(
        "spec.rollbackTo holds back an edit or a new version.",
        "Read what is held, and end the rollback when the input is right.",
        Some(format!("{} rollback {} --clear -n {}", program(), mesh.name(), mesh.namespace())),
    )
}

fn platform_cause(mesh: &Key, ready: &ConditionRow) -> RootCause {
    let own = |subcommand| {
        Some(format!("{} {subcommand} {} -n {}", program(), mesh.name(), mesh.namespace()))
    };
    let (remedy, command) = if ready.is(Reason::InvalidInput) {
        ("Correct the input. What runs is left as it is.".into(), None)
    } else if ready.is(Reason::AwaitingApproval) {
        ("Read the plan and approve it, or revert the edit.".into(), own("approve"))
    } else if ready.is(Reason::Suspended) {
        (format!("Remove spec.suspend, or the annotation {RECONCILE_ANNOTATION}."), None)
    } else if ready.is(Reason::Contested) {
        (
            format!(
                "If it is someone else's object, take it over or rename the component. If someone keeps \
                 changing it, stop them, or leave it to them with {RECONCILE_ANNOTATION}=disabled."
            ),
            None,
        )
    } else if ready.is(Reason::Error) {
        (
            "The operator keeps retrying. If this lasts, remove the cause that the message gives."
                .into(),
            None,
        )
    } else {
        ("Wait. The operator continues as soon as that is ready.".into(), None)
    };
    RootCause::new(&ready.message, remedy, command)
}

fn component_causes(report: &StatusReport, ready: &ConditionRow) -> Vec<RootCause> {
    // What only waits for the rollout is no cause of anything.
    let is_rolling_out = report.components.iter().any(|it| it.status.rollout.is_some());
    let waits = |ComponentRow { status, .. }: &ComponentRow| match status.state {
        ComponentState::Progressing => status.rollout == Some(RolloutState::Waiting),
        state => state == ComponentState::Removing && is_rolling_out,
    };
    let open = report
        .components
        .iter()
        .filter(|it| it.status.state != ComponentState::Ready && !waits(it));
    let open: BTreeMap<Key, &ComponentRow> =
        open.map(|component| (component.key(), component)).collect();
    let mut held = BTreeMap::<&Key, Vec<String>>::new();
    for (key, component) in &open {
        let root = root_of(key, &open);
        let holds = held.entry(root).or_default();
        if root != key {
            holds.push(component.status.name.clone());
        }
    }
    let mut roots: Vec<(&ComponentRow, Vec<String>)> =
        held.into_iter().map(|(root, holds)| (open[root], holds)).collect();
    roots.sort_by_key(|(root, holds)| (!has_failed(root), usize::MAX - holds.len()));
    let cause = |(root, holds)| {
        Some(RootCause { holds, ..component_cause(&report.platform_mesh, root, ready)? })
    };
    roots.into_iter().filter_map(cause).collect()
}

fn has_failed(component: &ComponentRow) -> bool {
    component.objects.iter().any(|part| part.state == PartState::Failed)
}

/// Follows `dependsOn` for as long as a component has no trouble of its own.
fn root_of<'a>(start: &'a Key, open: &'a BTreeMap<Key, &ComponentRow>) -> &'a Key {
    let (mut at, mut seen) = (start, BTreeSet::new());
    while seen.insert(at) {
        let component = open[at];
        let only_waits =
            component.status.state == ComponentState::Progressing && !has_failed(component);
        match component.depends_on.iter().find(|key| open.contains_key(key)) {
            Some(dependency) if only_waits => at = dependency,
            _ => break,
        }
    }
    at
}

fn component_cause(
    mesh: &Key,
    component: &ComponentRow,
    ready: &ConditionRow,
) -> Option<RootCause> {
    let status = &component.status;
    let first_open = component.objects.iter().find(|part| part.is_open());
    let remedy = match (status.state, first_open) {
        (ComponentState::AwaitingApproval, Some(part)) if part.kind == Kind::MODULE => {
            let remedy = "Read the module's plan and approve it, or revert the edit.";
            let what = format!("{} {}: {}", part.kind, part.object, part.message);
            return Some(RootCause::new(
                what,
                remedy,
                Some(module_command("approve", &part.object)),
            ));
        }
        (
            ComponentState::Resolving | ComponentState::Progressing | ComponentState::Failed,
            Some(part),
        ) => {
            let mut cause = part_cause(part);
            if part.kind.is_release() && part.state == PartState::Failed {
                cause.remedy += &format!(
                    " If the cause was elsewhere, run `{}`.",
                    retry_command(mesh, &status.name)
                );
            }
            return Some(cause);
        }
        (ComponentState::Suspended, _) => {
            "Remove `suspend` from its entry, or resolve the Resource that lifts it."
        }
        // The platform's own cause covers these.
        (ComponentState::AwaitingApproval, _) => return None,
        _ if !ready.is(Reason::Stopped) => return None,
        (ComponentState::Removing, _) => "It goes once Flux or Argo CD has uninstalled it.",
        _ => "Wait. The operator continues as soon as that is ready.",
    };
    Some(RootCause::new(
        format!("{} is {:?}: {}", status.name, status.state, status.message),
        remedy,
        None,
    ))
}

fn module_command(subcommand: &str, module: &Key) -> String {
    format!("{} {subcommand} module/{} -n {}", program(), module.name(), module.namespace())
}

fn part_cause(part: &Part) -> RootCause {
    let what = format!("{} {}: {}", part.kind, part.object, part.message);
    if part.kind == Kind::MODULE {
        let command = module_command("status", &part.object);
        return RootCause::new(what, "The Module's own status says more.", Some(command));
    }
    let remedy = match (part.kind, part.state) {
        (Kind::RESOURCE, PartState::Failed) => {
            "Check that the OCM component has this resource, and that its artifact exists."
        }
        (Kind::RESOURCE, _) => {
            "Wait for OCM. If this lasts, check its controller, Component and Repository."
        }
        (kind, PartState::Failed) if kind.is_release() => {
            "Correct its values or its chart, or roll back."
        }
        (Kind::HELM_CHART, PartState::Failed) => {
            "Check that the repository has this chart, in this version or at this path."
        }
        (_, PartState::Failed) => "Check that Flux can reach and read that address.",
        (Kind::APPLICATION, _) => "Wait for Argo CD. If this lasts, look at the object.",
        _ => "Wait for Flux. If this lasts, look at the object.",
    };
    let resource = part.kind.api_resource();
    let (name, namespace) = (part.object.name(), part.object.namespace());
    // A bare "resource" or "application" is ambiguous on many clusters.
    let is_ambiguous = matches!(part.kind, Kind::RESOURCE | Kind::APPLICATION);
    let kind = if is_ambiguous {
        format!("{}.{}", resource.plural, resource.group)
    } else {
        resource.kind.to_lowercase()
    };
    let command = format!("kubectl describe {kind} {name} -n {namespace}");
    RootCause::new(what, remedy, Some(command))
}
