//! Replacements in text.

use crate::model::{cost::Budget, rule::Rewrite};

impl Rewrite {
    /// The new text, if the rewrite applies.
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
        // A search may read to the end of the text before it settles on a match near its start.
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
