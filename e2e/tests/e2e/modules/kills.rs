//! Runs that are killed or stopped, and locks.

use platform_mesh_e2e::kinds::POD;

use super::*;

const KILLED: &str = "a run was killed";

/// Its creation begins, and ends when the world has the file `go`.
fn slow(name: &str) -> String {
    with_resource(
        name,
        "touch ${var.world}/begun; until [ -e ${var.world}/go ]; do sleep 0.1; done",
    )
}

async fn has_begun(db: &Db<'_>) -> Result<()> {
    eventually("the apply has begun", || async {
        Ok(std::fs::remove_file(db.world.join("begun"))?)
    })
    .await
}

#[tokio::test]
async fn after_a_kill_at_any_step_the_lock_is_free_and_nothing_is_made_twice() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({})).await?;
    db.ready().await?;
    for (size, step) in (21..).zip(["init", "plan", "show", "apply", "output"]) {
        lab.jobs.hold_before(step)?;
        db.edit(json!({"variables": {"size": size}})).await?;
        lab.jobs.held().await?;
        lab.jobs.kill();
        db.shows(
            "Error",
            "the run was killed: the run's Pod ended with Error, and the exit code 137",
        )
        .await?;
        lab.jobs.let_go(step)?;
        assert_eq!(db.resources().await?, RESOURCES);
        // By then the apply is over, so the next plan is empty.
        if step != "output" {
            db.approve(KILLED).await?;
        }
        db.ready().await?;
        assert_eq!(db.output("size").await?, size.to_string());
    }
    // `init` and the first `show` come before the lock is taken.
    assert_eq!(db.events("LockReleased").await?, 3);

    // The approval that it was begun with does not serve for the next try.
    db.edit(json!({"approval": {"mode": "Manual"}})).await?;
    lab.after_commit(&db, &slow("cache"), "AwaitingApproval", "1 to add").await?;
    db.approve("").await?;
    has_begun(&db).await?;
    db.shows("Stopped", "applies plan-").await?;
    lab.jobs.kill();
    db.plan(KILLED).await?;
    assert_eq!(db.resources().await?, RESOURCES);
    std::fs::write(db.world.join("go"), "")?;
    db.approve(KILLED).await?;
    db.ready().await?;
    assert_eq!((db.made(), db.events("LockReleased").await?), ("database cache".into(), 4));
    Ok(())
}

#[tokio::test]
async fn a_run_outlasts_the_operator_and_sigterm_saves_its_state() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    let db = lab.module("db", &slow("cache"), json!({})).await?;
    has_begun(&db).await?;
    operator.restart().await?;
    db.shows("Stopped", "applies plan-").await?;

    let pod = lab.platform.list(POD, NAMESPACE).await?.remove(0);
    db.delete(POD, pod["metadata"]["name"].as_str().context("no name")?).await?;
    db.shows("Error", "the run was stopped in `tofu apply`").await?;
    assert!(db.resources().await?.contains(&"terraform_data.cache".into()));
    db.approve(KILLED).await?;
    has_begun(&db).await?;
    operator.kill();
    std::fs::write(db.world.join("go"), "")?;
    let jobs = db.jobs().await?;
    operator.restart().await?;
    db.ready().await?;
    assert_eq!((db.jobs().await?, db.events("LockReleased").await?), (jobs, 0));
    assert_eq!(db.made().matches("cache").count(), 1);
    Ok(())
}

#[tokio::test]
async fn someone_elses_lock_is_left_and_a_pod_that_cannot_start_holds_up_no_edit() -> Result<()> {
    let (lab, mut operator) = Lab::start().await?;
    lab.jobs.set_has_image(false);
    let db = lab.module("db", DATABASE, json!({})).await?;
    db.shows("Stopped", "does not start: the image stand-in cannot be pulled").await?;
    db.edit(json!({"variables": {"size": 30}})).await?;
    db.shows("Stopped", "the Pod of Job db-2-").await?;
    lab.jobs.set_has_image(true);
    db.ready().await?;
    assert_eq!((db.jobs().await?, db.output("size").await?), (1, "30".into()));

    let lock = db.set_lock("db", Some("someone@laptop")).await?;
    db.edit(json!({"variables": {"size": 40}})).await?;
    db.shows(
        "Stopped",
        "locked by someone@laptop since 2026-01-01T00:00:00Z, with the lock id some-id",
    )
    .await?;
    lab.assert_silent(&mut operator, 1).await?;
    assert_eq!(db.get(LEASE, "lock-tfstate-default-db").await?, lock);
    db.set_lock("db", None).await?;
    db.ready().await?;
    assert_eq!(db.output("size").await?, "40");
    Ok(())
}

#[tokio::test]
async fn a_revert_does_not_end_the_wait_after_a_kill() -> Result<()> {
    let (lab, _operator) = Lab::start().await?;
    let db = lab.module("db", DATABASE, json!({})).await?;
    db.ready().await?;
    let code = with_resource("cache", "touch ${var.world}/begun; sleep 3600");
    lab.commit(&db, &code)?;
    let has_begun = || async { Ok(std::fs::remove_file(db.world.join("begun"))?) };
    eventually("the apply is under way", has_begun).await?;
    lab.jobs.kill();
    db.plan("a run was killed").await?;
    lab.after_commit(&db, DATABASE, "Complete", "").await?;
    lab.after_commit(&db, &code, "AwaitingApproval", "a run was killed").await.map(drop)
}
