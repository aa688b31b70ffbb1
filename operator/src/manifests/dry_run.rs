//! Asking the API server whether it would take each changed object. A dry run stores nothing.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use itertools::Itertools;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::Status;
use platform_mesh_subroutines::base::{clipped, merge_patch};
use platform_mesh_subroutines::model::revision::{ReleaseChange, Succession};
use platform_mesh_subroutines::object::Kind;
use platform_mesh_subroutines::object::redact::without_secret_looking_parts;

use super::server::{WorkloadServer, in_time};
use crate::view::manifests::{ComponentChange, ObjectChange, ServerVerdict};

const REQUESTS_AT_ONCE: usize = 16;
const MAX_MESSAGE: usize = 300;
/// The words with which the server refuses the user, and not the object.
const LACK_OF_RIGHTS: [&str; 3] = [" in API group ", "attempting to grant", "escalate"];

/// What the plan brings, and the server therefore does not know yet.
#[derive(Default)]
struct Arrivals {
    namespaces: BTreeSet<String>,
    /// The groups and kinds whose CRDs are new or change.
    kinds: BTreeSet<(String, String)>,
}

/// Gives each changed object its verdict, and each component a caveat for the objects that have none.
pub(super) async fn ask_about(
    mut all: Vec<(&WorkloadServer, &ReleaseChange, &mut ComponentChange)>,
) {
    let mut arrivals = Arrivals::default();
    for (_, release, change) in &all {
        arrivals.note(release, change);
    }
    let mut questions = Vec::new();
    for (index, (server, release, change)) in all.iter_mut().enumerate() {
        if release.after.as_ref().is_some_and(|it| it.spec["serviceAccountName"].is_string()) {
            change.caveats.insert(
                "The dry run has your rights, and not those of the release's ServiceAccount."
                    .into(),
            );
        }
        // After an uninstall, the objects that the server has now are gone.
        let is_asked = |it: &&mut ObjectChange| {
            !it.is_removal() && !it.is_made_anew() && release.succession != Succession::Uninstall
        };
        let asked = change.objects.iter_mut().filter(is_asked);
        questions.extend(asked.map(|object| (index, *server, *release, object)));
    }
    let answer = async |(index, server, release, object)| {
        (index, Box::pin(ask(server, object, release, &arrivals)).await)
    };
    let answers: Vec<_> =
        stream::iter(questions).map(answer).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
    let unasked = answers.into_iter().filter_map(|(index, answer)| Some((index, answer.err()?)));
    for ((index, why), count) in unasked.counts() {
        all[index].2.caveats.insert(format!("Objects without a dry run, because {why}: {count}."));
    }
}

impl Arrivals {
    fn note(&mut self, release: &ReleaseChange, change: &ComponentChange) {
        if let Some(after) = &release.after {
            let spec = &after.spec;
            let options = spec["syncPolicy"]["syncOptions"].as_array();
            let creates = spec["install"]["createNamespace"] == true
                || options.is_some_and(|all| all.contains(&"CreateNamespace=true".into()));
            self.namespaces.extend(creates.then(|| after.namespace.clone()));
        }
        for (id, object) in
            change.objects.iter().filter_map(|it| Some((&it.id, it.unconcealed.1.as_ref()?)))
        {
            self.namespaces.extend(id.is("", &["Namespace"]).then(|| id.key.name().into()));
            let names =
                object["spec"]["group"].as_str().zip(object["spec"]["names"]["kind"].as_str());
            self.kinds.extend(
                names.filter(|_| id.is_crd()).map(|(group, kind)| (group.into(), kind.into())),
            );
        }
    }
}

/// The error says why there is no verdict.
async fn ask(
    server: &WorkloadServer,
    change: &mut ObjectChange,
    release: &ReleaseChange,
    arrivals: &Arrivals,
) -> Result<(), &'static str> {
    let (id, (before, Some(after))) = (&change.id, &change.unconcealed) else { return Ok(()) };
    if arrivals.kinds.contains(&(id.group.clone(), id.kind.clone())) {
        return Err("the plan changes their CRD");
    }
    if !after["sops"].is_null() {
        return Err("only Flux can decrypt them");
    }
    let Some(api) = server.api_for(after, id.key.namespace()) else {
        let version = after["apiVersion"].as_str().unwrap_or_default();
        change.verdict =
            ServerVerdict::Refused(format!("the cluster does not serve this kind in {version}"));
        return Ok(());
    };
    let (name, installer) = (
        after["metadata"]["name"].as_str().unwrap_or_default(),
        release.after.as_ref().map(|it| it.release.target().kind),
    );
    // Names and namespaces become part of a URL.
    if [name, id.key.namespace()]
        .iter()
        .any(|part| part.contains(['/', '%', '?', '#', ' ']) || *part == "..")
    {
        change.verdict = ServerVerdict::Refused("the name or the namespace is not valid".into());
        return Ok(());
    }
    let manager = match installer {
        Some(Kind::HELM_RELEASE) => "helm-controller",
        Some(Kind::KUSTOMIZATION) => "kustomize-controller",
        _ => "argocd-controller",
    };
    let answer = in_time(async {
        let live = api.get_opt(name).await?;
        change.stored_versions = live.as_ref().and_then(|crd| {
            serde_json::from_value(crd.data["status"]["storedVersions"].clone()).ok()
        });
        match before.as_ref().filter(|_| {
            live.is_some_and(|live| !is_applied_by(&live, manager) || id.is("batch", &["Job"]))
        }) {
            // An apply would leave the fields that the chart drops, where the installer's own patch removes them. Of a
            // Job, an apply would remove the labels that the server has added.
            Some(before) => {
                api.patch(
                    name,
                    &PatchParams::default().dry_run(),
                    &Patch::Merge(merge_patch(before, after)),
                )
                .await
            }
            None => {
                api.patch(
                    name,
                    &PatchParams::apply(manager).force().dry_run(),
                    &Patch::Apply(after),
                )
                .await
            }
        }
    });
    change.verdict = match answer.await {
        Ok(_) => ServerVerdict::Accepted,
        Err(kube::Error::Api(status)) => {
            let lacks_namespace =
                status.details.as_ref().is_some_and(|details| details.kind == "namespaces")
                    && status.code == 404;
            // The server calls a field that the kind does not have an error of its own.
            let is_malformed = status.message.contains("failed to create typed patch object");
            match status.code {
                403 if LACK_OF_RIGHTS.iter().any(|words| status.message.contains(words)) => {
                    return Err("you may not write them");
                }
                404 if lacks_namespace && arrivals.namespaces.contains(id.key.namespace()) => {
                    return Err("their namespace does not exist yet");
                }
                403 | 404 if !lacks_namespace && status.message.contains("not found") => {
                    return Err("they need objects that do not exist yet");
                }
                400 if status.message.contains("does not support dry run") => {
                    return Err("a webhook allows none");
                }
                _ if is_malformed && manager == "argocd-controller" => {
                    return Err("Argo CD drops the fields that the server does not know");
                }
                401 | 409 | 429 | 500.. if !is_malformed => {
                    return Err("the API server has failed");
                }
                _ => ServerVerdict::Refused(refusal(&status, change.has_secrets)),
            }
        }
        Err(_) => return Err("the API server has not answered"),
    };
    Ok(())
}

fn is_applied_by(live: &DynamicObject, manager: &str) -> bool {
    let mut entries = live.metadata.managed_fields.iter().flatten();
    entries.any(|entry| {
        entry.manager.as_deref() == Some(manager) && entry.operation.as_deref() == Some("Apply")
    })
}

/// The server quotes the values that it refuses, and a webhook may quote anything.
fn refusal(status: &Status, has_secrets: bool) -> String {
    let shown = |message: &str| {
        let line = &message.split_whitespace().join(" ");
        (!has_secrets).then(|| clipped(without_secret_looking_parts(line), MAX_MESSAGE))
    };
    let causes = status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .filter(|cause| !cause.field.is_empty());
    let mut causes = causes.peekable();
    if causes.peek().is_none() {
        return shown(&status.message)
            .unwrap_or(format!("the answer has the code {}, and may quote a secret", status.code));
    }
    let describe = |cause: &kube::core::response::StatusCause| {
        let message = match cause.message.contains("immutable") {
            true => "the field is immutable".into(),
            false => shown(&cause.message)
                .unwrap_or(cause.message.split(':').next().unwrap_or_default().into()),
        };
        // A path has the keys of maps in brackets, and a key can come from a Secret.
        let field = if has_secrets {
            cause.field.split('[').next().unwrap_or_default()
        } else {
            &cause.field
        };
        format!("{field}: {message}")
    };
    causes.map(describe).unique().take(3).join("; ")
}
