//! Paths into a document. Messages name a path, and never the value at that path.

use std::fmt;

use serde_json::Value;

/// The keys and list indexes that lead to a value.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Path(pub Vec<Step>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    /// A path through maps alone.
    pub fn of(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(keys.into_iter().map(|key| Step::Key(key.into())).collect())
    }

    pub fn find<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
    }

    /// Removes the key at this path, if it is there.
    pub(crate) fn remove_from(&self, root: &mut Value) {
        if let Some((Step::Key(key), parents)) = self.0.split_last()
            && let Some(Value::Object(map)) = root.pointer_mut(&Self(parents.to_vec()).pointer())
        {
            map.remove(key);
        }
    }

    pub fn join(&self, rest: &[Step]) -> Self {
        Self([&self.0, rest].concat())
    }

    /// The JSON pointer (RFC 6901).
    pub(crate) fn pointer(&self) -> String {
        let step = |step: &Step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
        };
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if !is_word(key) => write!(f, "[{key:?}]")?,
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_dots_stays_one_step() {
        let path = Path::of(["values", "istio.io/inject~"]).join(&[Step::Index(2)]);
        assert_eq!(path.to_string(), r#"values["istio.io/inject~"][2]"#);
        assert_eq!(path.pointer(), "/values/istio.io~1inject~0/2");
    }
}
