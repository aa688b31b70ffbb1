use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::generators::any_value;
use crate::base::{Path, Step};

#[test]
fn scalars_mean_what_they_mean_in_go() {
    let cases = json!({
        "y": true, "On": true, "NO": false, "yEs": "yEs", "'yes'": "yes", "~": null, "Null": null,
        "0644": 420, "0o644": 420, "0x1F": 31, "0b11": 3, "1_000": 1000, "089": 89, "-0x10": -16,
        "1.10": 1.1, "1.0": 1, "1e3": 1000, ".5": 0.5, "1_0.5": 10.5, "1e999": "1e999",
        "9007199254740993": 9_007_199_254_740_993_u64, "2026-01-02": "2026-01-02",
        "12:30": "12:30", "${NAME}": "${NAME}", "+inf": "+inf", "1.2.3": "1.2.3", "0x+1": "0x+1",
        "!!str 5": "5", "!!binary aGk=": "hi", "!!int '5'": 5, "|\n  last": "last", "0é": "0é",
    });
    for (written, meant) in cases.as_object().unwrap() {
        assert_eq!(&parse(&format!("key: {written}")).unwrap()["key"], meant, "{written}");
    }
}

#[test]
fn keys_become_strings_and_the_last_one_wins_whole() {
    let read = parse("8080: a\non: b\nk: {x: 1}\nk: {z: 2}").unwrap();
    assert_eq!(read, json!({"8080": "a", "true": "b", "k": {"z": 2}}));
}

#[test]
fn a_merge_acts_where_it_stands() {
    let text = "p: &p {a: 1, b: 1}\nq: &q {a: 2, c: 2}\nr:\n  a: 0\n  <<: [*p, *q]\n  b: 3";
    assert_eq!(parse(text).unwrap()["r"], json!({"a": 1, "b": 3, "c": 2}));
}

#[test]
fn other_ways_of_saving_a_file_change_nothing() {
    let clean = "a:\n  b: |\n    one\n    two\n  c: [1]\n";
    let expected = parse(clean).unwrap();
    let json = serde_json::to_string_pretty(&expected).unwrap();
    for variant in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("# note\n---\n{clean}...\n"),
        format!("---\n---\n{clean}---\n"),
        json.replace("  ", "\t"),
    ] {
        assert_eq!(parse(&variant).unwrap(), expected, "{variant:?}");
    }
}

#[test]
fn errors_give_the_line_and_not_the_text() {
    for (text, line) in
        [("a: 1\nb: {{ .hunter2 }}", 2), ("a: 1\n\nb: 'hunter2", 3), ("a: *hunter2", 1)]
    {
        let error = parse(text).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn bombs_are_refused_and_many_plain_aliases_are_not() {
    let level = |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("k0: &a0 ha\n{}", (1..20).map(level).collect::<String>());
    assert!(parse(&laughs).unwrap_err().message.contains("aliases"));

    let rung = |n: usize| format!("k{n}: &a{n} [*a{}]\n", n - 1);
    let ladder = format!("k0: &a0 x\n{}", (1..200).map(rung).collect::<String>());
    assert!(parse(&ladder).unwrap_err().message.contains("levels deep"));
    assert!(parse(&"[".repeat(100_000)).is_err());

    let many = format!("a: &a {{k: v}}\nb: [{}]", "*a,".repeat(5000));
    assert_eq!(parse(&many).unwrap()["b"][4999], json!({"k": "v"}));
}

#[test]
fn a_path_leads_to_the_line_that_counts() {
    let text = "x: 1\n---\na:\n  b: 1\na:\n  b:\n  - k: 1\n  - k: 2\n";
    let second = Path::of(["a", "b"]).join(&[Step::Index(1), Step::Key("absent".into())]);
    assert_eq!(line_of(text, 1, &second), Some(8));
    assert_eq!(line_of(text, 0, &second), None);
}

#[test]
fn ordinary_values_are_written_as_block_yaml() {
    let value = json!({"image": {"tag": "1.10"}, "args": ["on"]});
    assert_eq!(to_string(&value), "args:\n- \"on\"\nimage:\n  tag: \"1.10\"\n");
    assert_eq!(to_string(&json!({"minimum": 1.0})), "minimum: 1.0\n");
}

proptest! {
    #[test]
    fn no_text_panics(text in r#"[-a-c0-9:&*!|>'"{}\[\],#?%<é\t\r\n ]{0,60}"#) {
        if let Err(error) = documents(&text) {
            prop_assert!(!error.message.is_empty());
        }
        line_of(&text, 0, &Path::of(["a", "b"]));
    }

    #[test]
    fn what_is_written_reads_back(value in any_value()) {
        prop_assert_eq!(parse(&to_string(&value)).unwrap(), value);
    }
}
