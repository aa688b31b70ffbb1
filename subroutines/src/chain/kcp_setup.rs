//! `KcpsetupSubroutine`: the manifests and the extra workspaces.

use std::collections::BTreeSet;

use async_trait::async_trait;
use platform_mesh_api::{ConditionType, ExtraWorkspace, KcpWorkspace};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::kcp::manifest::{Content, Manifest};
use crate::kcp::{Admin, Owner, WorkspacePath};
use crate::settings::Switches;

const TREE: &str = "manifests/kcp";

pub(super) struct KcpSetup;

#[async_trait]
impl Subroutine for KcpSetup {
    fn condition(&self) -> ConditionType {
        ConditionType::KcpSetup
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Revision, Need::Condition(ConditionType::Deployment)]
    }

    fn is_enabled(&self, switches: Switches) -> bool {
        switches.kcp_setup
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let (session, settings) = (pass.kcp(), pass.settings());
        let folders = session.read_tree(TREE)?;
        let admin = session.admin().await?;
        let (content, unknown) = admin.render(TREE, folders, &settings).await?;
        let (extras, skipped) = extra_workspaces(&settings.kcp.extra_workspaces, &content);

        let mut progress = admin.install(Owner::Setup, &content, &extras).await?;
        if progress.deferred.is_empty() {
            for path in extras.iter().filter_map(|extra| extra.address.as_workspace()) {
                progress.deferred.extend(admin.enter(&path).await.err());
            }
        }
        let deferred = Halt::any_of(progress.deferred.clone()).err();
        let pending = deferred.as_ref().map(|halt| format!("still to come: {}", halt.message));
        let notes: Vec<_> =
            [pending, progress.note()].into_iter().flatten().chain(skipped).collect();

        let workspaces = phases(&admin, &content, &extras).await;
        pass.workspaces = workspaces;
        pass.deferred = deferred;
        Halt::any_of(unknown.into_iter().chain(progress.halts)).map(|()| Done(notes.join("; ")))
    }

    async fn tear_down(&self, pass: &mut Pass<'_>) -> Outcome {
        pass.kcp().close_inventory().await.map(|()| Done::default())
    }
}

/// The Workspaces that the manifests do not have already, and why some entries are skipped.
fn extra_workspaces(entries: &[ExtraWorkspace], content: &Content) -> (Vec<Manifest>, Vec<String>) {
    let (mut extras, mut skipped) = (Vec::<Manifest>::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        match Manifest::extra_workspace(index, entry) {
            Ok(extra)
                if content.has(&extra.address)
                    || extras.iter().any(|it| it.address == extra.address) => {}
            Ok(extra) => extras.push(extra),
            Err(why) => skipped.push(format!("skipped {why}")),
        }
    }
    (extras, skipped)
}

/// Of the workspaces that are waited for, so that none changes the status after Ready. The two
/// that the Go operator lists come first. If a phase cannot be read, the status keeps what it has.
async fn phases(
    admin: &Admin<'_>,
    content: &Content,
    extras: &[Manifest],
) -> Option<Vec<KcpWorkspace>> {
    let filled = content.manifests().map(|manifest| manifest.address.workspace.clone());
    let mut paths: BTreeSet<_> = filled.filter(|path| *path != WorkspacePath::root()).collect();
    paths.extend(extras.iter().filter_map(|extra| extra.address.as_workspace()));
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_key(|path| (*path != WorkspacePath::system(), *path != WorkspacePath::orgs()));
    let mut workspaces = Vec::new();
    for path in paths {
        // A parent comes before its children, and hides them while it is not Ready.
        let hides = |it: &KcpWorkspace| {
            it.phase != "Ready" && path.to_string().starts_with(&format!("{}:", it.name))
        };
        if workspaces.iter().any(hides) {
            continue;
        }
        let phase = admin.phase(&path).await.ok()?;
        workspaces.extend(phase.map(|phase| KcpWorkspace { name: path.to_string(), phase }));
    }
    Some(workspaces)
}
