//! The recipe in `examples/gitops`, with real git and kustomize. A script stands in for `gh`, and
//! `kubectl apply` for the tool that applies the repository.

use platform_mesh_e2e::kinds::PLATFORM_MESH;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, OCI_REPOSITORY};
use platform_mesh_e2e::{Build, Credentials, Platform, Tool, parse_yaml, repository};

use crate::scene::{Mesh, QUICK};

const NAMESPACE: &str = "platform-mesh-system";

/// A clone of a repository that holds the recipe.
struct Checkout {
    home: PathBuf,
}

impl Checkout {
    async fn new(production: &Platform) -> Result<Self> {
        let checkout = Self { home: production.plane.sandbox.directory("gitops")? };
        let programs = checkout.home.join("bin");
        fs::create_dir(&programs)?;
        symlink(Tool::Kubectl.command().await?.get_program(), programs.join("kubectl"))?;
        symlink(Build::Debug.binary().await?, programs.join("platform-mesh-operator"))?;
        fs::write(programs.join("gh"), "#!/bin/sh\ncp \"$5\" \"$HOME/comment.md\"\n")?;
        fs::set_permissions(programs.join("gh"), fs::Permissions::from_mode(0o755))?;
        fs::create_dir(checkout.home.join("work"))?;
        let script = r#"git init -q --bare ../origin && git clone -q ../origin . && cp -R "$RECIPE"/. .
            git config user.name test && git config user.email test@example.com
            git add . && git commit -qm recipe && git push -qu origin HEAD"#;
        checkout.run(production, script).await?;
        Ok(checkout)
    }

    /// As a workflow's `shell: bash` does.
    async fn run(&self, cluster: &Platform, script: &str) -> Result<()> {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script])
            .current_dir(self.home.join("work"))
            .env_clear();
        bash.env("PATH", format!("{}/bin:{}", self.home.display(), std::env::var("PATH")?));
        bash.env("KUBECONFIG", cluster.plane.kubeconfig(Credentials::Admin)?)
            .env("PULL_REQUEST", "1");
        bash.env("HOME", &self.home).env("RUNNER_TEMP", &self.home);
        bash.env("RECIPE", repository().join("examples/gitops"));
        // The stand-ins run on this thread.
        let output = tokio::task::spawn_blocking(move || bash.output()).await??;
        ensure!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Runs the workflow's steps, and returns the comment that it posts.
    async fn open_pull_request(&self, production: &Platform) -> Result<String> {
        let workflow = fs::read_to_string(self.home.join("work/.github/workflows/plan.yaml"))?;
        let workflow = parse_yaml(&workflow)?.remove(0);
        assert_eq!(workflow["on"], "pull_request_target");
        for step in workflow["jobs"]["plan"]["steps"].as_array().context("no steps")? {
            if let Some(script) = step["run"].as_str() {
                // The runner has no credentials, and only a step that asks for the secret gets it.
                let secret = match step["env"]["PRODUCTION_KUBECONFIG"] {
                    serde_json::Value::Null => "",
                    _ => r#"export PRODUCTION_KUBECONFIG="$(cat "$KUBECONFIG")""#,
                };
                self.run(production, &format!("{secret}\nunset KUBECONFIG\n{script}")).await?;
            }
        }
        Ok(fs::read_to_string(self.home.join("comment.md"))?)
    }

    /// Applies what has been pushed.
    async fn sync(&self, cluster: &Platform, environment: &str) -> Result<()> {
        let script = format!(
            "rm -rf ../synced && git clone -q ../origin ../synced\n\
             kubectl apply --server-side -k ../synced/{environment}"
        );
        self.run(cluster, &script).await
    }
}

#[tokio::test]
async fn a_version_goes_from_staging_to_production_through_a_pull_request() -> Result<()> {
    let (staging, production) = tokio::try_join!(Platform::start(), Platform::start())?;
    let _operators =
        (staging.operator().args(QUICK).start().await?, production.operator().start().await?);
    let checkout = Checkout::new(&production).await?;
    for (cluster, environment) in [(&staging, "staging"), (&production, "production")] {
        checkout.run(cluster, &format!("kubectl create namespace {NAMESPACE}")).await?;
        checkout.sync(cluster, environment).await?;
    }
    let on = |platform| Mesh { platform, namespace: NAMESPACE.into(), profile: Default::default() };
    let release =
        on(&staging).value("storefront", "url", "https://shop.staging.example.com").await?;
    assert_eq!(release["spec"]["upgrade"]["crds"], "CreateReplace");

    production.wait_condition(NAMESPACE, "shop", "Ready", "AwaitingApproval", "4 to add").await?;
    checkout.open_pull_request(&production).await?;
    checkout.sync(&production, "production").await?;
    production.wait_ready(NAMESPACE, "shop").await?;
    let database = on(&production).get(HELM_RELEASE, "database").await?;
    assert_eq!(database["spec"]["valuesFrom"][0]["name"], "database-password");

    staging.ocm.set_version("*", "2.0.0");
    production.ocm.set_version("*", "3.0.0");
    on(&staging).value("storefront", "image/tag", "2.0.0").await?;
    on(&staging).until(PLATFORM_MESH, "shop", "/status/lastReadyRevision", Some(2.into())).await?;
    checkout
        .run(
            &staging,
            "./promote.sh; sed -i s/20Gi/50Gi/ base/profile.yaml; git commit -qam promote",
        )
        .await?;
    let comment = checkout.open_pull_request(&production).await?;
    assert!(
        comment.contains("| storefront | 1.0.0 | 2.0.0 |") && comment.contains("50Gi"),
        "{comment}"
    );
    checkout.sync(&production, "production").await?;
    on(&production)
        .until(OCI_REPOSITORY, "storefront", "/spec/ref/tag", Some("2.0.0".into()))
        .await?;
    on(&production).value("database", "storage", "50Gi").await?;
    assert_eq!(production.wait_ready(NAMESPACE, "shop").await?["status"]["revision"], 2);

    checkout
        .run(&staging, "sed -i 's/- name: database/- name: databse/' base/profile.yaml")
        .await?;
    let refusal =
        checkout.open_pull_request(&production).await.err().context("the lint has passed")?;
    assert!(refusal.to_string().contains("did you mean `database`?"), "{refusal}");
    Ok(())
}
