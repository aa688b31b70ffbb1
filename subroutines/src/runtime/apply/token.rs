//! Asking for a ServiceAccount's token, which is a write like any other.

use std::time::Instant;

use jiff::SignedDuration;
use k8s_openapi::api::authentication::v1::TokenRequest;
use kube::api::PostParams;
use platform_mesh_api::Reason;
use serde_json::json;

use super::Applier;
use super::applier::on_cluster;
use crate::base::digest::Digest;
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

impl Applier {
    /// `replaced` stands for the token before, so that the breaker bounds repeats.
    pub async fn request_token(
        &self,
        cluster: &Cluster,
        account: &Key,
        life: SignedDuration,
        replaced: Digest,
    ) -> Result<String, Blocked> {
        let target = ObjectRef { kind: Kind::TOKEN_REQUEST, key: account.clone() };
        let object_ref = on_cluster(cluster, &target);
        self.check_write_allowed(&object_ref, replaced, &target, "a token is due", None)?;
        let body = json!({"spec": {"expirationSeconds": life.as_secs()}}).to_string().into();
        let request =
            Cluster::requests(&ObjectRef { kind: Kind::SERVICE_ACCOUNT, key: account.clone() })
                .create_subresource("token", account.name(), &PostParams::default(), body);
        let answer =
            self.writer.send(cluster, target.kind, "create", request).await.map_err(|failure| {
                self.failed(
                    object_ref.clone(),
                    replaced,
                    failure.context(format_args!("cannot get a token for {account}")),
                )
            })?;
        self.breaker.lock().wrote(object_ref, replaced, Instant::now());
        let answer = serde_json::from_str::<TokenRequest>(&answer).map_err(kube::Error::SerdeError);
        let empty =
            || Blocked::new(Reason::Error, format!("the answer has no token for {account}"));
        Ok(answer.map_err(Failure::from)?.status.ok_or_else(empty)?.token)
    }
}
