//! Tokens: reused while they are good, and replaced at half life or when kcp refuses them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use platform_mesh_api::PlatformMeshSpec;
use tokio::sync::OnceCell;

use super::secret::Secret;
use super::{Admin, Session};
use crate::base::Digest;
use crate::model::content::PlatformSettings;
use crate::model::kcp::connection::{Access, connections};
use crate::model::kcp::kubeconfig::Kubeconfig;
use crate::model::kcp::token::{self, Token};
use crate::model::kcp::{Account, Address};
use crate::object::{Key, Kind};
use crate::runtime::{Blocked, GaugeFamily};

pub(crate) const TOKEN_EXPIRY: GaugeFamily =
    ("token_expiry_timestamp_seconds", "When the token in each kubeconfig Secret expires.");

impl Session<'_> {
    /// The kubeconfig in a connection's Secret. The operator owns the Secret, so a Secret that
    /// holds anything else counts as missing, and is written again.
    pub(super) async fn stored_kubeconfig(
        self,
        secret: &Key,
    ) -> Result<Option<Kubeconfig>, Blocked> {
        Ok(self.find_secret(secret.clone()).await?.and_then(|found| found.kubeconfig().ok()))
    }

    pub(super) async fn stored_token(
        self,
        secret: &Key,
    ) -> Result<Option<(Kubeconfig, Token)>, Blocked> {
        let kubeconfig = self.stored_kubeconfig(secret).await?;
        Ok(kubeconfig.and_then(|config| Some((config.clone(), Token::parse(config.token()?)?))))
    }

    /// Whether a token is not due yet. If so, a pass is set for the time when the token is due.
    fn is_fresh(self, secret: &Key, token: &Token) -> bool {
        let left = match self.memory.tokens.lock().get(secret).filter(|(own, _)| own == token) {
            Some((_, due)) => due.checked_duration_since(Instant::now()),
            None => Duration::try_from(token.renewal().duration_since(Timestamp::now())).ok(),
        };
        if let Some(left) = left {
            self.wake_in(left);
        }
        left.is_some()
    }

    /// Renews the tokens that exist and are due, and returns when each Secret's token expires.
    ///
    /// Renewal needs no revision and no valid profile. Besides the inventory, renewal goes by the
    /// live spec, for Secrets that are not in the inventory yet.
    pub async fn renew_tokens(self, spec: &PlatformMeshSpec) -> Vec<(Key, Timestamp)> {
        let mut accounts = BTreeMap::<Key, Vec<Address>>::new();
        let recorded = match self.inventory().await {
            Ok(inventory) => inventory.connections,
            Err(blocked) => {
                tracing::warn!(
                    cause = blocked.message,
                    "only the tokens that the spec names are renewed"
                );
                BTreeMap::new()
            }
        };
        for (secret, addresses) in recorded {
            let recorded =
                addresses.into_iter().filter(|object| object.kind == Kind::SERVICE_ACCOUNT.name());
            accounts.insert(secret, recorded.collect());
        }
        for (secret, connection) in connections(&PlatformSettings::of(spec), self.flags) {
            if let Ok(Access::Scoped(workspace, _)) = connection.map(|connection| connection.access)
            {
                accounts
                    .entry(secret.clone())
                    .or_insert_with(|| vec![Account::first(&workspace, secret.name()).address()]);
            }
        }
        accounts.retain(|_, accounts| !accounts.is_empty());
        self.memory.tokens.lock().retain(|secret, _| accounts.contains_key(secret));
        self.memory.refusals.lock().retain(|secret, _| accounts.contains_key(secret));

        let (admin, mut expiries) = (OnceCell::new(), Vec::new());
        for (secret, accounts) in accounts {
            let Ok(Some((kubeconfig, mut token))) = self.stored_token(&secret).await else {
                continue;
            };
            let admin = admin.get_or_init(|| self.admin_unchecked()).await;
            let is_due = match (admin, accounts.first()) {
                _ if !self.is_fresh(&secret, &token) => true,
                (Ok(admin), Some(account)) => {
                    admin.must_replace(&secret, &account.workspace, &token.text).await
                }
                _ => false,
            };
            if is_due {
                let renewed = match admin {
                    Ok(admin) => admin.renew(&secret, &accounts, kubeconfig, &token).await,
                    Err(blocked) => Err(blocked.clone()),
                };
                match renewed {
                    Ok(new) => token = new,
                    Err(blocked) => {
                        tracing::warn!(%secret, cause = blocked.message, "a token is due, and is not renewed yet")
                    }
                }
            }
            expiries.push((secret, token.expires));
        }
        expiries
    }
}

impl Admin<'_> {
    /// The token for a Secret: the `stored` token, unless that token is due, for another account, or `void`.
    pub async fn token(
        &self,
        secret: &Key,
        account: &Address,
        stored: Option<Token>,
        void: Option<&Token>,
    ) -> Result<Token, Blocked> {
        let (session, uid) = (self.session, &self.get(account).await?.uid);
        let latest = session.memory.tokens.lock().get(secret).map(|(token, _)| token.clone());
        let replaced = Digest::of(latest.as_ref().map_or("", |token| &token.text));
        let mut known = stored.into_iter().chain(latest).filter(|token| Some(token) != void);
        if let Some(token) =
            known.find(|token| token.account == *uid && session.is_fresh(secret, token))
        {
            return Ok(token);
        }

        let cluster = self.enter(&account.workspace).await?;
        let key = Key::new(&account.namespace, &account.name);
        let text = session
            .writing(session.applier.request_token(&cluster, &key, token::LIFE, replaced))
            .await?;
        let unreadable = || Blocked::error(format!("kcp's token for {account} is not readable"));
        let token = Token::parse(&text).ok_or_else(unreadable)?;
        let half_life = token.half_life().min(token::LIFE).unsigned_abs();
        session
            .memory
            .tokens
            .lock()
            .insert(secret.clone(), (token.clone(), Instant::now() + half_life));
        session.wake_in(half_life);
        Ok(token)
    }

    /// Only the account that `old` was made for can renew that token, so that no edit that waits
    /// for approval changes whose token a Secret has.
    async fn renew(
        &self,
        secret: &Key,
        accounts: &[Address],
        kubeconfig: Kubeconfig,
        old: &Token,
    ) -> Result<Token, Blocked> {
        for account in accounts {
            if self.find(account).await?.is_some_and(|live| live.uid == old.account) {
                let token = self.token(secret, account, None, Some(old)).await?;
                let object = Secret::for_connection(secret, &kubeconfig.with_token(&token.text));
                self.session.applier.apply(self.session.runtime, &object).await?;
                return Ok(token);
            }
        }
        Err(Blocked::waiting("the token's ServiceAccount is gone"))
    }
}
