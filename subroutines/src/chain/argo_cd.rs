//! What Argo CD needs besides its Applications: their project, and an end to outdated syncs.

use platform_mesh_api::{OPERATOR_CREATED_LABEL, Reason};
use serde_json::{Value, json};

use super::Pass;
use super::subroutine::{Done, Outcome};
use crate::apply::Halt;
use crate::health::{StaleSync, stale_sync};
use crate::object::{Kind, Live, Object, ObjectRef};
use crate::render::argo;
use crate::revision::Revision;

/// Writes the AppProject, if the revision has one.
pub(super) async fn write_project(pass: &mut Pass<'_>, revision: &Revision) -> Outcome {
    let Some(project) = &revision.content.project else { return Ok(Done::default()) };
    let target = project.target();
    let note = match pass.applier.reader.get(&pass.context.infra, target).await? {
        Some(live) => is_provided(pass, &live, project)
            .then(|| format!("{target} is someone else's, and is left as it is")),
        None => controller_namespace(pass, revision)
            .await?
            .filter(|namespace| namespace != target.key.namespace())
            .map(|namespace| {
                format!("{target} is not made, as Argo CD runs in {namespace}: set argocdNamespace")
            }),
    };
    if let Some(note) = note {
        return Ok(Done(note));
    }
    // Argo CD deletes only what the project allows, and never lets go of an Application from a
    // namespace that the project has lost.
    let project = argo::project_allowing(project, &being_pruned(pass, revision).await?);
    pass.deliver(&[(None, &project)]).await.outcome([])
}

/// Whether an admin has made the project, or another PlatformMesh has one that serves us too.
fn is_provided(pass: &Pass<'_>, live: &Live, wanted: &Object) -> bool {
    match pass.applier.peers().other_holder(live, pass.applier.manager()) {
        Some(_) => live.decode().is_ok_and(|live| argo::allows_as_much(&live, wanted)),
        None => live.label(OPERATOR_CREATED_LABEL).is_none(),
    }
}

/// Where Argo CD runs, if it has said so on one of the revision's Applications.
async fn controller_namespace(
    pass: &Pass<'_>,
    revision: &Revision,
) -> Result<Option<String>, Halt> {
    let targets = revision.content.objects().map(Object::target);
    let applications = live_applications(pass, targets.collect()).await?;
    let said =
        |application: &Value| Some(application["status"]["controllerNamespace"].as_str()?.into());
    Ok(applications.iter().find_map(said))
}

async fn being_pruned(pass: &Pass<'_>, revision: &Revision) -> Result<Vec<Value>, Halt> {
    live_applications(pass, revision.retired.iter().map(|entry| &entry.object).collect()).await
}

/// Those of `targets` that are Applications of ours, and exist.
async fn live_applications(pass: &Pass<'_>, targets: Vec<&ObjectRef>) -> Result<Vec<Value>, Halt> {
    let mut found = Vec::new();
    for target in targets.into_iter().filter(|target| target.kind == Kind::APPLICATION) {
        let live = pass.applier.reader.get(&pass.context.infra, target).await?;
        if let Some(live) = live.filter(|live| pass.applier.owns(live)) {
            let unreadable = |why| Halt::new(Reason::Error, format!("cannot read {target}: {why}"));
            found.push(live.decode().map_err(unreadable)?);
        }
    }
    Ok(found)
}

/// Ends a failing sync of an earlier spec, as `argocd app terminate-op` does, so that a
/// correction does not wait behind its retries. Then it sees to it that the current spec is synced.
pub(super) async fn end_stale_sync(pass: &Pass<'_>, application: &ObjectRef) -> Result<(), Halt> {
    let infra = &pass.context.infra;
    let Some(live) = pass.applier.reader.get(infra, application).await? else { return Ok(()) };
    let test = |field: &str, value: &str| {
        let path = format!("/status/operationState/{field}");
        json!({"op": "test", "path": path, "value": value})
    };
    let clear_record = json!({"op": "remove", "path": "/status/operationState"});
    let (path, operations) = match stale_sync(&live) {
        None => return Ok(()),
        Some(StaleSync::Retrying { started_at }) => (
            "status.operationState.phase",
            vec![
                test("startedAt", &started_at),
                test("phase", "Running"),
                json!({"op": "replace", "path": "/status/operationState/phase", "value": "Terminating"}),
            ],
        ),
        Some(StaleSync::Failed { started_at }) => {
            ("status.operationState", vec![test("startedAt", &started_at), clear_record])
        }
        Some(StaleSync::Unfinished { started_at, operation }) => (
            "operation",
            vec![
                test("startedAt", &started_at),
                json!({"op": "test", "path": "/operation", "value": null}),
                clear_record,
                json!({"op": "add", "path": "/operation", "value": operation}),
            ],
        ),
    };
    pass.applier.ask_controller(infra, Kind::APPLICATION, &live, path, operations).await
}
