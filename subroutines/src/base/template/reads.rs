//! Which variables a template reads. The reads tell whose template it is, and which values to copy.

use std::collections::BTreeSet;

use super::scan::{Code, MAX_CALL_DEPTH, TemplateAction};

/// What a template reads from the top-level dot.
#[derive(Default, Debug, PartialEq)]
pub(crate) struct Reads<'a> {
    /// Each field is a list of keys from the top. No list is empty.
    pub fields: BTreeSet<Vec<&'a str>>,
    /// Whether the template looks up a name that is only known at run time.
    pub by_computed_name: bool,
    /// Whether the template uses all variables as one value, as `{{ . }}` does.
    pub as_a_whole: bool,
    /// The fields that the template reads from any other dot, such as the dot inside a `range`.
    pub inner_names: BTreeSet<&'a str>,
}

/// Whether `.` and `$` are the top-level dot at some place.
#[derive(Clone, Copy)]
struct Dots {
    dot: bool,
    dollar: bool,
}

#[derive(Default)]
struct ReadFinder<'a> {
    reads: Reads<'a>,
    /// The open blocks.
    scopes: Vec<Dots>,
    /// Variables that hold the top-level dot.
    aliases: BTreeSet<&'a str>,
    /// Named templates that are called with the top-level dot.
    called: BTreeSet<&'a str>,
}

impl<'a> Code<'a> {
    pub fn reads(&self) -> Reads<'a> {
        let mut walk = ReadFinder::default();
        // A named template is usually defined before the call that shows what its dot is.
        for _ in 0..MAX_CALL_DEPTH {
            let known = walk.called.len();
            walk = ReadFinder { called: walk.called, ..ReadFinder::default() };
            for action in &self.actions {
                walk.visit(action);
            }
            if walk.called.len() == known {
                break;
            }
        }
        walk.reads
    }
}

impl<'a> ReadFinder<'a> {
    fn visit(&mut self, action: &TemplateAction<'a>) {
        let is_else = action.word(0) == "else";
        if is_else || action.word(0) == "end" {
            self.scopes.pop();
        }
        let outer = self.scopes.last().copied().unwrap_or(Dots { dot: true, dollar: true });
        let (keyword, start) = (action.word(is_else.into()), action.pipeline_start());
        let is_only_top = start + 1 == action.tokens.len()
            && self.keys_from_top(action, start, outer).is_some_and(|keys| keys.is_empty());
        let is_assignment = start >= 2 && matches!(action.word(start - 1), ":=" | "=");
        let passes_top_on = is_only_top
            && keyword != "range"
            && (is_assignment || matches!(keyword, "with" | "template" | "block"));

        if !passes_top_on {
            for index in start..action.tokens.len() {
                self.note_read(action, index, outer);
            }
        } else if is_assignment {
            self.aliases.insert(action.word(start - 2));
        } else if keyword != "with" {
            self.called.insert(action.word(1));
        }

        let is_called_with_top = self.called.contains(action.word(1));
        self.scopes.extend(match keyword {
            "with" | "range" => Some(Dots { dot: passes_top_on, ..outer }),
            "define" | "block" => {
                Some(Dots { dot: is_called_with_top, dollar: is_called_with_top })
            }
            _ => (keyword == "if" || is_else).then_some(outer),
        });
    }

    fn note_read(&mut self, action: &TemplateAction<'a>, index: usize, scope: Dots) {
        let Some(mut keys) = self.keys_from_top(action, index, scope) else {
            let field = action.word(index).trim_start_matches('$').strip_prefix('.');
            self.reads.inner_names.extend(
                field.and_then(|path| path.split('.').next()).filter(|name| !name.is_empty()),
            );
            return;
        };
        let is_indexed = index > 0 && action.word(index - 1) == "index";
        if is_indexed {
            keys.extend(action.tokens[index + 1..].iter().map_while(|arg| plain_text(arg.text)));
        }
        if !keys.is_empty() {
            self.reads.fields.insert(keys);
        } else if is_indexed {
            self.reads.by_computed_name = true;
        } else {
            self.reads.as_a_whole = true;
        }
    }

    /// `None` unless the token at `index` reads from the top-level dot.
    fn keys_from_top(
        &self,
        action: &TemplateAction<'a>,
        index: usize,
        scope: Dots,
    ) -> Option<Vec<&'a str>> {
        let mut parts = action.word(index).split('.');
        let is_top = match parts.next()? {
            "" => scope.dot,
            "$" => scope.dollar,
            variable => self.aliases.contains(variable),
        };
        (is_top && action.reads_at(index)).then(|| parts.filter(|key| !key.is_empty()).collect())
    }
}

/// What a string literal without escapes says.
fn plain_text(token: &str) -> Option<&str> {
    let inside = |quote| token.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').filter(|text| !text.contains('\\')).or_else(|| inside('`'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_from_the_top_counts() {
        for (text, expected) in [
            (r#"services {{ .a.b | f ".c" (g .d).e .5 }}{{/* .f */}}"#, "a.b d"),
            ("{{ range .a }}{{ .b }}{{ $.c }}{{ else }}{{ .d }}{{ end }}{{ .e }}", "a c d e"),
            ("{{ with .a }}{{ .b }}{{ else with .c }}{{ .d }}{{ end }}{{ .e }}", "a c e"),
            ("{{ $top := . }}{{ range $x := .a }}{{ $x.b }}{{ $top.c }}{{ end }}", "a c"),
            (
                r#"{{ index . "a" `b` 0 "c" }}{{ index .d "e-f" }}{{ with $ }}{{ .g }}{{ end }}"#,
                "a.b d.e-f g",
            ),
            (
                r#"{{ define "t" }}{{ .a }}{{ end }}{{ define "u" }}{{ $.b }}{{ end }}{{ template "t" . }}"#,
                "a",
            ),
            ("{{ .a", "a"),
        ] {
            let reads = Code::of(text).reads();
            let fields = Vec::from_iter(reads.fields.iter().map(|keys| keys.join(".")));
            assert_eq!(fields.join(" "), expected, "{text}");
            assert!(!reads.as_a_whole && !reads.by_computed_name, "{text}");
        }
        for text in ["{{ . }}", "{{ toYaml $ }}", "{{ range $k, $v := . }}{{ end }}"] {
            assert!(Code::of(text).reads().as_a_whole, "{text}");
        }
        assert!(Code::of("{{ index . .a }}").reads().by_computed_name);
    }
}
