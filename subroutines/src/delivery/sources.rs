//! Writing Flux's sources.

use futures::{StreamExt, stream};

use super::courier::Delivery;
use super::new_chart::names_another_chart;
use super::report::{ComponentReport, Reports, WriteState};
use crate::model::content::{Component, Content};
use crate::object::{DesiredObject, Key, Kind, ObjectRef, Owner};
use crate::runtime::{Blocked, Category, WRITE_CONCURRENCY};

impl Delivery<'_> {
    /// Writes the sources of one kind. Only components with something to say have a report.
    pub async fn write_sources(&self, content: &Content, kind: Kind) -> Reports {
        let all = Vec::from_iter(of_kind(content, kind));
        let prepared =
            stream::iter(0..all.len()).map(|index| self.prepare_source(all[index].0, all[index].1));
        let prepared: Vec<_> = prepared.buffered(WRITE_CONCURRENCY).collect().await;
        let (mut reports, mut due) = (Reports::new(), Vec::new());
        for ((_, source), prepared) in all.iter().zip(prepared) {
            match prepared {
                Ok(source) => due.push(source),
                Err(blocked) => {
                    // A paused release reports that itself.
                    let is_usable = blocked.category == Category::Suspended;
                    reports.extend([report(
                        source.target(),
                        WriteState::Blocked(blocked),
                        is_usable,
                    )]);
                }
            }
        }
        for (source, state) in due.iter().zip(self.apply_all(&due).await) {
            if state != WriteState::Current {
                // A source that is paused or fought over is still ours, and delays no edit of values.
                let category = state.blocked().map(|blocked| blocked.category);
                let is_usable =
                    matches!(category, None | Some(Category::Suspended | Category::Contested));
                reports.extend([report(source.target(), state, is_usable)]);
            }
        }
        if kind == Kind::HELM_REPOSITORY {
            self.refresh_indexes(&all, &mut reports).await;
        }
        reports
    }

    /// The source as it is to be written, if it may be written now.
    async fn prepare_source(
        &self,
        component: &Component,
        source: &DesiredObject,
    ) -> Result<DesiredObject, Blocked> {
        // Writing a source that cannot be read gives the error.
        let live = self.access.get(source.target()).await.ok().flatten();
        let source = self.to_write(component, source, live.as_ref()).object;
        if let Some(live) = live {
            self.check_is_ours(source.target(), &live)?;
            if let Some(pending) = self.pending_change(&source, &live).await? {
                self.check_users_of(component, source.target()).await?;
                if names_another_chart(&source, &live, &pending) {
                    Box::pin(self.check_guarded(component, |_| true)).await?;
                }
                self.suspend_for_new_chart(component, &source, &live, &pending).await?;
            }
        }
        Ok(source)
    }

    /// A tenant's chart must not reach a release that has other rights than the tenant. The component's
    /// own release is safe: it is suspended before its source moves, and resumed with the tenant's rights.
    async fn check_users_of(
        &self,
        component: &Component,
        source: &ObjectRef,
    ) -> Result<(), Blocked> {
        let users = [Kind::HELM_RELEASE, Kind::KUSTOMIZATION, Kind::MODULE].into_iter();
        for kind in
            users.filter(|kind| self.access.tenant.is_some() && self.access.target.has_kind(*kind))
        {
            let user = kind.at(&source.key);
            let Some(live) = self.access.get_if_installed(&user).await? else { continue };
            let is_rewritten = component.release.as_ref().is_some_and(|own| *own.target() == user)
                && self.requester.owner_of(kind, &live) == Owner::Us;
            if let Some(why) = self.access.tenant_objection(&user, &live)?.filter(|_| !is_rewritten)
            {
                return Err(Blocked::invalid(format!("{source} is the source of {why}")));
            }
        }
        Ok(())
    }
}

fn report(source: &ObjectRef, state: WriteState, is_usable: bool) -> (Key, ComponentReport) {
    (
        source.key.clone(),
        ComponentReport { source: state, lacks_source: !is_usable, ..ComponentReport::default() },
    )
}

fn of_kind(content: &Content, kind: Kind) -> impl Iterator<Item = (&Component, &DesiredObject)> {
    content.components.values().filter_map(move |component| {
        let source = component.source.as_ref().filter(|source| source.target().kind == kind)?;
        Some((&**component, source))
    })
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
        let names =
            [Kind::HELM_REPOSITORY, Kind::GIT_REPOSITORY, Kind::OCI_REPOSITORY].map(|kind| {
                of_kind(&content, kind)
                    .map(|(_, source)| source.target().key.name())
                    .collect::<String>()
            });
        assert_eq!(names, ["a", "b", "c"]);
    }
}
