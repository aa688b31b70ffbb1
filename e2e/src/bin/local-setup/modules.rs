//! What `--modules` shows: a Module's plan, its approval, and its output.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::SECRET;
use platform_mesh_e2e::{Artifacts, Build, Credentials, Jobs, Platform, repository};
use serde_json::json;
use tokio::process::Command;

const NAMESPACE: &str = "infra";

/// Returns what must keep running for further runs.
pub async fn show(platform: &Platform) -> Result<(Jobs, Artifacts)> {
    let example = |file| fs::read_to_string(repository().join("examples/module").join(file));
    let (jobs, artifacts) =
        (Jobs::start(&platform.plane, Build::Debug).await?, Artifacts::start().await?);
    jobs.prepare(NAMESPACE).await?;
    let artifact = artifacts.add(&[("database/main.tf", &example("main.tf")?)])?;
    platform.flux.serve("infra", json!({"": artifact}));
    platform.apply(&example("module.yaml")?).await?;
    println!("Applied examples/module/module.yaml, in the mode Manual.");

    for (arguments, code) in [
        ("status module/database --wait", 2),
        ("approve module/database --yes", 0),
        ("status module/database --wait", 0),
        ("history module/database", 0),
    ] {
        println!("\n$ platform-mesh-operator {arguments}");
        let mut command = Command::new(Build::Debug.binary().await?);
        command.args(arguments.split(' ')).kill_on_drop(true);
        let exit = command
            .env("KUBECONFIG", platform.plane.kubeconfig(Credentials::Admin)?)
            .status()
            .await?;
        ensure!(exit.code() == Some(code), "it has ended with {exit}");
    }
    let outputs = platform.get(SECRET, NAMESPACE, "database-outputs").await?;
    let host =
        BASE64_STANDARD.decode(outputs["data"]["host"].as_str().context("it has no host")?)?;
    println!("\nThe Secret database-outputs has host: {}", String::from_utf8(host)?);
    Ok((jobs, artifacts))
}

pub fn to_try(binary: PathBuf) -> Vec<String> {
    let edit = r#"'{"spec": {"variables": {"size": 50}}}'"#;
    vec![
        format!("kubectl -n {NAMESPACE} patch module database --type merge -p {edit}"),
        format!("{} approve module/database", crate::quoted(&binary.to_string_lossy())),
    ]
}
