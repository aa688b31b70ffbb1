//! A PlatformMesh that a test edits, and the check that every scenario ends with.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::{
    CONFIG_MAP, DELIVERED, EVENT, HELM_RELEASE, Kind, PLATFORM_MESH, SECRET,
};
use platform_mesh_e2e::{Controllers, Mark, Operator, Platform, annotations, eventually};
use serde_json::{Value, json};

pub const NAME: &str = "mesh";

/// Long enough for a pass that was going to write to have done so.
pub const MOMENT: Duration = Duration::from_millis(700);

/// Makes tests that wait for OCM's quiet time short.
pub const QUICK: [&str; 1] = ["--settle-time=300ms"];

/// An OCI chart with an image.
pub fn service(values: Value) -> Value {
    let image = json!({"annotations": {"artifact": "image", "repo": "oci"}});
    json!({"enabled": true, "imageResources": [image], "values": values})
}

pub fn profile(services: Value) -> Value {
    json!({"components": {"services": services}})
}

/// A profile of such services, each with the value `replicas: 1`.
pub fn services(names: &[&str]) -> Value {
    profile(names.iter().map(|name| (*name, service(json!({"replicas": 1})))).collect())
}

/// Sets Helm values of one service through `spec.values`.
pub fn values(service: &str, values: Value) -> Value {
    json!({"values": {service: {"values": values}}})
}

/// The revision that a Secret holds.
pub fn revision_in(secret: &Value) -> Result<Value> {
    let packed =
        secret["data"]["revision.json.zst"].as_str().context("the Secret has no revision")?;
    Ok(serde_json::from_slice(&zstd::decode_all(&BASE64_STANDARD.decode(packed)?[..])?)?)
}

/// A PlatformMesh in a namespace of its own.
pub struct Mesh<'a, C = Platform> {
    pub platform: &'a C,
    pub namespace: String,
    /// The last valid profile.
    pub profile: Value,
}

impl<'a, C: Controllers> Mesh<'a, C> {
    /// Makes the namespace and the profile, and not yet the PlatformMesh.
    pub async fn prepare(platform: &'a C, profile: Value) -> Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let namespace = format!("team-{}", NEXT.fetch_add(1, SeqCst));
        let metadata = json!({"name": namespace});
        platform
            .apply_object(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await?;
        let mut mesh = Self { platform, namespace, profile: Value::Null };
        mesh.set_profile(profile).await?;
        Ok(mesh)
    }

    pub async fn create(platform: &'a C, profile: Value, spec: Value) -> Result<Self> {
        let mesh = Self::prepare(platform, profile).await?;
        mesh.set_spec(spec).await?;
        Ok(mesh)
    }

    /// Creates it and waits until it is Ready.
    pub async fn install(platform: &'a C, profile: Value) -> Result<Self> {
        let mesh = Self::create(platform, profile, json!({})).await?;
        mesh.ready().await?;
        Ok(mesh)
    }

    pub fn object(&self, kind: Kind, name: &str, mut body: Value) -> Value {
        body["apiVersion"] = kind.api_version.into();
        body["kind"] = kind.kind.into();
        body["metadata"]["name"] = name.into();
        body["metadata"]["namespace"] = self.namespace.as_str().into();
        body
    }

    /// Replaces the spec exactly, nulls and empty maps too.
    pub async fn set_spec(&self, spec: Value) -> Result<Value> {
        if self.find(PLATFORM_MESH, NAME).await?.is_none() {
            return self
                .platform
                .apply_object(&self.object(PLATFORM_MESH, NAME, json!({"spec": spec})))
                .await;
        }
        let operations = json!([{"op": "add", "path": "/spec", "value": spec}]);
        self.platform.json_patch(PLATFORM_MESH, &self.namespace, NAME, operations).await
    }

    pub async fn patch_spec(&self, spec: Value) -> Result<Value> {
        self.patch(PLATFORM_MESH, NAME, json!({"spec": spec})).await
    }

    pub async fn set_profile(&mut self, profile: Value) -> Result<()> {
        self.write_profile(&profile.to_string()).await?;
        self.profile = profile;
        Ok(())
    }

    pub async fn edit_profile(&mut self, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let mut profile = self.profile.clone();
        edit(&mut profile["components"]["services"]);
        self.set_profile(profile).await
    }

    /// Writes any text, and leaves `profile` as it is.
    pub async fn write_profile(&self, text: &str) -> Result<()> {
        let body = json!({"data": {"profile.yaml": text}});
        let profile = self.object(CONFIG_MAP, "mesh-profile", body);
        self.platform.apply_object(&profile).await.map(drop)
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.platform.get(kind, &self.namespace, name).await
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        self.platform.find(kind, &self.namespace, name).await
    }

    /// A merge patch, as `kubectl edit` makes.
    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Value> {
        self.platform.as_manager("kubectl-edit").patch(kind, &self.namespace, name, patch).await
    }

    pub async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.platform.delete(kind, &self.namespace, name).await
    }

    pub async fn ready(&self) -> Result<Value> {
        self.platform.wait_ready(&self.namespace, NAME).await
    }

    pub async fn condition(&self, type_: &str, reason: &str, text: &str) -> Result<Value> {
        self.platform.wait_condition(&self.namespace, NAME, type_, reason, text).await
    }

    /// Waits until the field at `pointer` is `expected`, and returns the object.
    pub async fn until(
        &self,
        kind: Kind,
        name: &str,
        pointer: &str,
        expected: Option<Value>,
    ) -> Result<Value> {
        let what = format!("{pointer} of {} {name} is {expected:?}", kind.kind);
        eventually(&what, || async {
            let object = self.get(kind, name).await?;
            ensure!(
                object.pointer(pointer) == expected.as_ref(),
                "it is {:?}",
                object.pointer(pointer)
            );
            Ok(object)
        })
        .await
    }

    /// Waits until a release has a Helm value; `key` may go deeper with `/`.
    pub async fn value(
        &self,
        release: &str,
        key: &str,
        expected: impl Into<Value>,
    ) -> Result<Value> {
        self.until(HELM_RELEASE, release, &format!("/spec/values/{key}"), Some(expected.into()))
            .await
    }

    pub async fn gone(&self, kind: Kind, name: &str) -> Result<()> {
        eventually(&format!("{} {name} is gone", kind.kind), || async {
            ensure!(self.find(kind, name).await?.is_none(), "it exists");
            Ok(())
        })
        .await
    }

    /// Waits until the status gives a component this state, and returns its entry.
    pub async fn state(&self, name: &str, state: &str) -> Result<Value> {
        eventually(&format!("{name} is {state}"), || async {
            let mesh = self.get(PLATFORM_MESH, NAME).await?;
            let mut all = mesh["status"]["components"].as_array().into_iter().flatten();
            let found = all.find(|c| c["name"] == name && c["state"] == state).cloned();
            found.with_context(|| format!("the components are {}", mesh["status"]["components"]))
        })
        .await
    }

    /// Waits for a plan whose condition has `text`, and returns `status.plan`.
    pub async fn plan(&self, text: &str) -> Result<Value> {
        Ok(self.condition("PlanSubroutine", "AwaitingApproval", text).await?["status"]["plan"]
            .take())
    }

    pub async fn approve(&self, plan: &Value) -> Result<Value> {
        self.patch_spec(json!({"approval": {"approvePlan": plan["id"]}})).await
    }

    /// The numbers of the revision Secrets.
    pub async fn revisions(&self) -> Result<Vec<u32>> {
        let number = |secret: Value| {
            secret["metadata"]["name"].as_str()?.strip_prefix("mesh-revision-")?.parse().ok()
        };
        let mut numbers: Vec<u32> = self
            .platform
            .list(SECRET, &self.namespace)
            .await?
            .into_iter()
            .filter_map(number)
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The messages of the events with that reason.
    pub async fn events(&self, reason: &str) -> Result<Vec<String>> {
        let events = self.platform.list(EVENT, &self.namespace).await?;
        let matching = events.iter().filter(|event| event["reason"] == reason);
        Ok(matching.filter_map(|event| event["message"].as_str().map(str::to_owned)).collect())
    }

    /// The operator's writes to Resources, sources and releases here, as `verb resource name`.
    pub async fn writes_since(&self, mark: Mark) -> Result<Vec<String>> {
        let mut writes = self.platform.plane().audit.writes_since(mark).await?;
        writes.retain(|w| {
            w.namespace == self.namespace && DELIVERED.iter().any(|kind| kind.plural == w.resource)
        });
        Ok(writes.iter().map(|w| format!("{} {} {}", w.verb, w.resource, w.name)).collect())
    }

    /// The delivered objects and the revisions exactly as stored, versions included.
    pub async fn stored(&self) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in DELIVERED.into_iter().chain([SECRET]) {
            objects.extend(self.platform.list(kind, &self.namespace).await?);
        }
        Ok(objects)
    }

    /// The objects of a kind as a backup has them. A list of Secrets or ConfigMaps lacks their kind.
    pub async fn backup(&self, kind: Kind) -> Result<Vec<Value>> {
        let mut objects = self.platform.list(kind, &self.namespace).await?;
        for object in &mut objects {
            (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.kind.into());
        }
        Ok(objects)
    }

    /// Makes another namespace for this PlatformMesh, and returns its name.
    pub async fn second_namespace(&self) -> Result<String> {
        let name = format!("{}-other", self.namespace);
        self.platform
            .apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}"))
            .await?;
        Ok(name)
    }

    /// The delivered objects, in a form that is the same in any namespace.
    pub async fn portable(&self) -> Result<Vec<Value>> {
        let declared = |o: &Value| {
            let metadata = &o["metadata"];
            let mut parts =
                json!([o["kind"], metadata["name"], metadata["labels"], annotations(o), o["spec"]]);
            // It tells where a release was first installed, which no input says.
            if let Some(spec) = parts[4].as_object_mut() {
                spec.remove("storageNamespace");
            }
            // `retry` leaves these behind, as `flux reconcile` does.
            if let Some(annotations) = parts[3].as_object_mut() {
                annotations.remove("reconcile.fluxcd.io/requestedAt");
                annotations.remove("reconcile.fluxcd.io/resetAt");
                if annotations.is_empty() {
                    parts[3] = Value::Null;
                }
            }
            let text = parts.to_string().replace(&format!("\"{}\"", self.namespace), "\"here\"");
            serde_json::from_str(&text.replace(&format!("{}-other", self.namespace), "there"))
        };
        let objects = self.stored().await?;
        Ok(objects
            .iter()
            .filter(|o| o["spec"].is_object())
            .map(declared)
            .collect::<Result<_, _>>()?)
    }

    /// Waits until it is Ready with exactly these objects.
    pub async fn becomes(&self, expected: &[Value]) -> Result<()> {
        eventually("it has the expected objects", || async {
            let found = self.portable().await?;
            let odd = |a: &[Value], b: &[Value]| {
                a.iter().filter(|o| !b.contains(o)).cloned().collect::<Value>()
            };
            ensure!(
                found == expected,
                "it has {}\nand lacks {}",
                odd(&found, expected),
                odd(expected, &found)
            );
            Ok(())
        })
        .await?;
        self.ready().await.map(drop)
    }

    /// What a fresh install of the last valid input gives.
    pub async fn fresh_install(&self) -> Result<Vec<Value>> {
        let values = self.get(PLATFORM_MESH, NAME).await?["spec"]["values"].take();
        self.fresh_install_of(values).await
    }

    /// What a fresh install of the last valid profile gives with this `spec.values`.
    pub async fn fresh_install_of(&self, values: Value) -> Result<Vec<Value>> {
        let spec = if values.is_null() { json!({}) } else { json!({"values": values}) };
        let mut fresh = Self::prepare(self.platform, Value::Null).await?;
        let profile = self
            .profile
            .to_string()
            .replace(&format!("{}-other", self.namespace), &format!("{}-other", fresh.namespace));
        fresh.set_profile(serde_json::from_str(&profile)?).await?;
        fresh.set_spec(spec).await?;
        fresh.ready().await?;
        let objects = fresh.portable().await?;
        fresh.delete(PLATFORM_MESH, NAME).await?;
        Ok(objects)
    }

    /// The cluster equals a fresh install, and a further pass and a restart write nothing.
    pub async fn assert_converged(&self, operator: &mut Operator) -> Result<()> {
        self.becomes(&self.fresh_install().await?).await?;
        assert_quiet(self.platform, operator).await
    }
}

/// A further pass over every PlatformMesh writes nothing, and neither does a restart.
pub async fn assert_quiet(platform: &impl Controllers, operator: &mut Operator) -> Result<()> {
    static POKES: AtomicUsize = AtomicUsize::new(0);
    let (mark, meshes) = (platform.plane().audit.mark(), platform.list(PLATFORM_MESH, "").await?);
    let before = passes(operator).await?;
    for mesh in &meshes {
        let [namespace, name] =
            ["namespace", "name"].map(|key| mesh["metadata"][key].as_str().unwrap_or_default());
        let poke =
            json!({"metadata": {"annotations": {"poke": POKES.fetch_add(1, SeqCst).to_string()}}});
        platform.patch(PLATFORM_MESH, namespace, name, poke).await?;
    }
    wait_passes(operator, before + meshes.len() as f64).await?;
    restart(operator, meshes.len()).await?;
    tokio::time::sleep(MOMENT).await;
    let statuses = |all: &[Value]| Value::from_iter(all.iter().map(|mesh| mesh["status"].clone()));
    let (before, after) = (statuses(&meshes), statuses(&platform.list(PLATFORM_MESH, "").await?));
    platform.plane().audit.assert_silent_since(mark).await.with_context(|| {
        let (lost, gained) = (json_patch::diff(&after, &before), json_patch::diff(&before, &after));
        format!("the statuses had {lost}, and now have {gained}")
    })
}

/// Restarts the operator, and waits until it has made that many passes.
pub async fn restart(operator: &mut Operator, passes: usize) -> Result<()> {
    operator.restart().await?;
    wait_passes(operator, passes as f64).await
}

pub async fn passes(operator: &Operator) -> Result<f64> {
    let labels = [("controller", "PlatformMeshReconciler")];
    Ok(operator
        .metrics()
        .await?
        .sum("platform_mesh_operator_reconcile_total", &labels)
        .unwrap_or_default())
}

pub async fn wait_passes(operator: &Operator, count: f64) -> Result<()> {
    eventually(&format!("{count} passes have run"), || async {
        ensure!(passes(operator).await? >= count, "fewer have");
        Ok(())
    })
    .await
}
