//! Writing the Flux sources of one kind, for the three subroutines that have one each.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use platform_mesh_api::Reason;

use super::delivery::Delivery;
use super::env::Env;
use super::new_chart;
use super::owners::owner_of_listed;
use super::revisions::InForce;
use crate::model::content::{Component, Content};
use crate::model::owner::Owner;
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

#[derive(Default)]
pub(crate) struct WrittenSources {
    pub delivery: Delivery,
    /// The components whose release must not be written, since it would lack its source.
    pub missing: BTreeSet<Key>,
    /// Those whose release gets its new version once Flux has fetched a Helm repository's index.
    pub awaiting_index: BTreeSet<Key>,
}

pub(super) async fn write(env: &Env<'_>, in_force: &InForce, kind: Kind) -> WrittenSources {
    let (revision, mut delivery, mut due) = (&in_force.revision, Delivery::default(), Vec::new());
    delivery.report_contested(env, &in_force.contested, |other| other == kind);
    let (all, mut missing) = (Vec::from_iter(of_kind(&revision.content, kind)), BTreeSet::new());
    let prepare = |index: usize| {
        let (_, component, source) = all[index];
        async move {
            // Writing a source that cannot be read gives the error.
            let live = env.get(source.target()).await.ok().flatten();
            let source = in_force.to_write(component, source, live.as_ref()).object;
            check_its_users(env, component, &source).await?;
            new_chart::prepare_for_source(env, in_force, component, &source).await?;
            Ok::<_, Blocked>(source)
        }
    };
    let prepared: Vec<_> =
        stream::iter(0..all.len()).map(prepare).buffered(WRITE_CONCURRENCY).collect().await;
    for (&(key, ..), prepared) in all.iter().zip(prepared) {
        match prepared {
            Ok(source) => due.push((key, source)),
            Err(blocked) => {
                // A paused release reports that itself.
                missing.extend((blocked.reason != Reason::Suspended).then(|| key.clone()));
                delivery.block(env, key, blocked);
            }
        }
    }
    let due = Vec::from_iter(due.iter().map(|(key, it)| (*key, it)));
    for (key, reason) in delivery.apply(env, &due).await {
        // A source that is paused or fought over is still ours, and holds no edit of values.
        let is_usable = match reason {
            Reason::Suspended => true,
            Reason::Contested => is_ours(env, &ObjectRef { kind, key: key.clone() }).await,
            _ => false,
        };
        if !is_usable {
            missing.insert(key.clone());
        }
    }
    WrittenSources { delivery, missing, ..WrittenSources::default() }
}

/// A tenant's chart must not reach a release that has other rights than the tenant's. The component's
/// own release is safe: it is suspended before its source moves, and resumed with the tenant's.
async fn check_its_users(
    env: &Env<'_>,
    component: &Component,
    source: &DesiredObject,
) -> Result<(), Blocked> {
    if env.tenant().is_none() {
        return Ok(());
    }
    let Some(live) = env.get(source.target()).await? else { return Ok(()) };
    if env.pending_change(source, &live).await?.is_none() {
        return Ok(());
    }
    let users = [Kind::HELM_RELEASE, Kind::KUSTOMIZATION, Kind::MODULE];
    for kind in users.into_iter().filter(|kind| env.context.reads(*kind)) {
        let target = ObjectRef { kind, key: source.target().key.clone() };
        let Some(live) = env.get_if_installed(&target).await? else { continue };
        let is_rewritten = component.release.as_ref().is_some_and(|it| *it.target() == target)
            && owner_of_listed(env, kind, &live) == Owner::Us;
        let objection = env.context.objection_to_release(env.key().namespace(), &target, &live)?;
        if let Some(why) = objection.filter(|_| !is_rewritten) {
            return Err(Blocked::invalid(format!("{} is the source of {why}", source.target())));
        }
    }
    Ok(())
}

/// The components that have a source of that kind, each with it.
pub(super) fn of_kind(
    content: &Content,
    kind: Kind,
) -> impl Iterator<Item = (&Key, &Component, &DesiredObject)> {
    content.components.iter().filter_map(move |(key, component)| {
        let source = component.source.as_ref().filter(|it| it.target().kind == kind)?;
        Some((key, &**component, source))
    })
}

/// Whether it is known to exist, and no other PlatformMesh holds it.
async fn is_ours(env: &Env<'_>, source: &ObjectRef) -> bool {
    let Ok(Some(live)) = env.get(source).await else { return false };
    env.applier.peers().other_holder(&live, env.applier.manager()).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::profile::tests::{answered, blueprint};
    use crate::model::render::render;

    #[test]
    fn each_source_is_written_by_the_subroutine_of_its_kind() {
        let blueprint = blueprint(
            "components: {services: {
                a: {enabled: true, helmRepo: true}, b: {enabled: true, gitRepo: true}, c: {enabled: true}}}",
        );
        let access = json!({
            "helmRepository": "https://charts.example.com", "helmChart": "a:1.0.0",
            "repoUrl": "https://git.example.com/b", "commit": "0123456789abcdef",
            "imageReference": "host/charts/c:1.0.0",
        });
        let resolved =
            answered(&blueprint, |_| json!({"resource": {"version": "1.0.0", "access": access}}));
        let content = render(&blueprint, &resolved, None).content;
        let names = [Kind::HELM_REPOSITORY, Kind::GIT_REPOSITORY, Kind::OCI_REPOSITORY]
            .map(|kind| of_kind(&content, kind).map(|(key, ..)| key.name()).collect::<String>());
        assert_eq!(names, ["a", "b", "c"]);
    }
}
