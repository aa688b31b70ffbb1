//! `HelmReleaseSubroutine`: write the releases of the revision in force, each whole, with its
//! image tags. Kustomizations and Argo CD's objects are releases too.

use async_trait::async_trait;
use platform_mesh_api::{ComponentState, ConditionType};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::text::some_of;

pub(super) struct HelmRelease;

#[async_trait]
impl Subroutine for HelmRelease {
    fn condition(&self) -> ConditionType {
        ConditionType::HelmRelease
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let Some(revision) = pass.revision.clone() else { return Ok(Done::default()) };
        let mut waits = Vec::new();
        let mut releases = Vec::new();
        for (key, component) in &revision.content.components {
            match &component.release {
                Some(release) if pass.without_source.contains(key) => {
                    waits.push(Halt::waiting(format!("{} waits for its source", release.target())));
                }
                Some(release) => {
                    let reclaiming = revision
                        .reclaimed
                        .get(key)
                        .map(|fields| release.reclaiming(fields.clone()));
                    releases.push((key, reclaiming.unwrap_or_else(|| release.clone())));
                }
                None => {}
            }
        }
        for (key, resources) in pass.rendered.clone().iter().flat_map(|rendered| &rendered.held) {
            let message = format!("{key} waits for Resource {}", some_of(resources, ", "));
            pass.find(key, ComponentState::Resolving, &message);
            waits.push(Halt::waiting(message));
        }

        // Argo CD refuses an Application whose project does not allow it yet.
        let project: Vec<_> =
            revision.content.project.iter().map(|project| (None, project)).collect();
        waits.extend(pass.deliver(&project).await.outcome([]).err());
        let releases: Vec<_> =
            releases.iter().map(|(key, release)| (Some(*key), release)).collect();
        pass.deliver(&releases).await.outcome(waits)
    }
}
