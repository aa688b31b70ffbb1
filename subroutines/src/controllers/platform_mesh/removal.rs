//! Deleting Resources, sources and releases in rounds, each once nothing uses it any more.

use futures::StreamExt;
use jiff::Timestamp;
use platform_mesh_api::ComponentState;

use super::env::Env;
use crate::model::content::Retired;
use crate::model::flux::AWAITING_CHART;
use crate::model::managers::is_from_a_profile;
use crate::model::release::{self, Deletion};
use crate::model::revision::prune::InUse;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::cluster::{Failure, Fault, Scope};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// Velero restores an object with its field managers, and adds this.
const VELERO_LABEL: &str = "velero.io/restore-name";

#[derive(Default)]
pub(super) struct Remaining {
    /// What exists and is ours, or cannot be read.
    pub to_delete: Vec<Retired>,
    /// The names that another object has now.
    pub spared: Vec<ObjectRef>,
}

/// What is left of the objects that were `retired` at `time`. A kind whose CRD is missing has no
/// objects, and unless it `is_needed` the CRD is not waited for.
pub(super) async fn remaining(
    env: &Env<'_>,
    retired: Vec<Retired>,
    time: Timestamp,
    is_needed: impl Fn(Kind) -> bool,
) -> Remaining {
    let (applier, mut remaining) = (env.applier, Remaining::default());
    for entry in retired {
        let kind = entry.object.kind;
        match env.get(&entry.object).await {
            Ok(None) => {}
            Ok(Some(live)) if applier.peers().other_holder(&live, applier.manager()).is_some() => {}
            Ok(Some(live)) if entry.is(&live, time) => {
                remaining.to_delete.push(Retired { uid: Some(live.uid.clone()), ..entry });
            }
            Ok(Some(_)) => remaining.spared.push(entry.object),
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                if kind != Kind::RESOURCE && !is_needed(kind) {
                    applier.reader.forget(env.context.home_of(kind), Scope::all(kind));
                }
            }
            Err(_) => remaining.to_delete.push(entry),
        }
    }
    remaining
}

/// Deletes what it can of `left`, but nothing that `must_stay`. Returns what stands in the way.
pub(super) async fn remove(
    env: &Env<'_>,
    mut left: Vec<Retired>,
    must_stay: impl Fn(&Retired) -> bool,
) -> Vec<Blocked> {
    let (mut stuck, mut blockers) = (Vec::new(), Vec::new());
    loop {
        let in_use = InUse::by(left.iter().chain(&stuck));
        let due: Vec<Retired> =
            left.extract_if(.., |entry| in_use.can_delete(entry) && !must_stay(entry)).collect();
        if due.is_empty() {
            break;
        }
        let removals = futures::stream::iter(due)
            .map(|entry| async move { (delete(env, &entry).await, entry) });
        for (result, entry) in removals.buffered(WRITE_CONCURRENCY).collect::<Vec<_>>().await {
            let Err(blocked) = result else { continue };
            if entry.object.kind.is_release() {
                env.components.report(&entry.component, ComponentState::Removing, &blocked.message);
                env.components.report_blocked(&entry.component, &blocked);
            }
            blockers.push(blocked);
            stuck.push(entry);
        }
    }
    for entry in &left {
        let message = format!("{} is deleted after what uses it", entry.object);
        if entry.object.kind.is_release() {
            env.components.report(&entry.component, ComponentState::Removing, &message);
        }
        if stuck.is_empty() {
            blockers.push(Blocked::waiting(message));
        }
    }
    blockers
}

/// It is a wait until the object is really gone.
async fn delete(env: &Env<'_>, entry: &Retired) -> Result<(), Blocked> {
    let (target, applier) = (&entry.object, env.applier);
    let (kind, cluster) = (target.kind, env.context.home_of(target.kind));
    let current = async || -> Result<_, Blocked> {
        match (env.get(target).await?, &entry.uid) {
            (Some(_), None) => Err(Blocked::waiting(format!("{target} is yet to be checked"))),
            (live, uid) => Ok(live.filter(|live| Some(&live.uid) == uid.as_ref())),
        }
    };
    let Some(mut live) = current().await? else { return Ok(()) };
    let details = entry.release.clone().unwrap_or_default();
    // On an object that has no field managers, the server does not record who suspends it.
    let may_have_suspended = details.deletion == Deletion::Orphan && live.managers.is_empty();
    applier.check_not_paused(
        kind,
        &live,
        details.was_suspended || may_have_suspended || live.annotation(AWAITING_CHART).is_some(),
    )?;

    if let Some(release) = release::find(kind).filter(|_| !live.deleting) {
        // Its uninstall would have its rights.
        if let Some(why) = env.context.objection_to_release(env.key().namespace(), target, &live)? {
            return Err(Blocked::invalid(format!("only an admin may delete {why}")));
        }
        let was_restored = !is_from_a_profile(&live) || live.label(VELERO_LABEL).is_some();
        if was_restored
            && details.deletion == Deletion::Uninstall
            && (release.is_unseen)(&live.decode_named(target)?)
        {
            return Err(Blocked::waiting(format!(
                "{target} was restored, and Flux cannot uninstall it before it has reconciled it"
            )));
        }
        let request = |live: &Live| -> Result<_, Blocked> {
            Ok((release.prepare_deletion)(&live.decode_named(target)?, details.deletion))
        };
        if let Some(request) = request(&live)? {
            applier.ask_controller(cluster, kind, &live, request).await?;
            let Some(prepared) = current().await? else { return Ok(()) };
            live = prepared;
        }
        if let Some(request) = request(&live)? {
            let field = request.field;
            return Err(Blocked::waiting(format!("{target} is deleted once {field} has changed")));
        }
        if details.deletion == Deletion::Orphan {
            delete_helm_chart(env, kind, &live).await;
        }
    }
    applier.delete_and_wait(cluster, kind, &live).await
}

/// Flux leaves the HelmChart of a suspended release behind, where it would fail for ever.
async fn delete_helm_chart(env: &Env<'_>, kind: Kind, release: &Live) {
    if let Some(chart) = release::helm_chart_of(kind, release)
        && let Ok(Some(live)) = env.get(&chart).await
    {
        // The applier logs a failure. A role that lacks this permission must not hold the removal.
        let _ = env.applier.delete_quietly(&env.context.infra, chart.kind, &live).await;
    }
}
