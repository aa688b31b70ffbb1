//! The peak memory for inputs that come close to the stated limits.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::PLATFORM_MESH;
use platform_mesh_e2e::{condition, eventually};
use serde::Serialize;
use serde_json::{Value, json};

use crate::measure::start_operator;
use crate::observe::{Watch, is_ready, usage};
use crate::workload::Workload;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Peak {
    pub input: &'static str,
    pub mib: f64,
}

/// A profile in which each service has one of two sets of values.
struct Shape {
    name: &'static str,
    technology: &'static str,
    /// How many services have a text, and its bytes.
    texts: (usize, usize),
    /// How many have 29,000 small maps, which take 23 MiB in memory.
    maps: usize,
    /// How many variables of 1 MB the template of one more service holds at once.
    variables: usize,
}

#[rustfmt::skip]
const SHAPES: [Shape; 6] = [
    Shape { name: "37 services of 900 KB", technology: "fluxcd", texts: (37, 900_000), maps: 0, variables: 0 },
    Shape { name: "600 services of 50 KB", technology: "fluxcd", texts: (600, 50_000), maps: 0, variables: 0 },
    Shape { name: "160 services of 100 KB under Argo CD", technology: "argocd", texts: (160, 100_000), maps: 0, variables: 0 },
    Shape { name: "116,000 maps and 31 MB of text", technology: "fluxcd", texts: (34, 900_000), maps: 4, variables: 0 },
    Shape { name: "116,000 maps, 31 MB of text and a template that holds 120 MB", technology: "fluxcd", texts: (34, 900_000), maps: 4, variables: 120 },
    Shape { name: "5,000 small services", technology: "fluxcd", texts: (5000, 1), maps: 0, variables: 0 },
];

impl Shape {
    /// Every service's values differ from one `round` to the next.
    fn profile(&self, round: i64) -> String {
        let times = |count, item| vec![item; count].join(", ");
        let maps = format!("[&row [{}], {}]", times(170, "{a: 1}"), times(169, "*row"));
        let sets = [("text", "x".repeat(self.texts.1), self.texts.0), ("maps", maps, self.maps)];
        let mut profile =
            format!("components:\n  deploymentTechnology: {}\n  services:\n", self.technology);
        for (name, value, count) in sets {
            for n in 0..count {
                let values = match n {
                    0 => format!("&{name} {{round: {round}, {name}: {value}}}"),
                    _ => format!("*{name}"),
                };
                profile += &format!("    {name}-{n}: {{enabled: true, values: {values}}}\n");
            }
        }
        if self.variables > 0 {
            let variable = |n| format!(r#"{{{{ $v{n} := indent 1000000 "{round}" }}}}"#);
            let text = String::from_iter((0..self.variables).map(variable)) + "{{ $v0 | len }}";
            profile += &format!("    template: {{enabled: true, values: {{size: '{text}'}}}}\n");
        }
        profile
    }

    /// Over a bootstrap, three rollouts that change every release, a rollback, and a restart.
    async fn peak(&self) -> Result<f64> {
        let mut workload = Workload::with_profile(self.profile(1));
        workload.mesh["spec"] = json!({"rollout": {"strategy": "Ordered"}});
        let platform = workload.platform().await?;
        platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}").await?;
        let mut operator = start_operator(&platform).await?;
        let (namespace, name) = (workload.namespace(), workload.mesh_name());
        let mut mesh = Watch::open(&platform, PLATFORM_MESH, namespace, None).await?;

        platform.apply_object(&workload.mesh).await?;
        let mut latest = until_ready(&mut mesh, |_| true).await?;
        let mut previous = latest;
        for round in 2..=4 {
            Workload::with_profile(self.profile(round)).prepare(&platform).await?;
            previous = latest;
            latest = until_ready(&mut mesh, |revision| revision > previous).await?;
        }
        let rollback = json!({"spec": {"rollbackTo": previous}});
        platform.patch(PLATFORM_MESH, namespace, name, rollback).await?;
        until_ready(&mut mesh, |revision| revision == previous).await?;
        let peak = usage(operator.pid())?.1;

        operator.restart().await?;
        until_idle(operator.pid()).await?;
        Ok(peak.max(usage(operator.pid())?.1))
    }
}

pub async fn peaks() -> Result<Vec<Peak>> {
    let mut peaks = Vec::new();
    for shape in SHAPES {
        peaks.push(Peak { input: shape.name, mib: shape.peak().await.context(shape.name)? });
    }
    Ok(peaks)
}

/// Returns the revision at which the PlatformMesh is Ready.
async fn until_ready(mesh: &mut Watch, is_awaited: impl Fn(i64) -> bool) -> Result<i64> {
    let revision = |status: &Value| status["revision"].as_i64().unwrap_or_default();
    let is_refused = |mesh: &Value| condition(mesh, "Ready")["reason"] == "InvalidInput";
    let found = mesh
        .until(|it| {
            is_refused(&it.data) || is_ready(it) && is_awaited(revision(&it.data["status"]))
        })
        .await?;
    ensure!(!is_refused(&found.data), "{}", condition(&found.data, "Ready")["message"]);
    Ok(revision(&found.data["status"]))
}

/// After a restart it writes nothing, so only its CPU time tells that it has read everything.
async fn until_idle(pid: u32) -> Result<()> {
    eventually("the operator is idle", || async {
        let before = usage(pid)?.0;
        tokio::time::sleep(Duration::from_secs(5)).await;
        ensure!(usage(pid)?.0 - before <= 10.0);
        Ok(())
    })
    .await
}
