//! The stand-in for Argo CD.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::follow::{Change, Loops};
use super::status::{Status, now};
use super::steering::{ALL, Steering};
use super::{Catalog, is_deleted};
use crate::cluster::{items, text};
use crate::kinds::{APP_PROJECT, APPLICATION};
use crate::{Cluster, parse_yaml};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const NAMESPACE: &str = "argocd";
const RETRY_LIMIT: i64 = 5;
/// Argo CD doubles its wait each time. After this many retries it outlasts any test.
const PROMPT_RETRIES: i64 = 2;
const BETWEEN_TRIES: Duration = Duration::from_millis(400);

/// Compares and syncs Applications as far as their project allows, and lets deleted ones go.
///
/// An Application is given as `name`, `namespace/name`, or `*` for all.
pub struct ArgoCd {
    script: Script,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Script {
    behaviour: Steering<Behaviour>,
    skips_backoff: Steering<bool>,
    loops: Loops,
}

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Normal,
    Degraded,
    Ignored,
}

impl ArgoCd {
    pub(crate) fn start(cluster: &Cluster, catalog: &Catalog) -> Self {
        let loops = Loops::new(cluster.as_manager("argocd-stand-in"), catalog);
        let (behaviour, skips_backoff) =
            (Steering::new(&loops.nudges), Steering::new(&loops.nudges));
        let script = Script { behaviour, skips_backoff, loops: loops.clone() };
        let (shared, mut tasks) = (script.clone(), JoinSet::new());
        tasks.spawn(loops.clone().follow(APP_PROJECT, |_| vec![ALL.into()], |_, _| None));
        tasks.spawn(loops.follow(
            APPLICATION,
            |_| Vec::new(),
            move |it, has_rested| shared.run(it, has_rested),
        ));
        Self { script, _tasks: tasks }
    }

    /// Makes an Application Degraded.
    pub fn fail(&self, application: &str) {
        self.script.behaviour.set(application, Behaviour::Degraded);
    }

    /// Does not look at an Application, as outside `--application-namespaces`.
    pub fn ignore(&self, application: &str) {
        self.script.behaviour.set(application, Behaviour::Ignored);
    }

    /// Undoes [`Self::fail`] and [`Self::ignore`].
    pub fn release(&self, application: &str) {
        self.script.behaviour.set(application, Behaviour::Normal);
    }

    pub(crate) fn skip_backoff(&self) {
        self.script.skips_backoff.set(ALL, true);
    }
}

impl Script {
    fn run(&self, application: &Value, has_rested: bool) -> Option<Change> {
        if self.behaviour.get(application) == Some(Behaviour::Ignored) {
            return None;
        }
        let mut status = Status::of(application);
        if !self.is_allowed(application) {
            let message = "the project does not exist, or does not permit this Application";
            status["conditions"] = json!([{"type": "InvalidSpecError", "message": message}]);
            status["sync"]["status"] = "Unknown".into();
            status["health"]["status"] = "Unknown".into();
            return status.write();
        }
        if is_deleted(application) {
            self.loops.catalog.uninstall(application);
            return Change::finalizer(application, FINALIZER, false);
        }

        // Starting a sync stores the Application again, without its empty strings.
        let mut ignored = items(application, "/spec/ignoreDifferences").iter().enumerate();
        if let Some((index, _)) = ignored.find(|(_, entry)| entry["group"] == "") {
            return Some(Change::Remove(format!("/spec/ignoreDifferences/{index}/group")));
        }

        // A sync that someone asks for is taken from `operation`.
        let request = &application["operation"];
        if request.is_object() && status["operationState"].is_null() {
            status["operationState"] =
                json!({"phase": "Running", "startedAt": now(), "operation": request});
            return status.write();
        }

        if request.is_object()
            && matches!(text(&status, "/operationState/phase"), "Succeeded" | "Failed")
        {
            return Some(Change::Remove("/operation".into()));
        }
        if application["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_string() {
            return Some(Change::Remove(
                "/metadata/annotations/argocd.argoproj.io~1refresh".into(),
            ));
        }

        let operation = &mut status["operationState"];
        let mut rest = None;
        match (text(operation, "/phase"), operation["finishedAt"].is_string()) {
            ("Terminating", _) => finish(operation, "Failed", "Operation terminated"),
            ("Running", false) => self.try_sync(application, operation),
            ("Running", true) => {
                let retries = operation["retryCount"].as_i64().unwrap_or_default();
                let is_soon =
                    retries < PROMPT_RETRIES || self.skips_backoff.get(application).is_some();
                if has_rested {
                    operation["message"] = format!("Retrying operation. Attempt #{retries}").into();
                    operation.as_object_mut()?.remove("finishedAt");
                } else if is_soon {
                    rest = Some(Change::Rest(BETWEEN_TRIES));
                }
            }
            _ => {}
        }
        self.compare(application, &mut status);
        status.write().or(rest)
    }

    /// One that names no project is in the default one, which allows everything.
    fn is_allowed(&self, application: &Value) -> bool {
        let Some(name) = application["spec"]["project"].as_str() else { return true };
        let project = self.loops.get(APP_PROJECT.kind, &format!("{NAMESPACE}/{name}"));
        project.is_some_and(|project| {
            items(&project, "/spec/sourceNamespaces")
                .contains(&application["metadata"]["namespace"])
                && items(&project, "/spec/destinations")
                    .contains(&application["spec"]["destination"])
        })
    }

    /// A sync keeps the source that it began with.
    fn try_sync(&self, application: &Value, operation: &mut Value) {
        let source = operation["operation"]["sync"]["source"].clone();
        let revision = text(&source, "/targetRevision").to_owned();
        let retries = operation["retryCount"].as_i64().unwrap_or_default();
        let options = items(operation, "/operation/sync/syncOptions");
        let shared = (self.loops.catalog.shared_resource(application))
            .filter(|_| options.contains(&"FailOnSharedResource=true".into()))
            .map(|warning| format!("Shared resource found: {warning}"));
        match shared.or_else(|| self.loops.catalog.refusal(application, &revision)) {
            Some(cause) if retries == RETRY_LIMIT => finish(operation, "Failed", &cause),
            Some(cause) => {
                operation["retryCount"] = (retries + 1).into();
                finish(operation, "Running", &cause);
            }
            None => {
                let values =
                    parse_yaml(text(&source, "/helm/values")).ok().and_then(|mut it| it.pop());
                self.loops.catalog.install(
                    application,
                    &revision,
                    &values.unwrap_or_default(),
                    source,
                );
                self.loops.catalog.track(application);
                finish(operation, "Succeeded", "successfully synced");
            }
        }
    }

    /// Sets the sync status and the health, and starts a sync if one is due.
    fn compare(&self, application: &Value, status: &mut Status<'_>) {
        let (spec, installed) =
            (&application["spec"], self.loops.catalog.installed_from(application));
        let shared = self.loops.catalog.shared_resource(application);
        let is_synced = installed.as_ref() == Some(&spec["source"]) && shared.is_none();
        let health = match installed {
            None => "Missing",
            Some(_) if self.behaviour.get(application) == Some(Behaviour::Degraded) => "Degraded",
            Some(_) => "Healthy",
        };
        status["sync"] = json!({
            "status": if is_synced { "Synced" } else { "OutOfSync" },
            "comparedTo": {"source": spec["source"], "destination": spec["destination"]},
        });
        status["health"] = json!({"status": health});
        status["resources"] = json!([{
            "version": "v1", "kind": "ConfigMap", "name": application["metadata"]["name"],
            "namespace": spec["destination"]["namespace"], "status": status["sync"]["status"],
        }]);
        status["controllerNamespace"] = NAMESPACE.into();
        let warning = |message| json!({"type": "SharedResourceWarning", "message": message});
        let mut conditions = Vec::from_iter(shared.map(warning));

        let operation = status["operationState"].clone();
        let is_held = spec["syncPolicy"]["automated"]["enabled"] == false;
        if is_synced || is_held || operation["phase"] == "Running" {
            if operation.is_null() {
                status.remove(&["operationState"]);
            }
        } else if operation["phase"] == "Failed"
            && operation["operation"]["sync"]["source"] == spec["source"]
        {
            let message = format!("Failed last sync attempt: {}", text(&operation, "/message"));
            conditions.push(json!({"type": "SyncError", "message": message}));
        } else {
            let mut sync = json!({"source": spec["source"]});
            if let Some(options) = spec.pointer("/syncPolicy/syncOptions") {
                sync["syncOptions"] = options.clone();
            }
            let request = json!({"sync": sync, "initiatedBy": {"automated": true}});
            status["operationState"] =
                json!({"phase": "Running", "startedAt": now(), "operation": request});
        }
        status.remove(&["conditions"]);
        if !conditions.is_empty() {
            status["conditions"] = conditions.into();
        }
    }
}

fn finish(operation: &mut Value, phase: &str, message: &str) {
    operation["phase"] = phase.into();
    operation["message"] = message.into();
    operation["finishedAt"] = now();
}
