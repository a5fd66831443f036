//! Holds the code to what ARCHITECTURE.md says of it.

mod sources;

use sources::{crates, root, rust_files};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use syn::visit::Visit;

type Graph = BTreeMap<String, BTreeSet<String>>;

/// The table's rows, as each crate and its last cell.
fn documented_crates() -> BTreeMap<String, String> {
    let page = fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Crate |")).skip(2);
    let mut rows = BTreeMap::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> =
            row.trim_matches('|').split('|').map(|cell| cell.trim().replace('`', "")).collect();
        rows.insert(cells[0].clone(), cells[cells.len() - 1].clone());
    }
    rows
}

fn dependencies(folder: &Path) -> BTreeSet<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
    let section = manifest.lines().skip_while(|&line| line != "[dependencies]").skip(1);
    let own =
        section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.strip_prefix("framelight-"));
    own.filter_map(|line| line.split(['.', ' ']).next()).map(String::from).collect()
}

#[test]
fn the_table_of_crates_gives_exactly_their_dependencies() {
    let documented = documented_crates();
    let crates = crates();
    assert_eq!(documented.keys().collect::<Vec<_>>(), crates.keys().collect::<Vec<_>>());
    for (name, folder) in &crates {
        if documented[name] != "any" {
            let listed =
                documented[name].split(", ").filter(|name| !name.is_empty()).map(String::from).collect();
            assert_eq!(dependencies(folder), listed, "the dependencies of {name}");
        }
    }
}

/// Collects the name that follows each `crate::`, outside tests.
#[derive(Default)]
struct Imports(BTreeSet<String>);

impl Imports {
    fn add_first_names(&mut self, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(syn::UsePath { ident, .. })
            | syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.0.insert(ident.to_string());
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_first_names(tree);
                }
            }
            syn::UseTree::Glob(_) => {}
        }
    }
}

impl<'ast> Visit<'ast> for Imports {
    fn visit_item_mod(&mut self, module: &'ast syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }

    fn visit_use_path(&mut self, path: &'ast syn::UsePath) {
        if path.ident == "crate" {
            self.add_first_names(&path.tree);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.segments.len() > 1 && path.segments[0].ident == "crate" {
            self.0.insert(path.segments[1].ident.to_string());
        }
        syn::visit::visit_path(self, path);
    }
}

/// What each of a crate's top-level modules imports of the others.
fn module_graph(source: &Path) -> Graph {
    let mut graph = Graph::new();
    for path in rust_files(source).into_iter().filter(|path| !path.ends_with("tests.rs")) {
        let first_part = path.strip_prefix(source).unwrap().iter().next().unwrap();
        let module = first_part.to_str().unwrap().trim_end_matches(".rs").to_owned();
        let mut imports = Imports::default();
        imports.visit_file(&syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap());
        imports.0.remove(&module);
        graph.entry(module).or_default().extend(imports.0);
    }
    graph
}

/// Takes away modules that import none of those left, and those that none imports, until only cycles remain.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let left: BTreeSet<_> = graph.keys().cloned().collect();
        for imports in graph.values_mut() {
            imports.retain(|name| left.contains(name));
        }
        let imported: BTreeSet<_> = graph.values().flatten().cloned().collect();
        graph.retain(|name, imports| !imports.is_empty() && imported.contains(name));
        if graph.len() == left.len() {
            return graph;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_among_its_top_level_modules() {
    let mut found = BTreeMap::new();
    for (name, folder) in crates() {
        let cycles = cycles(module_graph(&folder.join("src")));
        if !cycles.is_empty() {
            found.insert(name, cycles);
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_cycle_is_found_among_modules_that_are_not_in_it() {
    let edges = [("top", "a"), ("a", "b"), ("b", "a"), ("b", "bottom"), ("bottom", "Error")];
    let mut graph = Graph::new();
    for (from, to) in edges {
        graph.entry(from.into()).or_default().insert(to.into());
    }
    assert_eq!(cycles(graph).into_keys().collect::<Vec<_>>(), ["a", "b"]);
}
