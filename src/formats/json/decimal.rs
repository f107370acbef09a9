//! Decimal numbers of any size, kept as digits.

use std::cmp::Ordering;
use std::fmt;

/// The most digits a number may have once its exponent is written out.
pub const MAX_DIGITS: usize = 1000;

/// Why a text is not a usable number.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NumberError {
    #[error("is not a number")]
    Malformed,
    #[error("has more than {MAX_DIGITS} digits once written out")]
    TooLong,
}

/// A decimal number of any precision.
#[derive(Debug, Clone)]
pub struct Decimal {
    negative: bool,
    /// The digits before the point, without leading zeros, so empty for zero.
    whole: String,
    /// The digits after the point, with trailing zeros: `1.50` is not shown as `1.5`.
    fraction: String,
}

impl Decimal {
    /// Reads the forms of both JSON and XML Schema: `1e-7`, `+007`, `.5`, `5.`.
    pub fn parse(text: &str) -> Result<Self, NumberError> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let exponent_digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let only_digits = [whole, fraction, exponent_digits]
            .iter()
            .all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        if !only_digits || exponent_digits.is_empty() || whole.len() + fraction.len() == 0 {
            return Err(NumberError::Malformed);
        }
        let whole = whole.trim_start_matches('0');
        let shift: i16 = exponent.parse().map_err(|_| NumberError::TooLong)?;
        let (moved, mut digits) = (
            usize::from(shift.unsigned_abs()),
            [whole, fraction].concat(),
        );
        let point = if shift < 0 {
            digits.insert_str(0, &"0".repeat(moved.saturating_sub(whole.len())));
            whole.len().saturating_sub(moved)
        } else {
            digits.push_str(&"0".repeat(moved.saturating_sub(fraction.len())));
            whole.len() + moved
        };
        let (whole, fraction) = (digits[..point].trim_start_matches('0'), &digits[point..]);
        if whole.len() + fraction.len() > MAX_DIGITS {
            return Err(NumberError::TooLong);
        }
        Ok(Self {
            negative: mantissa.starts_with('-'),
            whole: whole.to_owned(),
            fraction: fraction.to_owned(),
        })
    }

    /// The same value without a fraction, if that loses nothing: `5.0` is `5`.
    pub fn into_integer(mut self) -> Option<Self> {
        (self.fraction_digits() == 0).then(|| {
            self.fraction.clear();
            self.negative &= !self.whole.is_empty();
            self
        })
    }

    /// The whole part, saturated to the range of `i128`.
    pub fn saturated(&self) -> i128 {
        let magnitude = if self.whole.is_empty() {
            0
        } else {
            self.whole.parse().unwrap_or(i128::MAX)
        };
        if self.negative { -magnitude } else { magnitude }
    }

    pub fn fraction_digits(&self) -> usize {
        self.fraction.trim_end_matches('0').len()
    }

    pub fn total_digits(&self) -> usize {
        self.whole.len() + self.fraction_digits()
    }

    fn is_below_zero(&self) -> bool {
        self.negative && self.total_digits() > 0
    }

    fn magnitude(&self) -> (usize, &str, &str) {
        (
            self.whole.len(),
            &self.whole,
            self.fraction.trim_end_matches('0'),
        )
    }
}

/// Plain notation, which is valid in both JSON and XML Schema.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let whole = if self.whole.is_empty() {
            "0"
        } else {
            &self.whole
        };
        let point = if self.fraction.is_empty() { "" } else { "." };
        write!(f, "{sign}{whole}{point}{}", self.fraction)
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(match (self.is_below_zero(), other.is_below_zero()) {
            (false, false) => self.magnitude().cmp(&other.magnitude()),
            (true, true) => other.magnitude().cmp(&self.magnitude()),
            (mine, theirs) => theirs.cmp(&mine),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_becomes_plain_digits() {
        for (text, plain) in [
            ("1e-7", "0.0000001"),
            ("+007", "7"),
            (".5", "0.5"),
            ("5.", "5"),
            ("1.50", "1.50"),
            ("-12.5E+3", "-12500"),
            ("0.015e2", "1.5"),
            ("123e-1", "12.3"),
        ] {
            assert_eq!(Decimal::parse(text).unwrap().to_string(), plain);
        }
        for text in ["", ".", "-", "1e", "1,5", "0x1", "+-1", "1e1.5"] {
            assert_eq!(
                Decimal::parse(text).unwrap_err(),
                NumberError::Malformed,
                "{text}"
            );
        }
    }

    #[test]
    fn an_exponent_cannot_expand_past_the_limit() {
        assert_eq!(Decimal::parse("1e999").unwrap().total_digits(), 1000);
        for text in ["1e1000", "1e-1001", "1e99999999999999999999"] {
            assert_eq!(Decimal::parse(text).unwrap_err(), NumberError::TooLong);
        }
    }

    #[test]
    fn order_is_by_value() {
        let ascending = [
            "-10",
            "-9.5",
            "-0.01",
            "0",
            "0.1",
            "0.11",
            "9007199254740992",
            "9007199254740993",
        ]
        .map(|text| Decimal::parse(text).unwrap());
        assert!(ascending.windows(2).all(|pair| pair[0] < pair[1]));
        assert_eq!(Decimal::parse("-0.00"), Decimal::parse("0"));
    }
}
