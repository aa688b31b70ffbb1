//! The subcommands that need no cluster.

use std::io::Read;

use anyhow::{Context, Result};
use platform_mesh_e2e::{Ocm, parse_yaml};
use serde_json::{Value, json};

use crate::command_line::CommandLine;
use crate::corrections::corrected;
use crate::shop;

/// Writes `resolved.json` as `kubectl get resources -o json` would, once OCM has answered.
async fn resolve(cli: &CommandLine, input: &str, status: impl Fn(&Value) -> Value) -> Result<()> {
    let mut resources = parse_yaml(&cli.run(&format!("render -f {input}")).await?.stdout)?;
    resources.retain(|object| object["kind"] == "Resource");
    for resource in &mut resources {
        resource["status"] = status(resource);
        resource["status"]["observedGeneration"] = 1.into();
        resource["metadata"]["generation"] = 1.into();
    }
    cli.write("resolved.json", json!({"kind": "List", "items": resources}).to_string())
}

async fn resolved_shop() -> Result<CommandLine> {
    let cli = CommandLine::without_cluster().await?;
    cli.write("shop.yaml", shop::INPUT)?;
    resolve(&cli, "shop.yaml", |resource| Ocm::invent(resource, "1.2.3")).await?;
    Ok(cli)
}

#[tokio::test]
#[cfg_attr(not(reference_data), ignore = "needs REFERENCE_DATA")]
async fn the_reference_cases_render_to_their_expected_objects() -> Result<()> {
    let cli = CommandLine::without_cluster().await?;
    for name in ["local-setup", "sources", "argocd"] {
        let case = corrected(name)?;
        cli.write("input.yaml", &case.input)?;
        let key = |it: &Value| {
            ["namespace", "name"].map(|part| it["metadata"][part].as_str().unwrap_or("")).join("/")
        };
        resolve(&cli, "input.yaml", |resource| case.resolved[&key(resource)].clone()).await?;
        let run = cli
            .run(&format!("render -f input.yaml resolved.json {}", case.flags.join(" ")))
            .await?;
        assert!(run.code == 0 && !run.stderr.contains("unresolved"), "{name}: {}", run.stderr);
        case.check_objects(&parse_yaml(&run.stdout)?).context(name)?;
    }
    Ok(())
}

#[tokio::test]
async fn render_prints_objects_explains_values_and_names_what_is_unresolved() -> Result<()> {
    let cli = resolved_shop().await?;
    let rendered = cli.snapshot("render", "render -f shop.yaml -f resolved.json").await?;
    cli.snapshot("explain", "render -f shop.yaml -f resolved.json --explain api").await?;
    let as_json = cli.run("render -f shop.yaml -f resolved.json -o json").await?.json()?;
    assert_eq!(as_json["items"], json!(parse_yaml(&rendered.stdout)?));

    let remote = "render -f shop.yaml -f resolved.json --remote-runtime-infra-secret-name far-away";
    assert_eq!(cli.run(remote).await?.stdout.matches("name: far-away").count(), 3);

    let only_web = json!({
        "kind": "Resource", "metadata": {"name": "web-chart"},
        "status": {"resource": {"version": "7.0.0", "access": {"imageReference": "example.com/web"}}},
    });
    cli.write("web.json", only_web.to_string())?;
    let partial = cli.run("render -f shop.yaml -f web.json").await?;
    assert!(partial.code == 0 && partial.stdout.contains(r#"tag: "7.0.0""#), "{partial:#?}");
    assert_eq!(
        partial.stderr,
        "unresolved: default/api is left out: no resolved Resource api-chart, api-image\n\
         unresolved: default/database is left out: no resolved Resource database-chart\n"
    );
    Ok(())
}

#[tokio::test]
async fn however_the_input_is_saved_the_result_is_the_same() -> Result<()> {
    let cli = resolved_shop().await?;
    let clean = shop::INPUT.replace("user: shop", "user: Zoë 🛒");
    cli.write("clean.yaml", &clean)?;
    let expected = cli.run("render -f clean.yaml -f resolved.json").await?;
    assert!(expected.stdout.contains("Zoë"));

    let objects = parse_yaml(&clean)?;
    let (mesh, config_map) = clean.split_once("---\n").context("one document")?;
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let unrelated = "kind: ConfigMap\nmetadata: {name: other}\ndata: {profile.yaml: '['}\n---\n\
        apiVersion: other.example.com/v1\nkind: PlatformMesh\nmetadata: {name: other}\n---\n- 1\n---\ntext\n";
    let variants: [(&str, Vec<u8>); 10] = [
        ("windows", windows.clone().into()),
        ("utf-16le", utf16(&windows, u16::to_le_bytes)),
        ("utf-16be", utf16(&windows, u16::to_be_bytes)),
        ("joined", format!("\u{feff}{mesh}---\n\u{feff}{config_map}").into()),
        ("empty-documents", format!("---\n---\n# only a comment\n---\n{clean}...\n---\n").into()),
        ("unrelated", format!("{unrelated}---\n{config_map}---\n{mesh}").into()),
        ("list", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string().into()),
        ("array", serde_json::to_string_pretty(&objects)?.replace("🛒", "\\ud83d\\uded2").into()),
        ("json-stream", format!("{:#}\n{}\n", objects[0], objects[1]).into()),
        ("no-namespace", clean.replace("  namespace: default\n", "").into()),
    ];
    for (name, content) in variants {
        cli.write(name, content)?;
        assert_eq!(
            cli.run(&format!("render -f {name} -f resolved.json")).await?,
            expected,
            "{name}"
        );
    }

    cli.write("unmarked", utf16(&clean, u16::to_le_bytes))?;
    cli.assert_refused(
        "render -f unmarked",
        "unmarked:1: not UTF-8, or UTF-16 with a byte-order mark",
    )
    .await?;

    assert_eq!(cli.run_with_input("render -f - -f resolved.json", &clean).await?, expected);
    cli.write("folder/mesh.YML", mesh)?;
    cli.write("folder/notes.txt", "{ not YAML")?;
    cli.write(
        "folder/inner/profile.yaml",
        objects[1]["data"]["profile.yaml"].as_str().context("no text")?,
    )?;
    assert_eq!(cli.run("render -R -f folder -f resolved.json").await?, expected);
    cli.assert_refused("render -f folder", "there is no ConfigMap default/shop-profile").await
}

#[tokio::test]
async fn errors_give_the_file_the_line_and_the_key() -> Result<()> {
    let cli = CommandLine::without_cluster().await?;
    for (right, wrong, key) in [
        ("port: 443", "port: https", "error: spec.exposure.port: must be a whole number"),
        (
            "baseDomain: shop",
            "baseDomian: shop",
            "warning: spec.exposure.baseDomian: is not a field",
        ),
        (
            "dependsOn: [{name: api}]",
            "dependsOn: api",
            "error: components.services.web.dependsOn: ",
        ),
        ("{{ .baseDomain }}", "{{ .baseDomain", "error: components.services.web.values.host: "),
        ("password: hunter2", "password: hunter2: x", "error: "),
        ("kind: ConfigMap", "kind: ConfigMap: x", ""),
        ("kind: PlatformMesh", "kind: Platformmesh", "kind: must be spelled PlatformMesh"),
        ("profile.yaml: |", "profile.yaml:", "data[\"profile.yaml\"]: must be text"),
    ] {
        let line = shop::INPUT.lines().position(|line| line.contains(right)).context(right)? + 1;
        cli.write("shop.yaml", shop::INPUT.replace(right, wrong).replace('\n', "\r\n"))?;
        let run = cli.run("render -f shop.yaml").await?;
        assert!(
            run.stderr.contains(&format!("shop.yaml:{line}: {key}")),
            "{wrong}: {}",
            run.stderr
        );
        assert!(!run.stderr.contains("hunter2"));
        let is_error = !key.starts_with("warning");
        assert_eq!((run.code, run.stdout.is_empty()), (is_error.into(), is_error), "{wrong}");
    }
    cli.write("shop.yaml", shop::INPUT.replacen("name: shop", "name: My Shop", 1))?;
    cli.assert_refused("render -f shop.yaml", "shop.yaml:4: metadata.name: must be").await?;
    cli.write("latin-1.yaml", b"a: b\nc: \xe9\n")?;
    cli.assert_refused("render -f latin-1.yaml", "latin-1.yaml:2: not UTF-8").await?;
    cli.assert_refused("render -f absent.yaml", "cannot read absent.yaml").await?;
    cli.assert_refused("render -f -", "the files have no PlatformMesh").await
}

#[tokio::test]
async fn the_command_line_has_the_habits_of_kubectl() -> Result<()> {
    let mut cli = resolved_shop().await?;
    assert_eq!(
        cli.run("--version").await?.stdout,
        format!("platform-mesh-operator {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(cli.run("completions zsh").await?.stdout.contains("--show-secrets"));
    assert_eq!(cli.run("plan --no-such-flag").await?.code, 1);
    assert_eq!(cli.run("operator --no-such-flag").await?.code, 1);
    cli.assert_refused("status", "cannot use the kubeconfig none").await?;

    for arguments in ["render -f shop.yaml -f resolved.json", "crds", "completions bash"] {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let mut child = cli.command(arguments).stdout(writer).spawn()?;
        let mut complaint = String::new();
        child.stderr.take().context("no pipe")?.read_to_string(&mut complaint)?;
        assert_eq!((child.wait()?.code(), complaint.as_str()), (Some(141), ""), "{arguments}");
    }

    let plugin = cli.sandbox.folder().join("kubectl-platform_mesh");
    std::os::unix::fs::symlink(&cli.binary, &plugin)?;
    cli.binary = platform_mesh_e2e::Tool::Kubectl.path().await?;
    for subcommand in ["render", "plan", "status", "approve", "history", "rollback"] {
        let mut kubectl = cli.command(&format!("platform-mesh {subcommand} --help"));
        let help = platform_mesh_e2e::output(kubectl.env("PATH", cli.sandbox.folder()))?;
        assert!(help.contains(&format!("Usage: kubectl platform-mesh {subcommand}")), "{help}");
        assert!(help.contains(&format!("\n  kubectl platform-mesh {subcommand}")), "{help}");
    }
    Ok(())
}
