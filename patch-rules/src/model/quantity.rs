//! This module parses Kubernetes' resource quantities.

/// Reads a Kubernetes quantity, such as `500m`, `1Gi` or `1e3`, as a number of billionths.
///
/// Like Kubernetes, it rounds a finer fraction away from zero. It returns `None` if the text is not
/// a quantity, or if the result does not fit.
pub fn parse_quantity(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    let (twos, tens) = if let Some(step) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (step + 1), 0)
    } else if let Some(step) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * step as i64 - 9)
    } else {
        (
            0,
            suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
        )
    };
    let digits = format!("{whole}{fraction}").parse::<i128>().ok()?;
    let size = digits.checked_abs()?.checked_mul(1 << twos)?;
    let tens = tens + 9 - fraction.len() as i64;
    let scale = 10i128.checked_pow(tens.unsigned_abs().try_into().ok()?)?;
    let size = match tens {
        0.. => size.checked_mul(scale)?,
        _ => size.checked_add(scale - 1)? / scale,
    };
    Some(size * digits.signum())
}
