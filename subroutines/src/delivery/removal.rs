//! Deleting Resources, sources and releases in rounds, each once nothing uses it any more.

use crate::go_operator;
use futures::StreamExt;
use jiff::Timestamp;

use super::access::TargetAccess;
use crate::model::argo::status::Application;
use crate::model::content::Retired;
use crate::model::flux::AWAITING_CHART;
use crate::model::managers::is_from_a_profile;
use crate::model::release;
use crate::model::release::Deletion;
use crate::model::revision::prune::InUse;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::cluster::{Failure, Fault, Scope};
use crate::runtime::{Blocked, WRITE_CONCURRENCY};

/// Velero restores an object with its field managers, and adds this label.
const VELERO_LABEL: &str = "velero.io/restore-name";

#[derive(Default)]
pub(crate) struct Remaining {
    /// The retired objects that exist and are ours, or that cannot be read.
    pub to_delete: Vec<Retired>,
    /// The names that another object has now.
    pub spared: Vec<ObjectRef>,
}

/// A retired object that still exists.
pub(crate) struct Undeleted {
    pub entry: Retired,
    /// `None` if the object only waits until other objects are gone.
    pub cause: Option<Blocked>,
}

impl Undeleted {
    pub fn message(&self) -> String {
        let in_use = || format!("{} is deleted after the objects that use it", self.entry.object);
        self.cause.as_ref().map_or_else(in_use, |cause| cause.message.clone())
    }

    /// What stands in the way of `all` the objects. An object that waits for another says nothing new.
    pub fn blockers(all: &[Self]) -> Vec<Blocked> {
        match Vec::from_iter(all.iter().filter_map(|object| object.cause.clone())) {
            none if none.is_empty() => {
                all.iter().map(|object| Blocked::waiting(object.message())).collect()
            }
            causes => causes,
        }
    }
}

impl TargetAccess<'_> {
    /// What is left of the objects that were `retired` at `time`. A kind whose CRD is missing has no
    /// objects, and unless the kind `is_needed` the CRD is not waited for.
    pub async fn remaining(
        self,
        retired: Vec<Retired>,
        time: Timestamp,
        is_needed: impl Fn(Kind) -> bool,
    ) -> Remaining {
        let (applier, mut remaining) = (self.applier, Remaining::default());
        for entry in retired {
            let kind = entry.object.kind;
            match self.get(&entry.object).await {
                Ok(None) => {}
                Ok(Some(live))
                    if applier.peers().other_holder(&live, applier.manager()).is_some() => {}
                Ok(Some(live)) if entry.is(&live, time) => {
                    remaining.to_delete.push(Retired { uid: Some(live.uid.clone()), ..entry });
                }
                Ok(Some(_)) => remaining.spared.push(entry.object),
                Err(Failure { fault: Fault::NotInstalled, .. }) => {
                    if kind != Kind::RESOURCE && !is_needed(kind) {
                        applier.reader.forget(self.cluster_with(kind), Scope::all(kind));
                    }
                }
                Err(_) => remaining.to_delete.push(entry),
            }
        }
        remaining
    }

    /// Deletes what can be deleted of `left`, but nothing that `must_stay`. Returns the rest.
    pub async fn remove(
        self,
        mut left: Vec<Retired>,
        must_stay: impl Fn(&Retired) -> bool,
    ) -> Vec<Undeleted> {
        let mut stuck = Vec::<Undeleted>::new();
        loop {
            let in_use = InUse::by(left.iter().chain(stuck.iter().map(|object| &object.entry)));
            let due: Vec<Retired> = left
                .extract_if(.., |entry| in_use.can_delete(entry) && !must_stay(entry))
                .collect();
            if due.is_empty() {
                stuck.extend(left.into_iter().map(|entry| Undeleted { entry, cause: None }));
                return stuck;
            }
            let removals = futures::stream::iter(due).map(|entry| async move {
                Undeleted { cause: self.delete(&entry).await.err(), entry }
            });
            let results: Vec<_> = removals.buffered(WRITE_CONCURRENCY).collect().await;
            stuck.extend(results.into_iter().filter(|object| object.cause.is_some()));
        }
    }

    /// The result is a wait until the object is really gone.
    async fn delete(self, entry: &Retired) -> Result<(), Blocked> {
        let (target, applier) = (&entry.object, self.applier);
        let (kind, cluster) = (target.kind, self.cluster_with(target.kind));
        let current = async || -> Result<_, Blocked> {
            match (self.get(target).await?, &entry.uid) {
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
            details.was_suspended
                || may_have_suspended
                || live.annotation(AWAITING_CHART).is_some(),
        )?;

        if let Some(release) = release::find(kind).filter(|_| !live.deleting) {
            // Flux would uninstall the release as the ServiceAccount that the release names.
            if let Some(why) = self.tenant_objection(target, &live)? {
                return Err(Blocked::invalid(format!("only an admin may delete {why}")));
            }
            let has_our_fields = is_from_a_profile(&live)
                || live.has_manager(applier.manager())
                || go_operator::has_written(&live);
            let was_restored = !has_our_fields || live.label(VELERO_LABEL).is_some();
            if was_restored
                && details.deletion == Deletion::Uninstall
                && (release.is_unseen)(&live.decode_named(target)?)
            {
                return Err(Blocked::waiting(format!(
                    "{target} was restored, and Flux can uninstall a release only after it has reconciled the release"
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
                return Err(Blocked::waiting(format!(
                    "{target} is deleted once {field} has changed"
                )));
            }
            if details.deletion == Deletion::Orphan {
                self.delete_helm_chart(kind, &live).await;
            }
        }
        // Argo CD's next retry may overwrite the first request to end the sync.
        if kind == Kind::APPLICATION
            && live.deleting
            && let Some(request) = Application(&live.decode_named(target)?).end_of_retries()
        {
            applier.ask_controller(cluster, kind, &live, request).await?;
        }
        applier.delete_and_wait(cluster, kind, &live).await
    }

    /// Flux leaves the HelmChart of a suspended release behind, where the HelmChart would fail for ever.
    async fn delete_helm_chart(self, kind: Kind, release: &Live) {
        if let Some(chart) = release::helm_chart_of(kind, release)
            && let Ok(Some(live)) = self.get(&chart).await
        {
            // The applier logs a failure. A role that lacks this permission must not hold the removal.
            let _ = self.applier.delete_quietly(&self.target.controllers, chart.kind, &live).await;
        }
    }
}
