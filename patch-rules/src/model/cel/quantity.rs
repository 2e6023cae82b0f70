//! This module has the quantities of Kubernetes' CEL, as in `quantity('500m')`.
//!
//! Kubernetes holds a quantity as digits and a power of ten. Which digits it chooses shows in the
//! results: `1000m` is no integer though `1` is, and each rounds to a double in its own way. So
//! this type chooses the same digits, where `parse_quantity` gives only the value.

use std::cmp::Ordering;

const NANO: i64 = -9;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantity {
    digits: i128,
    tens: i64,
    /// This is true if Kubernetes would hold the digits in 64 bits. Only then can it be an integer.
    is_small: bool,
    /// This is true for a result of `add` or `sub`, which Kubernetes cannot have on the right of `==`.
    pub is_sum: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Unfit {
    NoQuantity,
    /// The quantity is valid, but needs more than 38 digits.
    TooLarge,
}

impl Quantity {
    fn new(digits: i128, tens: i64, is_small: bool) -> Self {
        Self {
            digits,
            tens,
            is_small,
            is_sum: false,
        }
    }

    pub fn of_integer(number: i64) -> Self {
        Self::new(number.into(), 0, true)
    }

    pub fn parse(text: &str) -> Result<Self, Unfit> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (twos, tens) =
            (factor(suffix).filter(|_| !text.is_empty())).ok_or(Unfit::NoQuantity)?;
        let has_digits = whole.len() + fraction.len() > 0;
        let whole = whole.trim_start_matches('0');
        let (length, tens) = (whole.len().max(1), tens - fraction.len() as i64);
        let is_small = match twos {
            0 => length + fraction.len() <= 18 && tens >= NANO,
            _ => fraction.is_empty() && length + twos as usize * 3 / 10 <= 14,
        };
        if !is_small && !has_digits {
            return Err(Unfit::NoQuantity);
        }
        let digits = times_two_to(twos, whole.bytes().chain(fraction.bytes()));
        let size = if is_small || digits.is_empty() {
            Self::new(number(&digits).ok_or(Unfit::TooLarge)?, tens, is_small)
        } else {
            match in_billionths(&digits, tens) {
                Some(digits) if twos == 0 || digits <= i128::from(i64::MAX) * 1_000_000_000 => {
                    Self::new(digits, NANO, false)
                }
                // A quantity with a binary suffix is capped.
                _ if twos > 0 => Self::new(i64::MAX.into(), 0, false),
                _ => return Err(Unfit::TooLarge),
            }
        };
        Ok(if text.starts_with('-') {
            size.negated()
        } else {
            size
        })
    }

    fn negated(self) -> Self {
        Self::new(-self.digits, self.tens, self.is_small)
    }

    /// Returns the digits for a power of ten that is no higher than the quantity's own.
    fn digits_at(self, tens: i64) -> Option<i128> {
        match self.digits {
            0 => Some(0),
            digits => digits.checked_mul(10i128.checked_pow((self.tens - tens).try_into().ok()?)?),
        }
    }

    pub fn order(self, other: Self) -> Ordering {
        let tens = self.tens.min(other.tens);
        match (self.digits_at(tens), other.digits_at(tens)) {
            (Some(left), Some(right)) => left.cmp(&right),
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }

    /// Returns the sum, unless it needs more than 38 digits.
    pub fn plus(self, other: Self) -> Option<Self> {
        let are_small = self.is_small && other.is_small;
        let sum = match (self.digits, other.digits) {
            (_, 0) if are_small => self,
            (0, _) if are_small => other,
            _ => {
                let tens = self.tens.min(other.tens);
                let (left, right) = (self.digits_at(tens)?, other.digits_at(tens)?);
                let digits = left.checked_add(right).filter(|sum| *sum > i128::MIN)?;
                let fit = [left, right, digits].map(|number| i64::try_from(number).is_ok());
                Self::new(digits, tens, are_small && fit == [true; 3])
            }
        };
        Some(Self {
            is_sum: true,
            ..sum
        })
    }

    /// Returns the difference. The lowest 64-bit number is its own negative in Go, so Kubernetes adds it.
    pub fn minus(self, other: Self) -> Option<Self> {
        let wrapped = self
            .plus(other)
            .filter(|sum| sum.is_small && other.digits == i64::MIN.into());
        wrapped.or_else(|| self.plus(other.negated()))
    }

    pub fn as_integer(self) -> Option<i64> {
        let digits = (self.is_small && self.tens >= 0).then(|| self.digits_at(0))??;
        digits.try_into().ok()
    }

    /// Multiplies by the power of ten in the same two steps as Go, so that it rounds alike.
    pub fn as_double(self) -> f64 {
        let ten_to = |tens: i64| format!("1e{tens}").parse().unwrap_or(f64::NAN);
        let (coarse, fine) = (self.tens / 32 * 32, self.tens % 32);
        let power = match self.tens {
            0.. => ten_to(coarse) * ten_to(fine),
            _ => ten_to(coarse) / ten_to(-fine),
        };
        self.digits as f64 * power
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Returns the powers of two and of ten that a suffix stands for.
fn factor(suffix: &str) -> Option<(u32, i64)> {
    let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(step) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some((10 * (step as u32 + 1), 0))
    } else if let Some(step) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some((0, 3 * step as i64 + NANO))
    } else {
        // Kubernetes reads 64 bits of the exponent, and keeps 32.
        let tens: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some((0, (tens as i32).into()))
    }
}

/// Multiplies a decimal number of any length. The product has its last digit first, and no leading zero.
fn times_two_to(twos: u32, text: impl DoubleEndedIterator<Item = u8>) -> Vec<u8> {
    let (mut digits, mut carry) = (Vec::new(), 0u128);
    for digit in text.rev().chain([b'0'; 19]) {
        carry += u128::from(digit - b'0') << twos;
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
    while digits.pop_if(|digit| *digit == 0).is_some() {}
    digits
}

fn number(digits: &[u8]) -> Option<i128> {
    (digits.iter()).try_rfold(0i128, |sum, digit| {
        sum.checked_mul(10)?.checked_add((*digit).into())
    })
}

/// Rounds a finer fraction up.
fn in_billionths(digits: &[u8], tens: i64) -> Option<i128> {
    let finer = usize::try_from(NANO - tens).unwrap_or(0).min(digits.len());
    let (dropped, kept) = digits.split_at(finer);
    let rounded = number(kept)?.checked_add(dropped.iter().any(|digit| *digit != 0).into())?;
    Quantity::new(rounded, tens.max(NANO), false).digits_at(NANO)
}
