//! `ProviderWorkspaceSubroutine`: gives a Provider a workspace of its own.

use crate::controllers::providers::env::ProviderEnv;
use crate::kcp::Admin;
use crate::model::provider::ProviderWorkspace;
use crate::object::Kind;
use crate::runtime::{Blocked, Done, Outcome};

pub(super) async fn run(env: &ProviderEnv<'_>, workspace: &ProviderWorkspace) -> Outcome {
    let admin = env.kcp.admin_unchecked().await?;
    env.check_is_ours(Kind::WORKSPACE, admin.find(&workspace.address).await?.as_deref())?;
    let mut body = ProviderWorkspace::body();
    env.owner.mark(&mut body);
    admin.apply(&workspace.address, &body).await?;
    admin.enter(&workspace.path).await?;
    Ok(Done(workspace.path.to_string()))
}

/// Deletes the workspace with all its content.
pub(super) async fn tear_down(
    env: &ProviderEnv<'_>,
    workspace: Option<&ProviderWorkspace>,
) -> Result<(), Blocked> {
    let Some(workspace) = workspace else { return Ok(()) };
    let admin = env.kcp.admin_unchecked().await?;
    if is_ours(env, &admin, workspace).await? {
        admin.delete(&workspace.address).await?;
    }
    Ok(())
}

/// Returns false also if the workspace does not exist.
pub(super) async fn is_ours(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    workspace: &ProviderWorkspace,
) -> Result<bool, Blocked> {
    if admin.phase(&workspace.path).await?.is_none() {
        return Ok(false);
    }
    Ok(admin.find(&workspace.address).await?.is_some_and(|live| env.owns(Kind::WORKSPACE, &live)))
}
