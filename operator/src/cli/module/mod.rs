//! The subcommands for `module/NAME`, which show what the latest run has left on record.

mod history;
mod plan;
mod state;
mod status;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use platform_mesh_api::{APPROVE_PLAN_ANNOTATION, Module, ModuleStatus, Reason};
use platform_mesh_subroutines::model::module::{ModuleObjects, ModuleRecord};
use platform_mesh_subroutines::object::{Key, Kind, Live};
use serde_json::{Value, json};

pub(super) use self::state::StateCommand;
use super::cluster::{Api, ConnectionFlags};
use super::show::{Page, Tone, print};
use super::{Ending, program};

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const POLL_PERIOD: Duration = Duration::from_millis(250);

/// The name in `module/NAME`, which kubectl prints with the kind's group.
pub(super) fn name_in(word: Option<&str>) -> Option<&str> {
    let (kind, name) = word?.split_once('/')?;
    let kind = kind.split('.').next()?.to_lowercase();
    matches!(kind.as_str(), "module" | "modules").then_some(name)
}

pub(super) struct ChosenModule {
    cluster: Api,
    key: Key,
    module: Module,
    status: ModuleStatus,
}

impl ChosenModule {
    /// Modules are on the cluster with Flux. Without `-n`, searches the context's namespace, and then all.
    pub async fn open(connection: &ConnectionFlags, name: &str) -> Result<Self> {
        let cluster = connection.connect().await?.on_infra();
        let namespace = connection.namespace.as_deref();
        let searched = namespace.map_or_else(|| cluster.default_namespace(), String::from);
        let mut found =
            Vec::from_iter(cluster.get_live(Kind::MODULE, &Key::new(&searched, name)).await?);
        if found.is_empty() && namespace.is_none() {
            found = cluster.all(Kind::MODULE, None).await.unwrap_or_default();
            found.retain(|live| live.key.name() == name);
        }
        match &found[..] {
            [only] => Self::of(cluster, only),
            [] => bail!("there is no Module {name} in the namespace {searched}"),
            _ => bail!("several namespaces have a Module {name}; give one with -n"),
        }
    }

    fn of(cluster: Api, live: &Live) -> Result<Self> {
        let module: Module =
            live.decode().map_err(|why| anyhow!("cannot read {}: {why}", live.key))?;
        Ok(Self {
            cluster,
            key: live.key.clone(),
            status: module.status.clone().unwrap_or_default(),
            module,
        })
    }

    async fn again(&self) -> Result<Self> {
        let live = self.cluster.get_live(Kind::MODULE, &self.key).await?;
        Self::of(
            self.cluster.clone(),
            &*live.with_context(|| format!("Module {} is gone", self.key))?,
        )
    }

    async fn once_observed(self) -> Result<Self> {
        self.cluster.once_observed(Kind::MODULE, &self.key).await?;
        self.again().await
    }

    async fn record(&self) -> Result<ModuleRecord> {
        match self.cluster.get_live(Kind::SECRET, &ModuleObjects(&self.key).record().key).await? {
            Some(secret) => ModuleRecord::read(&secret).map_err(|why| anyhow!(why)),
            None => Ok(ModuleRecord::default()),
        }
    }

    /// The condition of this type, if it describes the current generation.
    fn condition(&self, type_: &str) -> Option<&Condition> {
        let is_current = |entry: &&Condition| {
            entry.type_ == type_ && entry.observed_generation == self.module.metadata.generation
        };
        self.status.conditions.iter().find(is_current)
    }

    fn has_reason(&self, reason: Reason) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.reason == reason.as_str())
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.module.metadata.annotations.as_ref()?.get(key)
    }

    /// Whether someone has asked for what the status does not show yet. An annotation moves no generation.
    fn has_open_request(&self) -> bool {
        let waiting = self.status.plan.as_ref().map(|plan| &plan.id);
        self.annotation(REQUESTED_AT) != self.status.last_handled_reconcile_at.as_ref()
            || (waiting.is_some()
                && waiting == self.annotation(APPROVE_PLAN_ANNOTATION)
                && !self.module.spec.suspend)
    }

    fn command(&self, subcommand: &str) -> String {
        format!("{} {subcommand} module/{} -n {}", program(), self.key.name(), self.key.namespace())
    }

    /// Like `flux reconcile`, annotating changes nothing that git manages.
    async fn annotate(&self, annotations: Value) -> Result<()> {
        let patch =
            json!({"metadata": {"uid": self.module.metadata.uid, "annotations": annotations}});
        self.cluster.patch_object(Kind::MODULE, &self.key, patch).await.map(drop)
    }

    async fn request_run(&self, mut annotations: Value, what_follows: &str) -> Result<Ending> {
        annotations[REQUESTED_AT] = Timestamp::now().to_string().into();
        self.annotate(annotations).await?;
        if self.module.spec.suspend {
            print(&format!("{what_follows} once spec.suspend is removed.\n"))?;
            return Ok(Ending::Pending);
        }
        print(&format!(
            "{what_follows}; `{} --wait` shows how that ends.\n",
            self.command("status")
        ))?;
        Ok(Ending::Done)
    }

    pub async fn retry(self) -> Result<Ending> {
        self.request_run(json!({}), "The Module is planned again").await
    }
}

/// Adds what OpenTofu has printed, line by line.
fn add_text(page: &mut Page, text: &str) {
    for line in text.trim_matches('\n').lines() {
        let tone = match line.trim_start().split(' ').next() {
            Some("+") => Tone::Good,
            Some("-" | "-/+" | "+/-" | "Error:") => Tone::Bad,
            Some("~") => Tone::Waiting,
            _ => Tone::Plain,
        };
        page.line().push(tone, line.replace('\t', "    "));
    }
}
