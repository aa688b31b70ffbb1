//! Which of its ServiceAccounts a scoped connection uses. Deleting that one revokes its tokens: the
//! bindings move to the next, and never come back.

use super::Admin;
use crate::model::kcp::{Account, WorkspacePath};
use crate::object::Key;
use crate::runtime::Blocked;

impl Admin<'_> {
    /// The account that the connection's bindings must name. It may not exist yet.
    pub(super) async fn current_account(
        &self,
        secret: &Key,
        workspace: &WorkspacePath,
    ) -> Result<Account, Blocked> {
        let first = Account::first(workspace, secret.name());
        let own =
            |name: &str| Account::parse(workspace, name).filter(|it| it.secret == first.secret);
        let binding = self.find_json(&first.access_binding()).await?.unwrap_or_default();
        let token = self.session.stored_token(secret).await?.map(|(_, token)| token);
        let names =
            [binding["subjects"][0]["name"].as_str(), token.as_ref().map(|it| &*it.account_name)];
        let in_use = names.into_iter().flatten().filter_map(own).max_by_key(|it| it.generation);

        let mut inventory = self.session.inventory().await?;
        let revoked = inventory.revoked.get(&first.series()).copied().unwrap_or_default();
        if let Some(account) = in_use.filter(|it| it.generation > revoked) {
            // With another UID it was deleted, and someone has made it again.
            let token = token.filter(|token| token.account_name == account.name());
            let live = self.find(&account.address()).await?.filter(|live| !live.deleting);
            if live.is_some_and(|live| token.is_none_or(|token| token.account == live.uid)) {
                return Ok(account);
            }
            inventory = self.session.record(|it| it.revoke(&account)).await?;
            tracing::info!(account = %account.address(), "it was deleted, so its tokens are revoked");
        }
        let revoked = inventory.revoked.get(&first.series()).copied().unwrap_or_default();
        Ok(Account { generation: revoked.saturating_add(1), ..first })
    }
}
