//! Holds the imports within each crate to one direction.
//!
//! The files and folders that lie side by side must have an order in which each uses only those
//! before it. A folder's `mod.rs` counts as one of its files. A name that is imported through a
//! re-export counts as a use of the file that defines it. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse};

use crate::use_tree::{Import, Names, imports};

/// The crate's root module has the empty path.
type Modules = BTreeMap<Names, Module>;

/// What one source file mentions.
#[derive(Default)]
struct Module {
    /// Each name that a `use` brings in, with the path that it stands for.
    imports: BTreeMap<String, Names>,
    /// Every path in the file, as it is written.
    paths: Vec<Names>,
    /// The modules that it declares in other files.
    children: Vec<String>,
}

pub(crate) fn check() -> Result<()> {
    let mut faults = Vec::new();
    for package in crate::published()? {
        let source = package.manifest_path.with_file_name("src").into_std_path_buf();
        for circle in circles(&load_crate(&source)?) {
            faults.push(format!("{}: these import each other: {circle}", package.name));
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn load_crate(source: &Path) -> Result<Modules> {
    let root = ["lib.rs", "main.rs"].map(|name| source.join(name));
    let root = root.into_iter().find(|file| file.exists()).context("the crate has no root")?;
    let (mut modules, mut pending) = (Modules::new(), vec![(Names::new(), root)]);
    while let Some((name, file)) = pending.pop() {
        let module = parse(&fs::read_to_string(&file).with_context(|| format!("{file:?}"))?)?;
        for child in &module.children {
            let child = [name.as_slice(), std::slice::from_ref(child)].concat();
            let stem = source.join(child.iter().collect::<PathBuf>());
            let folder = stem.is_dir().then(|| stem.join("mod.rs")).filter(|it| it.exists());
            pending.push((child, folder.unwrap_or_else(|| stem.with_extension("rs"))));
        }
        modules.insert(name, module);
    }
    Ok(modules)
}

fn parse(source: &str) -> Result<Module> {
    let mut module = Module::default();
    module.visit_file(&syn::parse_file(source)?);
    Ok(module)
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        let is_test = item.attrs.iter().any(|it| *it == syn::parse_quote!(#[cfg(test)]));
        if !is_test && item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        for Import { name, path } in imports(&item.tree) {
            self.imports.extend(name.map(|name| (name, path.clone())));
            self.paths.push(path);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// `pub(in crate::folder)` names a module, but uses nothing of it.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The module that defines what `path` means in the module `from`. `None` if it is another crate's.
fn definer(modules: &Modules, from: &Names, path: &[String]) -> Option<Names> {
    let mut current = from.clone();
    for (index, name) in path.iter().enumerate() {
        let module = modules.get(&current)?;
        match name.as_str() {
            "crate" => current.clear(),
            "super" => drop(current.pop()),
            "self" => {}
            _ if module.children.contains(name) => current.push(name.clone()),
            _ => {
                // In `use glob::glob`, the first name is a crate's and not the imported one.
                return match module.imports.get(name).filter(|it| it.first() != Some(name)) {
                    Some(import) => {
                        definer(modules, &current, &[import, &path[index + 1..]].concat())
                    }
                    None => (index > 0).then_some(current),
                };
            }
        }
    }
    Some(current)
}

/// Each group of neighbours that import each other, as text.
fn circles(modules: &Modules) -> BTreeSet<String> {
    let mut uses: BTreeSet<(String, String)> = BTreeSet::new();
    for (from, module) in modules {
        for to in module.paths.iter().filter_map(|path| definer(modules, from, path)) {
            // The use counts between the two neighbours that hold these modules.
            let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
            let neighbour = |module: &Names| match module.get(..=shared) {
                Some(names) => names.join("/"),
                None if module.is_empty() => "the root".to_owned(),
                None => format!("{}/mod.rs", module.join("/")),
            };
            uses.extend((*from != to).then(|| (neighbour(from), neighbour(&to))));
        }
    }
    let reaches = |start: &String| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(next) = pending.pop() {
            let targets = uses.iter().filter(|(from, _)| from == next).map(|(_, to)| to);
            pending.extend(targets.filter(|to| reached.insert((*to).clone())));
        }
        reached
    };
    let circle_of = |start: &String| -> Vec<String> {
        reaches(start).into_iter().filter(|other| reaches(other).contains(start)).collect()
    };
    let circles = uses.iter().map(|(from, _)| circle_of(from).join(", "));
    circles.filter(|circle| !circle.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)], expected: &[&str]) {
        let modules = files.iter().map(|(name, source)| {
            (name.split_terminator('/').map(str::to_owned).collect(), parse(source).unwrap())
        });
        assert_eq!(Vec::from_iter(circles(&modules.collect())), expected);
    }

    #[test]
    fn a_re_export_leads_to_the_file_that_defines_the_name() {
        let root = ("", "mod a; mod b; pub use a::A; pub use b::B;");
        check(&[root, ("a", "use crate::B;"), ("b", "use std::fs;")], &[]);
        check(&[root, ("a", "use crate::B;"), ("b", "fn f() { crate::A::new(); }")], &["a, b"]);
    }

    #[test]
    fn a_folder_is_in_a_circle_even_if_none_of_its_files_is() {
        let files = [
            ("", "mod a; mod b;"),
            ("a", "mod x; mod y;"),
            ("a/x", "use crate::b::B;"),
            ("a/y", ""),
            ("b", "use crate::a::y::Y;"),
        ];
        check(&files, &["a, b"]);
    }

    #[test]
    fn a_file_may_not_use_what_its_parent_defines_if_the_parent_uses_it() {
        let (root, parent) = (("", "mod a;"), ("a", "mod x; use x::X; struct A;"));
        check(&[root, parent, ("a/x", "use super::A;")], &["a/mod.rs, a/x"]);
        check(&[root, parent, ("a/x", "#[cfg(test)] mod tests { use crate::a::A; }")], &[]);
    }
}
