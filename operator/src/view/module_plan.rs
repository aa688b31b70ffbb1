//! Hiding in the text of OpenTofu's plan, which itself hides only what is declared sensitive.

use serde_json::{Value, json};

use super::Hiding;

const HEREDOC_START: &str = "<<-EOT";
const HEREDOC_END: &str = "EOT";

impl Hiding {
    /// `plan`, in which each attribute's value is hidden as a Helm value of that name would be.
    pub fn in_module_plan(self, plan: &str) -> String {
        let (mut lines, mut shown) = (plan.split_inclusive('\n'), String::new());
        while let Some(line) = lines.next() {
            let (name, value) = line.split_once(" = ").unwrap_or(("", line));
            let key = name.trim_matches([' ', '+', '-', '~', '"']);
            let content = value.trim_start_matches([' ', '+', '-', '~']);
            shown += &line[..line.len() - content.len()];
            if content.trim_end().trim_end_matches("# forces replacement").trim_end()
                == HEREDOC_START
            {
                let is_end = |line: &&str| {
                    line.split([' ', ',', '\n']).find(|word| !word.is_empty()) == Some(HEREDOC_END)
                };
                let length = lines.clone().take_while(|line| !is_end(line)).count();
                let text: String = lines.by_ref().take(length).collect();
                shown += content;
                match self.replacement(key, &text) {
                    Some(replacement) => {
                        let indentation = text.len() - text.trim_start_matches(' ').len();
                        shown += &format!("{:indentation$}{replacement}\n", "");
                    }
                    None => shown += &text,
                }
            } else if content.starts_with('"') {
                shown += &self.in_quoted(key, content);
            } else {
                shown += content;
            }
        }
        shown
    }

    /// Hides the values in `"old" -> "new"`, or in a single quoted text with what follows it.
    fn in_quoted(self, key: &str, mut rest: &str) -> String {
        let mut shown = String::new();
        while let Some(start) = rest.find('"') {
            let mut is_escaped = false;
            let closes = |c| {
                let is_end = c == '"' && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            };
            let end =
                rest[start + 1..].find(closes).map_or(rest.len(), |length| start + length + 2);
            let quoted = &rest[start..end];
            let text = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
            shown += &rest[..start];
            shown += self.replacement(key, &text).as_deref().unwrap_or(quoted);
            rest = &rest[end..];
        }
        shown + rest
    }

    fn replacement(self, key: &str, text: &str) -> Option<String> {
        match self.masked(&json!({key: text}), None)[key].take() {
            Value::String(shown) if shown != text => Some(shown),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = r#"  # local_file.config["a b"] will be updated in-place
  ~ resource "local_file" "config" {
      ~ content  = <<-EOT
          + requirepass hunter2
        EOT
      ~ title    = "a \"shop\"" -> "the shop"
      + password = "hunter2"
      + name     = "shop"
      + lines    = [
          + "mysql -phunter2",
        ]
    }
"#;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let expected = PLAN
            .replace("+ requirepass hunter2", "(hidden)")
            .replace("\"hunter2\"", "(hidden)")
            .replace("\"mysql -phunter2\"", "(hidden)");
        assert_eq!(Hiding::Secrets.in_module_plan(PLAN), expected);
        assert_eq!(Hiding::Nothing.in_module_plan(PLAN), PLAN);
    }

    #[test]
    fn what_is_posted_has_only_the_size_of_free_text() {
        let posted = Hiding::SecretsAndFreeText.in_module_plan(PLAN);
        assert!(posted.contains("~ title    = (text, 8 bytes) -> (text, 8 bytes)\n"), "{posted}");
        assert!(posted.contains("+ name     = \"shop\"\n"), "{posted}");
    }
}
