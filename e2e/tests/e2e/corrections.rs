//! Where the Go operator's objects in a reference case do not work on the real controllers, or are
//! not safe. `docs/migration.md` lists each.

use anyhow::{Context, Result};
use platform_mesh_e2e::Case;
use serde_json::{Value, json};

/// A case whose expected objects need no plan to become this operator's.
pub fn as_planned(name: &str) -> Result<Case> {
    let mut case = Case::load(name)?;
    match name {
        "sources" => a_git_chart_is_deployed_at_every_commit(&mut case, "dashboards")?,
        "argocd" => argo_cd_gets_the_commit_that_ocm_verified(&mut case, "gateway-api")?,
        _ => {}
    }
    Ok(case)
}

/// A case whose expected objects are what this operator writes.
pub fn corrected(name: &str) -> Result<Case> {
    let mut case = as_planned(name)?;
    for object in &mut case.expected {
        match object["kind"].as_str() {
            Some("OCIRepository") => pull_by_digest(object, &json!(case.resolved)),
            // The others are users' own releases.
            Some("HelmRelease") if object["spec"]["upgrade"].is_object() => safeguard(object),
            Some("Application") => guard(object),
            _ => {}
        }
    }
    case.ignore = remove_image_fixes;
    Ok(case)
}

fn safeguard(release: &mut Value) {
    let install = &mut release["spec"]["install"];
    if install["remediation"]["retries"] == -1 {
        let strategy = json!({"name": "RetryOnFailure", "retryInterval": "30s"});
        json_patch::merge(install, &json!({"remediation": null, "strategy": strategy}));
    }
    install["disableTakeOwnership"] = true.into();
    release["spec"]["upgrade"]["disableTakeOwnership"] = true.into();
    release["spec"]["upgrade"]["chartNameChangeStrategy"] = "InPlaceUpdate".into();
}

pub fn guard(application: &mut Value) {
    if application["spec"]["project"] == "platform-mesh-runtime"
        && let Value::Array(options) = &mut application["spec"]["syncPolicy"]["syncOptions"]
    {
        options.push("FailOnSharedResource=true".into());
    }
}

fn pull_by_digest(source: &mut Value, resolved: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (url, tag) = (text(&source["spec"]["url"]), text(&source["spec"]["ref"]["tag"]));
    let chart = format!("{}:{tag}@", url.trim_start_matches("oci://"));
    for status in resolved.as_object().into_iter().flat_map(|all| all.values()) {
        let reference = text(&status["resource"]["access"]["imageReference"]);
        if let Some((_, digest)) = reference.split_once(&chart) {
            source["spec"]["ref"]["digest"] = digest.into();
        }
    }
}

/// The tests of the model and `delivery/images.rs` check these.
fn remove_image_fixes(release: &mut Value) {
    fn remove_blank_digests(values: &mut Value) {
        if let Some(map) = values.as_object_mut() {
            map.retain(|key, value| key != "digest" || value != "");
            map.values_mut().for_each(remove_blank_digests);
        }
    }
    remove_guard(release);
    let Some(spec) = release["spec"].as_object_mut() else { return };
    if let Some(Value::Array(renderers)) = spec.get_mut("postRenderers") {
        let name = |entry: &Value| entry["kustomize"]["images"][0]["name"].to_string();
        renderers.retain(|entry| !name(entry).contains(':'));
        if renderers.is_empty() {
            spec.remove("postRenderers");
        }
    }
    remove_blank_digests(&mut release["spec"]);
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

/// Takes out the patches of the guard on data, which `delivery/data.rs` checks.
pub fn remove_guard(release: &mut Value) {
    let Some(spec) = release["spec"].as_object_mut() else { return };
    for key in ["postRenderers", "patches"] {
        if let Some(Value::Array(entries)) = spec.get_mut(key) {
            entries.retain(|entry| !entry.to_string().contains("core.platform-mesh.io/guarded"));
            if entries.is_empty() {
                spec.remove(key);
            }
        }
    }
}
