//! A Provider's ServiceAccount, which is `cluster-admin` in its workspace.
//!
//! kcp goes on accepting a token after its Secret or its account is deleted. So either deletion brings the
//! next account, and the binding moves to the new account.

use serde_json::json;

use crate::controllers::providers::env::ProviderEnv;
use crate::kcp::Admin;
use crate::model::provider::{AccountGeneration, DesiredProvider, ProviderWorkspace};
use crate::runtime::Blocked;

/// Returns the generation of the account that is bound.
pub(super) async fn establish(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    desired: &DesiredProvider,
) -> Result<u32, Blocked> {
    let (workspace, expiring) = (&desired.workspace, desired.is_token_expiring);
    let generation = match in_use(env, admin, workspace).await? {
        None => 1,
        Some(used) if used.expiring == expiring && !is_revoked(admin, workspace, &used).await? => {
            used.generation
        }
        Some(used) => used.generation.saturating_add(1),
    };
    let account = workspace.account(generation);
    admin.create_namespace_of(&account).await?;
    admin.create(&account, json!({}), &workspace.account(1)).await?;
    if !expiring {
        let (secret, body) = workspace.token_secret(generation);
        admin.create(&secret, body, &workspace.token_secret(1).0).await?;
    }
    // The account is recorded only now, or an account that a crash has left half made would count as revoked.
    let uid = Some(admin.get(&account).await?.uid.clone());
    env.record(|record| record.account = Some(AccountGeneration { generation, expiring, uid }))
        .await?;
    admin.apply(&workspace.binding(), &workspace.binding_body(generation)).await?;
    if generation > 1 {
        delete(admin, workspace, generation - 1).await?;
    }
    Ok(generation)
}

/// The binding goes first, since deleting the binding takes away a token's rights.
pub(super) async fn tear_down(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    workspace: &ProviderWorkspace,
) -> Result<(), Blocked> {
    let generation = in_use(env, admin, workspace).await?.map_or(1, |account| account.generation);
    admin.delete(&workspace.binding()).await?;
    delete(admin, workspace, generation).await
}

/// The account in use. The binding names the account where there is no record, as after the Go operator.
async fn in_use(
    env: &ProviderEnv<'_>,
    admin: &Admin<'_>,
    workspace: &ProviderWorkspace,
) -> Result<Option<AccountGeneration>, Blocked> {
    let binding = admin.find_json(&workspace.binding()).await?.unwrap_or_default();
    let bound = workspace.generation_in(&binding).map(|generation| AccountGeneration {
        generation,
        expiring: false,
        uid: None,
    });
    // Of two equal generations, `max_by_key` gives the later, which is the record.
    Ok(bound.into_iter().chain(env.recorded().account).max_by_key(|account| account.generation))
}

async fn is_revoked(
    admin: &Admin<'_>,
    workspace: &ProviderWorkspace,
    account: &AccountGeneration,
) -> Result<bool, Blocked> {
    let (secret, _) = workspace.token_secret(account.generation);
    Ok(admin.is_revoked(&workspace.account(account.generation), account.uid.as_deref()).await?
        || (!account.expiring && admin.is_revoked(&secret, None).await?))
}

async fn delete(
    admin: &Admin<'_>,
    workspace: &ProviderWorkspace,
    generation: u32,
) -> Result<(), Blocked> {
    admin.delete(&workspace.token_secret(generation).0).await?;
    admin.delete(&workspace.account(generation)).await
}
