//! The kcp stand-in must be as strict as kcp, or the tests on it prove nothing.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::Kcp;
use platform_mesh_e2e::kcp::kinds::{API_EXPORT, ENDPOINT_SLICE, WORKSPACE};
use platform_mesh_e2e::kinds::{CONFIG_MAP, Kind};
use platform_mesh_e2e::{Cluster, Crds, Platform, eventually};
use serde_json::json;

const EXPORT: &str = "
{apiVersion: apis.kcp.io/v1alpha1, kind: APIExport, metadata: {name: toys}, spec: {
  latestResourceSchemas: [one.toys.example.com], permissionClaims: [{resource: secrets, all: true}]}}";
const SCHEMA: &str = "
{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: one.toys.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Toy, plural: toys},
    versions: [{name: v1, served: true, storage: true, schema: {type: object}}]}}";
const BINDING: &str = "
{apiVersion: apis.kcp.io/v1alpha2, kind: APIBinding, metadata: {name: toys},
  spec: {reference: {export: {name: toys}}}}";
const TEAM: &str = "
{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: team},
  spec: {type: {name: universal, path: root}}}";
const TOY: Kind = Kind::new("example.com/v1", "Toy", "toys");

fn assert_refused<T>(result: Result<T>, code: u16, why: &str) {
    let Err(error) = result else { panic!("not refused: {why}") };
    assert_eq!(Cluster::refusal(&error), Some(code), "{error:#}");
    assert!(format!("{error:#}").contains(why), "{error:#}");
}

#[tokio::test]
async fn it_refuses_what_comes_too_early_and_serves_what_is_bound() -> Result<()> {
    let platform = Platform::with_crds(Crds::Only(&[])).await?;
    let mut kcp =
        Kcp::start(&platform, if cfg!(reference_data) { Crds::Real } else { Crds::Small }).await?;
    kcp.install().await?;
    let root = Cluster::connect(&kcp.kubeconfig("root")?).await?;
    let team = Cluster::connect(&kcp.kubeconfig("root:team")?).await?;

    assert_refused(team.list(CONFIG_MAP, "").await, 403, "workspace access not permitted");
    assert_refused(root.apply(&TEAM.replace("universal", "absent")).await, 403, "does not exist");
    assert_refused(root.apply(BINDING).await, 403, "no permission to bind");
    let unhashed =
        EXPORT.replace("resource: secrets", "group: tenancy.kcp.io, resource: workspaces");
    assert_refused(root.apply(&unhashed).await, 403, "identityHash");

    for object in [EXPORT, BINDING, TEAM] {
        root.apply(object).await?;
    }
    let export = root.get(API_EXPORT, "", "toys").await?;
    assert_eq!(export["spec"]["resources"][0]["group"], "example.com");
    assert_eq!(export["spec"]["permissionClaims"][0]["verbs"], json!(["*"]));
    assert_refused(root.list(TOY, "").await, 404, "");

    root.apply(SCHEMA).await?;
    root.apply(SCHEMA).await?;
    assert_refused(root.apply(&SCHEMA.replace("Cluster", "Namespaced")).await, 403, "immutable");
    let settled = || async {
        root.list(TOY, "").await?;
        ensure!(root.get(ENDPOINT_SLICE, "", "toys").await?["status"]["endpoints"][0].is_object());
        ensure!(root.get(WORKSPACE, "", "team").await?["status"]["phase"] == "Ready");
        Ok(())
    };
    eventually("the export is bound and the workspace Ready", settled).await?;
    team.list(WORKSPACE, "").await?;
    assert_refused(team.list(TOY, "").await, 404, "");
    kcp.set_unavailable("root:team", true)?;
    assert_refused(team.list(CONFIG_MAP, "").await, 503, "");
    Ok(())
}
