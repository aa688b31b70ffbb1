//! The runner's requests to the API server.

use std::fmt::Display;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use kube::Client;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::module::{REPORT_KEY, REQUEST_KEY, RunReport, RunRequest, data_of, json_in};
use crate::object::redact::redact;
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef, Rules};
use crate::runtime::cluster::{Cluster, Failure, Fault, Retry};

const DEADLINE: Duration = Duration::from_secs(30);
/// An outage of the API server this long does not end a run.
const PATIENCE: Duration = Duration::from_secs(300);

/// The Module's namespace, as one run sees it.
pub(super) struct RunNamespace {
    cluster: Cluster,
    secret: ObjectRef,
    uid: String,
}

impl RunNamespace {
    /// Adds an empty report to the request. Only one runner's claim succeeds.
    pub async fn claim(client: Client, job: &Key) -> Result<(Self, RunRequest), String> {
        let secret = Kind::SECRET.at(job);
        let mut this =
            Self { cluster: Cluster::for_requests(client, DEADLINE), secret, uid: String::new() };
        let taken = || format!("the run {job} is over, or another Pod has begun it");
        let live =
            this.get(&this.secret).await?.filter(|live| !data_of(live).contains_key(REPORT_KEY));
        let live = live.ok_or_else(taken)?;
        let request = json_in(&live, REQUEST_KEY)?.ok_or_else(taken)?;
        let mut claim = report_patch(&RunReport::default());
        claim["metadata"]["resourceVersion"] = live.version.to_string().into();
        this.uid = live.uid.clone();
        this.patch(&this.secret, claim).await?.then_some((this, request)).ok_or_else(taken)
    }

    pub fn name(&self) -> &str {
        self.secret.key.namespace()
    }

    pub fn job(&self) -> &str {
        self.secret.key.name()
    }

    /// Saving fails once the operator has given the run up, and the run must then change nothing more.
    pub async fn save(&self, report: &RunReport) -> Result<(), String> {
        let mut patch = report_patch(report);
        patch["metadata"]["uid"] = self.uid.as_str().into();
        let is_saved = self.patch(&self.secret, patch).await?;
        is_saved.then_some(()).ok_or_else(|| format!("{} is gone", self.secret))
    }

    pub async fn get(&self, target: &ObjectRef) -> Result<Option<Live>, String> {
        let request = || Cluster::requests(target).get(target.key.name(), &Default::default());
        let answer = self.send(format_args!("cannot read {target}"), request, &Value::Null).await?;
        answer.map(parse).transpose()
    }

    /// The metadata of the Secrets that match `selector`.
    pub async fn secrets(&self, selector: &str) -> Result<Vec<Live>, String> {
        let parameters = ListParams::default().labels(selector);
        let request = || Cluster::requests(&self.secret).list_metadata(&parameters);
        let answer = self.send("cannot list Secrets", request, &Value::Null).await?;
        let list: Value = serde_json::from_str(&answer.unwrap_or_default()).unwrap_or_default();
        let items = list["items"].as_array().into_iter().flatten();
        Ok(items.filter_map(|item| Live::from_value(item).ok()).collect())
    }

    /// Returns false if the object exists already.
    pub async fn create(&self, object: &DesiredObject) -> Result<bool, String> {
        let target = object.target();
        let request =
            || Cluster::requests(target).create(&PostParams::default(), object.json().into());
        Ok(self
            .send(format_args!("cannot create {target}"), request, &object.value())
            .await?
            .is_some())
    }

    /// Sends a merge patch. Returns false if the object is gone, or a precondition does not hold.
    pub async fn patch(&self, target: &ObjectRef, patch: Value) -> Result<bool, String> {
        let request = || {
            Cluster::requests(target).patch(
                target.key.name(),
                &PatchParams::default(),
                &Patch::Merge(&patch),
            )
        };
        Ok(self.send(format_args!("cannot write {target}"), request, &patch).await?.is_some())
    }

    /// `None` stands for 404 and 409. The error quotes nothing of `body`.
    fn send(
        &self,
        what: impl Display,
        request: impl Fn() -> Result<Request<Vec<u8>>, kube::core::request::Error>,
        body: &Value,
    ) -> impl Future<Output = Result<Option<String>, String>> {
        let (what, began, mut retry) = (what.to_string(), Instant::now(), Retry::quick());
        async move {
            loop {
                match self.cluster.send(request()).await {
                    Ok(answer) => return Ok(Some(answer)),
                    Err(Failure { fault: Fault::Status(404 | 409), .. }) => return Ok(None),
                    Err(failure) if failure.is_transient() && began.elapsed() < PATIENCE => {
                        tokio::time::sleep(retry.next_delay()).await;
                    }
                    Err(failure) => {
                        let message = redact(&failure.message, &Rules::DEFAULT, &[body]);
                        return Err(Failure { message, ..failure }.context(what).to_string());
                    }
                }
            }
        }
    }
}

fn parse(answer: String) -> Result<Live, String> {
    RawValue::from_string(answer)
        .and_then(Live::parse)
        .map_err(|_| "the answer is not readable".into())
}

fn report_patch(report: &RunReport) -> Value {
    json!({"data": {REPORT_KEY: BASE64_STANDARD.encode(json!(report).to_string())}})
}
