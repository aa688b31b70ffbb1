//! Runs the commands of `docs/tutorial.md`. Its first step needs Docker, so the harness takes its place.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{
    CONFIG_MAP, CRD, GIT_REPOSITORY, HELM_CHART, HELM_RELEASE, HELM_REPOSITORY, KUSTOMIZATION,
    OCI_REPOSITORY, PLATFORM_MESH,
};
use platform_mesh_e2e::{
    Build, ControlPlane, Crds, Credentials, Mark, Platform, RealPlatform, Registry, Tool,
    eventually, repository,
};

use crate::chart;
use crate::command_line::steady;

const NAMESPACE: &str = "platform-mesh-system";

/// The content of each block of that language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |it| it.strip_prefix(language))
}

async fn follow(plane: &ControlPlane, registry: &Registry) -> Result<()> {
    let page = fs::read_to_string(repository().join("docs/tutorial.md"))?;
    let home = plane.sandbox.directory("home")?;
    symlink(Tool::Kubectl.command().await?.get_program(), home.join("kubectl"))?;
    symlink(Tool::Helm.command().await?.get_program(), home.join("helm"))?;
    symlink(Build::Debug.binary().await?, home.join("platform-mesh-operator"))?;
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", &String::from_iter(blocks(&page, "sh").skip(1))]);
    bash.current_dir(repository()).env_clear().env("HOME", &home).env("TMPDIR", &home);
    bash.env("PATH", format!("{}:{}", home.display(), std::env::var("PATH")?));
    bash.env("KUBECONFIG", plane.kubeconfig(Credentials::Admin)?);
    bash.env("PUSH_TO", registry.host()).env("PULL_FROM", registry.host());

    let commands = async {
        let output = tokio::task::spawn_blocking(move || bash.output()).await??;
        let printed = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
        Ok(printed)
    };
    // No kubelet runs the chart's Pod.
    let operator = async {
        eventually("the PlatformMesh exists", || plane.admin.get(PLATFORM_MESH, NAMESPACE, "shop"))
            .await?;
        chart::as_the_pod(plane, plane.operator()).await?.start().await
    };
    let (printed, _operator) = tokio::try_join!(commands, operator)?;
    let (printed, shown) = (steady(&printed), steady(&String::from_iter(blocks(&page, "text"))));
    for line in shown.lines().filter(|line| *line != "...") {
        ensure!(printed.contains(line), "the page has {line:?}, but this was printed:\n{printed}");
    }

    let mut writes = plane.audit.writes_since(Mark::START).await?;
    writes.retain(|write| write.resource == OCI_REPOSITORY.plural);
    assert_eq!(
        Vec::from_iter(writes.iter().map(|it| &it.name)),
        ["database", "api", "database", "api"]
    );
    chart::assert_nothing_was_refused(plane).await
}

#[tokio::test]
async fn on_stand_ins() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let of_flux =
        &[GIT_REPOSITORY, HELM_CHART, HELM_RELEASE, HELM_REPOSITORY, KUSTOMIZATION, OCI_REPOSITORY];
    plane.admin.install_crds(&Crds::Only(of_flux).objects()?).await?;
    let platform = Platform::on(plane);
    follow(&platform.plane, &Registry::start(&platform.plane.sandbox).await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    // The chart is to install them.
    for crd in platform_mesh_api::crds() {
        let name = crd.metadata.name.context("it has no name")?;
        platform.delete(CRD, "", &name).await?;
        eventually("it is gone", || async {
            ensure!(platform.find(CRD, "", &name).await?.is_none(), "it is not");
            Ok(())
        })
        .await?;
    }
    follow(&platform.plane, &platform.servers.registry).await?;
    let installed = platform.get(CONFIG_MAP, NAMESPACE, "api").await?["data"].to_string();
    assert!(installed.contains("2.0.0") && installed.contains("I serve it"), "{installed}");
    Ok(())
}
