//! The chart, with real Helm. No Pod runs, so the operator is started beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use platform_mesh_e2e::kinds::{CRD, DEPLOYMENT, Kind, LEASE, MANAGED_PROVIDER, PLATFORM_MESH};
use platform_mesh_e2e::{
    Build, ControlPlane, Crds, Credentials, Launch, Mark, Platform, Sandbox, Tool, output,
    parse_yaml, reference_data, repository,
};
use serde_json::{Value, json};

use crate::shop;

const NAME: &str = "platform-mesh-operator";
const NAMESPACE: &str = "platform-mesh-system";
const CRD_NAME: &str = "platformmeshes.core.platform-mesh.io";
const PROVIDER_CRD_NAME: &str = "managedproviders.providers.platform-mesh.io";

pub fn folder() -> PathBuf {
    repository().join("charts").join(NAME)
}

/// Helm, with its files in the sandbox and no cluster.
async fn helm(sandbox: &Sandbox, arguments: &[&str]) -> Result<Command> {
    let mut helm = Tool::Helm.command().await?;
    for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        helm.env(variable, sandbox.folder());
    }
    helm.env("KUBECONFIG", sandbox.folder().join("none")).args(arguments);
    Ok(helm)
}

async fn helm_on(plane: &ControlPlane, arguments: &[&str]) -> Result<Command> {
    let mut helm = helm(&plane.sandbox, arguments).await?;
    helm.env("KUBECONFIG", plane.kubeconfig(Credentials::Admin)?).args(["--namespace", NAMESPACE]);
    Ok(helm)
}

pub async fn install(plane: &ControlPlane, chart: &Path, values: Value) -> Result<()> {
    install_in(plane, NAMESPACE, chart, values).await
}

pub async fn install_in(
    plane: &ControlPlane,
    namespace: &str,
    chart: &Path,
    values: Value,
) -> Result<()> {
    let mut helm = helm_on(plane, &["upgrade", "--install", "--create-namespace", NAME]).await?;
    helm.args(["--namespace", namespace]);
    let values = plane.sandbox.write("values.json", values.to_string())?;
    output(helm.arg(chart).arg("--values").arg(values)).map(drop)
}

/// Gives the operator the installed Deployment's arguments and its ServiceAccount's token.
pub async fn as_the_pod(plane: &ControlPlane, launch: Launch) -> Result<Launch> {
    as_the_pod_in(plane, NAMESPACE, launch).await
}

pub async fn as_the_pod_in(
    plane: &ControlPlane,
    namespace: &str,
    launch: Launch,
) -> Result<Launch> {
    let deployment = plane.admin.get(DEPLOYMENT, namespace, NAME).await?;
    let pod = &deployment["spec"]["template"]["spec"];
    let arguments: Vec<String> = serde_json::from_value(pod["containers"][0]["args"].clone())?;
    assert_eq!(arguments[0], "operator");
    let account = pod["serviceAccountName"].as_str().context("no ServiceAccount")?;
    let token = plane.admin.service_account_token(namespace, account).await?;
    let path = plane.kubeconfig(Credentials::Token(&token))?;
    let mut kubeconfig = parse_yaml(&fs::read_to_string(&path)?)?.remove(0);
    kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
    fs::write(&path, kubeconfig.to_string())?;
    Ok(launch.kubeconfig(path).args(&arguments[1..]))
}

pub async fn assert_nothing_was_refused(plane: &ControlPlane) -> Result<()> {
    let requests = plane.audit.requests_since(Mark::START).await?;
    let account = format!("system:serviceaccount:{NAMESPACE}:{NAME}");
    let own: Vec<_> = requests.iter().filter(|request| request.user == account).collect();
    assert!(own.iter().any(|request| request.is_write() && !request.is_lease()));
    let refused: Vec<_> = own.iter().filter(|request| matches!(request.code, 401 | 403)).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    Ok(())
}

#[tokio::test]
async fn the_charts_crds_are_what_the_operator_prints() -> Result<()> {
    let printed = output(Command::new(Build::Debug.binary().await?).arg("crds"))?;
    assert_eq!(Value::from(parse_yaml(&printed)?), json!(platform_mesh_api::crds()));
    assert!(
        printed == fs::read_to_string(folder().join("files/crd.yaml"))?,
        "run: cargo run --bin {NAME} crds > charts/{NAME}/files/crd.yaml"
    );
    Ok(())
}

#[tokio::test]
async fn values_reach_the_objects_and_harmful_ones_are_refused() -> Result<()> {
    let sandbox = Sandbox::new()?;
    output(helm(&sandbox, &["lint", "--strict"]).await?.arg(folder()))?;
    let template = async |values: Value| {
        let values = sandbox.write("values.json", values.to_string())?;
        parse_yaml(&output(
            helm(&sandbox, &["template", "--values"]).await?.arg(values).arg(folder()),
        )?)
    };

    let odd = "--idp-welcome-additional-redirect-uris=http://a/*, b: #c";
    let rule = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]});
    let on = json!({"enabled": true});
    let objects = template(json!({
        "image": {"registry": "registry.example.com", "tag": "1.10"},
        "extraArgs": [odd], "remoteRuntime": on, "remoteInfra": on, "sentry": on, "hostAliases": on,
        "jwt": {"userIdClaim": "sub"}, "global": {"region": "eu"}, "regionOverride": "eu", "log": {"levelOverride": "warn"},
        "deployment": {"maxSurge": 5}, "health": {"liveness": {"path": "/healthz"}},
        "operator": {"leaderElectionId": "second"},
        "modules": {"enabled": true, "networkPolicy": {"enabled": true, "namespaces": ["infra"]}},
        "kcpManifests": {"volume": {"configMap": {"name": "manifests"}}},
        "rbac": {"kcpNamespace": "kcp", "extraRules": [rule]},
        "monitoring": {
            "serviceMonitor": on, "dashboard": on,
            "prometheusRule": {"enabled": true, "manualUrl": "https://example.com/manual/"},
        },
    }))
    .await?;
    let of_kind = |kind: &str| objects.iter().filter(|it| it["kind"] == kind).collect::<Vec<_>>();
    let column = |list: &Value, key: &str| -> Vec<Value> {
        list.as_array().into_iter().flatten().map(|item| item[key].clone()).collect()
    };
    let pod = &of_kind("Deployment")[0]["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(container["image"], "registry.example.com/platform-mesh-operator:1.10");
    assert_eq!(container["args"].as_array().and_then(|all| all.last()), Some(&odd.into()));
    let mounts = &container["volumeMounts"];
    assert_eq!(
        column(mounts, "mountPath"),
        ["/etc/infra", "/etc/platformmesh", "/operator/manifests"]
    );
    assert_eq!(column(mounts, "name"), column(&pod["volumes"], "name"));
    assert_eq!(column(&pod["hostAliases"], "ip"), ["10.96.188.4"]);
    assert_eq!(
        of_kind("ClusterRole")[0]["rules"].as_array().and_then(|all| all.last()),
        Some(&rule)
    );
    assert_eq!((of_kind("Role").len(), of_kind("ServiceMonitor").len()), (2, 1));
    assert_eq!(
        of_kind("PrometheusRule")[0]["spec"]["groups"][0]["rules"][1]["annotations"]["runbook_url"],
        "https://example.com/manual/metrics.md#platformmeshnotready"
    );
    let dashboard =
        of_kind("ConfigMap")[0]["data"][format!("{NAME}.json")].as_str().unwrap_or_default();
    assert_eq!(serde_json::from_str::<Value>(dashboard)?["uid"], NAME);
    for text in
        [dashboard.replace('\\', ""), of_kind("PrometheusRule")[0].to_string().replace('\\', "")]
    {
        assert!(text.contains(r#"leader_election_master_status{name="second"}"#));
    }
    let runners = &of_kind("NetworkPolicy")[0]["spec"]["ingress"][1]["from"][0];
    assert_eq!(runners["namespaceSelector"]["matchExpressions"][0]["values"], json!(["infra"]));

    let has =
        |flag: &str| container["args"].as_array().is_some_and(|all| all.contains(&flag.into()));
    assert!(has("--kcp-namespace=kcp") && has("--user-claim=sub"));

    for (values, named) in [
        (json!({"ocm": on}), "ocm.enabled is not supported"),
        (json!({"ocm": on}), "--kcp-front-proxy-port and --kcp-url"),
        (json!({"deployment": {"replicas": 2}, "operator": {"leaderElect": false}}), "leaderElect"),
        (json!({"log": {"level": "loud"}}), "level"),
        (json!({"monitoring": {"dashbord": on}}), "dashbord"),
        (json!({"replicaCount": 2}), "replicaCount"),
        (json!({"resources": {"limits": {"memory": "1Gi"}}}), "resources"),
        (json!({"deployment": {"resources": {"limit": {}}}}), "limit"),
        (json!({"image": {"pullPolicy": "Always"}}), "pullPolicy"),
    ] {
        let error = template(values).await.err().context(named)?;
        assert!(error.to_string().contains(named), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn the_packaged_chart_installs_and_its_permissions_cover_a_platforms_life() -> Result<()> {
    let platform = Platform::on(ControlPlane::start().await?);
    let (plane, sandbox) = (&platform.plane, &platform.plane.sandbox);
    platform.install_crds(&Crds::Small.objects()?).await?;
    let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
    let namespace = json!({"name": NAMESPACE, "labels": labels});
    platform
        .apply_object(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}))
        .await?;

    output(
        helm(sandbox, &["package", "--destination"]).await?.arg(sandbox.folder()).arg(folder()),
    )?;
    let package = sandbox.folder().join(format!("{NAME}-{}.tgz", env!("CARGO_PKG_VERSION")));
    let installed = helm_on(plane, &["install", NAME]).await?.arg(&package).output()?;
    let complaints = String::from_utf8_lossy(&installed.stderr);
    assert!(installed.status.success() && !complaints.contains("PodSecurity"), "{complaints}");
    let on = json!({"enabled": true});
    install(plane, &package, json!({"extraArgs": [], "monitoring": {"dashboard": on}})).await?;

    let operator = as_the_pod(plane, platform.operator()).await?.start().await?;
    shop::install(&platform).await?;
    let prune = json!({"approval": {"autoPrune": true}, "values": {"web": {"enabled": false}}});
    shop::edit(&platform, prune).await?;
    shop::set_replicas(&platform, 3).await?;
    platform.wait_ready(shop::NAMESPACE, shop::NAME).await?;
    shop::edit(&platform, json!({"deletionPolicy": "Delete"})).await?;
    platform.wait_ready(shop::NAMESPACE, shop::NAME).await?;
    platform.delete(PLATFORM_MESH, shop::NAMESPACE, shop::NAME).await?;
    platform_mesh_e2e::eventually("the PlatformMesh is gone", || async {
        let found = platform.find(PLATFORM_MESH, shop::NAMESPACE, shop::NAME).await?;
        found.is_none().then_some(()).context("it is there")
    })
    .await?;
    assert!(operator.terminate().await?.success());
    platform.get(LEASE, NAMESPACE, "81924e50.platform-mesh.org").await?;
    assert_nothing_was_refused(plane).await?;

    output(&mut helm_on(plane, &["uninstall", NAME]).await?)?;
    assert_eq!(platform.find(DEPLOYMENT, NAMESPACE, NAME).await?, None);
    for name in [CRD_NAME, PROVIDER_CRD_NAME] {
        assert!(platform.get(CRD, "", name).await?["metadata"]["deletionTimestamp"].is_null());
    }
    Ok(())
}

#[tokio::test]
async fn from_another_namespace_it_may_restart_kcp_where_it_looks_for_it() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane
        .admin
        .apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {NAMESPACE}}}}}"))
        .await?;
    let mut helm = helm_on(&plane, &["install", "--create-namespace", NAME]).await?;
    output(helm.arg(folder()).args(["--namespace", "operators"]))?;
    let deployment = plane.admin.get(DEPLOYMENT, "operators", NAME).await?.to_string();
    assert!(deployment.contains(&format!("--kcp-namespace={NAMESPACE}")));
    let roles = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");
    assert_eq!(
        plane.admin.get(roles, NAMESPACE, NAME).await?["rules"][0]["resources"],
        json!(["pods"])
    );
    Ok(())
}

#[tokio::test]
async fn an_upgrade_makes_no_tenant_of_a_running_platform_until_the_value_is_set() -> Result<()> {
    let platform = Platform::on(ControlPlane::start().await?);
    let plane = &platform.plane;
    platform.install_crds(&Crds::Small.objects()?).await?;
    let trusting = |namespaces| json!({"tenancy": {"trustedNamespaces": namespaces}});
    install(plane, &folder(), json!({"extraArgs": ["--trusted-namespaces", "*"]})).await?;
    platform.apply(shop::INPUT).await?;

    let no_value = json!({"log": {"level": "warn"}});
    let refusal = install(plane, &folder(), no_value.clone()).await.err().context("it went on")?;
    assert!(refusal.to_string().contains("PlatformMesh default/shop"), "{refusal}");

    // Once the admin has made it a tenant's, nothing changes for it any more.
    install(plane, &folder(), trusting(json!([NAMESPACE]))).await?;
    install(plane, &folder(), no_value).await?;
    let deployment = platform.get(DEPLOYMENT, NAMESPACE, NAME).await?.to_string();
    assert!(deployment.contains(&format!("\"--trusted-namespaces={NAMESPACE}\"")), "{deployment}");
    Ok(())
}

pub fn go_crd() -> Result<String> {
    Ok(fs::read_to_string(reference_data()?.join(format!("crds/platform-mesh/{CRD_NAME}.yaml")))?)
}

fn go_provider_crd() -> Result<String> {
    Ok(fs::read_to_string(
        reference_data()?.join(format!("crds/providers/{PROVIDER_CRD_NAME}.yaml")),
    )?)
}

/// Writes a chart with the shape of the Go operator's, whose CRDs are templates of a subchart.
pub fn go_shaped_chart(sandbox: &Sandbox) -> Result<PathBuf> {
    let root = sandbox.path("go-chart");

    let manifest =
        |name| json!({"apiVersion": "v2", "name": name, "version": "0.40.0"}).to_string();
    for (file, content) in [
        ("Chart.yaml", manifest(NAME)),
        ("templates/objects.yaml", include_str!("go-chart.yaml").into()),
        ("charts/crds/Chart.yaml", manifest("crds")),
        ("charts/crds/templates/crd.yaml", go_crd()?),
        ("charts/crds/templates/provider-crd.yaml", go_provider_crd()?),
    ] {
        let path = root.join(file);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        fs::write(path, content)?;
    }
    Ok(root)
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn the_chart_upgrades_the_go_chart_in_place_and_runs_the_real_profile() -> Result<()> {
    let case = crate::corrections::corrected("local-setup")?;
    let platform = Platform::on(ControlPlane::start().await?);
    let plane = &platform.plane;
    platform.install_crds(&Crds::Real.objects()?).await?;
    platform.ocm.resolve_as(case.resolved.clone());
    install(plane, &go_shaped_chart(&plane.sandbox)?, json!({})).await?;
    platform.apply(&case.input).await?;
    let provider =
        platform.apply_object(&parse_yaml(include_str!("managed-provider.yaml"))?[0]).await?;
    let uids = async || {
        let mut objects = platform.list(PLATFORM_MESH, "").await?;
        objects.extend([
            platform.get(DEPLOYMENT, NAMESPACE, NAME).await?,
            platform.get(CRD, "", CRD_NAME).await?,
        ]);
        anyhow::Ok(
            objects.iter().map(|object| object["metadata"]["uid"].clone()).collect::<Vec<_>>(),
        )
    };
    let before = uids().await?;

    let values = json!({
        "log": {"noJson": true}, "idp": {"registrationAllowed": true},
        "extraArgs": ["--kcp-front-proxy-port=8443", "--no-json=true", "--no-json=true"],
    });
    install(plane, &folder(), values).await?;
    assert_eq!(uids().await?, before);
    let crd = platform.get(CRD, "", PROVIDER_CRD_NAME).await?;
    assert!(crd["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(platform.get(MANAGED_PROVIDER, NAMESPACE, "shop").await?, provider);
    assert!(platform.get(CRD, "", CRD_NAME).await?["spec"].to_string().contains("rollbackTo"));

    let _operator = as_the_pod(plane, platform.operator()).await?.start().await?;
    platform.wait_ready(NAMESPACE, "platform-mesh").await?;
    case.check(&platform).await?;
    platform.audit.assert_silent_for(Duration::from_secs(1)).await?;
    assert_nothing_was_refused(plane).await
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn the_chart_takes_over_a_crd_that_was_applied_by_hand() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.admin.apply(&go_crd()?).await?;
    let mut helm = helm_on(&plane, &["install", "--create-namespace", NAME]).await?;
    assert!(output(helm.arg(folder())).is_err());
    output(helm.args(["--take-ownership", "--force-conflicts"]))?;
    assert!(plane.admin.get(CRD, "", CRD_NAME).await?["spec"].to_string().contains("rollbackTo"));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn a_managed_provider_crd_from_elsewhere_stays_and_has_the_fields_of_ours() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.admin.install_crds(&parse_yaml(&go_provider_crd()?)?).await?;
    let theirs = plane.admin.get(CRD, "", PROVIDER_CRD_NAME).await?;
    install(&plane, &folder(), json!({})).await?;
    assert_eq!(plane.admin.get(CRD, "", PROVIDER_CRD_NAME).await?["spec"], theirs["spec"]);

    /// What decides whether an object is accepted, and which of its fields are stored.
    fn shape(schema: &Value) -> Value {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut required: Vec<_> = schema["required"].as_array().cloned().unwrap_or_default();
        required.sort_by_key(Value::to_string);
        json!([
            schema["type"],
            schema["default"],
            schema["x-kubernetes-preserve-unknown-fields"],
            required,
            Value::from_iter(properties.map(|(key, it)| (key, shape(it)))),
            schema.get("items").map(shape),
        ])
    }
    let [ours, theirs] = [json!(platform_mesh_api::crds()[1]), theirs].map(|crd| {
        ["spec", "status"].map(|part| {
            shape(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part])
        })
    });
    assert_eq!(ours, theirs);
    Ok(())
}
