//! What default settings must not allow. `delivery/` has the cases that depend on Flux.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Credentials, Mark, Platform, eventually};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::scene::*;

#[tokio::test]
async fn a_platform_mesh_outside_the_trusted_namespaces_is_a_tenants() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().with_default_trust().start().await?;
    let other = Mesh::prepare(&platform, services(&["secret"])).await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    assert_eq!(mesh.get(HELM_RELEASE, "api").await?["spec"]["serviceAccountName"], "default");

    // `plan` goes by the operator, and `render` assumes trust.
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("plan").await?.code, 0);
    let theirs =
        json!({"profileConfigMap": {"name": "mesh-profile", "namespace": other.namespace}});
    let input = mesh.object(PLATFORM_MESH, NAME, json!({"spec": theirs}));
    cli.write("mesh.json", input.to_string())?;
    cli.write("profile.yaml", services(&["api"]).to_string())?;
    let plan = cli.run("plan -f mesh.json").await?;
    assert!(plan.code == 1 && plan.stderr.contains("profileConfigMap.namespace"), "{plan:#?}");
    assert_eq!(cli.run("render -f mesh.json -f profile.yaml").await?.code, 0);

    mesh.set_spec(theirs).await?;
    mesh.condition("Ready", "InvalidInput", "spec.profileConfigMap.namespace").await?;
    mesh.set_spec(json!({})).await?;
    let mut profile = services(&["api"]);
    profile["components"]["deploymentTechnology"] = "argocd".into();
    profile["components"]["destinationServer"] = "https://other.example.com".into();
    mesh.set_profile(profile).await?;
    mesh.condition("Ready", "InvalidInput", "components.destinationServer").await?;

    let requests = platform.audit.requests_since(Mark::START).await?;
    let product = concat!("platform-mesh-operator/", env!("CARGO_PKG_VERSION"));
    assert!(requests.iter().all(|it| it.namespace != other.namespace && it.user_agent == product));
    Ok(())
}

#[tokio::test]
async fn values_wait_for_the_chart_of_the_same_commit() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::prepare(&platform, services(&["api"])).await?;
    let resolve = async |version: &str| {
        platform.resolve_component(&mesh.namespace, "platform-mesh", version).await?;
        let component = mesh.get(OCM_COMPONENT, "platform-mesh").await?;
        let observed = json!({"observedGeneration": component["metadata"]["generation"]});
        platform.patch_status(OCM_COMPONENT, &mesh.namespace, "platform-mesh", observed).await
    };
    resolve("1.0.0").await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;

    let mark = platform.audit.mark();
    mesh.patch(OCM_COMPONENT, "platform-mesh", json!({"spec": {"semver": "2.0.0"}})).await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    mesh.condition("Ready", "Stopped", "goes with the new version").await?;
    tokio::time::sleep(2 * MOMENT).await;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);

    resolve("2.0.0").await?;
    platform.ocm.set_version("*", "2.0.0");
    mesh.value("api", "replicas", 2).await?;
    assert_eq!(mesh.get(OCI_REPOSITORY, "api").await?["spec"]["ref"]["tag"], "2.0.0");
    assert_eq!(mesh.ready().await?["status"]["revision"], 2);
    Ok(())
}

#[tokio::test]
async fn no_format_of_a_plan_shows_a_password_in_a_text() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let mut edit = values(
        "api",
        json!({
            "initScript": "CREATE USER app WITH PASSWORD 'canary';",
            "redisConf": "requirepass canary\n",
            "usersXml": "<password>canary</password>",
            "outputs": "[OUTPUT]\n    HTTP_Passwd canary\n",
            "erlangCookie": "canary",
            "motd": "free text",
        }),
    );
    edit["approval"]["mode"] = "Manual".into();
    mesh.patch_spec(edit).await?;
    mesh.plan("1 to change").await?;

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    for (format, shows_text) in [
        ("text", true),
        ("json", true),
        ("yaml", true),
        ("markdown", false),
        ("markdown --show-text", true),
    ] {
        let plan = cli.run(&format!("plan -o {format}")).await?.stdout;
        assert!(plan.contains("erlangCookie") && !plan.contains("canary"), "{plan}");
        assert_eq!(plan.contains("free text"), shows_text, "{plan}");
    }
    Ok(())
}

#[tokio::test]
async fn post_renderers_count_towards_the_size_of_a_release() -> Result<()> {
    let cli = CommandLine::without_cluster().await?;
    let patches = ["&big ".to_owned() + &"x".repeat(500_000), "*big".into()];
    let patches = [0, 1, 1, 1].map(|index| format!("{{patch: {}}}", patches[index])).join(", ");
    let service =
        format!("{{enabled: true, postRenderers: [{{kustomize: {{patches: [{patches}]}}}}]}}");
    cli.write("profile.yaml", format!("components: {{services: {{api: {service}}}}}"))?;
    cli.write(
        "mesh.yaml",
        "{apiVersion: core.platform-mesh.io/v1alpha1, kind: PlatformMesh, metadata: {name: a}}",
    )?;
    let run = cli.run("render -f mesh.yaml -f profile.yaml").await?;
    assert!(run.code == 1 && run.stderr.contains("1.5 MiB"), "{run:#?}");
    Ok(())
}

#[tokio::test]
async fn an_older_flux_is_named_and_gets_only_the_safeguards_that_it_has() -> Result<()> {
    let platform = Platform::with_crds(Crds::Only(&[RESOURCE, OCI_REPOSITORY, HELM_CHART])).await?;
    let mut crd = Crds::Only(&[HELM_RELEASE]).objects()?.remove(0);
    let closed = |key: &str, schema: Value| json!({"type": "object", "properties": {key: schema}});
    let remediation = closed("retries", json!({"type": "integer"}));
    let fields = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        ["properties"];
    fields["upgrade"] = closed("remediation", remediation);
    fields["upgrade"]["properties"]["disableTakeOwnership"] = json!({"type": "boolean"});
    fields["install"] = fields["upgrade"].clone();
    platform.install_crds(&[crd]).await?;
    eventually("the schema is published", || async {
        let schema = platform.get_path("/openapi/v3/apis/helm.toolkit.fluxcd.io/v2").await?;
        ensure!(schema.to_string().contains("disableTakeOwnership"));
        Ok(())
    })
    .await?;

    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.condition("HelmReleaseSubroutine", "Complete", "Flux is older than 2.7").await?;
    let install = mesh.get(HELM_RELEASE, "api").await?["spec"]["install"].take();
    assert_eq!(install, json!({"disableTakeOwnership": true, "remediation": {"retries": 0}}));
    assert_quiet(&platform, &mut operator).await
}
