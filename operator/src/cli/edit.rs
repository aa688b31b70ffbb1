//! What `approve`, `rollback` and `pin` do before they change a PlatformMesh or a Module.

use platform_mesh_subroutines::model::CLI_MANAGER;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use platform_mesh_api::{APPROVE_PLAN_ANNOTATION, APPROVED_BY_ANNOTATION, PlatformMesh};
use platform_mesh_subroutines::model::content::Approver;
use platform_mesh_subroutines::object::Kind;
use serde_json::{Value, json};

use super::cluster::Api;
use super::show::{Page, Tone, remark};

#[derive(Args)]
pub(super) struct EditFlags {
    /// Do not ask for confirmation
    #[arg(short, long)]
    pub yes: bool,
    /// Change the object although git manages it. For `pin --all`: also lock a platform that is not Ready
    #[arg(long)]
    pub force: bool,
}

impl EditFlags {
    /// If the change belongs in git, prints `instruction` and `lines`, and returns true.
    pub fn refers_to_git(
        &self,
        kind: Kind,
        object: &ObjectMeta,
        instruction: &str,
        lines: &[&str],
    ) -> Result<bool> {
        let Some(tool) = git_tool(object).filter(|_| !self.force) else { return Ok(false) };
        let mut page = Page::default();
        page.line();
        page.line().prose(format!(
            "{tool} manages this {kind}, so nothing was changed (--force would). {instruction}:"
        ));
        page.line();
        for line in lines {
            page.line().push(Tone::Strong, format!("  {line}"));
        }
        page.print()?;
        Ok(true)
    }

    pub fn confirm(&self, question: &str) -> Result<()> {
        confirm(self.yes, question)
    }
}

/// Fails unless the user says yes, now or with `--yes`.
pub(super) fn confirm(yes: bool, question: &str) -> Result<()> {
    if yes {
        return Ok(());
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(io::stderr())?;
        bail!("no answer, so nothing was changed; --yes skips the question");
    }
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

/// The annotations by which the user approves the plan `id` of an object. Annotations work with any CRD, and
/// leave the spec to its author.
pub(super) async fn approval_annotations(cluster: &Api, object: &ObjectMeta, id: &str) -> Value {
    let mut annotations = json!({APPROVE_PLAN_ANNOTATION: id});
    if let Some(signature) = signature(cluster, object, id).await {
        annotations[APPROVED_BY_ANNOTATION] = signature.into();
    }
    annotations
}

/// The user's signature for the approval or the request with this `id`.
pub(super) async fn signature(cluster: &Api, object: &ObjectMeta, id: &str) -> Option<String> {
    let name = cluster.user_name().await.inspect_err(|error| {
        remark(&format!("warning: the history will not have your name: {error:#}"))
    });
    Some(Approver::signature(object.uid.as_deref().unwrap_or_default(), id, &name.ok()?))
}

/// Whether this program has set the field at `keys` below `spec`, and nobody else has.
pub(super) fn was_set_by_hand(mesh: &PlatformMesh, keys: &[&str]) -> bool {
    let holds = |entry: &&ManagedFieldsEntry| {
        let spec = entry.fields_v1.as_ref().and_then(|fields| fields.0.get("f:spec"));
        keys.iter().fold(spec, |fields, key| fields?.get(format!("f:{key}"))).is_some()
    };
    let mut holders = mesh.metadata.managed_fields.iter().flatten().filter(holds).peekable();
    holders.peek().is_some() && holders.all(|entry| entry.manager.as_deref() == Some(CLI_MANAGER))
}

/// The tool that applies an object from git, by the marks that each leaves.
fn git_tool(metadata: &ObjectMeta) -> Option<&'static str> {
    let keys = metadata.labels.iter().chain(&metadata.annotations).flat_map(|map| map.keys());
    let managers =
        metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_ref());
    keys.chain(managers).find_map(|mark| match mark.as_str() {
        "kustomize.toolkit.fluxcd.io/name"
        | "helm.toolkit.fluxcd.io/name"
        | "kustomize-controller" => Some("Flux"),
        "argocd.argoproj.io/tracking-id" | "argocd.argoproj.io/instance" | "argocd-controller" => {
            Some("Argo CD")
        }
        _ => None,
    })
}
