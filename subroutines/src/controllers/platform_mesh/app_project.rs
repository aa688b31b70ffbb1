//! Writing the AppProject that Argo CD's Applications belong to.

use platform_mesh_api::OPERATOR_CREATED_LABEL;
use serde_json::Value;

use super::env::Env;
use super::owners::owner_of_listed;
use crate::model::argo::project::{allows_as_much, project_allowing};
use crate::model::content::Revision;
use crate::model::owner::Owner;
use crate::object::{DesiredObject, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::Applied;

/// Writes it, if the revision has one. Returns a note if it is left as it is.
pub(super) async fn write(env: &Env<'_>, revision: &Revision) -> Result<Option<String>, Blocked> {
    let Some(project) = &revision.content.project else { return Ok(None) };
    let target = project.target();
    if let Some(live) = env.get(target).await? {
        if is_provided(env, &live, project)? {
            return Ok(Some(format!("{target} is someone else's, and is left as it is")));
        }
    } else if let Some(namespace) = controller_namespace(env, revision).await?
        && namespace != target.key.namespace()
    {
        let note =
            format!("{target} is not made, as Argo CD runs in {namespace}: set argocdNamespace");
        return Ok(Some(note));
    }
    // Argo CD deletes only what the project allows, and never lets go of an Application from a
    // namespace that the project has lost.
    let retired = revision.retired.iter().map(|entry| &entry.object).collect();
    let project = project_allowing(project, &own_applications(env, retired).await?);
    match env.applier.apply(&env.context.infra, &project).await? {
        Applied::Paused(note) => Ok(Some(note)),
        _ => Ok(None),
    }
}

/// Whether an admin has made the project, or another PlatformMesh has one that serves us too.
fn is_provided(env: &Env<'_>, live: &Live, desired: &DesiredObject) -> Result<bool, Blocked> {
    Ok(match env.applier.peers().other_holder(live, env.applier.manager()) {
        Some(_) => allows_as_much(&live.decode_named(desired.target())?, desired),
        None => live.label(OPERATOR_CREATED_LABEL).is_none(),
    })
}

/// Where Argo CD runs, if it has said so on one of the revision's Applications.
async fn controller_namespace(
    env: &Env<'_>,
    revision: &Revision,
) -> Result<Option<String>, Blocked> {
    let targets = revision.content.objects().map(DesiredObject::target).collect();
    let applications = own_applications(env, targets).await?;
    let mut namespaces = applications.iter().map(|it| &it["status"]["controllerNamespace"]);
    Ok(namespaces.find_map(Value::as_str).map(String::from))
}

/// Those of `targets` that are Applications of ours, and exist.
async fn own_applications(env: &Env<'_>, targets: Vec<&ObjectRef>) -> Result<Vec<Value>, Blocked> {
    let mut found = Vec::new();
    for target in targets.into_iter().filter(|target| target.kind == Kind::APPLICATION) {
        if let Some(live) = env
            .get(target)
            .await?
            .filter(|live| owner_of_listed(env, target.kind, live) == Owner::Us)
        {
            found.push(live.decode_named(target)?);
        }
    }
    Ok(found)
}
