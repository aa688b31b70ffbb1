//! A chart with a Namespace in which another release has its objects.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{
    APPLICATION, CONFIG_MAP, HELM_RELEASE, NAMESPACE, PLATFORM_MESH, VOLUME_CLAIM,
};
use platform_mesh_e2e::{Controllers, eventually};
use serde_json::{Value, json};

use super::data::{object, with};
use super::stage::{Stage, Technology};
use crate::scene::NAME;

with_objects! {
    an_uninstall_spares_the_namespace: Flux, ArgoCd;
    a_reinstall_spares_the_namespace: Flux;
    a_teardown_spares_the_namespace_of_a_kept_release: Flux, ArgoCd;
}

/// `db` has the Namespace `archive`, and `store` is installed into it. Each has these further settings.
fn both(db: Value, mut store: Value) -> Value {
    let mut profile = with(&[&object(NAMESPACE, "archive"), &object(VOLUME_CLAIM, "data")], db);
    (store["targetNamespace"], store["dependsOn"]) = ("archive".into(), json!([{"name": "db"}]));
    store["overlay"]["Application"]["spec"]["destination"]["namespace"] = "archive".into();
    if profile["components"]["services"]["db"]["enabled"] == false {
        store["dependsOn"] = json!([]);
    }
    profile["components"]["services"]["store"] =
        with(&[], store)["components"]["services"]["db"].take();
    profile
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
