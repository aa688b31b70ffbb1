//! `HelmRepositorySubroutine`, `GitRepositorySubroutine` and `OciChartSubroutine`: write the
//! sources of the revision in force. They differ only in the kind.

use async_trait::async_trait;
use platform_mesh_api::{ConditionType, Reason};
use serde_json::{Value, json};

use super::subroutine::{Done, Need, Outcome, Subroutine};
use super::{Pass, health};
use crate::apply::Halt;
use crate::health::Health;
use crate::object::{Kind, Object, ObjectRef, REQUESTED_AT};
use crate::path::Path;
use crate::revision::Component;

pub(super) const HELM_REPOSITORY: Sources =
    Sources(ConditionType::HelmRepository, Kind::HELM_REPOSITORY);
pub(super) const GIT_REPOSITORY: Sources =
    Sources(ConditionType::GitRepository, Kind::GIT_REPOSITORY);
pub(super) const OCI_CHART: Sources = Sources(ConditionType::OciChart, Kind::OCI_REPOSITORY);

pub(super) struct Sources(ConditionType, Kind);

#[async_trait]
impl Subroutine for Sources {
    fn condition(&self) -> ConditionType {
        self.0
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let Some(revision) = pass.revision.clone() else { return Ok(Done::default()) };
        let (mut sources, mut waits) = (Vec::new(), Vec::new());
        for (key, component) in &revision.content.components {
            let source = component.source.as_ref();
            let Some(source) = source.filter(|it| it.target().kind == self.1) else { continue };
            match check_release_can_follow(pass, source, component).await {
                Ok(()) => sources.push((Some(key), source)),
                Err(halt) => {
                    pass.find_halt(key, &halt);
                    waits.push(halt);
                }
            }
        }

        let delivery = pass.deliver(&sources).await;
        for (component, halt) in &delivery.halts {
            let Some(key) = component else { continue };
            // A source that is paused or fought over is still ours, and holds no edit of values.
            let is_usable = match halt.reason {
                Reason::Suspended => true,
                Reason::Contested => {
                    let source = ObjectRef { kind: self.1, key: key.clone() };
                    let live = pass.applier.reader.get(&pass.context.infra, &source).await?;
                    live.is_some_and(|live| {
                        pass.applier.peers().other_holder(&live, pass.applier.manager()).is_none()
                    })
                }
                _ => false,
            };
            pass.without_source.extend((!is_usable).then(|| key.clone()));
        }
        if self.1 == Kind::HELM_REPOSITORY {
            for component in revision.content.components.values() {
                waits.extend(refresh_index(pass, component).await.err());
            }
        }
        delivery.outcome(waits)
    }
}

/// Flux does not know our pause annotation. If the source moved while its release cannot, Flux
/// would install the new chart with the old images.
async fn check_release_can_follow(
    pass: &Pass<'_>,
    source: &Object,
    component: &Component,
) -> Result<(), Halt> {
    let Some(release) = &component.release else { return Ok(()) };
    let (applier, infra) = (pass.applier, &pass.context.infra);
    // Writing a release that cannot be read gives the error.
    let live = applier.reader.get(infra, release.target()).await;
    let is_paused = live.is_ok_and(|live| live.is_some_and(|it| it.has_pause_annotation()));
    if is_paused && applier.differs(infra, release).await? && applier.differs(infra, source).await?
    {
        let message =
            format!("{} is not written while {} is paused", source.target(), release.target());
        return Err(Halt::new(Reason::Suspended, message));
    }
    Ok(())
}

/// Makes Flux fetch a Helm repository's index again if that lacks the component's chart. A version
/// that has just been published would otherwise wait for the repository's interval.
async fn refresh_index(pass: &Pass<'_>, component: &Component) -> Result<(), Halt> {
    let kind = Kind::HELM_REPOSITORY;
    let source = component.source.as_ref().filter(|source| source.target().kind == kind);
    let (Some(source), Some(release)) = (source, &component.release) else { return Ok(()) };
    // Wait reports a release that cannot be read.
    let Ok(Some(Health { index_request: Some(request), .. })) =
        health::of_release(pass, release.target()).await
    else {
        return Ok(());
    };
    let infra = &pass.context.infra;
    let live = pass.applier.reader.get(infra, source.target()).await?;
    let Some(live) = live.filter(|live| live.annotation(REQUESTED_AT) != Some(&request)) else {
        return Ok(());
    };

    let path = Path::of(["metadata", "annotations", REQUESTED_AT]);
    let has_annotations =
        live.decode::<Value>().is_ok_and(|it| it["metadata"]["annotations"].is_object());
    let mut operations = vec![json!({"op": "add", "path": path.pointer(), "value": request})];
    if !has_annotations {
        let map = "/metadata/annotations";
        let make = [
            json!({"op": "test", "path": map, "value": null}),
            json!({"op": "add", "path": map, "value": {}}),
        ];
        operations.splice(0..0, make);
    }
    pass.applier.ask_controller(infra, kind, &live, &path.to_string(), operations).await
}
