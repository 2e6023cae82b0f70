//! The built-in rules, which include the Pod Security Standards.

use std::sync::LazyLock;

use patch_rules::Rules;

/// The text of the built-in rules, with the reason for each.
pub const BUILTIN_RULES: &str = concat!(
    include_str!("builtin.yaml"),
    "\n---\n",
    include_str!("pod_security.yaml")
);

/// The rules that every syncer starts with. Add your own with [`Rules::with`].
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
        // A syncer that enforces no standard then never touches the pages of CEL's parser.
        Rules::parse_lazily("built-in", BUILTIN_RULES).expect("the tests load the built-in rules")
    });
    RULES.clone()
}
