//! `render` as a check for pull requests, and `schema`.

use anyhow::Result;
use platform_mesh_e2e::{Case, parse_yaml, repository};
use serde_json::Value;

use crate::command_line::CommandLine;
use crate::shop;

#[tokio::test]
async fn each_slip_gets_a_warning_with_its_remedy_and_fails_a_strict_run() -> Result<()> {
    let cli = CommandLine::without_cluster().await?;
    cli.write("shop.yaml", shop::INPUT)?;
    cli.write("slips.yaml", include_str!("slips.yaml"))?;
    assert_eq!(cli.run("render --strict -f shop.yaml").await?.code, 0);
    assert_eq!(cli.run("render -f slips.yaml").await?.code, 0);
    let run = cli.snapshot("slips", "render --strict -f slips.yaml --explain api").await?;
    assert_eq!(run.code, 1);

    cli.write("again.yaml", shop::INPUT)?;
    let run = cli.run("render --strict -f shop.yaml -f again.yaml").await?;
    assert!(
        run.code == 1
            && run.stderr.contains("PlatformMesh default/shop is also defined at shop.yaml"),
        "{run:#?}"
    );

    cli.write("hashed.yaml", shop::INPUT.replace("shop-profile", "shop-profile-5g6b2f8k9t"))?;
    cli.assert_refused(
        "render -f hashed.yaml",
        "shop-profile-5g6b2f8k9t has kustomize's hash suffix",
    )
    .await
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn real_profiles_get_few_warnings() -> Result<()> {
    let cli = CommandLine::without_cluster().await?;
    for name in ["local-setup", "argocd"] {
        cli.write("input.yaml", Case::load(name)?.input)?;
        let run = cli.run("render -f input.yaml").await?;
        assert!(
            run.code == 0 && run.stderr.matches(": warning: ").count() <= 4,
            "{name}: {}",
            run.stderr
        );
    }
    Ok(())
}

/// The keys of `value` that `schema` does not allow.
fn refused(schema: &Value, value: &Value) -> Vec<String> {
    let in_entry = |(key, entry): (&String, &Value)| match schema["properties"]
        .get(key)
        .unwrap_or(&schema["additionalProperties"])
    {
        Value::Bool(false) => vec![key.clone()],
        schema => refused(schema, entry),
    };
    let items = value.as_array().into_iter().flatten().flat_map(|it| refused(&schema["items"], it));
    value.as_object().into_iter().flatten().flat_map(in_entry).chain(items).collect()
}

#[tokio::test]
async fn the_schema_takes_the_example_and_refuses_the_keys_that_the_lint_warns_of() -> Result<()> {
    let schema = CommandLine::without_cluster().await?.run("schema").await?.json()?;
    let example = std::fs::read_to_string(repository().join("examples/gitops/base/profile.yaml"))?;
    assert_eq!(refused(&schema, &parse_yaml(&example)?[0]), [""; 0]);
    let slips = "components: {tier: free, services: {a: {enabeld: true, upgrade: {crds: Skip}, overlay: {Pod: {}}}}}";
    assert_eq!(refused(&schema, &parse_yaml(slips)?[0]), ["enabeld", "Pod", "crds"]);
    Ok(())
}
