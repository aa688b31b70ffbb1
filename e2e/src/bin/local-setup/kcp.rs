//! What `--kcp` adds to the set-up.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::{Flavour, Kcp};
use platform_mesh_e2e::kinds::{PLATFORM_MESH, SECRET};
use platform_mesh_e2e::{Cluster, Controllers, Crds, repository};
use platform_mesh_subroutines::object::Key;

/// A feature that the example manifests have.
pub const FEATURE: &str = "feature-enable-getting-started";

/// Starts a kcp that is as real as the other controllers, and returns it with the operator's flags
/// for it.
pub async fn start<C: Controllers>(platform: &C) -> Result<(Kcp, Vec<String>)> {
    let flavour = if C::ARE_REAL { Flavour::Real } else { Flavour::StandIn };
    let mut kcp = Kcp::start(platform.plane(), flavour, Crds::Small).await?;
    kcp.install().await?;
    let flags = kcp.flags(&kcp.copy_manifests(&repository().join("examples/kcp"))?).into();
    Ok((kcp, flags))
}

pub async fn show(platform: &Cluster, mesh: &Key) -> Result<()> {
    let object = platform.get(PLATFORM_MESH, mesh.namespace(), mesh.name()).await?;
    println!("\nWorkspaces in kcp:");
    for workspace in object["status"]["kcpWorkspaces"].as_array().into_iter().flatten() {
        let [name, phase] =
            ["name", "phase"].map(|key| workspace[key].as_str().unwrap_or_default());
        println!("  {name:<44}{phase}");
    }
    println!("Kubeconfigs for the services:");
    for secret in platform.list(SECRET, "").await? {
        let name = secret["metadata"]["name"].as_str().unwrap_or_default();
        if name.ends_with("-kubeconfig") {
            let access = if secret["data"]["token"].is_null() { "admin" } else { "scoped token" };
            println!("  {name:<44}{access}");
        }
    }
    Ok(())
}

/// Fails if the operator writes to a workspace during `wait`.
pub async fn silent_during(
    kcp: Option<&Kcp>,
    wait: impl Future<Output = Result<()>>,
) -> Result<()> {
    let Some(kcp) = kcp else { return wait.await };
    let before = kcp.writes().await?.len();
    wait.await?;
    let more = kcp.writes().await?.len() - before;
    ensure!(more == 0, "expected no writes to kcp, but found {more}");
    println!("  0 writes to kcp, after {before} to set it up.");
    Ok(())
}
