//! Redirects the downward API, so that containers read the virtual pod's fields from host pod annotations.

use serde_json::Value;

use super::metadata::own_annotations;
use crate::{
    api::{json::Json, *},
    cluster::pods::references::each_in_containers,
    object::{Names, marks},
};

/// At these paths a pod names one of its own fields.
pub(super) const IN_CONTAINER: &str = "env/*/valueFrom/fieldRef/fieldPath";
pub(super) const IN_SPEC: [&str; 2] = [
    "volumes/*/downwardAPI/items/*/fieldRef/fieldPath",
    "volumes/*/projected/sources/*/downwardAPI/items/*/fieldRef/fieldPath",
];

pub(super) fn redirect(names: &Names, virtual_pod: &Pod, spec: &mut PodSpec, pod: &mut Pod) {
    let mut reads_all_annotations = false;
    let mut redirect = |path: &mut Value| {
        let annotation = match path.text() {
            "metadata.name" => marks::NAME,
            "metadata.namespace" => marks::NAMESPACE,
            "metadata.uid" => marks::UID,
            "spec.serviceAccountName" => marks::SERVICE_ACCOUNT,
            "metadata.labels" => marks::LABELS,
            "metadata.annotations" => {
                reads_all_annotations = true;
                marks::ANNOTATIONS
            }
            other => {
                if let Some(key) = other
                    .strip_prefix("metadata.labels['")
                    .and_then(|rest| rest.strip_suffix("']"))
                {
                    *path = format!("metadata.labels['{}']", names.host_label(key)).into();
                }
                return;
            }
        };
        *path = path_of(annotation).into();
    };
    each_in_containers(spec, IN_CONTAINER, &mut redirect);
    for path in IN_SPEC {
        spec.json_mut().each(path, &mut redirect);
    }
    // This mark is written only if it is read, since it doubles the annotations, which may hold 256 KiB.
    if reads_all_annotations && pod.annotation(marks::ANNOTATIONS).is_none() {
        pod.annotate(marks::ANNOTATIONS, as_file(own_annotations(virtual_pod)));
    }
}

fn path_of(annotation: &str) -> String {
    format!("metadata.annotations['{annotation}']")
}

/// Says whether a container of this host pod may read this annotation.
pub(super) fn reads(spec: &PodSpec, annotation: &str) -> bool {
    spec.json().to_string().contains(&path_of(annotation))
}

/// Makes the containers read all of the host pod's annotations, and not the copy of the tenant's.
pub(super) fn read_host_annotations(spec: &mut PodSpec) {
    let of_tenants = path_of(marks::ANNOTATIONS);
    for place in IN_SPEC {
        spec.json_mut().each(place, &mut |path| {
            if *path == of_tenants {
                *path = "metadata.annotations".into();
            }
        });
    }
}

/// Formats labels or annotations as a kubelet writes them to a file.
pub(super) fn as_file<'a>(entries: impl Iterator<Item = (&'a str, &'a Text)>) -> String {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
        .iter()
        .map(|(key, value)| format!("{key}={}", quoted(value.read())))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Quotes the text as Go's `%q` does, since readers of the file expect that form.
fn quoted(text: &str) -> String {
    // The letter is tested after an `a`, since Rust escapes a combining mark that comes first.
    let is_printable = |letter: char| format!("a{letter}").escape_debug().count() == 2;
    let mut quoted = String::from('"');
    for letter in text.chars() {
        let code = u32::from(letter);
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            ' '..='~' => quoted.push(letter),
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[code as usize - 7])]),
            '\0'..='\x7f' => quoted += &format!("\\x{code:02x}"),
            _ if is_printable(letter) => quoted.push(letter),
            '\0'..='\u{ffff}' => quoted += &format!("\\u{code:04x}"),
            _ => quoted += &format!("\\U{code:08x}"),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_value_is_quoted_as_a_kubelet_quotes_it() {
        for (text, expected) in [
            ("it's \"a\"\\", r#""it's \"a\"\\""#),
            ("\x07\n\x0b\r\x1b\x7f", r#""\a\n\v\r\x1b\x7f""#),
            ("é e\u{301} 🐟", "\"é e\u{301} 🐟\""),
            ("\u{a0}\u{200b}\u{e0001}", r#""\u00a0\u200b\U000e0001""#),
        ] {
            assert_eq!(quoted(text), expected);
        }
    }
}
