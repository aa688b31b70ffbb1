//! A chart that names objects which exist. Its release takes those that it may, and no other.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, CONFIG_MAP, HELM_RELEASE, NAMESPACE, SERVICE_ACCOUNT};
use platform_mesh_e2e::{Controllers, eventually};
use serde_json::{Value, json};

use super::data::{object, with};
use super::stage::{Stage, Technology};

with_objects! {
    a_namespace_is_taken_and_the_object_of_a_helm_install_is_not: Flux, ArgoCd;
    a_rename_with_keep_takes_only_the_old_releases_objects: Flux, ArgoCd;
    an_edit_takes_each_object_only_on_request: Flux, ArgoCd;
    the_namespace_of_a_kustomization_is_not_taken: Flux, ArgoCd;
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

async fn the_namespace_of_a_kustomization_is_not_taken(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_other().await?;
    let mut archive = object(NAMESPACE, "archive");
    archive["metadata"]["labels"] = json!({
        "kustomize.toolkit.fluxcd.io/namespace": "flux-system", "kustomize.toolkit.fluxcd.io/name": "fleet",
    });
    stage.controllers.apply_object(&archive).await?;

    stage.edit(with(&[&object(NAMESPACE, "archive")], json!({}))).await?;
    stage.contested_because("db", "archive belongs to the Kustomization flux-system/fleet").await?;
    stage.adopt_objects("db", "*").await?;
    stage.ready_at(2).await?;
    stage.assert_settled().await
}
