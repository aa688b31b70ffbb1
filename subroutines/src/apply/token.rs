//! Asking for a ServiceAccount's token, which is a write like any other.

use std::time::Instant;

use jiff::SignedDuration;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::applier::place;
use super::{Applier, Halt};
use crate::cluster::Cluster;
use crate::digest::Digest;
use crate::object::{Key, Kind, ObjectRef};

impl Applier {
    /// `replaced` stands for the token before, so that the breaker bounds repeats.
    pub async fn request_token(
        &self,
        cluster: &Cluster,
        account: &Key,
        life: SignedDuration,
        replaced: Digest,
    ) -> Result<String, Halt> {
        let target = ObjectRef { kind: Kind::TOKEN_REQUEST, key: account.clone() };
        let place = place(cluster, &target);
        self.admit(&place, replaced, &target, "a token is due", None)?;
        let body = json!({"spec": {"expirationSeconds": life.as_secs()}}).to_string().into();
        let request =
            Cluster::requests(&ObjectRef { kind: Kind::SERVICE_ACCOUNT, key: account.clone() })
                .create_subresource("token", account.name(), &PostParams::default(), body);
        let answer =
            self.writer.send(cluster, target.kind, "create", request).await.map_err(|failure| {
                self.failed(
                    place.clone(),
                    replaced,
                    failure.context(format_args!("cannot get a token for {account}")),
                )
            })?;
        self.breaker.lock().wrote(place, replaced, Instant::now());
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        Ok(answer["status"]["token"].as_str().unwrap_or_default().into())
    }
}
