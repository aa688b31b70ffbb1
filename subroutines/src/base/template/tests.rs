use proptest::prelude::*;
use serde_json::json;

use super::*;

fn render(text: &str) -> Result<String, TemplateError> {
    let variables = json!({"port": "443", "zero": 0, "list": ["a", "b"], "map": {"k": "v"}});
    Templates::new(Stopwatch::none()).render(text, &[variables.as_object().unwrap()])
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
        assert!(matches!(error, TemplateError::Broken { .. }), "{text}: {error}");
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
        r#"{{ $s := "x" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}"#.into(),
    ] {
        let result = render(&text);
        assert!(matches!(result, Err(TemplateError::PastLimit(_))), "{:.60}: {result:?}", text);
    }
}

proptest! {
    #[test]
    fn no_template_panics(
        text in r#"(\{\{|\}\}|if|end|else|range|index|nindent|slice|\.list|\.|\$|-?[0-9]|[ ()|"`'é\\/*-]){0,14}"#
    ) {
        if let Ok(output) = render(&text) {
            prop_assert!(text.contains("{{") || output == text);
        }
    }
}
