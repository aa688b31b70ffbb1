//! Content that the Go operator has written, and that changes later.

use std::fs;

use platform_mesh_e2e::kcp::kinds::API_EXPORT;

use super::*;

on_both! { a_list_of_the_go_operators_loses_what_the_manifest_drops; }

/// A schema and an export of it, with claims on these resources.
fn content(version: &str, claims: &[&str]) -> String {
    let schema = format!("{version}.toys.example.com");
    let claims = Value::from_iter(claims.iter().map(|it| json!({"resource": it, "all": true})));
    format!(
        "{{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {{name: {schema}}},
          spec: {{group: example.com, scope: Cluster, names: {{kind: Toy, listKind: ToyList, plural: toys, singular: toy}},
            versions: [{{name: v1, served: true, storage: true, schema: {{type: object}}}}]}}}}\n---\n\
         {{apiVersion: apis.kcp.io/v1alpha1, kind: APIExport, metadata: {{name: toys}},
          spec: {{latestResourceSchemas: [{schema}], permissionClaims: {claims}}}}}"
    )
}

async fn a_list_of_the_go_operators_loses_what_the_manifest_drops(flavour: Flavour) -> Result<()> {
    let mut scene = Scene::example(flavour).await?;
    scene.kcp.install().await?;
    let (root, file) = (scene.kcp.workspace("root").await?, scene.manifest("kcp/toys.yaml"));
    let first = content("one", &["secrets", "configmaps"]);
    root.as_manager("platform-mesh-operator").apply(&first).await?;
    fs::write(&file, first)?;
    let mut operator = scene.operator().start().await?;
    scene.ready().await?;
    let listed = async |list: &str, key: &str| {
        let export = root.get(API_EXPORT, "", "toys").await?;
        anyhow::Ok(Value::from_iter(
            export["spec"][list].as_array().into_iter().flatten().map(|it| it[key].clone()),
        ))
    };

    scene.replace(&file, &content("two", &["secrets"]))?;
    scene.edit(toggles(&[TOUR])).await?;
    scene.ready().await?;
    assert_eq!(listed("resources", "schema").await?, json!(["two.toys.example.com"]));
    assert_eq!(listed("permissionClaims", "resource").await?, json!(["secrets"]));

    // What a person adds stays, also when the manifest changes.
    let claim = "{apiVersion: apis.kcp.io/v1alpha1, kind: APIExport, metadata: {name: toys},
        spec: {permissionClaims: [{resource: namespaces, all: true}]}}";
    root.as_manager("person").apply(claim).await?;
    scene.replace(&file, &content("three", &["configmaps"]))?;
    scene.edit(toggles(&[])).await?;
    scene.ready().await?;
    assert_eq!(listed("resources", "schema").await?, json!(["three.toys.example.com"]));
    assert_eq!(listed("permissionClaims", "resource").await?, json!(["configmaps", "namespaces"]));
    scene.assert_silent(&mut operator).await
}
