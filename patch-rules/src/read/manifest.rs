//! Reads a Kubernetes manifest.

use serde_json::Value;

use crate::{
    model::{error::Error, rules::Spent},
    read::yaml::documents,
};

/// Reads one object from YAML or JSON, with the limits and the reading of values that rule files
/// have.
pub fn read_object(file_name: &str, text: &str) -> Result<Value, Error> {
    match &documents(file_name, text, &mut Spent::default())?[..] {
        [_, second, ..] => Err(second
            .place
            .error("a second document; give one object in each file")),
        documents => documents[0].object(),
    }
}

/// As [`read_object`], for each document of a file.
pub fn read_objects(file_name: &str, text: &str) -> Result<Vec<Value>, Error> {
    let documents = documents(file_name, text, &mut Spent::default())?;
    documents.iter().map(|document| document.object()).collect()
}
