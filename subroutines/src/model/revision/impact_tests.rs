use platform_mesh_api::ImpactType;
use serde_json::{Value, json};

use super::tests::{decide, mesh, revision};
use super::*;
use crate::base::merge;
use crate::model::content::{Content, LostSettings, RemovalPolicy, Revision};
use crate::model::profile::tests::{answered, read};
use crate::model::render::{Rendered, render};
use crate::object::{Key, Kind, ObjectRef};

/// `db` and `web`, which depends on it, with `edit` merged over the section and this spec. Each
/// chart is named like the first step of its reference path, in whichever kind of source.
fn input(edit: Value, spec: Value) -> Rendered {
    let web = json!({"enabled": true, "dependsOn": [{"name": "db"}]});
    let mut section = json!({"services": {"db": {"enabled": true}, "web": web}});
    merge(&mut section, edit);
    let blueprint = read(spec, &json!({"components": section}).to_string(), "").unwrap();
    let resolved = answered(&blueprint, |resource| {
        let name = resource.trim_end_matches("-chart");
        let service = &section["services"][name];
        let chart = service["referencePath"][0]["name"].as_str().unwrap_or(name);
        let access = if service["helmRepo"] == true {
            json!({"type": "helm", "helmRepository": "https://host", "helmChart": format!("{chart}:1.0.0")})
        } else if service["gitRepo"] == true {
            json!({"type": "gitHub", "repoUrl": format!("https://host/{chart}.git"), "commit": "a".repeat(40)})
        } else {
            json!({"imageReference": format!("host/charts/{chart}:1.0.0")})
        };
        json!({"resource": {"version": "1.0.0", "access": access}})
    });
    let rendered = render(&blueprint, &resolved, None);
    assert!(rendered.held.is_empty());
    rendered
}

fn content(edit: Value) -> Content {
    input(edit, json!({})).content
}

fn db(entry: Value) -> Value {
    json!({"services": {"db": entry}})
}

fn assess(before: &Content, after: &Content) -> Plan {
    Plan::new(Some(&revision(1, before.clone())), after, &Default::default())
}

fn impacts(before: Value, after: Value) -> Vec<String> {
    assess(&content(before), &content(after)).impacts.iter().map(Impact::to_string).collect()
}

fn release(content: &Content, namespace: &str, name: &str) -> Value {
    content.object(&ObjectRef::new(Kind::HELM_RELEASE, namespace, name)).unwrap().value()
}

#[test]
fn whatever_makes_the_controller_uninstall_is_a_reinstall() {
    let (argo, plain) = (json!({"deploymentTechnology": "argocd"}), json!({}));
    let other_chart = json!({"referencePath": [{"name": "mysql"}]});
    for (before, after, cause) in [
        (&plain, db(json!({"targetNamespace": "x"})), "target namespace changes from home to x"),
        (&plain, db(other_chart), "chart changes from db to mysql"),
        (
            &db(json!({"helmRepo": true})),
            db(json!({"helmRepo": true, "chart": "x"})),
            "chart changes from db to x",
        ),
        (&plain, db(json!({"gitRepo": true, "path": "charts/x"})), "path changes from db to x"),
        (
            &argo,
            json!({"deploymentTechnology": "argocd", "destinationServer": "https://x"}),
            "destination server changes",
        ),
    ] {
        assert_eq!(
            impacts(before.clone(), after)[0],
            format!("reinstalls home/db because its {cause}")
        );
    }
}

#[test]
fn new_values_and_the_same_chart_from_another_kind_of_source_are_updates() {
    for entry in [
        json!({"values": {"targetNamespace": "x"}}),
        json!({"helmRepo": true}),
        json!({"gitRepo": true}),
    ] {
        assert_eq!(impacts(json!({}), db(entry)), [""; 0]);
    }
}

#[test]
fn a_move_hands_over_only_the_same_helm_release() {
    let moved = |edit| impacts(json!({}), edit).remove(0);
    assert_eq!(
        moved(json!({"deploymentNamespace": "x"})),
        "moves home/db to HelmRelease x/db without an uninstall"
    );
    assert_eq!(
        moved(json!({"deploymentTechnology": "argocd"})),
        "moves home/db to Application home/db without an uninstall (Secrets that the chart \
         generates may change, since Argo CD has no `lookup`)"
    );
    assert_eq!(
        moved(json!({"deploymentNamespace": "x", "services": {"db": {"targetNamespace": "y"}}})),
        "moves home/db to HelmRelease x/db after an uninstall"
    );
    let renamed = json!({"db": {"enabled": false}, "pg": {"enabled": true, "referencePath": [{"name": "db"}]}});
    assert_eq!(
        moved(json!({"services": renamed})),
        "moves home/db to HelmRelease home/pg after an uninstall"
    );
    let replaced = json!({"db": {"enabled": false}, "cache": {"enabled": true}});
    assert_eq!(
        moved(json!({"services": replaced})),
        "uninstalls home/db although it is a dependency of web"
    );
}

#[test]
fn a_release_keeps_helms_storage_through_every_move_and_that_is_in_no_id() {
    let place = |namespace: &str, replicas| {
        content(
            json!({"deploymentNamespace": namespace, "services": {"db": {"values": {"replicas": replicas}}}}),
        )
    };
    let mut in_force = place("home", 1);
    for (namespace, replicas, storage) in [
        ("x", 1, json!("home")),
        ("x", 2, json!("home")),
        ("y", 2, json!("home")),
        ("home", 2, Value::Null),
    ] {
        let (base, desired) = (revision(1, in_force), place(namespace, replicas));
        let change = Plan::new(Some(&base), &desired, &Default::default());
        assert_eq!(release(&change.content, namespace, "db")["spec"]["storageNamespace"], storage);
        assert!(change.impacts.iter().all(|impact| !impact.uninstalls));
        assert_eq!(change.id, Plan::new(Some(&base), &desired, &Default::default()).id);
        assert!(assess(&change.content, &desired).is_empty());
        in_force = change.content;
    }
}

/// Version 0.1 let the new release go ahead while the removal of the old release waited.
#[test]
fn a_release_whose_workloads_another_has_already_is_not_uninstalled() {
    let (mut both, moved) = (content(json!({})), content(json!({"deploymentNamespace": "x"})));
    both.components.extend(moved.components.clone());
    let change = assess(&both, &moved);
    assert!(change.impacts.len() == 2 && change.impacts.iter().all(|impact| !impact.uninstalls));
    assert!(release(&change.content, "x", "db")["spec"]["storageNamespace"].is_null());
}

fn decided(before: &Content, after: &Rendered, approval: Value) -> Decision {
    decide(&mesh(approval), Some(&revision(1, before.clone())), after)
}

#[test]
fn updates_go_ahead_while_an_impact_waits_and_no_dependency_is_cut() {
    let before = content(json!({}));
    let web = json!({"values": {"replicas": 2}});
    let renamed = json!({"db": {"enabled": false}, "pg": {"enabled": true, "referencePath": [{"name": "db"}]}, "web": web});
    for services in [
        json!({"db": {"enabled": false}, "web": web}),
        json!({"db": {"targetNamespace": "x"}, "web": web}),
        renamed,
    ] {
        let after = input(json!({"services": services}), json!({}));
        let Decision::AwaitApproval { updates: Some(next), .. } =
            decided(&before, &after, json!({}))
        else {
            panic!("no update goes ahead")
        };
        assert_eq!(next.draft.content, content(json!({"services": {"web": web}})));
        assert!(matches!(
            decided(&next.draft.content, &after, json!({})),
            Decision::AwaitApproval { cause: ApprovalCause::Impact, updates: None }
        ));
        assert!(
            matches!(decided(&before, &after, json!({"autoPrune": true})), Decision::Record(next) if next.draft.split_from.is_empty())
        );
    }
}

#[test]
fn one_entry_in_provider_connections_revokes_the_defaults_and_waits_whole() {
    let entry = |path: &str| json!([{"secret": "s", "path": path, "apiExportNames": ["e"]}]);
    let with = |list: &str, path| input(json!({}), json!({"kcp": {list: entry(path)}}));
    let (before, replaced) = (content(json!({})), with("providerConnections", "root"));
    let types = Vec::from_iter(assess(&before, &replaced.content).impacts.iter().map(|i| i.type_));
    assert_eq!(types, [ImpactType::Revocation; 12]);
    assert!(matches!(
        decided(&before, &replaced, json!({"autoPrune": true})),
        Decision::AwaitApproval { cause: ApprovalCause::ManyImpacts, updates: None }
    ));

    let [here, there] =
        ["root", "root:x"].map(|path| with("extraProviderConnections", path).content);
    assert!(assess(&before, &here).impacts.is_empty());
    assert_eq!(
        assess(&here, &there).impacts[0].to_string(),
        "revokes platform-mesh-system/s because its ServiceAccount in root is deleted"
    );
}

#[test]
fn lost_settings_come_back_only_as_a_plan_that_names_what_it_revokes() {
    let lost = Some(LostSettings { connections: [(Key::new("home", "old"), None)].into() });
    let base = Revision { lost_settings: lost.clone(), ..revision(1, content(json!({}))) };
    let plan = Plan::new(Some(&base), &base.content, &Default::default());
    assert!(plan.settings.is_some() && plan.impacts[0].type_ == ImpactType::Revocation);
    let decision = |edit| decide(&mesh(json!({})), Some(&base), &input(edit, json!({})));
    assert!(matches!(decision(json!({})), Decision::AwaitApproval { updates: None, .. }));
    assert!(
        matches!(decision(db(json!({"values": {"a": 1}}))), Decision::AwaitApproval { updates: Some(next), .. } if next.draft.lost_settings == lost)
    );
}

#[test]
fn keep_counts_in_the_revision_or_in_the_edit_and_is_part_of_the_id() {
    let (off, keep) = (json!({"enabled": false}), json!({"removal": "Keep"}));
    let off_and_keep = json!({"enabled": false, "removal": "Keep"});
    let change = |before: &Value, after: &Value| {
        assess(&content(db(before.clone())), &content(db(after.clone())))
    };
    let (plain, forbid) = (json!({}), json!({"removal": "Forbid"}));
    for (before, after) in [(&keep, &off), (&plain, &off_and_keep), (&forbid, &off_and_keep)] {
        let Impact { uninstalls, is_forbidden, .. } = change(before, after).impacts[0];
        assert!(!uninstalls && !is_forbidden, "{before} {after}");
    }
    assert_ne!(change(&plain, &off).id, change(&plain, &off_and_keep).id);
    assert_eq!(
        change(&plain, &keep).policies,
        [(Key::new("home", "db"), RemovalPolicy::Uninstall, RemovalPolicy::Keep)]
    );
}

#[test]
fn no_approval_gets_past_forbid_and_it_is_not_lifted_in_the_same_edit() {
    let before = content(db(json!({"removal": "Forbid"})));
    for entry in [
        json!({"enabled": false}),
        json!({"targetNamespace": "x", "removal": "Uninstall"}),
        json!({"skipHelmRelease": true}),
    ] {
        let after = input(db(entry), json!({}));
        let change = assess(&before, &after.content);
        assert_eq!(change.forbidden().count(), 1);
        let approval = json!({"autoPrune": true, "approvePlan": change.id});
        assert!(matches!(decided(&before, &after, approval), Decision::Forbid { updates: None }));
    }
    let handed_over = content(json!({"deploymentNamespace": "x"}));
    assert_eq!(assess(&before, &handed_over).forbidden().count(), 0);
}

#[test]
fn a_rollback_waits_if_it_uninstalls_anything_and_never_lifts_forbid() {
    let added = |count: usize| {
        content(
            json!({"services": Value::from_iter((0..count).map(|n| (format!("s{n}"), json!({"enabled": true}))))}),
        )
    };
    let back_from = |content, approval| {
        let (target, in_force) = (revision(1, added(0)), revision(2, content));
        roll_back(
            &target,
            Some(&in_force),
            &mesh(approval),
            &Default::default(),
            &Default::default(),
        )
    };
    assert!(matches!(back_from(added(0), json!({})).1, Decision::Record(_)));
    let (change, decision) = back_from(added(1), json!({"autoPrune": true}));
    assert!(matches!(decision, Decision::AwaitApproval { updates: None, .. }));
    assert!(matches!(
        back_from(added(1), json!({"approvePlan": change.id})).1,
        Decision::Record(_)
    ));

    let (change, _) = back_from(content(db(json!({"removal": "Forbid"}))), json!({}));
    assert_eq!(change.content.components[&Key::new("home", "db")].removal, RemovalPolicy::Forbid);
    let protected = content(json!({"services": {"new": {"enabled": true, "removal": "Forbid"}}}));
    assert!(matches!(back_from(protected, json!({})).1, Decision::Forbid { updates: None }));
}

#[test]
fn a_move_waits_whole_while_its_new_place_is_contested_or_unresolved() {
    let (before, section) = (content(json!({})), json!({"deploymentNamespace": "x"}));
    let (base, contested) = (revision(1, before.clone()), [Key::new("x", "db")].into());
    let rest =
        assess(&before, &content(section)).without(Some(&base), &contested, &Default::default());
    assert_eq!(
        Vec::from_iter(rest.content.components.keys().map(Key::to_string)),
        ["home/db", "x/web"]
    );

    let profile =
        "components: {deploymentNamespace: x, services: {db: {enabled: true, helmRepo: true}}}";
    let blueprint = read(json!({}), profile, "").unwrap();
    let unresolved = render(&blueprint, &answered(&blueprint, |_| Value::Null), Some(&before));
    assert!(unresolved.content.components.contains_key(&Key::new("home", "db")));
}

#[test]
fn an_earlier_id_does_not_approve_the_removal_of_what_was_added_since() {
    let (start, off) = (revision(1, content(json!({}))), json!({"enabled": false}));
    let without_web = input(json!({"services": {"web": off}}), json!({}));
    let id = Plan::new(Some(&start), &without_web.content, &Default::default()).id;
    let with_cache =
        input(json!({"services": {"web": off, "cache": {"enabled": true}}}), json!({}));
    let Decision::AwaitApproval { updates: Some(next), .. } =
        decide(&mesh(json!({})), Some(&start), &with_cache)
    else {
        panic!("no update goes ahead")
    };
    let (split_from, added_since_split) = (next.draft.split_from, next.draft.added_since_split);
    let base = Revision { split_from, added_since_split, ..revision(2, next.draft.content) };
    assert!(matches!(
        decide(&mesh(json!({"approvePlan": id})), Some(&base), &without_web),
        Decision::AwaitApproval { updates: None, .. }
    ));
}

#[test]
fn a_policy_follows_its_component_to_another_namespace() {
    let moved = |entry| content(json!({"deploymentNamespace": "x", "services": {"db": entry}}));
    let change = assess(&content(json!({})), &moved(json!({"enabled": false, "removal": "Keep"})));
    assert!(change.impacts.iter().all(|impact| !impact.uninstalls));

    let (target, in_force) =
        (revision(1, content(json!({}))), revision(2, moved(json!({"removal": "Forbid"}))));
    let (back, _) = roll_back(
        &target,
        Some(&in_force),
        &mesh(json!({})),
        &Default::default(),
        &Default::default(),
    );
    assert_eq!(back.content.components[&Key::new("home", "db")].removal, RemovalPolicy::Forbid);
}

#[test]
fn auto_prune_waits_for_a_new_component_that_may_be_a_rename_with_keep() {
    let (base, flags) = (revision(1, content(json!({}))), Default::default());
    let change = assess(&base.content, &content(json!({"services": {"web": {"enabled": false}}})));
    let decided = |left_out| {
        super::decide(&change, &mesh(json!({"autoPrune": true})), Some(&base), left_out, &flags)
    };
    assert!(matches!(decided(LeftOut::Components), Decision::Record(_)));
    assert!(matches!(
        decided(LeftOut::PossibleSuccessor),
        Decision::AwaitApproval { updates: None, .. }
    ));
}

#[test]
fn lost_settings_know_in_which_workspace_each_service_account_is() {
    let secret = Key::new("platform-mesh-system", "s");
    let lost = LostSettings { connections: [(secret, Some("root".into()))].into() };
    let revoked = |path| {
        let spec = json!({"kcp": {"providerConnections": [{"secret": "s", "path": path, "apiExportNames": ["e"]}]}});
        lost.revoked_by(&input(json!({}), spec).content.settings, &Default::default()).len()
    };
    assert_eq!([revoked("root"), revoked("root:x")], [0, 1]);
}
