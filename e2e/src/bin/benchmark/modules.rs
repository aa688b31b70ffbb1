//! What settled Modules cost.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{GIT_REPOSITORY, JOB, MODULE};
use platform_mesh_e2e::{
    Artifacts, Build, ControlPlane, Crds, Jobs, Platform, condition, eventually_within, repository,
};
use serde::Serialize;
use serde_json::json;

use crate::observe::usage;

const NAMESPACES: usize = 10;
const MODULES_IN_EACH: usize = 10;
const AT_REST: Duration = Duration::from_secs(30);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettledModules {
    pub peak_mib_without: f64,
    /// Of the process that has applied them all.
    pub peak_mib_after_applying: f64,
    pub peak_mib_after_a_restart: f64,
    /// At rest and after the restart.
    pub jobs: usize,
    pub writes: usize,
}

pub async fn settled_modules() -> Result<SettledModules> {
    let platform = Platform::installed_on(ControlPlane::start_new().await?, Crds::Small).await?;
    let (jobs, artifacts) =
        (Jobs::start(&platform.plane, Build::Release).await?, Artifacts::start().await?);
    let mut operator =
        platform.operator().args(Jobs::FLAGS).build(Build::Release).quiet().start().await?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let peak_mib_without = usage(operator.pid())?.1;

    let code = fs::read_to_string(repository().join("examples/module/main.tf"))?;
    platform.flux.serve("infra", json!({"": artifacts.add(&[("main.tf", &code)])?}));
    for namespace in (0..NAMESPACES).map(|number| format!("team-{number}")) {
        jobs.prepare(&namespace).await?;
        let source = json!({"kind": GIT_REPOSITORY.kind, "name": "infra"});
        let spec = json!({"sourceRef": source, "variables": {"size": 20}, "stateBackend": "Kubernetes", "serviceAccountName": "provisioner"});
        let modules =
            (0..MODULES_IN_EACH).map(|number| (MODULE, format!("module-{number}"), spec.clone()));
        for (kind, name, spec) in
            [(GIT_REPOSITORY, "infra".into(), json!({}))].into_iter().chain(modules)
        {
            let metadata = json!({"namespace": namespace, "name": name});
            let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
            platform.create(&object).await?;
        }
    }
    let are_ready = || async {
        let all = platform.list(MODULE, "").await?;
        let open = all.iter().map(|it| condition(it, "Ready")).find(|it| it["status"] != "True");
        ensure!(open.is_none(), "one has {open:?}");
        Ok(())
    };
    eventually_within(Duration::from_secs(900), "all Modules are Ready", are_ready).await?;

    let (mark, jobs_before) = (platform.audit.mark(), platform.list(JOB, "").await?.len());
    tokio::time::sleep(AT_REST).await;
    let peak_mib_after_applying = usage(operator.pid())?.1;
    operator.restart().await?;
    tokio::time::sleep(AT_REST).await;
    Ok(SettledModules {
        peak_mib_without,
        peak_mib_after_applying,
        peak_mib_after_a_restart: usage(operator.pid())?.1,
        jobs: platform.list(JOB, "").await?.len() - jobs_before,
        writes: platform.audit.writes_since(mark).await?.len(),
    })
}
