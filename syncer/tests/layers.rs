//! What the compiler cannot check of the library's shape: which folder may import which.

use std::{collections::BTreeMap, fs, iter::Peekable, path::Path};

use proc_macro2::{Delimiter, TokenStream, TokenTree, token_stream::IntoIter};
use regex_lite::Regex;

/// A module's or an item's path, from the crate's root.
type ItemPath = Vec<String>;

/// Returns the library's source files, by their paths below `src`.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut found, mut unvisited) = (BTreeMap::new(), vec![root.clone()]);
    while let Some(path) = unvisited.pop() {
        if path.is_dir() && !path.ends_with("bin") {
            unvisited.extend(fs::read_dir(path).unwrap().map(|it| it.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            found.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    assert!(found.len() > 100);
    found
}

/// Returns the code of the files in these folders, without their tests.
fn without_tests(folders: &[&str]) -> Vec<(String, String)> {
    let mut all = sources();
    all.retain(|file, _| {
        folders.iter().any(|it| file.starts_with(it))
            && !file.contains("tests")
            && !file.contains("fixtures")
    });
    assert!(all.len() > 10);
    let code = |text: String| text.split("#[cfg(test)]\nmod tests").next().unwrap().into();
    all.into_iter()
        .map(|(file, text)| (file, code(text)))
        .collect()
}

/// Returns each path in the code that begins with `crate` or `super`, be it in a `use`, an expression or a macro.
fn paths_in(code: TokenStream, module: &[String]) -> Vec<ItemPath> {
    let (mut tokens, mut found, mut declared) = (code.into_iter().peekable(), Vec::new(), None);
    while let Some(token) = tokens.peek() {
        if ["crate", "super"].contains(&&*token.to_string()) {
            found.extend(path_tree(&mut tokens, module.to_vec()));
            continue;
        }
        match tokens.next().unwrap() {
            TokenTree::Ident(word) if word == "mod" => {
                declared = tokens.next().map(|it| it.to_string())
            }
            TokenTree::Group(group) => {
                let inner = Vec::from_iter(module.iter().cloned().chain(declared.take()));
                found.extend(paths_in(group.stream(), &inner));
            }
            _ => declared = None,
        }
    }
    found
}

/// Reads one path, which may branch as `a::{b, c::d}` does.
fn path_tree(tokens: &mut Peekable<IntoIter>, mut path: ItemPath) -> Vec<ItemPath> {
    loop {
        match tokens.next() {
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let (mut inner, mut found) = (group.stream().into_iter().peekable(), Vec::new());
                while inner.peek().is_some() {
                    found.extend(path_tree(&mut inner, path.clone()));
                    inner.find(|it| it.to_string() == ",");
                }
                return found;
            }
            Some(word) if word.to_string() == "crate" => path.clear(),
            Some(word) if word.to_string() == "super" => drop(path.pop()),
            Some(word) => path.push(word.to_string()),
            None => {}
        }
        if (0..2).any(|_| tokens.next_if(|it| it.to_string() == ":").is_none()) {
            return vec![path];
        }
    }
}

/// Returns each import that a file may not have, as `FILE: PATH`.
fn forbidden_imports(sources: &BTreeMap<String, String>) -> Vec<String> {
    let root = &sources["lib.rs"];
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let mut layers = Vec::from_iter(declaration.captures_iter(root).map(|it| it[1].to_owned()));
    // The tests of every layer may use the fixtures, so those may use no controller.
    layers.retain(|layer| layer != "fixtures");
    let rank = |name: &String| layers.iter().position(|layer| layer == name);
    let exports = paths_in(root.parse().unwrap(), &[]);

    let mut forbidden = Vec::new();
    for (file, code) in sources.iter().filter(|(file, _)| *file != "lib.rs") {
        let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
        let module = Vec::from_iter(module.split('/').map(String::from));
        let own_rank = rank(&module[0]).or(rank(&"plan".into()));
        for path in paths_in(code.parse().unwrap(), &module) {
            // A name at the crate's root stands for the item that `lib.rs` exports under it.
            let export = exports
                .iter()
                .find(|it| it.len() > 1 && it.last() == path.first());
            let path = export.unwrap_or(&path);
            let is_upward = path.first().and_then(rank) > own_rank;
            let is_sideways = match (&module[..], &path[..]) {
                ([from, own, ..], [to, other, ..]) if from == "controllers" && to == from => {
                    own != other && own != "property_tests"
                }
                _ => false,
            };
            if is_upward || is_sideways {
                forbidden.push(format!("{file}: {}", path.join("::")));
            }
        }
    }
    forbidden
}

#[test]
fn no_layer_imports_one_above_it_and_no_controller_another() {
    assert_eq!(forbidden_imports(&sources()), [""; 0]);
}

#[test]
fn a_forbidden_import_is_noticed_however_it_is_written() {
    for (file, code, expected) in [
        (
            "controllers/token/a.rs",
            "use crate::{api::*, controllers::{token::b, pod::Snapshot as S}};",
            "controllers::pod::Snapshot",
        ),
        (
            "controllers/token/a.rs",
            "fn f() { vec![super::super::mount::f()]; }",
            "controllers::mount::f",
        ),
        (
            "controllers/token/mod.rs",
            "mod tests { use super::*; use super::super::node; }",
            "controllers::node",
        ),
        (
            "controllers/token/mod.rs",
            "use super::*;",
            "controllers::*",
        ),
        (
            "runtime/a.rs",
            "pub(crate) use crate::cluster::Indexes;",
            "cluster::Indexes",
        ),
        (
            "cluster/a.rs",
            "use crate::{Planner, Handle};",
            "syncer::Handle",
        ),
    ] {
        let planted = [
            (file.into(), code.into()),
            ("lib.rs".into(), include_str!("../src/lib.rs").into()),
        ];
        assert_eq!(
            forbidden_imports(&planted.into()),
            [format!("{file}: {expected}")]
        );
    }
}

#[test]
fn only_lib_rs_lies_outside_a_folder() {
    let loose = sources().into_keys().filter(|file| !file.contains('/'));
    assert_eq!(Vec::from_iter(loose), ["lib.rs"]);
}

#[test]
fn neither_the_client_nor_the_runtime_names_a_synced_kind() {
    for (file, code) in without_tests(&["client/", "runtime/"]) {
        let own_records = match &*file {
            "runtime/history/mod.rs" => &["EVENT"][..],
            "runtime/leader.rs" => &["LEASE"],
            "runtime/pairing.rs" => &["CONFIG_MAP", "NAMESPACE"],
            _ => &[],
        };
        for rest in code.split("Resource::").skip(1) {
            assert!(
                own_records.iter().any(|kind| rest.starts_with(kind)),
                "{file} names a kind"
            );
        }
    }
}

#[test]
fn no_controller_names_a_field_by_a_string_literal() {
    let literal = Regex::new(
        r#"[\w)\]]\["|\.(at|put|unset|item|inside|text|json|has|pointer)\("|\.keep\w*\(&\[""#,
    )
    .unwrap();
    for (file, code) in without_tests(&["cluster/", "copied/", "controllers/"]) {
        let line = code.lines().find(|line| literal.is_match(line));
        assert_eq!(line, None, "{file}: declare the field in a view");
    }
}
