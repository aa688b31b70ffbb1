//! Making a revision from memory or from the live objects: after a loss, and for a takeover.

use super::lost_rollouts;
use crate::model::content::Counts;
use std::sync::Arc;

use platform_mesh_api::{ConditionType, PlatformMesh};

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::{RevisionProgress, Revisions};
use crate::go_operator;
use crate::model::content::{Cause, Content, LostSettings, PlatformSettings, Revision};
use crate::model::profile::Blueprint;
use crate::model::render::{Resolutions, render};
use crate::model::revision::{baseline, have_same_effect};
use crate::object::Kind;
use crate::runtime::{Blocked, Event, EventReason};

/// Makes sure that the revision in force, if there is one afterwards, describes the live objects. A first
/// install has no revision and no objects. Returns an event if a revision is recorded.
pub(super) async fn recover(
    env: &Env<'_>,
    revisions: &mut Revisions<'_>,
    blueprint: Option<&Blueprint>,
    resolutions: Option<&Resolutions>,
    progress: RevisionProgress,
) -> Result<Option<Event>, Blocked> {
    let is_superseded = is_superseded(env, revisions).await;
    if revisions.in_force.is_some() && !is_superseded {
        return Ok(None);
    }
    revisions.in_force = None;
    if let Some(lost) = revisions.memory.newest().filter(|_| !is_superseded) {
        // The live objects show neither who waits nor what has failed.
        let copy = Revision {
            cause: Cause::Rebuild,
            counts: Counts::default(),
            is_migrated: false,
            ..Revision::clone(&lost)
        };
        let loss = revisions.loss.as_deref().unwrap_or("no revision is on record");
        let message = format!(
            "{loss}; revision {} is rebuilt from the operator's memory",
            revisions.next_number()
        );
        revisions.append(env, copy.into(), progress).await?;
        return Ok(Some(Event::new(EventReason::StateRebuilt, message)));
    }
    let desired = blueprint.zip(resolutions).map(|(input, resolved)| render(input, resolved, None));
    if desired.is_none() && revisions.loss.is_none() {
        return Ok(None);
    }
    // `own_objects` lists the objects of every platform. A first install does that once, and then reads only
    // the objects that it is about to write.
    let is_still_empty =
        revisions.memory.had_no_objects && !is_superseded && revisions.loss.is_none();
    let objects = match blueprint.zip(desired.as_ref()) {
        Some((blueprint, desired))
            if is_still_empty && env.survey().are_names_free(blueprint, &desired.content).await =>
        {
            Vec::new()
        }
        _ => env.survey().own_objects(blueprint).await?,
    };
    let delivered = objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE);
    let delivered: Vec<_> = delivered.map(|(_, live)| &**live).collect();
    let is_takeover = is_superseded
        || (revisions.loss.is_none() && go_operator::is_takeover(delivered.iter().copied()));
    let earlier = revisions.history.readable().next();
    let (settings, lost_settings) = settings_from_spec(env, earlier.as_ref(), is_takeover).await?;
    revisions.memory.had_no_objects = delivered.is_empty();
    if delivered.is_empty() && revisions.loss.is_none() && lost_settings.is_none() {
        return Ok(None);
    }
    let mut content = baseline(&objects, desired.as_ref().map(|output| &output.content), settings)?;
    keep_policies(&mut content, blueprint, earlier.as_ref());

    let (number, is_takeover) = (revisions.next_number(), is_takeover && !delivered.is_empty());
    let (cause, event) = if is_takeover {
        // The next plan needs approval, unless the input is known to match these objects.
        let agrees = desired.as_ref().is_some_and(|desired| {
            desired.held.is_empty() && have_same_effect(&content, &desired.content)
        });
        content.set_inherited(!agrees);
        let message = go_operator::takeover_message(delivered.len(), number);
        (Cause::Takeover, Event::new(EventReason::TakenOver, message))
    } else {
        let loss = revisions.loss.as_deref().unwrap_or("no revision is on record");
        let message = format!("{loss}; revision {number} is rebuilt from the live objects");
        (Cause::Rebuild, Event::new(EventReason::StateRebuilt, message))
    };
    let mut next = Revision { number, content, cause, lost_settings, ..Revision::default() };
    if revisions.loss.is_some() {
        lost_rollouts::recall(
            &mut next,
            env.mesh,
            &revisions.history,
            desired.as_ref().map(|output| &output.content),
        );
    }
    revisions.append(env, next.into(), progress).await?;
    revisions.memory.is_verified = true;
    Ok(Some(event))
}

/// Settings cannot be read back from the cluster, and the live spec's settings may be awaiting approval. In
/// that case the revision has no settings until a plan brings them.
async fn settings_from_spec(
    env: &Env<'_>,
    earlier: Option<&Revision>,
    is_takeover: bool,
) -> Result<(PlatformSettings, Option<LostSettings>), Blocked> {
    let (mesh, live) = (env.mesh, PlatformSettings::of(&env.mesh.spec));
    if was_spec_in_force(mesh) {
        return Ok((live, None));
    }
    let mut lost = LostSettings::default();
    if env.switches().provider_secret {
        for (secret, objects) in env.kcp.inventory().await?.connections {
            let account = objects.iter().find(|object| object.kind == Kind::SERVICE_ACCOUNT.name());
            lost.connections.insert(secret, account.map(|account| account.workspace.to_string()));
        }
    }
    let revokes = !lost.revoked_by(&live, env.kcp.flags).is_empty();
    let last_known = earlier.map(|revision| revision.content.settings.clone()).unwrap_or_default();
    if revokes || (mesh.is_manual() && !is_takeover && live != last_known) {
        return Ok((PlatformSettings::default(), Some(lost)));
    }
    Ok((live, None))
}

/// Whether the status says that no part of this spec was blocked.
fn was_spec_in_force(mesh: &PlatformMesh) -> bool {
    let plan = mesh.status.as_ref().and_then(|status| status.condition(ConditionType::Plan));
    mesh.spec.rollback_to.is_none()
        && plan.is_some_and(|plan| {
            plan.status == "True" && plan.observed_generation == mesh.metadata.generation
        })
}

/// No object shows its component's `removal`, and the loss of a revision must not lift that policy.
fn keep_policies(content: &mut Content, blueprint: Option<&Blueprint>, earlier: Option<&Revision>) {
    for (key, component) in &mut content.components {
        let asked = blueprint.map(|input| input.removal_of(key));
        let had = earlier.and_then(|old| old.content.namesake(key)).map(|entry| entry.removal);
        if let Some(policy) = asked.max(had).filter(|policy| *policy > component.removal) {
            Arc::make_mut(component).removal = policy;
        }
    }
}

/// Whether the platform must be taken over again. The two operators share a Lease, so one answer
/// for each start is enough. While an object cannot be read, the next pass asks again.
async fn is_superseded(env: &Env<'_>, revisions: &mut Revisions<'_>) -> bool {
    let Some(revision) = revisions.in_force.as_ref().filter(|_| !revisions.memory.is_verified)
    else {
        return false;
    };
    let Some(secret) = revisions.history.secret(revision.number) else { return false };
    let mut is_certain = true;
    for object in revision.content.objects() {
        let found = env.access().get(object.target()).await;
        match found
            .map(|live| live.map(|live| go_operator::has_written_since(&live, &secret.created)))
        {
            Ok(Some(Ok(true))) => return true,
            Ok(Some(Ok(false)) | None) => {}
            Ok(Some(Err(_))) | Err(_) => is_certain = false,
        }
    }
    revisions.memory.is_verified = is_certain;
    false
}
