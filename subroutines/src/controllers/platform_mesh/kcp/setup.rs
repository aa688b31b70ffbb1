//! `KcpsetupSubroutine`: applies kcp's manifests, and makes the extra workspaces.

use std::collections::BTreeSet;

use platform_mesh_api::{ConditionType, ExtraWorkspace, KcpWorkspace};

use super::SettingsInForce;
use crate::controllers::platform_mesh::env::Env;
use crate::kcp::{Admin, ContentSource, RenderedTree, Session};
use crate::model::content::PlatformSettings;
use crate::model::kcp::WorkspacePath;
use crate::model::kcp::manifest::{Manifest, Manifests};
use crate::runtime::{Blocked, Done, Finished};

const TREE: &str = "manifests/kcp";

#[derive(Default)]
pub(crate) struct KcpSetupOutput {
    /// The value of `status.kcpWorkspaces`, or `None` if a phase cannot be read.
    pub workspaces: Option<Vec<KcpWorkspace>>,
    /// The content that services complete once they have their kubeconfigs, which only Wait may wait for.
    pub deferred: Option<Blocked>,
}

pub(crate) async fn run(
    env: &Env<'_>,
    settings: &Result<SettingsInForce<'_>, Blocked>,
    gate: Result<(), Blocked>,
) -> Result<Finished<KcpSetupOutput>, Blocked> {
    let (kcp, settings) = (env.kcp, settings.as_ref()?);
    gate?;
    let Finished { output, outcome } = match set_up(env, kcp, &settings.values).await {
        Ok(finished) => finished,
        Err(blocked) => Finished { output: KcpSetupOutput::default(), outcome: Err(blocked) },
    };
    let outcome =
        settings.keep_success(env.mesh, ConditionType::KcpSetup, kcp.was_cut_short(), outcome);
    Ok(Finished { output, outcome })
}

/// kcp's content stays, since it holds users' data.
pub(crate) async fn tear_down(kcp: Session<'_>) -> Result<(), Blocked> {
    kcp.close_inventory().await
}

async fn set_up(
    env: &Env<'_>,
    kcp: Session<'_>,
    settings: &PlatformSettings,
) -> Result<Finished<KcpSetupOutput>, Blocked> {
    let folders = kcp.read_tree(TREE)?;
    let admin = kcp.admin().await?;
    let RenderedTree { manifests, unrendered, unbound } =
        admin.render(TREE, folders, settings, &env.context.settings).await?;
    let (extras, skipped) = extra_workspaces(&settings.kcp.extra_workspaces, &manifests);

    let mut progress = admin.install(ContentSource::Setup, &manifests, &extras).await?;
    if progress.deferred.is_empty() {
        for path in extras.iter().filter_map(|extra| extra.address.as_workspace()) {
            if let Err(blocked) = admin.enter(&path).await {
                progress.deferred.push(blocked);
            }
        }
    }
    progress.deferred.extend(unbound);
    let deferred = Blocked::any_of(progress.deferred.clone()).err();
    let pending = deferred.as_ref().map(|blocked| format!("still to come: {}", blocked.message));
    let notes: Vec<_> = pending.into_iter().chain(progress.notes()).chain(skipped).collect();

    let workspaces = phases(&admin, listed_workspaces(&manifests, &extras)).await;
    let blockers = unrendered.into_iter().chain(progress.blockers);
    let outcome = Blocked::any_of(blockers).map(|()| Done(notes.join("; ")));
    Ok(Finished { output: KcpSetupOutput { workspaces, deferred }, outcome })
}

/// The Workspaces that the manifests do not have already, and why some entries are skipped.
fn extra_workspaces(
    entries: &[ExtraWorkspace],
    manifests: &Manifests,
) -> (Vec<Manifest>, Vec<String>) {
    let (mut extras, mut skipped) = (Vec::<Manifest>::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        match Manifest::extra_workspace(index, entry) {
            Ok(extra)
                if manifests.has(&extra.address)
                    || extras.iter().any(|known| known.address == extra.address) => {}
            Ok(extra) => extras.push(extra),
            Err(why) => skipped.push(format!("skipped spec.kcp.extraWorkspaces[{index}]: {why}")),
        }
    }
    (extras, skipped)
}

/// The status lists the awaited workspaces, so that no workspace changes the status after Ready. Users'
/// scripts expect the system and organizations workspaces first. A parent comes before its children.
fn listed_workspaces(manifests: &Manifests, extras: &[Manifest]) -> Vec<WorkspacePath> {
    let filled = manifests.manifests().map(|manifest| manifest.address.workspace.clone());
    let mut paths: BTreeSet<_> = filled.filter(|path| *path != WorkspacePath::root()).collect();
    paths.extend(extras.iter().filter_map(|extra| extra.address.as_workspace()));
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_key(|path| (*path != WorkspacePath::system(), *path != WorkspacePath::orgs()));
    paths
}

async fn phases(admin: &Admin<'_>, paths: Vec<WorkspacePath>) -> Option<Vec<KcpWorkspace>> {
    let mut workspaces = Vec::new();
    for path in paths {
        let name = path.to_string();
        let hides = |parent: &KcpWorkspace| {
            parent.phase != "Ready" && name.starts_with(&format!("{}:", parent.name))
        };
        if !workspaces.iter().any(hides)
            && let Some(phase) = admin.phase(&path).await.ok()?
        {
            workspaces.push(KcpWorkspace { name, phase });
        }
    }
    Some(workspaces)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_extra_workspace_is_made_once_and_a_bad_entry_holds_no_other() {
        let entry = |path| {
            let entry = json!({"path": path, "type": {"name": "universal", "path": "root"}});
            serde_json::from_value(entry).unwrap()
        };
        let entries = ["root:b", "no path", "root:b", "root:orgs", "root:a"].map(entry);
        let (extras, skipped) = extra_workspaces(&entries, &Manifests::default());
        assert!(
            matches!(&skipped[..], [only] if only.contains("extraWorkspaces[1]")),
            "{skipped:?}"
        );

        let listed = listed_workspaces(&Manifests::default(), &extras);
        let listed: Vec<String> = listed.iter().map(ToString::to_string).collect();
        assert_eq!(extras.len(), 3);
        assert_eq!(listed, ["root:orgs", "root:a", "root:b"]);
    }
}
