//! Deletes the releases, sources and OCM objects that a ManagedProvider no longer has.

use std::collections::BTreeSet;

use super::approval;
use crate::controllers::providers::env::ProviderEnv;
use crate::delivery::{Inspector, Undeleted};
use crate::model::content::Retired;
use crate::model::guard::Protection;
use crate::model::provider::{DesiredManagedProvider, ProviderChart};
use crate::model::release::Installation;
use crate::object::{Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Fault, Scope};

/// Deletes the objects of the charts that have left the spec.
pub(super) async fn removed_charts(
    env: &ProviderEnv<'_>,
    charts: &[ProviderChart],
) -> Result<(), Blocked> {
    let mut stale = env.recorded().objects;
    stale.retain(|target| charts.iter().all(|chart| chart.key != target.key));
    let releases = Vec::from_iter(stale.iter().filter(|target| target.kind == Kind::HELM_RELEASE));
    let mut is_any_running = false;
    for release in &releases {
        let live = env.access().get_if_installed(release).await?;
        is_any_running |= live.is_some_and(|live| !live.deleting && env.owns(release.kind, &live));
    }
    if is_any_running {
        // The record lists all of the releases until the last is gone, so one approval lasts that long.
        let names = Vec::from_iter(releases.iter().map(ToString::to_string));
        let (inspector, mut objects) = (Inspector::new(env.access()), Vec::new());
        for release in &releases {
            objects.extend(Box::pin(inspector.lost_with(release, &Protection::default())).await?);
        }
        approval::check_with(env.live, &format!("uninstalls {}", names.join(", ")), &objects)?;
    }
    delete(env, stale).await
}

/// Deletes the sources and OCM objects that a chart no longer uses. The release must have been written.
pub(super) async fn former_sources(
    env: &ProviderEnv<'_>,
    chart: &ProviderChart,
) -> Result<(), Blocked> {
    let mut stale = env.recorded().objects;
    stale.retain(|target| target.key == chart.key && chart.targets().all(|own| own != *target));
    delete(env, stale).await
}

pub(super) async fn tear_down(env: &ProviderEnv<'_>) -> Result<(), Blocked> {
    let mut all = env.recorded().objects;
    // The Go operator has left no record.
    if let Ok(spec) = DesiredManagedProvider::spec_of(env.live) {
        for chart in ProviderChart::all(&env.live.key, &spec).flatten() {
            all.extend(chart.targets());
        }
    }
    delete(env, all).await
}

/// Each kind goes when the kinds that use it are gone. Flux needs a release's source to uninstall it.
async fn delete(env: &ProviderEnv<'_>, targets: BTreeSet<ObjectRef>) -> Result<(), Blocked> {
    for kind in ProviderChart::KINDS {
        let mut ours = Vec::new();
        for target in targets.iter().filter(|target| target.kind == kind) {
            match env.access().get(target).await {
                Err(Failure { fault: Fault::NotInstalled, .. }) => {
                    env.applier.reader.forget(env.home, Scope::all(kind))
                }
                found => {
                    let uid =
                        found?.filter(|live| env.owns(kind, live)).map(|live| live.uid.clone());
                    ours.extend(
                        uid.is_some()
                            .then(|| Retired { uid, ..Retired::new(target.clone(), &target.key) }),
                    );
                }
            }
        }
        Blocked::any_of(Undeleted::blockers(&env.access().remove(ours, |_| false).await))?;
    }
    let inspector = Inspector::new(env.access());
    for release in env
        .recorded()
        .objects
        .intersection(&targets)
        .filter(|target| target.kind == Kind::HELM_RELEASE)
    {
        let (namespace, name) = (release.key.namespace().to_owned(), release.key.name().to_owned());
        let installation = Installation { name, namespace, ..Installation::default() };
        Box::pin(inspector.delete_remains(release, installation, &Protection::default(), false))
            .await?;
    }
    env.record(|record| record.objects.retain(|target| !targets.contains(target))).await
}
