//! Code that was written against version 0.1 still compiles. This names each of its public
//! paths, with the signatures, fields and variants that they had.

use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_mesh_api::{PlatformMesh, PlatformMeshSpec, PlatformMeshStatus};
use platform_mesh_subroutines::chain::{
    Context, Controller, Reconciler, Report, count_reconcile, register_metrics,
};
use platform_mesh_subroutines::cluster::{Cluster, Failure, Fence, Reader, Scope, Signal, connect};
use platform_mesh_subroutines::object::{
    Key, Kind, Live, Object, ObjectRef, Observed, ObservedCondition, Readiness,
};
use platform_mesh_subroutines::ocm::{Resolution, ResourceSummary};
use platform_mesh_subroutines::path::{Path, Step};
use platform_mesh_subroutines::profile::{
    Blueprint, Input, Invalid, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, Origin, PROFILE_KEY,
    Problem, Suppliers,
};
use platform_mesh_subroutines::render::{
    Rendered, Resolutions, Setting, Supplier, explain, render,
};
use platform_mesh_subroutines::revision::{
    Cause, Change, Component, Content, Counts, Decision, History, Hold, Next, Plan,
    PlatformSettings, Revision, Unreadable, Waiting, decide,
};
use platform_mesh_subroutines::settings::{KcpSettings, SecretKeyRef, Settings, Switches};
use platform_mesh_subroutines::steering::Steering;
use platform_mesh_subroutines::{WRITE_CONCURRENCY, yaml};
use serde_json::{Value, json};

#[test]
fn an_input_becomes_a_plan_through_the_released_paths() {
    let (mesh, settings) =
        (PlatformMesh::new("mesh", PlatformMeshSpec::default()), Settings::default());
    let profile = "components: {ocm: {repo: {name: r}, component: {name: c}}, services: {a: {enabled: true}}}";
    let input = Input {
        namespace: "home",
        spec: &mesh.spec,
        profile,
        ocm_configuration: "",
        settings: &settings,
    };
    let blueprint = Blueprint::new(input).map_err(|Invalid(problems)| problems).unwrap();
    let resolve = |resource: &Object| {
        let mut value = resource.value();
        value["status"] =
            json!({"resource": {"version": "1.0.0", "access": {"imageReference": "host/a:1.0.0"}}});
        Arc::new(Live::from_value(&value).unwrap())
    };
    let resolutions =
        Resolutions::new(&blueprint, &Vec::from_iter(blueprint.resources().map(resolve)));
    let rendered: Rendered = render(&blueprint, &resolutions, None);
    let plan = Plan::new(None, &rendered.content);

    assert_eq!(plan.counts(), Counts { add: 2, change: 0, remove: 0 });
    assert!(!plan.is_empty() && rendered.held.is_empty() && blueprint.warnings().is_empty());
    assert!(matches!(decide(&mesh, None, &rendered), Decision::Record(_)));
    assert_eq!(resolutions.unresolved().count(), 0);
    let (key, path): (&Key, &Path) = blueprint.origins().next().unwrap();
    assert_eq!(Suppliers::new(input).locate(path, String::new()).origin, Origin::Profile);
    let _: Vec<Setting> = explain(input, &blueprint, &resolutions, key);
    let release = rendered.content.object(&ObjectRef::new(Kind::HELM_RELEASE, "home", "a"));
    assert_eq!(release.map(Object::target).map(|it| &it.key), Some(key));
    assert_eq!(
        rendered.content.objects().count(),
        rendered.content.components[key].objects().count()
    );
}

#[test]
fn a_live_object_has_its_released_status_methods() {
    let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 1});
    let status = json!({"observedGeneration": 1, "conditions": [ready]});
    let live = Live::from_value(&json!({"metadata": {"generation": 1}, "status": status})).unwrap();
    assert_eq!(*live.readiness(Kind::HELM_RELEASE), Readiness::Ready);
    assert_eq!(live.observed().condition("Ready").unwrap().status, "True");
    assert_eq!(Kind::DELIVERED.iter().filter(|kind| kind.is_release()).count(), 3);
}

#[expect(dead_code, reason = "it only has to compile")]
async fn controllers(config: kube::Config, live: &Live, target: &ObjectRef) -> Result<(), Failure> {
    let client = connect(config).map_err(Failure::from)?;
    let cluster = Arc::new(Cluster::new("name", tokio::sync::watch::channel(client).1));
    let context =
        Context::new(cluster.clone(), cluster.clone(), Settings::default(), Fence::open());
    let Context { runtime: _, infra: _, settings: _, steering, .. } = &context;
    steering.edited();
    steering.noticed();
    steering.wake_at(Instant::now());
    steering.wait(Duration::ZERO).await;
    let _: bool = context.handles(live);

    let reader = Reader::new(Arc::new(Signal::default()));
    let _: Option<Arc<Live>> = reader.get(&cluster, target).await?;
    let all: Arc<[Arc<Live>]> = reader.list(&cluster, Scope::all(target.kind), None).await?.into();
    reader.end_pass();

    let context = Arc::new(context);
    let mut reconciler =
        Reconciler::new(context.clone(), target.key.clone(), reader.signal().clone());
    let Report { status, contested: _, tokens: _, wrote: _, failed } =
        reconciler.reconcile(live, all.clone()).await;
    let _: (PlatformMeshStatus, bool) = (status, Steering::new(context).reconcile(all).await);
    register_metrics(Switches::default());
    count_reconcile(Controller::PlatformMesh, failed, Duration::ZERO);
    Ok(())
}

#[expect(dead_code, clippy::type_complexity, reason = "it only has to compile")]
fn signatures() {
    let _: (usize, [&str; 3]) =
        (WRITE_CONCURRENCY, [PROFILE_KEY, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY]);
    let _: (fn() -> Fence, fn(&Fence, Instant), fn(&Fence), fn(&Fence) -> bool) =
        (Fence::closed, Fence::open_until, Fence::close, Fence::is_open);
    let _: (fn(&str, &str) -> Key, [fn(&Key) -> &str; 2]) = (Key::new, [Key::namespace, Key::name]);
    let _: (fn(&str, &str) -> Option<Kind>, [fn(Kind) -> &'static str; 2]) =
        (Kind::known, [Kind::name, Kind::api_version]);
    let _: fn(Kind) -> kube::core::ApiResource = Kind::api_resource;
    let _: fn(Box<serde_json::value::RawValue>) -> serde_json::Result<Live> = Live::parse;
    let _: fn(&Live) -> Result<Value, String> = Live::decode;
    let _: [for<'a> fn(&'a Live, &str) -> Option<&'a str>; 2] = [Live::label, Live::annotation];
    let _: fn(&Live, &Live) -> bool = Live::asks_the_same_as;
    let _: fn(&Live) -> Option<ResourceSummary> = Live::resource_summary;
    let _: fn([&'static str; 1]) -> Path = Path::of;
    let _: for<'a> fn(&Path, &'a Value) -> Option<&'a Value> = Path::find;
    let _: fn(&Path, &[Step]) -> Path = Path::join;
    let _: fn(&PlatformMeshSpec) -> PlatformSettings = PlatformSettings::of;
    let _: fn(&Key, Vec<Arc<Live>>) -> History = History::new;
    let _: fn(&History) -> Option<i64> = |it| it.numbers().next_back().or(it.newest());
    let _: fn(&History, i64) -> Option<Result<Revision, Unreadable>> = History::open;
    let _: fn(&str) -> Result<Value, yaml::Error> = yaml::parse;
    let _: fn(&str) -> Result<Vec<Value>, yaml::Error> = yaml::documents;
    let _: fn(&str, usize, &Path) -> Option<usize> = yaml::line_of;
    let _: fn(&Value) -> String = yaml::to_string;
    let _ = [
        Kind::PLATFORM_MESH,
        Kind::RESOURCE,
        Kind::HELM_REPOSITORY,
        Kind::GIT_REPOSITORY,
        Kind::OCI_REPOSITORY,
        Kind::HELM_RELEASE,
        Kind::KUSTOMIZATION,
        Kind::APPLICATION,
        Kind::APP_PROJECT,
        Kind::CONFIG_MAP,
        Kind::SECRET,
        Kind::EVENT,
        Kind::CRD,
        Kind::POD,
        Kind::NAMESPACE,
        Kind::SERVICE_ACCOUNT,
        Kind::TOKEN_REQUEST,
        Kind::CLUSTER_ROLE,
        Kind::CLUSTER_ROLE_BINDING,
        Kind::ISSUER,
        Kind::CERTIFICATE,
        Kind::ROOT_SHARD,
        Kind::FRONT_PROXY,
        Kind::WORKSPACE,
        Kind::WORKSPACE_TYPE,
        Kind::WORKSPACE_AUTHENTICATION,
        Kind::API_EXPORT,
        Kind::ENDPOINT_SLICE,
    ];
}

/// Each pattern must fit its type. Without `..` it also rules out a new field or variant.
macro_rules! shapes {
    ($($type_:ty: $pattern:pat,)*) => {
        #[expect(dead_code, unused_variables, reason = "it only has to compile")]
        fn shapes() {
            $(let _ = |value: $type_| match value {
                $pattern => {}
            };)*
        }
    };
}

shapes! {
    Controller: Controller::PlatformMesh | Controller::Resource,
    Live: Live { key, uid, generation, deleting, .. },
    ObjectRef: ObjectRef { kind, key },
    Observed: Observed { observed_generation, .. },
    ObservedCondition: ObservedCondition { type_, status, reason, message, observed_generation },
    Readiness: Readiness::Ready | Readiness::Suspended | Readiness::Progressing(_) | Readiness::Failed(_),
    Resolution: Resolution::Resolved { version: _ } | Resolution::Failed(_) | Resolution::Pending,
    ResourceSummary: ResourceSummary { release_namespace, release_name, resolution },
    Path: Path(steps),
    Step: Step::Key(_) | Step::Index(_),
    Origin: Origin::OcmConfiguration | Origin::Profile | Origin::PlatformMesh,
    Problem: Problem { origin, path, line, message },
    Rendered: Rendered { content, held },
    Setting: Setting { path, value, supplier },
    Supplier: Supplier::Layer { name: _, at: _ } | Supplier::Resource(_),
    Cause: Cause::Change | Cause::Approval { plan: _ } | Cause::Rollback { to: _ } | Cause::Rebuild | Cause::Takeover,
    Change: Change { target, before, after },
    Component: Component { version, source, release, suspended, depends_on, resources, inherited, .. },
    Content: Content { components, project, settings },
    Decision: Decision::Keep | Decision::Record(_) | Decision::Wait(_),
    Hold: Hold::MassRemoval | Hold::Takeover | Hold::Manual | Hold::Removal,
    Next: Next { content, cause, counts, .. },
    Plan: Plan { id, changes, settings },
    PlatformSettings: PlatformSettings { exposure, kcp, feature_toggles, wait },
    Revision: Revision { number, created, cause, counts, content, .. },
    Unreadable: Unreadable::NewerFormat(_) | Unreadable::Damaged(_),
    Waiting: Waiting { plan, hold },
    SecretKeyRef: SecretKeyRef { name, key },
    Switches: Switches { deployment, kcp_setup, provider_secret, feature_toggles, wait },
    Settings: Settings {
        enabled, settle_time, allow_cross_namespace_resources, debug_label_value,
        remote_runtime_secret, gateway_service_cluster_ip, kcp,
    },
    KcpSettings: KcpSettings {
        workspace_dir, url, namespace, root_shard_name, front_proxy_name, front_proxy_port,
        cluster_admin_secret_name, webhook_secret_name, webhook_ca_secret_name, domain_ca,
        idp_registration_allowed, idp_redirect_uris, idp_post_logout_redirect_uris, istio, is_local,
    },
    yaml::Error: yaml::Error { line, message },
}
