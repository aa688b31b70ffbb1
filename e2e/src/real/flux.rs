//! Flux's source, helm and kustomize controllers.

use anyhow::Result;

use super::programs::Programs;

pub async fn start(programs: &mut Programs) -> Result<()> {
    let (storage, folder) = (programs.address()?, programs.sandbox.directory("artifacts")?);
    let source = vec![
        format!("--storage-path={}", folder.display()),
        format!("--storage-addr={storage}"),
        format!("--storage-adv-addr={storage}"),
    ];
    for (name, flags) in [
        ("source-controller", source),
        // A release that waits for its Pods occupies a worker, and the default is four.
        ("helm-controller", vec!["--concurrent=8".into()]),
        ("kustomize-controller", vec!["--no-remote-bases".into()]),
    ] {
        let (metrics, health) = (programs.address()?, programs.address()?);
        let mut command = programs.command(name)?;
        command.args(flags).arg("--requeue-dependency=1s");
        command.args([format!("--metrics-addr={metrics}"), format!("--health-addr={health}")]);
        programs.start(name, &mut command, Some(&format!("http://{health}/readyz"))).await?;
    }
    Ok(())
}
