//! Deleting Resources, sources and releases in rounds, each once nothing uses it any more.

use futures::StreamExt;
use platform_mesh_api::ComponentState;

use super::env::Env;
use crate::model::content::Retired;
use crate::model::revision::prune::InUse;
use crate::object::Kind;
use crate::runtime::cluster::{Failure, Fault, Scope};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// Those of `retired` that exist and are ours, or cannot be read. A kind whose CRD is missing has
/// no objects, and unless it `is_needed` the CRD is not waited for.
pub(super) async fn remaining(
    env: &Env<'_>,
    retired: Vec<Retired>,
    is_needed: impl Fn(Kind) -> bool,
) -> Vec<Retired> {
    let mut remaining = Vec::new();
    for entry in retired {
        let kind = entry.object.kind;
        match env.get(&entry.object).await {
            Ok(None) => {}
            Ok(Some(live)) if !env.applier.owns(&live) => {}
            Err(Failure { fault: Fault::NotInstalled, .. }) => {
                if kind != Kind::RESOURCE && !is_needed(kind) {
                    env.applier.reader.forget(env.context.home_of(kind), Scope::all(kind));
                }
            }
            _ => remaining.push(entry),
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
        let removals = futures::stream::iter(due).map(|entry| async move {
            let cluster = env.context.home_of(entry.object.kind);
            (env.applier.remove(cluster, &entry.object).await, entry)
        });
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
