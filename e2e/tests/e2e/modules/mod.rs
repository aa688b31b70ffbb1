//! Modules, with the real OpenTofu and real providers. A stand-in for the kubelet runs the Jobs.

mod encryption;
mod failures;
mod inputs;
mod kills;
mod node;
mod plans;
mod previous_release;
mod profile;
mod real_flux;
mod rescues;
mod runners;
mod state;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::{EVENT, GIT_REPOSITORY, JOB, Kind, LEASE, MODULE, SECRET};
use platform_mesh_e2e::{
    Artifacts, Build, Cluster, ControlPlane, Crds, Credentials, HttpBackend, Jobs, Operator,
    Platform, condition, eventually,
};
use serde_json::{Value, json};

use crate::command_line::{CommandLine, Run};

const NAMESPACE: &str = "infra";
const DATABASE: &str = include_str!("database.tf");
const HTTP_BACKEND: &str = "terraform {\n  backend \"http\" {}\n}\n";
const RESOURCES: [&str; 2] = ["random_password.admin", "terraform_data.database"];

/// A platform on which Jobs run.
struct Lab {
    jobs: Jobs,
    artifacts: Artifacts,
    cli: CommandLine,
    platform: Platform,
}

impl Lab {
    async fn start() -> Result<(Self, Operator)> {
        let lab = Self::without_operator().await?;
        let operator = lab.platform.operator().args(Jobs::FLAGS).start().await?;
        Ok((lab, operator))
    }

    async fn without_operator() -> Result<Self> {
        let platform =
            Platform::installed_on(ControlPlane::start_new().await?, Crds::Small).await?;
        let jobs = Jobs::start(&platform.plane, Build::Debug).await?;
        jobs.prepare(NAMESPACE).await?;
        let cli = CommandLine::on(&platform, Credentials::Admin).await?;
        Ok(Self { jobs, artifacts: Artifacts::start().await?, cli, platform })
    }

    /// Makes a source with `code` in `database/`, and a Module for it with `more` merged over its spec.
    async fn module(&self, name: &str, code: &str, more: Value) -> Result<Db<'_>> {
        let db = Db::new(&self.platform.plane, NAMESPACE, name)?;
        self.commit(&db, code)?;
        db.create(GIT_REPOSITORY, name, json!({"spec": {"url": "https://git.example.com/infra"}}))
            .await?;
        db.create(MODULE, name, json!({"spec": db.spec(more)})).await?;
        Ok(db)
    }

    /// Starts a backend. Returns what a spec needs for it, if the module's code has [`HTTP_BACKEND`].
    async fn http_backend(&self, name: &str) -> Result<(HttpBackend, Value)> {
        let (backend, name) = (HttpBackend::start().await?, format!("{name}-backend"));
        let metadata = json!({"namespace": NAMESPACE, "name": name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": backend.settings()});
        self.platform.create(&secret).await?;
        Ok((backend, json!({"backendConfigFrom": [{"secretRef": {"name": name}}]})))
    }

    /// Returns the revision.
    fn commit(&self, db: &Db<'_>, code: &str) -> Result<Value> {
        self.commit_files(db, &[("database/main.tf", code)])
    }

    fn commit_files(&self, db: &Db<'_>, files: &[(&str, &str)]) -> Result<Value> {
        let artifact = self.artifacts.add(files)?;
        self.platform.flux.serve(&db.name, json!({"": artifact}));
        Ok(artifact["revision"].clone())
    }

    /// Commits, and waits until the Module shows this for that commit.
    async fn after_commit(
        &self,
        db: &Db<'_>,
        code: &str,
        reason: &str,
        text: &str,
    ) -> Result<Value> {
        let revision = self.commit(db, code)?;
        db.until(|it| it["status"]["lastAttemptedRevision"] == revision).await?;
        db.shows(reason, text).await
    }

    async fn run(&self, arguments: &str, code: i32) -> Result<Run> {
        let run = self.cli.run(arguments).await?;
        ensure!(run.code == code, "{arguments}: {run:#?}");
        Ok(run)
    }

    /// No Job and no write, neither while idle nor after a restart.
    async fn assert_silent(&self, operator: &mut Operator, modules: usize) -> Result<()> {
        let mark = self.platform.audit.mark();
        operator.restart().await?;
        let has_passed = || async {
            ensure!(
                operator.metrics().await?.sum("platform_mesh_operator_module", &[])
                    == Some(modules as f64)
            );
            Ok(())
        };
        eventually("the new process has made its passes", has_passed).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        self.platform.audit.assert_silent_since(mark).await
    }
}

/// One Module.
struct Db<'a> {
    cluster: &'a Cluster,
    namespace: String,
    name: String,
    world: PathBuf,
}

impl<'a> Db<'a> {
    fn new(plane: &'a ControlPlane, namespace: &str, name: &str) -> Result<Self> {
        let world = plane.sandbox.directory("world")?;
        Ok(Self { cluster: &plane.admin, namespace: namespace.into(), name: name.into(), world })
    }

    fn spec(&self, more: Value) -> Value {
        let mut spec = json!({
            "sourceRef": {"kind": "GitRepository", "name": self.name},
            "path": "./database",
            "variables": {"world": self.world, "size": 20},
            "serviceAccountName": "provisioner",
            "stateBackend": "Kubernetes",
        });
        json_patch::merge(&mut spec, &more);
        spec
    }

    fn object(&self, kind: Kind, name: &str, mut body: Value) -> Value {
        (body["apiVersion"], body["kind"]) = (kind.api_version.into(), kind.kind.into());
        (body["metadata"]["namespace"], body["metadata"]["name"]) =
            (json!(self.namespace), name.into());
        body
    }

    async fn create(&self, kind: Kind, name: &str, body: Value) -> Result<Value> {
        self.cluster.create(&self.object(kind, name, body)).await
    }

    async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.cluster.get(kind, &self.namespace, name).await
    }

    async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.cluster.delete(kind, &self.namespace, name).await
    }

    async fn edit(&self, spec: Value) -> Result<Value> {
        self.cluster.patch(MODULE, &self.namespace, &self.name, json!({"spec": spec})).await
    }

    async fn replace_spec(&self, spec: Value) -> Result<Value> {
        let operations = json!([{"op": "add", "path": "/spec", "value": spec}]);
        self.cluster.json_patch(MODULE, &self.namespace, &self.name, operations).await
    }

    async fn until(&self, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(&format!("Module {} is as expected", self.name), || async {
            let module = self.get(MODULE, &self.name).await?;
            ensure!(
                check(&module),
                "it has {} and {}",
                condition(&module, "Ready"),
                module["status"]["plan"]
            );
            Ok(module)
        })
        .await
    }

    /// Waits for a `Ready` with this reason and text, at the current generation.
    async fn shows(&self, reason: &str, text: &str) -> Result<Value> {
        let is_it = |module: &Value| {
            let ready = condition(module, "Ready");
            ready["observedGeneration"] == module["metadata"]["generation"]
                && ready["reason"] == reason
                && ready["message"].as_str().is_some_and(|it| it.contains(text))
        };
        self.until(is_it).await.with_context(|| format!("expected {reason} with {text:?}"))
    }

    async fn ready(&self) -> Result<Value> {
        self.shows("Complete", "").await
    }

    /// The id of the plan that waits.
    async fn plan(&self, text: &str) -> Result<String> {
        let module = self.shows("AwaitingApproval", text).await?;
        module["status"]["plan"]["id"].as_str().map(String::from).context("it has no plan")
    }

    async fn approve(&self, text: &str) -> Result<Value> {
        self.edit(json!({"approval": {"approvePlan": self.plan(text).await?}})).await
    }

    async fn gone(&self) -> Result<()> {
        eventually("the Module is gone", || async {
            let found = self.cluster.find(MODULE, &self.namespace, &self.name).await?;
            ensure!(found.is_none(), "it has {}", found.unwrap_or_default()["status"]);
            Ok(())
        })
        .await
    }

    fn state_name(&self) -> String {
        format!("tfstate-default-{}", self.name)
    }

    /// The addresses in its state.
    async fn resources(&self) -> Result<Vec<String>> {
        let state = unpacked(&self.get(SECRET, &self.state_name()).await?["data"]["tfstate"])?;
        let address =
            |it: &Value| Some(format!("{}.{}", it["type"].as_str()?, it["name"].as_str()?));
        Ok(state["resources"].as_array().into_iter().flatten().filter_map(address).collect())
    }

    /// The snapshots that fit into one Secret each.
    async fn snapshots(&self) -> Result<Vec<Value>> {
        let all = self.cluster.list(SECRET, &self.namespace).await?;
        let is_own = |it: &&Value| {
            it["immutable"] == true
                && it["metadata"]["labels"]["core.platform-mesh.io/module"] == *self.name
        };
        all.iter().filter(is_own).map(|it| unpacked(&it["data"]["tfstate"])).collect()
    }

    /// One word for each time that a resource was created.
    fn made(&self) -> String {
        let lines = std::fs::read_to_string(self.world.join("made")).unwrap_or_default();
        Vec::from_iter(lines.lines()).join(" ")
    }

    async fn output(&self, name: &str) -> Result<String> {
        let secret = self.get(SECRET, &format!("{}-outputs", self.name)).await?;
        Ok(String::from_utf8(
            BASE64_STANDARD.decode(secret["data"][name].as_str().context("it is absent")?)?,
        )?)
    }

    /// How many it has had.
    async fn jobs(&self) -> Result<usize> {
        let all = self.cluster.list(JOB, &self.namespace).await?;
        Ok(all
            .iter()
            .filter(|it| it["metadata"]["labels"]["core.platform-mesh.io/module"] == *self.name)
            .count())
    }

    async fn events(&self, reason: &str) -> Result<usize> {
        let all = self.cluster.list(EVENT, &self.namespace).await?;
        Ok(all
            .iter()
            .filter(|it| it["involvedObject"]["name"] == *self.name && it["reason"] == reason)
            .count())
    }

    /// Takes or frees the lock of the state with this suffix, as OpenTofu would.
    async fn set_lock(&self, suffix: &str, who: Option<&str>) -> Result<Value> {
        let info = who.map(|who| {
            json!({"ID": "some-id", "Who": who, "Created": "2026-01-01T00:00:00Z"}).to_string()
        });
        let patch = json!({
            "metadata": {"annotations": {"app.terraform.io/lock-info": info}},
            "spec": {"holderIdentity": who.map(|_| "some-id")},
        });
        self.cluster
            .patch(LEASE, &self.namespace, &format!("lock-tfstate-default-{suffix}"), patch)
            .await
    }
}

/// JSON that a Secret holds packed with gzip.
fn unpacked(data: &Value) -> Result<Value> {
    let packed = BASE64_STANDARD.decode(data.as_str().context("it is absent")?)?;
    Ok(serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..]))?)
}

/// The database, and one more resource, whose creation runs `command`.
fn with_resource(name: &str, command: &str) -> String {
    format!(
        r#"{DATABASE}
resource "terraform_data" "{name}" {{
  provisioner "local-exec" {{ command = "{command} && echo {name} >> ${{var.world}}/made" }}
}}
"#
    )
}

/// Encrypts the state with the first key, and reads it with the second too. An empty key means no encryption.
fn encryption(key: &str, fallback: Option<&str>) -> String {
    let method = |key: &str| match key {
        "" => (
            "method.unencrypted.plain".to_owned(),
            "method \"unencrypted\" \"plain\" {}\n".to_owned(),
        ),
        _ => (
            format!("method.aes_gcm.{key}"),
            format!(
                "key_provider \"pbkdf2\" \"{key}\" {{\npassphrase = \"a-long-passphrase-{key}\"\niterations = 200000\n}}\n\
                 method \"aes_gcm\" \"{key}\" {{ keys = key_provider.pbkdf2.{key} }}\n"
            ),
        ),
    };
    let ((first, blocks), (second, more)) = (method(key), fallback.map(method).unzip());
    let fallback =
        second.map(|method| format!("fallback {{ method = {method} }}\n")).unwrap_or_default();
    let more = more.unwrap_or_default();
    format!(
        "terraform {{\nencryption {{\n{blocks}{more}state {{\nmethod = {first}\n{fallback}}}\n}}\n}}\n"
    )
}
