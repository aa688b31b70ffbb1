//! Who approved a revision, where it came from, and how many are kept.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{KUSTOMIZATION, PLATFORM_MESH};
use platform_mesh_e2e::{Cluster, ControlPlane, Crds, Credentials, Platform, eventually};
use serde_json::{Value, json};

use crate::chart;
use crate::command_line::CommandLine;
use crate::scene::*;

async fn grant(mesh: &Mesh<'_>, user: &str, verbs: &str) -> Result<()> {
    let (namespace, rbac) = (&mesh.namespace, "apiVersion: rbac.authorization.k8s.io/v1");
    let metadata = format!("metadata: {{name: {user}, namespace: {namespace}}}");
    let objects = format!(
        "{{{rbac}, kind: Role, {metadata}, rules: [{{apiGroups: ['*'], resources: ['*'], verbs: [get, list, {verbs}]}}]}}\n---\n\
        {{{rbac}, kind: RoleBinding, {metadata}, subjects: [{{kind: User, name: {user}}}], roleRef: {{kind: Role, name: {user}}}}}"
    );
    mesh.platform.apply(&objects).await
}

async fn newest_row(cli: &CommandLine, mesh: &Mesh<'_>, revision: i64) -> Result<Value> {
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(revision.into())).await?;
    let rows = cli.run(&format!("history -n {} -o json", mesh.namespace)).await?.json()?;
    rows.as_array().and_then(|rows| rows.last()).cloned().context("no revision")
}

#[tokio::test]
async fn a_revision_names_its_approver_and_its_commit_and_old_ones_go() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    grant(&mesh, "reviewer", "patch").await?;
    let commit = "main@sha1:0123456789abcdef0123456789abcdef01234567";
    platform
        .create(&mesh.object(KUSTOMIZATION, "platform", json!({"spec": {"suspend": true}})))
        .await?;
    platform
        .patch_status(
            KUSTOMIZATION,
            &mesh.namespace,
            "platform",
            json!({"lastAttemptedRevision": commit}),
        )
        .await?;
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "platform", "kustomize.toolkit.fluxcd.io/namespace": mesh.namespace});
    let mut spec = values("api", json!({"replicas": 2}));
    (spec["approval"], spec["revisionHistoryLimit"]) = (json!({"mode": "Manual"}), 2.into());
    mesh.patch(PLATFORM_MESH, NAME, json!({"metadata": {"labels": labels}, "spec": spec})).await?;
    mesh.plan("").await?;

    let cli = CommandLine::on(&platform, Credentials::User("reviewer")).await?;
    let approved = cli.run(&format!("approve --yes --force -n {}", mesh.namespace)).await?;
    assert_eq!(approved.code, 0, "{approved:#?}");
    let row = newest_row(&cli, &mesh, 2).await?;
    assert_eq!(
        [&row["approver"], &row["commit"]],
        [&json!({"name": "reviewer", "verified": false}), &json!(commit)]
    );
    let table = cli.run(&format!("history -n {}", mesh.namespace)).await?.stdout;
    assert!(table.contains("by reviewer (unverified); commit 0123456\n"), "{table}");

    // The name on the PlatformMesh is for the plan before.
    let annotations = json!({"org.opencontainers.image.revision": "abc"});
    mesh.patch(PLATFORM_MESH, NAME, json!({"metadata": {"annotations": annotations}, "spec": values("api", json!({"replicas": 3}))})).await?;
    mesh.approve(&mesh.plan("").await?).await?;
    let row = newest_row(&cli, &mesh, 3).await?;
    assert_eq!([&row["approver"], &row["commit"]], [&Value::Null, &json!("abc")]);
    assert_eq!(mesh.revisions().await?, [2, 3]);
    Ok(())
}

#[tokio::test]
async fn with_the_policy_an_author_can_neither_approve_nor_weaken_the_gate() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.admin.install_crds(&Crds::Small.objects()?).await?;
    let platform = Platform::on(plane);
    chart::install(&platform.plane, &chart::folder(), json!({"approvalPolicy": {"enabled": true}}))
        .await?;
    let off = ["kcp-setup", "provider-secret", "feature-toggles"]
        .map(|it| format!("--subroutines-{it}-enabled=false"));
    let _operator =
        chart::as_the_pod(&platform.plane, platform.operator()).await?.args(&off).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    grant(&mesh, "author", "create, patch, delete").await?;
    grant(&mesh, "reviewer", "patch, approve").await?;
    let author = platform.plane.connect(Credentials::User("author")).await?;
    let reviewer = platform.plane.connect(Credentials::User("reviewer")).await?;
    let patch = async |user: &Cluster, patch: Value| {
        user.patch(PLATFORM_MESH, &mesh.namespace, NAME, patch).await
    };
    let refused = |result: Result<Value>, text: &str| {
        let error = format!("{:#}", result.err().context("it was allowed")?);
        ensure!(error.contains(text), "{error}");
        Ok(())
    };

    // The server takes a moment to load a policy.
    let probe = |n: u32| json!({"spec": {"approval": {"approvePlan": format!("plan-{n}")}}});
    let tries = std::sync::atomic::AtomicU32::new(0);
    eventually("the policy is in force", || async {
        refused(
            patch(&author, probe(tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed))).await,
            "needs the verb `approve`",
        )
    })
    .await?;
    patch(&author, json!({"spec": {"approval": {"mode": "Manual", "approvePlan": null}}})).await?;
    patch(&author, json!({"spec": values("api", json!({"replicas": 2}))})).await?;
    let id = mesh.plan("").await?["id"].take();
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {format!("core.platform-mesh.io/{key}"): value}}});
    let uid = mesh.get(PLATFORM_MESH, NAME).await?["metadata"]["uid"].take();
    let (id, uid) = id.as_str().zip(uid.as_str()).context("no id")?;
    for edit in [
        json!({"spec": {"approval": {"approvePlan": id}}}),
        annotated("approve-plan", id),
        annotated("approved-by", &format!("{id}@{uid} author")),
        json!({"spec": {"approval": {"mode": "Automatic"}}}),
        json!({"spec": {"approval": null}}),
        json!({"spec": null}),
        json!({"spec": {"approval": {"autoPrune": true}}}),
        json!({"spec": {"deletionPolicy": "Delete"}}),
        json!({"spec": {"rollbackTo": 1}}),
        json!({"spec": {"rollout": {"onFailure": "Rollback"}}}),
        json!({"spec": {"revisionHistoryLimit": 1}}),
    ] {
        refused(patch(&author, edit.clone()).await, "needs the verb `approve`")
            .with_context(|| edit.to_string())?;
    }
    refused(
        author.delete(PLATFORM_MESH, &mesh.namespace, NAME).await.map(|()| Value::Null),
        "deleting a PlatformMesh",
    )?;
    let copy =
        mesh.object(PLATFORM_MESH, "copy", json!({"spec": {"approval": {"autoPrune": true}}}));
    refused(author.create(&copy).await, "needs the verb `approve`")?;
    refused(
        patch(&reviewer, annotated("approved-by", &format!("{id}@{uid} author"))).await,
        "must name the user",
    )?;

    let cli = CommandLine::on(&platform, Credentials::User("reviewer")).await?;
    let approved = cli.run(&format!("approve --yes -n {}", mesh.namespace)).await?;
    assert_eq!(approved.code, 0, "{approved:#?}");
    assert_eq!(
        newest_row(&cli, &mesh, 2).await?["approver"],
        json!({"name": "reviewer", "verified": true})
    );
    patch(&reviewer, json!({"spec": {"rollout": {"strategy": "Ordered"}}})).await?;
    // Neither that nor an approval that stays in the object stands in the author's way.
    patch(&author, json!({"spec": values("api", json!({"replicas": 3}))})).await?;
    chart::assert_nothing_was_refused(&platform.plane).await
}
