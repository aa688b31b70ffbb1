//! The example Module on a real node, with the operator and the Job as Pods.

use platform_mesh_e2e::kinds::POD;
use platform_mesh_e2e::{Mark, Node, on_a_node, repository};

use super::*;

#[tokio::test]
#[cfg_attr(not(root), ignore = "needs root")]
async fn a_module_runs_in_a_restricted_pod_behind_a_quota_and_through_an_eviction() -> Result<()> {
    on_a_node(async || {
        let (platform, artifacts) = (Platform::start().await?, Artifacts::start().await?);
        let node = Node::start(&platform.plane).await?;
        let values = json!({"modules": {"enabled": true}, "tenancy": {"trustedNamespaces": ["*"]}});
        node.install_operator(Build::Debug, values).await?;
        for command in [
            "create namespace infra",
            "label namespace infra pod-security.kubernetes.io/enforce=restricted",
            "create quota tight --hard=limits.cpu=4 -n infra",
            "create serviceaccount provisioner -n infra",
            "create rolebinding provisioner -n infra --serviceaccount=infra:provisioner \
             --clusterrole=platform-mesh-module-runner",
        ] {
            node.kubectl(command).await?;
        }
        let example =
            |file| std::fs::read_to_string(repository().join("examples/module").join(file));
        let commit = async |code: &str| {
            let mut artifact = artifacts.add(&[("database/main.tf", code)])?;
            artifact["url"] =
                node.expose(artifact["url"].as_str().unwrap_or_default()).await?.into();
            platform.flux.serve("infra", json!({"": artifact}));
            anyhow::Ok(())
        };
        commit(&example("main.tf")?).await?;
        platform.apply(&example("module.yaml")?).await?;
        let db = Db::new(&platform.plane, "infra", "database")?;
        db.shows("Stopped", "does not start: failed quota: tight: must specify limits.cpu").await?;
        db.edit(json!({"runner": {"resources": {"limits": {"cpu": 1}}}})).await?;
        db.approve("").await?;
        db.ready().await?;
        assert!(!db.output("host").await?.is_empty());

        let slow = r#"
            variable "seconds" { default = 3600 }
            resource "terraform_data" "quick" {}
            resource "terraform_data" "slow" {
              depends_on = [terraform_data.quick]
              provisioner "local-exec" { command = ": > /tmp/begun; sleep ${var.seconds}" }
            }
        "#;
        commit(&(example("main.tf")? + slow)).await?;
        db.approve("2 to add").await?;
        let pod = eventually("the apply is under way", || async {
            let pods = platform.list(POD, "infra").await?;
            let pod = pods
                .iter()
                .find(|pod| pod["status"]["phase"] == "Running")
                .context("no Pod runs")?;
            let name = pod["metadata"]["name"].as_str().context("no name")?;
            node.kubectl(&format!("exec {name} -n infra -- sh /tmp/begun")).await?;
            Ok(name.to_owned())
        })
        .await?;
        node.evict("infra", &pod).await?;
        db.plan("a run was killed").await?;
        assert!(db.resources().await?.contains(&"terraform_data.quick".into()));
        db.edit(json!({"variables": {"seconds": 0}})).await?;
        db.approve("1 to add, 0 to change, 1 to destroy; a run was killed").await?;
        db.ready().await?;

        let requests = platform.audit.requests_since(Mark::START).await?;
        assert_eq!(Vec::from_iter(requests.iter().filter(|it| it.code == 403)), Vec::<&_>::new());
        Ok(())
    })
    .await
}
