//! The write requests themselves. Each request asks the fence, is counted, and has a precondition.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::WRITE_CONCURRENCY;
use super::delta::Delta;
use crate::base::yaml;
use crate::object::{DesiredObject, Kind, Live, ObjectRef, test_operation};
use crate::runtime::cluster::{Cluster, Failure, Fault, Fence};
use crate::runtime::metrics;

type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(super) struct Writer {
    pub manager: String,
    /// Takes the place of `create`, `update` and `delete` in the metrics.
    pub verb: Option<&'static str>,
    /// The only namespace that the writer may write to, if the writer is confined.
    pub namespace: Option<String>,
    fence: Fence,
    /// Writes in a row that got no answer, in this pass.
    unanswered: AtomicUsize,
    pass_began: Instant,
}

impl Writer {
    pub fn new(manager: String, fence: Fence) -> Self {
        Self {
            manager,
            verb: None,
            namespace: None,
            fence,
            unanswered: AtomicUsize::new(0),
            pass_began: Instant::now(),
        }
    }

    pub fn begin_pass(&mut self) {
        self.pass_began = Instant::now();
        self.unanswered.store(0, Relaxed);
    }

    pub async fn send(
        &self,
        cluster: &Cluster,
        kind: Kind,
        verb: &'static str,
        request: Request,
    ) -> Result<String, Failure> {
        let deposed = || Failure::new(Fault::NoAnswer, "this replica is no longer the leader");
        if !self.fence.is_open() {
            return Err(deposed());
        }
        if let Some((own, Ok(request))) = self.namespace.as_ref().zip(Some(&request)) {
            let path = request.uri().path().split_once("/namespaces/").map(|(_, rest)| rest);
            if path.and_then(|rest| rest.split_once('/')).is_none_or(|(ns, _)| ns != own) {
                return Err(Failure::outside(own));
            }
        }
        if cluster.has_had_outage_since(self.pass_began) {
            return Err(Failure::new(
                Fault::NotSynced,
                "the connection to the API server was lost, and the cluster must be read again",
            ));
        }
        // Waiting out the deadline for each of a thousand objects would hold the pass for minutes.
        if verb != "status" && self.unanswered.load(Relaxed) >= WRITE_CONCURRENCY {
            return Err(Failure::new(Fault::NoAnswer, "the API server does not answer"));
        }
        metrics::count_writes(kind, self.verb.filter(|_| verb != "status").unwrap_or(verb), 1);
        // Closing its connection cancels a write, so that it does not land under the next leader.
        let answer = tokio::select! {
            biased;
            () = self.fence.until_closed() => Err(deposed()),
            answer = cluster.send(request) => answer,
        };
        match &answer {
            Err(Failure { fault: Fault::NoAnswer, .. }) => {
                self.unanswered.fetch_add(1, Relaxed);
            }
            _ => self.unanswered.store(0, Relaxed),
        }
        answer
    }

    /// A server-side apply to `live`. With `None`, the apply can only create an object.
    pub async fn apply(
        &self,
        cluster: &Cluster,
        target: &ObjectRef,
        mut body: Value,
        live: Option<&Live>,
    ) -> Result<Arc<Live>, Failure> {
        match live {
            Some(live) => body["metadata"]["uid"] = live.uid.as_str().into(),
            // Creation ignores the version, and no existing object has this version.
            None => body["metadata"]["resourceVersion"] = "1".into(),
        }
        let parameters = PatchParams::apply(&self.manager).force();
        let request =
            Cluster::requests(target).patch(target.key.name(), &parameters, &Patch::Apply(()));
        let body = yaml::to_flow_bytes(&body).map_err(kube::Error::SerdeError)?;
        let request = request.map(|request| request.map(|_| body));
        let verb = if live.is_some() { "update" } else { "create" };
        cluster.remember(target.kind, self.send(cluster, target.kind, verb, request).await?)
    }

    /// A JSON patch that ends the differences, if the spec has not changed since the comparison.
    /// Testing the resourceVersion would fail whenever a controller writes its status.
    pub async fn patch(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        delta @ Delta { rules, current, .. }: &Delta,
    ) -> Result<Arc<Live>, Failure> {
        let same_spec = match live.generation {
            _ if rules.status_moves_generation => test_operation("/spec", current["spec"].clone()),
            0 => test_operation("/metadata/resourceVersion", live.version.to_string()),
            generation => test_operation("/metadata/generation", generation),
        };
        let operations =
            std::iter::once(same_spec).chain(delta.operations().map_err(kube::Error::SerdeError)?);
        self.json_patch(cluster, kind, live, None, operations.collect()).await
    }

    pub async fn json_patch(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        subresource: Option<&'static str>,
        mut operations: Vec<Value>,
    ) -> Result<Arc<Live>, Failure> {
        operations.insert(0, test_operation("/metadata/uid", live.uid.as_str()));
        let patch = Patch::<()>::Json(
            serde_json::from_value(operations.into()).map_err(kube::Error::SerdeError)?,
        );
        let parameters =
            PatchParams { field_manager: Some(self.manager.clone()), ..Default::default() };
        let (requests, name) = (Cluster::requests(&kind.at(&live.key)), live.key.name());
        let request = match subresource {
            // Validation is not strict: an older CRD lacks some of our status fields.
            Some(subresource) => requests.patch_subresource(
                subresource,
                name,
                &parameters.validation_ignore(),
                &patch,
            ),
            None => requests.patch(name, &parameters.validation_strict(), &patch),
        };
        cluster.remember(
            kind,
            self.send(cluster, kind, subresource.unwrap_or("update"), request).await?,
        )
    }

    pub async fn annotate(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        key: &str,
        value: &str,
    ) -> Result<Arc<Live>, Failure> {
        let patch =
            Patch::Merge(json!({"metadata": {"uid": live.uid, "annotations": {key: value}}}));
        let parameters =
            PatchParams { field_manager: Some(self.manager.clone()), ..Default::default() };
        let requests = Cluster::requests(&kind.at(&live.key));
        let request = requests.patch(live.key.name(), &parameters, &patch);
        cluster.remember(kind, self.send(cluster, kind, "update", request).await?)
    }

    pub async fn create(
        &self,
        cluster: &Cluster,
        object: &DesiredObject,
    ) -> Result<Arc<Live>, Failure> {
        let target = object.target();
        let parameters =
            PostParams { field_manager: Some(self.manager.clone()), ..Default::default() };
        let request = Cluster::requests(target).create(&parameters, object.json().into());
        cluster.remember(target.kind, self.send(cluster, target.kind, "create", request).await?)
    }

    /// Returns whether the object is gone; if not, a finalizer holds it.
    pub async fn delete(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
    ) -> Result<bool, Failure> {
        let preconditions = Preconditions { uid: Some(live.uid.clone()), resource_version: None };
        // Unlike other kinds, a Job leaves its Pods running by default.
        let parameters =
            if kind == Kind::JOB { DeleteParams::background() } else { DeleteParams::default() };
        let parameters = parameters.preconditions(preconditions);
        let request = Cluster::requests(&kind.at(&live.key)).delete(live.key.name(), &parameters);
        let held = match self.send(cluster, kind, "delete", request).await {
            // The answer is the object if a finalizer holds it, and else the object or a Status.
            Ok(answer) => {
                let head = RawValue::from_string(answer.clone()).and_then(Live::parse);
                head.map_err(kube::Error::SerdeError)?.deleting.then_some(answer)
            }
            // A conflict means that the name has another UID now.
            Err(Failure { fault: Fault::Status(404 | 409), .. }) => None,
            Err(failure) => return Err(failure),
        };
        let is_gone = held.is_none();
        match held {
            Some(answer) => {
                cluster.remember(kind, answer)?;
            }
            None => cluster.remember_gone(kind, live),
        }
        Ok(is_gone)
    }
}
