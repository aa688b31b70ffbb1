//! What a reviewer should know about a change of one object.

use platform_mesh_subroutines::base::{items, some_of};
use platform_mesh_subroutines::model::revision::{ReleaseChange, Succession};
use platform_mesh_subroutines::object::Kind;
use serde::Serialize;
use serde_json::Value;

use super::compare::{ObjectChange, ServerVerdict};
use super::object::{below, each_map};
use super::{pods, rbac};

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// By API group and kinds. A dry run on the server knows more, and takes the place of this table.
const IMMUTABLE_FIELDS: [(&str, &[&str], &[&str]); 8] = [
    ("apps", &["Deployment", "DaemonSet", "ReplicaSet", "StatefulSet"], &["/spec/selector"]),
    (
        "apps",
        &["StatefulSet"],
        &["/spec/serviceName", "/spec/podManagementPolicy", "/spec/volumeClaimTemplates"],
    ),
    ("batch", &["Job"], &["/spec/selector", "/spec/template"]),
    ("", &["Service"], &["/spec/clusterIP"]),
    ("", &["Secret"], &["/type"]),
    (
        "",
        &["PersistentVolumeClaim"],
        &["/spec/accessModes", "/spec/storageClassName", "/spec/volumeMode", "/spec/selector"],
    ),
    (RBAC_GROUP, &["RoleBinding", "ClusterRoleBinding"], &["/roleRef"]),
    (
        "storage.k8s.io",
        &["StorageClass"],
        &["/provisioner", "/parameters", "/reclaimPolicy", "/volumeBindingMode"],
    ),
];
/// A chart that begins or ceases to spell out a default changes nothing.
const DEFAULTS: [&str; 6] = ["", "Opaque", "OrderedReady", "Filesystem", "Delete", "Immediate"];

/// The gravest kind comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum RiskKind {
    Data,
    Crd,
    Chart,
    Refused,
    Shrink,
    ZeroReplicas,
    Privileged,
    Rbac,
}

/// Each risk with a sentence that begins with the object.
pub(super) fn of(change: &ObjectChange, release: &ReleaseChange) -> Vec<(RiskKind, String)> {
    let (id, (before, after)) = (&change.shown_id, change.sides());
    let mut found = Vec::new();
    let mut add =
        |kind, what: Option<String>| found.extend(what.map(|what| (kind, format!("{id} {what}"))));
    if change.is_removal() {
        add(RiskKind::Data, loss(change, release));
    } else if id.is_crd() {
        add(RiskKind::Crd, lost_versions(change));
        let [old, new] = [before, after].map(|crd| crd["spec"]["scope"].as_str());
        let scopes = old.zip(new).filter(|(old, new)| old != new);
        add(
            RiskKind::Crd,
            scopes.map(|(old, new)| format!("changes its scope from {old} to {new}")),
        );
    } else {
        add(RiskKind::Data, claims_lost_by_scaling(change, release));
        add(RiskKind::Shrink, shrinking(change, release));
        let is_stopped =
            |key: &&str| after["spec"][key] == 0 && before["spec"][key] != 0 && !before.is_null();
        add(
            RiskKind::ZeroReplicas,
            ["replicas", "instances"]
                .into_iter()
                .find(is_stopped)
                .map(|key| format!("goes to zero {key}")),
        );
        let privileges = pods::new_privileges(before, after);
        add(RiskKind::Privileged, listed(privileges).map(|all| format!("gets privileges: {all}")));
    }
    if id.is(RBAC_GROUP, &["Role", "ClusterRole"]) {
        add(
            RiskKind::Rbac,
            listed(rbac::new_rights(before, after)).map(|all| format!("newly grants {all}")),
        );
    } else if id.is(RBAC_GROUP, &["RoleBinding", "ClusterRoleBinding"]) {
        let (role, subjects) =
            (rbac::name_of(&after["roleRef"]), rbac::new_subjects(before, after));
        add(RiskKind::Rbac, listed(subjects).map(|all| format!("gives the {role} to {all}")));
    }
    add(
        RiskKind::Refused,
        match &change.verdict {
            ServerVerdict::Refused(why)
                if why.contains("immutable") && is_replaced(after, release) =>
            {
                None
            }
            ServerVerdict::NotAsked if is_replaced(after, release) => None,
            ServerVerdict::Refused(why) => Some(format!("is refused by the API server: {why}")),
            ServerVerdict::Accepted => None,
            ServerVerdict::NotAsked => listed(immutable_changes(change))
                .map(|all| format!("changes what is immutable: {all}")),
        },
    );
    found
}

fn listed(all: impl IntoIterator<Item = String>) -> Option<String> {
    Some(some_of(all, ", ")).filter(|text| !text.is_empty())
}

fn loss(change: &ObjectChange, release: &ReleaseChange) -> Option<String> {
    let (id, (before, _)) = (&change.id, change.sides());
    let deletes_claims =
        before["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let is_guarded = release.guards(&id.group, &id.kind, id.key.name());
    let annotations = &before["metadata"]["annotations"];
    let asks_to_stay =
        match release.after.as_ref().or(release.before.as_ref()).map(|it| it.release.target().kind)
        {
            Some(Kind::APPLICATION) => {
                let option = if release.succession == Succession::Uninstall {
                    "Delete=false"
                } else {
                    "Prune=false"
                };
                annotations[SYNC_OPTIONS].as_str().is_some_and(|all| all.contains(option))
            }
            Some(Kind::KUSTOMIZATION) => {
                annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
            }
            _ => annotations["helm.sh/resource-policy"] == "keep",
        };
    let is_kept = asks_to_stay && annotations["core.platform-mesh.io/guarded"].is_null();
    let what = match release.succession {
        _ if !(is_guarded || deletes_claims || ReleaseChange::holds_data(&id.group, &id.kind)) => {
            return None;
        }
        _ if is_kept => "is dropped. The object has an annotation that keeps it for good",
        Succession::Uninstall => {
            "is deleted with the release, unless something else needs the object"
        }
        _ if is_guarded || deletes_claims => {
            "is dropped. The guard keeps the object until its deletion is approved"
        }
        _ => "is dropped and deleted, because `protect` takes its kind off the guard",
    };
    Some(what.into())
}

/// The guard overrules `whenScaled: Delete` only where it has seen that policy before the edit.
fn claims_lost_by_scaling(change: &ObjectChange, release: &ReleaseChange) -> Option<String> {
    let (before, after) = change.sides();
    let deletes =
        |set: &Value| set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
    let [old, new] = [before, after].map(|set| set["spec"]["replicas"].as_i64().unwrap_or(1));
    let is_guarded = deletes(before) && release.guards("", Kind::VOLUME_CLAIM.name(), "");
    (deletes(after) && !before.is_null() && new < old && !is_guarded)
        .then(|| format!("goes from {old} to {new} replicas with `whenScaled: Delete`, which deletes the claims of the others"))
}

/// Whether the installer deletes the `object` and makes it anew when an immutable field changes.
fn is_replaced(object: &Value, release: &ReleaseChange) -> bool {
    let Some(written) = &release.after else { return false };
    let annotations = &object["metadata"]["annotations"];
    match written.release.target().kind {
        Kind::KUSTOMIZATION => annotations["kustomize.toolkit.fluxcd.io/force"] == "enabled",
        Kind::APPLICATION => {
            let options = format!(
                "{} {}",
                annotations[SYNC_OPTIONS], written.spec["syncPolicy"]["syncOptions"]
            );
            options.contains("Force=true") && options.contains("Replace=true")
        }
        _ => false,
    }
}

/// Without a cluster, the version that the CRD has stored so far counts as its only stored version.
fn lost_versions(change: &ObjectChange) -> Option<String> {
    let names_where = |crd: &Value, is_chosen: fn(&Value) -> bool| {
        let chosen = items(&crd["spec"]["versions"]).iter().filter(|version| is_chosen(version));
        Vec::from_iter(chosen.filter_map(|version| version["name"].as_str()).map(String::from))
    };
    let (before, after) = change.sides();
    let stored = change
        .stored_versions
        .clone()
        .unwrap_or_else(|| names_where(before, |it| it["storage"] == true));
    let kept = names_where(after, |_| true);
    listed(stored.into_iter().filter(|version| !kept.contains(version)))
        .map(|all| format!("loses the stored version {all}"))
}

/// Databases' operators take the size of their claims in fields of their own.
fn shrinking(change: &ObjectChange, release: &ReleaseChange) -> Option<String> {
    let (id, (before, after)) = (&change.id, change.sides());
    let has_claims = id.is("apps", &["StatefulSet"])
        || ReleaseChange::holds_data(&id.group, &id.kind)
        || release.guards(&id.group, &id.kind, id.key.name());
    let mut found = Vec::new();
    each_map(if has_claims { after } else { &Value::Null }, "", &mut |at, map| {
        for key in ["storage", "size", "storageCapacity"] {
            if let Some((old, new)) = before.pointer(&below(at, key)).zip(map.get(key))
                && bytes_of(old).zip(bytes_of(new)).is_some_and(|(old, new)| new < old)
            {
                let [old, new] =
                    [old, new].map(|size| size.as_str().map_or(size.to_string(), String::from));
                found.push(format!("from {old} to {new}"));
            }
        }
    });
    listed(found).map(|all| format!("shrinks its storage {all}"))
}

/// A quantity of Kubernetes, as sizes of volumes are written.
fn bytes_of(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let (text, base) = text.strip_suffix('i').map_or((text, 1000_f64), |rest| (rest, 1024.0));
    let mut prefixes = "KMGTPE".chars().zip(1..).chain([('k', 1)]);
    let (number, power) = prefixes
        .find_map(|(prefix, power)| Some((text.strip_suffix(prefix)?, power)))
        .unwrap_or((text, 0));
    Some(number.parse::<f64>().ok()? * base.powi(power))
}

fn immutable_changes(change: &ObjectChange) -> Vec<String> {
    let (id, Some(before), Some(after)) = (&change.id, &change.before, &change.after) else {
        return Vec::new();
    };
    let of_kind = IMMUTABLE_FIELDS.iter().filter(|(group, kinds, _)| id.is(group, kinds));
    let frozen: &[&str] =
        if before["immutable"] == true { &["/data", "/stringData", "/binaryData"] } else { &[] };
    let fields =
        of_kind.flat_map(|(_, _, fields)| *fields).chain(frozen).filter(|_| !change.is_made_anew());
    let is_set = |value: &&Value| {
        !value.is_null() && value.as_str().is_none_or(|text| !DEFAULTS.contains(&text))
    };
    let differs =
        |field: &&&str| before.pointer(field).filter(is_set) != after.pointer(field).filter(is_set);
    fields.filter(differs).map(|field| field[1..].replace('/', ".")).collect()
}
