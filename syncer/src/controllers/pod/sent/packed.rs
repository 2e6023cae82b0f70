//! Packs the record of labels or annotations into 14 bytes for each, in base64, however long the key is.
//!
//! This form is stored on host pods: never change it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

use super::Digests;

/// A key's digest is long enough that a tenant cannot find a key that collides with one of the host's.
const KEY_BYTES: usize = 8;
const VALUE_BYTES: usize = 6;

/// Each key adds at least this many bytes to the packed text.
pub(in crate::controllers::pod) const BYTES_PER_KEY: usize = (KEY_BYTES + VALUE_BYTES) * 4 / 3;

fn key_digest(key: &str) -> Vec<u8> {
    Sha256::digest(key)[..KEY_BYTES].to_vec()
}

pub(super) fn pack(digests: &Digests) -> String {
    let mut bytes = Vec::new();
    for (key, digest) in digests {
        let mut value = [0; VALUE_BYTES];
        if hex::decode_to_slice(digest, &mut value).is_ok() {
            bytes.extend(key_digest(key));
            bytes.extend(value);
        }
    }
    BASE64_STANDARD_NO_PAD.encode(bytes)
}

/// Returns the digests that `packed` holds for these keys.
pub(super) fn unpack<'a>(packed: &str, keys: impl Iterator<Item = &'a str>) -> Digests {
    let bytes = BASE64_STANDARD_NO_PAD.decode(packed).unwrap_or_default();
    let (entries, _) = bytes.as_chunks::<{ KEY_BYTES + VALUE_BYTES }>();
    let entries: BTreeMap<&[u8], &[u8]> = entries.iter().map(|it| it.split_at(KEY_BYTES)).collect();
    keys.filter_map(|key| Some((key.into(), hex::encode(entries.get(&*key_digest(key))?))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_readable() {
        let digests = Digests::from([("a".into(), "0123456789ab".into())]);
        assert_eq!(pack(&digests), "ypeBEsobvcoBI0Vnias");
        assert_eq!(
            unpack("ypeBEsobvcoBI0Vnias", ["a", "b"].into_iter()),
            digests
        );
    }
}
