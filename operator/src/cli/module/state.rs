//! `state`: the snapshots of a Module's state, and what to do when the state does not match the record.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use kube::api::ListParams;
use platform_mesh_api::{ADOPT_STATE_ANNOTATION, RESTORE_STATE_ANNOTATION, Reason, StateMark};
use platform_mesh_subroutines::model::module::{ModuleObjects, Snapshot};
use platform_mesh_subroutines::object::Kind;
use serde_json::json;

use super::{ChosenModule, name_in};
use crate::cli::cluster::ConnectionFlags;
use crate::cli::edit::confirm;
use crate::cli::show::{Format, Page};
use crate::cli::{Ending, examples};

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// List the snapshots
    List {
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
        #[command(flatten)]
        module: ModuleArgument,
    },
    /// Replace the state with a snapshot
    #[command(after_help = examples(&[("Bring back a state that was deleted", "state restore module/database")]))]
    Restore {
        #[command(flatten)]
        module: ModuleArgument,
        /// The snapshot to restore. Default: the newest snapshot of the state on record
        #[arg(help_heading = None)]
        snapshot: Option<String>,
        /// Do not ask for confirmation
        #[arg(short, long, help_heading = None)]
        yes: bool,
    },
    /// Accept the state as it is, although it does not match the record
    Adopt {
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        module: ModuleArgument,
    },
}

#[derive(Args)]
pub(crate) struct ModuleArgument {
    /// The Module
    #[arg(value_name = "module/NAME")]
    name: String,
    #[command(flatten)]
    cluster: ConnectionFlags,
}

impl StateCommand {
    pub async fn run(self) -> Result<Ending> {
        let (Self::List { module, .. } | Self::Restore { module, .. } | Self::Adopt { module, .. }) =
            &self;
        let name = name_in(Some(&module.name)).unwrap_or(&module.name);
        let module = ChosenModule::open(&module.cluster, name).await?;
        match self {
            Self::List { output, .. } => module.list_snapshots(output).await,
            Self::Restore { snapshot, yes, .. } => module.restore(snapshot.as_deref(), yes).await,
            Self::Adopt { yes, .. } => module.adopt(yes).await,
        }
    }
}

impl ChosenModule {
    async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let own = ListParams::default().labels(&ModuleObjects(&self.key).selector());
        let secrets = self.cluster.list(Kind::SECRET, Some(self.key.namespace()), &own).await?;
        Ok(Snapshot::all_in(secrets.iter().flatten().map(|secret| &**secret)))
    }

    async fn list_snapshots(self, format: Format) -> Result<Ending> {
        let (snapshots, mut page) = (self.snapshots().await?, Page::default());
        let row = |Snapshot { name, created, state, .. }: &Snapshot| {
            let mark = state.clone().map(|mark| (mark.serial.to_string(), mark.lineage));
            let (serial, lineage) = mark.unwrap_or_default();
            [name.clone(), created.replace('T', " ").replace('Z', ""), serial, lineage]
        };
        match &snapshots[..] {
            [] => page.line().prose("There is no snapshot."),
            all => page.list(["SNAPSHOT", "TIME (UTC)", "SERIAL", "LINEAGE"], all.iter().map(row)),
        }
        format.print(&snapshots, || page)?;
        Ok(Ending::Done)
    }

    async fn restore(self, name: Option<&str>, yes: bool) -> Result<Ending> {
        let (snapshots, recorded) = (self.snapshots().await?, self.status.state.as_ref());
        let is_recorded =
            |mark: &StateMark| recorded.is_none_or(|own| own.empty || own.lineage == mark.lineage);
        let readable = snapshots.iter().filter_map(|copy| Some((&copy.name, copy.state.as_ref()?)));
        let fits =
            readable.filter(|(own, state)| name.map_or(is_recorded(state), |name| *own == name));
        // Of equal snapshots, the newest wins. A higher serial may be from before an earlier restore.
        let chosen = fits.max_by_key(|(_, state)| recorded == Some(state));
        let (snapshot, state) = chosen.with_context(|| {
            format!(
                "Module {} has no such snapshot; `{}` shows which there are",
                self.key,
                self.command("state list")
            )
        })?;

        let mut page = Page::default();
        page.line().prose(format!("The snapshot {snapshot} has the serial {}.", state.serial));
        if let Some(other) = recorded.filter(|own| !own.empty && *own != state) {
            page.line().prose(format!(
                "The state on record is another, with the serial {}. OpenTofu will not know of what only that one has.",
                other.serial
            ));
        }
        page.print()?;
        confirm(yes, "Replace the state with this snapshot?")?;
        let request = json!({RESTORE_STATE_ANNOTATION: format!("{snapshot} {}", Timestamp::now())});
        self.request_run(request, "The next run restores the snapshot").await
    }

    async fn adopt(self, yes: bool) -> Result<Ending> {
        let this = self.once_observed().await?;
        let id = this.status.state_to_adopt.as_ref();
        let id =
            id.with_context(|| format!("the state of Module {} needs no adoption", this.key))?;
        let refusal =
            this.status.conditions.iter().find(|row| row.reason == Reason::Contested.as_str());
        let mut page = Page::default();
        page.line().prose(format!(
            "Module {}: {}. If you adopt the state, OpenTofu plans to make again whatever the state lacks.",
            this.key,
            refusal.map_or("the state is not the recorded state", |row| &row.message)
        ));
        page.print()?;
        confirm(yes, "Adopt this state?")?;
        this.request_run(json!({ADOPT_STATE_ANNOTATION: id}), "The next run adopts the state").await
    }
}
