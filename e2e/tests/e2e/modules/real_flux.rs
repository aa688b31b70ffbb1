//! Modules on the real Flux and OCM.

use platform_mesh_e2e::kinds::KUSTOMIZATION;
use platform_mesh_e2e::{Artifact, Content, Controllers, RealPlatform, Source};

use super::profile::{assert_in_no_revision, with_module};
use super::*;
use crate::scene::{Mesh, QUICK, assert_quiet};

async fn start() -> Result<(RealPlatform, Jobs, Operator)> {
    let platform = RealPlatform::with_flux().await?;
    let jobs = Jobs::start(&platform.plane, Build::Debug).await?;
    let operator = platform.plane.operator().args(Jobs::FLAGS).args(QUICK).start().await?;
    Ok((platform, jobs, operator))
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn the_commit_that_holds_a_plans_id_applies_that_plan_once() -> Result<()> {
    let (platform, jobs, _operator) = start().await?;
    jobs.prepare(NAMESPACE).await?;
    let db = Db::new(&platform.plane, NAMESPACE, "db")?;
    let commit = async |approved: Option<&str>| {
        let spec = db.spec(json!({"approval": {"mode": "Manual", "approvePlan": approved}}));
        let module = db.object(MODULE, "db", json!({"spec": spec})).to_string();
        platform
            .commit("infra", &[("database/main.tf", DATABASE), ("cluster/module.yaml", &module)])
            .await
    };
    let source = json!({"url": commit(None).await?, "ref": {"branch": "main"}, "interval": "1s"});
    db.create(GIT_REPOSITORY, "db", json!({"spec": source})).await?;
    let source = json!({"kind": "GitRepository", "name": "db"});
    let sync = json!({"sourceRef": source, "path": "cluster", "prune": true, "interval": "10m"});
    db.create(KUSTOMIZATION, "db", json!({"spec": sync})).await?;

    let id = db.plan("2 to add").await?;
    let planned_at = db.get(MODULE, "db").await?["status"]["lastAttemptedRevision"].take();
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    let referred = cli.run("approve module/db --yes").await?;
    assert!(
        referred.code == 2 && referred.stdout.contains(&format!("approvePlan: {id}")),
        "{referred:#?}"
    );
    commit(Some(&id)).await?;
    let applied_at = db.ready().await?["status"]["lastAppliedRevision"].take();
    assert_ne!(applied_at, planned_at);

    // The id stays in git, and approves nothing more.
    platform.commit("infra", &[("README.md", "Hello")]).await?;
    db.until(|it| it["status"]["lastAppliedRevision"] != applied_at).await?;
    platform.commit("infra", &[("database/main.tf", &with_resource("cache", "true"))]).await?;
    assert_ne!(db.plan("1 to add").await?, id);
    assert_eq!((db.made(), db.events("Applied").await?), ("database".into(), 1));
    platform.plane.audit.assert_silent_for(Duration::from_secs(4)).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_generated_password_reaches_a_helm_release_and_no_revision() -> Result<()> {
    let (platform, jobs, mut operator) = start().await?;
    let mut mesh = Mesh::prepare(&platform, json!({})).await?;
    jobs.prepare(&mesh.namespace).await?;
    let db = Db::new(&platform.plane, &mesh.namespace, "db")?;
    let publish = async |version, code: String| {
        let module = Artifact::new(&["db"], "module", "db", version, Content::Module(code));
        platform
            .publish(
                &db.namespace,
                version,
                &[module, Artifact::chart("api", Source::Oci, "1.0.0")],
            )
            .await
    };
    let has_password = async || {
        let password = db.output("password").await?;
        let installed =
            platform.installed(&db.namespace, "api").await?.context("it is not installed")?;
        ensure!(installed.greeting == password, "the release has another text");
        Ok(password)
    };
    publish("1.0.0", DATABASE.into()).await?;
    mesh.set_profile(with_module(&db)).await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    let first = has_password().await?;

    publish("2.0.0", DATABASE.replace("default = 16", "default = 24")).await?;
    db.plan("the plan replaces random_password.admin").await?;
    assert_eq!(
        CommandLine::on(&platform, Credentials::Admin)
            .await?
            .run("approve module/db --yes")
            .await?
            .code,
        0
    );
    db.ready().await?;
    let second = eventually("Flux has passed the new password on", has_password).await?;
    assert_eq!((first.len(), second.len()), (16, 24));
    mesh.ready().await?;
    for password in [first, second] {
        assert_in_no_revision(&db, &password).await?;
    }
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn the_source_of_a_profiles_module_keeps_every_file() -> Result<()> {
    let (platform, jobs, _operator) = start().await?;
    let mut mesh = Mesh::prepare(&platform, json!({})).await?;
    jobs.prepare(&mesh.namespace).await?;
    let code = r#"output "files" { value = fileset(path.module, "assets/*") }"#;
    let files =
        [("main.tf", code), ("assets/a.txt", "a"), ("assets/b.zip", "b"), ("assets/c.png", "c")];
    let url = platform.commit("infra", &files).await?;
    let module = json!({"enabled": true, "gitRepo": true, "stateBackend": "Kubernetes", "serviceAccountName": "provisioner"});
    mesh.set_profile(json!({"components": {"modules": {"db": module}}})).await?;
    let mut git = std::process::Command::new("git");
    git.args(["ls-remote", &url, "main"]);
    let head = tokio::task::spawn_blocking(move || platform_mesh_e2e::output(&mut git)).await??;
    mesh.set_spec(json!({"pins": {"db-module": {"gitRepository": url, "version": &head[..40]}}}))
        .await?;
    mesh.ready().await?;
    let db = Db::new(&platform.plane, &mesh.namespace, "db")?;
    assert_eq!(db.output("files").await?, r#"["assets/a.txt","assets/b.zip","assets/c.png"]"#);
    Ok(())
}
