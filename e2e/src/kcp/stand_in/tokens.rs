//! ServiceAccount tokens, as kcp has them with `--service-account-lookup=false`: a token is good
//! while its signature and its time are, whatever has become of its account. A plain API server
//! cannot be told to do that.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::Mutex;
use ring::hmac;
use serde_json::{Value, json};

use super::tree::{Tree, Workspace};
use crate::cluster::text;
use crate::control_plane::random_hex;
use crate::kinds::SECRET;

pub struct Signer {
    key: Mutex<String>,
    /// Shorter than the ten minutes that an API server grants at least.
    pub life: Mutex<Option<Duration>>,
}

/// Whom a token stands for.
pub struct Bearer {
    pub user: String,
    /// The id of its workspace.
    pub cluster: String,
}

impl Signer {
    pub fn new() -> Result<Self> {
        Ok(Self { key: Mutex::new(random_hex()?), life: Mutex::default() })
    }

    pub fn replace_key(&self) -> Result<()> {
        *self.key.lock() = random_hex()?;
        Ok(())
    }

    /// Our token with the claims of one that a workspace's own server has issued.
    pub fn reissue(&self, token: &str, workspace: &Workspace) -> Result<String> {
        let mut claims = claims(token).context("it is no token")?;
        if let Some(life) = *self.life.lock() {
            claims["exp"] = (claims["iat"].as_u64().context("no iat")? + life.as_secs()).into();
        }
        Ok(self.sign(claims, workspace))
    }

    pub fn verify(&self, token: &str) -> Option<Bearer> {
        let ((signed, signature), claims) = (token.rsplit_once('.')?, claims(token)?);
        let is_expired =
            claims["exp"].as_i64().is_some_and(|it| it <= jiff::Timestamp::now().as_second());
        (signature == self.signature(signed) && !is_expired).then(|| Bearer {
            user: text(&claims, "/sub").into(),
            cluster: text(&claims, "/kubernetes.io/clusterName").into(),
        })
    }

    /// Plays the token controller. As with kcp's RSA key, the same claims give the same token.
    pub async fn fill_secrets(&self, tree: &Tree, ca: &str) -> Result<()> {
        for workspace in tree.all() {
            let cluster = workspace.plane.admin.as_manager("kcp");
            for secret in cluster.list(SECRET, "").await? {
                let account =
                    text(&secret, "/metadata/annotations/kubernetes.io~1service-account.name");
                if account.is_empty() || !text(&secret, "/data/token").is_empty() {
                    continue;
                }
                let [namespace, name] =
                    ["namespace", "name"].map(|it| text(&secret["metadata"][it], ""));
                let claims = json!({"sub": format!("system:serviceaccount:{namespace}:{account}")});
                let data = json!({"token": self.sign(claims, &workspace), "ca.crt": ca});
                cluster.patch(SECRET, namespace, name, json!({"stringData": data})).await?;
            }
        }
        Ok(())
    }

    fn sign(&self, mut claims: Value, workspace: &Workspace) -> String {
        claims["kubernetes.io"]["clusterName"] = workspace.id.as_str().into();
        let header = json!({"alg": "HS256", "kid": self.signature("id")});
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", self.signature(&signed))
    }

    fn signature(&self, text: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.key.lock().as_bytes());
        BASE64.encode(hmac::sign(&key, text.as_bytes()))
    }
}

fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64.decode(token.split('.').nth(1)?).ok()?).ok()
}
