//! What `plan` renders against a cluster, and the OCM versions that it resolves ahead of their commit.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{
    CONFIG_MAP, CRD, DEPLOYMENT, OCM_COMPONENT, PLATFORM_MESH, RESOURCE, SECRET, VOLUME_CLAIM,
};
use platform_mesh_e2e::{Artifact, Controllers, Credentials, RealPlatform, Source, eventually};
use serde_json::{Value, json};

use super::data::{WIDGET, crd_of, object, with};
use super::stage::{COMPONENTS, SERVICES, Stage, Technology};
use crate::command_line::CommandLine;
use crate::scene::NAME;

with_objects! {
    the_risks_come_from_a_dry_run_that_stores_nothing: FluxWithServers, ArgoCd;
    one_commit_raises_the_version_and_approves_it: FluxWithServers, ArgoCd;
    a_version_that_cannot_be_resolved_is_never_no_change: FluxWithServers;
}

impl<C: Controllers> Stage<'_, C> {
    /// A command line with Helm, and the file `component.json`, in which the Component has these `changes`.
    async fn asking_for(&self, changes: Value) -> Result<CommandLine> {
        let mut spec = self.mesh.get(OCM_COMPONENT, "platform-mesh").await?["spec"].take();
        json_patch::merge(&mut spec, &changes);
        let cli = self.command_line().await?.with_programs().await?;
        cli.write(
            "component.json",
            self.mesh.object(OCM_COMPONENT, "platform-mesh", json!({"spec": spec})).to_string(),
        )?;
        Ok(cli)
    }

    async fn assert_no_trial_is_left(&self) -> Result<()> {
        eventually("the trial's copies are gone", || async {
            for kind in [RESOURCE, OCM_COMPONENT] {
                let all = self.controllers.list(kind, &self.mesh.namespace).await?;
                ensure!(all.iter().all(|it| it["metadata"]["labels"]["core.platform-mesh.io/trial"].is_null()), "a {} is left", kind.kind);
            }
            Ok(())
        })
        .await
    }
}

fn deployment(app: &str, env: Value) -> Value {
    let mut deployment = object(DEPLOYMENT, "web");
    let containers = json!([{"name": "main", "image": "web", "env": [env]}]);
    deployment["spec"] = json!({"selector": {"matchLabels": {"app": app}}, "template": {"metadata": {"labels": {"app": app}}, "spec": {"containers": containers}}});
    deployment
}

async fn the_risks_come_from_a_dry_run_that_stores_nothing(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let (plain, crd) = (json!({"name": "A", "value": "a"}), crd_of(WIDGET));
    let (web, data) = (deployment("web", plain.clone()), object(VOLUME_CLAIM, "data"));
    stage
        .install_with(
            with(&[&web, &data, &crd], json!({})),
            json!({"approval": {"mode": "Automatic"}}),
        )
        .await?;
    let (cli, technology) = (stage.command_line().await?.with_programs().await?, stage.technology);
    let preview = async |cli: &CommandLine, objects: &[&Value]| {
        let mut profile = with(objects, json!({}));
        profile["components"]["deploymentTechnology"] = technology.name().into();
        profile["components"]["services"]["other"] = json!({"enabled": true});
        cli.write("profile.json", profile.to_string())?;
        let mut plan = cli
            .run(&format!("plan -n {} -f profile.json -o json", stage.mesh.namespace))
            .await?
            .json()?;
        ensure!(plan["manifests"].as_array().is_some_and(|all| all.len() == 1), "{plan:#}");
        Ok(plan["manifests"][0].take())
    };
    let messages = |preview: &Value| {
        Vec::from_iter(
            preview["risks"].as_array().into_iter().flatten().map(|it| it["message"].to_string()),
        )
    };
    let before = stage.mesh.get(DEPLOYMENT, "web").await?;

    // The installer removes `value`, so the server does not get both.
    let from_field =
        json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let harmless =
        preview(&cli, &[&deployment("web", from_field), &data, &crd, &object(CONFIG_MAP, "new")])
            .await?;
    assert_eq!([&harmless["risks"], &harmless["caveats"]], [&json!([]); 2], "{harmless:#}");
    assert_eq!(harmless["restarts"].as_array().map(Vec::len), Some(1));

    let (mut next_crd, mut homeless, mut secret) =
        (crd.clone(), object(CONFIG_MAP, "homeless"), object(SECRET, "login"));
    next_crd["spec"]["versions"][0]["name"] = "v2".into();
    homeless["metadata"]["namespace"] = "nowhere".into();
    secret["stringData"] = json!({"no spaces": "walrus"});
    let unserved = json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "old"}});
    let risky = [&deployment("shop", plain), &next_crd, &homeless, &secret, &unserved];
    let found = preview(&cli, &risky).await?;
    for expected in [
        "/data is dropped",
        "loses the stored version v1",
        "/web is refused by the API server: spec.selector: the field is immutable",
        "/homeless is refused by the API server: namespaces \\\"nowhere\\\" not found",
        "/login is refused by the API server: data: Invalid value\"",
        "does not serve this kind in policy/v1beta1",
    ] {
        assert!(
            messages(&found).iter().any(|message| message.contains(expected)),
            "{expected}: {:#}",
            found["risks"]
        );
    }
    assert_eq!(stage.mesh.get(DEPLOYMENT, "web").await?, before);
    assert_eq!(
        stage.controllers.get(CRD, "", "widgets.example.com").await?["spec"]["versions"][0]["name"],
        "v1"
    );
    assert_eq!(stage.mesh.find(CONFIG_MAP, "new").await?, None);

    stage.controllers.apply(READER).await?;
    let reader = CommandLine::on(stage.controllers, Credentials::User("reader"))
        .await?
        .with_programs()
        .await?;
    let found = preview(&reader, &risky).await?;
    assert!(found["caveats"].to_string().contains("because you may not write them"), "{found:#}");
    assert!(
        messages(&found).iter().any(|it| it.contains("changes what is immutable: spec.selector")),
        "{found:#}"
    );
    Ok(())
}

const READER: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader}, roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}";

async fn one_commit_raises_the_version_and_approves_it(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    stage.mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    stage.ready_at(1).await?;
    let (namespace, mut artifacts) =
        (stage.mesh.namespace.clone(), stage.artifacts("2.0.0", "2.0.0"));
    artifacts.push(Artifact::chart("new", Source::Oci, "1.0.0"));
    stage.controllers.offer(&namespace, "2.0.0", &artifacts).await?;
    let (cli, mut profile) =
        (stage.asking_for(json!({"semver": "2.0.0"})).await?, stage.mesh.profile.clone());
    profile["components"]["services"]["new"] = json!({"enabled": true});
    cli.write("profile.json", profile.to_string())?;
    let mut own = stage.mesh.object(
        RESOURCE,
        "sidecar",
        json!({"spec": stage.mesh.get(RESOURCE, "helm-image").await?["spec"]}),
    );
    own["metadata"]["annotations"] =
        json!({"artifact": "image", "repo": "oci", "for": "oci", "path": "side.tag"});
    cli.write("own.json", own.to_string())?;

    let mark = stage.controllers.plane().audit.mark();
    let run = cli
        .run(&format!(
            "plan -n {namespace} -f component.json profile.json own.json -o json --fail-on any"
        ))
        .await?;
    let plan = run.json()?;
    assert_eq!(
        (run.code, &plan["platformVersion"]),
        (2, &json!({"from": "0.1.0", "to": "2.0.0"})),
        "{plan:#}{}",
        run.stderr
    );
    for name in COMPONENTS {
        let preview = plan["manifests"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["component"] == format!("{namespace}/{name}"));
        let changed = &preview.context(name)?["objects"][0];
        assert_eq!(
            [&changed["before"]["data"]["chart"], &changed["after"]["data"]["chart"]],
            ["1.0.0", "2.0.0"],
            "{name}"
        );
    }
    stage.assert_no_trial_is_left().await?;
    stage.controllers.plane().audit.assert_silent_since(mark).await?;

    stage.mesh.patch_spec(json!({"approval": {"approvePlan": plan["id"]}})).await?;
    stage.mesh.set_profile(profile).await?;
    stage.controllers.apply_object(&own).await?;
    stage.mesh.patch(OCM_COMPONENT, "platform-mesh", json!({"spec": {"semver": "2.0.0"}})).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.mesh.get(PLATFORM_MESH, NAME).await?["status"]["plan"], Value::Null);
    assert_eq!(stage.installed("oci").await?.image, "2.0.0");
    assert_eq!(
        cli.run(&format!("plan -n {namespace} -f component.json profile.json own.json"))
            .await?
            .code,
        0
    );
    Ok(())
}

async fn a_version_that_cannot_be_resolved_is_never_no_change(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    let (namespace, plan) = (
        stage.mesh.namespace.clone(),
        format!("plan -n {} -f component.json", stage.mesh.namespace),
    );
    let mut without_an_image = stage.artifacts("1.0.0", "1.0.0");
    without_an_image.pop();
    for version in ["0.0.1", "2.0.0"] {
        stage.controllers.offer(&namespace, version, &without_an_image).await?;
    }
    for (changes, code, cause) in [
        (json!({"semver": "9.9.9"}), 1, "as the files have it: OCM says"),
        (
            json!({"semver": "0.0.1", "downgradePolicy": null}),
            1,
            "only with `downgradePolicy: Allow`",
        ),
        (json!({"semver": "2.0.0"}), 2, "OCM cannot resolve oci-image"),
    ] {
        let run = stage.asking_for(changes).await?.run(&plan).await?;
        assert!(
            run.code == code && (run.stdout.contains(cause) || run.stderr.contains(cause)),
            "{run:#?}"
        );
    }
    stage.assert_no_trial_is_left().await?;

    stage.controllers.apply(READER).await?;
    let mut reader = stage.asking_for(json!({"semver": "2.0.0"})).await?;
    reader.kubeconfig = stage.controllers.plane().kubeconfig(Credentials::User("reader"))?;
    reader.assert_refused(&plan, "a copy of a Component cannot be made").await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_the_preview_equals_the_manifest_that_helm_stores() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let namespace = stage.mesh.namespace.clone();
    let values = json!({"data": {"values.yaml": "{greeting: lost, withCrd: false}", "tag": "7"}});
    platform.apply_object(&stage.mesh.object(CONFIG_MAP, "more", values)).await?;
    let edit = |all: &mut Value| {
        for (name, _) in SERVICES {
            let quiet = json!({"disableWait": true});
            let values_from = json!([{"kind": "ConfigMap", "name": "more", "valuesKey": "tag", "targetPath": "image.tag"}, {"kind": "ConfigMap", "name": "more"}]);
            all[name]["values"]["withClaim"] = true.into();
            all[name]["healthChecks"] = json!([{"kind": "Deployment", "ignore": true}, {"kind": "PersistentVolumeClaim", "ignore": true}]);
            all[name]["overlay"]["HelmRelease"]["spec"] = json!({"install": quiet, "valuesFrom": values_from, "commonMetadata": {"labels": {"team": "a"}}});
        }
    };
    stage.mesh.edit_profile(edit).await?;
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({"approval": {"mode": "Manual"}})).await?;
    let id = stage.mesh.plan("8 to add").await?;
    let plan = stage
        .command_line()
        .await?
        .with_programs()
        .await?
        .run(&format!("plan -n {namespace} -o json --show-secrets"))
        .await?
        .json()?;
    stage.mesh.approve(&id).await?;
    stage.ready_at(1).await?;
    for (name, _) in SERVICES {
        let preview = plan["manifests"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["component"] == format!("{namespace}/{name}"));
        let rendered = Vec::from_iter(
            preview.context(name)?["objects"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| &it["after"]),
        );
        let stored = platform.stored_manifest(&namespace, name).await?;
        assert!(
            rendered.len() == 3
                && stored.len() == 3
                && stored.iter().all(|it| rendered.contains(&it)),
            "{rendered:#?} {stored:#?}"
        );
    }
    Ok(())
}
