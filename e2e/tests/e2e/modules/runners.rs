//! The Pods of runs: their settings, their queue, and what keeps them from running.

use std::net::TcpListener;

use platform_mesh_e2e::kinds::POD;

use super::*;

#[tokio::test]
async fn runs_take_turns_also_across_a_restart() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let mut operator =
        lab.platform.operator().args(Jobs::FLAGS).args(["--module-max-runs=1"]).start().await?;
    lab.jobs.hold_before("plan")?;
    let first = lab.module("first", DATABASE, json!({})).await?;
    lab.jobs.held().await?;
    let mut others = Vec::new();
    for name in ["a", "b"] {
        others.push(lab.module(name, DATABASE, json!({})).await?);
        others[others.len() - 1].shows("Stopped", "the run is queued, since at most 1").await?;
    }
    lab.assert_silent(&mut operator, 3).await?;
    assert_eq!(lab.platform.list(JOB, NAMESPACE).await?.len(), 1);
    lab.jobs.let_go("plan")?;
    for db in others.iter().chain([&first]) {
        db.ready().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_pod_has_its_settings_and_the_status_names_what_is_in_its_way() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let host = json!({"runner": {"volumes": [{"name": "host", "hostPath": {"path": "/"}}]}});
    let db = lab.module("db", DATABASE, host).await?;
    db.shows("InvalidInput", "spec.runner.volumes[0]: a volume needs a name, and one of").await?;

    let runner = json!({
        "labels": {"azure.workload.identity/use": "true"},
        "resources": {"requests": {"cpu": 1}},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
    });
    lab.jobs.hold_before("plan")?;
    db.edit(json!({"runner": runner})).await?;
    lab.jobs.held().await?;
    let pod = lab.platform.list(POD, NAMESPACE).await?.remove(0);
    for (pointer, expected) in [
        ("/metadata/labels/azure.workload.identity~1use", "true"),
        ("/spec/containers/0/resources/requests/cpu", "1"),
        ("/spec/tolerations/0/key", "infra"),
        ("/spec/containers/0/volumeMounts/1/mountPath", "/keys"),
    ] {
        assert_eq!(pod.pointer(pointer), Some(&expected.into()), "{pointer}");
    }

    // This is what the node controller leaves of a Pod whose node is lost.
    let (name, mut containers) = (
        pod["metadata"]["name"].as_str().context("no name")?,
        pod["status"]["containerStatuses"].clone(),
    );
    containers[0]["ready"] = true.into();
    let lost = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": containers});
    lab.platform.patch_status(POD, NAMESPACE, name, lost).await?;
    db.shows("Stopped", &format!("the node stand-in of Pod {name} does not answer")).await?;
    lab.jobs.let_go("plan")?;
    db.ready().await?;

    let mut artifact = lab.artifacts.add(&[("database/main.tf", "")])?;
    artifact["url"] =
        format!("http://{}/a.tar.gz", TcpListener::bind("127.0.0.1:0")?.local_addr()?).into();
    lab.platform.flux.serve("db", json!({"": artifact}));
    db.shows("Error", "NetworkPolicy admits no runner").await.map(drop)
}
