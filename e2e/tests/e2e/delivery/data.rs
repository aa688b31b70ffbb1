//! The guard on data: what a chart drops stays until its deletion is approved. No Pod runs here.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{
    APPLICATION, CLUSTER_ROLE_BINDING, CONFIG_MAP, CRD, HELM_RELEASE, Kind, NAMESPACE,
    PLATFORM_MESH, SECRET, VOLUME_CLAIM,
};
use platform_mesh_e2e::{
    Artifact, Controllers, OPERATOR_USER, Platform, RealPlatform, Source, eventually,
};
use serde_json::{Value, json};

use super::stage::{Stage, Technology, database};
use crate::backup::{Managers, restore};
use crate::delivery::stage::MANIFESTS;
use crate::scene::{NAME, profile};

with_objects! {
    what_a_chart_drops_stays_until_its_deletion_is_approved: Flux, ArgoCd;
    an_uninstall_names_the_data_that_goes_with_it: Flux, ArgoCd;
    protect_adds_kinds_and_takes_them_off: Flux, ArgoCd;
    an_object_that_owns_a_claim_is_guarded: Flux, ArgoCd;
    a_release_that_runs_is_guarded_without_an_upgrade: Flux;
    the_rollback_of_helm_keeps_a_new_claim_while_no_operator_runs: Flux;
    data_is_guarded_without_the_right_to_mark_it: Flux, ArgoCd;
    a_reinstall_and_a_teardown_delete_the_data: Flux, ArgoCd;
    a_claim_that_is_kept_only_by_hand_is_named_by_the_uninstall: Flux;
    a_teardown_spares_copies_and_what_the_chart_has_come_to_keep: Flux;
    a_namespace_and_a_crd_stay_while_a_release_uses_them: Flux, ArgoCd;
    a_suspended_release_is_guarded_before_its_edit_arrives: Flux;
    a_claim_with_another_policy_in_its_chart_is_guarded: Flux;
    a_hook_replaces_no_claim: Flux;
}

/// Argo CD has no health check of its own for this kind, which would need a controller.
pub const DATABASE: Kind = Kind::new("druid.gardener.cloud/v1", "Etcd", "etcds");
pub const WIDGET: Kind = Kind::new("example.com/v1", "Widget", "widgets");

pub fn crd_of(kind: Kind) -> Value {
    let group = kind.api_version.split('/').next().unwrap_or_default();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": CRD.api_version, "kind": CRD.kind, "metadata": {"name": format!("{}.{group}", kind.plural)},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub fn object(kind: Kind, name: &str) -> Value {
    let mut object =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}});
    if kind == VOLUME_CLAIM {
        object["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    }
    object
}

/// The service `db`, whose chart has these objects.
pub fn with(objects: &[&Value], settings: Value) -> Value {
    let mut entry = database(settings);
    let objects =
        objects.iter().enumerate().map(|(index, object)| (format!("o{index}"), (*object).clone()));
    entry["values"]["objects"] = objects.collect();
    entry["values"]["withClaim"] = false.into();
    entry["imageResources"] = json!([]);
    profile(json!({"db": entry}))
}

/// Adds the service `store`, whose chart has these objects.
pub fn with_store(mut profile: Value, objects: &[&Value], settings: Value) -> Value {
    profile["components"]["services"]["store"] =
        with(objects, settings)["components"]["services"]["db"].take();
    profile
}

impl<C: Controllers> Stage<'_, C> {
    pub async fn install_with(&mut self, profile: Value, spec: Value) -> Result<()> {
        self.publish(
            &["db", "other", "store"].map(|name| Artifact::chart(name, Source::Oci, "1.0.0")),
        )
        .await?;
        self.edit(profile).await?;
        self.mesh.set_spec(spec).await?;
        self.ready_at(1).await.map(drop)
    }

    pub async fn edit(&mut self, mut profile: Value) -> Result<()> {
        profile["components"]["deploymentTechnology"] = self.technology.name().into();
        // A plan that removes every release always waits.
        profile["components"]["services"]["other"] = json!({"enabled": true});
        self.mesh.set_profile(profile).await
    }

    /// `None` if the object is gone or is being deleted.
    pub async fn uid_of(&self, kind: Kind, name: &str) -> Result<Option<String>> {
        let namespace = if [CRD, NAMESPACE].contains(&kind) { "" } else { &self.mesh.namespace };
        let found = self
            .controllers
            .find(kind, namespace, name)
            .await?
            .filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        Ok(found.and_then(|it| it["metadata"]["uid"].as_str().map(String::from)))
    }

    pub async fn deleted(&self, kind: Kind, name: &str) -> Result<()> {
        eventually(&format!("{} {name} is deleted", kind.kind), || async {
            ensure!(self.uid_of(kind, name).await?.is_none(), "it exists");
            Ok(())
        })
        .await
    }

    /// Waits until the status lists that many kept objects, and returns the PlatformMesh.
    pub async fn keeps(&self, count: usize) -> Result<Value> {
        eventually(&format!("{count} objects are kept"), || async {
            let mesh = self.mesh.get(PLATFORM_MESH, NAME).await?;
            ensure!(
                mesh["status"]["keptObjects"].as_array().map_or(0, Vec::len) == count,
                "{:#}",
                mesh["status"]
            );
            Ok(mesh)
        })
        .await
    }
}

async fn what_a_chart_drops_stays_until_its_deletion_is_approved(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.controllers.install_crds(&[crd_of(DATABASE)]).await?;
    let mut guarded = vec![(VOLUME_CLAIM, "data"), (NAMESPACE, "archive"), (DATABASE, "etcd")];
    let mut objects = Vec::from_iter(guarded.iter().map(|(kind, name)| object(*kind, name)));
    objects.extend([crd_of(WIDGET), object(CONFIG_MAP, "settings")]);
    // Argo CD does not track a CRD, and so never prunes one.
    guarded.extend((stage.technology == Technology::Flux).then_some((CRD, "widgets.example.com")));
    let (guarded, count) = (guarded.iter().copied(), guarded.len());
    let (whole, bare) = (with(&Vec::from_iter(&objects), json!({})), with(&[], json!({})));
    stage.install_with(whole.clone(), json!({"approval": {"autoPrune": true}})).await?;
    let mut uids = Vec::new();
    for (kind, name) in guarded.clone() {
        uids.push(stage.uid_of(kind, name).await?.context("it is not installed")?);
    }

    stage.edit(bare.clone()).await?;
    stage.keeps(count).await?;
    let plan = stage.mesh.plan("the plan deletes").await?;
    stage.deleted(CONFIG_MAP, "settings").await?;
    let impact = &plan["impacts"][0];
    assert_eq!((&impact["type"], &plan["remove"]), (&json!("deletion"), &json!(count)));
    let named = Vec::from_iter(
        impact["deletes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|object| object["uid"].as_str()),
    );
    assert!(uids.iter().all(|uid| named.contains(&&**uid)), "{plan:#}");
    stage.mesh.state("db", "Ready").await?;
    stage.assert_settled().await?;
    let kept = stage.operator.metrics().await?.sum("platform_mesh_operator_kept_object", &[]);
    assert_eq!(kept, Some(count as f64));

    assert!(stage.uid_of(CRD, "widgets.example.com").await?.is_some());

    stage.edit(whole).await?;
    assert_eq!(stage.ready_at(3).await?["status"]["plan"], Value::Null);
    stage.keeps(0).await?;
    for ((kind, name), uid) in guarded.clone().zip(&uids) {
        assert_eq!(stage.uid_of(kind, name).await?.as_ref(), Some(uid));
    }

    // The earlier plan's id approves nothing, although the objects are the same.
    stage.mesh.approve(&plan).await?;
    stage.edit(bare).await?;
    stage.keeps(count).await?;
    assert_ne!(stage.mesh.plan("the plan deletes").await?["id"], plan["id"]);
    let (command_line, namespace) = (stage.command_line().await?, &stage.mesh.namespace);
    let approved = command_line.run(&format!("approve --yes -n {namespace}")).await?;
    assert!(
        approved.code == 0
            && approved
                .stdout
                .contains(&format!("PersistentVolumeClaim {namespace}/data (UID {}", uids[0])),
        "{approved:#?}"
    );
    for (kind, name) in guarded {
        stage.deleted(kind, name).await?;
    }
    stage.ready_at(5).await?;
    stage.keeps(0).await?;
    stage.assert_settled().await
}

async fn an_uninstall_names_the_data_that_goes_with_it(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let [data, old, mut archive] =
        ["data", "old", "archive"].map(|name| object(VOLUME_CLAIM, name));
    archive["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let forbid = json!({"removal": "Forbid"});
    stage
        .install_with(
            with(&[&data, &old, &archive], forbid.clone()),
            json!({"approval": {"autoPrune": true}}),
        )
        .await?;

    // With `Forbid`, nothing offers to delete what the chart drops.
    stage.edit(with(&[&data, &archive], forbid)).await?;
    stage.keeps(1).await?;
    assert_eq!(stage.ready_at(2).await?["status"]["plan"], Value::Null);
    stage.edit(with(&[&data, &archive], json!({}))).await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;

    stage.edit(profile(json!({}))).await?;
    let namespace = stage.mesh.namespace.clone();
    let plan = stage.mesh.plan("the plan uninstalls").await?;
    let mut going = Vec::from_iter(
        plan["impacts"][0]["deletes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|object| object["name"].as_str()),
    );
    going.sort_unstable();
    assert_eq!(going, ["data", "old"], "{plan:#}");
    let shown =
        stage.command_line().await?.run(&format!("plan -n {namespace} -o json")).await?.json()?;
    assert_eq!((&shown["id"], &shown["impacts"]), (&plan["id"], &plan["impacts"]));
    assert!(stage.uid_of(VOLUME_CLAIM, "data").await?.is_some());

    stage.mesh.approve(&plan).await?;
    for name in going {
        stage.deleted(VOLUME_CLAIM, name).await?;
    }
    stage.ready_at(4).await?;
    assert!(stage.uid_of(VOLUME_CLAIM, "archive").await?.is_some());
    stage.assert_settled().await
}

async fn protect_adds_kinds_and_takes_them_off(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let (cache, key) = (object(VOLUME_CLAIM, "cache"), object(SECRET, "key"));
    stage.install_with(with(&[&cache, &key], json!({})), json!({})).await?;
    stage.mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;

    let protect = json!({"protect": {"Secret": true, "PersistentVolumeClaim": false}});
    stage.edit(with(&[&cache, &key], protect.clone())).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan sets `protect`").await?).await?;
    stage.ready_at(2).await?;

    stage.edit(with(&[], protect)).await?;
    stage.mesh.approve(&stage.mesh.plan("1 to change").await?).await?;
    stage.deleted(VOLUME_CLAIM, "cache").await?;
    stage.mesh.plan("the plan deletes Secret").await?;

    // Without the operator's mark, the object is one that a user keeps for good.
    stage
        .mesh
        .patch(
            SECRET,
            "key",
            json!({"metadata": {"annotations": {"core.platform-mesh.io/guarded": null}}}),
        )
        .await?;
    stage.ready_at(3).await?;
    assert!(stage.uid_of(SECRET, "key").await?.is_some());
    stage.assert_settled().await
}

async fn an_object_that_owns_a_claim_is_guarded(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.controllers.install_crds(&[crd_of(WIDGET)]).await?;
    stage
        .install_with(
            with(&[&object(WIDGET, "store"), &object(WIDGET, "stateless")], json!({})),
            json!({}),
        )
        .await?;

    // The widget's operator makes the claim through an object of its own.
    let mut owner = stage.mesh.get(WIDGET, "store").await?;
    for (kind, name) in [(CONFIG_MAP, "between"), (VOLUME_CLAIM, "store-0")] {
        let mut made = stage.mesh.object(kind, name, object(kind, name));
        let metadata = &owner["metadata"];
        made["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}]);
        owner = stage.controllers.apply_object(&made).await?;
    }
    stage
        .mesh
        .until(
            WIDGET,
            "store",
            "/metadata/annotations/core.platform-mesh.io~1guarded",
            Some("true".into()),
        )
        .await?;

    stage.edit(with(&[], json!({}))).await?;
    stage.deleted(WIDGET, "stateless").await?;
    let plan = stage.mesh.plan("the plan deletes Widget").await?;
    stage.assert_settled().await?;
    stage.mesh.approve(&plan).await?;
    stage.deleted(WIDGET, "store").await
}

/// A release without the guard's patches is what an earlier version of the operator, or a plain Flux, has left.
async fn a_release_that_runs_is_guarded_without_an_upgrade(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let data = object(VOLUME_CLAIM, "data");
    stage.install_with(with(&[&data], json!({})), json!({})).await?;
    let helm_revision = stage.without_the_guard().await?;

    stage.operator.restart().await?;
    stage
        .mesh
        .until(
            VOLUME_CLAIM,
            "data",
            "/metadata/annotations/helm.sh~1resource-policy",
            Some("keep".into()),
        )
        .await?;
    eventually("the pass has recorded its event", || stage.assert_silent()).await?;
    stage.assert_settled().await?;
    assert_eq!(stage.installed("db").await?.helm_revision, helm_revision);

    // The edit comes before the operator has seen the release.
    let helm_revision = stage.without_the_guard().await?;
    stage.edit(with(&[], json!({}))).await?;
    stage.operator.restart().await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;
    assert_eq!(stage.installed("db").await?.helm_revision, helm_revision + 1);
    assert!(stage.mesh.get(HELM_RELEASE, "db").await?["spec"]["postRenderers"].is_array());
    Ok(())
}

impl<C: Controllers> Stage<'_, C> {
    /// Kills the operator, and takes the guard off the release `db` and its claim `data`. Returns the Helm revision.
    pub async fn without_the_guard(&self) -> Result<u32> {
        self.operator.kill();
        let release =
            self.mesh.patch(HELM_RELEASE, "db", json!({"spec": {"postRenderers": null}})).await?;
        let generation = Some(release["metadata"]["generation"].clone());
        self.mesh.until(HELM_RELEASE, "db", "/status/observedGeneration", generation).await?;
        let marks = json!({"helm.sh/resource-policy": null, "core.platform-mesh.io/guarded": null});
        self.mesh.patch(VOLUME_CLAIM, "data", json!({"metadata": {"annotations": marks}})).await?;
        Ok(self.installed("db").await?.helm_revision)
    }

    /// Leaves the operator every right but those on claims, of which it keeps `verbs`.
    pub async fn limit_claims_to(&self, verbs: &[&str]) -> Result<()> {
        let groups = [
            "apps",
            "batch",
            "argoproj.io",
            "core.platform-mesh.io",
            "providers.platform-mesh.io",
            "delivery.ocm.software",
            "apiextensions.k8s.io",
        ];
        let flux = ["source", "helm", "kustomize"].map(|name| format!("{name}.toolkit.fluxcd.io"));
        let rules = json!([
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": flux, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["secrets", "configmaps", "events", "pods", "namespaces", "persistentvolumes"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": verbs},
        ]);
        let (rbac, metadata) = (CLUSTER_ROLE_BINDING.api_version, json!({"name": "limited"}));
        self.controllers.apply_object(&json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules})).await?;
        let (role, user) = (
            json!({"kind": "ClusterRole", "name": "limited"}),
            json!([{"kind": "User", "name": OPERATOR_USER}]),
        );
        self.controllers.apply_object(&json!({"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": user})).await?;
        if self.controllers.find(CLUSTER_ROLE_BINDING, "", OPERATOR_USER).await?.is_some() {
            self.controllers.delete(CLUSTER_ROLE_BINDING, "", OPERATOR_USER).await?;
        }
        Ok(())
    }
}

async fn the_rollback_of_helm_keeps_a_new_claim_while_no_operator_runs(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage
        .install_with(with(&[], json!({"upgrade": {"remediation": {"retries": 1}}})), json!({}))
        .await?;
    stage.operator.kill();
    let refused =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "without-ports"}});
    let objects = json!({"claim": object(VOLUME_CLAIM, "data"), "refused": refused});
    stage.mesh.patch(HELM_RELEASE, "db", json!({"spec": {"values": {"objects": objects}}})).await?;
    eventually("Helm has rolled the release back", || async {
        let release = stage.mesh.get(HELM_RELEASE, "db").await?;
        ensure!(
            platform_mesh_e2e::condition(&release, "Stalled")["reason"] == "RetriesExceeded",
            "{:#}",
            release["status"]
        );
        Ok(())
    })
    .await?;
    assert!(stage.uid_of(VOLUME_CLAIM, "data").await?.is_some());
    Ok(())
}

async fn data_is_guarded_without_the_right_to_mark_it(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.limit_claims_to(&["list", "watch"]).await?;
    stage
        .install_with(
            with(&[&object(VOLUME_CLAIM, "data"), &object(CONFIG_MAP, "settings")], json!({})),
            json!({}),
        )
        .await?;
    if stage.technology == Technology::Flux {
        stage.without_the_guard().await?;
    }
    stage.operator.kill();
    stage.edit(with(&[], json!({}))).await?;
    stage.operator.restart().await?;

    let plan = stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;
    stage.deleted(CONFIG_MAP, "settings").await?;
    stage.mesh.state("db", "Ready").await?;
    stage.mesh.approve(&plan).await?;
    stage
        .mesh
        .condition(
            "PruneSubroutine",
            "Error",
            r#"{apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, delete]}"#,
        )
        .await?;
    assert!(stage.uid_of(VOLUME_CLAIM, "data").await?.is_some());

    stage.limit_claims_to(&["*"]).await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    stage.ready_at(3).await?;
    if stage.technology == Technology::ArgoCd {
        stage
            .mesh
            .until(APPLICATION, "db", "/spec/syncPolicy/automated/prune", Some(true.into()))
            .await?;
    }
    stage.assert_settled().await
}

async fn a_reinstall_and_a_teardown_delete_the_data(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let data = object(VOLUME_CLAIM, "data");
    stage.install_with(with(&[&data], json!({})), json!({"deletionPolicy": "Delete"})).await?;
    let elsewhere = stage.mesh.second_namespace().await?;
    let moved = json!({"targetNamespace": elsewhere, "overlay": {"Application": {"spec": {"destination": {"namespace": elsewhere}}}}});
    stage.edit(with(&[&data], moved)).await?;
    stage.mesh.approve(&stage.mesh.plan("(which deletes PersistentVolumeClaim").await?).await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    // The AppProject's new destination goes ahead as a revision of its own.
    stage.ready_at(if stage.technology == Technology::Flux { 2 } else { 3 }).await?;
    stage.controllers.get(VOLUME_CLAIM, &elsewhere, "data").await?;

    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(stage.controllers.find(VOLUME_CLAIM, &elsewhere, "data").await?, None);
    Ok(())
}

/// Helm's uninstall reads the annotation from the manifest, and not from the live object.
async fn a_claim_that_is_kept_only_by_hand_is_named_by_the_uninstall(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let spec = json!({"approval": {"autoPrune": true}});
    stage.install_with(with(&[&object(VOLUME_CLAIM, "data")], json!({})), spec).await?;
    stage.without_the_guard().await?;
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    stage.mesh.patch(VOLUME_CLAIM, "data", keep).await?;
    stage.edit(profile(json!({}))).await?;
    stage.operator.restart().await?;
    stage.mesh.plan("(which deletes PersistentVolumeClaim").await.map(drop)
}

async fn a_teardown_spares_copies_and_what_the_chart_has_come_to_keep(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let [mut data, cache] = ["data", "cache"].map(|name| object(VOLUME_CLAIM, name));
    let spec = json!({"deletionPolicy": "Delete"});
    stage.install_with(with(&[&data, &cache], json!({})), spec).await?;
    let (admin, elsewhere) =
        (&stage.controllers.plane().admin, stage.mesh.second_namespace().await?);
    let original = stage.mesh.get(VOLUME_CLAIM, "cache").await?;
    let (mut restored, mut copied) = (original.clone(), original);
    restored["metadata"]["namespace"] = elsewhere.as_str().into();
    restore(admin, &restored, Managers::Kept).await?;

    stage.without_the_guard().await?;
    stage.operator.restart().await?;
    let marker = "/metadata/annotations/core.platform-mesh.io~1guarded";
    stage.mesh.until(VOLUME_CLAIM, "data", marker, Some("true".into())).await?;
    data["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    stage.edit(with(&[&data, &cache], json!({}))).await?;
    assert_eq!(stage.ready_at(2).await?["status"]["keptObjects"], Value::Null);
    copied["metadata"]["name"] = "copy".into();
    restore(admin, &copied, Managers::Replaced).await?;

    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;
    stage.deleted(VOLUME_CLAIM, "cache").await?;
    for name in ["data", "copy"] {
        assert!(stage.uid_of(VOLUME_CLAIM, name).await?.is_some(), "{name}");
    }
    let restored = stage.controllers.get(VOLUME_CLAIM, &elsewhere, "cache").await?;
    assert_eq!(restored["metadata"]["deletionTimestamp"], Value::Null);
    Ok(())
}

async fn a_namespace_and_a_crd_stay_while_a_release_uses_them(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let (crd, data) = (crd_of(DATABASE), object(VOLUME_CLAIM, "data"));
    let archive = object(NAMESPACE, "archive");
    let mut settings = object(CONFIG_MAP, "settings");
    settings["metadata"]["namespace"] = "archive".into();
    let both = |first: &[&Value], second: &[&Value]| {
        with_store(with(first, json!({})), second, json!({"dependsOn": [{"name": "db"}]}))
    };
    let etcd = object(DATABASE, "etcd");
    // An AppProject admits only the components' own namespaces, and Argo CD does not track a CRD.
    let (users, kept_in_use, kept_at_last) = match stage.technology {
        Technology::Flux => (vec![&etcd, &settings], 1, 3),
        Technology::ArgoCd => (vec![&etcd], 2, 1),
    };
    stage.install_with(both(&[&crd, &archive, &data], &users), json!({})).await?;

    stage.edit(both(&[], &users)).await?;
    stage.keeps(kept_in_use).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan deletes").await?).await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    stage.ready_at(3).await?;
    assert!(stage.uid_of(DATABASE, "etcd").await?.is_some());

    stage.edit(both(&[], &[])).await?;
    stage.keeps(kept_at_last).await.map(drop)
}

async fn a_suspended_release_is_guarded_before_its_edit_arrives(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.limit_claims_to(&["list", "watch"]).await?;
    let data = object(VOLUME_CLAIM, "data");
    stage.install_with(with(&[&data], json!({})), json!({})).await?;
    stage.without_the_guard().await?;
    // As the profile has suspended the release under an earlier version: no person is the field's manager.
    stage.mesh.patch(HELM_RELEASE, "db", json!({"spec": {"suspend": true}})).await?;
    let mut managers =
        stage.mesh.get(HELM_RELEASE, "db").await?["metadata"]["managedFields"].take();
    managers.as_array_mut().context("no managers")?.retain(|it| it["manager"] != "kubectl-edit");
    stage.mesh.patch(HELM_RELEASE, "db", json!({"metadata": {"managedFields": managers}})).await?;
    stage.edit(with(&[&data], json!({"suspend": true}))).await?;
    stage.operator.restart().await?;
    stage.mesh.state("db", "Suspended").await?;

    stage.edit(with(&[], json!({}))).await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?;
    stage.assert_settled().await
}

async fn a_claim_with_another_policy_in_its_chart_is_guarded(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let mut data = object(VOLUME_CLAIM, "data");
    data["metadata"]["annotations"] = json!({"helm.sh/resource-policy": ""});
    stage.limit_claims_to(&["list", "watch"]).await?;
    stage.install_with(with(&[&data], json!({})), json!({})).await?;
    stage.edit(with(&[], json!({}))).await?;
    stage.mesh.plan("the plan deletes PersistentVolumeClaim").await.map(drop)
}

#[tokio::test]
async fn with_the_rights_of_one_namespace_a_deleted_release_comes_back_to_its_claim() -> Result<()>
{
    let platform = Platform::start().await?;
    platform.flux.run_helm(&platform.plane).await?;
    let stage = &mut Stage::prepare(&platform, Technology::Flux).await?;
    stage.operator.kill();
    let scope = format!("--watch-namespaces={}", stage.mesh.namespace);
    stage.operator = platform.operator().args([scope]).start().await?;
    stage.install_with(with(&[&object(VOLUME_CLAIM, "data")], json!({})), json!({})).await?;
    let (claim, release) =
        (stage.uid_of(VOLUME_CLAIM, "data").await?, stage.uid_of(HELM_RELEASE, "db").await?);
    stage.mesh.delete(HELM_RELEASE, "db").await?;
    eventually("the release is back", || async {
        let now = stage.uid_of(HELM_RELEASE, "db").await?;
        ensure!(now.is_some() && now != release, "the release has the UID {now:?}");
        Ok(())
    })
    .await?;
    assert_eq!(stage.uid_of(VOLUME_CLAIM, "data").await?, claim);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_kustomization_keeps_what_it_drops() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let mut profile = stage.mesh.profile.clone();
    profile["infra"]["gatewayApi"]["protect"] = json!({"ConfigMap": true});
    stage.mesh.set_profile(profile).await?;
    stage.install().await?;

    let patch = "{apiVersion: v1, kind: ConfigMap, metadata: {name: any}, $patch: delete}";
    let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": patch}]);
    let overlay = json!({"Kustomization": {"spec": {"patches": patches}}});
    stage.mesh.patch_spec(json!({"infraValues": {"gatewayApi": {"overlay": overlay}}})).await?;
    let plan = stage.mesh.plan("the plan deletes ConfigMap").await?;
    stage.assert_settled().await?;
    assert!(stage.uid_of(CONFIG_MAP, MANIFESTS).await?.is_some());
    stage.mesh.approve(&plan).await?;
    stage.deleted(CONFIG_MAP, MANIFESTS).await?;
    stage.ready_at(3).await.map(drop)
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_force_makes_an_object_anew_unless_it_is_guarded() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let mut profile = stage.mesh.profile.clone();
    profile["components"]["services"] = json!({});
    // The overlay turns the manifests' ConfigMap into a claim.
    let with_claim = |mode: &str, is_guarded: bool| {
        let mut spec = object(VOLUME_CLAIM, "")["spec"].take();
        spec["accessModes"] = json!([mode]);
        let patch = json!([
            {"op": "replace", "path": "/kind", "value": VOLUME_CLAIM.kind},
            {"op": "remove", "path": "/data"}, {"op": "add", "path": "/spec", "value": spec},
        ]);
        let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": patch.to_string()}]);
        let entry = json!({
            "overlay": {"Kustomization": {"spec": {"force": true, "wait": false, "patches": patches}}},
            "healthChecks": [{"kind": VOLUME_CLAIM.kind, "ignore": true}],
            "protect": {VOLUME_CLAIM.kind: is_guarded},
        });
        let mut profile = profile.clone();
        json_patch::merge(&mut profile["infra"]["gatewayApi"], &entry);
        profile
    };
    stage.mesh.set_profile(with_claim("ReadWriteOnce", true)).await?;
    stage.install().await?;
    let before = stage.uid_of(VOLUME_CLAIM, MANIFESTS).await?.context("there is no claim")?;

    stage.mesh.set_profile(with_claim("ReadWriteMany", true)).await?;
    stage.failed_with(MANIFESTS, "immutable").await?;
    assert_eq!(stage.uid_of(VOLUME_CLAIM, MANIFESTS).await?.as_ref(), Some(&before));

    stage.mesh.set_profile(with_claim("ReadOnlyMany", false)).await?;
    eventually("Flux has deleted the claim", || async {
        ensure!(stage.uid_of(VOLUME_CLAIM, MANIFESTS).await?.as_ref() != Some(&before));
        Ok(())
    })
    .await
}

/// By default Helm deletes a hook's object before each run of the hook.
async fn a_hook_replaces_no_claim(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let mut data = object(VOLUME_CLAIM, "data");
    let restored = stage.mesh.object(VOLUME_CLAIM, "data", data.clone());
    stage.controllers.apply_object(&restored).await?;
    let uid = stage.uid_of(VOLUME_CLAIM, "data").await?;
    // No controller binds a claim here, and Helm waits for no hook of this kind.
    data["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
    stage.install_with(with(&[&data], json!({})), json!({})).await?;
    stage.edit(with(&[&data, &object(CONFIG_MAP, "more")], json!({}))).await?;
    stage.ready_at(2).await?;
    let claim = stage.mesh.get(VOLUME_CLAIM, "data").await?;
    assert_eq!(claim["metadata"]["annotations"]["helm.sh/hook"], "pre-install,pre-upgrade");
    assert_eq!(stage.uid_of(VOLUME_CLAIM, "data").await?, uid);
    Ok(())
}
