// SPDX-License-Identifier: GPL-2.0

//! Each layer of the tool and each kernel crate uses only those before it, and no files use each
//! other in a circle.
//!
//! A file uses another if it names an item that the other defines, through any re-exports. So a
//! parent that only declares and re-exports its children is in no circle. Calls of methods name no
//! file, and are not seen. Unit tests may use anything.

use proc_macro2::{TokenStream, TokenTree};
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

/// Lowest first. Those on one level may not use each other.
const TOOL: &[&str] = &["model", "source", "fabric", "analysis", "render", "cmd"];
const KERNEL: &[&str] = &[
    "bindings",
    "support",
    "ring prf",
    "prf_sink rdma",
    "observe",
    "pingd sdpprf qpsnap madstat kunit",
];

/// The segments of a path.
type Name = Vec<String>;
/// By module, the modules that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct File {
    children: Vec<String>,
    imports: BTreeMap<String, Name>,
    /// Each path that it names, and whether that is in a `pub use`.
    paths: Vec<(Name, bool)>,
}

fn is(tokens: &[TokenTree], at: usize, text: &str) -> bool {
    let is_text =
        |token: &TokenTree| !matches!(token, TokenTree::Group(_)) && token.to_string() == text;
    tokens.get(at).is_some_and(is_text)
}

/// Reads a path or a tree of `use` off `tokens`, as each path with the name that it binds.
fn read_path(tokens: &mut &[TokenTree], mut path: Name) -> Vec<(Name, String)> {
    while let [first, rest @ ..] = *tokens {
        *tokens = rest;
        if let TokenTree::Group(group) = first {
            let inner = Vec::from_iter(group.stream());
            let branches = inner.split(|token| token.to_string() == ",");
            return branches
                .filter(|branch| !branch.is_empty())
                .flat_map(|mut branch| read_path(&mut branch, path.clone()))
                .collect();
        }
        if path.is_empty() || first.to_string() != "self" {
            path.push(first.to_string());
        }
        if !(is(rest, 0, ":") && is(rest, 1, ":")) {
            break;
        }
        *tokens = &rest[2..];
    }
    let alias = tokens.get(1).filter(|_| is(tokens, 0, "as"));
    let bound = alias.map_or_else(|| path[path.len() - 1].clone(), TokenTree::to_string);
    vec![(path, bound)]
}

impl File {
    /// Reads tokens that are within `depth` inline modules.
    fn read(&mut self, stream: TokenStream, depth: usize) {
        let all = Vec::from_iter(stream);
        let mut rest = &all[..];
        while let [token, after @ ..] = rest {
            let at = all.len() - rest.len();
            let follows = |back, text| is(&all, at.wrapping_sub(back), text);
            match token {
                TokenTree::Group(_) if follows(2, "mod") && follows(1, "tests") => {}
                TokenTree::Group(group) if !follows(1, "use") => {
                    self.read(group.stream(), depth + usize::from(follows(2, "mod")));
                }
                TokenTree::Ident(name) if follows(1, "mod") && is(after, 0, ";") => {
                    self.children.push(name.to_string());
                }
                TokenTree::Ident(_) | TokenTree::Group(_)
                    if !follows(1, ".") || follows(2, ".") =>
                {
                    let is_use = follows(1, "use");
                    let exported = is_use && (follows(2, "pub") || follows(3, "pub"));
                    for (mut path, bound) in read_path(&mut rest, Name::new()) {
                        let inline = path.iter().take(depth).take_while(|name| *name == "super");
                        path.drain(..inline.count());
                        if is_use && path.len() > 1 {
                            self.imports.entry(bound).or_insert(path.clone());
                        }
                        self.paths.push((path, exported));
                    }
                    continue;
                }
                _ => {}
            }
            rest = after;
        }
    }
}

/// Files by their modules' names, which start with the crate's.
#[derive(Default)]
struct Tree(BTreeMap<Name, File>);

impl Tree {
    fn load(&mut self, module: Name, path: &Path, children: &Path) {
        let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let mut file = File::default();
        file.read(text.parse().unwrap(), 0);
        for child in &file.children {
            let folder = children.join(child);
            let paths = [folder.with_extension("rs"), folder.join("mod.rs")];
            // What `#[path]` takes from another crate is checked there.
            match paths.iter().find(|path| path.exists()) {
                Some(path) => self.load([&module[..], &[child.clone()]].concat(), path, &folder),
                None => assert!(text.contains("#[path"), "{folder:?} has no file"),
            }
        }
        self.0.insert(module, file);
    }

    /// Returns the module that defines the item at `path`, or `None` for a module or a foreign item.
    fn definer(&self, from: &[String], path: &[String], is_start: bool) -> Option<Name> {
        let (first, rest) = path.split_first()?;
        let child = [from, &[first.clone()]].concat();
        let import = self.0.get(from)?.imports.get(first);
        match (first.as_str(), import) {
            ("crate", _) => self.definer(&from[..1], rest, false),
            ("super", _) => self.definer(&from[..from.len() - 1], rest, false),
            ("self", _) => self.definer(from, rest, false),
            // A function or a macro may have the name of a module or of a crate.
            _ if self.0.contains_key(&child) && !rest.is_empty() => {
                self.definer(&child, rest, false)
            }
            (_, Some(import)) if import[0] != *first || rest.is_empty() => {
                self.definer(from, &[import, rest].concat(), true)
            }
            _ if is_start => self.definer(&path[..1], rest, false),
            _ => (!self.0.contains_key(&child)).then(|| from.into()),
        }
    }

    fn graph(&self) -> Graph {
        let uses = |(module, file): (&Name, &File)| {
            let used = file.paths.iter().filter_map(|(path, exported)| {
                let used = self.definer(module, path, true)?;
                // What `*` re-exports is not followed, so it counts as the parent's own.
                let passed_on = *exported && used.starts_with(module) && path.last()? != "*";
                (used != *module && !passed_on).then(|| used.join("::"))
            });
            (module.join("::"), used.collect())
        };
        self.0.iter().map(uses).collect()
    }
}

/// Returns the shortest circle through each module that is in one.
fn circles(graph: &Graph) -> BTreeSet<String> {
    let through = |start| {
        let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(mut way) = ways.pop_front() {
            let next = &graph[way[way.len() - 1]];
            if next.contains(start) {
                let least = (0..way.len()).min_by_key(|&at| way[at])?;
                way.rotate_left(least);
                return Some(format!("{} -> {}", way.join(" -> "), way[0]));
            }
            let unseen = next.iter().filter(|module| seen.insert(*module));
            ways.extend(unseen.map(|module| [&way[..], &[module]].concat()));
        }
        None
    };
    graph
        .keys()
        .map(String::as_str)
        .filter_map(through)
        .collect()
}

/// Returns the circles, and the uses against the order of `layers`, which segment `at` names.
fn faults(tree: &Tree, layers: &[&str], at: usize) -> Vec<String> {
    let place = |module: &str| {
        let layer = module.split("::").nth(at)?;
        let level = layers
            .iter()
            .position(|level| level.split(' ').any(|name| name == layer));
        Some((level?, layer.to_owned()))
    };
    let graph = tree.graph();
    let mut faults = Vec::from_iter(circles(&graph));
    for (module, used) in &graph {
        let Some(own) = place(module) else {
            faults.extend(
                (module.split("::").count() > at).then(|| format!("{module} is in no layer")),
            );
            continue;
        };
        let later = used
            .iter()
            .filter(|used| place(used).is_none_or(|its| its != own && its.0 >= own.0));
        faults.extend(later.map(|used| format!("{module} may not use {used}")));
    }
    faults
}

fn library(folder: &Path) -> Tree {
    let mut tree = Tree::default();
    tree.load(vec!["lib".into()], &folder.join("lib.rs"), folder);
    tree
}

#[test]
fn the_tool() {
    let tree = library(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let faults = faults(&tree, TOOL, 1);
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_kernel_crates() {
    let mut tree = Tree::default();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../rust")).unwrap() {
        let folder = entry.unwrap().path();
        let name = folder.file_name().unwrap().to_str().unwrap();
        let roots = ["lib", name].map(|root| folder.join(root).with_extension("rs"));
        if let Some(root) = roots.iter().find(|root| root.exists()) {
            tree.load(vec![name.into()], root, &folder);
        }
    }
    let mut names = KERNEL.iter().flat_map(|level| level.split(' '));
    assert_eq!(
        names.find(|&name| !tree.0.contains_key(&vec![name.into()])),
        None
    );
    let faults = faults(&tree, KERNEL, 0);
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_kind_of_fault_is_found() {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("lib.rs", "mod low; mod high; mod stray;"),
        ("stray.rs", ""),
        (
            "low.rs",
            "mod a; mod b; mod c; pub use self::{a::A, b::B as Other};",
        ),
        (
            "low/a.rs",
            "use crate::low::{self as up}; struct A(up::Other);",
        ),
        (
            "low/b.rs",
            "struct B(super::A); mod tests { use crate::high::Own; }",
        ),
        (
            "low/c.rs",
            "use super::A; mod inner { use super::super::super::high::Own; }",
        ),
        (
            "high.rs",
            "mod d; mod e; pub use {d::D, e::E}; struct Own(D);",
        ),
        ("high/d.rs", "use super::*; struct D(Own);"),
        ("high/e.rs", "use super::Own; struct E(crate::low::A);"),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    assert_eq!(
        faults(&library(folder.path()), &["low", "high"], 1),
        [
            "lib::high -> lib::high::d -> lib::high",
            "lib::low::a -> lib::low::b -> lib::low::a",
            "lib::low::c may not use lib::high",
            "lib::stray is in no layer",
        ]
    );
}
