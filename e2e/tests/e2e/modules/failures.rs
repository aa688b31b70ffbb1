//! Runs that fail, and input that is refused.

use std::time::Instant;

use platform_mesh_e2e::kinds::SERVICE_ACCOUNT;

use super::*;

const TOKEN: &str = "a-token-from-the-vault";

#[tokio::test]
async fn no_failure_takes_a_resource_from_the_state_or_shows_a_secret() -> Result<()> {
    let (lab, operator) = Lab::start().await?;
    let db = lab
        .module("db", DATABASE, json!({"variablesFrom": [{"secretRef": {"name": "vault"}}]}))
        .await?;
    db.create(SECRET, "vault", json!({"stringData": {"token": TOKEN}})).await?;
    db.ready().await?;
    let (state, password) = (db.get(SECRET, &db.state_name()).await?, db.output("password").await?);

    db.edit(json!({"variables": {"size": "large"}})).await?;
    db.shows("Error", "`tofu plan` has failed: Invalid value for input variable (main.tf line 9)")
        .await?;
    assert!(
        lab.run("status module/db --wait --timeout 2m", 1)
            .await?
            .stdout
            .contains("number is required")
    );
    db.edit(json!({"variables": {"size": 20, "lenght": 8}})).await?;
    db.shows(
        "InvalidInput",
        "spec.variables.lenght: the module declares no such variable; did you mean length?",
    )
    .await?;
    db.edit(json!({"variables": {"lenght": null}})).await?;
    let missing = DATABASE.replace("hashicorp/random", "hashicorp/missing");
    for (code, cause) in [
        (format!("{DATABASE}resource {{"), "main.tf line"),
        (missing, "Failed to query available provider"),
    ] {
        lab.after_commit(&db, &code, "Error", cause).await?;
        assert!(lab.run("plan module/db", 1).await?.stderr.contains("Error: "));
    }
    assert_eq!(db.get(SECRET, &db.state_name()).await?, state);

    // The failure is tried again after 5 s, and then after 10.
    let (jobs, began) = (db.jobs().await?, Instant::now());
    tokio::time::sleep(Duration::from_secs(7)).await;
    assert!(db.jobs().await? - jobs <= began.elapsed().as_secs() as usize / 5 + 1);

    let command = "echo Error: ${var.token} ${nonsensitive(random_password.admin.result)}; false";
    let failing = with_resource("cache", command) + "variable \"token\" {}\n";
    let module = lab
        .after_commit(
            &db,
            &failing,
            "Error",
            "`tofu apply` has failed: local-exec provisioner error",
        )
        .await?;
    assert_eq!(condition(&module, "ApplySubroutine")["reason"], "Error");
    let shown = lab.run("status module/db", 0).await?.stdout;
    assert!(shown.contains("Output: Error: <value>") && !shown.contains(TOKEN), "{shown}");
    assert_eq!(db.resources().await?, [RESOURCES[0], "terraform_data.cache", RESOURCES[1]]);

    // OpenTofu replaces a resource whose provisioner has failed.
    lab.after_commit(
        &db,
        &with_resource("cache", "true"),
        "AwaitingApproval",
        "replaces terraform_data.cache",
    )
    .await?;
    db.approve("").await?;
    db.ready().await?;
    assert_eq!(
        (db.made(), db.output("password").await?),
        ("database cache".into(), password.clone())
    );
    let events = json!(lab.platform.list(EVENT, NAMESPACE).await?);
    let all = [module.to_string(), events.to_string(), operator.log(), lab.jobs.logs()].concat();
    assert!(all.contains("provisioner error") && !all.contains(TOKEN) && !all.contains(&password));
    Ok(())
}

#[tokio::test]
async fn a_module_that_never_converges_is_applied_three_times() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    let code = r#"
        variable "world" {}
        variable "size" {}
        resource "terraform_data" "clock" { input = timestamp() }
    "#;
    let db = lab.module("db", code, json!({})).await?;
    let module = db.shows("AwaitingApproval", "the module does not converge").await?;
    assert_eq!(condition(&module, "Stalled")["status"], "True");
    lab.assert_silent(&mut operator, 1).await?;
    assert_eq!((db.jobs().await?, db.events("Applied").await?), (3, 3));

    // These two are in every plan, and change nothing.
    let harmless = r#"
        ephemeral "random_password" "once" { length = 8 }
        check "state" {
          data "terraform_remote_state" "none" { backend = "local" }
          assert {
            condition     = data.terraform_remote_state.none.outputs != null
            error_message = "There is no other state."
          }
        }
        terraform {
          required_providers {
            random = { source = "providers.example.com/hashicorp/random" }
          }
        }
    "#;
    let code = code.replace("timestamp()", "1") + harmless;
    lab.after_commit(&db, &code, "Complete", "").await.map(drop)
}

#[tokio::test]
async fn what_cannot_run_is_refused_by_name() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({"path": "database/../../etc"})).await?;
    db.shows("InvalidInput", "spec.path leaves the source's artifact").await?;
    assert!(lab.run("status module/db", 0).await?.stdout.contains("spec.path leaves"));
    for (spec, reason, text) in [
        (
            json!({"sourceRef": {"name": "none"}}),
            "Stopped",
            "GitRepository infra/none does not exist",
        ),
        (json!({"variablesFrom": [{}]}), "InvalidInput", "spec.variablesFrom[0]: give either"),
        (
            json!({"driftInterval": "1 day"}),
            "InvalidInput",
            "spec.driftInterval: expected a duration",
        ),
        (
            json!({"serviceAccountName": "nobody"}),
            "Stopped",
            "ServiceAccount infra/nobody does not exist",
        ),
    ] {
        db.replace_spec(db.spec(spec)).await?;
        db.shows(reason, text).await?;
    }
    assert_eq!(db.jobs().await?, 0);
    db.create(SERVICE_ACCOUNT, "nobody", json!({})).await?;
    db.shows("Error", "the run could not begin: cannot read Secret infra/db-").await?;

    db.edit(db.spec(json!({"path": "dns"}))).await?;
    db.shows("InvalidInput", "spec.path ./dns is no folder of the artifact").await?;
    let local = format!("{DATABASE}terraform {{\n backend \"local\" {{}}\n}}");
    lab.after_commit(&db, &local, "InvalidInput", "spec.path ./dns is no folder").await?;
    db.edit(db.spec(json!({}))).await?;
    db.shows("InvalidInput", "the module has the backend `local`").await?;
    let artifact = lab.artifacts.add(&[("database/main.tf", DATABASE)])?;
    let left_over = [("database/main.tf", DATABASE), ("database/errored.tfstate", "{}")];
    lab.platform.flux.serve("db", json!({"": lab.artifacts.add(&left_over)?}));
    db.shows("InvalidInput", "the module has a file errored.tfstate").await?;
    for (key, value, reason, text) in [
        (
            "digest",
            json!(format!("sha256:{}", "0".repeat(64))),
            "Error",
            "does not have the digest",
        ),
        ("size", json!(51 << 20), "InvalidInput", "larger than the limit of 50 MiB"),
    ] {
        let mut artifact = artifact.clone();
        artifact[key] = value;
        lab.platform.flux.serve("db", json!({"": artifact}));
        db.shows(reason, text).await?;
    }
    assert_eq!(db.made(), "");
    lab.assert_silent(&mut operator, 1).await
}
