//! `plan --base`: the manifests of two checkouts, rendered with the real Helm, Kustomize and git, and no cluster.

use anyhow::Result;
use platform_mesh_e2e::{ArtifactServers, Registry};
use serde_json::{Value, json};

use crate::command_line::{CommandLine, Run};

const PLAN: &str = "plan --base old.yaml -f new.yaml";

const SHOP: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Values.app | default "web" }}}}
  template:
    metadata: {labels: {chart: {{ .Chart.Version | replace "+" "_" | trunc 6 | quote }}}}
    spec:
      containers:
      - {name: main, image: "shop:{{ .Chart.AppVersion }}", securityContext: {privileged: {{ .Values.privileged | default false }}}}
{{- with .Values.storage }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {resources: {requests: {storage: {{ . }}}}}
{{- end }}
"#;

const SECRETIVE: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {made: {{ randAlphaNum 12 }}, own: {{ .Values.user | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, annotations: {at: {{ now | unixEpoch | quote }}}}
data:
  plain: {{ .Values.plain | quote }}
  names: {{ .Values.clients | default dict | toJson | quote }}
  disguised: {{ .Values.phrase | upper | b64enc }}
  {{ .Values.inline.password | trunc 2 | len }}x: "to {{ .Values.inline.password }}"
  file: |
    id: {{ uuidv4 }}
    mode: {{ .Values.mode | default "slow" }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Values.phrase | lower }}, labels: {plain: {{ .Values.plain | quote }}}}
{{- if .Values.fails }}{{ fail .Values.phrase }}{{ end }}
"#;

struct Checkouts {
    cli: CommandLine,
    servers: ArtifactServers,
}

impl Checkouts {
    async fn new() -> Result<Self> {
        let cli = CommandLine::without_cluster().await?.with_programs().await?;
        Ok(Self { servers: ArtifactServers::start(&cli.sandbox).await?, cli })
    }

    /// Pushes a chart with these files, and returns its pin.
    async fn chart(&self, version: &str, files: &[(&str, &str)]) -> Result<Value> {
        self.cli.write(
            &format!("{version}/Chart.yaml"),
            format!("{{apiVersion: v2, name: app, version: {version}, appVersion: '{version}'}}"),
        )?;
        for (path, content) in files {
            self.cli.write(&format!("{version}/{path}"), content)?;
        }
        self.servers.registry.push_chart(&self.cli.sandbox.folder().join(version)).await
    }

    /// Writes a platform with the service `app`, and further objects.
    fn write(&self, file: &str, pin: &Value, mut service: Value, more: &[&Value]) -> Result<()> {
        service["enabled"] = true.into();
        self.write_profile(
            file,
            json!({"components": {"services": {"app": service}}}),
            json!({"app-chart": pin}),
            more,
        )
    }

    fn write_profile(
        &self,
        file: &str,
        profile: Value,
        pins: Value,
        more: &[&Value],
    ) -> Result<()> {
        let mesh = json!({"apiVersion": "core.platform-mesh.io/v1alpha1", "kind": "PlatformMesh", "metadata": {"name": "shop"}, "spec": {"pins": pins}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop-profile"}, "data": {"profile.yaml": profile.to_string()}});
        self.cli.write(
            file,
            [&mesh, &map].iter().chain(more).map(|it| format!("---\n{it}\n")).collect::<String>(),
        )
    }

    async fn plan(&self, flags: &str) -> Result<Run> {
        self.cli.run(&format!("{PLAN} {flags}")).await
    }

    /// The preview of the only component.
    async fn preview(&self) -> Result<Value> {
        Ok(self.plan("-o json").await?.json()?["manifests"][0].take())
    }
}

fn with_values(values: Value) -> Value {
    json!({"values": values})
}

fn object<'a>(preview: &'a Value, kind: &str) -> &'a Value {
    preview["objects"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["kind"] == kind)
        .unwrap_or(&Value::Null)
}

#[tokio::test]
async fn a_plan_leads_with_summaries_and_risks_in_each_format() -> Result<()> {
    let both = Checkouts::new().await?;
    let files = [("templates/all.yaml", SHOP)];
    let (old, new) = (both.chart("1.0.0", &files).await?, both.chart("2.0.0", &files).await?);
    both.write("old.yaml", &old, with_values(json!({"replicas": 2, "storage": "1Gi"})), &[])?;
    both.write(
        "new.yaml",
        &new,
        with_values(json!({"replicas": 2, "app": "shop", "privileged": true})),
        &[],
    )?;

    let text = both.plan("").await?;
    let (start, _) = text.stdout.split_once("COMPONENT").unwrap_or_default();
    let expected = "default/shop from new.yaml, against old.yaml

app  0 to add, 1 to change, 1 to remove
     Restarts: Deployment default/web.
     Images: shop:1.0.0 → shop:2.0.0.

! data        app  PersistentVolumeClaim default/data is dropped. The guard keeps the object until its deletion is approved
! refused     app  Deployment default/web changes what is immutable: spec.selector
! privileged  app  Deployment default/web gets privileges: the container main becomes privileged

~ Deployment default/web of app
";
    assert!(start.starts_with(expected) && text.code == 2, "{}{}", text.stdout, text.stderr);
    // Flux puts the digest into the chart's version.
    assert!(start.contains("+         chart: \"2.0.0_\"\n"), "{start}");
    assert!(text.stdout.contains("to remove; 3 risks\nThe id cannot be known"), "{}", text.stdout);

    let markdown = both.plan("-o markdown").await?.stdout;
    let places = [
        "| app | 0 to add,",
        "#### Risks",
        "| data | app |",
        "#### Objects",
        "#### Sources and releases",
    ]
    .map(|it| markdown.find(it));
    assert!(places[0].is_some() && places.is_sorted(), "{markdown}");
    let html = both.plan("-o html").await?.stdout;
    assert!(
        html.contains("<td>privileged</td>")
            && html.contains("<ins>+       - image: shop:2.0.0</ins>"),
        "{html}"
    );

    for (flags, code) in [
        ("--fail-on rbac,not-previewed", 2),
        ("--fail-on crd,data", 3),
        ("--fail-on any", 3),
        ("--fail-on date", 1),
        ("--manifests=false --fail-on any", 1),
    ] {
        assert_eq!(both.plan(flags).await?.code, code, "{flags}");
    }
    assert!(both.plan("--manifests=false -o json").await?.json()?["manifests"].is_null());

    // The charts are cached by their digests.
    both.servers.registry.stop();
    assert_eq!(both.plan("").await?, text);
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_rendered_is_not_previewed_and_never_unchanged() -> Result<()> {
    let both = Checkouts::new().await?;
    let mut pin = both
        .chart(
            "1.0.0",
            &[("templates/all.yaml", "{{ required \"give a size\" .Values.size | trunc 0 }}")],
        )
        .await?;
    pin["digest"] = Value::Null;
    let sized = |size: u32| with_values(json!({"size": size.to_string()}));
    let mut absent = pin.clone();
    absent["version"] = "9.9.9".into();
    let from_secret = json!({"values": {"size": "1"}, "overlay": {"HelmRelease": {"spec": {"valuesFrom": [{"kind": "Secret", "name": "more"}]}}}});
    let cases = [
        ((&pin, sized(1)), (&absent, sized(1)), "at 9.9.9 does not exist", true),
        ((&pin, sized(1)), (&pin, json!({})), "give a size", true),
        ((&absent, sized(1)), (&pin, sized(1)), "as the release is now: the chart", false),
        (
            (&pin, sized(1)),
            (&pin, from_secret),
            "without Secret default/more, which is not in the files",
            false,
        ),
    ];
    for ((old, before), (new, after), cause, is_risk) in cases {
        both.write("old.yaml", old, before, &[])?;
        both.write("new.yaml", new, after, &[])?;
        let preview = both.preview().await?;
        assert!(preview["notPreviewed"].to_string().contains(cause), "{preview:#}");
        assert_eq!(preview["risks"][0]["kind"] == "chart", is_risk, "{preview:#}");
        let run = both.plan("--fail-on not-previewed").await?;
        assert!(run.code == 3 && run.stdout.contains("; 1 component not previewed\n"), "{run:#?}");
    }

    both.write("new.yaml", &pin, sized(2), &[])?;
    assert!(both.plan("").await?.stdout.contains("app  no object changes\n"));
    both.servers.registry.require_login().await?;
    let refused = both.preview().await?;
    assert!(
        refused["notPreviewed"].to_string().contains("cannot be fetched")
            && refused["risks"] == json!([]),
        "{refused:#}"
    );
    let login = json!({"auths": {both.servers.registry.host(): {"username": Registry::LOGIN.0, "password": Registry::LOGIN.1}}});
    both.cli.write(".docker/config.json", login.to_string())?;
    assert_eq!(both.preview().await?["notPreviewed"], Value::Null);

    std::fs::remove_file(both.cli.sandbox.folder().join("bin/helm"))?;
    assert_eq!(both.preview().await?["notPreviewed"], "helm is not on the PATH");
    both.write_profile(
        "new.yaml",
        json!({"components": {"services": {"app": {"enabled": true}}}}),
        json!({}),
        &[],
    )?;
    let unlocked = both.plan("").await?;
    assert!(
        unlocked.code == 2
            && unlocked.stdout.contains("app-chart, which the files give no version"),
        "{unlocked:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn random_values_are_no_change_and_nothing_from_a_secret_is_shown() -> Result<()> {
    let both = Checkouts::new().await?;
    let pin = both.chart("1.0.0", &[("templates/all.yaml", SECRETIVE)]).await?;
    let secret = |phrase: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "more"}, "stringData": {"values.yaml": format!("{{phrase: {phrase}, clients: {{beluga: true}}}}")}});
    let service = |mut values: Value| {
        (values["inline"], values["user"]) = (json!({"password": "swordfish"}), json!("marlin"));
        json!({"values": values, "overlay": {"HelmRelease": {"spec": {"valuesFrom": [{"kind": "Secret", "name": "more"}]}}}})
    };
    both.write("old.yaml", &pin, service(json!({"plain": "a"})), &[&secret("walrus")])?;
    both.write(
        "new.yaml",
        &pin,
        service(json!({"plain": "a", "unused": 1})),
        &[&secret("walrus")],
    )?;
    assert_eq!(both.preview().await?["objects"], json!([]));

    both.write(
        "new.yaml",
        &pin,
        service(json!({"plain": "a", "mode": "fast"})),
        &[&secret("walrus")],
    )?;
    assert!(both.plan("").await?.stdout.contains("  +     mode: fast\n"));

    // Only the Secret changes, which is in no plan.
    both.write("new.yaml", &pin, service(json!({"plain": "a"})), &[&secret("narwhal")])?;
    let preview = both.preview().await?;
    let data = &object(&preview, "ConfigMap")["after"]["data"];
    assert_eq!(
        [&data["plain"], &data["disguised"], &data["2x"]],
        ["a", "(hidden, changed)", "(hidden)"],
        "{preview:#}"
    );
    assert_eq!(both.plan("").await?.code, 2);

    both.write_profile("none.yaml", json!({}), json!({}), &[])?;
    both.write("fails.yaml", &pin, service(json!({"fails": true})), &[&secret("narwhal")])?;
    for (old, new) in [("old", "new"), ("none", "new"), ("old", "none"), ("old", "fails")] {
        for format in ["text --show-secrets", "json", "html --show-text"] {
            let run =
                both.cli.run(&format!("plan --base {old}.yaml -f {new}.yaml -o {format}")).await?;
            let all = (run.stdout + &run.stderr).to_lowercase();
            let inline = if format.ends_with("secrets") { "walrus" } else { "swordfish" };
            let leaks = [
                "walrus",
                "narwhal",
                "beluga",
                "v0fmulvt",
                "tkfsv0hbta",
                "own: marlin",
                "\"own\": \"marlin",
                inline,
            ];
            assert!(
                run.code == 2 && !leaks.iter().any(|leak| all.contains(leak)),
                "{old} {new} {format}: {all}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_chart_gets_its_post_renderers_capabilities_and_crd_policy() -> Result<()> {
    let both = Checkouts::new().await?;
    let crd = |version: &str| {
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "cats.example.com"},
            "spec": {"scope": "Namespaced", "versions": [{"name": version, "storage": true}]}}).to_string()
    };
    let facts = "{apiVersion: v1, kind: ConfigMap, metadata: {name: facts}, data: {facts: '{{ .Capabilities.KubeVersion.Minor }} \
        {{ .Capabilities.APIVersions.Has \"example.com/v1\" }} {{ .Release.IsUpgrade }} {{ .Release.Namespace }}'}}";
    let old = both
        .chart(
            "1.0.0",
            &[("crds/cats.yaml", &format!("---\n# Source: app/templates/crd.yaml\n{}", crd("v1")))],
        )
        .await?;
    let new = both
        .chart("2.0.0", &[("crds/cats.yaml", &crd("v2")), ("templates/facts.yaml", facts)])
        .await?;
    let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "- {op: add, path: /data/patched, value: 'yes'}"});
    let mut service =
        json!({"targetNamespace": "shop", "postRenderers": [{"kustomize": {"patches": [patch]}}]});
    both.write("old.yaml", &old, service.clone(), &[])?;
    both.write("new.yaml", &new, service.clone(), &[])?;
    let preview = both
        .plan("-o json --kube-version 1.29.0 --api-versions example.com/v1")
        .await?
        .json()?["manifests"][0]
        .take();
    let added = &object(&preview, "ConfigMap")["after"];
    assert_eq!(
        added["data"],
        json!({"facts": "29 true true shop", "patched": "yes"}),
        "{preview:#}"
    );
    assert_eq!(added["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"], "app");
    let message = "CustomResourceDefinition cats.example.com loses the stored version v1";
    assert_eq!(preview["risks"], json!([{"kind": "crd", "message": message}]));

    service["overlay"] = json!({"HelmRelease": {"spec": {"upgrade": {"crds": "Skip"}}}});
    both.write("new.yaml", &new, service, &[])?;
    let skipped = both.preview().await?;
    assert!(
        skipped["risks"] == json!([]) && skipped["caveats"].to_string().contains("skips: 1"),
        "{skipped:#}"
    );
    Ok(())
}

#[tokio::test]
async fn manifests_in_git_are_built_as_flux_does_and_reach_no_file_of_the_user() -> Result<()> {
    let both = Checkouts::new().await?;
    let map = |name: &str, value: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: '{value}'}}}}"
        )
    };
    let write = async |file: &str, files: &[(&str, &str)]| {
        let (url, commit) = both.servers.commit("infra", files).await?;
        let overlay = json!({"Kustomization": {"spec": {"targetNamespace": "infra", "postBuild": {"substitute": {"colour": "red"}}}}});
        let entry = json!({"enabled": true, "name": "infra", "ocmResourceName": "infra", "kustomization": {"interval": "1m", "path": "./all"}, "overlay": overlay});
        both.write_profile(
            file,
            json!({"infra": {"gatewayApi": entry}}),
            json!({"infra": {"gitRepository": url, "version": commit}}),
            &[],
        )
    };
    write(
        "old.yaml",
        &[("all/loose.yaml", &map("loose", "1")), ("all/.github/ci.yaml", "on: push")],
    )
    .await?;
    write(
        "new.yaml",
        &[
            ("shared.yaml", &map("shared", "${colour}")),
            ("all/team/kustomization.yaml", "resources: [../../shared.yaml]"),
        ],
    )
    .await?;
    let preview = both.preview().await?;
    let added = object(&preview, "ConfigMap");
    assert_eq!(
        [&preview["counts"]["add"], &added["object"], &added["after"]["data"]["a"]],
        [&json!(1), &json!("infra/shared"), &json!("red")],
        "{preview:#}"
    );

    both.cli.write("private", "walrus")?;
    let private = both.cli.sandbox.folder().join("private");
    for path in
        [private.display().to_string(), format!("{}{}", "../".repeat(20), private.display())]
    {
        write(
            "new.yaml",
            &[(
                "all/team/kustomization.yaml",
                &format!("configMapGenerator: [{{name: loot, files: ['key={path}']}}]"),
            )],
        )
        .await?;
        let run = both.plan("").await?;
        assert!(
            run.stdout.contains("not previewed: Kustomize fails") && !run.stdout.contains("walrus"),
            "{run:#?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_chart_in_git_gets_its_dependencies_and_its_commit() -> Result<()> {
    let both = Checkouts::new().await?;
    let head = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: part, version: 1.0.0, repository: 'file://../part'}]}";
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }} }, data: {version: '{{ .Chart.Version }}'}}";
    let part = "{apiVersion: v2, name: part, version: 1.0.0}";
    let files = [
        ("app/Chart.yaml", head),
        ("app/templates/a.yaml", template),
        ("part/Chart.yaml", part),
        ("part/templates/a.yaml", template),
    ];
    let (url, commit) = both.servers.commit("charts", &files).await?;
    let service = json!({"gitRepo": true, "path": "app"});
    both.write_profile("old.yaml", json!({}), json!({}), &[])?;
    both.write(
        "new.yaml",
        &json!({"gitRepository": url, "version": commit}),
        service.clone(),
        &[],
    )?;
    let preview = both.preview().await?;
    let versions =
        [0, 1].map(|index| preview["objects"][index]["after"]["data"]["version"].clone());
    assert_eq!(versions, [format!("1.0.0+{}", &commit[..12]), "1.0.0".into()], "{preview:#}");

    both.write(
        "new.yaml",
        &json!({"gitRepository": url, "version": "1".repeat(40)}),
        service,
        &[],
    )?;
    assert_eq!(both.preview().await?["risks"][0]["kind"], "chart");
    Ok(())
}

#[tokio::test]
async fn values_that_the_preview_lacks_and_generated_names_hide_no_change() -> Result<()> {
    let both = Checkouts::new().await?;
    let hook = "{apiVersion: batch/v1, kind: Job, metadata: {name: 'migrate-{{ randAlpha 6 | lower }}', annotations: {helm.sh/hook: pre-upgrade}}, \
        spec: {template: {spec: {hostPID: {{ .Values.wide | default false }}, containers: []}}}}";
    let pin = both.chart("1.0.0", &[("templates/hook.yaml", hook)]).await?;
    let service = json!({"overlay": {"HelmRelease": {"spec": {"valuesFrom": [{"kind": "Secret", "name": "more"}]}}}});
    let secret = |values: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "more"}, "stringData": {"values.yaml": values}});
    let (mut encrypted, narrow, wide) =
        (secret("ENC[a]"), secret("wide: false"), secret("wide: true"));
    encrypted["sops"] = json!({});
    both.write("old.yaml", &pin, service.clone(), &[&narrow])?;
    for (objects, flags, expected) in [
        (&[&wide][..], "", "Job default/(generated name 1) (a hook) gets privileges"),
        (&[&wide], "--secret-values=false", "not previewed: values change"),
        (&[&encrypted], "", "which is encrypted"),
        (&[], "", "which is not in the files"),
    ] {
        both.write("new.yaml", &pin, service.clone(), objects)?;
        let run = both.plan(&format!("--fail-on any {flags}")).await?;
        assert!(run.code == 3 && run.stdout.contains(expected), "{run:#?}");
    }
    both.write("new.yaml", &pin, service, &[&narrow])?;
    assert_eq!(both.plan("--fail-on any").await?.code, 0);
    both.cli.write("old.yaml", "")?;
    both.cli.assert_refused(PLAN, "old.yaml has no objects").await
}
