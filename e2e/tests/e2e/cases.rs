//! Real profiles on the real CRDs.

use std::collections::BTreeSet;

use anyhow::Result;
use platform_mesh_e2e::kinds::{APPLICATION, DELIVERED, EVENT, PLATFORM_MESH, RESOURCE};
use platform_mesh_e2e::{Case, Mark, Operator, Platform, condition, eventually};
use serde_json::json;

use crate::corrections::corrected;
use crate::scene::{MOMENT, assert_quiet};

const SYSTEM: &str = "platform-mesh-system";

async fn deliver(name: &str, flags: &[&str]) -> Result<(Case, Platform, Operator)> {
    let case = corrected(name)?;
    let platform = Platform::for_case(&case).await?;
    let operator = platform.operator().args(&case.flags).args(flags).start().await?;
    platform.apply(&case.input).await?;
    Ok((case, platform, operator))
}

/// Exactly the expected objects, each written once, and then silence. An Application's second write starts its sync.
async fn check(name: &str, mesh: &str) -> Result<(Platform, Operator, serde_json::Value)> {
    check_until(name, async |platform| platform.wait_ready(SYSTEM, mesh).await).await
}

async fn check_until(
    name: &str,
    settled: impl AsyncFnOnce(&Platform) -> Result<serde_json::Value>,
) -> Result<(Platform, Operator, serde_json::Value)> {
    // On a loaded machine OCM's answers may pause, which must not split the install.
    let (case, platform, mut operator) = deliver(name, &["--settle-time=1m"]).await?;
    let mesh = settled(&platform).await?;
    case.check(&platform).await?;
    assert_eq!(mesh["status"]["revision"], 1);

    let mut writes = platform.audit.writes_since(Mark::START).await?;
    writes.retain(|write| DELIVERED.iter().any(|kind| kind.plural == write.resource));
    let distinct: BTreeSet<_> =
        writes.iter().map(|w| (&w.resource, &w.namespace, &w.name)).collect();
    let syncs = distinct.iter().filter(|(resource, ..)| *resource == APPLICATION.plural).count();
    assert_eq!((writes.len() - syncs, distinct.len()), (case.expected.len(), case.expected.len()));
    assert_quiet(&platform, &mut operator).await?;
    Ok((platform, operator, mesh))
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn local_setup_is_delivered_and_ignores_status_noise() -> Result<()> {
    let (platform, _operator, mesh) = check("local-setup", "platform-mesh").await?;
    assert_eq!(platform.delivered().await?.len(), 108);
    let warnings = condition(&mesh, "ProfileSubroutine")["message"].to_string();
    assert!(warnings.contains("stands twice"), "{warnings}");

    let mark = platform.audit.mark();
    let mut noisy = Case::load("local-setup")?.resolved;
    noisy.values_mut().for_each(|status| status["component"]["version"] = json!("99.0.0"));
    platform.ocm.resolve_as(noisy);
    platform.ocm.hold("portal-image");
    eventually("the noise is in", || async {
        let resources = platform.list(RESOURCE, SYSTEM).await?;
        let is_noisy = |r: &serde_json::Value| {
            r["status"]["component"]["version"] == "99.0.0"
                || condition(r, "Ready")["status"] == "False"
        };
        anyhow::ensure!(resources.iter().all(is_noisy));
        Ok(())
    })
    .await?;
    tokio::time::sleep(2 * MOMENT).await;
    platform.audit.assert_silent_since(mark).await
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn sources_is_delivered() -> Result<()> {
    let (_platform, _operator, mesh) = check_until("sources", async |platform| {
        // One service depends on a release that is not the profile's, and that no one installs.
        let only_wait =
            "HelmRelease platform-mesh-system/dashboards is not ready: DependencyNotReady";
        eventually("all else is ready", || async {
            let mesh = platform.get(PLATFORM_MESH, SYSTEM, "demo").await?;
            anyhow::ensure!(
                condition(&mesh, "Ready")["message"] == only_wait,
                "{}",
                mesh["status"]
            );
            Ok(mesh)
        })
        .await
    })
    .await?;
    let warning = condition(&mesh, "ProfileSubroutine")["message"].to_string();
    assert!(
        warning.contains("api.values.image.tag") && !warning.contains("alertText"),
        "{warning}"
    );
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn argocd_is_delivered() -> Result<()> {
    check("argocd", "platform-mesh").await.map(drop)
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn standalone_is_delivered_once_it_may_cross_namespaces() -> Result<()> {
    let (case, platform, mut operator) = deliver("standalone", &[]).await?;
    platform.wait_ready(SYSTEM, "platform-mesh").await?;
    eventually("only the far image is missing, with an event", || async {
        let differences =
            case.check(&platform).await.err().map(|e| e.to_string()).unwrap_or_default();
        let lines: Vec<_> = differences.lines().skip(1).collect();
        anyhow::ensure!(
            lines.len() == 1 && lines[0].contains("team-shop/queue .spec.values.image"),
            "{differences}"
        );
        let events = platform.list(EVENT, SYSTEM).await?;
        anyhow::ensure!(
            events
                .iter()
                .any(|e| e["reason"] == "Refused" && e["involvedObject"]["name"] == "queue-image")
        );
        Ok(())
    })
    .await?;
    assert_quiet(&platform, &mut operator).await?;

    drop(operator);
    let mut operator =
        platform.operator().args(["--allow-cross-namespace-resources"]).start().await?;
    eventually("it has the expected objects", || case.check(&platform)).await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(
        platform.get(PLATFORM_MESH, SYSTEM, "platform-mesh").await?["status"]["revision"],
        1
    );
    Ok(())
}
