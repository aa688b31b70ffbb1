//! Modules that the previous release has applied.

use super::*;

const OWN_BACKEND: &str = "terraform {\n backend \"kubernetes\" {\n namespace = \"infra\"\n secret_suffix = \"own\"\n }\n}\n";
/// The previous release ran each plan in a new folder, so this resource is the one that has a change.
const BY_FOLDER: &str = "resource \"terraform_data\" \"chart\" { triggers_replace = path.cwd }\n";

#[tokio::test]
#[cfg_attr(not(previous_release), ignore = "needs PREVIOUS_RELEASE")]
async fn the_previous_releases_modules_go_on_and_only_a_change_is_applied() -> Result<()> {
    let previous = platform_mesh_e2e::previous_release()?;
    let lab = Lab::without_operator().await?;
    lab.jobs.set_runner(&previous)?;
    let launch = lab.platform.operator().binary(previous).with_default_trust();
    let operator = launch.args(Jobs::FLAGS).start().await?;
    let mut modules = Vec::new();
    for (name, more) in [("default", ""), ("own", OWN_BACKEND), ("changed", BY_FOLDER)] {
        let code = format!("{DATABASE}{more}");
        let db = lab.module(name, &code, json!({"stateBackend": null})).await?;
        db.ready().await?;
        let state = db.get(SECRET, &db.state_name()).await?["data"].take();
        modules.push((db.output("password").await?, state, code, db));
    }
    operator.terminate().await?;

    lab.jobs.set_runner(&Build::Debug.binary().await?)?;
    let mut operator = lab.platform.operator().args(Jobs::FLAGS).start().await?;
    lab.assert_silent(&mut operator, modules.len()).await?;
    for (password, state, code, db) in &modules {
        let code = format!("{code}# A new commit starts a run.\n");
        match &*db.name {
            "changed" => lab.after_commit(db, &code, "AwaitingApproval", "1 to destroy").await?,
            _ => lab.after_commit(db, &code, "Complete", "").await?,
        };
        assert_eq!(db.get(SECRET, &db.state_name()).await?["data"], *state);
        assert_eq!((db.made(), db.events("Applied").await?), ("database".into(), 1));
        assert_eq!(db.output("password").await?, *password);
    }

    for (_, _, code, db) in &modules[..2] {
        let more = format!("{code}resource \"terraform_data\" \"cache\" {{}}\n");
        lab.after_commit(db, &more, "Complete", "").await?;
        assert_eq!((db.made(), db.resources().await?.len()), ("database".into(), 3));
    }
    Ok(())
}
