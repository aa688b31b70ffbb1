use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::model::ocm::{Failures, Unresolved};
use crate::model::profile::tests::{answered, read};
use crate::model::render::render;
use crate::object::Key;

/// The specs of the source and release that a service gets from this access, or why it gets none.
fn delivered(
    spec: Value,
    technology: &str,
    mut service: Value,
    access: Value,
) -> Result<Vec<Value>, String> {
    service["enabled"] = true.into();
    let profile =
        json!({"components": {"deploymentTechnology": technology, "services": {"a": service}}});
    let blueprint = read(spec, &profile.to_string(), "").unwrap();
    let status = json!({"resource": {"version": "9.9.9", "access": access}, "additional": {"tag": "3.1.0-alpine"}});
    let resolutions = answered(&blueprint, |_| status.clone());
    if let Some((_, cause)) = resolutions.unresolved().next() {
        return Err(cause.unwrap().to_owned());
    }
    let content = render(&blueprint, &resolutions, None).content;
    Ok(content
        .components
        .values()
        .flat_map(|component| component.objects())
        .map(|object| object.value()["spec"].take())
        .collect())
}

fn argo_source(spec: Value, service: Value, access: Value) -> Value {
    delivered(spec, "argocd", service, access).unwrap()[0]["source"].take()
}

#[test]
fn a_chart_in_a_helm_repository_has_the_name_and_version_of_its_access() {
    let chart = |service: Value, access: Value| {
        let spec =
            delivered(json!({}), "fluxcd", service, access).unwrap()[1]["chart"]["spec"].take();
        format!("{} {}", spec["chart"].as_str().unwrap(), spec["version"].as_str().unwrap())
    };
    let (plain, url) = (json!({"helmRepo": true}), "https://charts");
    let access = json!({"helmRepository": url, "helmChart": "valkey:0.9.2"});
    assert_eq!(chart(plain.clone(), access.clone()), "valkey 0.9.2");
    assert_eq!(
        chart(
            plain.clone(),
            json!({"helmRepository": url, "helmChart": "valkey", "version": "1.0.0"})
        ),
        "valkey 1.0.0"
    );
    assert_eq!(chart(plain, json!({"helmRepository": url})), "a 9.9.9");
    // Another name would make Flux uninstall what runs under the name in the profile.
    assert_eq!(chart(json!({"helmRepo": true, "chart": "redis"}), access.clone()), "redis 0.9.2");
    let pointed = json!({"helmRepo": true, "chartResources": {"annotations": {"version-path": "status.additional.tag"}}});
    assert_eq!(chart(pointed, access), "valkey 3.1.0-alpine");
}

#[test]
fn argo_cd_gets_sources_in_a_form_that_it_can_pull() {
    let source = |access| argo_source(json!({}), json!({}), access);
    assert_eq!(
        source(json!({"helmRepository": "oci://host/charts", "helmChart": "valkey:0.9.2"})),
        json!({"repoURL": "host/charts", "chart": "valkey", "targetRevision": "0.9.2"})
    );
    assert_eq!(
        source(json!({"imageReference": "host/charts/app:1.2.0_build.7@sha256:ab"})),
        json!({"repoURL": "host/charts", "chart": "app", "targetRevision": "1.2.0+build.7"})
    );
    assert_eq!(
        source(json!({"repoUrl": "https://git", "ref": "refs/heads/main", "commit": "abc"})),
        json!({"repoURL": "https://git", "path": "a", "targetRevision": "abc"})
    );
    let with_image = json!({"imageResources": [{"annotations": {"artifact": "image"}}]});
    let source = argo_source(json!({}), with_image, json!({"imageReference": "host/app:1.0.0"}));
    assert!(source["helm"]["values"].as_str().unwrap().contains("3.1.0-alpine"), "{source}");
}

#[test]
fn a_digest_is_used_when_it_is_asked_for_or_there_is_no_tag() {
    let reference = |resolved: bool, text: &str| {
        let specs = delivered(
            json!({"pinChartDigests": resolved}),
            "fluxcd",
            json!({}),
            json!({"imageReference": text}),
        );
        specs.map(|mut specs| specs[0]["ref"].take())
    };
    assert_eq!(reference(false, "host/app:1.0.0@sha256:ab"), Ok(json!({"tag": "1.0.0"})));
    assert_eq!(
        reference(true, "host/app:1.0.0@sha256:ab"),
        Ok(json!({"tag": "1.0.0", "digest": "sha256:ab"}))
    );
    assert_eq!(
        reference(false, "host/app@sha256:ab"),
        Ok(json!({"tag": "9.9.9", "digest": "sha256:ab"}))
    );
    assert!(reference(true, "host/app:1.0.0").unwrap_err().contains("spec.pinChartDigests needs"));
    assert_eq!(
        argo_source(
            json!({"pinChartDigests": true}),
            json!({}),
            json!({"imageReference": "host/app:1.0.0@sha256:ab"})
        ),
        json!({"repoURL": "oci://host/app", "path": ".", "targetRevision": "sha256:ab"})
    );
}

#[test]
fn a_local_blob_is_refused_with_the_remedy() {
    let refusal = delivered(json!({}), "fluxcd", json!({}), json!({"localReference": "sha256:ab"}));
    assert!(refusal.unwrap_err().contains("--upload-as ociArtifact"));
}

#[test]
fn a_failure_stays_as_first_reported_until_it_says_something_new() {
    let mut failures = Failures::default();
    let mut report = |generation: i64, cause: Option<&str>| {
        let now = cause.map(|cause| Unresolved::failed(cause.into())).unwrap_or_default();
        let mut all = BTreeMap::from([(Key::new("home", "a"), now)]);
        failures.steady(&mut all, |_| generation, Instant::now());
        let (_, reported) = all.pop_first().unwrap();
        (reported.has_failed, reported.cause.unwrap_or_default())
    };
    let first = "app:2.0.0: reset on port 40001";
    assert_eq!(report(1, Some(first)), (true, first.into()));
    assert_eq!(report(1, None), (true, first.into()), "OCM tries again");
    assert_eq!(report(1, Some("app:2.0.0: reset on port 40002")), (true, first.into()));
    assert_eq!(report(2, Some(first)), (false, first.into()), "it may be about the earlier spec");
    assert_eq!(report(2, None), (false, String::new()));
    for news in [first, "app:3.0.0: reset on port 40001", "app:3.0.0: not found"] {
        assert_eq!(report(2, Some(news)), (true, news.into()));
    }
}

#[test]
fn what_ocm_leaves_open_for_a_minute_is_reported_and_holds_nothing_else() {
    let (start, minute) = (Instant::now(), Duration::from_secs(60));
    let report = |failures: &mut Failures, generation: i64, state: &Unresolved, time: Instant| {
        let mut all = BTreeMap::from([(Key::new("home", "a"), state.clone())]);
        let next = failures.steady(&mut all, |_| generation, time);
        let (_, reported) = all.pop_first().unwrap();
        (reported.has_failed, reported.is_overdue, next)
    };
    let waiting = (false, false, Some(start + minute));
    let pending = Unresolved { was_resolved: true, ..Unresolved::default() };
    let out_of_step = Unresolved { is_out_of_step: true, ..pending.clone() };
    for (state, has_failed) in [(&pending, false), (&out_of_step, true)] {
        let failures = &mut Failures::default();
        assert_eq!(report(failures, 1, state, start), waiting);
        for time in [start + minute, start + 2 * minute] {
            assert_eq!(report(failures, 1, state, time), (has_failed, true, None));
        }
    }

    // After an edit the Resource fails in the same words.
    let (failures, failed) = (&mut Failures::default(), Unresolved::failed("not found".into()));
    report(failures, 1, &failed, start);
    assert_eq!(report(failures, 2, &failed, start), waiting);
    for time in [start + minute, start + 2 * minute] {
        assert!(report(failures, 2, &failed, time).0);
    }
}

#[test]
fn a_lock_gives_the_same_objects_without_any_answer() {
    let access = json!({
        "imageReference": "http://host:5000/charts/a:1.0.0_build@sha256:0123456789",
        "commit": "0123456789".repeat(4),
    });
    let with = |more: Value| {
        let mut status = json!({"resource": {"version": "1.0.0", "access": access}});
        status["additional"] = json!({"registry": "host", "repository": "a", "tag": "2", "digest": "sha256:abcdef012"});
        crate::base::merge(&mut status["resource"]["access"], more);
        status
    };
    let image = json!({"annotations": {"artifact": "image", "repo": "oci"}});
    for technology in ["fluxcd", "argocd"] {
        for (switch, status) in [
            ("enabled", with(json!({}))),
            ("helmRepo", with(json!({"helmRepository": "https://charts", "helmChart": "b:1"}))),
            ("gitRepo", with(json!({"repoUrl": "https://git/a"}))),
        ] {
            let service = json!({"enabled": true, switch: true, "imageResources": [image]});
            let profile = json!({"components": {"deploymentTechnology": technology, "services": {"a": service}}});
            let content = |spec: Value, status: &Value| {
                let blueprint = read(spec, &profile.to_string(), "").unwrap();
                render(&blueprint, &answered(&blueprint, |_| status.clone()), None).content
            };
            for digests in [false, true] {
                let resolved = content(json!({"pinChartDigests": digests}), &status);
                let pins = resolved.components[&Key::new("home", "a")].to_pins("home");
                let locked =
                    content(json!({"pinChartDigests": digests, "pins": pins}), &Value::Null);
                assert_eq!(locked.digest(), resolved.digest(), "{technology} {switch} {digests}");
            }
        }
    }
}

#[test]
fn a_pin_that_does_not_fit_is_named_by_its_key() {
    let profile = "components: {services: {a: {enabled: true}, b: {enabled: true, gitRepo: true}}}";
    for (name, pin, cause) in [
        ("a-chart", json!({"version": ">=1.0"}), "must be one version"),
        ("b-chart", json!({"version": "main"}), "must be a commit"),
        ("a-chart", json!({"version": "1", "digest": "abc"}), "`digest` must be"),
        (
            "a-chart",
            json!({"version": "1", "helmRepository": "https://a"}),
            "given by `ociRepository`",
        ),
        ("a-chart", json!({"version": "1", "ociRepository": "host/a:1"}), "without a tag"),
        (
            "a-chart",
            json!({"version": "1", "ociRepository": "h/a", "tagOnly": true}),
            "more than one",
        ),
        ("a-chart", json!({"version": "1", "registry": "host"}), "given together"),
    ] {
        let error = read(json!({"pins": {name: pin}}), profile, "").err().unwrap().to_string();
        assert!(
            error.starts_with(&format!("spec.pins.{name}: ")) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn an_image_whose_path_does_not_fit_is_refused_with_its_key() {
    let image = |name, path| json!({"name": name, "annotations": {"artifact": "image", "repo": "oci", "for": "a", "path": path}});
    for (values, cause) in
        [(json!({"image": "nginx"}), "which is no map"), (json!({}), "overlaps image")]
    {
        let service = json!({"enabled": true, "values": values, "imageResources": [image("x", "image"), image("y", "image.tag")]});
        let profile = json!({"components": {"services": {"a": service}}}).to_string();
        let error = read(json!({}), &profile, "").err().unwrap().to_string();
        assert!(
            error.contains("a.imageResources[1]: Resource y: ") && error.contains(cause),
            "{error}"
        );
    }
}
