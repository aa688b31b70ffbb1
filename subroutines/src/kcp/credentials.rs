//! The Secret of each connection, and what the connection needs in kcp.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::OnceCell;

use super::grant::Grant;
use super::secret::Secret;
use super::{Admin, Session};
use crate::go_operator;
use crate::model::kcp::connection::{ADMIN_KUBECONFIG, Access, Connection};
use crate::model::kcp::inventory::{self, InventorySection};
use crate::model::kcp::kubeconfig::Kubeconfig;
use crate::model::kcp::{Account, Address};
use crate::model::managers::{belongs_to_provider, was_written_by_the_operator};
use crate::object::{Key, Kind, ObjectRef, Owner};
use crate::runtime::Blocked;

/// By the key of its Secret, each connection or what is wrong with its entry.
pub(crate) type Connections = BTreeMap<Key, Result<Connection, String>>;

/// Writes the Secrets of `desired`, and revokes the other connections on record. Each connection
/// fails alone, and a connection that fails keeps what it had. Returns the warnings.
pub(crate) async fn apply(
    session: Session<'_>,
    desired: &Connections,
) -> Result<Vec<String>, Blocked> {
    Issuer { session, admin: OnceCell::new() }.apply(desired).await
}

struct Issuer<'a> {
    session: Session<'a>,
    /// The admin connects on first use: admin connections must work while kcp does not answer.
    admin: OnceCell<Result<Admin<'a>, Blocked>>,
}

impl<'a> Issuer<'a> {
    async fn admin(&self) -> Result<&Admin<'a>, Blocked> {
        self.admin.get_or_init(|| self.session.admin()).await.as_ref().map_err(Blocked::clone)
    }

    async fn apply(&self, desired: &Connections) -> Result<Vec<String>, Blocked> {
        let (mut grants, mut blockers) = (BTreeMap::new(), Vec::new());
        let mut contested = BTreeSet::new();
        for (secret, connection) in desired {
            if connection.is_ok()
                && let Err(blocked) = self.check_is_ours(secret).await
            {
                contested.insert(secret);
                blockers.push(blocked.about(secret.name()));
                continue;
            }
            match self.grant(secret, connection).await {
                Ok(grant) => {
                    grants.insert(secret.clone(), grant);
                }
                Err(blocked) => blockers.push(blocked.about(secret.name())),
            }
        }
        let addresses =
            |grant: &Grant| grant.objects.iter().map(|(address, _)| address.clone()).collect();
        let mut keep: InventorySection<Key> =
            grants.iter().map(|(secret, grant)| (secret.clone(), addresses(grant))).collect();
        let recorded = self
            .session
            .record(|record| inventory::extend(&mut record.connections, &keep))
            .await?
            .connections;

        let is_admin = |secret| {
            matches!(
                desired[secret],
                Ok(Connection { access: Access::Admin(_) | Access::AdminToSlice(..), .. })
            )
        };
        let mut written = BTreeSet::new();
        for secret in
            desired.keys().filter(|key| recorded.contains_key(key) && !contested.contains(key))
        {
            let mut fresh = None;
            if let Some(grant) = grants.get(secret) {
                match self.kubeconfig(secret, grant).await {
                    Ok(kubeconfig) => fresh = Some(kubeconfig),
                    Err(blocked) => blockers.push(blocked.about(secret.name())),
                }
            }
            let is_fresh = fresh.is_some();
            match self.store(secret, fresh, is_admin(secret)).await {
                Ok(()) if is_fresh => {
                    written.insert(secret);
                    blockers.extend(
                        self.session
                            .check_is_accepted(secret)
                            .err()
                            .map(|blocked| blocked.about(secret.name())),
                    );
                }
                Ok(()) => {}
                Err(blocked) => blockers.push(blocked.about(secret.name())),
            }
        }

        // An invalid entry may be a typo in the name of a connection that looks removed.
        let has_invalid = desired.values().any(Result::is_err);
        let is_undecided = |secret: &Key| {
            has_invalid || (desired.contains_key(secret) && !written.contains(secret))
        };
        keep.extend(recorded.clone().into_iter().filter(|(secret, _)| is_undecided(secret)));
        let mut remaining = keep.clone();
        for (secret, addresses) in recorded.iter().filter(|_| !has_invalid) {
            let stale =
                addresses.iter().filter(|address| !inventory::holds(&keep, address)).collect();
            if let Err(blocked) =
                self.revoke(stale, Some(secret).filter(|key| !desired.contains_key(key))).await
            {
                blockers.push(blocked.about(secret.name()));
                remaining.insert(secret.clone(), addresses.clone());
            }
        }
        self.session.record(|inventory| inventory.connections = remaining).await?;
        Blocked::any_of(blockers)?;
        let warning =
            |(secret, grant): (Key, Grant)| Some(format!("{}: {}", secret.name(), grant.warning?));
        Ok(grants.into_iter().filter_map(warning).collect())
    }

    /// `Ok` also if the Secret does not exist.
    async fn check_is_ours(&self, secret: &Key) -> Result<(), Blocked> {
        let (applier, target) = (self.session.applier, Kind::SECRET.at(secret));
        let Some(live) = applier.reader.get(self.session.runtime, &target).await? else {
            return Ok(());
        };
        let is_marked = was_written_by_the_operator(&live) || go_operator::made_kubeconfig(&live);
        let owner = if belongs_to_provider(&live) {
            Owner::Other("a provider".into())
        } else {
            Owner::of(&live, is_marked)
        };
        applier.check_is_ours(&target, &owner)
    }

    async fn grant(
        &self,
        secret: &Key,
        connection: &Result<Connection, String>,
    ) -> Result<Grant, Blocked> {
        let connection = connection.as_ref().map_err(Blocked::invalid)?;
        Ok(match &connection.access {
            Access::Admin(path) => Grant::to(connection, path),
            Access::AdminToSlice(workspace, slice) => {
                self.admin().await?.grant_slice(connection, workspace, slice).await?
            }
            Access::Scoped(workspace, rights) => {
                self.admin().await?.grant_scope(secret, connection, workspace, rights).await?
            }
        })
    }

    async fn kubeconfig(&self, secret: &Key, grant: &Grant) -> Result<Kubeconfig, Blocked> {
        let Some(account) = &grant.account else { return self.admin_copy(&grant.server).await };
        let admin = self.admin().await?;
        admin.establish(account, grant).await?;
        let stored = self.session.stored_token(secret).await?.map(|(_, token)| token);
        let token = admin.token(secret, &account.address(), stored, None).await?;
        Ok(Kubeconfig::scoped(&grant.server, &token.text))
    }

    async fn admin_copy(&self, server: &str) -> Result<Kubeconfig, Blocked> {
        let original =
            self.session.secret(&self.session.flags.place.namespace, ADMIN_KUBECONFIG).await?;
        Ok(original.kubeconfig()?.with_server(server))
    }

    /// Writes a kubeconfig with the current CAs. Without a `fresh` kubeconfig, the Secret's stored
    /// kubeconfig is used, since a CA rotation must arrive also while kcp does not answer.
    async fn store(
        &self,
        secret: &Key,
        fresh: Option<Kubeconfig>,
        is_admin: bool,
    ) -> Result<(), Blocked> {
        let session = self.session;
        let kubeconfig = match fresh {
            Some(fresh) => fresh,
            None => match session.stored_kubeconfig(secret).await? {
                Some(stored) if stored.token_for_file().is_some() => stored,
                Some(stored) if is_admin => self.admin_copy(stored.server()).await?,
                _ => return Ok(()),
            },
        };
        let ca = session.authorities_for(&kubeconfig).await?;
        let object = Secret::for_connection(secret, &kubeconfig.with_ca(&ca));
        session.applier.apply(session.runtime, &object).await.map(drop)
    }

    /// The bindings go first, since a token outlives its ServiceAccount.
    async fn revoke(
        &self,
        mut objects: Vec<&Address>,
        secret: Option<&Key>,
    ) -> Result<(), Blocked> {
        objects.sort_by_key(|address| address.kind != Kind::CLUSTER_ROLE_BINDING.name());
        let accounts = objects.iter().filter(|object| object.kind == Kind::SERVICE_ACCOUNT.name());
        for account in accounts.filter_map(|sa| Account::parse(&sa.workspace, &sa.name)) {
            self.session.record(|inventory| inventory.revoke(&account)).await?;
        }
        for address in objects {
            let admin = self.admin().await?;
            if admin.remains(address).await? {
                admin.remove(address).await?;
            }
        }
        let Some(key) = secret.cloned() else { return Ok(()) };
        self.session
            .applier
            .remove(self.session.runtime, &ObjectRef { kind: Kind::SECRET, key })
            .await
    }
}
