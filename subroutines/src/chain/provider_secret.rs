//! `ProvidersecretSubroutine`: a kubeconfig for each connection, and its revocation.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use platform_mesh_api::ConditionType;
use tokio::sync::OnceCell;

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::kcp::connection::{ADMIN_KUBECONFIG, Access, Connection, connections};
use crate::kcp::grant::Grant;
use crate::kcp::inventory::{self, Section};
use crate::kcp::kubeconfig::{Kubeconfig, bundle};
use crate::kcp::{Address, Admin, Secret, Session};
use crate::object::{Key, Kind, ObjectRef};
use crate::settings::Switches;

pub(super) struct ProviderSecret;

#[async_trait]
impl Subroutine for ProviderSecret {
    fn condition(&self) -> ConditionType {
        ConditionType::ProviderSecret
    }

    fn needs(&self) -> &'static [Need] {
        &[
            Need::Revision,
            Need::Condition(ConditionType::KcpSetup),
            Need::Condition(ConditionType::Deployment),
        ]
    }

    fn is_enabled(&self, switches: Switches) -> bool {
        switches.provider_secret
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        if let Err(halt) = pass.kcp().kcp_is_available().await {
            return Halt::any_of([halt].into_iter().chain(self.maintain(pass).await.err()))
                .map(|()| Done::default());
        }
        let (session, settings) = (pass.kcp(), pass.settings());
        let wanted = connections(&settings, session.flags());
        Provider::new(session).provide(wanted).await.map(|()| Done::default())
    }

    /// No new Secret is made, but those that exist follow their CAs, and removed ones are revoked.
    async fn maintain(&self, pass: &mut Pass<'_>) -> Result<(), Halt> {
        let session = pass.kcp();
        let recorded = session.inventory().await?.connections;
        let mut wanted = connections(&pass.settings(), session.flags());
        wanted.retain(|secret, _| recorded.contains_key(secret));
        Provider::new(session).provide(wanted).await
    }

    async fn tear_down(&self, pass: &mut Pass<'_>) -> Outcome {
        Provider::new(pass.kcp()).provide(BTreeMap::new()).await?;
        pass.kcp().close_inventory().await.map(|()| Done::default())
    }
}

struct Provider<'a> {
    session: Session<'a>,
    /// Connected on first use: admin connections must work while kcp does not answer.
    admin: OnceCell<Result<Admin<'a>, Halt>>,
}

impl<'a> Provider<'a> {
    fn new(session: Session<'a>) -> Self {
        Self { session, admin: OnceCell::new() }
    }

    async fn admin(&self) -> Result<&Admin<'a>, Halt> {
        self.admin.get_or_init(|| self.session.admin()).await.as_ref().map_err(Halt::clone)
    }

    /// Each connection fails alone, and one that fails keeps what it had.
    async fn provide(&self, wanted: BTreeMap<Key, Result<Connection, String>>) -> Result<(), Halt> {
        let about = |secret: &Key, halt: Halt| {
            Halt::new(halt.reason, format!("{}: {}", secret.name(), halt.message))
        };
        let (mut grants, mut halts) = (BTreeMap::new(), Vec::new());
        for (secret, connection) in &wanted {
            match self.grant(secret, connection).await {
                Ok(grant) => drop(grants.insert(secret.clone(), grant)),
                Err(halt) => halts.push(about(secret, halt)),
            }
        }
        let addresses =
            |grant: &Grant| grant.objects.iter().map(|(address, _)| address.clone()).collect();
        let mut keep: Section<Key> =
            grants.iter().map(|(secret, grant)| (secret.clone(), addresses(grant))).collect();
        let recorded = self
            .session
            .record(|it| inventory::extend(&mut it.connections, &keep))
            .await?
            .connections;

        let is_admin = |secret| {
            matches!(
                wanted[secret],
                Ok(Connection { access: Access::Admin(_) | Access::AdminToSlice(..), .. })
            )
        };
        let mut written = BTreeSet::new();
        for secret in wanted.keys().filter(|secret| recorded.contains_key(secret)) {
            let fresh = match grants.get(secret) {
                Some(grant) => self
                    .kubeconfig(secret, grant)
                    .await
                    .map_err(|halt| halts.push(about(secret, halt)))
                    .ok(),
                None => None,
            };
            let is_fresh = fresh.is_some();
            match self.store(secret, fresh, is_admin(secret)).await {
                Ok(()) => written.extend(is_fresh.then_some(secret)),
                Err(halt) => halts.push(about(secret, halt)),
            }
        }

        let is_undecided = |secret: &Key| wanted.contains_key(secret) && !written.contains(secret);
        keep.extend(recorded.clone().into_iter().filter(|(secret, _)| is_undecided(secret)));
        let mut remaining = keep.clone();
        for (secret, addresses) in &recorded {
            let stale =
                addresses.iter().filter(|address| !inventory::holds(&keep, address)).collect();
            if let Err(halt) =
                self.revoke(stale, Some(secret).filter(|it| !wanted.contains_key(it))).await
            {
                halts.push(about(secret, halt));
                remaining.insert(secret.clone(), addresses.clone());
            }
        }
        self.session.record(|inventory| inventory.connections = remaining).await?;
        Halt::any_of(halts)
    }

    async fn grant(
        &self,
        secret: &Key,
        connection: &Result<Connection, String>,
    ) -> Result<Grant, Halt> {
        let connection = connection.as_ref().map_err(Halt::invalid)?;
        Ok(match &connection.access {
            Access::Admin(path) => Grant::to(connection, path),
            Access::AdminToSlice(workspace, slice) => {
                self.admin().await?.grant_slice(connection, workspace, slice).await?
            }
            Access::Scoped(workspace, scope) => {
                self.admin().await?.grant_scope(secret, connection, workspace, scope).await?
            }
        })
    }

    async fn kubeconfig(&self, secret: &Key, grant: &Grant) -> Result<Kubeconfig, Halt> {
        let Some(account) = &grant.account else { return self.admin_copy(&grant.server).await };
        let admin = self.admin().await?;
        admin.establish(account, grant).await?;
        Ok(Kubeconfig::scoped(&grant.server, &admin.token(secret, account).await?.text))
    }

    async fn admin_copy(&self, server: &str) -> Result<Kubeconfig, Halt> {
        let original =
            self.session.secret(&self.session.flags().namespace, ADMIN_KUBECONFIG).await?;
        Ok(original.kubeconfig()?.with_server(server))
    }

    /// Writes a kubeconfig with the present CAs. Without a `fresh` one that is the Secret's own,
    /// since a rotation must arrive also while kcp does not answer.
    async fn store(
        &self,
        secret: &Key,
        fresh: Option<Kubeconfig>,
        is_admin: bool,
    ) -> Result<(), Halt> {
        let (session, flags) = (self.session, self.session.flags());
        let kubeconfig = match fresh {
            Some(fresh) => fresh,
            None => {
                match session.find_secret(secret.clone()).await?.and_then(|it| it.kubeconfig().ok())
                {
                    Some(stored) if stored.token_for_file().is_some() => stored,
                    Some(stored) if is_admin => self.admin_copy(stored.server()).await?,
                    _ => return Ok(()),
                }
            }
        };
        let (mut authorities, keys) = match kubeconfig.token_for_file() {
            Some(_) => (session.authorities().await?, &["tls.crt"][..]),
            None => (kubeconfig.authorities().collect(), &["tls.crt", "ca.crt"][..]),
        };
        let shard = Key::new(&flags.namespace, &format!("{}-ca", flags.root_shard_name));
        if let Some(secret) = session.find_secret(shard.clone()).await? {
            authorities.extend(keys.iter().filter_map(|key| secret.find(key)));
        }
        let ca = bundle(authorities);
        if ca.is_empty() {
            return Err(Halt::waiting(format!(
                "neither kcp's admin credentials nor Secret {shard} have a CA"
            )));
        }
        let object = Secret::for_connection(secret, &kubeconfig.with_ca(&ca));
        session.applier.apply(&session.context.runtime, &object).await.map(drop)
    }

    /// The ServiceAccount goes first, since that is what voids its tokens.
    async fn revoke(&self, mut objects: Vec<&Address>, secret: Option<&Key>) -> Result<(), Halt> {
        objects.sort_by_key(|address| address.kind != Kind::SERVICE_ACCOUNT.name());
        for address in objects {
            let admin = self.admin().await?;
            if admin.remains(address).await? {
                admin.remove(address).await?;
            }
        }
        let Some(key) = secret.cloned() else { return Ok(()) };
        self.session
            .applier
            .remove(&self.session.context.runtime, &ObjectRef { kind: Kind::SECRET, key })
            .await
    }
}
