//! Running Kustomize: over what Helm has rendered, and on a folder in git.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use platform_mesh_subroutines::base::yaml;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::programs::{Previewed, ProgramFailure, go_program};
use super::recipe::{Recipe, RenderingTool};
use super::sources::{SourceCache, inside};
use crate::view::manifests::NotPreviewed;

const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const OBJECTS_FILE: &str = "objects.yaml";

impl SourceCache {
    /// Applies the `overlays` in one run, and in none if they concern none of the `objects`.
    pub async fn post_render(
        &self,
        objects: Vec<Value>,
        overlays: &[Value],
    ) -> Previewed<Vec<Value>> {
        let needed =
            Vec::from_iter(overlays.iter().skip_while(|overlay| !may_change(overlay, &objects)));
        if needed.is_empty() {
            return Ok(objects);
        }
        let scratch = self.scratch_folder()?;
        let (mut folder, mut resource) = (PathBuf::new(), OBJECTS_FILE.to_owned());
        for (index, overlay) in needed.into_iter().enumerate() {
            folder = scratch.path().join(index.to_string());
            write_kustomization(&folder, overlay.clone(), vec![resource])?;
            resource = format!("../{index}");
        }
        fs::write(scratch.path().join("0").join(OBJECTS_FILE), as_text(&objects))?;
        self.build(&folder, false).await.map_err(|why| why.about("a post-renderer fails"))
    }

    /// The objects of a `folder` in the checkout `root`. Without a kustomization, those are the manifests in the folder.
    pub async fn manifests_in(
        &self,
        (root, folder): (&Path, &Path),
        recipe: &Recipe,
    ) -> Previewed<Vec<Value>> {
        let (mut bases, mut objects) = (Vec::new(), Vec::new());
        let is_argo = matches!(recipe.tool, RenderingTool::Argo { .. });
        let depth =
            if recipe.tool == (RenderingTool::Argo { recurses: false }) { 1 } else { usize::MAX };
        let mut walk = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next().transpose().map_err(std::io::Error::from)? {
            let extension = entry.path().extension().unwrap_or_default();
            if has_kustomization(entry.path()) && (entry.depth() == 0 || !is_argo) {
                bases.push(entry.into_path());
                walk.skip_current_dir();
            } else if entry.path().is_file()
                && (extension == "yaml" || extension == "yml" || (is_argo && extension == "json"))
            {
                let name =
                    entry.path().strip_prefix(root).unwrap_or(entry.path()).display().to_string();
                let found = objects_in(&String::from_utf8_lossy(&fs::read(entry.path())?))
                    .map_err(|why| why.about(&name))?;
                objects.extend(
                    found.into_iter().filter(|object| !is_argo || object["kind"].is_string()),
                );
            }
        }
        if is_argo && bases.is_empty() {
            return Ok(objects);
        }

        let scratch = self.scratch_folder()?;
        let wrapper = scratch.path().canonicalize()?;
        // Kustomize takes no absolute path of a folder.
        let from_wrapper = |path: &Path| {
            format!(
                "{}{}",
                "../".repeat(wrapper.components().count() - 1),
                path.display().to_string().trim_start_matches('/')
            )
        };
        let mut overlay = recipe.overlays.first().cloned().unwrap_or(json!({}));
        for component in
            overlay.get_mut("components").and_then(Value::as_array_mut).into_iter().flatten()
        {
            let path =
                inside(root, Path::new(&recipe.path).join(component.as_str().unwrap_or_default()));
            *component =
                from_wrapper(&path.ok_or_else(|| {
                    NotPreviewed::broken("a component is outside the repository")
                })?)
                .into();
        }
        let resources = bases.iter().map(|base| from_wrapper(base)).chain([OBJECTS_FILE.into()]);
        write_kustomization(&wrapper, overlay, resources.collect())?;
        fs::write(wrapper.join(OBJECTS_FILE), as_text(&objects))?;
        let built = self.build(&wrapper, !is_argo && stays_inside(root)).await;
        built.map_err(|why| {
            NotPreviewed { cause: why.cause.replace(&format!("{}/", root.display()), ""), ..why }
                .about("Kustomize fails")
        })
    }

    /// With `reads_any_file`, a kustomization may name files outside its own folder.
    async fn build(&self, folder: &Path, reads_any_file: bool) -> Previewed<Vec<Value>> {
        let run = async |program: &str, verb: &str| {
            let mut command = go_program(program);
            command
                .arg(verb)
                .arg(folder)
                .args(reads_any_file.then_some("--load-restrictor=LoadRestrictionsNone"));
            self.programs.compute(&mut command, "").await
        };
        let built = match run("kustomize", "build").await {
            Err(ProgramFailure::NotOnThePath(_)) => run("kubectl", "kustomize").await,
            built => built,
        };
        // Flux may read the file that the restriction has refused, and reach the server of a remote base.
        let judge = |said: String| NotPreviewed {
            is_risk: !said.contains("security; ") && !said.contains("failed to run '"),
            cause: innermost_cause(&said).into(),
        };
        objects_in(&built.map_err(|failure| failure.or(judge))?.stdout)
    }
}

/// Kustomize first tells its way through each kustomization, and some versions log the error.
fn innermost_cause(said: &str) -> &str {
    let said = said.split_once("\"command failed\" err=").map_or(said, |(_, error)| error);
    let after_the_way = said
        .rsplit_once("recursed accumulation of path '")
        .and_then(|(_, rest)| rest.split_once("': "));
    after_the_way.map_or(said, |(_, cause)| cause).trim_matches(['<', '>', '"', ' ', '\n', '\t'])
}

/// The objects of a YAML stream, with the items of each List in its place.
pub(super) fn objects_in(text: &str) -> Previewed<Vec<Value>> {
    let documents = yaml::documents(text).map_err(|error| {
        NotPreviewed::because(format!("the rendered YAML cannot be read: {error}"))
    })?;
    let flattened = |mut document: Value| match document["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"))
    {
        true if document["items"].is_array() => {
            serde_json::from_value(document["items"].take()).unwrap_or_default()
        }
        _ => vec![document],
    };
    Ok(documents
        .into_iter()
        .flat_map(flattened)
        .filter(|it| it.as_object().is_some_and(|map| !map.is_empty()))
        .collect())
}

fn as_text(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{}", yaml::to_string(object))).join("")
}

fn write_kustomization(
    folder: &Path,
    mut overlay: Value,
    resources: Vec<String>,
) -> std::io::Result<()> {
    overlay["resources"] = resources.into();
    fs::create_dir_all(folder)?;
    fs::write(folder.join(KUSTOMIZATION_FILES[0]), overlay.to_string())
}

fn has_kustomization(folder: &Path) -> bool {
    KUSTOMIZATION_FILES.iter().any(|name| folder.join(name).is_file())
}

/// Whether a post-renderer may change one of the `objects`. Kustomize reads a target's kind and
/// an image's name as regular expressions, so anything but plain words may match.
fn may_change(overlay: &Value, objects: &[Value]) -> bool {
    let entries = |key: &str| overlay[key].as_array().into_iter().flatten();
    let is_plain = |pattern: &&str| {
        !pattern.is_empty()
            && pattern.chars().all(|c| c.is_ascii_alphanumeric() || "|-_./:".contains(c))
    };
    let has_kind = |kinds: &str| {
        kinds.split('|').any(|kind| objects.iter().any(|object| object["kind"] == kind))
    };
    let has_image =
        |name: &str| objects.iter().any(|object| has_text(object, &|text| text.starts_with(name)));
    entries("patches").any(|patch| {
        patch["target"]["kind"]
            .as_str()
            .filter(is_plain)
            .is_none_or(|kinds| kinds.contains('.') || has_kind(kinds))
    }) || entries("images").any(|image| {
        image["name"].as_str().filter(is_plain).is_none_or(|name| name.split('|').any(has_image))
    })
}

/// Whether no kustomization in the checkout can name a file outside it. Flux lets a kustomization read any file of its
/// artifact, but Kustomize's only switch for that also opens the user's own files.
fn stays_inside(root: &Path) -> bool {
    let files = WalkDir::new(root).into_iter().flatten();
    files.filter(|file| KUSTOMIZATION_FILES.iter().any(|name| file.file_name() == *name)).all(
        |file| {
            let folder = file
                .path()
                .parent()
                .and_then(|folder| folder.strip_prefix(root).ok())
                .unwrap_or(Path::new(""));
            let kustomization =
                fs::read_to_string(file.path()).ok().and_then(|text| yaml::parse(&text).ok());
            // A plugin's own file can name further files, and so can a remote base.
            let leaves = |text: &str| {
                text.contains("://") || text.starts_with("git") || {
                    let path = text.split_once('=').map_or(text, |(_, path)| path);
                    [text, path].iter().any(|path| {
                        (path.starts_with('/') && Path::new(path).exists())
                            || inside(root, folder.join(path)).is_none()
                    })
                }
            };
            kustomization.is_some_and(|it| {
                ["generators", "transformers", "validators"].iter().all(|key| it[key].is_null())
                    && !has_text(&it, &leaves)
            })
        },
    )
}

fn has_text(value: &Value, matches: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => !text.contains('\n') && matches(text),
        Value::Array(items) => items.iter().any(|item| has_text(item, matches)),
        Value::Object(entries) => entries.values().any(|entry| has_text(entry, matches)),
        _ => false,
    }
}
