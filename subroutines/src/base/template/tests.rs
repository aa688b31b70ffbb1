use proptest::prelude::*;
use serde_json::json;

use super::*;

fn render(text: &str) -> Result<String, TemplateError> {
    let variables = json!({"port": "443", "zero": 0, "list": ["a", "b"], "map": {"k": "v"}});
    Templates::default().render(&Code::of(text), &[variables.as_object().unwrap()])
}

#[test]
fn actions_and_functions_work_as_in_the_go_operator() {
    for (text, expected) in [
        (r#"{{ if ne .port "443" }}:{{ .port }}{{ else }}none{{ end }}"#, "none"),
        (r#"{{ .absent | default "d" }}{{ default 7 .zero }}{{ default 7 .port }}"#, "d7443"),
        ("{{ range $i, $x := .list -}} {{ $i }}{{ $x }} {{- end }}{{/* c */}}", "0a1b"),
        (r#"{{ index . (print "po" "rt") }}{{ len $ }}"#, "4434"),
        ("m:{{ toYaml .map | nindent 2 }}{{ nindent 2 \" \" }}", "m:\n  k: v\n"),
        ("{{ indent 1 \"a\\n\\nb\" }}", " a\n\n b"),
        ("{{ if .absent.deeper }}x{{ end }}<no value>", "<no value>"),
    ] {
        assert_eq!(render(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn else_with_works_and_counting_the_work_changes_no_output() {
    for (text, expected) in [
        ("{{ with .zero }}a{{ else with .absent }}b{{ else with .port }}{{ . }}{{ end }}", "443"),
        ("{{ with .zero }}a{{ else with $x := .zero }}b{{- else -}} c {{- end -}} d", "cd"),
        ("{{ range .list -}}\n {{ with 0 }}{{ else with . }}{{ . }}{{ end }}{{ end }}", "ab"),
        (
            "{{ range .list }}{{ if eq . `a` }}{{ continue }}{{ end }}{{ . }}{{ break }}{{ end }}",
            "b",
        ),
        (
            r#"{{ define "t" -}} {{ .k }}{{ end }}{{ template "t" .map }}{{ block "b" . }}{{ .port }}{{ end }}"#,
            "v443",
        ),
        (
            r#"a {{- /* }} */ -}} {{ (.map).k }}{{ (index .list 1) }}{{ "|)}}" }}{{ -1 }}{{ 1.5 }}"#,
            "avb|)}}-11.5",
        ),
        (
            "{{ $n := 1 }}{{ $n = .port }}{{ or $n (index .list 9) }}{{ len .map }}{{ .map.k }}",
            "4431v",
        ),
    ] {
        assert_eq!(render(text).as_deref(), Ok(expected), "{text}");
    }
    let error = render("{{ .port\n}}{{ with 1 }}\n{{ else with 2 }}\n{{ nope }}{{ end }}");
    assert!(matches!(error, Err(TemplateError::UnknownName { line: Some(4), .. })), "{error:?}");
}

#[test]
fn a_template_pays_only_for_what_it_reads() {
    let service = json!({"values": {"k": "v", "large": "x".repeat(1000)}});
    let services = Value::from_iter((0..100).map(|n| (format!("s{n}"), service.clone())));
    let variables = Map::from_iter([("services".into(), services), ("port".into(), "1".into())]);
    for text in [
        "{{ .port }}/services/s1",
        "{{ .services.s0.values.k }}",
        r#"{{ index .services "s1" "values" "k" }}"#,
    ] {
        let mut templates = Templates::default();
        templates.render(&Code::of(text), &[&variables]).unwrap();
        assert!(MAX_TOTAL_WORK - templates.work_left < 2000, "{text}");
    }
}

#[test]
fn printing_an_undefined_variable_is_noticed() {
    for text in [
        "{{ .Release.Name }}",
        "{{ print .typo }}",
        r#"{{ printf "%s" .typo }}"#,
        "{{ urlquery .typo }}",
    ] {
        assert_eq!(render(text), Err(TemplateError::Undefined), "{text}");
    }
}

#[test]
fn errors_do_not_quote_the_template() {
    for text in ["{{ hunter2 }}", "{{ $hunter2 }}", "{{ \"hunter2", r#"{{ len 1 "hunter2" }}"#] {
        let error = render(text).unwrap_err();
        assert!(
            matches!(error, TemplateError::Broken { .. } | TemplateError::UnknownName { .. }),
            "{text}: {error}"
        );
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn endless_work_is_refused() {
    for text in [
        format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000)),
        format!("{{{{ {}1 }}}}", "(print \")\" ".repeat(5000)),
        format!("{{{{ if 0 }}}}{}{{{{ end }}}}", "{{ else if 0 }}".repeat(5000)),
        "{{ if 1 }}".repeat(5000),
        format!(
            r#"{{{{ $s := printf "%900000s" "" }}}}{{{{ len (print {}) }}}}"#,
            "$s ".repeat(3000)
        ),
        format!(r#"{{{{ $s := printf "%900000s" "" }}}}{}"#, "{{ $a := $s }}".repeat(3000)),
        r#"{{define "r"}}{{template "r" .}}{{end}}{{template "r" .}}"#.into(),
        "{{ range 10000 }}{{ range 10000 }}{{ end }}{{ end }}".into(),
        r#"{{ $s := printf "%900000s" "" }}{{ range 90000 }}{{ if eq $s $s }}{{ end }}{{ end }}"#
            .into(),
        r#"{{ range 90000 }}{{ $n := printf "%900000s" "" | len }}{{ end }}"#.into(),
        r#"{{ $s := "x" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}"#.into(),
    ] {
        let result = render(&text);
        assert!(matches!(result, Err(TemplateError::PastLimit(_))), "{:.60}: {result:?}", text);
    }
}

proptest! {
    #[test]
    fn no_template_panics(
        text in r#"(\{\{|\}\}|if|end|else|range|with|define|index|nindent|slice|\.list|\.|\$|-?[0-9]|[ ()|"`'é\\/*-]){0,14}"#
    ) {
        if let Ok(output) = render(&text) {
            prop_assert!(text.contains("{{") || output == text);
        }
    }
}
