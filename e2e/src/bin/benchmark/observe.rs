//! Seeing the moment at which something happens. Polling would add delay, and load the server.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use platform_mesh_e2e::kinds::{HELM_RELEASE, Kind, PLATFORM_MESH};
use platform_mesh_e2e::{Cluster, Platform, condition};
use serde_json::Value;

use crate::workload::Workload;

const PATIENCE: Duration = Duration::from_secs(900);

const QUIET: Duration = Duration::from_secs(2);

/// Lets the server and the stand-ins finish with one edit before the next is timed.
const BETWEEN_EDITS: Duration = Duration::from_millis(300);

pub struct Watch(BoxStream<'static, watcher::Result<Event<DynamicObject>>>);

impl Watch {
    /// Watches one object, or all in the namespace, which may be empty for all. Returns once the first list is in.
    pub async fn open(
        cluster: &Cluster,
        kind: Kind,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<Self> {
        let (group, version) = kind.api_version.split_once('/').context("a core kind")?;
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, kind.kind),
            kind.plural,
        );
        let api = match namespace {
            "" => Api::all_with(cluster.client(), &resource),
            _ => Api::namespaced_with(cluster.client(), namespace, &resource),
        };
        let config = watcher::Config {
            field_selector: name.map(|name| format!("metadata.name={name}")),
            ..Default::default()
        };
        let mut events = watcher::watcher(api, config).boxed();
        while !matches!(events.next().await.context("the watch ended")??, Event::InitDone) {}
        Ok(Self(events))
    }

    /// Returns the first object that passes `test`.
    pub async fn until(
        &mut self,
        mut test: impl FnMut(&DynamicObject) -> bool,
    ) -> Result<DynamicObject> {
        let wait = async {
            loop {
                // After an error the watcher lists again by itself.
                if let Ok(Event::Apply(object) | Event::InitApply(object)) =
                    self.0.next().await.context("the watch ended")?
                    && test(&object)
                {
                    return Ok(object);
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await?
    }

    /// Returns when `count` different objects have passed `test`.
    pub async fn until_all(
        &mut self,
        count: usize,
        test: fn(&DynamicObject) -> bool,
    ) -> Result<()> {
        let mut passed = HashSet::new();
        let is_the_last = |object: &DynamicObject| {
            passed.extend(object.metadata.uid.clone().filter(|_| test(object)));
            passed.len() == count
        };
        self.until(is_the_last).await.map(drop)
    }
}

pub fn is_ready(object: &DynamicObject) -> bool {
    let ready = condition(&object.data, "Ready");
    ready["status"] == "True" && ready["observedGeneration"].as_i64() == object.metadata.generation
}

/// Creates the PlatformMesh. Returns the milliseconds until it is Ready, and its status then.
pub async fn bootstrap(cluster: &Cluster, workload: &Workload) -> Result<(f64, Value)> {
    let mut watch = Watch::open(cluster, PLATFORM_MESH, workload.namespace(), None).await?;
    let started = Instant::now();
    cluster.apply_object(&workload.mesh).await?;
    let mut mesh = watch.until(is_ready).await?;
    Ok((milliseconds(started), mesh.data["status"].take()))
}

/// The milliseconds from the start of each edit of the PlatformMesh until a watch shows it in the
/// release. `relay` runs after the edit is stored, and `settle` after it has arrived.
pub async fn edits(
    cluster: &Cluster,
    workload: &Workload,
    numbers: impl Iterator<Item = u16>,
    relay: impl AsyncFn(u16) -> Result<()>,
    settle: impl AsyncFn() -> Result<()>,
) -> Result<Vec<f64>> {
    let namespace = workload.namespace();
    let mut watch = Watch::open(cluster, HELM_RELEASE, namespace, Some(&workload.service)).await?;
    let mut times = Vec::new();
    for number in numbers {
        tokio::time::sleep(BETWEEN_EDITS).await;
        let started = Instant::now();
        let send = async {
            cluster
                .patch(PLATFORM_MESH, namespace, workload.mesh_name(), workload.edit(number))
                .await?;
            relay(number).await
        };
        let arrive = async {
            watch.until(|release| release.data["spec"]["values"]["edit"] == number).await?;
            Ok(milliseconds(started))
        };
        times.push(futures::try_join!(arrive, send)?.0);
        settle().await?;
    }
    Ok(times)
}

/// Like [`edits`], with the operator carrying them.
pub async fn edits_by_operator(
    cluster: &Cluster,
    workload: &Workload,
    numbers: impl Iterator<Item = u16>,
) -> Result<Vec<f64>> {
    let ready =
        async || cluster.wait_ready(workload.namespace(), workload.mesh_name()).await.map(drop);
    edits(cluster, workload, numbers, async |_| Ok(()), ready).await
}

/// Returns when the operator has written nothing for longer than it holds a status back.
pub async fn until_quiet(platform: &Platform) -> Result<()> {
    let wait = async {
        loop {
            let mark = platform.audit.mark();
            tokio::time::sleep(QUIET).await;
            if platform.audit.writes_since(mark).await?.is_empty() {
                return Ok(());
            }
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.context("the operator keeps writing")?
}

pub fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

/// The CPU time in milliseconds and the peak memory in MiB of a process, from Linux's `/proc`.
pub fn usage(pid: u32) -> Result<(f64, f64)> {
    let read = |file| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}")).context("the benchmark needs Linux")
    };
    let (stat, status) = (read("stat")?, read("status")?);
    let fields = stat.rsplit_once(')').context("an odd /proc/stat")?.1.split_whitespace();
    let ticks: f64 = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok((ticks * 10.0, peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0))
}
