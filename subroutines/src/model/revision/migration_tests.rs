//! A running operator wrote each fixture, for an ordered upgrade from 1.0.0 to 2.0.0 of four services. `web`
//! depends on `api`, and `api` on `db`. The chart of `api` is broken, except in the first fixture.

use crate::model::content::Member;
use std::collections::BTreeSet;

use platform_mesh_api::PlatformMesh;
use serde_json::{Value, json};

use super::History;
use super::tests::{assert_is_written_the_same, history};
use crate::model::content::{Cause, Content, Revision};
use crate::model::rollout::{keep_out, undo};
use crate::object::Key;

/// The history, and the revision in force.
fn opened(fixture: &str) -> (History, Revision) {
    let secrets: Vec<Value> = serde_json::from_str(fixture).unwrap();
    let mesh = Key::new(secrets[0]["metadata"]["namespace"].as_str().unwrap(), "mesh");
    let all = history(&mesh, secrets.clone());
    for (number, secret) in all.numbers().zip(&secrets) {
        assert_is_written_the_same(
            &Revision::from_secret(all.secret(number).unwrap(), number).unwrap(),
            &mesh,
            secret,
        );
    }
    let in_force = all.open(all.newest().unwrap()).unwrap().unwrap();
    (all, in_force)
}

/// The major versions of `api`, `db`, `other` and `web`.
fn versions(content: &Content) -> String {
    content.components.values().map(|entry| &entry.version[..1]).collect()
}

fn members(revision: &Revision) -> String {
    let describe = |(key, member, state): (&Key, &Member, _)| {
        format!(
            "{}={state:?}@{}",
            key.name(),
            member.last_good().map_or("none", |entry| &entry.version)
        )
    };
    Vec::from_iter(revision.members().map(describe)).join(" ")
}

#[test]
fn a_rollout_of_version_0_1_goes_on_where_it_was() {
    let (_, revision) =
        opened(include_str!("../../../fixtures/revisions-of-0.1-in-a-rollout.json"));
    assert_eq!(
        members(&revision),
        "api=Waiting@1.0.0 db=Moving@1.0.0 other=Moving@1.0.0 web=Waiting@1.0.0"
    );
    assert_eq!(
        [versions(&revision.content), versions(&revision.given().content)],
        ["2222", "1221"]
    );
}

#[test]
fn a_halt_of_version_0_1_keeps_its_cause_and_can_be_undone() {
    let (_, revision) = opened(include_str!("../../../fixtures/revisions-of-0.1-in-a-halt.json"));
    assert_eq!(
        members(&revision),
        "api=Failed@1.0.0 db=Done@1.0.0 other=Done@1.0.0 web=Waiting@1.0.0"
    );
    assert!(revision.failure(None).unwrap().1.contains("/api failed: UpgradeFailed"));
    let mesh = platform_mesh_api::PlatformMesh::new("mesh", Default::default());
    let back = undo(&mesh, &revision, &BTreeSet::new(), &Default::default()).unwrap();
    assert_eq!((versions(&back.content), back.version), ("1111".into(), Some("1.0.0".into())));
}

#[test]
fn what_version_0_1_has_rolled_back_stays_out_also_without_the_failed_revision() {
    let fixture = include_str!("../../../fixtures/revisions-of-0.1-in-a-rollback.json");
    let (all, whole) = opened(fixture);
    let only_the_last = json!([serde_json::from_str::<Value>(fixture).unwrap()[2]]).to_string();
    let asked = all.open(2).unwrap().unwrap().content;
    for revision in [whole, opened(&only_the_last).1] {
        assert_eq!(revision.cause, Cause::AutomaticRollback { to: 1 });
        assert_eq!(revision.asked_artifacts(), asked.artifacts());
        let (content, failures) = keep_out(
            &PlatformMesh::new("mesh", Default::default()),
            &revision,
            &asked,
            &BTreeSet::new(),
        );
        assert_eq!((versions(&content), failures), ("1111".into(), revision.failures));
    }
}

/// The halt above, then an edit of `other`, and then an automatic rollback.
#[test]
fn revisions_of_format_4_open_whole_with_their_progress() {
    let (all, revision) = opened(include_str!("../../../fixtures/revision-format-4.json"));
    assert!(revision.progress.is_complete() && revision.members().count() == 2);
    assert_eq!(
        (&revision.cause, revision.failures[0].revision),
        (&Cause::AutomaticRollback { to: 1 }, 3)
    );
    let halted = all.open(3).unwrap().unwrap();
    assert_eq!(
        [versions(&halted.given().content), versions(&halted.working_content(None))],
        ["2221", "1221"]
    );
}
