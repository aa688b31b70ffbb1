use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::PlatformMesh;
use serde_json::{Value, json};

use super::*;
use crate::base::Digest;
use crate::model::content::{Cause, Content, Counts, Retired, Revision};
use crate::model::profile::tests::{answered, at_version, blueprint, rendered};
use crate::model::render::{Rendered, render};
use crate::object::{DesiredObject, Key, Kind, Live, ObjectRef};
use crate::settings::KcpSettings;

pub(crate) fn profile(names: &[&str], replicas: u8) -> String {
    let service = json!({"enabled": true, "values": {"replicas": replicas}});
    json!({"components": {"services": names.iter().map(|name| (*name, service.clone())).collect::<Value>()}}).to_string()
}

/// Decides on the whole of `rendered`, with the default flags.
pub(super) fn decide(
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    rendered: &Rendered,
) -> Decision {
    let flags = KcpSettings::default();
    let change = Plan::new(base, &rendered.content, &flags);
    let left_out = if rendered.held.is_empty() { LeftOut::Nothing } else { LeftOut::Components };
    super::decide(&change, mesh, base, left_out, &flags)
}

pub(crate) fn desired(names: &[&str], replicas: u8) -> Rendered {
    rendered(&blueprint(&profile(names, replicas)))
}

pub(crate) fn revision(number: i64, content: Content) -> Revision {
    Revision {
        number,
        created: Timestamp::UNIX_EPOCH,
        cause: Cause::Change,
        counts: Counts::default(),
        content,
        ..Revision::default()
    }
}

pub(crate) fn mesh(approval: Value) -> PlatformMesh {
    PlatformMesh::new("mesh", serde_json::from_value(json!({"approval": approval})).unwrap())
}

pub(crate) fn history(mesh: &Key, secrets: impl IntoIterator<Item = Value>) -> History {
    History::new(
        mesh,
        secrets.into_iter().map(|secret| Arc::new(Live::from_value(&secret).unwrap())),
    )
}

/// A running operator wrote the fixture, for `examples/platform.yaml` after a removal.
#[test]
fn a_revision_of_format_1_opens_whole() {
    let secret: Value =
        serde_json::from_str(include_str!("../../../fixtures/revision-format-1.json")).unwrap();
    let key = Key::new("platform-mesh-system", "example");
    let opened = history(&key, [secret.clone()]).open(2).unwrap().unwrap();
    let names: Vec<_> = opened.content.components.keys().map(Key::name).collect();
    assert_eq!(names, ["cert-manager", "database", "storefront"]);
    assert!(matches!(opened.cause, Cause::Approval { .. }));
    assert_eq!(opened.retired.len(), 3);

    assert_is_written_the_same(&opened, &key, &secret);
    // An approval that is committed somewhere must still fit after an upgrade.
    assert_eq!(
        Plan::new(Some(&opened), &Content::default(), &Default::default()).id,
        "plan-88cb46b52507"
    );
}

/// A running operator wrote the fixture, for a platform with a module and a service.
#[test]
fn a_revision_of_format_2_opens_whole() {
    let secret: Value =
        serde_json::from_str(include_str!("../../../fixtures/revision-format-2.json")).unwrap();
    let key = Key::new("team-2", "mesh");
    let opened = history(&key, [secret.clone()]).open(1).unwrap().unwrap();
    assert!(opened.content.objects().any(|o| o.target().kind == crate::object::Kind::MODULE));
    assert_is_written_the_same(&opened, &key, &secret);
}

/// A running operator wrote the fixture, for three services with 300 kB of values each.
#[test]
fn a_revision_of_format_3_opens_whole() {
    let secret: Value =
        serde_json::from_str(include_str!("../../../fixtures/revision-format-3.json")).unwrap();
    let key = Key::new("team-1", "mesh");
    let opened = history(&key, [secret.clone()]).open(1).unwrap().unwrap();
    assert_eq!(opened.content.objects().filter(|o| o.json().len() > 300_000).count(), 3);
    assert_is_written_the_same(&opened, &key, &secret);
}

/// Writing the revision again loses no field.
pub(super) fn assert_is_written_the_same(opened: &Revision, mesh: &Key, secret: &Value) {
    let payload = |secret: &Value| {
        let bytes = |key: &str| {
            serde_json::from_value::<k8s_openapi::ByteString>(secret["data"][key].clone())
        };
        match (bytes("revision.json.gz"), bytes("revision.json.zst")) {
            (Ok(gzip), _) if !gzip.0.is_empty() => {
                serde_json::from_reader::<_, Value>(flate2::read::GzDecoder::new(&gzip.0[..]))
            }
            (_, zst) => serde_json::from_slice(&zstd::decode_all(&zst.unwrap().0[..]).unwrap()),
        }
        .unwrap()
    };
    let [mut written, mut stored] =
        [payload(&opened.to_secret(mesh).unwrap().value()), payload(secret)];
    if opened.is_migrated {
        // `migration_tests.rs` has the fields that change their form.
        for revision in [&mut written, &mut stored] {
            revision.as_object_mut().unwrap().retain(|key, _| {
                !["rollout", "progress", "failed", "failures"].contains(&key.as_str())
            });
        }
    }
    assert_eq!(written, stored);
}

#[test]
fn a_thousand_services_fit_in_a_secret() {
    let noise = |n: usize, salt: u8| Digest::of(format!("{n} {salt}")).to_string();
    let service = |n| {
        let values: Value = (0..8).map(|salt| (format!("key{salt}"), noise(n, salt))).collect();
        let image = json!({"annotations": {"artifact": "image", "repo": "oci"}});
        (
            format!("service-{n}"),
            json!({"enabled": true, "imageResources": [image], "values": values}),
        )
    };
    let blueprint = blueprint(
        &json!({"components": {"services": (0..1000).map(service).collect::<Value>()}}).to_string(),
    );
    let resolutions = answered(&blueprint, |name| {
        let digest = format!("sha256:{}{}", Digest::of(name), Digest::of(name.repeat(2)));
        let mut status = at_version("1.0.0");
        status["additional"] = json!({"registry": "host", "repository": name, "digest": digest});
        status
    });
    let (key, revision) = (
        Key::new("home", &"m".repeat(253)),
        revision(7, render(&blueprint, &resolutions, None).content),
    );
    let secret = revision.to_secret(&key).unwrap();
    assert!(secret.target().key.name().len() <= 253);
    assert_eq!(history(&key, [secret.value()]).open(7), Some(Ok(revision)));
}

#[test]
fn a_plan_id_depends_on_its_start_and_end_alone() {
    let base = revision(1, desired(&["a", "b"], 1).content);
    let id = |base: &Revision, profile: &str| {
        Plan::new(Some(base), &rendered(&blueprint(profile)).content, &Default::default()).id
    };
    let plain = id(&base, &profile(&["a", "b"], 2));
    let respelled = "components:\n  services:  # note\n    b: &s {values: {replicas: 2.0}, enabled: yes}\n    a: *s\nextra: 1";
    assert_eq!(id(&Revision { created: Timestamp::MAX, ..base.clone() }, respelled), plain);
    assert_ne!(id(&base, &profile(&["a", "b"], 3)), plain);
    assert_ne!(id(&Revision { number: 3, ..base.clone() }, &profile(&["a", "b"], 2)), plain);
    assert!(plain.len() == 17 && plain.starts_with("plan-"));
}

#[test]
fn a_plan_waits_for_approval_only_when_it_should() {
    let all = ["a", "b", "c", "d", "e"];
    let outcome = |before: &[&str], after: &[&str], replicas, approval| {
        let base = revision(1, desired(before, 1).content);
        match decide(&mesh(approval), Some(&base), &desired(after, replicas)) {
            Decision::Keep => "keep".to_owned(),
            Decision::Record(next) | Decision::AwaitApproval { updates: Some(next), .. } => {
                format!("record {}", next.draft.content.components.len())
            }
            Decision::AwaitApproval { cause, updates: None } => format!("{cause:?}"),
            other => panic!("{other:?}"),
        }
    };
    let (default, prune, manual) = (
        || json!({}),
        || json!({"autoPrune": true}),
        || json!({"mode": "Manual", "autoPrune": true}),
    );
    assert_eq!(outcome(&all, &all, 1, manual()), "keep");
    assert_eq!(outcome(&all, &all[..4], 1, manual()), "Manual");
    assert_eq!(outcome(&all, &all[..4], 1, default()), "Impact");
    assert_eq!(outcome(&all, &all[..4], 2, default()), "record 5");
    assert_eq!(outcome(&all, &all[..2], 2, prune()), "record 2");
    assert_eq!(outcome(&all, &all[..1], 2, prune()), "ManyImpacts");
    assert_eq!(outcome(&all[..1], &all[1..], 1, prune()), "ManyImpacts");

    let id = Plan::new(
        Some(&revision(1, desired(&all, 1).content)),
        &desired(&[], 1).content,
        &Default::default(),
    )
    .id;
    assert_eq!(outcome(&all, &[], 1, json!({"approvePlan": id})), "record 0");
}

#[test]
fn an_approval_still_fits_when_the_rest_of_its_change_went_ahead() {
    let (base, target) = (revision(1, desired(&["a", "b"], 1).content), desired(&["a"], 2));
    let id = Plan::new(Some(&base), &target.content, &Default::default()).id;
    let Decision::AwaitApproval { updates: Some(part), .. } =
        decide(&mesh(json!({})), Some(&base), &target)
    else {
        panic!("no update goes ahead")
    };
    let base = Revision { split_from: part.draft.split_from, ..revision(2, part.draft.content) };
    let approved = mesh(json!({"approvePlan": id}));
    assert!(
        matches!(decide(&approved, Some(&base), &target), Decision::Record(next) if next.draft.counts.remove == 2)
    );
    assert!(
        matches!(decide(&approved, Some(&base), &desired(&["a"], 3)), Decision::AwaitApproval { updates: Some(next), .. } if next.draft.counts.remove == 0)
    );
}

#[test]
fn the_project_stays_while_a_held_application_needs_it() {
    let input = |technology| {
        let section =
            json!({"deploymentTechnology": technology, "services": {"a": {"enabled": true}}});
        blueprint(
            &json!({"infra": {"deploymentTechnology": technology}, "components": section})
                .to_string(),
        )
    };
    let (before, flux) = (rendered(&input("argocd")).content, input("fluxcd"));
    assert_eq!(render(&flux, &answered(&flux, |_| Value::Null), Some(&before)).content, before);
}

#[test]
fn a_stored_revision_opens_only_with_sources_and_releases_and_within_its_size() {
    let key = Key::new("home", "mesh");
    let opened = |revision: &Revision| {
        history(&key, [revision.to_secret(&key).unwrap().value()]).open(1).unwrap()
    };
    let forged = |kind, namespace| {
        let mut forged = revision(1, desired(&["a"], 1).content);
        let object = DesiredObject::new(ObjectRef::new(kind, namespace, "a"), json!({}));
        Arc::make_mut(forged.content.components.values_mut().next().unwrap()).release =
            Some(object);
        forged
    };
    assert!(opened(&forged(Kind::HELM_RELEASE, "home")).is_ok());
    let mut deletes_a_secret = revision(1, Content::default());
    deletes_a_secret.retired.push(Retired::new(ObjectRef::new(Kind::SECRET, "other", "a"), &key));
    for revision in
        [forged(Kind::SECRET, "home"), forged(Kind::HELM_RELEASE, "other"), deletes_a_secret]
    {
        assert_eq!(
            opened(&revision),
            Err(Unreadable::Damaged("the content has other objects than sources and releases"))
        );
    }

    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut std::io::Read::take(std::io::repeat(b' '), 81 << 20), &mut packer).unwrap();
    let (payload, mut secret) = (
        packer.finish().unwrap(),
        revision(1, Content::default()).to_secret(&key).unwrap().value(),
    );
    let checksum = format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(&payload));
    secret["data"]["sha256"] = json!(k8s_openapi::ByteString(checksum.into()));
    secret["data"]["format"] = json!(k8s_openapi::ByteString("1".into()));
    secret["data"]["revision.json.gz"] = json!(k8s_openapi::ByteString(payload));
    assert_eq!(
        history(&key, [secret]).open(1),
        Some(Err(Unreadable::Damaged("the data unpacks to more than 80 MiB")))
    );
}

#[test]
fn what_was_retired_without_a_uid_is_only_an_object_of_ours_from_before_that() {
    let entry =
        Retired::new(ObjectRef::new(Kind::HELM_RELEASE, "home", "a"), &Key::new("home", "a"));
    let is_retired = |created: &str, manager: &str| {
        let metadata =
            json!({"creationTimestamp": created, "managedFields": [{"manager": manager}]});
        entry.is(
            &Live::from_value(&json!({"metadata": metadata})).unwrap(),
            "2026-03-02T10:00:00Z".parse().unwrap(),
        )
    };
    let ours = "platform-mesh-operator/home/mesh";
    assert!(is_retired("2026-03-01T10:00:00Z", ours));
    assert!(
        !is_retired("2026-03-03T10:00:00Z", ours) && !is_retired("2026-03-01T10:00:00Z", "kubectl")
    );
}
