//! Splits an image reference into the parts that the chart takes.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub repository: String,
    pub tag: String,
    /// This is empty if the reference has no digest.
    pub digest: String,
}

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, digest) = text.split_once('@').unwrap_or((text, ""));
        // A colon before the last slash starts a registry's port, and not a tag.
        let (repository, tag) = match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some(parts) => parts,
            None if digest.is_empty() => return Err("it needs a tag or a digest"),
            // The chart always writes a tag. With a digest the runtime ignores it, so any tag will do.
            None => (name, env!("CARGO_PKG_VERSION")),
        };
        let is_plain = |part: &str| {
            !part.is_empty()
                && part
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"._-/:[]".contains(&it))
        };
        let is_digest = (digest.strip_prefix("sha256:"))
            .is_some_and(|sum| hex::decode(sum).is_ok_and(|sum| sum.len() == 32));
        if !is_plain(repository) || !is_plain(tag) || text.contains('@') && !is_digest {
            return Err("expected REPOSITORY:TAG, REPOSITORY@sha256:HEX or both");
        }
        Ok(Self {
            repository: repository.into(),
            tag: tag.into(),
            digest: digest.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_needs_a_tag_or_a_digest() {
        let digest = format!("sha256:{}", "ab".repeat(32));
        let parts = |text: &str| {
            text.parse()
                .ok()
                .map(|it: Image| [it.repository, it.tag, it.digest].join(" "))
        };
        for (text, expected) in [
            (
                "a.test:5000/b:1.0".into(),
                Some("a.test:5000/b 1.0 ".into()),
            ),
            (format!("b:1@{digest}"), Some(format!("b 1 {digest}"))),
            (
                format!("b@{digest}"),
                Some(format!("b {} {digest}", env!("CARGO_PKG_VERSION"))),
            ),
            ("a.test:5000/b".into(), None),
            ("b:".into(), None),
            ("b:1@".into(), None),
            ("b@sha256:ab".into(), None),
            ("a b:1".into(), None),
        ] {
            assert_eq!(parts(&text), expected, "{text}");
        }
    }
}
