//! A chart that names objects which exist. Its release takes those that it may, and no other.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{
    APPLICATION, CONFIG_MAP, HELM_RELEASE, NAMESPACE, SERVICE_ACCOUNT, VOLUME_CLAIM,
};
use platform_mesh_e2e::{Controllers, RealPlatform, eventually};
use serde_json::{Value, json};

use super::data::{DATABASE, WIDGET, crd_of, object, with, with_store};
use super::stage::{Stage, Technology};

with_objects! {
    a_namespace_is_taken_and_the_object_of_a_helm_install_is_not: Flux, ArgoCd;
    a_rename_with_keep_takes_only_the_old_releases_objects: Flux, ArgoCd;
    an_edit_takes_each_object_only_on_request: Flux, ArgoCd;
    a_claim_in_another_namespace_is_untouched_until_it_is_adopted: Flux, ArgoCd;
    the_namespace_of_a_kustomization_is_not_taken: Flux, ArgoCd;
    of_two_releases_only_one_takes_a_namespace: Flux;
    a_database_of_a_kustomization_names_its_owner: Flux, ArgoCd;
    a_source_that_came_while_syncs_were_off_is_checked: ArgoCd;
    a_kept_release_frees_no_namesake_in_another_namespace: Flux;
}

impl<C: Controllers> Stage<'_, C> {
    /// Installs another chart by hand, and returns its ConfigMap `their-data`.
    async fn install_theirs(&self) -> Result<Value> {
        self.command_line().await?.helm_install(&self.mesh.namespace, "theirs").await?;
        self.mesh.get(CONFIG_MAP, "their-data").await
    }

    async fn contested_because(&self, name: &str, cause: &str) -> Result<()> {
        eventually(&format!("{name} is Contested, because {cause}"), || async {
            let entry = self.mesh.state(name, "Contested").await?;
            ensure!(entry["message"].to_string().contains(cause), "{entry}");
            Ok(())
        })
        .await
    }

    async fn adopt_objects(&self, name: &str, ids: &str) -> Result<()> {
        let kind = if self.technology == Technology::Flux { HELM_RELEASE } else { APPLICATION };
        let annotations = json!({"core.platform-mesh.io/adopt-object": ids});
        self.mesh
            .patch(kind, name, json!({"metadata": {"annotations": annotations}}))
            .await
            .map(drop)
    }

    /// A platform without the service `db`.
    async fn install_other(&mut self) -> Result<()> {
        self.install_with(with(&[], json!({"enabled": false})), json!({})).await
    }
}

/// The `object`, with a label that shows that our chart has written it.
fn ours(mut object: Value) -> Value {
    object["metadata"]["labels"]["chart"] = "ours".into();
    object
}

fn from_a_kustomization() -> Value {
    json!({"kustomize.toolkit.fluxcd.io/namespace": "flux-system", "kustomize.toolkit.fluxcd.io/name": "fleet"})
}

async fn a_namespace_is_taken_and_the_object_of_a_helm_install_is_not(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_other().await?;
    let (theirs, archive) = (stage.install_theirs().await?, object(NAMESPACE, "archive"));
    stage.controllers.apply_object(&archive).await?;
    let (archive, same_name) = (ours(archive), ours(object(CONFIG_MAP, "their-data")));

    stage.edit(with(&[&archive, &same_name], json!({}))).await?;
    stage.contested_because("db", "their-data belongs to the Helm release theirs").await?;
    stage.assert_silent().await?;
    assert_eq!(stage.id_of("db").await?, None);

    stage.edit(with(&[&archive], json!({}))).await?;
    stage.ready_at(3).await?;
    let taken = stage.controllers.get(NAMESPACE, "", "archive").await?;
    assert_eq!(taken["metadata"]["labels"]["chart"], "ours");
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    stage.assert_settled().await
}

async fn a_rename_with_keep_takes_only_the_old_releases_objects(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let (account, same_name) = (object(SERVICE_ACCOUNT, "db"), object(CONFIG_MAP, "their-data"));
    stage.install_with(with(&[&account], json!({"removal": "Keep"})), json!({})).await?;
    let (theirs, before) = (stage.install_theirs().await?, stage.id_of("db").await?);
    let renamed = |objects: &[&Value]| {
        let values = json!({"fullnameOverride": "db", "greeting": "welcome"});
        let mut profile =
            with(objects, json!({"referencePath": [{"name": "db"}], "values": values}));
        let services = &mut profile["components"]["services"];
        services["store"] = std::mem::replace(&mut services["db"], json!({"enabled": false}));
        profile
    };

    stage.edit(renamed(&[&account, &same_name])).await?;
    stage.mesh.approve(&stage.mesh.plan("leaves the old workloads running").await?).await?;
    stage.contested_because("store", "their-data belongs to the Helm release theirs").await?;
    assert_eq!(stage.installed("db").await?.greeting, "hello");

    stage.edit(renamed(&[&account])).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.installed("db").await?.greeting, "welcome");
    assert_eq!(stage.id_of("db").await?, before);
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    stage.assert_settled().await
}

async fn an_edit_takes_each_object_only_on_request(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_with(with(&[], json!({})), json!({})).await?;
    let by_hand = stage.mesh.object(SERVICE_ACCOUNT, "by-hand", json!({}));
    stage.controllers.apply_object(&by_hand).await?;
    let theirs = stage.install_theirs().await?;

    // The first object is exactly as the chart has it.
    stage.edit(with(&[&by_hand, &ours(object(CONFIG_MAP, "their-data"))], json!({}))).await?;
    stage.contested_because("db", "by-hand exists already").await?;
    stage.adopt_objects("db", "ServiceAccount/by-hand").await?;
    stage.contested_because("db", "belongs to the Helm release theirs; to take").await?;
    stage.assert_silent().await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);

    stage.adopt_objects("db", "ServiceAccount/by-hand, ConfigMap/their-data").await?;
    stage.ready_at(2).await?;
    let taken = stage.mesh.get(CONFIG_MAP, "their-data").await?["metadata"].take();
    assert_eq!(
        (&taken["uid"], &taken["labels"]["chart"]),
        (&theirs["metadata"]["uid"], &json!("ours"))
    );
    stage.assert_settled().await
}

async fn a_claim_in_another_namespace_is_untouched_until_it_is_adopted(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_with(with(&[], json!({})), json!({})).await?;
    let (elsewhere, mut data) =
        (stage.mesh.second_namespace().await?, object(VOLUME_CLAIM, "data"));
    data["metadata"]["namespace"] = elsewhere.as_str().into();
    let theirs = stage.controllers.apply_object(&data).await?;

    stage.edit(with(&[&data], json!({}))).await?;
    stage.contested_because("db", &format!("PersistentVolumeClaim/{elsewhere}/data")).await?;
    stage.adopt_objects("db", "PersistentVolumeClaim/data").await?;
    eventually("the contest is on record", || stage.assert_silent()).await?;
    assert_eq!(stage.controllers.get(VOLUME_CLAIM, &elsewhere, "data").await?, theirs);

    stage.adopt_objects("db", &format!("PersistentVolumeClaim/{elsewhere}/data")).await?;
    match stage.technology {
        Technology::Flux => stage.ready_at(2).await?,
        // The sync starts, and the AppProject allows no other namespace.
        Technology::ArgoCd => stage.failed_with("db", "is not permitted in project").await?,
    };
    assert_eq!(
        stage.controllers.get(VOLUME_CLAIM, &elsewhere, "data").await?["metadata"]["uid"],
        theirs["metadata"]["uid"]
    );
    Ok(())
}

async fn the_namespace_of_a_kustomization_is_not_taken(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_other().await?;
    let mut archive = object(NAMESPACE, "archive");
    archive["metadata"]["labels"] = from_a_kustomization();
    stage.controllers.apply_object(&archive).await?;

    stage.edit(with(&[&object(NAMESPACE, "archive")], json!({}))).await?;
    stage.contested_because("db", "archive belongs to the Kustomization flux-system/fleet").await?;
    stage.adopt_objects("db", "*").await?;
    stage.ready_at(2).await?;
    stage.assert_settled().await
}

async fn of_two_releases_only_one_takes_a_namespace(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let both = |objects: &[&Value]| with_store(with(objects, json!({})), objects, json!({}));
    stage.install_with(both(&[]), json!({})).await?;
    let archive = object(NAMESPACE, "archive");
    stage.controllers.apply_object(&archive).await?;

    stage.edit(both(&[&archive])).await?;
    let owner = eventually("a release has taken the Namespace", || async {
        let taken = stage.controllers.get(NAMESPACE, "", "archive").await?;
        let owner = taken["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str();
        owner.map(String::from).context("the Namespace has no owner")
    })
    .await?;
    let other = if owner == "db" { "store" } else { "db" };
    stage.contested_because(other, &format!("archive belongs to the Helm release {owner}")).await?;
    stage.mesh.state(&owner, "Ready").await.map(drop)
}

async fn a_database_of_a_kustomization_names_its_owner(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.controllers.install_crds(&[crd_of(DATABASE)]).await?;
    stage.install_other().await?;
    let labelled = json!({"metadata": {"labels": from_a_kustomization()}});
    stage.controllers.apply_object(&stage.mesh.object(DATABASE, "etcd", labelled)).await?;
    stage.edit(with(&[&object(DATABASE, "etcd")], json!({}))).await?;
    stage.contested_because("db", "etcd belongs to the Kustomization flux-system/fleet").await
}

async fn a_source_that_came_while_syncs_were_off_is_checked(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_with(with(&[], json!({})), json!({})).await?;
    let (theirs, same_name) =
        (stage.install_theirs().await?, ours(object(CONFIG_MAP, "their-data")));
    let off = json!({"Application": {"spec": {"syncPolicy": {"automated": {"enabled": false}}}}});
    stage.edit(with(&[&same_name], json!({"overlay": off}))).await?;
    stage.mesh.until(APPLICATION, "db", "/status/sync/status", Some("OutOfSync".into())).await?;

    stage.edit(with(&[&same_name], json!({}))).await?;
    stage.contested_because("db", "their-data belongs to the Helm release theirs").await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    Ok(())
}

async fn a_kept_release_frees_no_namesake_in_another_namespace(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage
        .install_with(with_store(with(&[], json!({"removal": "Keep"})), &[], json!({})), json!({}))
        .await?;
    let without_db = with(&[], json!({"enabled": false}));
    stage.edit(with_store(without_db.clone(), &[], json!({}))).await?;
    stage.mesh.approve(&stage.mesh.plan("without an uninstall").await?).await?;
    stage.ready_at(2).await?;
    let elsewhere = stage.mesh.second_namespace().await?;
    stage.command_line().await?.helm_install(&elsewhere, "db").await?;

    let mut same_name = object(CONFIG_MAP, "their-data");
    same_name["metadata"]["namespace"] = elsewhere.into();
    stage.edit(with_store(without_db, &[&same_name], json!({}))).await?;
    stage.contested_because("store", "their-data belongs to the Helm release db").await
}

/// The second edit fails before Helm's check, for lack of a CRD.
#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_the_check_of_one_edit_does_not_count_for_the_next() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_with(with(&[], json!({})), json!({})).await?;
    let (theirs, archive) = (stage.install_theirs().await?, object(NAMESPACE, "archive"));
    platform.apply_object(&archive).await?;
    let (data, widget) = (object(VOLUME_CLAIM, "data"), object(WIDGET, "widget"));
    let waiting =
        json!({"HelmRelease": {"spec": {"timeout": "10s", "upgrade": {"disableWait": false}}}});
    stage.edit(with(&[&archive, &data], json!({"overlay": waiting}))).await?;
    stage.mesh.until(VOLUME_CLAIM, "data", "/metadata/name", Some("data".into())).await?;

    let same_name = ours(object(CONFIG_MAP, "their-data"));
    stage.edit(with(&[&archive, &data, &same_name, &widget], json!({}))).await?;
    stage.failed_with("db", "no matches").await?;
    platform.install_crds(&[crd_of(WIDGET)]).await?;
    stage.contested_because("db", "their-data belongs to the Helm release theirs").await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    Ok(())
}
