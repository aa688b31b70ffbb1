//! The recipe in `examples/gitops`, with real git, Kustomize and Helm, and a real registry. A script stands in for
//! `gh`, and `kubectl apply` for the tool that applies the repository.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, OCI_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, ArtifactServers, Build, Controllers, Credentials, Platform, Source, Tool, parse_yaml,
    repository,
};

use crate::scene::{Mesh, QUICK};

const NAMESPACE: &str = "platform-mesh-system";

/// A clone of a repository that holds the recipe.
struct Checkout<'a> {
    home: PathBuf,
    staging: &'a Platform,
    production: &'a Platform,
}

impl<'a> Checkout<'a> {
    /// The recipe names this `registry`, and its database has a claim.
    async fn new(staging: &'a Platform, production: &'a Platform, registry: &str) -> Result<Self> {
        let checkout =
            Self { home: production.plane.sandbox.directory("gitops")?, staging, production };
        let programs = checkout.home.join("bin");
        Tool::link_into(&[Tool::Kubectl, Tool::Helm], &programs).await?;
        symlink(Build::Debug.binary().await?, programs.join("platform-mesh-operator"))?;
        fs::write(programs.join("gh"), "#!/bin/sh\ncp \"$5\" \"$RUNNER_TEMP/posted\"\n")?;
        fs::set_permissions(programs.join("gh"), fs::Permissions::from_mode(0o755))?;
        fs::create_dir(checkout.home.join("work"))?;
        let script = format!(
            r#"git init -q --bare -b main ../origin && git clone -q ../origin . && cp -R "$RECIPE"/. .
            sed -i 's#ociRepository: registry.example.com/platform#insecure: true, ociRepository: {registry}/charts#' production/lock.yaml
            sed -i 's/^\( *\)storage: 20Gi/&\n\1withClaim: true/' base/profile.yaml
            git config user.name test && git config user.email test@example.com
            git switch -qC main && git add . && git commit -qm recipe && git push -qu origin main"#
        );
        checkout.run(Some(production), &script).await?;
        Ok(checkout)
    }

    /// As a workflow's `shell: bash` does.
    async fn run(&self, cluster: Option<&Platform>, script: &str) -> Result<()> {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script])
            .current_dir(self.home.join("work"))
            .env_clear();
        bash.env("PATH", format!("{}/bin:{}", self.home.display(), std::env::var("PATH")?));
        if let Some(cluster) = cluster {
            bash.env("KUBECONFIG", cluster.plane.kubeconfig(Credentials::Admin)?);
        }
        bash.env("HOME", &self.home).env("RUNNER_TEMP", self.home.join("temp"));
        bash.env("RECIPE", repository().join("examples/gitops"));
        // The stand-ins run on this thread.
        let output = tokio::task::spawn_blocking(move || bash.output()).await??;
        ensure!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Commits what `edit` does, with staging's kubeconfig, to a new branch, and runs the workflow's steps.
    async fn open_pull_request(&self, edit: &str, accepts_risks: bool) -> Result<()> {
        let branch = format!(
            r#"git switch -qC change origin/main; {edit}; git commit -qam change --allow-empty; git push -qfu origin change
            rm -rf "$RUNNER_TEMP"; git worktree prune; mkdir -p "$RUNNER_TEMP/posted""#
        );
        self.run(Some(self.staging), &branch).await?;
        let workflow =
            parse_yaml(&fs::read_to_string(self.home.join("work/.github/workflows/plan.yaml"))?)?
                .remove(0);
        assert!(
            workflow["on"]
                .as_object()
                .is_some_and(|events| events.keys().eq(["pull_request_target"]))
        );
        for step in workflow["jobs"]["plan"]["steps"].as_array().context("no steps")? {
            let Some(script) = step["run"].as_str() else { continue };
            // The runner has no credentials, and only a step that asks for a kubeconfig gets that one.
            let cluster = step["env"]["CLUSTER"].as_str().map(|secret| {
                if secret.contains("STAGING") { self.staging } else { self.production }
            });
            let environment = format!(
                r#"export PULL_REQUEST=1 BASE_BRANCH=main REGISTRY_LOGIN={{}} ACCEPTS_RISKS={accepts_risks}
                export CLUSTER="$(cat "${{KUBECONFIG:-/dev/null}}")"; unset KUBECONFIG"#
            );
            self.run(cluster, &format!("{environment}\n{script}")).await?;
        }
        Ok(())
    }

    /// The comment that the latest run has posted from this file, if any.
    fn comment(&self, file: &str) -> String {
        fs::read_to_string(self.home.join("temp/posted").join(file)).unwrap_or_default()
    }

    /// Merges the pull request, if there is one, and applies the default branch to both clusters.
    async fn merge(&self) -> Result<()> {
        self.run(
            None,
            "git push -q origin HEAD:main; rm -rf ../synced; git clone -q ../origin ../synced",
        )
        .await?;
        self.run(Some(self.staging), "kubectl apply --server-side -k ../synced/staging").await?;
        self.run(Some(self.production), "kubectl apply --server-side -k ../synced/production").await
    }
}

#[tokio::test]
async fn a_version_goes_from_staging_to_production_through_pull_requests() -> Result<()> {
    let (staging, production) = tokio::try_join!(Platform::start(), Platform::start())?;
    let servers = Arc::new(ArtifactServers::start(&staging.plane.sandbox).await?);
    let [staging, production] =
        [staging, production].map(|cluster| cluster.with_servers(servers.clone()));
    let _operators =
        (staging.operator().args(QUICK).start().await?, production.operator().start().await?);
    let checkout = Checkout::new(&staging, &production, &servers.registry.host()).await?;
    for cluster in [&staging, &production] {
        for version in ["1.0.0", "2.0.0"] {
            let charts =
                ["database", "storefront"].map(|name| Artifact::chart(name, Source::Oci, version));
            cluster
                .offer(
                    NAMESPACE,
                    version,
                    &[&charts[..], &[Artifact::image("storefront", version)]].concat(),
                )
                .await?;
        }
        checkout.run(Some(cluster), &format!("kubectl create namespace {NAMESPACE}")).await?;
    }
    checkout.merge().await?;
    let on = |platform| Mesh { platform, namespace: NAMESPACE.into(), profile: Default::default() };
    let release =
        on(&staging).value("storefront", "url", "https://shop.staging.example.com").await?;
    assert_eq!(release["spec"]["upgrade"]["crds"], "CreateReplace");

    production.wait_condition(NAMESPACE, "shop", "Ready", "AwaitingApproval", "4 to add").await?;
    checkout.open_pull_request("true", false).await?;
    checkout.merge().await?;
    production.wait_ready(NAMESPACE, "shop").await?;
    let database = on(&production).get(HELM_RELEASE, "database").await?;
    assert_eq!(database["spec"]["valuesFrom"][0]["name"], "database-password");

    checkout
        .open_pull_request("sed -i 's/semver: 1.0.0/semver: 2.0.0/' base/ocm.yaml", false)
        .await?;
    let comment = checkout.comment("staging.md");
    for expected in [
        "| The platform | 1.0.0 | 2.0.0 |",
        "+   chart: \"2.0.0",
        "without Secret platform-mesh-system/database-password",
    ] {
        assert!(comment.contains(expected), "{expected}: {comment}");
    }
    assert_eq!([checkout.comment("production.md"), checkout.comment("plan.md")], ["", ""]);
    checkout.merge().await?;
    on(&staging).until(PLATFORM_MESH, "shop", "/status/lastReadyRevision", Some(2.into())).await?;

    checkout
        .open_pull_request("./promote.sh; sed -i s/20Gi/50Gi/ base/profile.yaml", false)
        .await?;
    let (plan, manifests) = (checkout.comment("plan.md"), checkout.comment("production.md"));
    assert!(plan.contains("| storefront | 1.0.0 | 2.0.0 |") && plan.contains("50Gi"), "{plan}");
    assert!(
        manifests.contains("**Change** ConfigMap platform-mesh-system/storefront"),
        "{manifests}"
    );
    assert!(
        fs::read_to_string(checkout.home.join("temp/production.html"))?
            .contains("<h2>Objects</h2>")
    );
    checkout.merge().await?;
    on(&production)
        .until(OCI_REPOSITORY, "storefront", "/spec/ref/tag", Some("2.0.0".into()))
        .await?;
    on(&production).value("database", "storage", "50Gi").await?;
    assert_eq!(production.wait_ready(NAMESPACE, "shop").await?["status"]["revision"], 2);

    let without_the_claim = "sed -i /withClaim/d base/profile.yaml";
    let stop = checkout
        .open_pull_request(without_the_claim, false)
        .await
        .err()
        .context("the risk has passed")?;
    assert!(
        stop.to_string().contains("stops the plan for: data")
            && checkout.comment("plan.md").is_empty(),
        "{stop}"
    );
    assert!(
        checkout.comment("production.md").contains("| data | database | PersistentVolumeClaim")
    );
    checkout.open_pull_request(without_the_claim, true).await?;
    assert!(checkout.comment("plan.md").starts_with("### plan-"));

    let slip = "sed -i 's/- name: database/- name: databse/' base/profile.yaml";
    let refusal =
        checkout.open_pull_request(slip, false).await.err().context("the lint has passed")?;
    assert!(refusal.to_string().contains("did you mean `database`?"), "{refusal}");
    Ok(())
}
