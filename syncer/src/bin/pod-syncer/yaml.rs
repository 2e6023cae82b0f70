//! Parses YAML that may hold credentials. The parser's own errors quote the text, so they are replaced.

use serde::de::DeserializeOwned;

use crate::panics;

/// This limit bounds memory, since a parsed map can take a hundred times the size of its text. A real
/// kubeconfig has tens of nodes for each context, and vcluster's config has a few thousand.
const MAX_NODES: usize = 50_000;
const MAX_SCALAR_MIB: usize = 4;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("is not valid YAML, at line {0}")]
    Malformed(u64),
    #[error(
        "is too large or too deep: with its aliases expanded, it may have \
         {MAX_NODES} YAML nodes and {MAX_SCALAR_MIB} MiB of text"
    )]
    TooLarge,
}

/// Returns one value for each YAML document in the text.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<Vec<T>, Error> {
    let options = serde_saphyr::options! {
        // Helm reads `defaultMode: 0644` as an octal number.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_SCALAR_MIB << 20,
        },
    };
    panics::catch(|| serde_saphyr::from_slice_multiple_with_options(text, options))
        .map_err(|_| Error::Malformed(1))?
        .map_err(|error| classify(&error))
}

fn classify(error: &serde_saphyr::Error) -> Error {
    match error.without_snippet() {
        serde_saphyr::Error::Budget { .. } => Error::TooLarge,
        serde_saphyr::Error::AliasError { error, .. } => classify(error),
        _ => Error::Malformed(error.location().map_or(1, |place| place.line())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_bloat_is_refused() {
        let aliases = |value: String| format!("a: &a {value}\nb: [{}]", "*a,".repeat(50));
        let maps = |count| format!("[{}]", "{a: 1},".repeat(count));
        for (text, error) in [
            (maps(10_000), None),
            (maps(20_000), Some(Error::TooLarge)),
            (aliases(maps(1000)), Some(Error::TooLarge)),
            (aliases("x".repeat(100_000)), Some(Error::TooLarge)),
            ("a: 1\nb: ]".into(), Some(Error::Malformed(2))),
        ] {
            assert_eq!(parse::<serde_json::Value>(text.as_bytes()).err(), error);
        }
    }
}
