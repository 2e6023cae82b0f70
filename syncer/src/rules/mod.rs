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

/// Returns the name under which metrics show a rule file: its path without the folders and `.yaml` or `.yml`.
///
/// ```
/// assert_eq!(pod_syncer::rule_file_name("/etc/rules/fleet.yaml"), "fleet");
/// ```
pub fn rule_file_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    (name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))).unwrap_or(name)
}
