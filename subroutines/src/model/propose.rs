//! From the input to a proposal: what would change, and whether it may go ahead.
//!
//! The controller acts on the result and `plan` prints it, so the two cannot disagree.

use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::content::{Cause, Revision};
use super::profile::{Blueprint, ResourceBinding};
use super::render::{Pins, Rendered, Resolutions, render_with};
use super::revision::{Decision, History, Hold, Next, Plan, Unreadable, decide_on};

/// Everything that a proposal depends on.
#[derive(Clone, Copy)]
pub struct ProposalInput<'a> {
    /// Gives the approval settings and `spec.rollbackTo`.
    pub mesh: &'a PlatformMesh,
    /// `None` while the input is invalid. Only a rollback can do without it.
    pub resolved: Option<&'a ResolvedInput<'a>>,
    /// The newest revision.
    pub in_force: Option<&'a Revision>,
    /// The revisions that a rollback can go to.
    pub history: &'a History,
}

/// A valid input, with the versions to render it on.
pub struct ResolvedInput<'a> {
    pub(crate) blueprint: &'a Arc<Blueprint>,
    pub(crate) resolutions: &'a Resolutions,
    pub(crate) pins: Pins,
}

impl<'a> ResolvedInput<'a> {
    /// On every version that OCM has resolved. The controller gets to the same ones once they have
    /// been quiet for the settle time.
    pub fn latest(
        blueprint: &'a Arc<Blueprint>,
        resolutions: &'a Resolutions,
        in_force: Option<&Revision>,
    ) -> Self {
        let pins = resolutions.latest_pins(in_force.map(|revision| &revision.content));
        Self { blueprint, resolutions, pins }
    }
}

/// What the operator makes of an input.
pub struct Proposal {
    /// The whole change from the revision in force.
    pub plan: Plan,
    /// What stands between that plan and the cluster.
    pub gate: Gate,
    /// What to do now. After [`Decision::Record`], propose again for the rest.
    pub decision: Decision,
    /// The desired state; `None` for a rollback.
    pub rendered: Option<Arc<Rendered>>,
}

/// What stands between a plan and the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// It needs no approval.
    Open,
    /// The PlatformMesh has its id.
    Approved,
    /// `spec.rollbackTo` names this revision.
    Rollback(i64),
    /// All of it, or its removals, wait for approval.
    Held(Hold),
}

/// Why there is no proposal.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ProposalError {
    /// There is neither a valid input nor a rollback.
    #[error("a new revision needs a valid input")]
    NoInput,
    /// `spec.rollbackTo` names this revision, and those are on record.
    #[error("spec.rollbackTo: there is no revision {0}; the known ones are {known}", known = listed(.1))]
    UnknownRevision(i64, Vec<i64>),
    /// `spec.rollbackTo` names this revision, which does not open.
    #[error("spec.rollbackTo: revision {0} cannot be used: {1}")]
    UnreadableRevision(i64, Unreadable),
}

fn listed(numbers: &[i64]) -> String {
    let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
    if numbers.is_empty() { "none".into() } else { numbers.join(", ") }
}

/// `cache` only saves work: an empty one gives the same proposal.
pub fn propose(
    input: ProposalInput<'_>,
    cache: &mut RenderCache,
) -> Result<Proposal, ProposalError> {
    let ProposalInput { mesh, resolved, in_force, history } = input;
    if let Some(number) = mesh.spec.rollback_to {
        return roll_back(number, in_force, history);
    }
    let rendered = cache.render(resolved.ok_or(ProposalError::NoInput)?, in_force);
    let plan = Plan::new(in_force, &rendered.content);
    let decision = decide_on(&plan, mesh, in_force, &rendered);
    let gate = match &decision {
        _ if mesh.approvals().any(|id| id == plan.id) => Gate::Approved,
        Decision::Wait(waiting) => Gate::Held(waiting.hold),
        // All but the removals goes ahead.
        Decision::Record(next) if !next.split_from.is_empty() => Gate::Held(Hold::Removal),
        Decision::Record(_) | Decision::Keep => Gate::Open,
    };
    Ok(Proposal { plan, gate, decision, rendered: Some(rendered) })
}

/// A rollback records a copy, so that the newest revision is always the one in force.
fn roll_back(
    number: i64,
    in_force: Option<&Revision>,
    history: &History,
) -> Result<Proposal, ProposalError> {
    let (cause, gate) = (Cause::Rollback { to: number }, Gate::Rollback(number));
    if let Some(head) = in_force.filter(|head| head.number == number || head.cause == cause) {
        let plan = Plan::new(in_force, &head.content);
        return Ok(Proposal { plan, gate, decision: Decision::Keep, rendered: None });
    }
    let mut content = match history.open(number) {
        Some(Ok(revision)) => revision.content,
        Some(Err(why)) => return Err(ProposalError::UnreadableRevision(number, why)),
        None => return Err(ProposalError::UnknownRevision(number, history.numbers().collect())),
    };
    content.set_inherited(false);
    let plan = Plan::new(in_force, &content);
    let decision = Decision::Record(Next::new(content, cause, plan.counts()));
    Ok(Proposal { plan, gate, decision, rendered: None })
}

/// The latest rendering, with everything that it depends on.
#[derive(Default)]
pub struct RenderCache(Option<CachedRendering>);

struct CachedRendering {
    blueprint: Arc<Blueprint>,
    user_bindings: Vec<ResourceBinding>,
    pins: Pins,
    in_force: Option<i64>,
    rendered: Arc<Rendered>,
}

impl RenderCache {
    fn render(&mut self, input: &ResolvedInput<'_>, in_force: Option<&Revision>) -> Arc<Rendered> {
        let (user_bindings, number) =
            (&input.resolutions.user_bindings, in_force.map(|r| r.number));
        // An outdated one is dropped first, so that two are never in memory at once.
        self.0.take_if(|cached| {
            let is_current = Arc::ptr_eq(&cached.blueprint, input.blueprint)
                // Only a held component is taken from the revision in force.
                && (cached.in_force == number || cached.rendered.held.is_empty())
                && cached.pins == input.pins
                && cached.user_bindings == *user_bindings;
            !is_current
        });
        let cached = self.0.get_or_insert_with(|| {
            let content = in_force.map(|revision| &revision.content);
            CachedRendering {
                blueprint: input.blueprint.clone(),
                user_bindings: user_bindings.clone(),
                pins: input.pins.clone(),
                in_force: number,
                rendered: render_with(input.blueprint, user_bindings, &input.pins, content).into(),
            }
        });
        cached.rendered.clone()
    }
}

#[cfg(test)]
mod tests {
    use platform_mesh_api::DEBUG_LABEL;
    use serde_json::json;

    use super::*;
    use crate::model::profile::tests::{answered, at_version, blueprint};
    use crate::model::revision::tests::{desired, history, mesh, profile, revision};
    use crate::object::{Key, Live};

    /// Revision 1 has `a`. Revision 2, which is in force, has `a` and `b`.
    fn proposal(mesh: &PlatformMesh, profile: Option<String>) -> Result<Proposal, ProposalError> {
        let key = Key::new("home", "mesh");
        let revisions =
            [revision(1, desired(&["a"], 1).content), revision(2, desired(&["a", "b"], 1).content)];
        let history = history(&key, revisions.iter().map(|it| it.to_secret(&key).unwrap().value()));
        let in_force = revisions.last();
        let blueprint = profile.map(|profile| Arc::new(blueprint(&profile)));
        let resolutions = blueprint.as_ref().map(|it| answered(it, |_| at_version("1.0.0")));
        let both = blueprint.as_ref().zip(resolutions.as_ref());
        let resolved = both.map(|(b, r)| ResolvedInput::latest(b, r, in_force));
        let input =
            ProposalInput { mesh, resolved: resolved.as_ref(), in_force, history: &history };
        propose(input, &mut RenderCache::default())
    }

    fn rolling_back_to(number: i64) -> PlatformMesh {
        let mut mesh = mesh(json!({"mode": "Manual"}));
        mesh.spec.rollback_to = Some(number);
        mesh
    }

    #[test]
    fn the_gate_tells_what_the_whole_plan_waits_for() {
        let gate = |approval, names: &[&str]| {
            proposal(&mesh(approval), Some(profile(names, 2))).unwrap().gate
        };
        assert_eq!(gate(json!({}), &["a", "b"]), Gate::Open);
        assert_eq!(gate(json!({"mode": "Manual"}), &["a", "b"]), Gate::Held(Hold::Manual));
        assert_eq!(gate(json!({}), &["a"]), Gate::Held(Hold::Removal));

        let id = proposal(&mesh(json!({})), Some(profile(&["a"], 2))).unwrap().plan.id;
        assert_eq!(gate(json!({"approvePlan": id}), &["a"]), Gate::Approved);
    }

    #[test]
    fn only_a_rollback_can_do_without_a_valid_input() {
        assert_eq!(proposal(&mesh(json!({})), None).err(), Some(ProposalError::NoInput));
        let Decision::Record(next) = proposal(&rolling_back_to(1), None).unwrap().decision else {
            panic!("the rollback records nothing");
        };
        assert_eq!((next.cause, next.counts.remove), (Cause::Rollback { to: 1 }, 2));
    }

    #[test]
    fn a_rollback_to_the_revision_in_force_changes_nothing() {
        let proposal = proposal(&rolling_back_to(2), Some(profile(&["c"], 1))).unwrap();
        assert!(proposal.plan.is_empty() && matches!(proposal.decision, Decision::Keep));
    }

    #[test]
    fn a_rollback_to_an_unknown_revision_names_the_known_ones() {
        assert_eq!(
            proposal(&rolling_back_to(7), None).err().unwrap().to_string(),
            "spec.rollbackTo: there is no revision 7; the known ones are 1, 2"
        );
    }

    #[test]
    fn a_users_resource_for_another_operator_is_no_input() {
        let blueprint = blueprint(&profile(&["a"], 1));
        let inputs = |labels| {
            let annotations = json!({"artifact": "image", "repo": "oci", "for": "a"});
            let metadata = json!({
                "namespace": "home", "name": "own", "labels": labels, "annotations": annotations,
            });
            let resource = Live::from_value(&json!({"metadata": metadata})).unwrap();
            Resolutions::new(&blueprint, &[Arc::new(resource)]).user_bindings.len()
        };
        assert_eq!((inputs(json!({})), inputs(json!({DEBUG_LABEL: "other"}))), (1, 0));
    }
}
