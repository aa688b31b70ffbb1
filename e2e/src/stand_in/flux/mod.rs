//! The stand-in for Flux.

mod helm;
mod helm_release;
mod kustomization;
mod source;

use self::helm::{Helm, HelmAction};
use crate::ControlPlane;
use anyhow::Result;
use serde_json::Value;
use std::sync::{Arc, OnceLock};
use tokio::task::JoinSet;

use super::follow::{Affected, Change, Loops};
use super::steering::{ALL, Steering};
use super::{Catalog, is_deleted};
use crate::Cluster;
use crate::cluster::text;
use crate::kinds::{
    GIT_REPOSITORY, HELM_CHART, HELM_RELEASE, HELM_REPOSITORY, KUSTOMIZATION, NAMESPACE,
    OCI_REPOSITORY,
};

const FINALIZER: &str = "finalizers.fluxcd.io";
const TOLD_TO_FAIL: &str = "failed by the Flux stand-in";

/// Takes sources, HelmCharts, HelmReleases and Kustomizations through their statuses.
///
/// An object is given as `name`, `namespace/name`, or `*` for all.
pub struct Flux {
    script: Script,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Script {
    releases: Steering<Behaviour>,
    unpullable: Steering<bool>,
    queued_sources: Steering<bool>,
    finalized: Steering<bool>,
    stuck: Steering<bool>,
    /// For each source, a map from its tags to artifacts.
    artifacts: Steering<Value>,
    helm: Arc<OnceLock<Arc<Helm>>>,
    loops: Loops,
}

/// What a test has asked for a release.
#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Normal,
    Failing,
    Blocked,
    Queued,
}

impl Flux {
    pub(crate) fn start(cluster: &Cluster, catalog: &Catalog) -> Self {
        let loops = Loops::new(cluster.as_manager("flux-stand-in"), catalog);
        let [unpullable, queued_sources, finalized, stuck] =
            [(); 4].map(|()| Steering::new(&loops.nudges));
        let (releases, artifacts) = (Steering::new(&loops.nudges), Steering::new(&loops.nudges));
        let script = Script {
            releases,
            unpullable,
            queued_sources,
            finalized,
            stuck,
            artifacts,
            helm: Arc::default(),
            loops,
        };

        type Step = fn(&Script, &Value, bool) -> Option<Change>;
        // A source, its release and the release's HelmChart are found by their names.
        let its_chart: Affected = |source| vec![helm_release::chart_key(source)];
        let its_release: Affected = |chart| {
            let (namespace, name) =
                (text(chart, "/metadata/namespace"), text(chart, "/metadata/name"));
            vec![format!("{namespace}/{}", name.trim_start_matches(&format!("{namespace}-")))]
        };
        let nothing: Affected = |_| Vec::new();
        let steps: [(_, _, Step); 7] = [
            (NAMESPACE, nothing, |_, _, _| None),
            (OCI_REPOSITORY, nothing, source::step),
            (HELM_REPOSITORY, its_chart, source::step),
            (GIT_REPOSITORY, its_chart, source::step),
            (HELM_CHART, its_release, source::chart_step),
            (HELM_RELEASE, nothing, helm_release::step),
            (KUSTOMIZATION, nothing, kustomization::step),
        ];
        let mut tasks = JoinSet::new();
        for (kind, affected, step) in steps {
            let (loops, script) = (script.loops.clone(), script.clone());
            tasks.spawn(
                loops.follow(kind, affected, move |it, has_rested| step(&script, it, has_rested)),
            );
        }
        Self { script, _tasks: tasks }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.script.loops.catalog
    }

    /// From now on the real `helm` installs the charts that are [published](crate::Controllers::publish).
    pub async fn run_helm(&self, plane: &ControlPlane) -> Result<()> {
        let helm = Helm::new(plane, &self.script.loops.nudges).await?;
        self.script.helm.get_or_init(|| helm.into());
        Ok(())
    }

    /// Each uninstall so far, also by Argo CD, as the target namespace and the release's name.
    pub fn uninstalled(&self) -> Vec<String> {
        self.catalog().uninstalled()
    }

    /// Makes every install and upgrade of a release fail. One that is Ready is upgraded for that.
    pub fn fail(&self, release: &str) {
        self.script.releases.set(release, Behaviour::Failing);
    }

    /// Makes every pull of a source fail. It keeps the artifact that it has.
    pub fn fail_source(&self, source: &str) {
        self.script.unpullable.set(source, true);
    }

    /// Gives a source artifacts of [`Artifacts`](crate::Artifacts), as a map from the tags that it may ask
    /// for. The empty tag is for a source that asks for none.
    pub fn serve(&self, source: &str, by_tag: Value) {
        self.script.artifacts.set(source, by_tag);
    }

    /// Makes a release report that one of its dependencies is not Ready.
    pub fn block(&self, release: &str) {
        self.script.releases.set(release, Behaviour::Blocked);
    }

    /// Leaves a release's status as it is, as when all of Flux's workers are busy.
    pub fn queue(&self, release: &str) {
        self.script.releases.set(release, Behaviour::Queued);
    }

    /// The same for a source.
    pub fn queue_source(&self, source: &str) {
        self.script.queued_sources.set(source, true);
    }

    /// Puts Flux's finalizer on every release.
    pub fn use_finalizer(&self) {
        self.script.finalized.set(ALL, true);
    }

    /// Puts the finalizer on a release, and leaves it there when the release is deleted.
    pub fn hold_uninstall(&self, release: &str) {
        self.script.stuck.set(release, true);
        self.script.finalized.set(release, true);
    }

    /// Undoes all of the above but the finalizer. A release that has run out of retries gets new
    /// ones, as with `flux reconcile --reset`.
    pub fn release(&self, release: &str) {
        self.script.releases.set(release, Behaviour::Normal);
        self.script.unpullable.set(release, false);
        self.script.queued_sources.set(release, false);
        self.script.stuck.set(release, false);
    }
}

impl Script {
    fn behaviour(&self, release: &Value) -> Behaviour {
        self.releases.get(release).unwrap_or(Behaviour::Normal)
    }

    /// What is alike for both kinds of release. `reconcile` runs if there is nothing else to do.
    fn manage(
        &self,
        release: &Value,
        reconcile: impl FnOnce() -> Option<Change>,
    ) -> Option<Change> {
        let on = |setting: &Steering<bool>| setting.get(release).unwrap_or(false);
        let is_suspended = release["spec"]["suspend"] == true;
        let helm = self.helm.get().filter(|_| release["kind"] == HELM_RELEASE.kind);
        if helm.is_some_and(|helm| helm.is_at_work_on(release)) {
            return None;
        }
        if is_deleted(release) {
            if on(&self.stuck) {
                return None;
            }
            let status = &release["status"];
            let has_run =
                status["history"][0].is_object() || status["lastAppliedRevision"].is_string();
            if !is_suspended && has_run {
                if let Some(helm) = helm {
                    helm.outcome(
                        release,
                        format!("the end of {}", release["metadata"]["uid"]),
                        HelmAction::Uninstall,
                    )?;
                }
                self.loops.catalog.uninstall(release);
            }
            return Change::finalizer(release, FINALIZER, false);
        }
        let finalizer = Change::finalizer(release, FINALIZER, true).filter(|_| on(&self.finalized));
        if finalizer.is_some() || is_suspended || self.behaviour(release) == Behaviour::Queued {
            return finalizer;
        }
        reconcile()
    }

    /// Why applying this revision fails, if it does.
    fn failure(&self, release: &Value, revision: &str) -> Option<String> {
        let is_told = self.behaviour(release) == Behaviour::Failing;
        let also_in = release["spec"]["values"]["alsoIn"].as_str();
        let missing =
            also_in.filter(|it| self.loops.get(NAMESPACE.kind, &format!("/{it}")).is_none());
        let missing = missing.map(|namespace| format!("namespaces \"{namespace}\" not found"));
        self.loops
            .catalog
            .refusal(release, revision)
            .or(missing)
            .or(is_told.then(|| TOLD_TO_FAIL.into()))
    }

    /// The object that a `sourceRef`, a `chartRef` or an entry of `dependsOn` names.
    fn referenced(&self, from: &Value, kind: &str, reference: &Value) -> Option<Arc<Value>> {
        let namespace =
            reference["namespace"].as_str().unwrap_or(text(from, "/metadata/namespace"));
        self.loops.get(kind, &format!("{namespace}/{}", text(reference, "/name")))
    }
}
