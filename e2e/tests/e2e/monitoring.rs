//! The chart's alerts and dashboard.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::HELM_RELEASE;
use platform_mesh_e2e::{Platform, Prometheus, Tool, eventually, output, parse_yaml, repository};
use serde_json::{Value, json};

use crate::shop;

const ALERTS: &str = "charts/platform-mesh-operator/files/alerts.yaml";
const ALERT_TESTS: &str = "charts/tests/alerts.yaml";
const DASHBOARD: &str = "charts/platform-mesh-operator/files/dashboard.json";

fn read(file: &str) -> Result<Value> {
    parse_yaml(&fs::read_to_string(repository().join(file))?)?.pop().context("it is empty")
}

/// The items of the list `inner` in each item of the list `outer`.
fn nested<'a>(root: &'a Value, outer: &str, inner: &str) -> Vec<&'a Value> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    list(&root[outer]).flat_map(|item| list(&item[inner])).collect()
}

#[tokio::test]
async fn every_alert_is_tested_both_ways_and_links_to_its_remedy() -> Result<()> {
    output(
        Tool::Promtool.command().await?.args(["test", "rules"]).arg(repository().join(ALERT_TESTS)),
    )?;

    let (alerts, tests) = (read(ALERTS)?, read(ALERT_TESTS)?);
    let manual = fs::read_to_string(repository().join("docs/metrics.md"))?;
    let rules = nested(&alerts, "groups", "rules");
    assert_eq!(rules.len(), 16);
    for rule in rules {
        let name = rule["alert"].as_str().context("no name")?;
        let cases = nested(&tests, "tests", "alert_rule_test").into_iter();
        let firing = cases
            .filter(|case| case["alertname"] == name)
            .map(|case| case["exp_alerts"].is_array());
        assert_eq!(firing.collect::<BTreeSet<_>>(), [false, true].into(), "{name}");
        assert_eq!(
            rule["annotations"]["runbook_url"],
            format!("docs/metrics.md#{}", name.to_lowercase())
        );
        assert!(manual.contains(&format!("\n### {name}\n")), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn every_dashboard_query_returns_data_from_a_real_scrape() -> Result<()> {
    let platform = Platform::start().await?;
    let modules = ["--modules-enabled", "--module-runner-image=runner"];
    let operator = platform.operator().args(modules).start().await?;
    let prometheus =
        Prometheus::start(&platform.plane.sandbox, &operator.metrics_address()).await?;
    shop::install(&platform).await?;
    let expect = async |query: &str| {
        let has_numbers = || async {
            let series = prometheus.query(query).await?;
            ensure!(series.iter().any(|series| series["value"][1] != "NaN"), "it gives {series:?}");
            Ok(())
        };
        eventually(&format!("{query} returns data"), has_numbers).await
    };
    expect(r#"platform_mesh_operator_condition{type="Ready", status="True"}"#).await?;
    // The chart of `database` has dropped a claim, and someone has deleted its Deployment.
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: old,
        labels: {app.kubernetes.io/managed-by: Helm},
        annotations: {meta.helm.sh/release-name: database, meta.helm.sh/release-namespace: default}},
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let entries = json!([{"id": "default_database_apps_Deployment", "v": "v1"}]);
    let listed = json!({"inventory": {"entries": entries}});
    platform.patch_status(HELM_RELEASE, "default", "database", listed).await?;
    platform.apply(claim).await?;
    let values = json!({"web": {"enabled": false}, "api": {"values": {"replicas": 3}}});
    platform.flux.queue("api");
    let provider = "{apiVersion: providers.platform-mesh.io/v1alpha1, kind: ManagedProvider,
        metadata: {name: toys}, spec: {platformMeshRef: {name: shop}, runtimeDeployments: []}}";
    platform.apply(provider).await?;
    let module = "{apiVersion: core.platform-mesh.io/v1alpha1, kind: Module, metadata: {name: db},
        spec: {sourceRef: {kind: GitRepository, name: missing}}}";
    platform.apply(module).await?;
    shop::edit(&platform, json!({"values": values, "rollout": {}})).await?;
    // Only a failure of the new values halts the rollout.
    let is_written = || async {
        let release = platform.get(HELM_RELEASE, "default", "api").await?;
        ensure!(release["spec"]["values"]["replicas"] == 3);
        Ok(())
    };
    eventually("the release has the edit", is_written).await?;
    platform.flux.fail("api");

    let dashboard: Value = serde_json::from_slice(&fs::read(repository().join(DASHBOARD))?)?;
    let targets = nested(&dashboard, "panels", "targets");
    assert!(targets.len() >= 15);
    for target in targets {
        let query = target["expr"].as_str().context("no query")?.replace("$job", Prometheus::JOB);
        expect(&query.replace("$platformmesh", "default/shop").replace("$__rate_interval", "5m"))
            .await?;
    }
    for variable in dashboard["templating"]["list"].as_array().context("no variables")? {
        let call = variable["query"].as_str().and_then(|query| query.strip_prefix("label_values("));
        if let Some((series, label)) =
            call.and_then(|call| call.trim_end_matches(')').rsplit_once(", "))
        {
            let series = prometheus.query(&series.replace("$job", Prometheus::JOB)).await?;
            assert!(series.iter().any(|series| series["metric"][label].is_string()), "{label}");
        }
    }

    // The alerts read the names and labels that the operator really serves.
    expect(r#"ALERTS{alertname="PlatformMeshPlanWaiting", platformmesh="default/shop"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshOperatorWritingWithoutEnd"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshComponentFailed", component="default/api"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshComponentDegraded"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshObjectKept", component="default/database"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshRolloutHalted"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshNotReady"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshProviderNotReady", provider="default/toys"}"#).await?;
    expect(r#"ALERTS{alertname="PlatformMeshModuleNotReady", module="default/db"}"#).await?;
    expect(r#"platform_mesh_operator_module_wrong_state{module="default/db"}"#).await?;
    let rules = prometheus.rules().await?;
    assert!(rules.iter().all(|rule| rule["health"] == "ok"), "{rules:#?}");
    let no_leader = rules.iter().find(|rule| rule["name"] == "PlatformMeshOperatorNoLeader");
    assert_eq!(no_leader.context("no such rule")?["state"], "inactive");
    Ok(())
}
