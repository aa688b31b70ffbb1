//! Asking for a ServiceAccount's token, which is a write like any other.

use jiff::SignedDuration;
use k8s_openapi::api::authentication::v1::TokenRequest;
use kube::api::PostParams;
use serde_json::json;

use super::Applier;
use super::applier::on_cluster;
use crate::base::Digest;
use crate::object::{Key, Kind};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

impl Applier {
    /// `replaced` identifies the previous token, so that the loop breaker bounds repeated requests.
    pub async fn request_token(
        &self,
        cluster: &Cluster,
        account: &Key,
        life: SignedDuration,
        replaced: Digest,
    ) -> Result<String, Blocked> {
        let target = Kind::TOKEN_REQUEST.at(account);
        let attempt =
            self.attempt(on_cluster(cluster, &target), replaced, "a token is due", None)?;
        let body = json!({"spec": {"expirationSeconds": life.as_secs()}}).to_string().into();
        let request = Cluster::requests(&Kind::SERVICE_ACCOUNT.at(account)).create_subresource(
            "token",
            account.name(),
            &PostParams::default(),
            body,
        );
        let answer = self.writer.send(cluster, target.kind, "create", request).await;
        let answer = attempt.end(answer, format!("cannot get a token for {account}"))?;
        let answer = serde_json::from_str::<TokenRequest>(&answer).map_err(kube::Error::SerdeError);
        let empty = || Blocked::error(format!("the answer has no token for {account}"));
        Ok(answer.map_err(Failure::from)?.status.ok_or_else(empty)?.token)
    }
}
