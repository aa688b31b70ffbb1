//! Where the Go operator's objects in a reference case do not work on the real controllers.
//! `docs/migration.md` lists each.

use anyhow::{Context, Result};
use platform_mesh_e2e::Case;
use serde_json::Value;

/// A case whose expected objects are what this operator makes.
pub fn corrected(name: &str) -> Result<Case> {
    let mut case = Case::load(name)?;
    match name {
        "sources" => a_git_chart_is_deployed_at_every_commit(&mut case, "dashboards")?,
        "argocd" => argo_cd_gets_the_commit_that_ocm_verified(&mut case, "gateway-api")?,
        _ => {}
    }
    Ok(case)
}

/// With `ChartVersion`, Flux ignores a commit that leaves the version in `Chart.yaml`.
fn a_git_chart_is_deployed_at_every_commit(case: &mut Case, release: &str) -> Result<()> {
    let strategy =
        &mut expected(case, "HelmRelease", release)?["spec"]["chart"]["spec"]["reconcileStrategy"];
    assert_eq!(strategy, "ChartVersion");
    *strategy = "Revision".into();
    Ok(())
}

/// The Go operator gives it a branch or a version, which can move, or need not be a tag.
fn argo_cd_gets_the_commit_that_ocm_verified(case: &mut Case, application: &str) -> Result<()> {
    let resolved = &case.resolved[&format!("platform-mesh-system/{application}")];
    let commit = resolved["resource"]["access"]["commit"].clone();
    let revision =
        &mut expected(case, "Application", application)?["spec"]["source"]["targetRevision"];
    assert_ne!(*revision, commit);
    *revision = commit;
    Ok(())
}

fn expected<'a>(case: &'a mut Case, kind: &str, name: &str) -> Result<&'a mut Value> {
    let is_it = |object: &&mut Value| object["kind"] == kind && object["metadata"]["name"] == name;
    case.expected.iter_mut().find(is_it).with_context(|| format!("the case has no {kind} {name}"))
}
