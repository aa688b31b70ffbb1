//! Compares what the Flux stand-in has uninstalled with what the user has agreed to.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Cluster, Credentials, Platform};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::scene::{Mesh, NAME};

pub const FOREIGN: &str = "theirs";

pub struct Witness {
    cli: CommandLine,
    /// By id: the releases that each approved plan named as uninstalled.
    approved: HashMap<String, Value>,
    /// The revisions that are accounted for in `allowed`.
    counted: HashSet<i64>,
    /// The name of a release, once for each uninstall that is still allowed.
    allowed: Vec<String>,
    checked_uninstalls: usize,
    foreign_release: Option<Value>,
}

impl Witness {
    pub async fn new(platform: &Platform) -> Result<Self> {
        let (approved, counted, allowed, foreign_release) = Default::default();
        let cli = CommandLine::on(platform, Credentials::Admin).await?;
        let checked_uninstalls = platform.flux.uninstalled().len();
        Ok(Self { cli, approved, counted, allowed, checked_uninstalls, foreign_release })
    }

    /// Approves the plan that waits, if one does.
    pub async fn approve(&mut self, mesh: &Mesh<'_>) -> Result<()> {
        let plan = mesh.get(PLATFORM_MESH, NAME).await?["status"]["plan"].take();
        if let Some(id) = plan["id"].as_str() {
            self.approved.insert(id.into(), plan["removals"].clone());
            mesh.approve(&plan).await?;
        }
        Ok(())
    }

    pub fn deleted_by_hand(&mut self, release: &str) {
        self.allowed.push(release.into());
    }

    /// It is suspended, so that it installs nothing.
    pub async fn make_foreign_release(&mut self, mesh: &Mesh<'_>) -> Result<()> {
        let release = mesh.object(
            HELM_RELEASE,
            FOREIGN,
            json!({"spec": {"suspend": true, "interval": "1h"}}),
        );
        match mesh.platform.create(&release).await {
            Err(error) if Cluster::refusal(&error) == Some(409) => {}
            created => self.foreign_release = Some(created?),
        }
        Ok(())
    }

    pub async fn delete_foreign_release(&mut self, mesh: &Mesh<'_>) -> Result<()> {
        match self.foreign_release.take() {
            Some(_) => mesh.delete(HELM_RELEASE, FOREIGN).await,
            None => Ok(()),
        }
    }

    pub async fn check(&mut self, mesh: &Mesh<'_>) -> Result<()> {
        if let Some(made) = &self.foreign_release {
            let found = mesh.get(HELM_RELEASE, FOREIGN).await?;
            let [made, found] = [made, &found]
                .map(|it| (it["metadata"]["uid"].clone(), it["metadata"]["generation"].clone()));
            ensure!(made == found, "someone else's release was touched");
        }
        // Read first, so that the revision which caused each of them is on record below.
        let uninstalled = mesh.platform.flux.uninstalled().split_off(self.checked_uninstalls);
        self.checked_uninstalls += uninstalled.len();
        self.count_new_revisions(mesh).await?;
        for release in uninstalled {
            let allowance = self.allowed.iter().position(|name| *name == name_in(&release));
            self.allowed
                .remove(allowance.with_context(|| format!("{release} was uninstalled unasked"))?);
        }
        Ok(())
    }

    /// An approval counts once it has been used. So does a rollback, for the few that it showed.
    async fn count_new_revisions(&mut self, mesh: &Mesh<'_>) -> Result<()> {
        let history = async |number: &str| {
            self.cli
                .run(&format!("history {NAME} {number} -n {} -o json", mesh.namespace))
                .await?
                .json()
        };
        for row in history("").await?.as_array().into_iter().flatten() {
            let number = row["revision"].as_i64().context("no number")?;
            if !self.counted.insert(number) {
                continue;
            }
            let named: Vec<Value> = match (row["cause"]["plan"].as_str(), &row["cause"]["to"]) {
                (Some(id), _) => self.approved[id].as_array().cloned().unwrap_or_default(),
                (None, Value::Null) => Vec::new(),
                (None, _) if row["summary"].to_string().contains("automatic rollback") => {
                    Vec::new()
                }
                (None, _) => {
                    let shown = history(&number.to_string()).await?;
                    let impacts = shown["impacts"].as_array().into_iter().flatten();
                    let named = Vec::from_iter(
                        impacts
                            .filter(|it| it["uninstalls"] == true)
                            .map(|it| it["object"].clone()),
                    );
                    let was_approved = self.approved.values().any(|it| *it == json!(named));
                    ensure!(named.len() <= 3 || was_approved, "a rollback uninstalled {named:?}");
                    named
                }
            };
            self.allowed
                .extend(named.iter().filter_map(Value::as_str).map(|it| name_in(it).to_owned()));
        }
        Ok(())
    }
}

fn name_in(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}
