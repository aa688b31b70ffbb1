//! Putting a resolved image into Helm values.

use serde_json::{Map, Value};

use super::{Artifact, Coordinates, ImageRole};
use crate::base::{Path, Step, is_on};

const COORDINATES: [&str; 3] = ["registry", "repository", "digest"];

/// Where in `values` the tag goes. The error says why the tag cannot go there without destroying something.
/// An empty value of any type is only a placeholder.
pub(crate) fn place(values: &Value, path: &Path) -> Result<Path, String> {
    let (mut value, mut place) = (values, Path::of(["values"]));
    for step in &path.0 {
        let step = match (step, value) {
            (Step::Key(key), Value::Array(items)) if !items.is_empty() => {
                key.parse().map_or_else(|_| step.clone(), Step::Index)
            }
            _ => step.clone(),
        };
        value = match &step {
            Step::Key(key) if value.is_object() || !is_on(value) => &value[key],
            Step::Key(_) => return Err(format!("the image's `path` leads into {place}, which is no map")),
            // Helm replaces lists whole, so one item cannot be set in the chart's own list.
            Step::Index(index) => value.get(index).ok_or_else(|| {
                format!(
                    "the image's `path` needs item {index} of {place}; put the whole list into the values"
                )
            })?,
        };
        place.0.push(step);
    }
    if !can_be_replaced(value) {
        return Err(format!("the image's `path` ends at {place}, which is a map or a list"));
    }
    Ok(Path(place.0.split_off(1)))
}

/// The images of one release that do not fit into its `values`, each with the reason. Of two images that
/// overlap, the later image is reported.
pub(crate) fn misfits<'a, T>(
    values: &Value,
    images: impl Iterator<Item = (T, &'a ImageRole)>,
) -> Vec<(T, String)> {
    let (mut taken, mut misfits) = (Vec::<Path>::new(), Vec::new());
    for (image, role) in images {
        let is_nested =
            |a: &Path, b: &Path| a != b && (a.0.starts_with(&b.0) || b.0.starts_with(&a.0));
        match place(values, &role.path) {
            Err(why) => misfits.push((image, why)),
            Ok(own) => match taken.iter().find(|other| is_nested(other, &own)) {
                Some(other) => misfits.push((
                    image,
                    format!("the image's `path` overlaps {other}, where another image goes"),
                )),
                None => taken.push(own),
            },
        }
    }
    misfits
}

fn can_be_replaced(value: &Value) -> bool {
    !is_on(value) || !(value.is_object() || value.is_array())
}

/// Sets the tag at the role's path and, where OCM gave them, the coordinates beside it. Returns the paths
/// that were set.
pub(crate) fn inject(
    values: &mut Value,
    role: &ImageRole,
    artifact: &Artifact,
) -> Result<Vec<Path>, String> {
    let mut parents = place(values, &role.path)?;
    let (Artifact::Image { tag, coordinates }, Some(leaf)) = (artifact, parents.0.pop()) else {
        return Ok(Vec::new());
    };
    let image = parents.0.iter().fold(values, enter);
    *enter(image, &leaf) = tag.as_str().into();
    let mut set = vec![parents.join(std::slice::from_ref(&leaf))];

    if let Some(Coordinates { registry, repository, digest }) = coordinates
        && let Value::Object(image) = image
        && has_coordinates_beside(&set[0])
    {
        let beside = if role.combined {
            [None, Some(format!("{registry}/{repository}")), None]
        } else {
            [Some(registry.clone()), Some(repository.clone()), digest.clone()]
        };
        for (name, value) in COORDINATES.into_iter().zip(beside) {
            if image.get(name).is_none_or(can_be_replaced) {
                image.remove(name);
                set.extend(value.is_some().then(|| parents.join(&[Step::Key(name.into())])));
                image.extend(value.map(|value| (name.to_owned(), value.into())));
            }
        }
    }
    Ok(set)
}

/// A label or an entry of `env` takes the tag alone.
pub(super) fn has_coordinates_beside(tag: &Path) -> bool {
    let is_in_a_list_or_label =
        tag.0.iter().any(|step| !matches!(step, Step::Key(key) if !key.contains('.')));
    matches!(tag.0.last(), Some(Step::Key(leaf))
        if !COORDINATES.contains(&leaf.as_str()) && (leaf == "tag" || !is_in_a_list_or_label))
}

/// [`place`] must have allowed `step`.
fn enter<'a>(value: &'a mut Value, step: &Step) -> &'a mut Value {
    match step {
        Step::Index(index) => &mut value[index],
        Step::Key(key) => {
            if !value.is_object() {
                *value = Map::new().into();
            }
            &mut value[key]
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::ocm::Role;

    fn role(path: &str) -> Result<ImageRole, String> {
        let settings = [("artifact", "image"), ("path", path)];
        let setting = |key: &str| settings.iter().find(|pair| pair.0 == key).map(|pair| pair.1);
        let Some(Role::Image(role)) = Role::of("a", setting)? else { unreachable!() };
        Ok(role)
    }

    fn injected(path: &str, mut values: Value) -> Result<Value, String> {
        inject(
            &mut values,
            &role(path)?,
            &Artifact::Image { tag: "new".into(), coordinates: None },
        )?;
        Ok(values)
    }

    #[test]
    fn a_path_reaches_into_lists_and_dotted_keys() {
        let helpers = |tag| json!({"helpers": [{"image": {"tag": tag}}, {"name": "logs"}]});
        for path in ["helpers.0.image.tag", "helpers[0].image.tag"] {
            assert_eq!(injected(path, helpers("old")), Ok(helpers("new")));
        }
        let labels = |version| json!({"labels": {"example.com/version": version}});
        for path in [r"labels.example\.com/version", r#"labels["example.com/version"]"#] {
            assert_eq!(injected(path, labels("old")), Ok(labels("new")));
        }
        assert_eq!(injected("tags[1]", json!({"tags": [1, 2]})), Ok(json!({"tags": [1, "new"]})));
        assert_eq!(injected("a.0", json!({"a": ""})), Ok(json!({"a": {"0": "new"}})));
    }

    #[test]
    fn a_label_or_an_env_entry_gets_no_registry_beside_it() {
        let coordinates =
            Some(Coordinates { registry: "r".into(), repository: "x".into(), digest: None });
        let image = Artifact::Image { tag: "2".into(), coordinates };
        for (path, count) in [
            (r"labels.a\.b/version", 1),
            ("env[0].value", 1),
            ("env[0].tag", 3),
            ("image.version", 3),
        ] {
            let set = inject(&mut json!({"env": [{}]}), &role(path).unwrap(), &image).unwrap();
            assert_eq!(set.len(), count, "{path}");
        }
    }

    #[test]
    fn a_path_replaces_no_value_of_another_type() {
        for (path, values, cause) in [
            ("image.tag", json!({"image": "nginx:1"}), "values.image, which is no map"),
            ("list.tag", json!({"list": [1]}), "values.list, which is no map"),
            ("image", json!({"image": {"tag": "old"}}), "values.image, which is a map or a list"),
            ("list.1.tag", json!({"list": [1]}), "needs item 1 of values.list"),
            ("list[0].tag", Value::Null, "needs item 0 of values.list"),
            ("map[0]", json!({"map": {"0": 1}}), "needs item 0 of values.map"),
        ] {
            let error = injected(path, values).unwrap_err();
            assert!(error.contains(cause), "{path}: {error}");
        }
        for path in ["a..b", "a.", ".a", "a[x]", "a[0", "a[0]b", r"a\", &["a"; 33].join(".")] {
            assert!(injected(path, Value::Null).unwrap_err().contains("must be up to"), "{path}");
        }
    }
}
