//! What a source file declares and uses, outside its tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{ImplItem, Item, Type, UseTree};

#[derive(Default)]
pub struct SourceFile {
    /// Its path from the crate's root.
    pub module: Vec<String>,
    /// The modules that it declares, in order.
    pub children: Vec<String>,
    /// The paths into the crate that it names, each from the root.
    pub imports: Vec<Vec<String>>,
    /// The names that it takes from its own children, each with the path from the root.
    pub re_exports: BTreeMap<String, Vec<String>>,
    pub types: Vec<String>,
    /// The functions, methods, fields and constants that it declares.
    pub members: BTreeSet<String>,
    /// The methods and constants that it adds to a type of another file, each after that type.
    pub extensions: Vec<(String, String)>,
    /// The names after a `.` or `::`.
    pub members_used: BTreeSet<String>,
    /// With a space around each.
    tokens: String,
}

/// Follows the `mod` lines of a crate of this workspace.
pub fn read_crate(name: &str) -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
    let (mut files, mut open) = (Vec::new(), vec![Vec::<String>::new()]);
    while let Some(module) = open.pop() {
        let folder = root.join(module.join("/"));
        let candidates =
            [folder.join("lib.rs"), folder.join("mod.rs"), folder.with_extension("rs")];
        let text = candidates.iter().find_map(|path| fs::read_to_string(path).ok());
        let file = SourceFile::parse(&module.join("::"), &text.expect("each module has a file"));
        open.extend(
            file.children.iter().map(|child| [&module[..], std::slice::from_ref(child)].concat()),
        );
        files.push(file);
    }
    files
}

impl SourceFile {
    pub fn parse(module: &str, text: &str) -> Self {
        let module = module.split_terminator("::").map(String::from).collect();
        let mut file = Self { module, ..Self::default() };
        let mut items = syn::parse_file(text).expect("it compiles").items;
        items.retain(|item| !is_for_tests(item));

        let mut tokens = Vec::new();
        for item in &items {
            match item {
                Item::Mod(it) if it.content.is_none() => file.children.push(it.ident.to_string()),
                Item::Use(it) => file.add_use(Vec::new(), &it.tree),
                Item::Struct(it) => file.types.push(it.ident.to_string()),
                Item::Enum(it) => file.types.push(it.ident.to_string()),
                Item::Trait(it) => file.types.push(it.ident.to_string()),
                Item::Type(it) => file.types.push(it.ident.to_string()),
                _ => {}
            }
            flatten(item.to_token_stream(), &mut tokens);
        }
        for item in &items {
            file.add_extensions(item);
        }
        file.add_tokens(&tokens);
        file
    }

    pub fn name(&self) -> String {
        self.module.join("::")
    }

    /// `words` are tokens with a space between each two.
    pub fn mentions(&self, words: &str) -> bool {
        self.tokens.contains(&format!(" {words} "))
    }

    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree);
                }
            }
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.add_import(&path);
            }
            UseTree::Glob(_) => self.add_import(&path),
        }
    }

    fn add_import(&mut self, path: &[String]) {
        let levels = path.iter().take_while(|step| *step == "super").count();
        if path[0] == "crate" {
            self.imports.push(path[1..].to_vec());
        } else if path[0] == "self" || self.children.contains(&path[0]) {
            let below = &path[usize::from(path[0] == "self")..];
            if let [_, .., name] = below {
                self.re_exports.insert(name.clone(), [&self.module, below].concat());
            }
        } else if levels > 0 {
            let ancestor = &self.module[..self.module.len().saturating_sub(levels)];
            self.imports.push([ancestor, &path[levels..]].concat());
        }
    }

    fn add_extensions(&mut self, item: &Item) {
        match item {
            Item::Impl(block) if block.trait_.is_none() => {
                let Type::Path(type_) = &*block.self_ty else { return };
                let type_ = type_.path.segments[0].ident.to_string();
                if self.types.contains(&type_) {
                    return;
                }
                self.extensions.extend(block.items.iter().filter_map(|member| match member {
                    ImplItem::Fn(it) => Some((type_.clone(), it.sig.ident.to_string())),
                    ImplItem::Const(it) => Some((type_.clone(), it.ident.to_string())),
                    _ => None,
                }));
            }
            // Each `NAME = ...` is a constant of `Kind`.
            Item::Macro(call) if call.mac.path.is_ident("kinds") => {
                let mut tokens = Vec::new();
                flatten(call.mac.tokens.clone(), &mut tokens);
                let names = tokens.windows(2).filter(|it| it[1] == "=").map(|it| it[0].clone());
                self.extensions.extend(names.clone().map(|name| ("Kind".into(), name)));
                self.members.extend(names);
            }
            _ => {}
        }
    }

    /// Going by tokens also finds what is inside a macro's arguments.
    fn add_tokens(&mut self, tokens: &[String]) {
        for (index, pair) in tokens.windows(2).enumerate() {
            let is_path_start = index == 0 || tokens[index - 1] != "::";
            match (&*pair[0], &*pair[1]) {
                ("crate" | "super", "::") if is_path_start => {
                    let steps = tokens[index + 1..].chunks_exact(2).take_while(|it| it[0] == "::");
                    let steps = steps.map(|it| it[1].clone());
                    self.add_import(&Vec::from_iter([pair[0].clone()].into_iter().chain(steps)));
                }
                ("fn" | "const", name) | (name, ":") => {
                    self.members.insert(name.into());
                }
                ("." | "::", name) => {
                    self.members_used.insert(name.into());
                }
                _ => {}
            }
        }
        self.tokens = format!(" {} ", tokens.join(" "));
    }
}

fn is_for_tests(item: &Item) -> bool {
    let Item::Mod(module) = item else { return false };
    module.attrs.iter().any(|it| it.meta.to_token_stream().to_string() == "cfg (test)")
}

/// Brackets become one `(` before their content, and literals, such as doc comments, one `"`.
fn flatten(stream: TokenStream, tokens: &mut Vec<String>) {
    let mut is_joined = false;
    for tree in stream {
        let is_after_colon = std::mem::take(&mut is_joined);
        match tree {
            TokenTree::Group(group) => {
                tokens.push("(".into());
                flatten(group.stream(), tokens);
            }
            TokenTree::Literal(_) => tokens.push("\"".into()),
            TokenTree::Punct(it) if it.as_char() == ':' && is_after_colon => {
                tokens.pop();
                tokens.push("::".into());
            }
            other => {
                is_joined = other.to_string() == ":";
                tokens.push(other.to_string());
            }
        }
    }
}
