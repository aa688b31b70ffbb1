//! A chart as Flux or Argo CD hands it to Helm, and what its templates may do.

use std::fs;
use std::path::{Path, PathBuf};

use platform_mesh_subroutines::base::{merge, yaml};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::programs::Previewed;
use super::recipe::{Recipe, RenderingTool, SourceLocation};
use super::sources::{SourceCache, inside, unpack_chart};
use crate::view::manifests::NotPreviewed;

/// Flux puts this much of a digest or a commit into a chart's version.
const STAMP_DIGITS: usize = 12;
/// Beside those that begin with `rand` or `gen`. `keys` and `values` go through a map in any order.
const UNSTEADY_FUNCTIONS: [&str; 7] =
    ["uuidv4", "bcrypt", "htpasswd", "encryptAES", "shuffle", "keys", "values"];

/// The functions that a chart or its values name. A template may name a function and never call it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TemplateHabits {
    pub is_random: bool,
    pub reads_the_clock: bool,
    pub looks_up: bool,
    pub reads_the_revision: bool,
}

impl SourceCache {
    /// The folder with the recipe's chart and its dependencies.
    pub async fn chart(&self, recipe: &Recipe) -> Previewed<PathBuf> {
        let (location, options) = (&recipe.location, &recipe.helm);
        let make = async |folder: &Path| {
            let digest = match location {
                SourceLocation::Git { .. } => {
                    self.copy_from_git(recipe, folder).await?;
                    None
                }
                _ => {
                    let digest = self.pull(location, folder).await?;
                    // Helm ignores nothing in an archive. In a folder, Helm would also ignore files of the dependencies.
                    let _ = fs::remove_file(folder.join(".helmignore"));
                    digest
                }
            };
            unpack_dependencies(folder)?;
            disarm_file_marks(folder)?;
            if let Some(digest) =
                location.digest().or(digest.as_deref()).filter(|_| options.stamps_version)
            {
                let mut head = read_yaml(&folder.join("Chart.yaml"))?;
                let version =
                    head["version"].as_str().map_or(head["version"].to_string(), String::from);
                let version = version.trim_start_matches('v').split('+').next().unwrap_or_default();
                head["version"] =
                    format!("{version}+{}", digest.get(..STAMP_DIGITS).unwrap_or(digest)).into();
                fs::write(folder.join("Chart.yaml"), yaml::to_string(&head))?;
            }
            if !options.values_files.is_empty() {
                self.merge_values_files(recipe, folder).await?;
            }
            Ok(())
        };
        self.folder((location, &purpose_of(recipe)), make).await
    }

    /// Fetches the charts of the `recipes` that the cache lacks, as far as that is faster together.
    pub async fn fetch_ahead(&self, recipes: &[Recipe]) {
        let lacking =
            recipes.iter().filter(|it| !self.path_of(&it.location, &purpose_of(it)).exists());
        self.pull_ahead(&Vec::from_iter(lacking.map(|recipe| &recipe.location))).await;
    }

    /// The checkout of the recipe's repository, and the folder that the recipe names in it.
    pub async fn folder_in_git(&self, recipe: &Recipe) -> Previewed<(PathBuf, PathBuf)> {
        let root = self.checkout(&recipe.location).await?;
        let absent = || NotPreviewed::broken(format!("{} has no {}", recipe.location, recipe.path));
        let folder =
            inside(&root, &recipe.path).filter(|folder| folder.exists()).ok_or_else(absent)?;
        Ok((root, folder))
    }

    /// Like Flux, fetches only the dependencies that the chart lacks, at the versions of its lock file.
    async fn copy_from_git(&self, recipe: &Recipe, folder: &Path) -> Previewed<()> {
        let (root, source) = self.folder_in_git(recipe).await?;
        if source.is_file() {
            return Ok(unpack_chart(&source, folder)?);
        }
        copy_folder(&source, folder)?;
        unpack_dependencies(folder)?;
        let list = ["Chart.lock", "requirements.lock", "requirements.yaml", "Chart.yaml"]
            .map(|name| folder.join(name));
        let list = read_yaml(list.iter().find(|file| file.exists()).unwrap_or(&list[3]))?;
        let present = fs::read_dir(folder.join("charts")).into_iter().flatten().flatten();
        let present =
            Vec::from_iter(present.filter_map(|it| {
                Some(read_yaml(&it.path().join("Chart.yaml")).ok()?["name"].take())
            }));
        let missing = list["dependencies"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| !present.contains(&it["name"]));
        for (index, dependency) in missing.enumerate() {
            let [name, version, repository] = ["name", "version", "repository"]
                .map(|key| dependency[key].as_str().unwrap_or_default());
            let target = folder.join(format!("charts/dependency-{index}"));
            let fetched = match repository.strip_prefix("file://") {
                Some(relative) => {
                    let local = inside(&root, Path::new(&recipe.path).join(relative))
                        .filter(|it| it.is_dir());
                    local.map_or(Err(NotPreviewed::broken("the folder does not exist")), |local| {
                        Ok(copy_folder(&local, &target)?)
                    })
                }
                None => self
                    .pull(&SourceLocation::of_chart(repository, name, version, false), &target)
                    .await
                    .map(drop),
            };
            fetched.map_err(|why| why.about(&format!("the dependency {name}")))?;
        }
        Ok(())
    }

    /// In git, Flux names each file from the repository's root, and Argo CD from the chart.
    async fn merge_values_files(&self, recipe: &Recipe, folder: &Path) -> Previewed<()> {
        let is_flux = recipe.tool == RenderingTool::FluxHelm;
        let root = match recipe.location {
            SourceLocation::Git { .. } => self.folder_in_git(recipe).await?.0,
            _ => folder.to_owned(),
        };
        let own = folder.join("values.yaml");
        let mut values = if is_flux || !own.exists() { json!({}) } else { read_yaml(&own)? };
        for name in &recipe.helm.values_files {
            let file = inside(&root, Path::new(if is_flux { "" } else { &recipe.path }).join(name))
                .filter(|it| it.is_file());
            merge(
                &mut values,
                read_yaml(&file.ok_or_else(|| {
                    NotPreviewed::broken(format!("the values file {name} does not exist"))
                })?)?,
            );
        }
        Ok(fs::write(own, values.to_string())?)
    }
}

/// All that decides the content of a chart's folder, beside its location.
fn purpose_of(Recipe { tool, path, helm, .. }: &Recipe) -> String {
    format!(
        "chart {} {path} {} {:?}",
        *tool == RenderingTool::FluxHelm,
        helm.stamps_version,
        helm.values_files
    )
}

/// A map, which is empty for an empty file.
fn read_yaml(file: &Path) -> Previewed<Value> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = fs::read_to_string(file)
        .map_err(|_| NotPreviewed::broken(format!("the chart has no readable {name}")))?;
    match yaml::parse(&text)
        .map_err(|error| NotPreviewed::broken(format!("the chart's {name}: {error}")))?
    {
        map @ Value::Object(_) => Ok(map),
        _ => Ok(json!({})),
    }
}

fn copy_folder(source: &Path, target: &Path) -> std::io::Result<()> {
    for entry in WalkDir::new(source).follow_links(true) {
        let entry = entry?;
        let path = target.join(entry.path().strip_prefix(source).map_err(std::io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(path)?;
        } else {
            fs::copy(entry.path(), path)?;
        }
    }
    Ok(())
}

/// So that the dependencies' templates can be read too.
fn unpack_dependencies(chart: &Path) -> std::io::Result<()> {
    let entries =
        Vec::from_iter(fs::read_dir(chart.join("charts")).into_iter().flatten().flatten());
    for mut path in entries.iter().map(fs::DirEntry::path) {
        if path.is_file() && path.extension().is_some_and(|it| it == "tgz") {
            unpack_chart(&path, &path.with_extension(""))?;
            fs::remove_file(&path)?;
            path.set_extension("");
        }
        unpack_dependencies(&path)?;
    }
    Ok(())
}

/// A file in `crds` may be output of `helm template`, whose comments would read like those of our own run.
fn disarm_file_marks(chart: &Path) -> std::io::Result<()> {
    let is_in_crds = |path: &Path| {
        path.strip_prefix(chart).is_ok_and(|path| {
            path.iter().any(|it| it == "crds") && path.iter().all(|it| it != "templates")
        })
    };
    for (path, text) in
        texts_in(chart).filter(|(path, text)| is_in_crds(path) && text.contains("\n# Source: "))
    {
        fs::write(path, text.replace("\n# Source: ", "\n# From: "))?;
    }
    Ok(())
}

/// Each file of a chart that is text.
pub(super) fn texts_in(chart: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let files =
        WalkDir::new(chart).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|file| Some((file.path().to_owned(), fs::read_to_string(file.path()).ok()?)))
}

impl TemplateHabits {
    /// Any file of a chart can be a template through `tpl`, and so can the `values`.
    pub fn of(chart: &Path, values: &Value) -> Self {
        let mut habits = Self::default();
        texts_in(chart).for_each(|(_, text)| habits.note(&text));
        habits.note(&values.to_string().replace("\\n", " ").replace("\\t", " "));
        habits
    }

    pub fn is_unsteady(self) -> bool {
        self.is_random || self.reads_the_clock
    }

    fn note(&mut self, text: &str) {
        let actions = text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
        let code =
            actions.filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*"));
        for word in code
            .flat_map(|action| action.split(|c: char| !c.is_alphanumeric() && !".$".contains(c)))
        {
            let makes_up = ["rand", "gen"].iter().any(|start| {
                word.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase))
            });
            self.is_random |= makes_up || UNSTEADY_FUNCTIONS.contains(&word);
            self.reads_the_clock |= word == "now" || word == "ago";
            self.looks_up |= word == "lookup";
            self.reads_the_revision |= word.ends_with(".Release.Revision");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_function_inside_an_action_is_a_habit() {
        let of = |text: &str| TemplateHabits::of(Path::new(""), &json!({"template": text}));
        for steady in [
            "# now lookup the keys",
            "{{ .Values.keys }} {{ $now }} {{ random }}",
            "{{- /* uuidv4 */}}",
        ] {
            assert_eq!(of(steady), TemplateHabits::default(), "{steady}");
        }
        assert!(
            of("{{ default (randAlphaNum 8) .x }}").is_random
                && of("{{\ngenCA \"a\" 1}}").is_random
        );
        assert!(
            of("{{now|date \"2006\"}}").reads_the_clock
                && of("{{ $s := (lookup \"v1\") }}").looks_up
        );
        assert!(of("{{ $.Release.Revision }}").reads_the_revision);
    }
}
