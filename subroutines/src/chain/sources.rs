//! `HelmRepositorySubroutine`, `GitRepositorySubroutine` and `OciChartSubroutine`: write the
//! sources of the revision in force. They differ only in the kind.

use async_trait::async_trait;
use platform_mesh_api::{ConditionType, Reason};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::object::{Kind, ObjectRef};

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
        let components = revision.content.components.iter();
        let sources =
            components.filter_map(|(key, component)| Some((Some(key), component.source.as_ref()?)));
        let sources: Vec<_> =
            sources.filter(|(_, source)| source.target().kind == self.1).collect();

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
        delivery.outcome([])
    }
}
