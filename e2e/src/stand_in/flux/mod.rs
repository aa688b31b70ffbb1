//! The stand-in for Flux.

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::follow::follow;
use super::steering::{ALL, Steering, nudges};
use super::{Change, is_deleted, ready_condition};
use crate::Cluster;
use crate::kinds::{GIT_REPOSITORY, HELM_RELEASE, HELM_REPOSITORY, KUSTOMIZATION, OCI_REPOSITORY};

const FINALIZER: &str = "finalizers.fluxcd.io";

/// Makes sources and releases Ready at their generation, unless they are suspended.
///
/// A release is given as `name`, `namespace/name`, or `*` for all.
pub struct Flux {
    script: Script,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Script {
    /// Why a release is not Ready.
    failing: Steering<Option<&'static str>>,
    unpullable: Steering<bool>,
    finalized: Steering<bool>,
    stuck: Steering<bool>,
}

impl Flux {
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let (cluster, nudges) = (cluster.as_manager("flux-stand-in"), nudges());
        let [unpullable, finalized, stuck] = [(); 3].map(|()| Steering::new(&nudges));
        let script = Script { failing: Steering::new(&nudges), unpullable, finalized, stuck };
        let mut tasks = JoinSet::new();
        for kind in [OCI_REPOSITORY, HELM_REPOSITORY, GIT_REPOSITORY] {
            let unpullable = script.unpullable.clone();
            let run = move |it: &Value| report(it, unpullable.get(it).map(|_| "PullFailed"));
            tasks.spawn(follow(cluster.clone(), kind, nudges.subscribe(), run));
        }
        for kind in [HELM_RELEASE, KUSTOMIZATION] {
            let script = script.clone();
            tasks
                .spawn(follow(cluster.clone(), kind, nudges.subscribe(), move |it| script.run(it)));
        }
        Self { script, _tasks: tasks }
    }

    /// Keeps a release from being Ready.
    pub fn fail(&self, release: &str) {
        self.script.failing.set(release, Some("InstallFailed"));
    }

    /// Keeps a source from being Ready. Its release stays as it is.
    pub fn fail_source(&self, source: &str) {
        self.script.unpullable.set(source, true);
    }

    /// Makes a release report that one of its dependencies is not Ready.
    pub fn block(&self, release: &str) {
        self.script.failing.set(release, Some("DependencyNotReady"));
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

    /// Undoes [`Self::fail`], [`Self::block`] and [`Self::hold_uninstall`].
    pub fn release(&self, release: &str) {
        self.script.failing.set(release, None);
        self.script.stuck.set(release, false);
    }
}

impl Script {
    fn run(&self, release: &Value) -> Option<Change> {
        let on = |setting: &Steering<bool>| setting.get(release).unwrap_or(false);
        if is_deleted(release) {
            return Change::finalizer(release, FINALIZER, false).filter(|_| !on(&self.stuck));
        }
        let finalizer = Change::finalizer(release, FINALIZER, true).filter(|_| on(&self.finalized));
        finalizer.or_else(|| report(release, self.failing.get(release).flatten()))
    }
}

fn report(object: &Value, failure: Option<&str>) -> Option<Change> {
    if object["spec"]["suspend"] == true {
        return None;
    }
    let generation = &object["metadata"]["generation"];
    let mut condition = match failure {
        None => ready_condition(true, "Succeeded", "set by the Flux stand-in"),
        Some(reason) => ready_condition(false, reason, "failed by the Flux stand-in"),
    };
    condition["observedGeneration"] = generation.clone();
    Change::status(object, json!({"observedGeneration": generation, "conditions": [condition]}))
}
