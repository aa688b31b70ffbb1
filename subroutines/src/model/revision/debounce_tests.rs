use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::VersionDebouncer;
use crate::model::profile::Blueprint;
use crate::model::profile::tests::{answered, at_version, blueprint};
use crate::model::render::render;

/// The services `a` and `b`, each with a chart, and `a` with this image.
fn with_image(image: Value) -> Blueprint {
    let mut image = image;
    image["annotations"] = json!({"artifact": "image", "repo": "oci"});
    let services =
        json!({"a": {"enabled": true, "imageResources": [image]}, "b": {"enabled": true}});
    blueprint(&json!({"components": {"services": services}}).to_string())
}

/// A version, or a version that has stayed in the status and a reason why it is not Ready.
fn status(state: &str) -> Value {
    let (version, reason) = state.split_once(' ').unwrap_or((state, ""));
    let mut status = at_version(version);
    if !reason.is_empty() {
        status["conditions"] = json!([{"type": "Ready", "status": "False", "reason": reason}]);
    }
    status
}

struct Clock(VersionDebouncer, Instant);

impl Clock {
    /// A clock whose debouncer has accepted version 1 of everything.
    fn after_install(blueprint: &Blueprint) -> Self {
        let mut clock = Self(VersionDebouncer::default(), Instant::now());
        assert_eq!(clock.taken(0, blueprint, ["1", "1", "1"]), "1 1 1");
        clock
    }

    /// The versions to render with, when `a-chart`, `a-image` and `b-chart` are in these states.
    fn taken(&mut self, second: u64, blueprint: &Blueprint, states: [&str; 3]) -> String {
        let index =
            |name: &str| ["a-chart", "a-image"].iter().position(|n| *n == name).unwrap_or(2);
        let offered = answered(blueprint, |name| status(states[index(name)]));
        let artifacts =
            self.0.update(&offered, Duration::from_secs(5), self.1 + Duration::from_secs(second));
        artifacts.values().map(|resolved| resolved.artifact.version()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_chart_stays_while_its_image_fails_and_other_components_move() {
    let blueprint = with_image(json!({}));
    let mut clock = Clock::after_install(&blueprint);
    let failing = ["2", "1 GetOCMResourceFailed", "2"];
    assert_eq!(clock.taken(10, &blueprint, failing), "1 1 1");
    assert_eq!(clock.taken(15, &blueprint, failing), "1 1 2");
    assert_eq!(clock.taken(600, &blueprint, failing), "1 1 2");
    assert_eq!(clock.taken(601, &blueprint, ["2", "2", "2"]), "1 1 2");
    assert_eq!(clock.taken(606, &blueprint, ["2", "2", "2"]), "2 2 2");
}

#[test]
fn going_back_from_a_missing_image_never_pairs_the_new_chart_with_the_old_image() {
    let blueprint = with_image(json!({}));
    let mut clock = Clock::after_install(&blueprint);
    assert_eq!(clock.taken(10, &blueprint, ["2", "1 GetOCMResourceFailed", "1"]), "1 1 1");
    assert_eq!(
        clock.taken(600, &blueprint, ["2", "1", "1"]),
        "1 1 1",
        "the chart's turn is to come"
    );
    assert_eq!(clock.taken(601, &blueprint, ["1", "1", "1"]), "1 1 1");
    assert_eq!(clock.0.due(), None);
}

#[test]
fn a_resource_that_is_still_resolving_holds_all_versions_for_a_minute() {
    let blueprint = with_image(json!({}));
    for reason in ["1 ResolutionInProgress", "1 ResourceIsNotAvailable"] {
        let mut clock = Clock::after_install(&blueprint);
        assert_eq!(clock.taken(10, &blueprint, ["2", reason, "2"]), "1 1 1");
        assert_eq!(clock.taken(69, &blueprint, ["2", reason, "2"]), "1 1 1");
        assert_eq!(clock.taken(70, &blueprint, ["2", reason, "2"]), "1 1 2");
    }
}

#[test]
fn a_result_that_is_not_ready_is_never_accepted() {
    let blueprint = with_image(json!({}));
    let offered = answered(&blueprint, |name| {
        status(if name == "a-image" { "1 GetOCMResourceFailed" } else { "2" })
    });
    let rendered = render(&blueprint, &offered, None);
    let held: Vec<_> = rendered.held.values().flatten().map(|key| key.name()).collect();
    assert_eq!((held, rendered.content.components.len()), (vec!["a-image"], 1));
}

#[test]
fn a_new_question_takes_the_new_versions_of_its_component_along() {
    let mut clock = Clock::after_install(&with_image(json!({})));
    assert_eq!(
        clock.taken(10, &with_image(json!({"resource": "other"})), ["2", "2", "2"]),
        "2 2 1"
    );
}

#[test]
fn an_old_result_under_a_new_generation_gets_the_quiet_time() {
    let mut clock = Clock::after_install(&with_image(json!({})));
    let edited = with_image(json!({"resource": "other"}));
    assert_eq!(clock.taken(10, &edited, ["1", "1", "1"]), "1 1", "a lacks its image, and is held");
    assert_eq!(clock.taken(11, &edited, ["1", "7", "1"]), "1 7 1");
}

#[test]
fn resources_of_one_ocm_component_move_only_when_they_agree_on_its_version() {
    let blueprint =
        with_image(json!({"absoluteReferencePath": [{"name": "a"}, {"name": "chart"}]}));
    let unresolved = |image: &str| {
        let offered = answered(&blueprint, |name| {
            let mut status = at_version("1");
            status["component"] =
                json!({"component": "a", "version": if name == "a-image" { image } else { "2" }});
            status
        });
        offered.unresolved().count()
    };
    assert_eq!((unresolved("1"), unresolved("2")), (2, 0));
}

#[test]
fn resolutions_are_accepted_together() {
    let blueprint = blueprint("components: {services: {a: {enabled: true}, b: {enabled: true}}}");
    let (mut debouncer, start) = (VersionDebouncer::default(), Instant::now());
    let mut taken = |second: u64, a: &str, b: &str| {
        let status =
            |version: &str| if version.is_empty() { Value::Null } else { at_version(version) };
        let offered = answered(&blueprint, |name| status(if name == "a-chart" { a } else { b }));
        let artifacts =
            debouncer.update(&offered, Duration::from_secs(5), start + Duration::from_secs(second));
        artifacts.values().map(|resolved| resolved.artifact.version()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(taken(0, "1", ""), "", "b has not answered");
    assert_eq!(taken(5, "1", ""), "1", "b is a straggler");
    assert_eq!(taken(6, "1", "1"), "1 1", "all have answered");
    assert_eq!(taken(10, "2", "1"), "1 1");
    assert_eq!(taken(14, "2", "2"), "1 1");
    assert_eq!(taken(18, "2", "2"), "1 1");
    assert_eq!(taken(19, "2", "2"), "2 2", "quiet for 5 s");
    for second in 20..80 {
        assert_eq!(taken(second, &second.to_string(), "2"), "2 2");
    }
    assert_eq!(taken(80, "80", "2"), "80 2", "never quiet, but 60 s have passed");
}
