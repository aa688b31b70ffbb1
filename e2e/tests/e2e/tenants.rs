//! A tenant has rights in one namespace, and tries to reach another through the operator.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{
    Artifact, Cluster, Content, Controllers, Credentials, Operator, Platform, RealPlatform, Source,
    eventually, in_own_network, parse_yaml, repository,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::command_line::CommandLine;
use crate::scene::*;
use crate::shared_cluster::bind;

const PASSWORD: &str = "the-platforms-password";

type Forgery<'a> = &'a dyn Fn(&mut Value);

fn artifacts() -> [Artifact; 3] {
    let grab =
        Artifact::new(&["grab", "chart"], "chart", "grab", "1.0.0", Content::ClusterRoleBinding);
    [Artifact::chart("api", Source::Oci, "1.0.0"), Artifact::image("api", "1.0.0"), grab]
}

/// A trusted platform, and a tenant's beside it. Both have the service `api`.
struct Neighbours<'a, C: Controllers> {
    platform: Mesh<'a, C>,
    own: Mesh<'a, C>,
    /// With the tenant's rights, which are all those in its namespace.
    tenant: Cluster,
    operator: Operator,
    flags: [String; 2],
}

impl<'a, C: Controllers> Neighbours<'a, C> {
    async fn install(controllers: &'a C) -> Result<Self> {
        let with = |greeting| profile(json!({"api": service(json!({"greeting": greeting}))}));
        let platform = Mesh::prepare(controllers, with(PASSWORD)).await?;
        let own = Mesh::prepare(controllers, with("hello")).await?;
        controllers.create(&own.object(SERVICE_ACCOUNT, "deployer", json!({}))).await?;
        for subject in ["User/tenant", "ServiceAccount/deployer"] {
            bind(controllers, &own.namespace, subject, "ClusterRole/cluster-admin").await?;
        }
        let flags = [
            format!("--trusted-namespaces={}", platform.namespace),
            "--tenant-service-account=deployer".into(),
        ];
        // kcp's subroutines are on, and there is no kcp. A tenant needs none.
        let more = ["--allow-cross-namespace-resources", "--subroutines-kcp-setup-enabled=true"];
        let operator =
            controllers.plane().operator().args(&flags).args(more).args(QUICK).start().await?;
        for mesh in [&platform, &own] {
            controllers.publish(&mesh.namespace, "0.1.0", &artifacts()).await?;
            mesh.set_spec(json!({})).await?;
            mesh.state("api", "Ready").await?;
        }
        own.ready().await?;
        let tenant = controllers.plane().connect(Credentials::User("tenant")).await?;
        Ok(Self { platform, own, tenant, operator, flags })
    }

    async fn set_spec(&self, spec: Value) -> Result<Value> {
        let operations = json!([{"op": "add", "path": "/spec", "value": spec}]);
        self.tenant.json_patch(PLATFORM_MESH, &self.own.namespace, NAME, operations).await
    }

    async fn create(&self, kind: Kind, name: &str, body: Value) -> Result<Value> {
        self.tenant.create(&self.own.object(kind, name, body)).await
    }

    async fn is_refused(&self, reason: &str, text: &str) -> Result<()> {
        eventually(&format!("an event says {text:?}"), || async {
            let events = self.own.events(reason).await?;
            ensure!(events.iter().any(|it| it.contains(text)), "there are {events:?}");
            Ok(())
        })
        .await
    }

    /// Adds a copy of the newest revision, changed by `edit` and with the right checksum.
    async fn forge_revision(&self, edit: impl FnOnce(&mut Value)) -> Result<u32> {
        let newest = *self.own.revisions().await?.last().context("it has none")?;
        let secret = self.own.get(SECRET, &format!("mesh-revision-{newest}")).await?;
        let mut revision = revision_in(&secret)?;
        revision["number"] = (newest + 1).into();
        edit(&mut revision);
        let packed = zstd::encode_all(revision.to_string().as_bytes(), 1)?;
        let body = json!({
            "type": secret["type"], "data": {"revision.json.zst": BASE64_STANDARD.encode(&packed)},
            "stringData": {"format": "3", "sha256": format!("{:x}", Sha256::digest(&packed))},
        });
        self.create(SECRET, &format!("mesh-revision-{}", newest + 1), body).await?;
        Ok(newest + 1)
    }

    async fn tries_its_input(&self) -> Result<()> {
        let other = &self.platform.namespace;
        let wait = |kind, group| {
            let entry = json!({"group": group, "version": "v1", "kind": kind, "conditionType": "A", "conditionStatus": "True"});
            json!({"wait": {"resourceTypes": [entry]}})
        };
        let entry = |entry| json!({"values": {"api": entry}});
        let release = |spec| entry(json!({"overlay": {"HelmRelease": {"spec": spec}}}));
        let connection =
            json!({"path": "root", "secret": "admin", "namespace": other, "adminAuth": true});
        for (spec, key) in [
            (
                json!({"profileConfigMap": {"name": "mesh-profile", "namespace": other}}),
                "spec.profileConfigMap.namespace",
            ),
            (wait("Secret", ""), "spec.wait.resourceTypes[0]"),
            (wait("Deployment", "apps"), "spec.wait.resourceTypes[0].namespace"),
            (json!({"kcp": {"extraProviderConnections": [connection]}}), "spec.kcp"),
            (
                json!({"infraValues": {"deploymentNamespace": other}, "deletionPolicy": "Delete"}),
                "deploymentNamespace",
            ),
            (entry(json!({"targetNamespace": other})), "spec.values.api.targetNamespace"),
            (release(json!({"serviceAccountName": ""})), "spec.serviceAccountName"),
        ] {
            self.set_spec(spec).await?;
            self.own.condition("Ready", "InvalidInput", key).await?;
        }
        let (cli, namespace) = (
            CommandLine::on(self.own.platform, Credentials::User("tenant")).await?,
            &self.own.namespace,
        );
        let plan = cli.run(&format!("plan -n {namespace} {}", self.flags.join(" "))).await?;
        assert!(
            plan.code == 1 && plan.stderr.contains("spec.serviceAccountName: a tenant"),
            "{plan:#?}"
        );
        self.set_spec(json!({})).await?;
        self.own.ready().await.map(drop)
    }

    async fn tries_resources_and_a_provider(&self) -> Result<()> {
        // An admin has put a release with Flux's own rights into the tenant's namespace.
        let spec = json!({"interval": "5m", "suspend": true, "chartRef": {"kind": "OCIRepository", "name": "api"}});
        self.own
            .platform
            .create(&self.own.object(HELM_RELEASE, "agent", json!({"spec": spec})))
            .await?;
        let spec = self.own.get(RESOURCE, "api-image").await?["spec"].take();
        let theirs = format!("{}/api", self.platform.namespace);
        for (name, release, reason, text) in [
            ("afar", &*theirs, "Refused", "a tenant may name only its own namespace"),
            ("near", "agent", "InvalidInput", "must run as the ServiceAccount deployer"),
        ] {
            let annotations =
                json!({"artifact": "image", "repo": "oci", "for": release, "path": "greeting"});
            self.create(
                RESOURCE,
                name,
                json!({"metadata": {"annotations": annotations}, "spec": spec}),
            )
            .await?;
            self.is_refused(reason, text).await?;
        }
        assert!(self.own.get(HELM_RELEASE, "agent").await?["spec"]["values"].is_null());

        self.create(
            MANAGED_PROVIDER,
            "shop",
            parse_yaml(include_str!("managed-provider.yaml"))?.remove(0),
        )
        .await?;
        eventually("the ManagedProvider is refused", || async {
            let provider = self.own.get(MANAGED_PROVIDER, "shop").await?;
            ensure!(
                provider["status"].to_string().contains("a tenant may have no ManagedProvider")
            );
            Ok(())
        })
        .await
    }

    async fn tries_revisions(&self) -> Result<()> {
        let [own, theirs] = [&self.own, &self.platform].map(|it| format!("{}/api", it.namespace));
        let victim = self.platform.get(HELM_RELEASE, "api").await?;
        let forgeries: [(Forgery<'_>, &str); 3] = [
            (
                &|it| {
                    it["content"]["components"][&own]["release"]["spec"]["serviceAccountName"] =
                        "".into()
                },
                "spec.serviceAccountName",
            ),
            (
                &|it| {
                    let text = it["content"]["components"][&own]
                        .to_string()
                        .replace(&self.own.namespace, &self.platform.namespace);
                    it["content"]["components"][&theirs] =
                        serde_json::from_str(&text).unwrap_or_default();
                },
                &theirs,
            ),
            (
                &|it| {
                    let object = json!({"kind": format!("{}/HelmRelease", HELM_RELEASE.api_version), "key": theirs});
                    it["retired"] = json!([{"object": object, "component": theirs, "uid": victim["metadata"]["uid"]}]);
                    it["content"]["components"][&own]["release"]["spec"]["interval"] = "7m".into();
                },
                &theirs,
            ),
        ];
        for (forge, key) in forgeries {
            self.set_spec(json!({"approval": {"mode": "Manual"}})).await?;
            self.own.ready().await?;
            let refusal =
                format!("revision {} is not delivered", self.forge_revision(forge).await?);
            let mesh =
                self.own.condition("HelmReleaseSubroutine", "InvalidInput", &refusal).await?;
            assert!(mesh["status"]["conditions"].to_string().contains(key));
            // The input takes its place, and deletes nothing that it has named elsewhere.
            self.set_spec(json!({"approval": {"autoPrune": true}})).await?;
            self.own.ready().await?;
        }
        Ok(())
    }
}

async fn a_tenant_reaches_nothing_outside_its_namespace<C: Controllers>(
    controllers: &C,
) -> Result<()> {
    let it = Neighbours::install(controllers).await?;
    let (own, audit) = (&it.own, &controllers.plane().audit);
    assert_eq!(own.get(HELM_RELEASE, "api").await?["spec"]["serviceAccountName"], "deployer");
    assert_eq!(
        controllers.installed(&own.namespace, "api").await?.context("it is not")?.greeting,
        "hello"
    );
    let (mark, release) = (audit.mark(), it.platform.get(HELM_RELEASE, "api").await?);

    it.tries_its_input().await?;
    it.tries_resources_and_a_provider().await?;
    it.tries_revisions().await?;
    if C::ARE_REAL {
        it.set_spec(json!({"values": {"grab": {"enabled": true}}})).await?;
        let message = own.state("grab", "Failed").await?["message"].to_string();
        assert!(
            message.contains("forbidden") && message.contains("clusterrolebindings"),
            "{message}"
        );
        assert_eq!(controllers.find(CLUSTER_ROLE_BINDING, "", "grab").await?, None);
    }
    let seen = json!([
        own.stored().await?,
        own.get(PLATFORM_MESH, NAME).await?,
        controllers.list(EVENT, &own.namespace).await?
    ]);
    assert!(!seen.to_string().contains(PASSWORD) && !it.operator.log().contains(PASSWORD));

    it.set_spec(json!({"deletionPolicy": "Delete"})).await?;
    own.until(
        PLATFORM_MESH,
        NAME,
        "/metadata/finalizers/0",
        Some(platform_mesh_api::FINALIZER.into()),
    )
    .await?;
    it.tenant.delete(PLATFORM_MESH, &own.namespace, NAME).await?;
    own.gone(PLATFORM_MESH, NAME).await?;
    let mut requests = audit.requests_since(mark).await?;
    requests.retain(|it| {
        it.user == "operator"
            && it.namespace != own.namespace
            && (it.is_write() || it.verb == "get")
    });
    assert_eq!(requests, []);
    assert_eq!(it.platform.get(HELM_RELEASE, "api").await?["spec"], release["spec"]);
    Ok(())
}

#[tokio::test]
async fn on_the_flux_stand_in() -> Result<()> {
    a_tenant_reaches_nothing_outside_its_namespace(&Platform::start().await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux() -> Result<()> {
    a_tenant_reaches_nothing_outside_its_namespace(&RealPlatform::with_flux().await?).await
}

/// With the AppProject of `docs/security.md`.
#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_argocd_a_tenant_is_held_by_its_project() -> Result<()> {
    in_own_network(async || {
        let controllers = RealPlatform::with_argocd("team-*").await?;
        let mut profile = profile(json!({"api": service(json!({"greeting": "hello"}))}));
        profile["components"]["deploymentTechnology"] = "argocd".into();
        let mesh = Mesh::prepare(&controllers, profile).await?;
        let page = std::fs::read_to_string(repository().join("docs/security.md"))?;
        let project =
            page.split("```").find(|it| it.contains("kind: AppProject")).context("none")?;
        controllers
            .apply(&project.trim_start_matches("yaml").replace("team-a", &mesh.namespace))
            .await?;
        let operator = controllers.plane.operator().args(["--trusted-namespaces="]).args(QUICK);
        let _operator = operator.start().await?;
        controllers.publish(&mesh.namespace, "0.1.0", &artifacts()).await?;
        mesh.set_spec(json!({})).await?;
        mesh.ready().await?;
        assert!(controllers.installed(&mesh.namespace, "api").await?.is_some());

        mesh.patch_spec(json!({"values": {"grab": {"enabled": true}}})).await?;
        let message = mesh.state("grab", "Failed").await?["message"].to_string();
        assert!(message.contains("ClusterRoleBinding"), "{message}");
        assert_eq!(controllers.find(CLUSTER_ROLE_BINDING, "", "grab").await?, None);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_platform_whose_namespace_loses_trust_is_left_running_until_it_complies() -> Result<()> {
    let platform = Platform::start().await?;
    let operator = platform.operator().start().await?;
    let mesh =
        Mesh::create(&platform, services(&["api"]), json!({"rollout": {"strategy": "Ordered"}}))
            .await?;
    mesh.ready().await?;
    mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    drop(operator);
    let mark = platform.audit.mark();
    let mut operator = platform.operator().args(["--trusted-namespaces=system"]).start().await?;
    let plan = mesh.plan("1 to change").await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    mesh.approve(&plan).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/serviceAccountName", Some("default".into())).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_release_with_fluxs_rights_is_neither_fed_nor_deleted_for_a_tenant() -> Result<()> {
    let platform = Platform::start().await?;
    let it = Neighbours::install(&platform).await?;
    let (own, key) = (&it.own, format!("{}/api", it.own.namespace));
    it.set_spec(json!({"approval": {"mode": "Manual"}})).await?;
    own.ready().await?;
    it.forge_revision(|it| it["content"]["components"][&key]["release"] = Value::Null).await?;
    own.plan("1 to add").await?;
    own.patch(HELM_RELEASE, "api", json!({"spec": {"serviceAccountName": null}})).await?;

    let (mark, url) = (platform.audit.mark(), json!("oci://tenant.example.com/api"));
    it.forge_revision(|it| it["content"]["components"][&key]["source"]["spec"]["url"] = url)
        .await?;
    own.condition("OciChartSubroutine", "InvalidInput", "is the source of HelmRelease").await?;

    let uid = own.get(HELM_RELEASE, "api").await?["metadata"]["uid"].take();
    let retired = json!([{"object": {"kind": format!("{}/HelmRelease", HELM_RELEASE.api_version), "key": key}, "component": key, "uid": uid}]);
    it.forge_revision(|it| it["retired"] = retired).await?;
    own.condition("PruneSubroutine", "InvalidInput", "only an admin may delete HelmRelease")
        .await?;
    assert_eq!(own.writes_since(mark).await?, [""; 0]);
    Ok(())
}
