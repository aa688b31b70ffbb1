//! From the input to a proposal: what would change, and whether it may go ahead.
//!
//! The controller acts on the result and `plan` prints it, so the two cannot disagree.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::PlatformMesh;

use super::content::{Cause, FailedRollout, Revision};
use super::owner::ExistingObjects;
use super::profile::{Blueprint, ResourceBinding};
use super::render::{Rendered, Resolutions, ResolvedArtifacts, render_with};
use super::revision::{
    Assessment, Decision, History, Hold, LeftOut, TooLarge, Unreadable, Waiting, approval_of,
    decide_on, pack, roll_back,
};
use super::rollout::{RetryRequest, RolloutProgress, begin, still_asks_for};
use crate::object::Key;
use crate::settings::KcpSettings;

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
    /// What the cluster has of [`Assessment::additions`]. Propose without it first, to learn those.
    pub existing: &'a ExistingObjects,
    /// They give the namespace of some kubeconfigs.
    pub flags: &'a KcpSettings,
}

/// A valid input, with the versions to render it on.
pub struct ResolvedInput<'a> {
    pub(crate) blueprint: &'a Arc<Blueprint>,
    pub(crate) resolutions: &'a Resolutions,
    pub(crate) artifacts: Arc<ResolvedArtifacts>,
    /// The version of the platform's own OCM component that goes with them.
    pub(crate) version: Option<String>,
    /// The components for which OCM has a newer version than that. Their edits wait for it.
    pub(crate) settling: BTreeSet<Key>,
    /// The components whose OCM Component has an edit that is not resolved. A new component waits too.
    pub(crate) awaiting_ocm: BTreeSet<Key>,
}

impl<'a> ResolvedInput<'a> {
    /// On every version that OCM has resolved. The controller gets to the same ones once they have
    /// been quiet for the settle time.
    pub fn latest(
        blueprint: &'a Arc<Blueprint>,
        resolutions: &'a Resolutions,
        in_force: Option<&Revision>,
    ) -> Self {
        let artifacts =
            resolutions.latest_artifacts(in_force.map(|revision| &revision.content)).into();
        let version = resolutions.platform_version.clone();
        let (settling, awaiting_ocm) = Default::default();
        Self { blueprint, resolutions, artifacts, version, settling, awaiting_ocm }
    }
}

/// What the operator makes of an input.
pub struct Proposal {
    /// The whole change from the revision in force.
    pub change: Arc<Assessment>,
    /// The version of the platform's own OCM component after that change, if it is known.
    pub version: Option<String>,
    /// What stands between that change and the cluster.
    pub gate: Gate,
    /// What to do now. After [`Decision::Record`], propose again for the rest.
    pub decision: Decision,
    /// The desired state; `None` for a rollback.
    pub rendered: Option<Arc<Rendered>>,
    /// While a rollback is in force: what has changed in the input since it began.
    pub held_by_rollback: Option<Arc<Assessment>>,
    /// The components whose edit is not in the change, because it is to go with their next version.
    pub(crate) settling: BTreeSet<Key>,
}

impl Proposal {
    /// Whether a revision can hold what would be in force afterwards, and what the components keep
    /// until their turn in a rollout.
    pub fn check_size(&self, input: ProposalInput<'_>) -> Result<(), TooLarge> {
        let (ProposalInput { mesh, in_force, history, flags, .. }, content) =
            (input, &self.change.content);
        pack(&(content, begin(mesh, (in_force, history), content, false, flags))).map(drop)
    }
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
    /// All of it, or what has an impact, waits for approval.
    Held(Hold),
    /// `removal: Forbid` rules out one of its impacts.
    Forbidden,
    /// It is what the revision of this number had, whose rollout failed and was undone.
    Failed(i64),
}

/// Why there is no proposal.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProposalError {
    /// There is neither a valid input nor a rollback.
    #[error("a new revision needs a valid input")]
    NoInput,
    /// `spec.rollbackTo` names this revision, and those are on record.
    #[error("spec.rollbackTo: there is no revision {0}; {known}", known = listed(.1))]
    UnknownRevision(i64, Vec<i64>),
    /// `spec.rollbackTo` names this revision, which does not open.
    #[error("spec.rollbackTo: revision {0} cannot be used: {1}")]
    UnreadableRevision(i64, Unreadable),
}

fn listed(numbers: &[i64]) -> String {
    if numbers.is_empty() {
        return "none is on record. Restore the revision Secrets, or remove spec.rollbackTo to \
            install what the input describes"
            .into();
    }
    let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
    format!("the known ones are {}", numbers.join(", "))
}

/// `cache` only saves work: an empty one gives the same proposal.
pub fn propose(
    input: ProposalInput<'_>,
    cache: &mut RenderCache,
) -> Result<Proposal, ProposalError> {
    let ProposalInput { mesh, resolved, in_force, existing, flags, .. } = input;
    if let Some(number) = mesh.spec.rollback_to {
        return propose_rollback(number, input, cache);
    }
    let resolved = resolved.ok_or(ProposalError::NoInput)?;
    let cached = cache.render(resolved, in_force);
    let (rendered, mut change) = (cached.rendered.clone(), cached.change(in_force, flags));
    if !existing.storage_namespaces.is_empty() {
        change = Arc::unwrap_or_clone(change).storing_in(&existing.storage_namespaces).into();
    }
    let settling = settling_in(&change, resolved, in_force);
    let slipped = cached.blueprint.held_by_slips(in_force.map(|revision| &revision.content));
    let mut withheld: BTreeSet<Key> = existing.contested.keys().map(|it| it.key.clone()).collect();
    withheld.extend(settling.iter().cloned().chain(slipped.into_keys()));
    if !withheld.is_empty() {
        change = change.without(in_force, &withheld, flags).into();
    }
    if !existing.reinstalled.is_empty() {
        change = Arc::unwrap_or_clone(change).reinstalling(&existing.reinstalled).into();
    }
    let is_new_and_protected = |key: &Key| {
        !change.content.components.contains_key(key)
            && cached.blueprint.components.get(key).is_some_and(|it| !it.removal.is_default())
    };
    let left_out = if rendered.held.keys().chain(&withheld).any(is_new_and_protected) {
        LeftOut::ProtectedComponent
    } else if rendered.held.is_empty() && withheld.is_empty() {
        LeftOut::Nothing
    } else {
        LeftOut::Components
    };
    let mut decision = decide_on(&change, mesh, in_force, left_out, flags);
    let version = resolved.version.clone();
    if let Decision::Record(next) = &mut decision {
        next.version.clone_from(&version);
    }
    let failed = failure_to_avoid(input);
    withheld.extend(rendered.held.keys().cloned());
    let has_failed = |content| failed.filter(|it| still_asks_for(it, content, &withheld));
    let repeated = has_failed(&change.content);
    if repeated.is_some() {
        decision = Decision::Keep;
    } else if matches!(&decision, Decision::Record(next) if has_failed(&next.content).is_some()) {
        // The updates are what failed, so they do not go ahead of the rest.
        decision = Decision::Wait(Waiting { plan: change.plan.clone(), hold: Hold::Removal });
    }
    let gate = match &decision {
        _ if let Some(failed) = repeated => Gate::Failed(failed.revision),
        _ if change.forbidden().next().is_some() => Gate::Forbidden,
        _ if approval_of(&change, mesh, in_force).is_some() => Gate::Approved,
        Decision::Wait(waiting) => Gate::Held(waiting.hold),
        // The updates go ahead.
        Decision::Record(next) if !next.split_from.is_empty() => Gate::Held(Hold::Removal),
        Decision::Record(_) | Decision::Keep => Gate::Open,
    };
    Ok(Proposal {
        change,
        version,
        gate,
        decision,
        rendered: Some(rendered),
        held_by_rollback: None,
        settling,
    })
}

/// The components that `change` edits or adds, and that wait for a version which OCM is resolving.
fn settling_in(
    change: &Assessment,
    resolved: &ResolvedInput<'_>,
    in_force: Option<&Revision>,
) -> BTreeSet<Key> {
    let Some(in_force) = in_force else { return BTreeSet::new() };
    let waits = |key: &&Key| {
        resolved.awaiting_ocm.contains(key)
            || (resolved.settling.contains(key) && in_force.content.components.contains_key(key))
    };
    change.plan.changes.iter().map(|change| &change.target.key).filter(waits).cloned().collect()
}

/// The rollout that the revision in force has undone, unless someone has asked to retry it.
fn failure_to_avoid(
    ProposalInput { mesh, in_force, history, .. }: ProposalInput<'_>,
) -> Option<&FailedRollout> {
    let (revision, failed) = (in_force?, in_force?.failed.as_ref()?);
    let progress = RolloutProgress::of(revision, history).unwrap_or_default();
    // While the rollback itself is halted, a request is meant for that.
    let request =
        RetryRequest::of(mesh).filter(|it| it.token() != progress.retry && !progress.is_halted());
    let was_undone = |key: &Key, digest| {
        revision.content.components.get(key).is_none_or(|it| it.digest() != digest)
    };
    let is_retried = request.is_some_and(|request| {
        failed
            .components
            .iter()
            .any(|(key, digest)| request.covers(key) && was_undone(key, *digest))
    });
    (!is_retried).then_some(failed)
}

fn propose_rollback(
    number: i64,
    ProposalInput { mesh, resolved, in_force, history, flags, .. }: ProposalInput<'_>,
    cache: &mut RenderCache,
) -> Result<Proposal, ProposalError> {
    let is_it = |head: &&Revision| head.number == number || head.copy_of() == Some(number);
    if let Some(head) = in_force.filter(is_it) {
        let held = |it| cache.render(it, in_force).held_by_rollback(head, history, flags);
        return Ok(Proposal {
            change: Assessment::none(head).into(),
            version: head.version.clone(),
            gate: Gate::Rollback(number),
            decision: Decision::Keep,
            rendered: None,
            held_by_rollback: resolved.and_then(held),
            settling: BTreeSet::new(),
        });
    }
    let target = match history.open(number) {
        Some(Ok(revision)) => revision,
        Some(Err(why)) => return Err(ProposalError::UnreadableRevision(number, why)),
        None => return Err(ProposalError::UnknownRevision(number, history.numbers().collect())),
    };
    let version = target.version.clone();
    let (change, decision) = roll_back(target, in_force, mesh, flags);
    let gate = match &decision {
        _ if change.forbidden().next().is_some() => Gate::Forbidden,
        Decision::Wait(waiting) => Gate::Held(waiting.hold),
        Decision::Record(_) | Decision::Keep => Gate::Rollback(number),
    };
    Ok(Proposal {
        change: change.into(),
        version,
        gate,
        decision,
        rendered: None,
        held_by_rollback: None,
        settling: BTreeSet::new(),
    })
}

/// The latest rendering, with everything that it depends on.
#[derive(Default)]
pub struct RenderCache(Option<CachedRendering>);

struct CachedRendering {
    blueprint: Arc<Blueprint>,
    user_bindings: Vec<ResourceBinding>,
    artifacts: Arc<ResolvedArtifacts>,
    in_force: RevisionId,
    rendered: Arc<Rendered>,
    /// These two are worked out when they are first needed for that revision.
    change: Option<Arc<Assessment>>,
    held_by_rollback: Option<Option<Arc<Assessment>>>,
}

/// A restore can bring another revision of the same number.
type RevisionId = Option<(i64, Timestamp)>;

impl RenderCache {
    fn render(
        &mut self,
        input: &ResolvedInput<'_>,
        in_force: Option<&Revision>,
    ) -> &mut CachedRendering {
        let user_bindings = &input.resolutions.user_bindings;
        let id = in_force.map(|revision| (revision.number, revision.created));
        let mut outdated = self.0.take_if(|cached| {
            let is_current = Arc::ptr_eq(&cached.blueprint, input.blueprint)
                // Only a held component is taken from the revision in force.
                && (cached.in_force == id || cached.rendered.held.is_empty())
                && (Arc::ptr_eq(&cached.artifacts, &input.artifacts) || cached.artifacts == input.artifacts)
                && cached.user_bindings == *user_bindings;
            !is_current
        });
        // One that is of no use is dropped first, so that two are never in memory at once.
        outdated.take_if(|it| {
            !it.blueprint.has_components_of(input.blueprint) || it.user_bindings != *user_bindings
        });
        let cached = self.0.get_or_insert_with(|| {
            let earlier = outdated.as_ref().map(|it| (&*it.blueprint, &*it.rendered));
            let content = in_force.map(|revision| &revision.content);
            CachedRendering {
                blueprint: input.blueprint.clone(),
                user_bindings: user_bindings.clone(),
                artifacts: input.artifacts.clone(),
                in_force: id,
                rendered: render_with(
                    input.blueprint,
                    user_bindings,
                    &input.artifacts,
                    content,
                    earlier,
                )
                .into(),
                change: None,
                held_by_rollback: None,
            }
        });
        if cached.in_force != id {
            (cached.in_force, cached.change, cached.held_by_rollback) = (id, None, None);
        }
        cached
    }
}

impl CachedRendering {
    fn change(&mut self, in_force: Option<&Revision>, flags: &KcpSettings) -> Arc<Assessment> {
        let assess = || Assessment::new(in_force, &self.rendered.content, flags).into();
        self.change.get_or_insert_with(assess).clone()
    }

    /// The input that was rolled back from is no held edit, and nor is one that has been corrected
    /// to what is in force.
    fn held_by_rollback(
        &mut self,
        in_force: &Revision,
        history: &History,
        flags: &KcpSettings,
    ) -> Option<Arc<Assessment>> {
        if self.change(Some(in_force), flags).is_empty() {
            return None;
        }
        let assess = || {
            let before = history.readable().find(|it| !matches!(it.cause, Cause::Rollback { .. }));
            let before = before.as_ref().unwrap_or(in_force);
            let edit = Assessment::new(Some(before), &self.rendered.content, flags);
            (!edit.is_empty()).then(|| edit.into())
        };
        self.held_by_rollback.get_or_insert_with(assess).clone()
    }
}
