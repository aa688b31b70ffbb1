//! Plans, their approval, drift and deletion.

use platform_mesh_e2e::kinds::CONFIG_MAP;

use super::*;
use crate::chart;

#[tokio::test]
async fn a_plan_keeps_its_id_across_commits_and_is_applied_once() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let (plane, on) = (&lab.platform.plane, json!({"enabled": true}));
    let modules = json!({"enabled": true, "runnerResources": {"limits": {"cpu": 1}}});
    let values = json!({
        "crds": {"enabled": false}, "operator": {"leaderElect": false}, "modules": modules,
        "approvalPolicy": on, "tenancy": {"trustedNamespaces": [NAMESPACE]},
    });
    chart::install(plane, &chart::folder(), values).await?;
    let mut operator = chart::as_the_pod(plane, plane.operator()).await?.start().await?;
    let db = lab.module("db", DATABASE, json!({"approval": {"mode": "Manual"}})).await?;
    let id = db.plan("2 to add, 0 to change, 0 to destroy").await?;
    assert_eq!(db.made(), "");
    lab.assert_silent(&mut operator, 1).await?;
    let job = lab.platform.list(JOB, NAMESPACE).await?.remove(0);
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        container["image"],
        concat!("platform-mesh-operator-runner:", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(container["resources"]["limits"], json!({"cpu": "1", "memory": "2Gi"}));

    let revision = lab.commit_files(&db, &[("database/main.tf", DATABASE), ("dns/main.tf", "")])?;
    db.until(|it| it["status"]["lastAttemptedRevision"] == revision).await?;
    db.shows("AwaitingApproval", &id).await?;
    db.edit(json!({"variables": {"size": 30}, "approval": {"approvePlan": id}})).await?;
    let id = Some(db.plan("").await?).filter(|it| *it != id).context("the id has stayed")?;
    assert_eq!(db.made(), "");

    let plan = lab.run("plan module/db", 2).await?.stdout;
    assert!(
        plan.contains("+ input  = 30") && plan.contains(&format!("{id} waits for approval")),
        "{plan}"
    );
    lab.run("status module/db --wait --timeout 2m", 2).await?;
    lab.cli.assert_refused("approve module/db plan-0 --yes", "not plan-0").await?;
    only_an_approver_approves(&lab, &id).await?;
    lab.run(&format!("approve module/db {id} --yes"), 0).await?;
    let status = lab.run("status module/db --wait --timeout 2m", 0).await?.stdout;
    assert!(status.contains("password, size, in Secret infra/db-outputs"), "{status}");
    assert_eq!((db.made(), db.output("size").await?), ("database".into(), "30".into()));
    let history = lab.run("history module/db", 0).await?.stdout;
    assert!(history.contains(&format!("+2 ~0 -0   approved {id}; by admin\n")), "{history}");
    assert_eq!(lab.run("plan module/db", 0).await?.stdout, "No changes.\n");

    // An empty plan needs no approval, and the outputs are kept without a run.
    let module = lab.after_commit(&db, DATABASE, "Complete", "").await?;
    assert_eq!(module["status"]["lastAppliedRevision"], module["status"]["lastAttemptedRevision"]);
    let (password, jobs) = (db.output("password").await?, db.jobs().await?);
    db.delete(SECRET, "db-outputs").await?;
    assert_eq!(eventually("the outputs are back", || db.output("password")).await?, password);
    lab.assert_silent(&mut operator, 1).await?;
    assert_eq!((db.jobs().await?, db.events("Applied").await?), (jobs, 1));
    chart::assert_nothing_was_refused(plane).await
}

async fn only_an_approver_approves(lab: &Lab, id: &str) -> Result<()> {
    let rbac =
        "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: author, namespace: infra}";
    let rule = "{apiGroups: [core.platform-mesh.io], resources: [modules], verbs: [patch]}";
    let binding = "subjects: [{kind: User, name: author}], roleRef: {kind: Role, name: author}";
    let objects = format!(
        "{{{rbac}, kind: Role, rules: [{rule}]}}\n---\n{{{rbac}, kind: RoleBinding, {binding}}}"
    );
    lab.platform.apply(&objects).await?;
    let author = lab.platform.plane.connect(Credentials::User("author")).await?;
    let label = json!({"metadata": {"labels": {"team": "a"}}});
    eventually("the author may edit", || author.patch(MODULE, NAMESPACE, "db", label.clone()))
        .await?;
    for key in ["approve-plan", "adopt-state", "restore-state"] {
        let patch =
            json!({"metadata": {"annotations": {format!("core.platform-mesh.io/{key}"): id}}});
        let refusal = author
            .patch(MODULE, NAMESPACE, "db", patch)
            .await
            .err()
            .context("it was let through")?;
        assert!(
            format!("{refusal:#}").contains("the verb `approve` on this Module"),
            "{refusal:#}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn automatic_mode_holds_what_destroys_and_the_state_outlives_the_module() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({"suspend": true})).await?;
    let adopt = json!({"metadata": {"annotations": {"core.platform-mesh.io/adopt": "true"}}});
    db.create(SECRET, "db-outputs", adopt).await?;
    db.edit(json!({"suspend": false})).await?;
    db.ready().await?;
    let labels = db.get(SECRET, "db-outputs").await?["metadata"]["labels"].take();
    assert_eq!(labels["reconcile.fluxcd.io/watch"], "Enabled");
    let password = db.output("password").await?;
    db.edit(json!({"variables": {"size": 30}, "suspend": true})).await?;
    db.shows("Suspended", "a run is due").await?;
    db.edit(json!({"suspend": false})).await?;
    db.ready().await?;
    assert_eq!(db.output("size").await?, "30");

    db.edit(json!({"variables": {"length": 24}})).await?;
    let waiting = db.shows("AwaitingApproval", "the plan replaces random_password.admin").await?;
    assert_eq!(waiting["status"]["plan"]["impacts"][0]["type"], "reinstall");
    assert!(!lab.run("plan module/db", 2).await?.stdout.contains(&password));
    assert_eq!(db.output("password").await?, password);
    db.approve("").await?;
    db.ready().await?;
    assert_eq!(db.output("password").await?.len(), 24);

    let spec = db.get(MODULE, "db").await?["spec"].take();
    db.delete(MODULE, "db").await?;
    db.gone().await?;
    db.create(MODULE, "db", json!({"spec": spec})).await?;
    db.edit(json!({"deletionPolicy": "Delete"})).await?;
    db.ready().await?;
    assert_eq!(
        (db.made(), db.resources().await?),
        ("database".into(), RESOURCES.map(String::from).into())
    );

    db.delete(MODULE, "db").await?;
    db.plan("2 to destroy; the Module is being deleted").await?;
    assert_eq!(db.resources().await?, RESOURCES);
    lab.run("approve module/db --yes", 0).await?;
    db.gone().await?;
    assert!(db.resources().await?.is_empty() && db.output("size").await.is_err());
    Ok(())
}

const CONFIG: &str = r#"
terraform {
  required_providers {
    kubernetes = { source = "providers.example.com/hashicorp/kubernetes" }
  }
}
variable "world" {}
variable "size" {}
variable "greeting" {}
variable "name" {}
resource "kubernetes_secret" "own" {
  metadata {
    namespace = "infra"
    name      = var.name
  }
  data = { greeting = var.greeting }
}
"#;

#[tokio::test]
async fn inputs_are_followed_and_drift_is_repaired_with_the_accounts_rights() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let from = |kind: &str, name| json!([{kind: {"name": name}}]);
    let spec = json!({"variablesFrom": from("secretRef", "words"), "envFrom": from("configMapRef", "names")});
    let db = lab.module("db", CONFIG, spec).await?;
    db.shows("Stopped", "Secret infra/words does not exist").await?;
    let text = "${not a template} \"%{ }\"";
    db.create(SECRET, "words", json!({"stringData": {"greeting": text, "unused": "x"}})).await?;
    // The state must not follow a variable that is meant for the module's provider.
    let env = json!({"TF_VAR_name": "own", "KUBE_NAMESPACE": "elsewhere"});
    db.create(CONFIG_MAP, "names", json!({"data": env})).await?;
    db.ready().await?;
    let has = async |text: &str| {
        eventually("the module's Secret has the text", || async {
            ensure!(
                db.get(SECRET, "own").await?["data"]["greeting"] == BASE64_STANDARD.encode(text)
            );
            Ok(())
        })
        .await
    };
    has(text).await?;
    assert_eq!(db.resources().await?, ["kubernetes_secret.own"]);

    let change = async |name, patch| lab.platform.patch(SECRET, NAMESPACE, name, patch).await;
    change("words", json!({"metadata": {"labels": {"refreshed": "1"}}})).await?;
    lab.platform.audit.assert_silent_for(Duration::from_secs(1)).await?;
    change("words", json!({"stringData": {"greeting": "hello"}})).await?;
    has("hello").await?;
    db.edit(json!({"driftInterval": "2s"})).await?;
    db.ready().await?;
    change("own", json!({"stringData": {"greeting": "drifted"}})).await?;
    has("hello").await?;
    let writes = lab.platform.audit.writes_since(platform_mesh_e2e::Mark::START).await?;
    let users: Vec<_> = writes.iter().filter(|it| it.name == "own").map(|it| &it.user).collect();
    assert!(
        !users.is_empty()
            && users.iter().all(|it| *it == "system:serviceaccount:infra:provisioner")
    );
    Ok(())
}

#[tokio::test]
async fn a_check_that_reads_another_value_each_time_leaves_the_id() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let local = "local = { source = \"providers.example.com/hashicorp/local\" }\nrandom = {";
    let check = r#"
        check "alive" {
          data "local_file" "uptime" { filename = "/proc/uptime" }
          assert {
            condition     = data.local_file.uptime.content != ""
            error_message = "the node is down"
          }
        }
    "#;
    let code = DATABASE.replace("random = {", local) + check;
    let db = lab.module("db", &code, json!({"approval": {"mode": "Manual"}})).await?;
    db.approve("2 to add").await?;
    db.ready().await.map(drop)
}

#[tokio::test]
async fn a_provider_can_go_with_its_last_resource() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let (backend, on_http) = lab.http_backend("db").await?;
    let db = lab.module("db", &format!("{DATABASE}{HTTP_BACKEND}"), on_http).await?;
    db.ready().await?;
    backend.store().state["serial"] = 7.into();
    let bare = "variable \"world\" {}\nvariable \"size\" {}\n";
    lab.commit(&db, &format!("{bare}{HTTP_BACKEND}"))?;
    db.approve("2 to destroy").await?;
    db.ready().await?;
    assert_eq!(db.jobs().await?, 3, "a run has failed");

    let without_providers = format!("{bare}resource \"terraform_data\" \"only\" {{}}\n");
    lab.module("bare", &without_providers, json!({})).await?.ready().await.map(drop)
}
