//! A real Prometheus that scrapes the operator and evaluates the chart's alerts.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cluster::items;
use crate::{Port, Process, Sandbox, Tool, http_get, repository};

/// A running Prometheus. Dropping it stops it.
pub struct Prometheus {
    process: Process,
    port: Port,
}

impl Prometheus {
    /// The `job` label of what it scrapes, as with the chart's ServiceMonitor.
    pub const JOB: &str = "platform-mesh-operator";

    /// Scrapes `target`, given as `host:port`, every second. Returns after the first scrape.
    pub async fn start(sandbox: &Arc<Sandbox>, target: &str) -> Result<Self> {
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [repository().join("charts/platform-mesh-operator/files/alerts.yaml")],
            "scrape_configs": [{"job_name": Self::JOB, "static_configs": [{"targets": [target]}]}],
        });
        let port = Port::claim()?;
        let mut command = Tool::Prometheus.command().await?;
        command.arg(format!("--web.listen-address={port}"));
        command.arg("--config.file").arg(sandbox.write("prometheus.json", config.to_string())?);
        command.arg("--storage.tsdb.path").arg(sandbox.path("prometheus"));
        let prometheus = Self { process: sandbox.spawn("prometheus", &mut command)?, port };

        let has_scraped = || async {
            ensure!(!prometheus.query("up == 1").await?.is_empty(), "{target} is not up");
            Ok(())
        };
        prometheus.process.wait_until("Prometheus has scraped the operator", has_scraped).await?;
        Ok(prometheus)
    }

    /// Where its pages are.
    pub fn url(&self) -> String {
        format!("http://{}", self.port)
    }

    /// The series that an expression gives now, each with its `metric` and `value`.
    pub async fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let escaped: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Ok(items(&self.api(&format!("query?query={escaped}")).await?, "/data/result").to_vec())
    }

    /// The alerting rules, each with its `name`, `health` and `state`.
    pub async fn rules(&self) -> Result<Vec<Value>> {
        let answer = self.api("rules").await?;
        Ok(items(&answer, "/data/groups")
            .iter()
            .flat_map(|it| items(it, "/rules"))
            .cloned()
            .collect())
    }

    async fn api(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&http_get(&format!("{}/api/v1/{path}", self.url())).await?)?)
    }
}
