//! Provides the built-in rules, which include the Pod Security Standards.

use std::sync::LazyLock;

use patch_rules::Rules;

/// Holds the text of the built-in rules, with the reason for each.
pub const BUILTIN_RULES: &str = concat!(
    include_str!("builtin.yaml"),
    "\n---\n",
    include_str!("pod_security.yaml")
);

/// Returns the rules that every syncer starts with. Add your own with [`Rules::with`].
///
/// ```
/// let rules = pod_syncer::builtin_rules().with("mine.yaml", "
/// version: 1
/// rules:
///   - {name: hide-costs, kind: Node, to: virtual, remove: ['metadata.labels[\"cost/*\"]']}
/// ")?;
/// # Ok::<(), pod_syncer::patch_rules::Error>(())
/// ```
pub fn builtin_rules() -> Rules {
    static RULES: LazyLock<Rules> = LazyLock::new(|| {
        // Lazy parsing keeps CEL's parser out of resident memory in a syncer that enforces no standard.
        Rules::parse_lazily("built-in", BUILTIN_RULES).expect("the tests load the built-in rules")
    });
    RULES.clone()
}
