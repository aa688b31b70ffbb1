//! Writing releases, each whole, with its image tags. Kustomizations, Applications and Modules are
//! releases too.

use super::courier::Delivery;
use super::helm_index::awaiting_index;
use super::install_order;
use super::report::{ComponentReport, Reports, WriteState, block};
use crate::model::content::{Component, Content, Retired};
use crate::model::guard::patches;
use crate::model::inventory::ReleaseInventory;
use crate::model::written::Written;
use crate::model::{adoption, release};
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::Blocked;

/// What a new release waits for, besides the other components.
#[derive(Default)]
pub(crate) struct ReleaseOrder<'a> {
    /// The retired releases that still exist.
    pub leaving: Vec<&'a Retired>,
    /// The Applications that are yet to come, each after its sync wave.
    pub absent_waves: Vec<(i64, ObjectRef)>,
}

impl Delivery<'_> {
    /// Adds to the `reports` of the sources. Only components with something to say have a report.
    pub async fn write_releases(
        &self,
        content: &Content,
        mut reports: Reports,
        order: &ReleaseOrder<'_>,
    ) -> Reports {
        let (mut due, mut new) = (Vec::new(), Vec::new());
        for (key, component) in &content.components {
            let Some(asked) = &component.release else { continue };
            let target = asked.target();
            // Writing a release that cannot be read gives the error.
            let found = self.access.get(target).await;
            let (is_new, live) = (matches!(found, Ok(None)), found.ok().flatten());
            let Written { object: release, contest } =
                self.to_write(component, asked, live.as_ref());
            let replaced = || order.leaving.iter().find(|old| component.replaces(old));

            if let Err(blocked) = self
                .check_release((content, component), &release, live.as_deref(), reports.get(key))
                .await
            {
                block(&mut reports, key, blocked);
            } else if !is_new {
                // An edit may be what ends the contest, so the release is written all the same.
                if let Some(contest) = contest {
                    block(&mut reports, key, self.access.applier.conflict(contest));
                }
                if let Some(live) = live.as_deref().filter(|live| release.was_written_to(live))
                    && let Err(blocked) =
                        self.decide_on_existing_objects((content, component), (asked, live)).await
                {
                    block(&mut reports, key, blocked);
                }
                // The guard or a takeover may have changed the release meanwhile.
                let now = self.access.get(target).await.ok().flatten();
                let is_same =
                    now.as_ref().map(|now| now.version) == live.as_ref().map(|live| live.version);
                due.push(if is_same {
                    release
                } else {
                    self.to_write(component, asked, now.as_ref()).object
                });
            } else if let Some(old) = replaced() {
                let message = format!("{target} is created once {} is gone", old.object);
                block(&mut reports, key, Blocked::waiting(message));
                reports.entry(key.clone()).or_default().predecessor = Some(old.component.clone());
            } else {
                new.push((&**component, release));
            }
        }
        let (ordered, unordered): (Vec<_>, Vec<_>) =
            new.into_iter().partition(|(component, _)| install_order::applies_to(component));
        due.extend(self.with_free_names(unordered, &mut reports).await);
        self.write(&due, &mut reports).await;

        // Only now, so that a dependency that has just changed does not count with its old state.
        let allowed = self.in_turn(content, ordered, &order.absent_waves, &mut reports).await;
        self.write(&self.with_free_names(allowed, &mut reports).await, &mut reports).await;

        for release in due.iter().map(DesiredObject::target) {
            if let Err(blocked) = self.follow_up(release).await {
                block(&mut reports, &release.key, blocked);
            }
        }
        reports
    }

    /// Names a Flux or an Argo CD that `content` uses, and that is older than the operator needs.
    pub async fn outdated_controllers(&self, content: &Content) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.writing.flux.warning());
        if self.access.has_old_argo_for(content).await {
            warnings.push(
                "Argo CD is older than 3.1, so it cannot pull charts by digest, and takes over objects \
                 that exist; upgrade to 3.1 or later"
                    .into(),
            );
        }
        warnings
    }

    /// `Ok` if `release` is ours to write, and Flux would give it the right chart.
    async fn check_release(
        &self,
        (content, component): (&Content, &Component),
        release: &DesiredObject,
        live: Option<&Live>,
        source: Option<&ComponentReport>,
    ) -> Result<(), Blocked> {
        let target = release.target();
        if source.is_some_and(|source| source.lacks_source) {
            return Err(Blocked::waiting(format!("{target} waits for its source")));
        }
        if let Some(live) = live {
            self.check_is_ours(target, live)?;
            self.check_not_moved(component, target, live)?;
            self.check_chart_has_arrived(component, release, live).await?;
            if !release.was_written_to(live) && is_reinstall(component, target.kind, live) {
                let (protection, staying) = (&component.protect, content.releases());
                Box::pin(self.inspector.check_uninstall_spares(target, protection, &staying))
                    .await?;
            }
        }
        if source.is_some_and(|source| source.awaits_index) {
            return Err(awaiting_index(target));
        }
        if live.is_none_or(|live| !release.was_written_to(live))
            && let Err(blocked) =
                Box::pin(self.check_guarded(component, |live| patches::is_edit(release, live)))
                    .await
            && (live.is_none()
                || self
                    .pending_write(release)
                    .await?
                    .is_some_and(|pending| pending.pause.is_none()))
        {
            return Err(blocked);
        }
        Ok(())
    }

    /// Lets the installer of the `live` release go on, if that installer waits for the check of existing objects.
    async fn decide_on_existing_objects(
        &self,
        component: (&Content, &Component),
        (asked, live): (&DesiredObject, &Live),
    ) -> Result<(), Blocked> {
        match (asked.target().kind, ReleaseInventory::of(asked.target().kind, live)) {
            (Kind::HELM_RELEASE, Some(inventory)) => {
                self.advance_takeover(component, (asked, live), &inventory).await
            }
            (Kind::APPLICATION, Some(inventory)) => self.end_sync_hold(live, &inventory).await,
            _ => Ok(()),
        }
    }

    async fn write(&self, releases: &[DesiredObject], reports: &mut Reports) {
        for (release, state) in releases.iter().zip(self.apply_all(releases).await) {
            let key = &release.target().key;
            match state {
                WriteState::Current => {}
                WriteState::Blocked(blocked) => block(reports, key, blocked),
                paused => reports.entry(key.clone()).or_default().release = paused,
            }
        }
    }

    /// Does what a release needs besides its spec, such as ending an outdated sync.
    async fn follow_up(&self, target: &ObjectRef) -> Result<(), Blocked> {
        // Writing a release that cannot be read has given the error.
        let Ok(Some(live)) = self.access.get(target).await else { return Ok(()) };
        if let Some(request) = release::find(target.kind)
            .and_then(|kind| (kind.request)(&live, self.requester.replaces_failure(&target.key)))
        {
            self.ask(target.kind, &live, request).await?;
        }
        if let Some(key) = adoption::predecessor(&live)
            && let Some(old) =
                self.access.get_if_installed(&ObjectRef { kind: Kind::APPLICATION, key }).await?
            && let Some(request) = adoption::finish_deletion(&old, target)
        {
            self.ask(Kind::APPLICATION, &old, request).await?;
        }
        Ok(())
    }
}

/// Whether Flux uninstalls the `live` release when it gets the content of `component`.
fn is_reinstall(component: &Component, kind: Kind, live: &Live) -> bool {
    let found = ReleaseInventory::of(kind, live).filter(|_| kind == Kind::HELM_RELEASE);
    let both = found.zip(component.installation());
    both.is_some_and(|(found, asked)| found.installation.reason_to_relocate(&asked).is_some())
}
