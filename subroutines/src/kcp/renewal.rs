//! Tokens: reused while they are good, and replaced at half life.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use platform_mesh_api::{PlatformMeshSpec, Reason};
use tokio::sync::OnceCell;

use super::connection::{Access, connections};
use super::kubeconfig::{self, Kubeconfig};
use super::token::{self, Token};
use super::{Address, Admin, Secret, Session, grant};
use crate::apply::Halt;
use crate::digest::Digest;
use crate::object::{Key, Kind, Object};
use crate::revision::PlatformSettings;

impl Secret {
    /// The Secret of a connection.
    pub fn for_connection(key: &Key, kubeconfig: &Kubeconfig) -> Object {
        let text = kubeconfig.to_yaml();
        let token = kubeconfig.token_for_file().map(|token| (kubeconfig::TOKEN_KEY, token));
        Self::object(key, &Vec::from_iter([(kubeconfig::KEY, &*text)].into_iter().chain(token)))
    }
}

impl Session<'_> {
    /// The kubeconfig in a connection's Secret, and its token.
    async fn stored_token(self, secret: &Key) -> Result<Option<(Kubeconfig, Token)>, Halt> {
        let kubeconfig =
            self.find_secret(secret.clone()).await?.and_then(|it| it.kubeconfig().ok());
        Ok(kubeconfig.and_then(|it| Some((it.clone(), Token::parse(it.token()?)?))))
    }

    /// Whether a token is not due yet. If so, a pass is set for the time when it is.
    fn is_fresh(self, secret: &Key, token: &Token) -> bool {
        let left = match self.memory.tokens.lock().get(secret).filter(|(own, _)| own == token) {
            Some((_, due)) => due.checked_duration_since(Instant::now()),
            None => Duration::try_from(token.renewal().duration_since(Timestamp::now())).ok(),
        };
        left.inspect(|left| self.wake_in(*left)).is_some()
    }

    /// Renews the tokens that exist and are due, and returns when each Secret's token expires.
    ///
    /// It needs no revision and no valid profile. Besides the record it goes by the live spec, for
    /// the Secrets of the Go operator that are on no record yet.
    pub async fn renew_tokens(self, spec: &PlatformMeshSpec) -> Vec<(Key, Timestamp)> {
        let mut accounts = BTreeMap::<Key, Vec<Address>>::new();
        for (secret, addresses) in self.inventory().await.unwrap_or_default().connections {
            let recorded =
                addresses.into_iter().filter(|it| it.kind == Kind::SERVICE_ACCOUNT.name());
            accounts.insert(secret, recorded.collect());
        }
        for (secret, connection) in connections(&PlatformSettings::of(spec), self.flags()) {
            if let Ok(Access::Scoped(workspace, _)) = connection.map(|connection| connection.access)
            {
                accounts
                    .entry(secret.clone())
                    .or_insert_with(|| vec![grant::account(&secret, &workspace)]);
            }
        }
        accounts.retain(|_, accounts| !accounts.is_empty());
        self.memory.tokens.lock().retain(|secret, _| accounts.contains_key(secret));

        let (admin, mut expiries) = (OnceCell::new(), Vec::new());
        for (secret, accounts) in accounts {
            let Ok(Some((kubeconfig, mut token))) = self.stored_token(&secret).await else {
                continue;
            };
            if !self.is_fresh(&secret, &token) {
                let renewed = match admin.get_or_init(|| self.admin_regardless()).await {
                    Ok(admin) => admin.renew(&secret, &accounts, kubeconfig, &token).await,
                    Err(halt) => Err(halt.clone()),
                };
                match renewed {
                    Ok(new) => token = new,
                    Err(halt) => {
                        tracing::warn!(%secret, cause = halt.message, "a token is due, and is not renewed yet")
                    }
                }
            }
            expiries.push((secret, token.expires));
        }
        expiries
    }
}

impl Admin<'_> {
    /// The token for a connection: the one that it has, unless that is due or void.
    pub async fn token(&self, secret: &Key, account: &Address) -> Result<Token, Halt> {
        let (session, uid) = (self.session, &self.get(account).await?.uid);
        let stored = session.stored_token(secret).await?.map(|(_, token)| token);
        let latest = session.memory.tokens.lock().get(secret).map(|(token, _)| token.clone());
        let replaced = Digest::of(latest.as_ref().map_or("", |token| &token.text));
        let mut known = stored.into_iter().chain(latest);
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
        let unreadable =
            || Halt::new(Reason::Error, format!("kcp's token for {account} is not readable"));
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

    /// Only the account that `old` was made for can renew it, so that no edit that waits for
    /// approval changes whose token a Secret has.
    async fn renew(
        &self,
        secret: &Key,
        accounts: &[Address],
        kubeconfig: Kubeconfig,
        old: &Token,
    ) -> Result<Token, Halt> {
        for account in accounts {
            if self.find(account).await?.is_some_and(|live| live.uid == old.account) {
                let token = self.token(secret, account).await?;
                let object = Secret::for_connection(secret, &kubeconfig.with_token(&token.text));
                self.session.applier.apply(&self.session.context.runtime, &object).await?;
                return Ok(token);
            }
        }
        Err(Halt::waiting("its ServiceAccount is gone"))
    }
}
