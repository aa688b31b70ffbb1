//! Letting OCM resolve what the files ask for, before the files are applied.
//!
//! Only OCM's controller has the platform's logins and keys, and only its answers give the id that the operator will
//! compute. So the trial makes copies of the Component and of the Resources, which set no versions, and deletes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams};
use platform_mesh_subroutines::base::Digest;
use platform_mesh_subroutines::model::CLI_MANAGER;
use platform_mesh_subroutines::model::ocm::{platform_version, refuses_downgrade};
use platform_mesh_subroutines::model::profile::Blueprint;
use platform_mesh_subroutines::model::render::resources_to_resolve;
use platform_mesh_subroutines::object::{Key, Kind, Live};
use serde_json::{Value, json};

use super::cluster::Api;
use super::input::{Document, Files};
use super::show::remark;
use crate::manifests::in_time;

const TRIAL_LABEL: &str = "core.platform-mesh.io/trial";
/// The fields of a Component that decide what it resolves to.
const ASKING_FIELDS: [&str; 5] = ["component", "semver", "semverFilter", "repositoryRef", "verify"];
/// OCM's reasons for an object that is not Ready yet.
const WAITING_REASONS: [&str; 2] = ["ResolutionInProgress", "ResourceIsNotAvailable"];
const BETWEEN_READS: Duration = Duration::from_millis(200);
/// OCM retries a failure, so a failure counts only after this long without any news.
const FAILURES_ARE_FINAL_AFTER: Duration = Duration::from_secs(3);
const GIVES_UP_AFTER: Duration = Duration::from_secs(60);
/// A command that was killed has left its copies, and a later trial deletes them.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_mins(30);
const WRITES_AT_ONCE: usize = 16;

/// What OCM would say after the files are applied, under the objects' own names.
#[derive(Default)]
pub(super) struct TrialAnswers {
    pub components: Vec<Arc<Live>>,
    pub resources: Vec<Arc<Live>>,
}

/// Resolves the Resources of each Component that the files change, and the new Resources of the files' other
/// Components. `live` are the Resources on the cluster.
pub(super) async fn resolve(
    cluster: &Api,
    files: &Files,
    blueprint: &Blueprint,
    live: &[Arc<Live>],
) -> Result<TrialAnswers> {
    let mut by_component = BTreeMap::<Key, Vec<(Value, bool)>>::new();
    for (resource, exists) in resources_to_resolve(blueprint, live) {
        let text = |pointer| resource.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let component = Key::new(text("/metadata/namespace"), text("/spec/componentRef/name"));
        by_component.entry(component).or_default().push((resource, exists));
    }
    let mut answers = TrialAnswers::default();
    let unused = files
        .of_kind(Kind::OCM_COMPONENT)
        .map(Document::key)
        .filter(|key| !by_component.contains_key(key));
    for key in unused
        .filter(|_| by_component.keys().any(|used| files.find(Kind::OCM_COMPONENT, used).is_none()))
    {
        remark(&format!("warning: the platform takes no version from Component {key}"));
    }
    for (key, mut resources) in by_component {
        let in_files = files.find(Kind::OCM_COMPONENT, &key).map(|document| &document.value);
        if in_files.is_none() && files.of_kind(Kind::OCM_REPOSITORY).next().is_none() {
            continue;
        }
        let current = cluster.get(Kind::OCM_COMPONENT, &key).await;
        let current = current
            .with_context(|| format!("cannot tell whether the files change Component {key}"))?
            .map(|it| it.value);
        let Some(asked) = in_files.or(current.as_ref()) else { continue };
        let has_repository = check_repository(cluster, files, asked, &key).await?;
        let differs = |current: &Value| {
            ASKING_FIELDS.iter().any(|field| current["spec"][field] != asked["spec"][field])
        };
        let is_changed = current.as_ref().is_some_and(differs);
        resources.retain(|(_, exists)| is_changed || current.is_none() || !exists);
        if resources.is_empty() || !(has_repository || is_changed) {
            continue;
        }
        let tried = OcmTrial::new(cluster, &key).run(asked, resources).await;
        let tried = tried.and_then(|(component, resources)| {
            match current.as_ref().and_then(|it| refuses_downgrade(asked, it, &component)) {
                Some(why) => bail!(why),
                None => Ok((component, resources)),
            }
        });
        match tried {
            Ok((component, resources)) => {
                answers.components.push(component);
                answers.resources.extend(resources);
            }
            Err(error) if is_changed => {
                return Err(
                    error.context(format!("cannot resolve Component {key} as the files have it"))
                );
            }
            // The plan then says which components wait for OCM.
            Err(error) => remark(&format!(
                "warning: cannot resolve the new Resources of Component {key}: {error:#}"
            )),
        }
    }
    Ok(answers)
}

/// Whether the Component's Repository exists. A copy of a Repository from the files would send the platform's logins
/// to whichever registry a pull request names.
async fn check_repository(
    cluster: &Api,
    files: &Files,
    component: &Value,
    key: &Key,
) -> Result<bool> {
    let repository = Key::new(
        key.namespace(),
        component["spec"]["repositoryRef"]["name"].as_str().unwrap_or_default(),
    );
    let Some(asked) = files.find(Kind::OCM_REPOSITORY, &repository) else { return Ok(true) };
    let Some(current) = cluster.get(Kind::OCM_REPOSITORY, &repository).await? else {
        return Ok(false);
    };
    let is_same = current.value["spec"]["repositorySpec"] == asked.value["spec"]["repositorySpec"];
    ensure!(
        is_same,
        "cannot resolve Component {key}, because the files also change Repository {repository}; apply that change first"
    );
    Ok(true)
}

struct OcmTrial<'a> {
    cluster: &'a Api,
    component: &'a Key,
    /// The name of the Component's copy, and the value of each copy's label.
    name: String,
}

impl<'a> OcmTrial<'a> {
    fn new(cluster: &'a Api, component: &'a Key) -> Self {
        let name = format!(
            "trial-{}",
            Digest::of(format!("{} {}", Timestamp::now(), std::process::id())).short()
        );
        Self { cluster, component, name }
    }

    fn api(&self, kind: Kind) -> kube::Api<DynamicObject> {
        kube::Api::namespaced_with(
            self.cluster.runtime.client(),
            self.component.namespace(),
            &kind.api_resource(),
        )
    }

    /// Each of the `resources` comes with whether the cluster has it as it is.
    async fn run(
        &self,
        component: &Value,
        resources: Vec<(Value, bool)>,
    ) -> Result<(Arc<Live>, Vec<Arc<Live>>)> {
        let answers = super::unless_interrupted(Box::pin(self.ask(component, &resources))).await;
        if let Err(error) = self.clean_up().await
            && answers.is_ok()
        {
            remark(&format!(
                "warning: the objects with the label {TRIAL_LABEL}={} were not deleted: {error}",
                self.name
            ));
        }
        let mut copies = answers?;
        let mut answered = |mut object: Value, copy: &str, exists: bool| {
            let mut copy = copies
                .remove(copy)
                .with_context(|| format!("someone has deleted the copy {copy}"))?;
            if !exists {
                // The API server and OCM add defaults, and drop what is empty.
                copy["spec"]["componentRef"] = object["spec"]["componentRef"].take();
                object["spec"] = copy["spec"].take();
            }
            (object["status"], object["metadata"]["generation"]) =
                (copy["status"].take(), copy["metadata"]["generation"].take());
            anyhow::Ok(Arc::new(Live::from_value(&object)?))
        };
        let component = answered(component.clone(), &self.name, true)?;
        let resources = resources
            .into_iter()
            .enumerate()
            .map(|(index, (it, exists))| answered(it, &self.name_of(index), exists));
        Ok((component, resources.collect::<Result<_>>()?))
    }

    fn name_of(&self, resource: usize) -> String {
        format!("{}-{resource}", self.name)
    }

    /// Returns the copies by name, once OCM has answered for each.
    async fn ask(
        &self,
        component: &Value,
        resources: &[(Value, bool)],
    ) -> Result<BTreeMap<String, Value>> {
        ensure!(component["spec"]["suspend"] != true, "the Component is suspended");
        self.create(Kind::OCM_COMPONENT, self.name.clone(), component["spec"].clone()).await?;
        let mut copies = self.answers(Kind::OCM_COMPONENT).await?;
        let copy = copies.get(&self.name).context("someone has deleted the copy")?;
        if let Some(why) = failure_of(copy) {
            bail!("OCM says: {why}");
        }
        let version = platform_version(&Live::from_value(copy)?).unwrap_or_default();
        remark(&format!(
            "OCM is resolving {} Resources of Component {} at version {version}",
            resources.len(),
            self.component
        ));

        let create = |(index, (resource, _)): (usize, &(Value, bool))| {
            let mut spec = resource["spec"].clone();
            spec["componentRef"]["name"] = self.name.as_str().into();
            self.create(Kind::RESOURCE, self.name_of(index), spec)
        };
        stream::iter(resources.iter().enumerate())
            .map(create)
            .buffer_unordered(WRITES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        copies.extend(self.answers(Kind::RESOURCE).await?);
        Ok(copies)
    }

    /// The copy has none of the labels and annotations with which a Resource sets versions.
    async fn create(&self, kind: Kind, name: String, spec: Value) -> Result<()> {
        let metadata = json!({"name": name, "labels": {TRIAL_LABEL: self.name}});
        let copy = serde_json::from_value(
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec}),
        )?;
        let parameters =
            PostParams { field_manager: Some(CLI_MANAGER.into()), ..PostParams::default() };
        match in_time(self.api(kind).create(&parameters, &copy)).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) => {
                Err(anyhow!("a copy of a {kind} cannot be made: {}", status.message))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The copies of this kind by name, once each is Ready or has failed for good.
    async fn answers(&self, kind: Kind) -> Result<BTreeMap<String, Value>> {
        let (own, mut news) = (
            ListParams::default().labels(&format!("{TRIAL_LABEL}={}", self.name)),
            (0, Instant::now()),
        );
        loop {
            let listed = self
                .cluster
                .list(kind, Some(self.component.namespace()), &own)
                .await?
                .unwrap_or_default();
            let copies = BTreeMap::from_iter(
                listed
                    .iter()
                    .filter_map(|it| Some((it.key.name().to_owned(), it.decode::<Value>().ok()?))),
            );
            let ready =
                copies.values().filter(|copy| readiness_of(copy)["status"] == "True").count();
            let answered = ready + copies.values().filter_map(failure_of).count();
            if answered > news.0 {
                news = (answered, Instant::now());
            }
            if ready == copies.len()
                || (answered == copies.len() && news.1.elapsed() > FAILURES_ARE_FINAL_AFTER)
            {
                return Ok(copies);
            }
            let waiting = copies.values().map(readiness_of).find(|ready| ready["status"] != "True");
            let said = waiting
                .and_then(|ready| ready["message"].as_str())
                .unwrap_or("is its controller running?");
            ensure!(
                news.1.elapsed() < GIVES_UP_AFTER,
                "OCM has not answered within {GIVES_UP_AFTER:?}: {said}"
            );
            tokio::time::sleep(BETWEEN_READS).await;
        }
    }

    /// OCM keeps a Component until its Resources are gone.
    async fn clean_up(&self) -> kube::Result<()> {
        let is_over = |copy: &DynamicObject| {
            let is_own = copy.metadata.labels.as_ref().and_then(|labels| labels.get(TRIAL_LABEL))
                == Some(&self.name);
            is_own
                || copy
                    .metadata
                    .creation_timestamp
                    .as_ref()
                    .is_some_and(|made| made.0 + ABANDONED_AFTER < Timestamp::now())
        };
        for api in [Kind::RESOURCE, Kind::OCM_COMPONENT].map(|kind| self.api(kind)) {
            let copies = in_time(api.list(&ListParams::default().labels(TRIAL_LABEL))).await?;
            let names = copies.into_iter().filter(is_over).filter_map(|copy| copy.metadata.name);
            let delete = async |name: String| {
                in_time(api.delete(&name, &DeleteParams::default())).await.map(drop)
            };
            stream::iter(names)
                .map(delete)
                .buffer_unordered(WRITES_AT_ONCE)
                .try_collect::<()>()
                .await?;
        }
        Ok(())
    }
}

fn readiness_of(object: &Value) -> &Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

fn failure_of(object: &Value) -> Option<&str> {
    let ready = readiness_of(object);
    let has_failed = ready["status"] == "False"
        && !WAITING_REASONS.iter().any(|reason| ready["reason"] == *reason);
    has_failed.then(|| ready["message"].as_str().unwrap_or_default())
}
