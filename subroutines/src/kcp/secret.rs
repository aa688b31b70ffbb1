//! The texts in a Secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::kcp::kubeconfig::{self, Kubeconfig};
use crate::object::{DesiredObject, Key, Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::cluster::connect;

pub(crate) struct Secret {
    key: Key,
    data: BTreeMap<String, ByteString>,
}

impl Secret {
    pub fn decode(live: &Live) -> Result<Self, Blocked> {
        #[derive(Deserialize)]
        struct WithData {
            #[serde(default)]
            data: BTreeMap<String, ByteString>,
        }
        let WithData { data } = live.decode_named(format_args!("Secret {}", live.key))?;
        Ok(Self { key: live.key.clone(), data })
    }

    /// The Secret to write for these keys and texts.
    pub fn object(key: &Key, texts: &[(&str, impl AsRef<str>)]) -> DesiredObject {
        let encoded =
            texts.iter().map(|(name, text)| (*name, BASE64_STANDARD.encode(text.as_ref())));
        let body = json!({"type": "Opaque", "data": Value::from_iter(encoded)});
        DesiredObject::stamped(Kind::SECRET.at(key), body)
    }

    pub fn for_connection(key: &Key, kubeconfig: &Kubeconfig) -> DesiredObject {
        Self::object(key, &kubeconfig.secret_data())
    }

    /// The text of a key, unless it is absent or empty.
    pub fn find(&self, name: &str) -> Result<Option<String>, Blocked> {
        let Some(ByteString(bytes)) = self.data.get(name) else { return Ok(None) };
        let text = str::from_utf8(bytes)
            .map_err(|_| Blocked::invalid(format!("{name} in Secret {} is not text", self.key)))?;
        Ok((!text.trim().is_empty()).then(|| text.to_owned()))
    }

    /// The text of a key that is waited for. cert-manager may make a Secret before it fills it.
    pub fn text(&self, name: &str) -> Result<String, Blocked> {
        self.find(name)?
            .ok_or_else(|| Blocked::waiting(format!("Secret {} has no {name} yet", self.key)))
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig, Blocked> {
        Kubeconfig::parse(&self.text(kubeconfig::KEY)?).map_err(|why| self.invalid(&why))
    }

    /// A kubeconfig from this Secret, if using it runs no program and reads no file.
    pub async fn client_config(&self, kubeconfig: &Kubeconfig) -> Result<kube::Config, Blocked> {
        if kubeconfig.reaches_outside() {
            return Err(self.invalid("must hold its credentials inline, with no plugin or file"));
        }
        let unusable = || self.invalid("has no usable current context, certificate or key");
        let parsed =
            kube::config::Kubeconfig::from_yaml(&kubeconfig.to_yaml()).map_err(|_| unusable())?;
        let config = kube::Config::from_custom_kubeconfig(parsed, &Default::default()).await;
        let config = config.map_err(|_| unusable())?;
        match connect(config.clone()) {
            Ok(_) => Ok(config),
            Err(kube::Error::Service(why)) => Err(self.invalid(&format!("cannot be used: {why}"))),
            Err(_) => Err(unusable()),
        }
    }

    pub fn has_more_than(&self, name: &str) -> bool {
        self.data.keys().any(|key| key != name)
    }

    fn invalid(&self, why: &str) -> Blocked {
        Blocked::invalid(format!("the kubeconfig from Secret {} {why}", self.key))
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::runtime::Category;

    #[test]
    fn an_empty_key_is_waited_for_and_one_that_is_not_text_is_invalid() {
        let data = json!({"empty": "", "binary": BASE64_STANDARD.encode([0xff]), "ca": "cGVt"});
        let live = Live::from_value(&json!({"metadata": {"name": "a"}, "data": data})).unwrap();
        let secret = Secret::decode(&live).unwrap();
        let text = |key| secret.text(key).map_err(|blocked| blocked.category);
        assert_eq!(text("ca").as_deref(), Ok("pem"));
        assert_eq!(
            [text("absent"), text("empty")],
            [Err(Category::Waiting), Err(Category::Waiting)]
        );
        assert_eq!(text("binary"), Err(Category::InvalidInput));
    }
}
