//! How long `plan` takes to render a change, beside `helmfile template` on both sides of that change.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use platform_mesh_e2e::{Build, Registry, Sandbox, Tool, output};
use serde::Serialize;
use serde_json::{Value, json};

use crate::observe::milliseconds;
use crate::report::Samples;

const CHARTS: usize = 100;
/// One chart in this many has a claim, and one makes a password and so is rendered again.
const SPECIAL_EVERY: usize = 10;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PreviewTimes {
    pub name: String,
    pub plan_ms: Samples,
    pub helmfile_ms: Samples,
}

pub async fn measure(runs: u16) -> Result<Vec<PreviewTimes>> {
    let sandbox = Sandbox::new()?;
    let (registry, folder, binary) =
        (Registry::start(&sandbox).await?, sandbox.folder(), Build::Release.binary().await?);
    Tool::link_into(&[Tool::Helm, Tool::Kubectl, Tool::Helmfile], &folder.join("bin")).await?;
    let [mut old, mut all] = [Vec::new(), Vec::new()];
    for index in 0..CHARTS {
        for (pins, version) in [(&mut old, "1.0.0"), (&mut all, "1.1.0")] {
            pins.push(registry.push_chart(&write_chart(&sandbox, index, version).await?).await?);
        }
    }
    let one = [&old[..1], &all[1..2], &old[2..]].concat();
    for (name, pins) in [("old", &old), ("all", &all), ("one", &one)] {
        write_inputs(folder, name, pins, &registry.host())?;
    }

    let mut found = Vec::new();
    for (new, changed, change) in [("all", CHARTS, "All change"), ("one", 1, "One changes")] {
        let mut times = ["empty", "full"].map(|cache| PreviewTimes {
            name: format!("{change}, {cache} caches"),
            ..Default::default()
        });
        for _ in 0..runs {
            let [plan_home, helmfile_home] =
                [sandbox.directory("home")?, sandbox.directory("home")?];
            let command = |program: &Path, home: &Path| {
                let mut command = Command::new(program);
                command
                    .current_dir(folder)
                    .env_clear()
                    .env("HOME", home)
                    .env("PATH", folder.join("bin"));
                command
            };
            for PreviewTimes { plan_ms, helmfile_ms, .. } in &mut times {
                let started = Instant::now();
                let plan = command(&binary, &plan_home)
                    .args(["plan", "--base", "old.json", "-f", &format!("{new}.json")])
                    .output()?;
                plan_ms.0.push(milliseconds(started));
                let text = String::from_utf8(plan.stdout)?;
                ensure!(
                    text.matches("Restarts: ").count() == changed,
                    "{text}{}",
                    String::from_utf8_lossy(&plan.stderr)
                );

                let started = Instant::now();
                for side in ["old", new] {
                    let mut helmfile = command(&folder.join("bin/helmfile"), &helmfile_home);
                    let text = output(helmfile.args([
                        "template",
                        "--include-crds",
                        "--skip-tests",
                        "--file",
                        &format!("{side}-helmfile.yaml"),
                    ]))?;
                    ensure!(
                        text.matches("kind: Deployment\n").count() == CHARTS,
                        "helmfile has left charts out"
                    );
                }
                helmfile_ms.0.push(milliseconds(started));
            }
        }
        found.extend(times);
    }
    Ok(found)
}

/// The chart that `helm create` makes.
async fn write_chart(sandbox: &Sandbox, index: usize, version: &str) -> Result<std::path::PathBuf> {
    let (name, folder) = (format!("service-{index}"), sandbox.directory("chart")?);
    output(Tool::Helm.command().await?.args(["create", &name]).current_dir(&folder))?;
    let chart = folder.join(&name);
    fs::write(
        chart.join("Chart.yaml"),
        json!({"apiVersion": "v2", "name": name, "version": version, "appVersion": version})
            .to_string(),
    )?;
    let extra = match index % SPECIAL_EVERY {
        0 => {
            "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: '{{ .Release.Name }}'}}"
        }
        5 => {
            "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Release.Name }}'}, stringData: {password: '{{ randAlphaNum 16 }}'}}"
        }
        _ => "",
    };
    fs::write(chart.join("templates/extra.yaml"), extra)?;
    Ok(chart)
}

/// The same releases as a locked platform, and as a helmfile.
fn write_inputs(folder: &Path, name: &str, pins: &[Value], registry: &str) -> Result<()> {
    let (values, service) = (json!({"replicaCount": 2}), |index| format!("service-{index}"));
    let services = Value::from_iter(
        (0..CHARTS).map(|index| (service(index), json!({"enabled": true, "values": values}))),
    );
    let lock = Value::from_iter(
        pins.iter().enumerate().map(|(index, pin)| (service(index) + "-chart", pin.clone())),
    );
    let mesh = json!({"apiVersion": "core.platform-mesh.io/v1alpha1", "kind": "PlatformMesh", "metadata": {"name": "shop"}, "spec": {"pins": lock}});
    let profile = json!({"components": {"services": services}}).to_string();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop-profile"}, "data": {"profile.yaml": profile}});
    fs::write(folder.join(format!("{name}.json")), json!([mesh, map]).to_string())?;

    let release = |(index, pin): (usize, &Value)| json!({"name": service(index), "namespace": "default", "chart": format!("charts/{}", service(index)), "version": pin["version"], "values": [values]});
    let repository = json!({"name": "charts", "url": format!("{registry}/charts"), "oci": true, "plainHttp": true});
    let releases = Value::from_iter(pins.iter().enumerate().map(release));
    let helmfile = format!(
        "helmDefaults: {{plainHttp: true}}\nrepositories: [{repository}]\nreleases: {releases}\n"
    );
    Ok(fs::write(folder.join(format!("{name}-helmfile.yaml")), helmfile)?)
}
