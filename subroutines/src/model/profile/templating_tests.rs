use serde_json::{Value, json};

use super::tests::{object, read};

/// What becomes of a Helm value in each layer that has templates, with the warnings or the error.
fn in_each_layer(text: &str, keys: Value) -> [Result<(Value, Vec<String>), String>; 3] {
    let mut entry = json!({"enabled": true, "values": {"v": text}});
    crate::base::merge(&mut entry, keys);
    let mut infra =
        json!({"name": "a", "interval": "1m", "targetNamespace": "x", "ocmResourceName": "c"});
    crate::base::merge(&mut infra, entry.clone());
    [
        (json!({}), json!({"components": {"services": {"a": entry}}})),
        (json!({}), json!({"infra": {"traefikCRDs": infra, "x": 1}})),
        (json!({"values": {"a": entry}}), json!({})),
    ]
    .map(|(spec, mut profile)| {
        if let Some(entry) = profile.pointer_mut("/infra/traefikCRDs") {
            entry["ocmComponentName"] = "c".into();
        }
        let blueprint = read(spec, &profile.to_string(), "").map_err(|e| e.to_string())?;
        let warnings = blueprint.warnings().iter().map(|w| w.message.clone()).collect();
        Ok((object(&blueprint, "HelmRelease", "a")["spec"]["values"]["v"].take(), warnings))
    })
}

fn assert_gives(text: &str, keys: Value, expected: &str) {
    for result in in_each_layer(text, keys) {
        assert_eq!(result, Ok((expected.into(), Vec::new())), "{text}");
    }
}

#[test]
fn another_programs_template_arrives_as_written_and_without_a_warning() {
    for text in [
        "{{ range .Alerts }}{{ .Labels.job }} on {{ .port }} needs a look. {{ end }}",
        r#"{{ if eq .Status "firing" }}red{{ else }}green{{ end }}"#,
        r#"{{ define "team.subject" }}x{{ end }}"#,
        r#"{{ template "slack.default.title" . }}"#,
        "{{ toYaml .Values.podLabels }}",
        "{{ toYaml .Values }}",
        r#"{{ .Values.tier | default "free" }}"#,
        "{{ $labels.job }} is slow",
        r#"{"legendFormat": "{{node}}:{{port}}"}"#,
        r#"{{ include "shop.name" . }}"#,
        "{{ . }}",
        "{{ .password | b64dec }} {{ .username }}",
        "baseDomain: ${{ secrets.TOKEN }} {{#each a}} {{",
    ] {
        assert_gives(text, json!({}), text);
    }
}

#[test]
fn escapes_constants_and_optional_keys_work() {
    assert_gives(r#"{{ "{{" }} a }} {{ print 1 }}"#, json!({}), "{{ a }} 1");
    assert_gives("{{ .port }}/{{ `{{ $labels.job }}` }}", json!({}), "8443/{{ $labels.job }}");
    assert_gives("{{ .own | default .port }}{{ if .other }}x{{ end }}", json!({}), "8443");
    assert_gives("{{ with .own }}x{{ else with .port }}{{ . }}{{ end }}", json!({}), "8443");
}

#[test]
fn a_mixed_template_is_refused_with_the_escape() {
    for text in [
        "{{ .baseDomain }}/{{ $labels.job }}",
        "{{ .baseDomain }}/{{ .Release.Name }}",
        "{{ .baseDomain }}{{ range .Alerts }}x{{ end }}",
        "{{ .baseDomain }}{{ toYaml .Values.podLabels }}",
        r#"{{ .baseDomain }}{{ include "name" 1 }}"#,
        r#"{{ .baseDomain }}{{ template "name" . }}"#,
        "{{ .baseDomain }} {{ .username }}",
        "{{ .baseDomain }} {{ . }}",
        r#"{{ define "t" }}{{ .Status }}{{ end }}# https://{{ .baseDomain }}"#,
        r#"{{ define "t" }}https://{{ .baseDomain }}{{ end }}"#,
        "{{ range .Alerts }}https://{{ .baseDomain }}/{{ .Labels.job }}{{ end }}",
        "{{ (.).baseDomain }}",
    ] {
        for result in in_each_layer(text, json!({})) {
            assert!(
                result.as_ref().is_err_and(|error| error.contains("{{ `{{ ... }}` }}")),
                "{text}: {result:?}"
            );
        }
        assert_gives(text, json!({"templates": false}), text);
    }
}

#[test]
fn one_layer_switches_templates_off_for_the_values_of_all() {
    let profile = "components: {services: {a: {enabled: true, targetNamespace: '{{ .protocol }}', \
        values: {'{{ .port }}': '{{ .port }}'}}, b: {enabled: true, values: {v: '{{ .port }}'}}}}";
    let blueprint = read(json!({"values": {"a": {"templates": false}}}), profile, "").unwrap();
    let [a, b] = ["a", "b"].map(|name| object(&blueprint, "HelmRelease", name)["spec"].take());
    assert_eq!(a["values"], json!({"{{ .port }}": "{{ .port }}"}));
    assert_eq!([&a["targetNamespace"], &b["values"]["v"]], ["https", "8443"]);
}

#[test]
fn a_template_that_was_likely_meant_for_the_operator_gets_a_warning() {
    for (text, warning) in [
        ("{{ .baseDomian }}", "did you mean `.baseDomain`?"),
        ("{{ baseDomain }}", "did you mean `.baseDomain`?"),
        (r#"{{ .tier | default "free" }}"#, "reads only keys that are not defined"),
        ("{{ .prot }}", "did you mean `.port`?"),
        ("{{ .releaseNamespace }}", "did you mean `.helmReleaseNamespace`?"),
        ("{{ .Values.baseDomain }}", "did you mean `.baseDomain`?"),
        (r#"{{ $name := "baseDomain" }}{{ index . $name }}"#, "did you mean `.baseDomain`?"),
    ] {
        let [Ok((value, warnings)), ..] = in_each_layer(text, json!({})) else { panic!("{text}") };
        assert!(value == text && warnings.concat().contains(warning), "{text}: {warnings:?}");
    }
}

#[test]
fn a_key_that_a_template_reads_is_not_taken_for_a_slip() {
    let profile = "components: {services: {a: {enabled: true, tier: free, values: {v: '{{ .services.a.tier }}'}}}}";
    assert_eq!(read(json!({}), profile, "").unwrap().warnings(), []);
}
