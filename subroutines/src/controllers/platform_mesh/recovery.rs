//! Making a revision from the live objects: after a loss, and for a takeover.

use super::env::Env;
use super::observe::own_objects;
use super::revisions::{RevisionProgress, Revisions};
use crate::go_operator;
use crate::model::content::{Cause, Counts, PlatformSettings};
use crate::model::profile::Blueprint;
use crate::model::render::{Resolutions, render};
use crate::model::revision::{Next, Plan, baseline};
use crate::object::Kind;
use crate::runtime::Blocked;
use crate::runtime::apply::Event;

/// Makes sure that the revision in force, if there is one afterwards, describes the live objects.
/// A first install has neither. If it records a revision, it returns the event that says so.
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
    let desired = blueprint.zip(resolutions).map(|(it, resolved)| render(it, resolved, None));
    if desired.is_none() && revisions.loss.is_none() {
        return Ok(None);
    }
    let objects = own_objects(env, blueprint).await?;
    let delivered = objects.iter().filter(|(kind, _)| *kind != Kind::RESOURCE);
    let delivered: Vec<_> = delivered.map(|(_, live)| &**live).collect();
    if delivered.is_empty() && revisions.loss.is_none() {
        return Ok(None);
    }
    // Settings cannot be read back. Those of the live spec may be waiting for approval.
    let remembered = revisions.memory.settings().filter(|_| !is_superseded);
    let settings = remembered.unwrap_or_else(|| PlatformSettings::of(&env.mesh.spec));
    let mut content = baseline(&objects, desired.as_ref().map(|it| &it.content), settings)?;

    let number = revisions.next_number();
    let is_takeover = is_superseded
        || (revisions.loss.is_none() && go_operator::is_takeover(delivered.iter().copied()));
    let (cause, event) = if is_takeover {
        // The next plan needs approval, unless the input is known to match these objects.
        let agrees = desired.is_some_and(|desired| {
            desired.held.is_empty() && Plan::between(0, &content, &desired.content).is_empty()
        });
        content.set_inherited(!agrees);
        let message = go_operator::takeover_message(delivered.len(), number);
        (Cause::Takeover, Event::normal("TakenOver", message))
    } else {
        let loss = revisions.loss.as_deref().unwrap_or("no revision is on record");
        let message = format!("{loss}; revision {number} is rebuilt from the live objects");
        (Cause::Rebuild, Event::warning("StateRebuilt", message))
    };
    revisions.append(env, Next::new(content, cause, Counts::default()), progress).await?;
    revisions.memory.is_verified = true;
    Ok(Some(event))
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
        let found = env.get(object.target()).await;
        match found.map(|live| live.map(|it| go_operator::has_written_since(&it, &secret.created)))
        {
            Ok(Some(Ok(true))) => return true,
            Ok(Some(Ok(false)) | None) => {}
            Ok(Some(Err(_))) | Err(_) => is_certain = false,
        }
    }
    revisions.memory.is_verified = is_certain;
    false
}
