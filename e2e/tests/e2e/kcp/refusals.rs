//! The stand-in must be as strict as kcp, or the tests on it prove nothing. So both answer alike.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::kinds::{API_EXPORT, ENDPOINT_SLICE, WORKSPACE};
use platform_mesh_e2e::kcp::{Flavour, Kcp};
use platform_mesh_e2e::kinds::{CONFIG_MAP, Kind, SERVICE_ACCOUNT};
use platform_mesh_e2e::{Cluster, Crds, Platform, eventually};
use serde_json::{Value, json};

const EXPORT: &str = "
{apiVersion: apis.kcp.io/v1alpha1, kind: APIExport, metadata: {name: toys}, spec: {
  latestResourceSchemas: [one.toys.example.com], permissionClaims: [{resource: secrets, all: true}]}}";
const SCHEMA: &str = "
{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: one.toys.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Toy, listKind: ToyList, plural: toys, singular: toy},
    versions: [{name: v1, served: true, storage: true, schema: {type: object}}]}}";
const BINDING: &str = "
{apiVersion: apis.kcp.io/v1alpha2, kind: APIBinding, metadata: {name: toys},
  spec: {reference: {export: {name: toys}}}}";
const TEAM: &str = "
{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: team},
  spec: {type: {name: universal, path: root}}}";
const TYPE: &str = "
{apiVersion: tenancy.kcp.io/v1alpha1, kind: WorkspaceType, metadata: {name: player},
  spec: {defaultAPIBindings: [{path: 'root:team', export: later}]}}";
const TOY: Kind = Kind::new("example.com/v1", "Toy", "toys");

fn assert_refused<T>(result: Result<T>, code: u16, why: &str) {
    let Err(error) = result else { panic!("not refused: {why}") };
    assert_eq!(Cluster::refusal(&error), Some(code), "{error:#}");
    assert!(format!("{error:#}").contains(why), "{error:#}");
}

on_both! { kcp_refuses_what_comes_too_early_and_serves_what_is_bound; }

async fn kcp_refuses_what_comes_too_early_and_serves_what_is_bound(flavour: Flavour) -> Result<()> {
    let platform = Platform::with_crds(Crds::Only(&[])).await?;
    let crds = if cfg!(reference_data) { Crds::Real } else { Crds::Small };
    let kcp = Kcp::start(&platform.plane, flavour, crds).await?;
    let root = Cluster::connect(&kcp.kubeconfig("root")?).await?;
    let team = Cluster::connect(&kcp.kubeconfig("root:team")?).await?;

    // The stand-in plays a front proxy, and the real kcp runs without one.
    match flavour {
        Flavour::StandIn => {
            assert_refused(team.list(CONFIG_MAP, "").await, 403, "access not permitted")
        }
        Flavour::Real => assert_refused(team.list(CONFIG_MAP, "").await, 404, "root:team"),
    }
    assert_refused(root.apply(TYPE).await, 403, "no permission to bind");
    assert_eq!(root.get_path("/apis/example.com/v1").await?["resources"], json!([]));
    assert_refused(
        root.apply(&TEAM.replace("universal", "absent")).await,
        403,
        r#""root:absent" not found"#,
    );
    assert_refused(
        root.apply(&BINDING.replace("{name: toys}}}", "{path: 'root:team', name: toys}}}")).await,
        403,
        "no permission to bind",
    );
    let unhashed =
        EXPORT.replace("resource: secrets", "group: tenancy.kcp.io, resource: workspaces");
    assert_refused(root.apply(&unhashed).await, 403, "identityHash");

    for object in [EXPORT, BINDING, TEAM] {
        eventually("kcp's admission knows what it needs", || root.apply(object)).await?;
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
    root.apply(TYPE).await?;

    // A token outlives its ServiceAccount, and not the signing key.
    root.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: gone}}").await?;
    let mut kubeconfig: Value = serde_json::from_str(&kcp.kubeconfig("root")?)?;
    kubeconfig["users"][0]["user"] =
        json!({"token": root.service_account_token("default", "gone").await?});
    root.delete(SERVICE_ACCOUNT, "default", "gone").await?;
    let bearer = Cluster::connect(&kubeconfig.to_string()).await?;
    assert_refused(bearer.list(CONFIG_MAP, "").await, 403, "default:gone");
    kcp.replace_signing_key().await?;
    super::answers(&bearer, CONFIG_MAP, 401).await
}
