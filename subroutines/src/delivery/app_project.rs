//! Writing the AppProject that Argo CD's Applications belong to.

use platform_mesh_api::OPERATOR_CREATED_LABEL;
use serde_json::Value;

use super::courier::Delivery;
use super::report::WriteState;
use crate::model::argo::project::{allows_as_much, project_allowing};
use crate::model::content::{Content, Retired};
use crate::object::{DesiredObject, Kind, ObjectRef, Owner};
use crate::runtime::Blocked;

impl Delivery<'_> {
    /// Writes the AppProject of `content`, if it has one. Argo CD refuses an Application whose
    /// project does not allow it yet, so the project comes before the releases.
    pub async fn write_project(&self, content: &Content, retired: &[Retired]) -> WriteState {
        let Some(project) = &content.project else { return WriteState::Current };
        self.try_write_project(content, project, retired).await.unwrap_or_else(WriteState::Blocked)
    }

    async fn try_write_project(
        &self,
        content: &Content,
        project: &DesiredObject,
        retired: &[Retired],
    ) -> Result<WriteState, Blocked> {
        let (applier, target) = (self.access.applier, project.target());
        if let Some(live) = self.access.get(target).await? {
            // An admin has made the project, or another requester's project serves these Applications too.
            let is_provided = match applier.peers().other_holder(&live, applier.manager()) {
                Some(_) => allows_as_much(&live.decode_named(target)?, project),
                None => live.label(OPERATOR_CREATED_LABEL).is_none(),
            };
            if is_provided {
                return Ok(WriteState::LeftAlone(format!(
                    "{target} is someone else's, and is left as it is"
                )));
            }
        } else {
            let applications = self
                .own_applications(content.objects().map(DesiredObject::target).collect())
                .await?;
            let mut homes = applications
                .iter()
                .map(|application| &application["status"]["controllerNamespace"]);
            if let Some(home) =
                homes.find_map(Value::as_str).filter(|home| *home != target.key.namespace())
            {
                let note =
                    format!("{target} is not made, as Argo CD runs in {home}: set argocdNamespace");
                return Ok(WriteState::LeftAlone(note));
            }
        }
        // Argo CD deletes only what the project allows, and never lets go of an Application from a
        // namespace that the project has lost.
        let leaving =
            self.own_applications(retired.iter().map(|entry| &entry.object).collect()).await?;
        Ok(applier
            .apply(&self.access.target.controllers, &project_allowing(project, &leaving))
            .await
            .into())
    }

    /// The Applications among `targets` that are ours, and exist.
    async fn own_applications(&self, targets: Vec<&ObjectRef>) -> Result<Vec<Value>, Blocked> {
        let mut found = Vec::new();
        for target in targets.into_iter().filter(|target| target.kind == Kind::APPLICATION) {
            if let Some(live) = self.access.get(target).await?
                && self.requester.owner_of(target.kind, &live) == Owner::Us
            {
                found.push(live.decode_named(target)?);
            }
        }
        Ok(found)
    }
}
