//! The crate's files import each other in one direction only.

use std::{collections::BTreeMap, fs, path::Path};

/// Each layer, and those that it may import.
const LAYERS: [(&str, &[&str]); 3] = [
    ("model", &["model"]),
    ("read", &["model", "read"]),
    ("apply", &["model", "apply"]),
];

/// Each path that the code names from `crate`, with the braces of a `use` multiplied out.
fn paths(source: &str) -> Vec<String> {
    let lines = source.lines().map(str::trim);
    let code: String = lines.filter(|line| !line.starts_with("//")).collect();
    assert!(!code.contains("super::"), "import from `crate`:\n{source}");
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut open, mut path) = (Vec::new(), String::new());
        for character in rest.chars() {
            match character {
                '{' if path.is_empty() || path.ends_with(':') => open.push(path.clone()),
                ':' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z' => path.push(character),
                ' ' if !open.is_empty() => {}
                _ => {
                    if open.last() != Some(&path) {
                        paths.push(path);
                    }
                    if character == '}' {
                        open.pop();
                    }
                    let Some(prefix) = open.last() else { break };
                    path = prefix.clone();
                }
            }
        }
    }
    paths
}

/// The paths that each module under `directory` names.
fn read_modules(directory: &Path, module: &str, modules: &mut BTreeMap<String, Vec<String>>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = match path.file_stem().unwrap().to_str().unwrap() {
            "mod" => module.to_owned(),
            stem => format!("{module}::{stem}"),
        };
        if path.is_dir() {
            read_modules(&path, &name, modules);
        } else {
            modules.insert(name, paths(&fs::read_to_string(path).unwrap()));
        }
    }
}

#[test]
fn no_file_imports_a_higher_layer_or_itself_through_others() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for (layer, _) in LAYERS {
        read_modules(&source.join(layer), layer, &mut modules);
    }
    let mut imports = BTreeMap::<&str, Vec<&str>>::new();
    for (module, paths) in &modules {
        let layer = LAYERS.iter().find(|(layer, _)| module.starts_with(layer));
        for path in paths {
            let allowed = (layer.unwrap().1.iter()).any(|lower| path.starts_with(lower));
            assert!(allowed, "{module} imports crate::{path}");
            let owns = |owner: &&String| format!("{path}::").starts_with(&format!("{owner}::"));
            let owner = modules.keys().rfind(owns).unwrap();
            imports.entry(module).or_default().push(owner);
        }
    }
    assert!(imports["read::file"].contains(&"model::rule"));

    // What remains, once every module that imports only removed ones is removed, has a circle.
    while let Some((&leaf, _)) =
        (imports.iter()).find(|(_, used)| used.iter().all(|used| !imports.contains_key(used)))
    {
        imports.remove(leaf);
    }
    assert!(imports.is_empty(), "a circle is among {imports:#?}");
}
