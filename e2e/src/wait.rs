//! Waiting for something to become true.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::Cluster;
use crate::kinds::PLATFORM_MESH;

/// Only a failing test waits this long, so it can be generous. `E2E_PATIENCE` sets other seconds.
fn patience() -> Duration {
    let seconds = std::env::var("E2E_PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(seconds.unwrap_or(120))
}

/// Repeats `check` until it passes. If it never does, the error has its last complaint.
pub async fn eventually<T, F>(what: &str, check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    eventually_within(patience(), what, check).await
}

/// Like [`eventually`], for what takes longer than that waits.
pub async fn eventually_within<T, F>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let start = Instant::now();
    let mut complaint = anyhow!("the check did not return");
    while let Some(left) = limit.checked_sub(start.elapsed()) {
        match tokio::time::timeout(left, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => complaint = error,
            Err(_) => break,
        }
        // Most checks are requests, which take CPU time from what is waited for.
        let pause = start.elapsed() / 3;
        tokio::time::sleep(pause.clamp(Duration::from_millis(25), Duration::from_millis(250)))
            .await;
    }
    Err(complaint.context(format!("waited {limit:?} until {what}")))
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

impl Cluster {
    /// Waits until a PlatformMesh is Ready at its current generation, and returns it.
    pub async fn wait_ready(&self, namespace: &str, name: &str) -> Result<Value> {
        self.wait_condition(namespace, name, "Ready", "Complete", "").await
    }

    /// Waits until a condition of a PlatformMesh, at its current generation, has this reason and
    /// a message that contains `text`. Returns the PlatformMesh.
    pub async fn wait_condition(
        &self,
        namespace: &str,
        name: &str,
        type_: &str,
        reason: &str,
        text: &str,
    ) -> Result<Value> {
        let check = || async {
            let mesh = self.get(PLATFORM_MESH, namespace, name).await?;
            let found = condition(&mesh, type_);
            let generation = &mesh["metadata"]["generation"];
            let holds = found["observedGeneration"] == *generation
                && found["reason"] == reason
                && found["message"].as_str().unwrap_or_default().contains(text);
            let all = mesh["status"]["conditions"].as_array().context("it has no conditions")?;
            let all: Vec<_> = all.iter().map(Value::to_string).collect();
            ensure!(holds, "at generation {generation} it has:\n{}", all.join("\n"));
            Ok(mesh)
        };
        eventually(&format!("{type_} of {namespace}/{name} is {reason} with {text:?}"), check).await
    }
}
