//! This module reads Kubernetes manifests.

use serde_json::Value;

use crate::{
    model::{error::Error, rules::Usage},
    read::yaml::documents,
};

/// Reads one object from YAML or JSON. It has the same limits as a rule file, and reads scalars in
/// the same way.
pub fn read_object(file_name: &str, text: &str) -> Result<Value, Error> {
    match &documents(file_name, text, &mut Usage::default())?[..] {
        [_, second, ..] => Err(second
            .place
            .error("a second document; give one object in each file")),
        documents => documents[0].object(),
    }
}

/// Reads each document of a file as [`read_object`] reads one.
pub fn read_objects(file_name: &str, text: &str) -> Result<Vec<Value>, Error> {
    let documents = documents(file_name, text, &mut Usage::default())?;
    documents.iter().map(|document| document.object()).collect()
}
