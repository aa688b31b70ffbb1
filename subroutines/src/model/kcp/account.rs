//! The ServiceAccounts of scoped connections.
//!
//! kcp-operator starts kcp with `--service-account-lookup=false`. A token then outlives its
//! account, and has the rights of whatever account gets that name. So a name is never used twice.

use super::rbac::ACCOUNT_NAMESPACE;
use super::{Address, WorkspacePath};
use crate::object::Kind;

const PREFIX: &str = "platform-mesh-provider";

/// One of the successive ServiceAccounts of a connection.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Account {
    pub workspace: WorkspacePath,
    pub secret: String,
    /// The generation starts at 1, and grows with each revocation.
    pub generation: u32,
}

impl Account {
    /// The first account's name is also the name or the prefix of the connection's roles.
    pub fn first(workspace: &WorkspacePath, secret: &str) -> Self {
        Self { workspace: workspace.clone(), secret: secret.into(), generation: 1 }
    }

    /// The account of this name, if the name belongs to a connection.
    pub fn parse(workspace: &WorkspacePath, name: &str) -> Option<Self> {
        let (digits, secret) = name.strip_prefix(PREFIX)?.split_once('-')?;
        let generation = if digits.is_empty() { 1 } else { digits.parse().ok()? };
        Some(Self { generation, ..Self::first(workspace, secret) }).filter(|a| a.name() == name)
    }

    /// The generation stands before the dash, where no Secret's name can put a number.
    pub fn name(&self) -> String {
        match self.generation {
            1 => format!("{PREFIX}-{}", self.secret),
            generation => format!("{PREFIX}{generation}-{}", self.secret),
        }
    }

    pub fn address(&self) -> Address {
        Address::new(&self.workspace, Kind::SERVICE_ACCOUNT, ACCOUNT_NAMESPACE, &self.name())
    }

    /// The ClusterRoleBinding that is written last, and so names the account in use.
    pub fn access_binding(&self) -> Address {
        let name = format!("platform-mesh-workspace-access-{}", self.secret);
        Address::new(&self.workspace, Kind::CLUSTER_ROLE_BINDING, "", &name)
    }

    /// The key that all generations of the account share in the inventory.
    pub fn series(&self) -> String {
        format!("{}/{}", self.workspace, self.secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_accounts_have_one_name() {
        let root = WorkspacePath::root();
        for (secret, generation) in [("a", 1), ("a", 2), ("2-a", 1), ("a-2", 1), ("2-a", 2)] {
            let account = Account { generation, ..Account::first(&root, secret) };
            assert_eq!(Account::parse(&root, &account.name()), Some(account));
        }
        for name in ["default", "platform-mesh-provider1-a", "platform-mesh-providers-a"] {
            assert_eq!(Account::parse(&root, name), None);
        }
    }
}
