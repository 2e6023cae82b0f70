//! What the compiler cannot check: that the client and the runtime work for any kind, and that the
//! controllers name fields only through views.

use std::{fs, path::Path};

/// Each source file under this folder, with its code up to its tests.
fn sources(folder: &Path, found: &mut Vec<(String, String)>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        match stem.ends_with("tests") || stem == "fixtures" {
            true => {}
            false if path.is_dir() => sources(&path, found),
            false => {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
                found.push((path.display().to_string(), code.into()));
            }
        }
    }
}

#[test]
fn neither_imports_a_controller_nor_names_a_synced_kind() {
    let mut files = Vec::new();
    for folder in ["src/client", "src/runtime"] {
        sources(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join(folder),
            &mut files,
        );
    }
    assert!(files.len() > 10);
    for (path, code) in files {
        let imports = code
            .split("use ")
            .skip(1)
            .filter(|rest| rest.starts_with("crate::") || rest.starts_with("super::"));
        let mut imports = imports.map(|rest| rest.split(';').next().unwrap());
        assert!(
            !code.contains("controllers::") && !imports.any(|it| it.contains("controllers")),
            "{path}"
        );

        let own_records = match Path::new(&path).file_name().unwrap().to_str().unwrap() {
            _ if path.ends_with("history/mod.rs") => &["EVENT"][..],
            "leader.rs" => &["LEASE"],
            "pairing.rs" => &["CONFIG_MAP", "NAMESPACE"],
            _ => &[],
        };
        for rest in code.split("Resource::").skip(1) {
            assert!(
                own_records.iter().any(|kind| rest.starts_with(kind)),
                "{path} names a kind"
            );
        }
    }
}

#[test]
fn no_controller_names_a_field_by_a_string_literal() {
    let mut files = Vec::new();
    sources(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src/controllers"),
        &mut files,
    );
    assert!(files.len() > 10);
    let literal = regex_lite::Regex::new(
        r#"[\w)\]]\["|\.(at|put|unset|item|inside|text|json|has|pointer)\("|\.keep\w*\(&\[""#,
    )
    .unwrap();
    for (path, code) in files {
        let line = code.lines().find(|line| literal.is_match(line));
        assert_eq!(line, None, "{path}: declare the field in object/api.rs");
    }
}
