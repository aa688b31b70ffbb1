//! Several installations of the chart on one cluster, and its roles for people.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Cluster, Credentials, Mark, Platform, eventually};
use serde_json::json;

use crate::chart;
use crate::command_line::CommandLine;
use crate::scene::*;

/// Gives `subject` a role in one namespace. Both are written as `Kind/name`.
pub async fn bind(cluster: &Cluster, namespace: &str, subject: &str, role: &str) -> Result<()> {
    let [subject, role] = [subject, role].map(|it| it.split_once('/').unwrap_or_default());
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"namespace": namespace, "name": format!("{}-{}", subject.1, role.1)},
        "subjects": [{"kind": subject.0, "name": subject.1}],
        "roleRef": {"kind": role.0, "name": role.1},
    });
    cluster.create(&binding).await.map(drop)
}

#[tokio::test]
async fn two_installations_share_a_cluster_with_roles_only() -> Result<()> {
    let platform = Platform::start().await?;
    let (plane, mut meshes, mut operators) = (&platform.plane, Vec::new(), Vec::new());
    for _ in 0..3 {
        meshes.push(Mesh::prepare(&platform, services(&["api"])).await?);
    }
    let [first, second, third] = [0, 1, 2].map(|n| meshes[n].namespace.as_str());
    for (home, watched) in [("blue", vec![first, second]), ("green", vec![third])] {
        let on = json!({"enabled": true});
        let values = json!({
            "crds": {"enabled": false}, "watchNamespaces": watched, "extraArgs": [], "approvalPolicy": on,
            "operator": {"leaderElectionId": home}, "deployment": {"replicas": 2},
            "tenancy": {"trustedNamespaces": watched},
        });
        chart::install_in(plane, home, &chart::folder(), values).await?;
        operators
            .push(chart::as_the_pod_in(plane, home, platform.operator()).await?.start().await?);
        eventually("it has its Lease", || platform.get(LEASE, home, home)).await?;
        let budgets = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
        assert_eq!(platform.list(budgets, home).await?[0]["spec"]["maxUnavailable"], 1);
    }
    let roles = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    assert!(!json!(platform.list(roles, "").await?).to_string().contains("platform-mesh"));
    for mesh in &meshes {
        mesh.set_spec(json!({})).await?;
        mesh.ready().await?;
    }
    meshes[0].patch_spec(values("api", json!({"replicas": 2}))).await?;
    meshes[0].value("api", "replicas", 2).await?;
    for request in platform.audit.requests_since(Mark::START).await? {
        // Every user may read the schemas, and which kinds are served.
        if request.resource.is_empty() {
            continue;
        }
        let is_green = request.user.contains(":green:");
        assert!(request.code != 403 && !request.namespace.is_empty(), "{request:?}");
        assert_eq!(is_green, [third, "green"].contains(&&*request.namespace), "{request:?}");
    }

    let mut outside = services(&["api"]);
    outside["components"]["deploymentNamespace"] = third.into();
    meshes[1].write_profile(&outside.to_string()).await?;
    eventually("it names the namespace", || async {
        let status = meshes[1].get(PLATFORM_MESH, NAME).await?["status"].to_string();
        anyhow::ensure!(
            status.contains("is not among the operator's --watch-namespaces"),
            "{status}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_viewer_an_editor_and_an_approver_can_each_do_their_part() -> Result<()> {
    let platform = Platform::start().await?;
    let values = json!({"crds": {"enabled": false}, "approvalPolicy": {"enabled": true}});
    chart::install(&platform.plane, &chart::folder(), values).await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::prepare(&platform, services(&["api"])).await?;
    for role in ["viewer", "editor", "approver"] {
        let (user, role) = (format!("User/{role}"), format!("ClusterRole/platform-mesh-{role}"));
        bind(&platform, &mesh.namespace, &user, &role).await?;
    }
    let editor = platform.plane.connect(Credentials::User("editor")).await?;
    let object =
        mesh.object(PLATFORM_MESH, NAME, json!({"spec": {"approval": {"mode": "Manual"}}}));
    eventually("the editor may create it", || editor.create(&object)).await?;
    // The server takes a moment to load a policy.
    eventually("the policy is in force", || async {
        let weaken = |is_on| json!({"spec": {"approval": {"autoPrune": is_on}}});
        let attempt = editor.patch(PLATFORM_MESH, &mesh.namespace, NAME, weaken(true)).await;
        mesh.patch(PLATFORM_MESH, NAME, weaken(false)).await?;
        anyhow::ensure!(attempt.is_err(), "the editor may weaken the gate");
        Ok(())
    })
    .await?;
    mesh.plan("").await?;
    for (user, command, code) in [
        ("viewer", "status", 0),
        ("viewer", "plan", 1),
        ("editor", "plan", 2),
        ("editor", "approve --yes", 1),
        ("approver", "approve --yes", 0),
        ("viewer", "status --wait --timeout 2m", 0),
        ("approver", "history", 0),
    ] {
        let cli = CommandLine::on(&platform, Credentials::User(user)).await?;
        let run = cli.run(&format!("{command} -n {}", mesh.namespace)).await?;
        assert_eq!(run.code, code, "{user}: {command}: {run:#?}");
    }
    Ok(())
}
