//! The rules of `docs/architecture.md`, checked on the source code. Tests are not bound by them.

mod source;

use std::collections::{BTreeMap, BTreeSet};

use source::{SourceFile, read_crate};

/// The modules whose children are layers, in the order of their `mod` lines.
const LAYERED: [&str; 5] = ["", "model", "delivery", "controllers", "controllers::platform_mesh"];

/// Whether `from` comes before `to` among the children of a layered module.
fn points_upward(files: &[SourceFile], from: &[String], to: &[String]) -> bool {
    let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
    let parent = files.iter().find(|file| file.module == from[..shared]);
    let Some(parent) = parent.filter(|it| LAYERED.contains(&&*it.module.join("::"))) else {
        return false;
    };
    let layer = |path: &[String]| {
        let child = path.get(shared)?;
        parent.children.iter().position(|it| it == child)
    };
    matches!((layer(from), layer(to)), (Some(from), Some(to)) if from < to)
}

fn upward_imports(files: &[SourceFile]) -> Vec<String> {
    let mut found = Vec::new();
    for file in files {
        for path in file.imports.iter().filter(|path| points_upward(files, &file.module, path)) {
            found.push(format!("{} imports {}", file.name(), path.join("::")));
        }
    }
    found
}

/// A higher layer can add methods and constants to a lower layer's type. Using one needs no import.
fn upward_uses(files: &[SourceFile]) -> Vec<String> {
    let mut found = Vec::new();
    for other in files {
        for (type_, name) in &other.extensions {
            for file in files.iter().filter(|file| file.members_used.contains(name)) {
                let is_reachable =
                    |it: &SourceFile| !points_upward(files, &file.module, &it.module);
                let knows_type =
                    || files.iter().any(|it| it.types.contains(type_) && is_reachable(it));
                let may_mean_another =
                    || files.iter().any(|it| it.members.contains(name) && is_reachable(it));
                if !is_reachable(other) && knows_type() && !may_mean_another() {
                    found.push(format!("{} uses {type_}::{name} of {}", file.name(), other.name()));
                }
            }
        }
    }
    found
}

/// The index of the file that declares what `path` names. A `mod.rs` may only pass the item on.
fn declaring_file(files: &[SourceFile], path: &[String]) -> Option<usize> {
    let (index, module) = (files.iter().enumerate())
        .filter(|(_, file)| path.starts_with(&file.module))
        .max_by_key(|(_, file)| file.module.len())?;
    let passed_on = path.get(module.module.len()).and_then(|name| module.re_exports.get(name));
    passed_on.map_or(Some(index), |original| declaring_file(files, original))
}

/// The files that import themselves through other files. A module and its own children may use each other.
fn files_in_a_circle(files: &[SourceFile]) -> Vec<String> {
    let imported = |file: &SourceFile| {
        let is_unrelated = |other: &usize| {
            let other = &files[*other].module;
            !other.starts_with(&file.module) && !file.module.starts_with(other)
        };
        let all = file.imports.iter().filter_map(|path| declaring_file(files, path));
        BTreeSet::from_iter(all.filter(is_unrelated))
    };
    let edges = Vec::from_iter(files.iter().map(imported));
    let reaches_itself = |start: usize| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(file) = open.pop() {
            open.extend(edges[file].iter().filter(|next| seen.insert(**next)));
        }
        seen.contains(&start)
    };
    (0..files.len())
        .filter(|index| reaches_itself(*index))
        .map(|index| files[index].name())
        .collect()
}

fn assert_none_mentions(crate_name: &str, modules: &[&str], forbidden: &[&str]) {
    let mut found = Vec::new();
    let files = read_crate(crate_name);
    let is_in = |file: &&SourceFile| file.module.first().is_some_and(|it| modules.contains(&&**it));
    assert!(files.iter().filter(is_in).count() > modules.len());
    for file in files.iter().filter(is_in) {
        for words in forbidden.iter().filter(|words| file.mentions(words)) {
            found.push(format!("{} has `{words}`", file.name()));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn no_import_points_upward() {
    let files = read_crate("subroutines");
    let found = [upward_imports(&files), upward_uses(&files)].concat();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn an_import_that_points_upward_is_found_however_it_is_written() {
    let found = |low: &str| {
        let files = [
            SourceFile::parse("", "mod low; mod high;"),
            SourceFile::parse("low", "pub struct Low;"),
            SourceFile::parse("low::inner", low),
            SourceFile::parse("high", "use crate::low::Low; impl Low { pub fn added(&self) {} }"),
        ];
        upward_imports(&files).len() + upward_uses(&files).len()
    };
    for low in [
        "use crate::high::High;",
        "use crate::{low::Low, high::*};",
        "use super::super::high;",
        "fn f() { crate::high::g() }",
        "fn f() { println!(\"{}\", crate::high::TEXT) }",
        "fn f(low: Low) { low.added() }",
    ] {
        assert!(found(low) > 0, "{low}");
    }
    assert_eq!(found("use super::Low; #[cfg(test)] mod tests { use crate::high::High; }"), 0);
}

#[test]
fn the_model_and_what_it_stands_on_have_no_clock_and_no_io() {
    let clock = [":: now", ". elapsed"];
    let io =
        ["async", "tokio", "fs", "std :: env", "stdin", "stdout", "Client", "tracing", "metrics"];
    let pure = ["base", "object", "settings", "go_operator", "model"];
    assert_none_mentions("subroutines", &pure, &[&clock[..], &io].concat());
}

#[test]
fn the_runtime_knows_no_platform_mesh() {
    let modules = [":: model", ":: settings", ":: go_operator"];
    let api = ["PlatformMesh", "PlatformMeshStatus", "ConditionType", "PLATFORM_MESH", "RESOURCE"];
    assert_none_mentions("subroutines", &["runtime"], &[&modules[..], &api].concat());
}

#[test]
fn delivery_knows_no_platform_mesh() {
    let api = ["PlatformMesh", "PlatformMeshStatus", "ConditionType", "PLATFORM_MESH"];
    let model = ["Blueprint", "Revision", "History", "Plan"];
    assert_none_mentions("subroutines", &["delivery"], &[api.as_slice(), &model].concat());
}

#[test]
fn the_views_know_no_terminal_and_read_no_cluster() {
    let forbidden = [":: cli", "clap", "Page", "stdout", "stderr", "std :: env", "async"];
    assert_none_mentions("operator", &["view"], &forbidden);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for name in ["api", "subroutines", "operator"] {
        let found = files_in_a_circle(&read_crate(name));
        assert!(found.is_empty(), "{name}: {found:#?}");
    }
    let through_a_parent = [
        SourceFile::parse("", "mod a; mod b; mod c; pub use c::C;"),
        SourceFile::parse("a", "use crate::b::B;"),
        SourceFile::parse("b", "use crate::C;"),
        SourceFile::parse("c", "use super::a;"),
    ];
    assert_eq!(files_in_a_circle(&through_a_parent), ["a", "b", "c"]);
}

#[test]
fn one_name_means_one_type() {
    let mut places = BTreeMap::<String, BTreeSet<String>>::new();
    for name in ["api", "subroutines", "operator"] {
        for file in read_crate(name) {
            for type_ in &file.types {
                places.entry(type_.clone()).or_default().insert(format!("{name}::{}", file.name()));
            }
        }
    }
    assert!(places.contains_key("Blocked"));
    places.retain(|_, places| places.len() > 1);
    assert!(places.is_empty(), "{places:#?}");
}
