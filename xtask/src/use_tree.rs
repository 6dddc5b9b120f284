//! Reads `use` declarations.

use syn::UseTree;

/// A path of names, such as `["tokio", "net", "TcpListener"]`.
pub(crate) type Names = Vec<String>;

/// One thing that a `use` brings in.
pub(crate) struct Import {
    /// The name that it gets. A glob has none.
    pub(crate) name: Option<String>,
    pub(crate) path: Names,
}

pub(crate) fn imports(tree: &UseTree) -> Vec<Import> {
    imports_below(Names::new(), tree)
}

fn imports_below(mut path: Names, tree: &UseTree) -> Vec<Import> {
    let (last, alias) = match tree {
        UseTree::Path(segment) => {
            path.push(segment.ident.to_string());
            return imports_below(path, &segment.tree);
        }
        UseTree::Group(group) => {
            return group.items.iter().flat_map(|tree| imports_below(path.clone(), tree)).collect();
        }
        UseTree::Glob(_) => return vec![Import { name: None, path }],
        UseTree::Name(name) => (&name.ident, None),
        UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
    };
    path.extend((last != "self").then(|| last.to_string()));
    vec![Import { name: alias.or(path.last().cloned()), path }]
}
