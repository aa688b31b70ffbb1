//! A proposal, given what the clusters already have of the objects that the plan adds.

use super::owners::Survey;
use crate::delivery::{Inspector, RecordLists};
use crate::model::claim::{HelmClaim, Rival};
use crate::model::content::{Doomed, Revision};
use crate::model::owner::{Claimant, ExistingObjects};
use crate::model::profile::Blueprint;
use crate::model::proposal_cache::RenderCache;
use crate::model::propose::{Proposal, ProposalInput, propose};
use crate::model::revision::Plan;
use crate::object::ObjectRef;
use crate::runtime::Blocked;
use crate::runtime::cluster::Failure;

/// What becomes of a new component whose objects cannot be checked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unreadables {
    /// The operator must not adopt an object that someone else may own.
    LeaveOut,
    /// A user may have fewer rights than the operator, and should still get the operator's plan.
    AssumeFree,
}

pub(crate) struct Surveyed {
    pub proposal: Proposal,
    pub existing: ExistingObjects,
    /// The objects whose owner is not known, each with the read that has failed.
    pub unreadable: Vec<(ObjectRef, Failure)>,
}

impl Survey<'_> {
    pub async fn propose(
        self,
        input: ProposalInput<'_>,
        unreadables: Unreadables,
        cache: &mut RenderCache,
    ) -> Result<Surveyed, Blocked> {
        let mut propose_with = |existing: &ExistingObjects| {
            propose(input, existing, cache).map_err(|error| Blocked::invalid(error.to_string()))
        };
        let mut existing = ExistingObjects::default();
        let whole = propose_with(&existing)?;
        let mut unreadable = Vec::new();
        for target in whole.plan.additions() {
            let added = self.add_object(&mut existing, &whole.plan, target).await;
            unreadable.extend(added.err().map(|failure| (target.clone(), failure)));
        }
        let (claims, mut lists) = (HelmClaim::all_in(&whole.plan), RecordLists::default());
        for (claim, rivals) in claims.iter().zip(self.access.rivals(&claims).await?) {
            let added = self.add_claim(&mut existing, input, (claim, rivals), &mut lists).await;
            unreadable.extend(added.err().map(|failure| (claim.release.clone(), failure)));
        }
        for (target, failure) in unreadable.iter().filter(|_| unreadables == Unreadables::LeaveOut)
        {
            // A transient failure must not change the plan for a moment.
            if failure.is_transient() {
                return Err(failure.clone().into());
            }
            existing.contested.insert(target.clone(), failure.to_string());
        }
        let blueprint = input.resolved.map(|resolved| &**resolved.blueprint);
        for (release, found) in Box::pin(self.lost_in(&whole.plan, input.in_force, blueprint)).await
        {
            match found {
                Ok(objects) => {
                    existing.guarded.extend((!objects.is_empty()).then_some((release, objects)))
                }
                Err(failure) if unreadables == Unreadables::AssumeFree => {
                    unreadable.push((release, failure))
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        let proposal = if existing.is_empty() { whole } else { propose_with(&existing)? };
        Ok(Surveyed { proposal, existing, unreadable })
    }

    /// The guarded objects of each release that `plan` uninstalls.
    pub async fn lost_in(
        self,
        plan: &Plan,
        in_force: Option<&Revision>,
        input: Option<&Blueprint>,
    ) -> Vec<(ObjectRef, Result<Vec<Doomed>, Failure>)> {
        let (inspector, mut lost) = (Inspector::new(self.access), Vec::new());
        for release in
            plan.impacts.iter().filter(|impact| impact.uninstalls).map(|impact| &impact.object)
        {
            let recorded = in_force
                .and_then(|base| base.content.enabled(&release.key))
                .map(|entry| entry.protect.clone())
                .unwrap_or_default();
            let asked = input
                .and_then(|input| input.components.get(&release.key))
                .map(|spec| recorded.widened_by(&spec.protect));
            lost.push((
                release.clone(),
                inspector.lost_with(release, &asked.unwrap_or(recorded)).await,
            ));
        }
        lost
    }

    async fn add_object(
        self,
        existing: &mut ExistingObjects,
        plan: &Plan,
        target: &ObjectRef,
    ) -> Result<(), Failure> {
        if let Some(live) = self.access.get_if_installed(target).await? {
            existing.add(plan, target.kind, &live, &self.owner_of(target.kind, &live).await?);
        }
        Ok(())
    }

    async fn add_claim(
        self,
        existing: &mut ExistingObjects,
        ProposalInput { in_force, history, .. }: ProposalInput<'_>,
        (claim, rivals): (&HelmClaim, Vec<Rival>),
        lists: &mut RecordLists,
    ) -> Result<(), Failure> {
        let mut with_owners = Vec::new();
        for rival in rivals {
            let is_written = rival.live().has_manager(self.claimant().manager);
            let others =
                &if is_written { Vec::new() } else { self.other_histories(rival.live()).await? };
            let owner = Claimant { others, ..self.claimant() }.owner_of_rival(&rival, history);
            with_owners.push((rival, owner));
        }
        let records = self.access.helm_records(claim, lists).await?;
        existing.add_claim(claim, (&with_owners, &records), (in_force, history));
        Ok(())
    }
}
