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
