//! The example Module on a real node, with the operator and the Job as Pods.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{MODULE, SECRET};
use platform_mesh_e2e::{
    Artifacts, Build, Mark, Node, Platform, eventually, on_a_node, repository,
};
use serde_json::json;

#[tokio::test]
#[cfg_attr(not(root), ignore = "needs root")]
async fn a_module_is_planned_approved_and_applied_in_a_restricted_pod() -> Result<()> {
    on_a_node(async || {
        let (platform, artifacts) = (Platform::start().await?, Artifacts::start().await?);
        let node = Node::start(&platform.plane).await?;
        let values = json!({"modules": {"enabled": true}, "tenancy": {"trustedNamespaces": ["*"]}});
        node.install_operator(Build::Debug, values).await?;
        for command in [
            "create namespace infra",
            "label namespace infra pod-security.kubernetes.io/enforce=restricted",
            "create serviceaccount provisioner -n infra",
            "create rolebinding provisioner -n infra --serviceaccount=infra:provisioner \
             --clusterrole=platform-mesh-module-runner",
        ] {
            node.kubectl(command).await?;
        }
        let example =
            |file| std::fs::read_to_string(repository().join("examples/module").join(file));
        let mut artifact = artifacts.add(&[("database/main.tf", &example("main.tf")?)])?;
        artifact["url"] = node.expose(artifact["url"].as_str().unwrap_or_default()).await?.into();
        platform.flux.serve("infra", json!({"": artifact}));
        platform.apply(&example("module.yaml")?).await?;

        let id = eventually("a plan waits", || async {
            let mut status = platform.get(MODULE, "infra", "database").await?["status"].take();
            ensure!(status["plan"]["id"].is_string(), "{status:#}");
            Ok(status["plan"]["id"].take())
        })
        .await?;
        let approval = json!({"spec": {"approval": {"approvePlan": id}}});
        platform.patch(MODULE, "infra", "database", approval).await?;
        let outputs =
            eventually("the outputs exist", || platform.get(SECRET, "infra", "database-outputs"));
        assert!(outputs.await?["data"]["host"].is_string());
        let requests = platform.audit.requests_since(Mark::START).await?;
        assert_eq!(Vec::from_iter(requests.iter().filter(|it| it.code == 403)), Vec::<&_>::new());
        Ok(())
    })
    .await
}
