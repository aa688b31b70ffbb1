//! The commit from which the PlatformMesh was applied, for the audit trail.

use serde_json::Value;

use crate::base::{NAMESPACE, OBJECT_NAME, clipped};
use crate::controllers::platform_mesh::env::Env;
use crate::object::{Kind, Live, ObjectRef};

/// Any pipeline can set this annotation, as can Flux's and Argo CD's substitutions.
const REVISION: &str = "org.opencontainers.image.revision";
const MAX_LENGTH: usize = 200;

/// `None` if the commit is unknown. A missing commit is no reason to block a revision.
pub(super) async fn find(env: &Env<'_>) -> Option<String> {
    let commit = match env.live.annotation(REVISION) {
        Some(commit) => commit.to_owned(),
        None => {
            let (applier, pointers) = applied_by(env.live)?;
            let is_valid = (NAMESPACE.allows)(applier.key.namespace())
                && (OBJECT_NAME.allows)(applier.key.name())
                && env
                    .context
                    .settings
                    .tenancy
                    .may_reach(env.key().namespace(), applier.key.namespace());
            // The Kustomization or Application is someone else's object, which the cache does not keep.
            let live =
                env.context.infra.get_uncached(is_valid.then_some(&applier)?).await.ok()??;
            let object: Value = live.decode().ok()?;
            pointers.iter().find_map(|pointer| object.pointer(pointer)?.as_str())?.to_owned()
        }
    };
    Some(clipped(commit, MAX_LENGTH))
}

/// The object that the marks of Flux or Argo CD name, and where its status has the commit.
fn applied_by(mesh: &Live) -> Option<(ObjectRef, &'static [&'static str])> {
    let label = |key: &str| mesh.label(&format!("kustomize.toolkit.fluxcd.io/{key}"));
    if let Some((namespace, name)) = label("namespace").zip(label("name")) {
        // Flux sets `lastAttemptedRevision` before it applies anything.
        return Some((
            ObjectRef::new(Kind::KUSTOMIZATION, namespace, name),
            &["/status/lastAttemptedRevision"],
        ));
    }
    let (application, _) = mesh.annotation("argocd.argoproj.io/tracking-id")?.split_once(':')?;
    let (namespace, name) = application.split_once('_').unwrap_or(("argocd", application));
    let pointers = &["/status/operationState/operation/sync/revision", "/status/sync/revision"];
    Some((ObjectRef::new(Kind::APPLICATION, namespace, name), pointers))
}
