//! Keeps the former owner of a release from uninstalling the release.

use serde_json::{Value, json};

use crate::base::Path;
use crate::object::{
    ControllerRequest, DesiredObject, Key, Kind, Live, ObjectRef, annotate_operations,
};

/// On a foreign release whose Helm release the operator has taken over. Names the successor release.
const SUPERSEDED_BY: &str = "core.platform-mesh.io/superseded-by";

/// On a release that has taken over what an Application installed. Names that Application.
const PREDECESSOR: &str = "core.platform-mesh.io/predecessor";

const HELM_OWNER: &str = "meta.helm.sh/release-name";

const ARGO_FINALIZERS: &str = ".argocd.argoproj.io";

/// An annotation's key and value.
type Annotation = (&'static str, &'static str);

const NO_FLUX_PRUNE: Annotation = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
const NO_FLUX_APPLY: Annotation = ("kustomize.toolkit.fluxcd.io/reconcile", "disabled");
const NO_ARGO_PRUNE: Annotation = ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
const NO_HELM_PRUNE: Annotation = ("helm.sh/resource-policy", "keep");
const NO_ARGO_SYNC: Annotation = ("argocd.argoproj.io/skip-reconcile", "true");

/// `desired`, with the annotations that keep the tool that applied `live` from deleting the release.
pub(crate) fn kept_from_former_owner(desired: DesiredObject, live: Option<&Live>) -> DesiredObject {
    let Some(live) = live else { return desired };
    let has = |(key, value): Annotation| live.annotation(key) == Some(value);
    let is_from_flux = live.label("kustomize.toolkit.fluxcd.io/name").is_some();
    let is_from_argo = live.annotation("argocd.argoproj.io/tracking-id").is_some()
        || ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"]
            .iter()
            .any(|key| live.label(key).is_some() && live.has_adopt_annotation());
    let needed = [
        (NO_FLUX_PRUNE, is_from_flux),
        // Until the release's file leaves git, the Kustomization would undo every write.
        (NO_FLUX_APPLY, is_from_flux && (live.has_adopt_annotation() || has(NO_FLUX_APPLY))),
        (NO_ARGO_PRUNE, is_from_argo),
        (NO_HELM_PRUNE, live.annotation(HELM_OWNER).is_some()),
    ];
    let needed = Vec::from_iter(needed.into_iter().filter_map(|(a, is_on)| is_on.then_some(a)));
    if needed.is_empty() {
        return desired;
    }
    desired.amended(format!("{needed:?}"), move |object| {
        for (key, value) in &needed {
            object["metadata"]["annotations"][key] = (*value).into();
        }
    })
}

/// Why adopting `live` would not be safe. An uninstall goes by the chart, and not by the live object.
pub(crate) fn objection(target: &ObjectRef, live: &Live) -> Option<String> {
    let ((key, value), parent) = (NO_HELM_PRUNE, live.annotation(HELM_OWNER)?);
    (live.annotation(key) != Some(value)).then(|| {
        format!(
            "{target} belongs to the Helm release {parent}, whose uninstall would delete it; first \
             give it the annotation {key}={value} in that release's chart"
        )
    })
}

/// The Application whose objects the `release` has taken over.
pub(crate) fn predecessor(release: &Live) -> Option<Key> {
    let (namespace, name) = release.annotation(PREDECESSOR)?.split_once('/')?;
    Some(Key::new(namespace, name))
}

/// `release`, with the annotation that [`predecessor`] reads.
pub(crate) fn succeeding(release: DesiredObject, application: Option<&Key>) -> DesiredObject {
    let Some(application) = application.map(Key::to_string) else { return release };
    release.amended(application.clone(), move |object| {
        object["metadata"]["annotations"][PREDECESSOR] = application.as_str().into();
    })
}

/// Undoes [`kept_from_former_owner`] and [`succeeding`].
pub(crate) fn remove_annotations(object: &mut Value) {
    Path::of(["metadata", "annotations", PREDECESSOR]).remove_from(object);
    for (key, value) in [NO_FLUX_PRUNE, NO_FLUX_APPLY, NO_ARGO_PRUNE, NO_HELM_PRUNE] {
        let path = Path::of(["metadata", "annotations", key]);
        if path.find(object).is_some_and(|found| found == value) {
            path.remove_from(object);
        }
    }
}

/// Whether another release has taken over what `release` installed. Nobody may then write `release`.
pub(crate) fn is_superseded(release: &Live) -> bool {
    release.annotation(SUPERSEDED_BY).is_some()
}

/// Stops a foreign release for good, so that its deletion uninstalls nothing. `None` if already stopped.
pub(crate) fn supersede(
    kind: Kind,
    release: &Live,
    successor: &ObjectRef,
) -> Option<ControllerRequest> {
    let is_suspended =
        || release.decode::<Value>().is_ok_and(|body| body["spec"]["suspend"] == true);
    if is_superseded(release) && (kind == Kind::APPLICATION || is_suspended()) {
        return None;
    }
    let mut operations =
        annotate_operations(release.has_annotations(), SUPERSEDED_BY, &successor.to_string());
    // A tool that applies the release from git must not start it again.
    let mut annotations = vec![NO_FLUX_APPLY];
    if kind == Kind::APPLICATION {
        annotations.push(NO_ARGO_SYNC);
        operations.push(without_argo_finalizers(release));
    } else {
        operations.push(json!({"op": "add", "path": "/spec/suspend", "value": true}));
    }
    for (key, value) in annotations {
        operations.extend(annotate_operations(true, key, value));
    }
    let field = Path::of(["metadata", "annotations", SUPERSEDED_BY]).to_string();
    Some(ControllerRequest { field, operations })
}

/// Lets a superseded Application go once it is deleted. An app of apps puts the finalizer back that
/// [`supersede`] has removed, and Argo CD no longer reconciles the Application.
pub(crate) fn finish_deletion(
    application: &Live,
    successor: &ObjectRef,
) -> Option<ControllerRequest> {
    let is_stuck = application.deleting
        && application.annotation(SUPERSEDED_BY) == Some(&successor.to_string())
        && application.finalizers().iter().any(|name| name.contains(ARGO_FINALIZERS));
    is_stuck.then(|| ControllerRequest {
        field: "metadata.finalizers".into(),
        operations: vec![without_argo_finalizers(application)],
    })
}

fn without_argo_finalizers(application: &Live) -> Value {
    let others = application.finalizers().iter().filter(|name| !name.contains(ARGO_FINALIZERS));
    json!({"op": "add", "path": "/metadata/finalizers", "value": Vec::from_iter(others)})
}
