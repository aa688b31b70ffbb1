//! One reconciler's access to kcp and to the Secrets around it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clients::{Clients, origin};
use super::secret::Secret;
use super::{KcpConnection, KcpMemory, KcpPass};
use crate::model::kcp::kubeconfig;
use crate::model::kcp::kubeconfig::{Kubeconfig, bundle};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::cluster::Cluster;
use crate::runtime::{Applier, Blocked};
use crate::settings::{KcpSettings, given};

#[derive(Clone, Copy)]
pub(crate) struct Session<'a> {
    /// The cluster that kcp runs on, which has the Secrets.
    pub runtime: &'a Arc<Cluster>,
    pub flags: &'a KcpSettings,
    pub applier: &'a Applier,
    /// The object that is reconciled.
    pub owner: &'a Key,
    pub connection: &'a KcpConnection,
    pub memory: &'a KcpMemory,
    pub pass: &'a KcpPass,
}

impl Session<'_> {
    /// Starts another pass after `delay`, for changes that no watch reports.
    pub fn wake_in(self, delay: Duration) {
        self.applier.reader.signal().wake_at(Instant::now() + delay);
    }

    pub async fn find_secret(self, key: Key) -> Result<Option<Secret>, Blocked> {
        let target = ObjectRef { kind: Kind::SECRET, key };
        let found = self.applier.reader.get(self.runtime, &target).await?;
        found.map(|live| Secret::decode(&live)).transpose()
    }

    /// A Secret that someone else makes, and that is waited for.
    pub async fn secret(self, namespace: &str, name: &str) -> Result<Secret, Blocked> {
        let key = Key::new(namespace, name);
        let absent = Blocked::waiting(format!("Secret {key} does not exist yet"));
        self.find_secret(key).await?.ok_or(absent)
    }

    /// Waits until kcp's operator says that kcp is up.
    pub async fn kcp_is_available(self) -> Result<(), Blocked> {
        let flags = self.flags;
        for (kind, name) in [
            (Kind::ROOT_SHARD, &flags.root_shard_name),
            (Kind::FRONT_PROXY, &flags.place.front_proxy_name),
        ] {
            let target = ObjectRef::new(kind, &flags.place.namespace, name);
            let why = match self.applier.reader.get(self.runtime, &target).await? {
                None => "does not exist yet",
                Some(live) if live.status(&target)?.is_true("Available") => continue,
                Some(_) => "is not Available",
            };
            return Err(Blocked::waiting(format!("{kind} is not ready: {} {why}", target.key)));
        }
        Ok(())
    }
}

impl Session<'_> {
    pub(super) async fn clients(self) -> Result<Arc<Clients>, Blocked> {
        let flags = self.flags;
        let origin =
            origin(given(&flags.url).map_or_else(|| flags.place.front_proxy_url(), String::from))?;
        let secret = self.secret(&flags.place.namespace, &flags.cluster_admin_secret_name).await?;
        let kubeconfig = match secret.find(kubeconfig::KEY)? {
            Some(_) => secret.kubeconfig()?.with_server(&origin),
            None => Kubeconfig::with_certificate(
                &origin,
                &secret.text("tls.crt")?,
                &secret.text("tls.key")?,
            )
            .with_ca(&secret.text("ca.crt")?),
        };
        let known =
            || self.connection.clients.lock().clone().filter(|old| old.kubeconfig == kubeconfig);
        if let Some(clients) = known() {
            return Ok(clients);
        }
        let config = secret.client_config(&kubeconfig).await?;
        // Another pass may have got here meanwhile.
        let clients = known().unwrap_or_else(|| {
            Arc::new(Clients { kubeconfig, config, origin, workspaces: Mutex::default() })
        });
        Ok(self.connection.clients.lock().insert(clients).clone())
    }

    /// The CAs for a kubeconfig, as PEM: the kubeconfig's own CAs, or for a token the admin's CAs,
    /// and then the root shard's CAs. Finding the CAs needs no answer from kcp.
    pub async fn authorities_for(self, kubeconfig: &Kubeconfig) -> Result<String, Blocked> {
        let (mut authorities, keys): (Vec<_>, _) = match kubeconfig.token_for_file() {
            Some(_) => (self.clients().await?.kubeconfig.authorities().collect(), &["tls.crt"][..]),
            None => (kubeconfig.authorities().collect(), &["tls.crt", "ca.crt"][..]),
        };
        let shard =
            Key::new(&self.flags.place.namespace, &format!("{}-ca", self.flags.root_shard_name));
        if let Some(secret) = self.find_secret(shard.clone()).await? {
            for key in keys {
                authorities.extend(secret.find(key)?);
            }
        }
        Some(bundle(authorities)).filter(|pem| !pem.is_empty()).ok_or_else(|| {
            Blocked::waiting(format!(
                "neither kcp's admin credentials nor Secret {shard} have a CA"
            ))
        })
    }
}
