//! A guarded object that someone else needs, such as a Namespace with another release's objects.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{
    APPLICATION, CONFIG_MAP, HELM_RELEASE, NAMESPACE, PLATFORM_MESH, VOLUME_CLAIM,
};
use platform_mesh_e2e::{Controllers, eventually};
use serde_json::{Value, json};

use super::data::{DATABASE, crd_of, object, with, with_store};
use super::stage::{Stage, Technology};
use crate::scene::NAME;

with_objects! {
    an_uninstall_spares_the_namespace: Flux, ArgoCd;
    a_reinstall_spares_the_namespace: Flux;
    a_teardown_spares_the_namespace_of_a_kept_release: Flux, ArgoCd;
    a_release_that_is_removed_with_keep_keeps_its_namespace: Flux, ArgoCd;
    an_uninstall_spares_the_crd_of_a_kept_object: Flux;
    a_namespace_with_a_claim_of_anyone_is_not_offered: Flux, ArgoCd;
    a_claim_that_another_chart_has_is_not_offered: Flux;
}

/// `db` has the Namespace `archive`, and `store` is installed into it. Each has these further settings.
fn both(db: Value, mut store: Value) -> Value {
    let profile = with(&[&object(NAMESPACE, "archive"), &object(VOLUME_CLAIM, "data")], db);
    (store["targetNamespace"], store["dependsOn"]) = ("archive".into(), json!([{"name": "db"}]));
    store["overlay"]["Application"]["spec"]["destination"]["namespace"] = "archive".into();
    if profile["components"]["services"]["db"]["enabled"] == false {
        store["dependsOn"] = json!([]);
    }
    with_store(profile, &[], store)
}

impl<C: Controllers> Stage<'_, C> {
    /// Under Flux, `db` is as a version without the guard has installed it.
    async fn install_both(&mut self, store: Value) -> Result<()> {
        self.install_with(both(json!({}), store), json!({"deletionPolicy": "Delete"})).await?;
        if self.technology == Technology::Flux {
            self.without_the_guard().await?;
            self.operator.restart().await?;
        }
        Ok(())
    }

    async fn assert_spared(&self) -> Result<()> {
        self.deleted(VOLUME_CLAIM, "data").await?;
        assert!(self.uid_of(NAMESPACE, "archive").await?.is_some());
        self.controllers.get(CONFIG_MAP, "archive", "store").await.map(drop)
    }
}

async fn an_uninstall_spares_the_namespace(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install_both(json!({})).await?;
    stage.edit(both(json!({"enabled": false}), json!({}))).await?;
    stage.mesh.approve(&stage.mesh.plan("uninstalls").await?).await?;
    let kind = if stage.technology == Technology::Flux { HELM_RELEASE } else { APPLICATION };
    stage.mesh.gone(kind, "db").await?;
    stage.mesh.ready().await?;
    stage.assert_spared().await
}

async fn a_reinstall_spares_the_namespace(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install_both(json!({})).await?;
    let elsewhere = stage.mesh.second_namespace().await?;
    stage.edit(both(json!({"targetNamespace": elsewhere}), json!({}))).await?;
    stage.mesh.approve(&stage.mesh.plan("reinstalls").await?).await?;
    eventually("db is uninstalled", || async {
        ensure!(stage.mesh.find(CONFIG_MAP, "db").await?.is_none());
        Ok(())
    })
    .await?;
    stage.ready_at(2).await?;
    stage.assert_spared().await
}

async fn a_teardown_spares_the_namespace_of_a_kept_release(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_both(json!({"removal": "Keep"})).await?;
    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;
    stage.assert_spared().await
}

async fn a_release_that_is_removed_with_keep_keeps_its_namespace(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_both(json!({"removal": "Keep"})).await?;
    stage.edit(both(json!({"enabled": false}), json!({"enabled": false}))).await?;
    stage.mesh.approve(&stage.mesh.plan("uninstalls").await?).await?;
    stage.ready_at(2).await?;
    stage.assert_spared().await
}

async fn an_uninstall_spares_the_crd_of_a_kept_object(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let (db, etcd) = (with(&[&crd_of(DATABASE)], json!({})), object(DATABASE, "etcd"));
    let store = json!({"dependsOn": [{"name": "db"}], "removal": "Forbid"});
    stage.install_with(with_store(db.clone(), &[&etcd], store.clone()), json!({})).await?;
    stage.edit(with_store(db, &[], store)).await?;
    stage.keeps(1).await?;

    let without_db = with(&[], json!({"enabled": false}));
    stage.edit(with_store(without_db, &[], json!({"removal": "Forbid"}))).await?;
    stage.mesh.approve(&stage.mesh.plan("uninstalls").await?).await?;
    stage.mesh.gone(HELM_RELEASE, "db").await?;
    stage.mesh.ready().await?;
    assert!(stage.uid_of(DATABASE, "etcd").await?.is_some());
    Ok(())
}

async fn a_namespace_with_a_claim_of_anyone_is_not_offered(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_with(with(&[&object(NAMESPACE, "archive")], json!({})), json!({})).await?;
    let mut theirs = object(VOLUME_CLAIM, "theirs");
    theirs["metadata"]["namespace"] = "archive".into();
    stage.controllers.apply_object(&theirs).await?;
    stage.edit(with(&[], json!({}))).await?;
    stage.ready_at(2).await?;
    stage.assert_silent().await?;
    stage.keeps(0).await?;

    stage.controllers.delete(VOLUME_CLAIM, "archive", "theirs").await?;
    stage.mesh.plan("the plan deletes Namespace archive").await.map(drop)
}

async fn a_claim_that_another_chart_has_is_not_offered(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let data = object(VOLUME_CLAIM, "data");
    let db = with(&[&data], json!({}));
    stage.install_with(with_store(db.clone(), &[], json!({})), json!({})).await?;
    let adopt = json!({"core.platform-mesh.io/adopt-object": "PersistentVolumeClaim/data"});
    stage.mesh.patch(HELM_RELEASE, "store", json!({"metadata": {"annotations": adopt}})).await?;
    stage.edit(with_store(db, &[&data], json!({}))).await?;
    stage.ready_at(2).await?;
    // This upgrade takes the claim back.
    let upgraded = with(&[&data], json!({"values": {"greeting": "welcome"}}));
    stage.edit(with_store(upgraded, &[&data], json!({}))).await?;
    stage.ready_at(3).await?;

    stage.edit(with_store(with(&[], json!({})), &[&data], json!({}))).await?;
    stage.ready_at(4).await?;
    stage.assert_silent().await?;
    stage.keeps(0).await.map(drop)
}
