//! Every edit arrives, with one write for each object that it changes.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Mark, Platform, condition, eventually};
use serde_json::{Value, json};

use crate::scene::*;

#[tokio::test]
async fn edits_arrive_while_one_component_is_unresolved_and_another_fails() -> Result<()> {
    let platform = Platform::start().await?;
    platform.ocm.hold("late-image");
    platform.flux.fail("broken");
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mut mesh =
        Mesh::create(&platform, services(&["api", "broken", "late", "web"]), json!({})).await?;

    mesh.condition("Ready", "Stopped", "late-image").await?;
    mesh.condition("HelmReleaseSubroutine", "Stopped", "late-image").await?;
    for (name, state) in
        [("api", "Ready"), ("web", "Ready"), ("broken", "Failed"), ("late", "Resolving")]
    {
        mesh.state(name, state).await?;
    }
    assert_eq!(mesh.find(HELM_RELEASE, "late").await?, None);

    let (mark, events) = (platform.audit.mark(), mesh.events("Applied").await?.len());
    mesh.patch_spec(values("api", json!({"replicas": 2, "extra": {"a": 1}}))).await?;
    mesh.value("api", "replicas", 2).await?;
    mesh.edit_profile(|services| services["broken"]["values"] = json!({"other": true})).await?;
    mesh.until(HELM_RELEASE, "broken", "/spec/values/replicas", None).await?;
    mesh.patch_spec(json!({"values": null})).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/values/extra", None).await?;
    mesh.condition("Ready", "Stopped", "late-image").await?;
    let expected = ["api", "broken", "api"].map(|name| format!("patch helmreleases {name}"));
    assert_eq!(mesh.writes_since(mark).await?, expected);
    assert_eq!(mesh.events("Applied").await?.len(), events + 3);
    assert!(operator.log().contains("spec.values.extra, spec.values.replicas"));

    platform.ocm.release("late-image");
    platform.flux.release("broken");
    mesh.value("late", "image/tag", "1.0.0").await?;
    let writes = mesh.writes_since(Mark::START).await?;
    assert_eq!(writes.iter().filter(|write| write.ends_with("helmreleases late")).count(), 1);

    let status = mesh.ready().await?;
    assert_eq!(status["status"]["observedGeneration"], status["metadata"]["generation"]);
    assert_eq!(condition(&status, "Reconciling"), &Value::Null);
    let metrics = operator.metrics().await?;
    let updates = [("kind", "HelmRelease"), ("verb", "update")];
    // Besides the three edits, `broken` was told to retry, and then to roll back again.
    assert_eq!(metrics.sum("platform_mesh_operator_writes_total", &updates), Some(5.0));
    assert!(metrics.sum("platform_mesh_operator_writes_skipped_total", &[]) > Some(0.0));
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn every_shape_of_a_value_is_stored_exactly_in_one_generation() -> Result<()> {
    let platform =
        Platform::with_crds(if cfg!(reference_data) { Crds::Real } else { Crds::Small }).await?;
    let mut operator = platform.operator().start().await?;
    // No image, so that `values` itself comes and goes.
    let mesh = Mesh::install(&platform, profile(json!({"api": {"enabled": true}}))).await?;
    let mut generation = 1;
    let steps = json!([{"b": 1}, {}, null, {"b": null}, [], 0, false, "", "1.10", 9_007_199_254_740_993_u64, {"a.b/c": 1}]);
    for step in
        steps.as_array().into_iter().flatten().map(Some).chain([None, Some(&json!({})), None])
    {
        let mark = platform.audit.mark();
        mesh.set_spec(step.map_or(json!({}), |value| values("api", json!({"a": value})))).await?;
        mesh.ready().await?;
        let release = mesh.get(HELM_RELEASE, "api").await?;
        generation += 1;
        assert_eq!(release["spec"].get("values"), step.map(|value| json!({"a": value})).as_ref());
        assert_eq!(release["metadata"]["generation"], generation, "{step:?}");
        assert_eq!(mesh.writes_since(mark).await?.len(), 1, "{step:?}");
    }
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn drift_is_repaired_and_what_others_added_stays() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "web"])).await?;

    let theirs = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}, "finalizers": ["example.com/c"]});
    let drift = json!({"metadata": theirs, "spec": {"maxHistory": 3, "values": {"replicas": 9, "image": null}}});
    mesh.patch(HELM_RELEASE, "api", drift).await?;
    let release = mesh.value("api", "replicas", 1).await?;
    assert_eq!(release["spec"]["values"]["image"]["tag"], "1.0.0");
    let kept = [
        "/metadata/labels/team",
        "/metadata/annotations/note",
        "/metadata/finalizers/0",
        "/spec/maxHistory",
    ];
    assert_eq!(kept.map(|field| release.pointer(field).is_some()), [true; 4]);

    mesh.patch(OCI_REPOSITORY, "api", json!({"spec": {"ref": {"tag": "0.0.1"}}})).await?;
    mesh.until(OCI_REPOSITORY, "api", "/spec/ref/tag", Some(json!("1.0.0"))).await?;
    for (kind, name) in [(HELM_RELEASE, "web"), (OCI_REPOSITORY, "web"), (RESOURCE, "web-image")] {
        let uid = mesh.get(kind, name).await?["metadata"]["uid"].take();
        mesh.delete(kind, name).await?;
        eventually("it is made again", || async {
            ensure!(mesh.get(kind, name).await?["metadata"]["uid"] != uid);
            Ok(())
        })
        .await?;
    }
    let tidy = json!({"labels": {"team": null}, "annotations": null, "finalizers": null});
    mesh.patch(HELM_RELEASE, "api", json!({"metadata": tidy, "spec": {"maxHistory": null}}))
        .await?;
    mesh.assert_converged(&mut operator).await?;
    assert_eq!(mesh.revisions().await?, [1]);
    Ok(())
}

#[tokio::test]
async fn a_change_of_source_or_of_a_list_item_leaves_nothing_behind() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api", "web"])).await?;

    for (switch, kind) in [("helmRepo", HELM_REPOSITORY), ("gitRepo", GIT_REPOSITORY)] {
        mesh.edit_profile(|services| services["api"][switch] = json!(true)).await?;
        mesh.until(HELM_RELEASE, "api", "/spec/chart/spec/sourceRef/kind", Some(json!(kind.kind)))
            .await?;
    }
    for dependency in [json!({"name": "api", "namespace": "data"}), json!({"name": "api"})] {
        mesh.edit_profile(|services| services["web"]["dependsOn"] = json!([dependency])).await?;
        mesh.until(HELM_RELEASE, "web", "/spec/dependsOn/0", Some(dependency)).await?;
    }
    mesh.edit_profile(|services| services["web"]["imageResources"] = json!([])).await?;
    mesh.gone(RESOURCE, "web-image").await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn spec_wait_holds_ready_until_its_objects_have_their_condition() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let target = |more: Value| {
        let mut target = json!({"group": "", "version": "v1", "kind": "Pod", "conditionType": "Ready", "conditionStatus": "True"});
        target
            .as_object_mut()
            .into_iter()
            .for_each(|t| t.extend(more.as_object().cloned().unwrap_or_default()));
        json!({"wait": {"resourceTypes": [target]}})
    };

    mesh.set_spec(target(json!({"matchLabels": {"app": "db"}}))).await?;
    mesh.ready().await?;
    let pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    platform.apply_object(&mesh.object(POD, "db-0", pod)).await?;
    mesh.condition("Ready", "Stopped", "db-0 does not have Ready=True").await?;
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    platform.patch_status(POD, &mesh.namespace, "db-0", ready).await?;
    mesh.ready().await?;

    mesh.set_spec(target(json!({"matchLabels": {"app": "db,other=x"}}))).await?;
    mesh.condition("Ready", "InvalidInput", "spec.wait.resourceTypes[0]").await?;
    for (more, reason, text) in [
        (json!({"name": "a,b=c", "namespace": mesh.namespace}), "Stopped", "a,b=c does not exist"),
        (json!({"group": "example.com", "kind": "Widget"}), "Stopped", "CRD of Widget"),
        (json!({"name": "db-0", "namespace": mesh.namespace}), "Complete", ""),
    ] {
        mesh.set_spec(target(more)).await?;
        mesh.condition("WaitSubroutine", reason, text).await?;
    }
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_hot_fix_that_joins_the_input_also_leaves_with_it() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.patch(
        HELM_RELEASE,
        "api",
        json!({"spec": {"values": {"debug": {"on": true}, "mine": 1}}}),
    )
    .await?;
    mesh.set_spec(values("api", json!({"debug": {"on": true}}))).await?;
    mesh.ready().await?;

    // Paused, so that the removal has to outlast another revision and a restart.
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"suspend": true}})).await?;
    mesh.state("api", "Paused").await?;
    for spec in [json!({}), values("api", json!({"replicas": 2}))] {
        mesh.set_spec(spec).await?;
        mesh.condition("Ready", "Suspended", "spec.values.debug").await?;
    }
    restart(&mut operator, 1).await?;
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"suspend": null}})).await?;
    let release = mesh.value("api", "replicas", 2).await?;
    assert_eq!(
        (release["spec"]["values"].get("debug"), &release["spec"]["values"]["mine"]),
        (None, &json!(1))
    );
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"values": {"mine": null}}})).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_new_chart_version_is_not_ready_until_its_source_is() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;

    platform.flux.fail_source("api");
    platform.ocm.set_version("api-chart", "2.0.0");
    let mesh = mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(json!(2))).await?;
    assert!(condition(&mesh, "Ready")["message"].to_string().contains("OCIRepository"));
    assert_eq!(
        (&mesh["status"]["revision"], &mesh["status"]["lastReadyRevision"]),
        (&json!(2), &json!(1))
    );
    Ok(())
}
