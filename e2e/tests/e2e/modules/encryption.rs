//! State encryption: from the first run, when it is switched on, and when the key changes.

use super::*;

fn is_encrypted(state: &Value) -> bool {
    state["encrypted_data"].is_string()
}

#[tokio::test]
async fn ready_means_that_the_state_is_under_the_current_key() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let (backend, on_http) = lab.http_backend("own").await?;
    let change_keys = async |name: &str, more: &str, spec: Value| {
        // The word alone encrypts nothing.
        let plain = format!("{DATABASE}{more}variable \"encryption\" {{ default = true }}\n");
        let db = lab.module(name, &plain, spec).await?;
        let stored = async || match more {
            "" => unpacked(&db.get(SECRET, &db.state_name()).await?["data"]["tfstate"]),
            _ => Ok(backend.store().state.clone()),
        };
        db.ready().await?;
        let (password, snapshots) = (db.output("password").await?, db.snapshots().await?);
        assert!(!snapshots.is_empty() && !snapshots.iter().any(is_encrypted));

        for (key, fallback) in [("first", Some("")), ("second", Some("first")), ("second", None)] {
            lab.after_commit(&db, &(plain.clone() + &encryption(key, fallback)), "Complete", "")
                .await?;
            let snapshots = db.snapshots().await?;
            assert!(
                stored().await?["meta"][format!("key_provider.pbkdf2.{key}")].is_string(),
                "{name} {key}"
            );
            assert!(!snapshots.is_empty() && snapshots.iter().all(is_encrypted), "{name} {key}");
        }
        let state = stored().await?;
        lab.after_commit(
            &db,
            &(plain.clone() + &encryption("wrong", None)),
            "Error",
            "decryption failed",
        )
        .await?;
        lab.after_commit(
            &db,
            &(plain.clone() + &encryption("second", None) + "\n"),
            "Complete",
            "",
        )
        .await?;
        assert_eq!(stored().await?, state);

        match more {
            "" => db.delete(SECRET, &db.state_name()).await?,
            _ => backend.store().state = Value::Null,
        }
        lab.run(&format!("state restore module/{name} --yes"), 0).await?;
        lab.run(&format!("status module/{name} --wait --timeout 2m"), 0).await?;
        assert!(is_encrypted(&stored().await?));
        assert_eq!(
            (db.made(), db.output("password").await?, db.events("Applied").await?),
            ("database".into(), password, 1)
        );
        anyhow::Ok(())
    };
    tokio::try_join!(
        Box::pin(change_keys("db", "", json!({}))),
        Box::pin(change_keys("own", HTTP_BACKEND, on_http))
    )
    .map(drop)
}

#[tokio::test]
async fn a_new_module_may_be_encrypted_from_its_first_run_and_be_killed_in_it() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    lab.jobs.hold_before("plan")?;
    let db =
        lab.module("db", &(DATABASE.to_owned() + &encryption("first", None)), json!({})).await?;
    lab.jobs.held().await?;
    lab.jobs.kill();
    db.shows("Error", "the run was killed").await?;
    lab.jobs.let_go("plan")?;
    db.approve("a run was killed").await?;
    db.ready().await?;
    assert!(is_encrypted(&unpacked(&db.get(SECRET, &db.state_name()).await?["data"]["tfstate"])?));
    assert_eq!(db.made(), "database");
    Ok(())
}

/// OpenTofu writes the results of validations in another order each time.
#[tokio::test]
async fn a_state_with_validations_is_written_only_for_a_new_key() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let validated = |n| {
        let validation = format!("condition = var.v{n} > 0\nerror_message = \"too small\"");
        format!("variable \"v{n}\" {{\ndefault = 1\nvalidation {{\n{validation}\n}}\n}}\n")
    };
    let code = format!("{DATABASE}{HTTP_BACKEND}{}", String::from_iter((0..10).map(validated)));
    let (backend, on_http) = lab.http_backend("db").await?;
    let db = lab.module("db", &code, on_http).await?;
    db.ready().await?;
    let stored = async || {
        let snapshots = db.snapshots().await?.len();
        anyhow::Ok((backend.store().state.clone(), snapshots))
    };
    let run_again = async |code: &str| {
        let before = stored().await?;
        let files = [("database/main.tf", code), ("README.md", "edited")];
        let revision = lab.commit_files(&db, &files)?;
        db.until(|it| it["status"]["lastAppliedRevision"] == revision).await?;
        ensure!(stored().await? == before, "the run has written the state, or a snapshot");
        Ok(())
    };
    run_again(&code).await?;

    for (key, fallback) in [("first", ""), ("second", "first")] {
        let code = format!("{code}{}", encryption(key, Some(fallback)));
        lab.after_commit(&db, &code, "Complete", "").await?;
        db.until(|it| it["status"]["state"]["serial"] == backend.store().state["serial"]).await?;
        run_again(&code).await?;
    }
    lab.after_commit(&db, &(code + &encryption("second", None)), "Complete", "").await?;
    assert_eq!(db.made(), "database");
    Ok(())
}

#[tokio::test]
async fn a_state_that_would_not_fit_once_encrypted_stays_as_it_is() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let big = "resource \"terraform_data\" \"big\" { input = format(\"%0900000d\", 1) }\n";
    let db = lab.module("db", &format!("{DATABASE}{big}"), json!({})).await?;
    db.ready().await?;
    for (code, refusal) in [
        (DATABASE.into(), "the state is not encrypted, because a state of"),
        (with_resource("cache", "true"), "the plan is not applied, because a state of"),
    ] {
        let code = format!("{code}{big}{}", encryption("first", Some("")));
        lab.after_commit(&db, &code, "InvalidInput", refusal).await?;
    }
    assert_eq!(db.made(), "database");
    Ok(())
}

#[tokio::test]
async fn a_kill_does_not_hide_the_resources_of_an_encrypted_state_from_a_deletion() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let key = r#"{"phrase": "a-long-passphrase-first"}"#;
    let sealing =
        encryption("first", None).replace("\"a-long-passphrase-first\"", "var.key.phrase");
    let code =
        format!("{DATABASE}variable \"key\" {{ type = object({{phrase = string}}) }}\n{sealing}");
    let spec =
        json!({"deletionPolicy": "Delete", "variablesFrom": [{"secretRef": {"name": "key"}}]});
    lab.jobs.hold_before("output")?;
    let db = lab.module("db", &code, spec).await?;
    db.create(SECRET, "key", json!({"stringData": {"key": key}})).await?;
    lab.jobs.held().await?;
    db.delete(MODULE, "db").await?;
    lab.jobs.kill();
    lab.jobs.let_go("output")?;
    db.approve("2 to destroy").await?;
    db.gone().await?;

    // A new Module of that name has made nothing yet, so its backend may be missing.
    let mut spec = db.spec(json!({"stateBackend": null}));
    spec["variablesFrom"] = json!([{"secretRef": {"name": "key"}}]);
    db.create(MODULE, "db", json!({"spec": spec})).await?;
    db.plan("no backend was found").await.map(drop)
}
