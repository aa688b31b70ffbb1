//! A platform of three services: `web` depends on `api`, and that on `database`.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Cluster, Platform, eventually};
use serde_json::{Value, json};

use crate::scene::Mesh;

pub const INPUT: &str = include_str!("shop.yaml");
pub const NAMESPACE: &str = "default";
pub const NAME: &str = "shop";

/// For the helpers that take an object's name.
pub fn mesh(platform: &Platform) -> Mesh<'_> {
    Mesh { platform, namespace: NAMESPACE.into(), profile: Value::Null }
}

pub async fn install(cluster: &Cluster) -> Result<()> {
    cluster.apply(INPUT).await?;
    cluster.wait_ready(NAMESPACE, NAME).await.map(drop)
}

pub async fn edit(cluster: &Cluster, spec: Value) -> Result<()> {
    cluster.patch(PLATFORM_MESH, NAMESPACE, NAME, json!({"spec": spec})).await.map(drop)
}

pub async fn set_replicas(cluster: &Cluster, replicas: u32) -> Result<()> {
    edit(cluster, json!({"values": {"api": {"values": {"replicas": replicas}}}})).await
}

pub async fn wait_replicas(cluster: &Cluster, replicas: u32) -> Result<()> {
    eventually("the edit has arrived", || async {
        let release = cluster.get(HELM_RELEASE, NAMESPACE, "api").await?;
        let found = &release["spec"]["values"]["replicas"];
        ensure!(found == replicas, "api has {found} replicas");
        Ok(())
    })
    .await
}
