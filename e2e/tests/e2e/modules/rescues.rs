//! What an apply has made is never forgotten. Each case runs with a plain state and with an encrypted one.

use super::*;

async fn plain_and_encrypted(test: impl AsyncFn(&Lab, &str, String) -> Result<()>) -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let (plain, encrypted) =
        (test(&lab, "plain", String::new()), test(&lab, "sealed", encryption("first", None)));
    tokio::try_join!(Box::pin(plain), Box::pin(encrypted)).map(drop)
}

#[tokio::test]
async fn a_state_that_outgrows_its_secret_is_kept_whole_and_moves_to_another_backend() -> Result<()>
{
    plain_and_encrypted(async |lab, name, sealing| {
        let db = lab.module(name, &(DATABASE.to_owned() + &sealing), json!({})).await?;
        db.ready().await?;
        let hashes = r#"[for i in range(1000) : [for j in range(20) : sha512("${i}-${j}")]]"#;
        let known = format!("{DATABASE}{sealing}resource \"terraform_data\" \"big\" {{ input = jsonencode({hashes}) }}");
        lab.after_commit(&db, &known, "InvalidInput", "the plan is not applied, because a state of").await?;

        // The plan cannot show how large these values will be.
        let unknown = "resource \"random_id\" \"big\" {\ncount = 8\nbyte_length = 40000\n}\n";
        let code = with_resource("cache", "true") + &sealing + unknown;
        let module = lab.after_commit(&db, &code, "Contested", "does not fit into a Secret of 1024 KiB").await?;
        assert_eq!(condition(&module, "Stalled")["status"], "True");
        db.edit(json!({"variables": {"length": 16}})).await?;
        db.shows("Contested", "has the state after the last apply").await?;

        let (backend, on_http) = lab.http_backend(name).await?;
        let code = code + HTTP_BACKEND;
        lab.after_commit(&db, &code, "Error", "").await?;
        db.edit(on_http).await?;
        db.ready().await?;
        assert_eq!(backend.store().state["encrypted_data"].is_string(), !sealing.is_empty());
        assert_eq!((db.made(), db.events("Applied").await?), ("database cache".into(), 1));

        if sealing.is_empty() {
            let secrets = async || {
                let all = lab.platform.list(SECRET, NAMESPACE).await?.into_iter();
                let names = all.filter_map(|mut it| Some(it["metadata"]["name"].take().as_str()?.to_owned()));
                anyhow::Ok(Vec::from_iter(names.filter(|it| it.starts_with("plain-state-"))))
            };
            let exposed = secrets().await?;
            lab.after_commit(&db, &(code + &encryption("first", Some(""))), "Complete", "").await?;
            let left = secrets().await?;
            assert!(left.len() > 1 && left.iter().all(|name| !exposed.contains(name)), "{left:?} {exposed:?}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_backend_that_is_down_at_the_end_of_an_apply_loses_nothing() -> Result<()> {
    plain_and_encrypted(async |lab, name, sealing| {
        let (backend, on_http) = lab.http_backend(name).await?;
        let more = format!("{HTTP_BACKEND}{sealing}");
        let db = lab.module(name, &format!("{DATABASE}{more}"), on_http).await?;
        db.ready().await?;

        // The outage also fails OpenTofu's unlock, and ends while the runner still tries.
        let snapshots = db.snapshots().await?.len();
        backend.store().fails_at_next_write = true;
        let revision = lab.commit(&db, &(with_resource("cache", "true") + &more))?;
        eventually("the unsaved state is a snapshot", || async {
            ensure!(db.snapshots().await?.len() > snapshots, "it is not");
            Ok(())
        })
        .await?;
        assert!(backend.store().lock.is_some());
        backend.store().is_down = false;
        db.until(|it| it["status"]["lastAppliedRevision"] == revision).await?;

        backend.store().fails_at_next_write = true;
        let code = with_resource("cache", "true")
            + &with_resource("queue", "true").replace(DATABASE, "")
            + &more;
        lab.after_commit(
            &db,
            &code,
            "Contested",
            "has the state after the last apply (`tofu state push` has failed",
        )
        .await?;
        backend.store().is_down = false;
        lab.run(&format!("state restore module/{name} --yes"), 0).await?;
        lab.run(&format!("status module/{name} --wait --timeout 2m"), 0).await?;
        assert_eq!(
            (db.made(), backend.store().lock.clone()),
            ("database cache queue".into(), None)
        );
        assert_eq!(backend.store().state["encrypted_data"].is_string(), !sealing.is_empty());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn after_a_provider_has_died_the_next_plan_waits() -> Result<()> {
    plain_and_encrypted(async |lab, name, sealing| {
        // The provisioner's siblings are the providers, and the second password needs one.
        let kill = "for id in $(cat /proc/$PPID/task/*/children); do grep -qs '[p]rovider-random' /proc/$id/cmdline && kill -9 $id; done; true";
        let second = "resource \"random_password\" \"second\" {\nlength = 8\ndepends_on = [terraform_data.killer]\n}\n";
        let db = lab.module(name, &(with_resource("killer", kill) + second + &sealing), json!({})).await?;
        db.approve("a run was killed").await?;
        db.ready().await?;
        assert_eq!(db.made().matches("killer").count(), 1);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_plan_waits_if_no_backend_is_found_or_the_backend_has_changed() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({"stateBackend": null})).await?;
    db.plan("no backend was found").await?;
    lab.assert_silent(&mut operator, 1).await?;
    assert_eq!((db.made(), db.jobs().await?), (String::new(), 1));
    db.edit(json!({"stateBackend": "Kubernetes"})).await?;
    db.ready().await?;
    db.edit(json!({"stateBackend": null, "variables": {"size": 30}})).await?;
    db.ready().await?;

    let (backend, mut on_http) = lab.http_backend("db").await?;
    db.edit(on_http.clone()).await?;
    db.shows("InvalidInput", "no backend block for spec.backendConfigFrom").await?;
    backend.store().state = unpacked(&db.get(SECRET, &db.state_name()).await?["data"]["tfstate"])?;
    on_http["variables"] = json!({"size": 40});
    db.edit(on_http).await?;
    let code = format!("{DATABASE}{HTTP_BACKEND}");
    lab.after_commit(&db, &code, "AwaitingApproval", "the backend or the workspace has changed")
        .await?;
    db.approve("").await?;
    db.ready().await?;
    assert_eq!((db.made(), db.output("size").await?), ("database".into(), "40".into()));
    Ok(())
}
