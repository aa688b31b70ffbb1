//! `PlanSubroutine`: decide which revision is in force, and record it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use platform_mesh_api::{ComponentState, ConditionType, Reason};

use super::Pass;
use super::record::{self, Record};
use super::recovery::recover;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::object::Key;
use crate::profile::{Blueprint, Steer};
use crate::render::{Pins, Rendered, render_with};
use crate::revision::{self, Cause, Decision, Hold, Intake, Next, Waiting, decide};
use crate::text::{clipped, some_of};

pub(super) struct Plan;

#[derive(Default)]
pub(super) struct Memory {
    intake: Option<Intake>,
    rendered: Option<(Recipe, Arc<Rendered>)>,
}

/// Everything that a rendering depends on.
struct Recipe {
    blueprint: Arc<Blueprint>,
    guests: Vec<Steer>,
    pins: Pins,
    in_force: Option<i64>,
}

#[async_trait]
impl Subroutine for Plan {
    fn condition(&self) -> ConditionType {
        ConditionType::Plan
    }

    /// Only a new revision needs valid input. The one in force stays in force without it.
    fn needs(&self) -> &'static [Need] {
        &[]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let mut record = Record::open(pass).await?;
        recover(pass, &mut record).await?;
        if let Some(number) = pass.mesh.spec.rollback_to {
            return roll_back(pass, &mut record, number).await;
        }

        let rendered = render(pass).ok_or_else(|| without_input(pass))?;
        pass.rendered = Some(rendered.clone());
        if pass.revision.is_none()
            && rendered.content.components.is_empty()
            && !rendered.held.is_empty()
        {
            let awaited = some_of(rendered.held.values().flatten(), ", ");
            return Err(Halt::waiting(format!(
                "the first revision waits for the Resources {awaited}"
            )));
        }
        loop {
            match decide(pass.mesh, pass.revision.as_deref(), &rendered) {
                Decision::Keep => break,
                Decision::Record(next) => record.append(pass, next).await?,
                Decision::Wait(waiting) => return Err(await_approval(pass, waiting)),
            }
        }
        Ok(Done::default())
    }

    async fn tear_down(&self, pass: &mut Pass<'_>) -> Outcome {
        record::erase(pass).await.map(|()| Done::default())
    }
}

fn without_input(pass: &Pass<'_>) -> Halt {
    let lacking =
        if pass.blueprint.is_none() { ConditionType::Profile } else { ConditionType::OcmResource };
    Halt::waiting(format!("a new revision needs {lacking}"))
}

/// What the input wants, on the versions that have been taken in.
fn render(pass: &mut Pass<'_>) -> Option<Arc<Rendered>> {
    let (blueprint, offered) = (pass.blueprint.clone()?, pass.resolutions.as_ref()?);
    let in_force = pass.revision.as_deref();
    let memory = &mut pass.memory.plan;

    // A plan that waited before a restart already had its versions, and must keep its id.
    let plan = pass.mesh.status.as_ref().and_then(|status| status.condition(ConditionType::Plan));
    let resumes = memory.intake.is_none()
        && plan.is_some_and(|c| c.reason == Reason::AwaitingApproval.as_str());
    let settle_time = if resumes { Duration::ZERO } else { pass.context.settings.settle_time };
    let intake = memory.intake.get_or_insert_with(|| Intake::new(in_force.map(|r| &r.content)));
    let pins = intake.update(offered, settle_time, Instant::now());
    intake.due().inspect(|due| pass.applier.reader.signal().wake_at(*due));
    let is_on_its_way = |resource: &Key| {
        intake.is_settling(resource)
            || offered
                .unresolved
                .get(resource)
                .is_some_and(|it| it.cause.is_none() && !it.is_overdue)
    };
    let changing = offered.by_component.iter().filter(|(_, all)| all.iter().any(is_on_its_way));
    pass.changing = changing.map(|(component, _)| component.clone()).collect();

    let number = in_force.map(|revision| revision.number);
    let is_current = |(recipe, rendered): &(Recipe, Arc<Rendered>)| {
        Arc::ptr_eq(&recipe.blueprint, &blueprint)
            && (recipe.in_force == number || rendered.held.is_empty())
            && recipe.pins == pins
            && recipe.guests == offered.guests
    };
    let (recipe, rendered) = memory.rendered.take().filter(is_current).unwrap_or_else(|| {
        let rendered =
            render_with(&blueprint, &offered.guests, &pins, in_force.map(|r| &r.content));
        (
            Recipe { blueprint, guests: offered.guests.clone(), pins, in_force: number },
            Arc::new(rendered),
        )
    });
    memory.rendered = Some((recipe, rendered.clone()));
    Some(rendered)
}

async fn roll_back(pass: &mut Pass<'_>, record: &mut Record, number: i64) -> Outcome {
    let cause = Cause::Rollback { to: number };
    if pass.revision.as_ref().is_none_or(|head| head.number != number && head.cause != cause) {
        let mut content = match record.history.open(number) {
            Some(Ok(revision)) => revision.content,
            Some(Err(why)) => {
                return Err(Halt::invalid(format!(
                    "spec.rollbackTo: revision {number} cannot be used: {why}"
                )));
            }
            None => {
                let known: Vec<String> = record.history.numbers().map(|n| n.to_string()).collect();
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                return Err(Halt::invalid(format!(
                    "spec.rollbackTo: there is no revision {number}; the known ones are {known}"
                )));
            }
        };
        content.set_inherited(false);
        let counts = revision::Plan::new(pass.revision.as_deref(), &content).counts();
        record.append(pass, Next::new(content, cause, counts)).await?;
    }
    // Versions keep coming in meanwhile, so that removing the field makes one revision.
    render(pass);
    pass.changing.clear();
    Ok(Done(format!(
        "spec.rollbackTo keeps revision {number} in force; edits wait until it is removed"
    )))
}

fn await_approval(pass: &mut Pass<'_>, waiting: Waiting) -> Halt {
    let Waiting { plan, hold } = &waiting;
    let removals = some_of(plan.removed_releases(), ", ");
    let mut message = format!("{} waits for approval: {}", plan.id, plan.counts());
    if plan.settings.is_some() && pass.revision.is_some() {
        message.push_str(", and new exposure, kcp or wait settings");
    }
    if !removals.is_empty() {
        message.push_str(&format!("; it uninstalls {removals}"));
    }
    message.push_str(match hold {
        Hold::MassRemoval => "; so many removals look like a file that was cut short",
        Hold::Takeover => "; it changes what the Go operator left",
        Hold::Manual | Hold::Removal => "",
    });
    if let Some(stale) = pass.mesh.approvals().next() {
        let stale = clipped(stale.to_owned(), 40);
        message.push_str(&format!("; the approval {stale:?} is stale and applies nothing"));
    }

    for change in plan.changes.iter().filter(|change| change.target.kind.is_release()) {
        let verb = match (&change.before, &change.after) {
            (None, _) => "adds",
            (_, None) => "removes",
            _ => continue,
        };
        pass.find(
            &change.target.key,
            ComponentState::AwaitingApproval,
            &format!("{} {verb} it", plan.id),
        );
    }
    pass.waiting = Some(waiting);
    Halt::new(Reason::AwaitingApproval, message)
}
