//! Revoking tokens. kcp goes on accepting a token after its ServiceAccount is deleted. So that
//! deletion moves the bindings to the next ServiceAccount, and the bindings never move back.

use super::Admin;
use crate::model::kcp::{Account, Address, WorkspacePath};
use crate::object::Key;
use crate::runtime::Blocked;

impl Admin<'_> {
    /// Whether the tokens that stem from `object` are revoked: the object is deleted, or has been
    /// made again since it had the `known_uid`.
    pub async fn is_revoked(
        &self,
        object: &Address,
        known_uid: Option<&str>,
    ) -> Result<bool, Blocked> {
        let live = self.find(object).await?.filter(|live| !live.deleting);
        Ok(live.is_none_or(|live| known_uid.is_some_and(|uid| uid != live.uid)))
    }

    /// The account that the connection's bindings must name. The account may not exist yet.
    pub(super) async fn current_account(
        &self,
        secret: &Key,
        workspace: &WorkspacePath,
    ) -> Result<Account, Blocked> {
        let first = Account::first(workspace, secret.name());
        let own =
            |name: &str| Account::parse(workspace, name).filter(|own| own.secret == first.secret);
        let binding = self.find_json(&first.access_binding()).await?.unwrap_or_default();
        let token = self.session.stored_token(secret).await?.map(|(_, token)| token);
        let names =
            [binding["subjects"][0]["name"].as_str(), token.as_ref().map(|jwt| &*jwt.account_name)];
        let in_use = names.into_iter().flatten().filter_map(own).max_by_key(|own| own.generation);

        let mut inventory = self.session.inventory().await?;
        let revoked = inventory.revoked.get(&first.series()).copied().unwrap_or_default();
        if let Some(account) = in_use.filter(|account| account.generation > revoked) {
            let token = token.filter(|token| token.account_name == account.name());
            if !self
                .is_revoked(&account.address(), token.as_ref().map(|token| &*token.account))
                .await?
            {
                return Ok(account);
            }
            inventory = self.session.record(|record| record.revoke(&account)).await?;
            tracing::info!(account = %account.address(), "the ServiceAccount was deleted, so its tokens are revoked");
        }
        let revoked = inventory.revoked.get(&first.series()).copied().unwrap_or_default();
        Ok(Account { generation: revoked.saturating_add(1), ..first })
    }
}
