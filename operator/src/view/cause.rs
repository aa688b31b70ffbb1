//! From whatever is not ready to the first cause, and what to do about it.

use platform_mesh_api::{ComponentStatus, PodReference};
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use platform_mesh_api::{
    ComponentState, ConditionType, RECONCILE_ANNOTATION, Reason, RolloutPhase, RolloutState,
};
use platform_mesh_subroutines::object::{Key, Kind};

use super::status::RootCause;
use super::{ComponentRow, ConditionRow, Part, PartState, StatusReport};

/// The subroutines whose waits are about components, which the tree explains better.
const ABOUT_COMPONENTS: [ConditionType; 5] = [
    ConditionType::OcmResource,
    ConditionType::Plan,
    ConditionType::Rollout,
    ConditionType::HelmRelease,
    ConditionType::Wait,
];

impl RootCause {
    fn new(what: impl Into<String>, remedy: impl Into<String>, command: Option<String>) -> Self {
        Self { what: what.into(), holds: Vec::new(), remedy: remedy.into(), command }
    }
}

#[derive(Clone, Copy)]
struct Commands<'a> {
    program: &'a str,
    mesh: &'a Key,
}

impl Commands<'_> {
    /// `argument` may be empty.
    fn for_mesh(self, subcommand: &str, argument: &str) -> String {
        let words =
            [self.program, subcommand, self.mesh.name(), argument, "-n", self.mesh.namespace()];
        words.into_iter().filter(|word| !word.is_empty()).join(" ")
    }

    fn for_module(self, subcommand: &str, module: &Key) -> String {
        format!("{} {subcommand} module/{} -n {}", self.program, module.name(), module.namespace())
    }
}

impl StatusReport {
    /// The causes name commands, which begin with `program`.
    pub fn with_causes(self, program: &str) -> Self {
        Self { causes: causes(&self, program), ..self }
    }
}

fn causes(report: &StatusReport, program: &str) -> Vec<RootCause> {
    let commands = Commands { program, mesh: &report.platform_mesh };
    let Some(ready) = &report.ready else {
        let remedy = "If this lasts, check that the operator runs and leads.";
        return vec![RootCause::new(
            "The operator has not reported on the current spec and profile.",
            remedy,
            None,
        )];
    };
    if ready.is_done() {
        return Vec::from_iter(report.held_by_rollback.then(|| held_edit(commands)));
    }
    let mut causes = component_causes(commands, report, ready);
    let first_open = report.chain.iter().find(|step| !step.is_done());
    let is_about_components = first_open
        .is_some_and(|step| ABOUT_COMPONENTS.iter().any(|type_| type_.as_str() == step.type_));
    let failed_rollout = failed_rollout(commands, report);
    let is_explained = !causes.is_empty() || failed_rollout.is_some();
    causes.splice(..0, failed_rollout);
    let waits_for_module = ready.is(Reason::AwaitingApproval) && report.plan_condition().is_none();
    if !is_explained || !(ready.is(Reason::Stopped) || waits_for_module) || !is_about_components {
        causes.insert(0, platform_cause(commands, ready));
    }
    if let Some(plan) = report.plan_condition().filter(|_| !ready.is(Reason::AwaitingApproval)) {
        causes.insert(0, platform_cause(commands, plan));
    }
    causes
}

fn failed_rollout(commands: Commands<'_>, report: &StatusReport) -> Option<RootCause> {
    let rollout = report.rollout.as_ref().filter(|rollout| !rollout.message.is_empty())?;
    let what = match (rollout.phase, report.rolled_back_to) {
        (RolloutPhase::Halted, _) => format!("The rollout is halted: {}", rollout.message),
        (_, Some(to)) => format!(
            "A rollout has failed, and was rolled back to revision {to}: {}",
            rollout.message
        ),
        (_, None) => format!(
            "A rollout has failed, and is being rolled back to revision {}: {}",
            rollout.back_to?, rollout.message
        ),
    };
    let remedy =
        "Correct the input or publish a fixed version. If the cause was elsewhere, try again.";
    let waiting =
        report.components.iter().filter(|row| row.status.rollout == Some(RolloutState::Waiting));
    let holds = waiting
        .filter(|_| rollout.phase == RolloutPhase::Halted)
        .map(|row| row.status.name.clone())
        .collect();
    Some(RootCause { holds, ..RootCause::new(what, remedy, Some(commands.for_mesh("retry", ""))) })
}

fn held_edit(commands: Commands<'_>) -> RootCause {
    RootCause::new(
        "spec.rollbackTo holds back an edit or a new version.",
        "Read what is held, and end the rollback when the input is right.",
        Some(commands.for_mesh("rollback", "--clear")),
    )
}

fn platform_cause(commands: Commands<'_>, ready: &ConditionRow) -> RootCause {
    let (remedy, command) = if ready.is(Reason::InvalidInput) {
        ("Correct the input. The running platform does not change meanwhile.".into(), None)
    } else if ready.is(Reason::AwaitingApproval) {
        ("Approve the plan, or revert the edit.".into(), Some(commands.for_mesh("approve", "")))
    } else if ready.is(Reason::Suspended) {
        (format!("Remove spec.suspend, or the annotation {RECONCILE_ANNOTATION}."), None)
    } else if ready.is(Reason::Contested) {
        (
            format!(
                "If someone else owns the object, adopt the object or rename the component. If someone keeps \
                 changing the object, stop them, or leave the object to them with {RECONCILE_ANNOTATION}=disabled."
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

fn component_causes(
    commands: Commands<'_>,
    report: &StatusReport,
    ready: &ConditionRow,
) -> Vec<RootCause> {
    // A component that only waits for the rollout is no cause of anything.
    let is_rolling_out = report.components.iter().any(|row| row.status.rollout.is_some());
    let waits = |ComponentRow { status, .. }: &ComponentRow| match status.state {
        ComponentState::Progressing => status.rollout == Some(RolloutState::Waiting),
        state => state == ComponentState::Removing && is_rolling_out,
    };
    let open = report
        .components
        .iter()
        .filter(|row| row.status.state != ComponentState::Ready && !waits(row));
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
    let cause =
        |(root, holds)| Some(RootCause { holds, ..component_cause(commands, root, ready)? });
    roots.into_iter().filter_map(cause).collect()
}

fn has_failed(component: &ComponentRow) -> bool {
    component.status.state == ComponentState::Degraded
        || component.status.pod.is_some()
        || component.objects.iter().any(|part| part.state == PartState::Failed)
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
    commands: Commands<'_>,
    component: &ComponentRow,
    ready: &ConditionRow,
) -> Option<RootCause> {
    let status = &component.status;
    let first_open = component.objects.iter().find(|part| part.is_open());
    let is_about_workloads = status.pod.is_some()
        || status.state == ComponentState::Degraded
        || (status.state == ComponentState::Failed
            && first_open.is_none()
            && status.rollout == Some(RolloutState::Failed));
    if is_about_workloads {
        return Some(workload_cause(commands, status));
    }
    let remedy = match (status.state, first_open) {
        (ComponentState::AwaitingApproval, Some(part)) if part.kind == Kind::MODULE => {
            let remedy = "Approve the module's plan, or revert the edit.";
            let what = format!("{} {}: {}", part.kind, part.object, part.message);
            return Some(RootCause::new(
                what,
                remedy,
                Some(commands.for_module("approve", &part.object)),
            ));
        }
        (
            ComponentState::Resolving | ComponentState::Progressing | ComponentState::Failed,
            Some(part),
        ) => {
            let mut cause = part_cause(commands, part);
            if part.kind.is_release() && part.state == PartState::Failed {
                cause.remedy += &format!(
                    " If the cause was elsewhere, run `{}`.",
                    commands.for_mesh("retry", &status.name)
                );
            }
            return Some(cause);
        }
        (ComponentState::Suspended, _) => {
            "Remove `suspend` from the component's entry, or resolve the Resource that lifts the suspension."
        }
        // The platform's own cause covers the next two cases.
        (ComponentState::AwaitingApproval, _) => return None,
        _ if !ready.is(Reason::Stopped) => return None,
        (ComponentState::Removing, _) => "Wait until Flux or Argo CD has uninstalled the release.",
        _ => "Wait. The operator continues as soon as that is ready.",
    };
    Some(RootCause::new(
        format!("{} is {:?}: {}", status.name, status.state, status.message),
        remedy,
        None,
    ))
}

/// No status has a Pod's log, so the cause names the command that shows the log.
fn workload_cause(commands: Commands<'_>, status: &ComponentStatus) -> RootCause {
    let (remedy, command) = match &status.pod {
        Some(PodReference { namespace, name, container: Some(container), restarted }) => {
            let previous = if *restarted { " --previous" } else { "" };
            (
                "Read the container's log.",
                format!("kubectl logs {name} -c {container} -n {namespace}{previous}"),
            )
        }
        Some(PodReference { namespace, name, .. }) => {
            ("Read the Pod's events.", format!("kubectl describe pod {name} -n {namespace}"))
        }
        None => (
            "Look at that object. If someone has deleted or changed it, apply the release again.",
            commands.for_mesh("retry", &status.name),
        ),
    };
    RootCause::new(
        format!("{} is {:?}: {}", status.name, status.state, status.message),
        remedy,
        Some(command),
    )
}

fn part_cause(commands: Commands<'_>, part: &Part) -> RootCause {
    let what = format!("{} {}: {}", part.kind, part.object, part.message);
    if part.kind == Kind::MODULE {
        let command = commands.for_module("status", &part.object);
        return RootCause::new(what, "The Module's own status says more.", Some(command));
    }
    let remedy = match (part.kind, part.state) {
        (Kind::RESOURCE, PartState::Failed) => {
            "Check that the OCM component has this resource, and that its artifact exists."
        }
        (Kind::RESOURCE, _) => {
            "Wait for OCM. If this lasts, check OCM's controller, the Component and Repository."
        }
        (kind, PartState::Failed) if kind.is_release() => {
            "Correct the release's values or chart, or roll back."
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
