//! Making Flux take a new chart and new values in one upgrade.
//!
//! The source names the chart and the release has the values, and Flux acts on either. So when both
//! change, the release is suspended, the source is written, and once Flux has the chart one write brings
//! the values and resumes the release. Each step follows from the live objects, so a crash loses none.

use super::courier::Delivery;
use crate::model::content::Component;
use crate::model::flux::AWAITING_CHART;
use crate::model::written::Writing;
use crate::model::{flux, release};
use crate::object::{DesiredObject, Kind, Live, Owner};
use crate::runtime::{Blocked, PendingWrite};

impl Delivery<'_> {
    /// `Ok` if the `pending` change of the component's source may be written. Suspends the release if
    /// that is needed.
    pub(super) async fn suspend_for_new_chart(
        &self,
        component: &Component,
        source: &DesiredObject,
        live_source: &Live,
        pending: &PendingWrite,
    ) -> Result<(), Blocked> {
        let release = component
            .release
            .as_ref()
            .filter(|_| names_another_chart(source, live_source, pending));
        let Some(release) = release else { return Ok(()) };
        let (target, source) = (release.target(), source.target());
        // Writing a release that cannot be read gives the error.
        let Ok(Some(live)) = self.access.get(target).await else { return Ok(()) };
        let writing = Writing { has_new_chart: true, ..self.writing };
        let edit = self
            .pending_write(&self.to_write_as(writing, component, release, Some(&live)).object)
            .await?;
        let Some(edit) = edit.filter(|edit| edit.touches(&["spec"])) else { return Ok(()) };
        if edit.pause.is_some() {
            let message = format!("{source} is not written while {target} is paused");
            return Err(Blocked::suspended(message));
        }
        // Flux does not uninstall a suspended release.
        let needs_suspension =
            |live: &Live| live.annotation(AWAITING_CHART).is_none() && !live.deleting;
        if !needs_suspension(&live)
            || pending.pause.is_some()
            || self.requester.owner_of(target.kind, &live) != Owner::Us
        {
            return Ok(());
        }
        self.ask(target.kind, &live, flux::suspension_request(&live, &component.version)).await?;
        match self.access.get(target).await? {
            Some(live) if needs_suspension(&live) => {
                Err(Blocked::waiting(format!("{source} is written once {target} is suspended")))
            }
            _ => Ok(()),
        }
    }

    /// `Ok` if `release` may be written to `live`, because Flux would install the release with its own chart.
    pub(super) async fn check_chart_has_arrived(
        &self,
        component: &Component,
        release: &DesiredObject,
        live: &Live,
    ) -> Result<(), Blocked> {
        let (target, is_suspended) = (release.target(), live.annotation(AWAITING_CHART).is_some());
        let Some(source) = component.source.as_ref().filter(|_| !component.suspended) else {
            return Ok(());
        };
        // Drift is repaired at once.
        if !is_suspended
            && !self
                .pending_change(release, live)
                .await?
                .is_some_and(|edit| edit.touches(&["spec"]))
        {
            return Ok(());
        }
        // If the release names another source now, that changes in the same write.
        if release::source_of(target.kind, live).as_ref() != Some(source.target()) {
            return Ok(());
        }
        let Some(live_source) = self.access.get(source.target()).await? else { return Ok(()) };
        let (kind, written) =
            (source.target().kind, self.to_write(component, source, Some(&live_source)).object);
        let pending = self.pending_change(&written, &live_source).await?;
        let mut is_early =
            pending.is_some_and(|pending| names_another_chart(&written, &live_source, &pending));
        if !is_early && (is_suspended || kind == Kind::GIT_REPOSITORY) {
            // RBAC may leave HelmCharts out.
            let chart = match release::helm_chart_of(target.kind, live) {
                Some(chart) => self.access.get(&chart).await.ok().flatten(),
                None => None,
            };
            is_early =
                flux::health::may_get_old_chart(kind, &live_source, chart.as_deref(), release);
        }
        if is_early {
            let source = source.target();
            return Err(Blocked::waiting(format!(
                "{target} is written once Flux has its chart from {source}"
            )));
        }
        Ok(())
    }
}

/// Whether the `pending` write of `source` changes where the chart comes from.
pub(super) fn names_another_chart(
    source: &DesiredObject,
    live: &Live,
    pending: &PendingWrite,
) -> bool {
    let has_pulled_the_digest = || {
        let status = flux::status::of(source.target().kind, &flux::RULES, live);
        let digest = source.value()["spec"]["ref"]["digest"].take();
        digest.as_str().is_some_and(|digest| status.artifact_revision.ends_with(digest))
    };
    (pending.touches(&["spec", "url"]) || pending.touches(&["spec", "ref"]))
        && !(pending.touches_only(&[&["spec", "ref", "digest"]]) && has_pulled_the_digest())
}
