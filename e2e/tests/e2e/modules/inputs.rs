//! What a plan is made from: paths, code, variables and the workspace.

use platform_mesh_e2e::kinds::CONFIG_MAP;

use super::*;

#[tokio::test]
async fn paths_are_those_of_a_plain_tofu_and_an_approval_covers_all_that_would_run() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let child = "resource \"terraform_data\" \"chart\" { triggers_replace = [path.module, path.cwd] }\n\
        output \"folder\" { value = path.module }";
    let url = lab.artifacts.add(&[("main.tf", child)])?["url"].take();
    let code = |host: &str, command: &str| {
        let local = format!("locals {{ host = \"${{var.size}}.{host}\" }}\n");
        let call = format!(
            "module \"child\" {{ source = {url} }}\noutput \"folder\" {{ value = module.child.folder }}\n"
        );
        with_resource("cache", &format!("sh ../seed.sh ${{local.host}} {command}")) + &local + &call
    };
    let db = lab.module("db", DATABASE, json!({"approval": {"mode": "Manual"}})).await?;
    let plan_of = async |code: &str, script: &str, manifest: &str| {
        let stale = ("database/.terraform/environment", "stale");
        let files = [
            ("database/main.tf", code),
            ("seed.sh", script),
            ("database/module.yaml", manifest),
            stale,
        ];
        let revision = lab.commit_files(&db, &files)?;
        db.until(|it| it["status"]["lastAttemptedRevision"] == revision).await?;
        db.plan("4 to add").await
    };
    let first = plan_of(&code("staging", "a"), "true", "").await?;
    assert_ne!(plan_of(&code("production", "a"), "true", "").await?, first);
    assert_ne!(plan_of(&code("staging", "b"), "true", "").await?, first);
    assert_ne!(plan_of(&code("staging", "a"), "true; true", "").await?, first);
    assert_eq!(
        plan_of(&code("staging", "a"), "true", &format!("approvePlan: {first}")).await?,
        first
    );
    db.approve("").await?;
    db.ready().await?;
    lab.run("retry module/db", 0).await?;
    lab.run("status module/db --wait --timeout 2m", 0).await?;
    assert_eq!(
        (db.output("folder").await?, db.events("Applied").await?),
        (".terraform/modules/child".into(), 1)
    );
    Ok(())
}

#[tokio::test]
async fn variables_arrive_by_their_types_from_files_and_from_another_module() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let names = r#"
        output "zones" { value = { north = ["a<b", "$${c}"], count = 123456789012345678901 } }
        output "label" { value = "[text]" }
    "#;
    let first = lab
        .module("names", names, json!({"variables": null, "approval": {"mode": "Manual"}}))
        .await?;
    first.approve("0 to destroy; only outputs change: label, zones").await?;
    first.ready().await?;
    let zones = r#"{"count":123456789012345678901,"north":["a<b","${c}"]}"#;
    assert_eq!(first.output("zones").await?, zones);

    let code = r#"
        variable "zones" { type = object({ north = list(string), count = number }) }
        variable "ports" { type = map(number) }
        variable "label" {}
        variable "size" {}
        variable "tier" {}
        variable "token" { ephemeral = true }
        resource "terraform_data" "all" { input = var.size }
        output "zones" { value = var.zones }
        output "rest" { value = [var.ports.web, var.label, var.size, var.tier, terraform.workspace] }
        check "size" {
          assert {
            condition     = var.size > 100
            error_message = "The size is small."
          }
        }
    "#;
    let spec = json!({
        "variables": {"world": null, "token": "a-token"},
        "variablesFrom": [{"secretRef": {"name": "names-outputs"}}, {"configMapRef": {"name": "typed"}}],
        "envFrom": [{"configMapRef": {"name": "environment"}}],
        "varFiles": ["../prod.tfvars"],
        "approval": {"mode": "Manual"},
    });
    let db = lab.module("db", code, spec).await?;
    db.create(CONFIG_MAP, "typed", json!({"data": {"ports": "{ web = 80 }"}})).await?;
    db.create(CONFIG_MAP, "environment", json!({"data": {"TF_WORKSPACE": "prod"}})).await?;
    db.shows("InvalidInput", "spec.varFiles[0]: the artifact has no file prod.tfvars").await?;
    let (own, given) = ("size = 1\ntier = \"own\"", "size = 2\ntier = \"prod\"");
    lab.commit_files(
        &db,
        &[("database/main.tf", code), ("database/zzz.auto.tfvars", own), ("prod.tfvars", given)],
    )?;
    db.shows("InvalidInput", "TF_WORKSPACE in its environment; set spec.workspace").await?;
    db.edit(json!({"workspace": "prod"})).await?;
    db.plan("check.size has failed").await?;
    assert!(lab.run("plan module/db", 2).await?.stdout.contains("The size is small."));
    db.approve("").await?;
    assert_eq!(condition(&db.ready().await?, "PlanSubroutine")["message"], "check.size has failed");
    assert_eq!(
        [db.output("zones").await?, db.output("rest").await?],
        [zones, r#"[80,"[text]",20,"prod","prod"]"#]
    );
    assert!(
        db.get(SECRET, "tfstate-prod-db").await.is_ok()
            && db.get(SECRET, &db.state_name()).await.is_err()
    );

    // The new workspace has no state, and the resources exist.
    db.edit(json!({"workspace": "other"})).await?;
    db.shows("Contested", "the state is missing").await?;
    lab.run("state restore module/db --yes", 0).await?;
    db.plan("only outputs change: rest").await.map(drop)
}

#[tokio::test]
async fn a_workspace_is_made_beside_the_others_of_a_backend() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let backend = "terraform {\n backend \"kubernetes\" {\n namespace = \"infra\"\n secret_suffix = \"shared\"\n }\n}";
    for name in ["staging", "production"] {
        let db =
            lab.module(name, &format!("{DATABASE}{backend}"), json!({"workspace": name})).await?;
        db.ready().await?;
        db.get(SECRET, &format!("tfstate-{name}-shared")).await?;
        assert_eq!(db.made(), "database");
    }
    Ok(())
}

#[tokio::test]
async fn a_setting_is_in_the_id_also_if_a_secret_has_the_same_value() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let spec = json!({
        "approval": {"mode": "Manual"},
        "variablesFrom": [{"secretRef": {"name": "hosts"}}], "envFrom": [{"configMapRef": {"name": "target"}}],
    });
    let db = lab.module("db", DATABASE, spec).await?;
    db.create(SECRET, "hosts", json!({"stringData": {"a": "staging", "b": "production"}})).await?;
    db.create(CONFIG_MAP, "target", json!({"data": {"TARGET": "staging"}})).await?;
    let id = db.plan("").await?;
    let edit = json!({"data": {"TARGET": "production"}});
    db.cluster.patch(CONFIG_MAP, NAMESPACE, "target", edit).await?;
    db.until(|it| it["status"]["plan"]["id"].as_str().is_some_and(|new| new != id)).await.map(drop)
}

#[tokio::test]
async fn a_namespace_out_of_reach_can_be_taken_off_the_copies() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let scoped = lab.platform.operator().args(Jobs::FLAGS).args(["--watch-namespaces=infra"]);
    let _operator = scoped.start().await?;
    let db = lab.module("db", DATABASE, json!({"copyOutputsTo": ["shpo"]})).await?;
    db.until(|it| condition(it, "Ready").to_string().contains("shpo is not among")).await?;
    db.edit(json!({"copyOutputsTo": null})).await?;
    db.ready().await.map(drop)
}
