//! Reads and writes the resource quantities in values and manifests.

use serde_json::Value;

/// An amount is a number of thousandths: of a core, of a byte, or of whatever a quota counts.
pub type Amount = i128;

pub const ONE: Amount = 1000;
pub const MI: Amount = ONE << 20;

/// Reads a quantity that is written as text or as a number.
pub fn amount(quantity: &Value) -> Option<Amount> {
    let billionths = match quantity {
        Value::String(text) => patch_rules::parse_quantity(text),
        other => patch_rules::parse_quantity(&other.to_string()),
    };
    // Kubernetes rounds up too. The bound lets callers multiply two amounts without an overflow.
    let amount = billionths?.checked_add(999_999)? / 1_000_000;
    (0..1 << 63).contains(&amount).then_some(amount)
}

/// Writes an amount exactly, in the largest unit that suits it.
pub fn text(amount: Amount) -> String {
    let units = [(MI << 10, "Gi"), (MI, "Mi"), (ONE, "")];
    match (units.iter()).find(|(unit, _)| amount % unit == 0 && amount.max(ONE) >= *unit) {
        Some((unit, suffix)) => format!("{}{suffix}", amount / unit),
        None => format!("{amount}m"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_is_written_back_exactly() {
        for (quantity, expected) in [
            (json!(2), Some("2")),
            (json!(0.25), Some("250m")),
            (json!("0"), Some("0")),
            (json!("1.5Gi"), Some("1536Mi")),
            (json!("2048Mi"), Some("2Gi")),
            (json!("1G"), Some("1000000000")),
            (json!("-1"), None),
            (json!("much"), None),
            (Value::Null, None),
        ] {
            assert_eq!(amount(&quantity).map(text).as_deref(), expected);
        }
    }
}
