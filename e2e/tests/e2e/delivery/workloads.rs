//! Health and data on a real node, where Pods run and crash.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{DEPLOYMENT, PLATFORM_MESH, POD, STATEFUL_SET, VOLUME_CLAIM};
use platform_mesh_e2e::{
    Artifact, Build, Controllers, Image, Mark, Node, Recorder, Source, condition, eventually,
};
use serde_json::{Value, json};

use super::stage::{Stage, Technology, component};
use crate::scene::{NAME, assert_quiet, profile};

on_a_node! {
    a_crash_in_the_soak_time_is_undone_by_the_operator_in_its_pod: Flux, ArgoCd;
    good_upgrades_scaling_and_restarts_are_no_failure: Flux, ArgoCd;
    a_file_outlasts_every_update_until_the_approval: Flux, ArgoCd;
    scaling_a_stateful_set_down_deletes_no_claim: Flux, ArgoCd;
    the_status_names_why_a_workload_does_not_come_up: Flux, ArgoCd;
    a_workload_that_is_gone_or_crashes_is_degraded: Flux, ArgoCd;
}

/// Starts well, and exits after 8 s.
const CRASHES: &str = "echo the-secret-in-the-log; sleep 8; exit 3";

/// A service with a Deployment. `app` has the values of the chart's template.
fn app(mut app: Value) -> Value {
    app["replicas"] = app["replicas"].as_i64().unwrap_or(1).into();
    json!({"enabled": true, "values": {"greeting": "hello", "app": app}})
}

impl<C: Controllers> Stage<'_, C> {
    async fn set_services(&mut self, services: Value) -> Result<()> {
        let mut profile = profile(services);
        profile["components"]["deploymentTechnology"] = self.technology.name().into();
        self.mesh.set_profile(profile).await
    }

    /// Publishes this version of each service's chart. The image of the version runs `script`, if there is an image.
    async fn release(&mut self, node: &Node, version: &str, script: Option<&str>) -> Result<()> {
        if let Some(script) = script {
            node.load(&format!("example.com/app:{version}"), &Image::shell(script).await?).await?;
        }
        let names = self.mesh.profile["components"]["services"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys());
        let charts = Vec::from_iter(names.map(|name| Artifact::chart(name, Source::Oci, version)));
        self.publish(&charts).await
    }

    async fn install_apps(&mut self, node: &Node, services: Value, spec: Value) -> Result<()> {
        self.set_services(services).await?;
        self.release(node, "1.0.0", Some(Node::IDLE)).await?;
        self.mesh.set_spec(spec).await?;
        self.ready_at(1).await.map(drop)
    }

    /// Waits until a component's message has `cause`, and returns the component's entry.
    pub async fn names(&self, name: &str, cause: &str) -> Result<Value> {
        eventually(&format!("the message of {name} has {cause:?}"), || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            let entry = component(&mesh, name);
            ensure!(
                entry["message"].as_str().is_some_and(|message| message.contains(cause)),
                "{entry}"
            );
            Ok(entry.clone())
        })
        .await
    }

    async fn image_of(&self, node: &Node, name: &str) -> Result<Value> {
        Ok(node.ready_pods(&self.mesh.namespace, name).await?[0]["spec"]["containers"][0]["image"]
            .clone())
    }
}

async fn a_crash_in_the_soak_time_is_undone_by_the_operator_in_its_pod(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    stage.operator.kill();
    let flags = [
        "--subroutines-kcp-setup-enabled=false",
        "--subroutines-provider-secret-enabled=false",
        "--settle-time=2s",
    ];
    node.install_operator(
        Build::Debug,
        json!({"extraArgs": flags, "tenancy": {"trustedNamespaces": ["*"]}}),
    )
    .await?;
    let mut web = app(json!({}));
    web["dependsOn"] = json!([{"name": "api"}]);
    stage.install_apps(node, json!({"api": app(json!({})), "web": web}), json!({})).await?;
    stage.mesh.patch_spec(json!({"rollout": {"strategy": "Ordered", "soak": "60s"}})).await?;
    let pod_of_web =
        node.ready_pods(&stage.mesh.namespace, "web").await?[0]["metadata"]["uid"].take();

    stage.release(node, "2.0.0", Some(CRASHES)).await?;
    let halted = stage.until_rollout("Halted").await?;
    let message = halted["status"]["rollout"]["message"].to_string();
    assert!(
        message.contains("/api has crashed during its soak time")
            && message.contains("has exited with code 3"),
        "{message}"
    );
    assert_eq!(component(&halted, "api")["state"], "Failed");
    assert!(!halted.to_string().contains("the-secret-in-the-log"));

    stage.mesh.patch_spec(json!({"rollout": {"onFailure": "Rollback"}})).await?;
    stage.until_rollout("RolledBack").await?;
    assert_eq!(stage.image_of(node, "api").await?, "example.com/app:1.0.0");
    assert_eq!(
        node.ready_pods(&stage.mesh.namespace, "web").await?[0]["metadata"]["uid"],
        pod_of_web
    );
    stage.mesh.state("api", "Ready").await?;
    stage.assert_silent().await?;
    let requests = stage.controllers.plane().audit.requests_since(Mark::START).await?;
    assert_eq!(
        Vec::from_iter(requests.iter().filter(|request| request.code == 403)),
        Vec::<&_>::new()
    );
    Ok(())
}

async fn good_upgrades_scaling_and_restarts_are_no_failure(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    let rollout =
        json!({"rollout": {"strategy": "Ordered", "soak": "2s", "onFailure": "Rollback"}});
    let mut api = app(json!({"replicas": 2}));
    // Argo CD would take scaling for a drift, and undo it.
    api["ignoreDifferences"] =
        json!([{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]);
    stage.install_apps(node, json!({"api": api}), rollout).await?;
    let (statuses, namespace) = (stage.watch_status().await, stage.mesh.namespace.clone());
    // Each takes seconds, so the stand-in gets a few.
    let upgrades = if stage.is_real() { 20 } else { 3 };
    for revision in 2..2 + upgrades {
        stage
            .mesh
            .edit_profile(|services| {
                services["api"]["values"]["greeting"] = format!("hello {revision}").into()
            })
            .await?;
        stage.ready_at(revision).await?;
        for pod in stage
            .controllers
            .list(POD, &namespace)
            .await?
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        {
            assert_eq!(
                pod["spec"]["containers"][0]["env"][0]["value"],
                format!("hello {revision}"),
                "Ready means running"
            );
        }
    }
    for mesh in statuses.versions().await? {
        assert!(
            component(&mesh, "api")["failingSince"].is_null()
                && condition(&mesh, "Stalled").is_null(),
            "{mesh:#}"
        );
    }

    let mark = stage.controllers.plane().audit.mark();
    for action in [
        "scale deployment/api --replicas=5",
        "rollout restart deployment/api",
        "scale deployment/api --replicas=1",
    ] {
        node.kubectl(&format!("{action} -n {namespace}")).await?;
        node.kubectl(&format!("rollout status deployment/api -n {namespace}")).await?;
    }
    for pod in node.ready_pods(&namespace, "api").await? {
        node.evict(&namespace, pod["metadata"]["name"].as_str().unwrap_or_default()).await?;
    }
    node.ready_pods(&namespace, "api").await?;
    assert_quiet(stage.controllers, &mut stage.operator).await?;
    stage.controllers.plane().audit.assert_silent_since(mark).await
}

async fn a_file_outlasts_every_update_until_the_approval(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    let volume = node.add_volume("disk").await?;
    let values = |persistence: bool| json!({"db": app(json!({"persistence": persistence, "withoutClaimIn": ["2.0.0"]}))});
    stage.install_apps(node, values(true), json!({"rollout": {"onFailure": "Rollback"}})).await?;
    let exec = format!("exec deployment/db -n {} --", stage.mesh.namespace);
    node.kubectl(&format!("{exec} sh -c echo>/data/file")).await?;

    stage.set_services(values(false)).await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;
    stage.set_services(values(true)).await?;
    stage.ready_at(3).await?;
    node.ready_pods(&stage.mesh.namespace, "db").await?;
    assert_eq!(node.kubectl(&format!("{exec} sh -c cat</data/file")).await?, "\n");

    stage.release(node, "2.0.0", Some(Node::IDLE)).await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;

    stage.until_rollout("Complete").await?;
    // This version has the claim again, and the rollback drops it.
    stage.mesh.patch_spec(json!({"rollout": {"soak": "60s"}})).await?;
    stage.release(node, "3.0.0", Some(CRASHES)).await?;
    stage.until_rollout("RolledBack").await?;
    assert_eq!(stage.image_of(node, "db").await?, "example.com/app:2.0.0");
    let plan = stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;
    assert!(fs::exists(volume.join("file"))?);

    stage.mesh.approve(&plan).await?;
    stage.mesh.gone(VOLUME_CLAIM, "db").await?;
    stage.mesh.condition("PlanSubroutine", "Stopped", "has failed").await?;
    assert_eq!(stage.image_of(node, "db").await?, "example.com/app:2.0.0");
    stage.assert_settled().await
}

async fn scaling_a_stateful_set_down_deletes_no_claim(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    for volume in ["first", "second"] {
        node.add_volume(volume).await?;
    }
    let services = |replicas: u32, protect: Value| {
        let pods = json!({"metadata": {"labels": {"app": "set"}}, "spec": {
            "terminationGracePeriodSeconds": 1,
            "containers": [{"name": "main", "image": "example.com/app:1.0.0"}],
        }});
        let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}}});
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "set"}, "spec": {
            "replicas": replicas, "selector": {"matchLabels": {"app": "set"}}, "template": pods, "volumeClaimTemplates": [claim],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        }});
        json!({"db": {"enabled": true, "protect": protect, "values": {"objects": {"set": set}}}})
    };
    stage.install_apps(node, services(2, json!({})), json!({})).await?;
    let (claim, pod) =
        (stage.uid_of(VOLUME_CLAIM, "data-set-1").await?, stage.uid_of(POD, "set-0").await?);
    ensure!(claim.is_some(), "the StatefulSet has made no claim");

    stage.set_services(services(1, json!({}))).await?;
    stage.mesh.gone(POD, "set-1").await?;
    stage.ready_at(2).await?;
    stage.assert_settled().await?;
    stage.set_services(services(2, json!({}))).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.uid_of(VOLUME_CLAIM, "data-set-1").await?, claim);
    assert_eq!(stage.uid_of(POD, "set-0").await?, pod);

    stage.set_services(services(1, json!({"PersistentVolumeClaim": false}))).await?;
    let policy = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";
    stage.mesh.until(STATEFUL_SET, "set", policy, Some("Delete".into())).await?;
    stage.mesh.gone(VOLUME_CLAIM, "data-set-1").await
}

async fn the_status_names_why_a_workload_does_not_come_up(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    let (namespace, limited) = (stage.mesh.namespace.clone(), stage.mesh.second_namespace().await?);
    node.kubectl(&format!("create quota tight --hard=pods=0 -n {limited}")).await?;
    let mut over_quota = app(json!({}));
    (over_quota["targetNamespace"], over_quota["overlay"]) =
        (json!(limited), json!({"Application": {"spec": {"destination": {"namespace": limited}}}}));
    let pods = json!({"metadata": {"labels": {"app": "set"}}, "spec": {
        "containers": [{"name": "main", "image": "example.com/app:1.0.0", "volumeMounts": [{"name": "key", "mountPath": "/key"}]}],
        "volumes": [{"name": "key", "secret": {"secretName": "absent"}}],
    }});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "set"}, "spec": {"selector": {"matchLabels": {"app": "set"}}, "template": pods}});
    let services = json!({
        "no-image": app(json!({"image": "absent"})),
        "too-big": app(json!({"resources": {"requests": {"cpu": "1000"}}})),
        "no-volume": app(json!({"persistence": true})),
        "over-quota": over_quota,
        "no-secret": {"enabled": true, "values": {"objects": {"set": set}}, "templates": false},
    });
    let pods = Recorder::start(stage.controllers, &[POD]).await;
    stage.set_services(services).await?;
    stage.release(node, "1.0.0", Some(Node::IDLE)).await?;
    stage.mesh.set_spec(json!({})).await?;

    eventually("the kubelet cannot pull", || async {
        ensure!(
            pods.versions()
                .await?
                .iter()
                .any(|pod| pod["status"].to_string().contains("ErrImagePull")),
            "it has not said so"
        );
        Ok(())
    })
    .await?;
    let said = Instant::now();
    stage.names("no-image", "the image example.com/absent:1.0.0 cannot be pulled").await?;
    eprintln!("the image was named after {:?}", said.elapsed());

    stage.names("too-big", "is unschedulable: 0/1 nodes are available: 1 Insufficient cpu").await?;
    stage
        .names("no-volume", &format!("PersistentVolumeClaim {namespace}/no-volume is not bound"))
        .await?;
    stage.names("over-quota", "exceeded quota: tight").await?;
    stage.names("no-secret", "Secret absent does not exist").await?;
    let statuses = stage.watch_status().await;
    let silence = stage.controllers.plane().audit.assert_silent_for(Duration::from_secs(15)).await;
    let statuses = statuses.versions().await?;
    let changes =
        statuses.windows(2).map(|two| json_patch::diff(&two[0]["status"], &two[1]["status"]));
    silence.with_context(|| format!("{:#}", json!(Vec::from_iter(changes))))
}

async fn a_workload_that_is_gone_or_crashes_is_degraded(
    stage: &mut Stage<'_, impl Controllers>,
    node: &Node,
) -> Result<()> {
    let volume = node.add_volume("disk").await?;
    let breakable =
        "while [ ! -e /data/broken ]; do sleep 0.2; done; echo the-cause; sleep 2; exit 7";
    node.load("example.com/breakable:1.0.0", &Image::shell(breakable).await?).await?;
    let mut services = json!({"api": app(json!({"image": "breakable", "persistence": true})), "web": app(json!({}))});
    services["web"]["overlay"] =
        json!({"Application": {"spec": {"syncPolicy": {"automated": {"selfHeal": false}}}}});
    stage.install_apps(node, services, json!({"rollout": {"onFailure": "Rollback"}})).await?;
    let (command_line, namespace) = (stage.command_line().await?, stage.mesh.namespace.clone());

    stage.mesh.delete(DEPLOYMENT, "web").await?;
    let gone = stage.mesh.state("web", "Degraded").await?;
    assert_eq!(gone["message"], format!("Deployment {namespace}/web does not exist"));
    assert_eq!(command_line.run(&format!("retry web -n {namespace}")).await?.code, 0);
    node.ready_pods(&namespace, "web").await?;
    stage.ready_at(1).await?;

    fs::write(volume.join("broken"), "")?;
    let degraded = stage.mesh.state("api", "Degraded").await?;
    assert!(degraded["message"].to_string().contains("has exited with code 7"), "{degraded}");
    let status = command_line.run(&format!("status -n {namespace}")).await?.stdout;
    let logs = status
        .lines()
        .find_map(|line| line.trim().strip_prefix("kubectl "))
        .with_context(|| status.clone())?;
    eventually("the command shows the log", || async {
        ensure!(node.kubectl(logs).await?.contains("the-cause"), "it does not");
        Ok(())
    })
    .await?;

    // The container comes up and goes down again meanwhile, and nothing is rolled back.
    let mark = stage.controllers.plane().audit.mark();
    let restarts = async || {
        anyhow::Ok(stage.mesh.get(POD, degraded["pod"]["name"].as_str().unwrap_or_default()).await?["status"]["containerStatuses"][0].take())
    };
    let before = restarts().await?["restartCount"].as_i64();
    eventually("the container has crashed again", || async {
        let now = restarts().await?;
        ensure!(now["restartCount"].as_i64() > before && now["ready"] == false, "{now}");
        Ok(())
    })
    .await?;
    assert_quiet(stage.controllers, &mut stage.operator).await?;
    stage.controllers.plane().audit.assert_silent_since(mark).await?;

    fs::remove_file(volume.join("broken"))?;
    stage.mesh.delete(POD, degraded["pod"]["name"].as_str().unwrap_or_default()).await?;
    stage.ready_at(1).await?;
    assert_eq!(stage.mesh.events("ComponentRecovered").await?.len(), 2);
    Ok(())
}
