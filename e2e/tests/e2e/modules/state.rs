//! A state that is lost or replaced, and a backend of the module's own.

use platform_mesh_e2e::kinds::POD;

use super::*;

#[tokio::test]
async fn a_state_that_is_not_the_one_on_record_stops_every_plan_until_it_is_mended() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({})).await?;
    db.ready().await?;
    let (name, password) = (db.state_name(), db.output("password").await?);
    let first = db.get(SECRET, &name).await?["data"].take();
    db.edit(json!({"variables": {"size": 30}})).await?;
    db.ready().await?;
    let snapshots = lab.run("state list module/db -o json", 0).await?.json()?;
    let serials =
        Vec::from_iter(snapshots.as_array().into_iter().flatten().map(|it| &it["state"]["serial"]));
    assert_eq!(serials, [2, 3]);
    let snapshot = snapshots[0]["name"].as_str().context("no name")?;
    assert_eq!(db.get(SECRET, snapshot).await?["immutable"], true);

    db.delete(SECRET, &name).await?;
    let jobs = db.jobs().await?;
    let module =
        db.shows("Contested", "the state is missing; its serial was 3, so no plan is made").await?;
    assert_eq!(condition(&module, "Stalled")["status"], "True");
    // The status tells of the state too.
    db.delete(SECRET, "db-module").await?;
    db.edit(json!({"variables": {"size": 40}})).await?;
    db.shows("Contested", "the state is missing").await?;
    lab.assert_silent(&mut operator, 1).await?;
    assert!(db.jobs().await? == jobs && db.get(SECRET, &name).await.is_err());
    lab.cli.assert_refused("state restore module/db none --yes", "has no such snapshot").await?;
    lab.run("state restore module/db --yes", 0).await?;
    db.approve("0 to add, 1 to change, 0 to destroy; the state was restored").await?;
    db.ready().await?;
    assert_eq!((db.made(), db.output("password").await?), ("database".into(), password));

    let latest = db.get(SECRET, &name).await?["data"].take();
    let replace = async |data: &Value| {
        lab.platform.patch(SECRET, NAMESPACE, &name, json!({"data": data})).await
    };
    replace(&first).await?;
    db.shows("Contested", "older than the one on record: its serial is 2, and was 4").await?;
    replace(&json!({"tfstate": "AAAA"})).await?;
    let module = db.shows("Contested", "the state cannot be read").await?;
    assert_eq!(condition(&module, "Stalled")["status"], "True");
    replace(&latest).await?;
    db.ready().await?;

    // With the Module, its record and its state all gone, the snapshots still tell.
    let spec = db.get(MODULE, "db").await?["spec"].take();
    db.delete(MODULE, "db").await?;
    operator.kill();
    for secret in [&name, "db-module"] {
        db.delete(SECRET, secret).await?;
    }
    operator.restart().await?;
    db.create(MODULE, "db", json!({"spec": spec})).await?;
    db.shows("Contested", "the state is missing; its serial was 4").await?;
    lab.run("state adopt module/db --yes", 0).await?;
    db.plan("2 to add, 0 to change, 0 to destroy; the state was adopted").await?;

    replace(&latest).await?;
    db.shows("Contested", "there is a state that this Module has not made").await?;
    lab.run("state adopt module/db --yes", 0).await?;
    lab.run("status module/db --wait --timeout 2m", 0).await?;
    assert_eq!(db.made(), "database");
    Ok(())
}

#[tokio::test]
async fn a_backend_of_the_modules_own_is_used_and_guarded_alike() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let backend = "terraform {\n backend \"kubernetes\" {\n namespace = \"infra\"\n secret_suffix = var.suffix\n }\n}";
    let code = format!("{DATABASE}{backend}\nvariable \"suffix\" {{}}");
    let db = lab.module("db", &code, json!({"variables": {"suffix": "own"}})).await?;
    db.ready().await?;
    assert!(db.get(SECRET, &db.state_name()).await.is_err());

    db.delete(SECRET, "tfstate-default-own").await?;
    lab.run("retry module/db", 0).await?;
    let refused = lab.run("status module/db --wait --timeout 2m", 1).await?.stdout;
    assert!(refused.contains("the state is of another lineage"), "{refused}");
    lab.run("state restore module/db --yes", 0).await?;
    lab.run("status module/db --wait --timeout 2m", 0).await?;

    db.set_lock("own", Some("someone@laptop")).await?;
    db.edit(json!({"variables": {"size": 30}})).await?;
    db.shows("Stopped", "locked by someone@laptop").await?;

    // Here a process has the machine's hostname. In a Pod, OpenTofu would leave this lock itself.
    lab.jobs.hold_before("plan")?;
    lab.run("retry module/db", 0).await?;
    lab.jobs.held().await?;
    let pods = lab.platform.list(POD, NAMESPACE).await?;
    let pod = pods.iter().find(|it| it["status"]["phase"] == "Running").context("no Pod runs")?;
    db.set_lock(
        "own",
        Some(&format!("runner@{}", pod["metadata"]["name"].as_str().unwrap_or_default())),
    )
    .await?;
    lab.jobs.kill();
    db.shows("Error", "the run was killed").await?;
    lab.jobs.let_go("plan")?;
    db.approve("a run was killed").await?;
    db.ready().await?;
    assert_eq!((db.made(), db.events("LockReleased").await?), ("database".into(), 1));
    Ok(())
}
