//! One PlatformMesh's access to kcp and to the Secrets around it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::admin::Clients;
use super::inputs::Rendering;
use super::kubeconfig::{self, Kubeconfig};
use super::token::Token;
use super::{Budget, WorkspacePath};
use crate::apply::{Applier, Halt};
use crate::chain::Context;
use crate::digest::Digest;
use crate::object::{Key, Kind, Object, ObjectRef};
use crate::settings::KcpSettings;

/// What is kept between passes. It only saves work.
#[derive(Default)]
pub(crate) struct Memory {
    pub(super) clients: Mutex<Option<Arc<Clients>>>,
    /// By the name of the tree.
    pub(super) renderings: Mutex<HashMap<&'static str, Rendering>>,
    /// Wishes whose write ran into its deadline: when to try again, and the failure.
    pub(super) hanging: Mutex<HashMap<Digest, (Instant, Halt)>>,
    /// The latest token for each Secret, and when it is due by our own clock. So neither a Secret
    /// that cannot be written nor a clock that differs from kcp's causes a stream of requests.
    pub(super) tokens: Mutex<HashMap<Key, (Token, Instant)>>,
}

/// What one pass has wanted of each object in kcp, by workspace, kind and key.
pub(crate) type Wishes = Mutex<HashMap<(WorkspacePath, &'static str, Key), Digest>>;

#[derive(Clone, Copy)]
pub(crate) struct Session<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    /// The PlatformMesh.
    pub mesh: &'a Key,
    pub memory: &'a Memory,
    pub wishes: &'a Wishes,
    pub budget: &'a Budget,
}

impl<'a> Session<'a> {
    pub fn flags(self) -> &'a KcpSettings {
        &self.context.settings.kcp
    }

    /// For what no watch tells.
    pub fn wake_in(self, delay: Duration) {
        self.applier.reader.signal().wake_at(Instant::now() + delay);
    }

    pub async fn find_secret(self, key: Key) -> Result<Option<Secret>, Halt> {
        let target = ObjectRef { kind: Kind::SECRET, key };
        let Some(live) = self.applier.reader.get(&self.context.runtime, &target).await? else {
            return Ok(None);
        };
        let mut object: Value = live.decode().unwrap_or_default();
        let data = serde_json::from_value(object["data"].take()).unwrap_or_default();
        Ok(Some(Secret { key: target.key, data }))
    }

    /// A Secret that someone else makes, and that is waited for.
    pub async fn secret(self, namespace: &str, name: &str) -> Result<Secret, Halt> {
        let key = Key::new(namespace, name);
        let absent = Halt::waiting(format!("Secret {key} does not exist yet"));
        self.find_secret(key).await?.ok_or(absent)
    }

    /// Waits until kcp's operator says that kcp is up.
    pub async fn kcp_is_available(self) -> Result<(), Halt> {
        let flags = self.flags();
        for (kind, name) in [
            (Kind::ROOT_SHARD, &flags.root_shard_name),
            (Kind::FRONT_PROXY, &flags.front_proxy_name),
        ] {
            let target = ObjectRef::new(kind, &flags.namespace, name);
            let why = match self.applier.reader.get(&self.context.runtime, &target).await? {
                None => "does not exist yet",
                Some(live) if live.observed().is_true("Available") => continue,
                Some(_) => "is not Available",
            };
            return Err(Halt::waiting(format!("{kind} is not ready: {} {why}", target.key)));
        }
        Ok(())
    }
}

/// The data of a Secret.
pub(crate) struct Secret {
    key: Key,
    data: BTreeMap<String, String>,
}

impl Secret {
    /// The Secret to write for these keys and texts.
    pub fn object(key: &Key, texts: &[(&str, &str)]) -> Object {
        let encoded = texts.iter().map(|(name, text)| (*name, BASE64_STANDARD.encode(text)));
        let body = json!({"type": "Opaque", "data": Value::from_iter(encoded)});
        Object::stamped(ObjectRef { kind: Kind::SECRET, key: key.clone() }, body)
    }

    /// The text of a key, unless it is absent or empty.
    pub fn find(&self, name: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.data.get(name)?).ok()?;
        String::from_utf8(bytes).ok().filter(|text| !text.trim().is_empty())
    }

    /// The text of a key that is waited for. cert-manager may make a Secret before it fills it.
    pub fn text(&self, name: &str) -> Result<String, Halt> {
        self.find(name)
            .ok_or_else(|| Halt::waiting(format!("Secret {} has no {name} yet", self.key)))
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig, Halt> {
        Kubeconfig::parse(&self.text(kubeconfig::KEY)?).map_err(|why| self.invalid(&why))
    }

    pub(super) fn invalid(&self, why: &str) -> Halt {
        Halt::invalid(format!("the kubeconfig from Secret {} {why}", self.key))
    }
}
