//! This module carries out the text replacement of a `rewrite`.

use crate::model::{cost::Budget, rule::Rewrite};

impl Rewrite {
    /// Returns the new text, or `None` if the rewrite does not match.
    pub fn apply(&self, text: &str, budget: &Budget) -> Result<Option<String>, &'static str> {
        let (pattern, to) = match self {
            Self::Prefix { from, to } => {
                let Some(rest) = text.strip_prefix(from.as_str()) else {
                    return Ok(None);
                };
                budget.pay_for_text(to.len() + rest.len())?;
                return Ok(Some(format!("{to}{rest}")));
            }
            Self::Regex { from, to } => (from, to),
        };
        let groups = to.matches('$').count();
        let (mut rewritten, mut copied) = (None::<String>, 0);
        // Each search is charged for all the remaining text, since it may read to the end even for
        // a match near the start.
        budget.pay_for_search(pattern, text.len())?;
        for captures in pattern.regex.captures_iter(text) {
            let Some(found) = captures.get(0) else { break };
            budget.pay_for_text(to.len().saturating_add(groups.saturating_mul(found.len())))?;
            let rewritten = rewritten.get_or_insert_default();
            rewritten.push_str(&text[copied..found.start()]);
            captures.expand(to, rewritten);
            copied = found.end();
            budget.pay_for_search(pattern, text.len() - copied)?;
        }
        Ok(rewritten.map(|rewritten| rewritten + &text[copied..]))
    }
}
