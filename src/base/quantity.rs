//! Kubernetes quantities, in exact arithmetic.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Serialize, Serializer};

const NANOS_PER_UNIT: u128 = 1_000_000_000;
/// From 10⁻⁹ up, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// From 1 up, in steps of 1024.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Kubernetes clamps input with a binary suffix, and only that, to an `i64`.
const BINARY_CAP: u128 = i64::MAX as u128 * NANOS_PER_UNIT;

/// A number with nine decimal places, which remembers the family of suffixes it was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// An `i128` is otherwise aligned to 16 bytes, which would pad every item that is held.
#[repr(Rust, packed(8))]
pub struct Quantity {
    nanos: i128,
    family: Family,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// It fills what would be padding, which is copied in odd-sized moves that stall the processor.
#[repr(u64)]
enum Family {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("not a quantity such as 5, 1500m or 32Mi")]
    Malformed,
    #[error("beyond the largest quantity, about 1.7e29")]
    Overflow,
}

impl Quantity {
    /// Go adapters and the HPA keep a value as 64 bits of thousandths, and convert to that unchecked.
    const LEAST_IN_GO: i128 = i64::MIN as i128 * 1_000_000;
    const MOST_IN_GO: i128 = i64::MAX as i128 * 1_000_000;

    pub fn from_nanos(nanos: i128) -> Self {
        Self { nanos, family: Family::Decimal }
    }

    /// For people: with about four digits, where its exact form has more or is in small units.
    pub fn rounded(self) -> String {
        let (exact, value) = (self.to_string(), self.nanos() as f64 / 1e9);
        let is_plain = !exact.ends_with(['m', 'u', 'n']) || value.abs() < 1.0 && exact.ends_with('m');
        let decimals = match value.abs() {
            _ if is_plain => return exact,
            1000.0.. => 0,
            100.0.. => 1,
            10.0.. => 2,
            1.0.. => 3,
            0.001.. => return format!("{}m", (value * 1e4).round() / 10.0),
            _ => return exact,
        };
        let text = format!("{value:.decimals$}");
        if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
    }

    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// As Go's `MilliValue`, which rounds up.
    pub fn thousandths(self) -> i128 {
        let nanos = self.nanos();
        nanos.div_euclid(1_000_000) + i128::from(nanos.rem_euclid(1_000_000) > 0)
    }

    /// What it stands for, if it is what Go makes of a float that is no number or too large.
    pub fn disguises(self) -> Option<&'static str> {
        match self.nanos {
            Self::LEAST_IN_GO => Some("a NaN"),
            Self::MOST_IN_GO => Some("infinity"),
            _ => None,
        }
    }

    pub fn fits_hpa(self) -> bool {
        (Self::LEAST_IN_GO..=Self::MOST_IN_GO).contains(&self.nanos())
    }

    /// The value as a count, if it is whole and not negative.
    pub fn to_count(self) -> Option<usize> {
        let nanos = u128::try_from(self.nanos).ok()?;
        nanos.is_multiple_of(NANOS_PER_UNIT).then(|| usize::try_from(nanos / NANOS_PER_UNIT).ok())?
    }

    /// The sum, in the left operand's family unless that operand is zero.
    pub fn checked_add(self, other: Self) -> Result<Self, QuantityError> {
        let nanos = self.nanos.checked_add(other.nanos).ok_or(QuantityError::Overflow)?;
        Ok(Self { nanos, family: if self.nanos == 0 { other.family } else { self.family } })
    }

    /// The quotient, rounded away from zero to `1n`.
    #[must_use]
    pub fn divided_by(self, divisor: NonZeroUsize) -> Self {
        let divisor = divisor.get() as i128;
        Self { nanos: self.nanos / divisor + (self.nanos % divisor).signum(), ..self }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        let (family, power_of_ten, multiplier) = parse_suffix(suffix).ok_or(QuantityError::Malformed)?;
        let shift = 9 + power_of_ten - fraction.len() as i64;
        let magnitude = match (family, scale(digits, whole.len() + fraction.len(), shift, multiplier)) {
            (Family::Binary, scaled) => scaled.map_or(BINARY_CAP, |nanos| nanos.min(BINARY_CAP)),
            (_, scaled) => scaled.ok_or(QuantityError::Overflow)?,
        };
        let nanos = i128::try_from(magnitude).map_err(|_| QuantityError::Overflow)?;
        let below_one = magnitude > 0 && magnitude < NANOS_PER_UNIT;
        Ok(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            family: if family == Family::Binary && below_one { Family::Decimal } else { family },
        })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The suffix's family, its power of ten, and its binary multiplier.
fn parse_suffix(suffix: &str) -> Option<(Family, i64, u128)> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Family::Decimal, step as i64 * 3 - 9, 1));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Family::Binary, 0, 1 << (10 * step)));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((Family::Exponent, exponent.into(), 1))
}

/// `digits × 10^shift × multiplier`, rounded up; `None` on overflow.
fn scale(
    digits: impl DoubleEndedIterator<Item = u8> + Clone,
    count: usize,
    shift: i64,
    multiplier: u128,
) -> Option<u128> {
    // Nearly every value is a few digits that need no rounding.
    if count < 20
        && multiplier == 1
        && let Some(power) = u32::try_from(shift).ok().and_then(|zeros| 10u64.checked_pow(zeros))
    {
        return Some(
            u128::from(digits.fold(0u64, |sum, digit| sum * 10 + u64::from(digit))) * u128::from(power),
        );
    }
    let below_point = usize::try_from(-shift).unwrap_or(0).min(count);
    let whole = digits
        .clone()
        .take(count - below_point)
        .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
    // Long multiplication from the last digit keeps any number of decimal places exact.
    let (carry, inexact) = digits.rev().take(below_point).fold((0, false), |(carry, inexact), digit| {
        let product = u128::from(digit) * multiplier + carry;
        (product / 10, inexact || !product.is_multiple_of(10))
    });
    let whole = match u32::try_from(shift) {
        Ok(zeros) if whole != 0 => whole.checked_mul(10u128.checked_pow(zeros)?)?,
        _ => whole,
    };
    whole.checked_mul(multiplier)?.checked_add(carry + u128::from(inexact))
}

/// Divides by `BASE` while that is exact, at most `most` times. Returns the rest and the count.
fn factor_out<const BASE: u64>(mut value: u128, most: usize) -> (u128, usize) {
    // Division is far quicker in 64 bits.
    let exact_quotient = |value: u128| match u64::try_from(value) {
        Ok(small) => small.is_multiple_of(BASE).then(|| (small / BASE).into()),
        Err(_) => value.is_multiple_of(BASE.into()).then(|| value / u128::from(BASE)),
    };
    let mut steps = 0;
    while steps < most
        && let Some(quotient) = exact_quotient(value)
    {
        (value, steps) = (quotient, steps + 1);
    }
    (value, steps)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(f)
    }
}

impl Quantity {
    /// The canonical form: an integer and the largest suffix of the family that is exact.
    pub fn write_to(self, f: &mut impl fmt::Write) -> fmt::Result {
        let magnitude = self.nanos.unsigned_abs();
        if magnitude == 0 {
            return f.write_str("0");
        }
        let sign = if self.nanos < 0 { "-" } else { "" };
        // Past the cap a reader would clamp a binary suffix, and get another number.
        let is_binary_exact = || {
            (1024 * NANOS_PER_UNIT..=BINARY_CAP).contains(&magnitude)
                && magnitude.is_multiple_of(NANOS_PER_UNIT)
        };
        match self.family {
            Family::Binary if is_binary_exact() => {
                let (number, step) =
                    factor_out::<1024>(magnitude / NANOS_PER_UNIT, BINARY_SUFFIXES.len() - 1);
                write!(f, "{sign}{number}{}", BINARY_SUFFIXES[step])
            }
            Family::Binary | Family::Decimal => {
                let (number, step) = factor_out::<1000>(magnitude, DECIMAL_SUFFIXES.len() - 1);
                let mut buffer = itoa::Buffer::new();
                let digits = if let Ok(small) = u64::try_from(number) {
                    buffer.format(small)
                } else {
                    buffer.format(number)
                };
                [sign, digits, DECIMAL_SUFFIXES[step]].into_iter().try_for_each(|part| f.write_str(part))
            }
            Family::Exponent => match factor_out::<1000>(magnitude, usize::MAX) {
                (number, 3) => write!(f, "{sign}{number}"),
                (number, step) => write!(f, "{sign}{number}e{}", step as i64 * 3 - 9),
            },
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::{rows, seeded};

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn tables_get_about_four_digits() {
        let exact =
            ["141666666667n", "700006713u", "12500m", "40m", "40123456n", "15n", "2Gi", "-1500m", "1234567m"];
        let rounded = ["141.7", "700", "12.5", "40m", "40.1m", "15n", "2Gi", "-1.5", "1235"];
        assert_eq!(exact.map(|text| quantity(text).rounded()), rounded);
    }

    fn any_quantity() -> impl Strategy<Value = Quantity> {
        "-?[0-9]{1,9}(\\.[0-9]{0,12})?(n|u|m|k|M|G|T|Ki|Mi|Gi|e-?[0-9]|)".prop_map(|text| quantity(&text))
    }

    #[test]
    fn parses_and_prints_as_kubernetes_does() {
        for [input, want] in rows(include_str!("../../tests/data/quantity-parse.tsv")) {
            let got = input.parse::<Quantity>().map_or("ERROR".to_owned(), |parsed| parsed.to_string());
            assert_eq!(got, want, "{input:?}");
        }
    }

    #[test]
    fn adds_as_kubernetes_does() {
        for [left, right, want] in rows(include_str!("../../tests/data/quantity-sum.tsv")) {
            let sum = quantity(left).checked_add(quantity(right)).unwrap();
            assert_eq!(sum.to_string(), want, "{left} + {right}");
        }
    }

    #[test]
    fn extremes_are_exact_or_refused() {
        for (input, want) in [
            ("1000E", "1000E"),
            ("0e2147483647", "0"),
            ("1e-2147483648", "1e-9"),
            ("1.00000000000000000000000000000000000000000000000001", "1000000001n"),
            ("0.50000000000000000000000000000000000000000000000000Ei", "512Pi"),
            ("-99999999999999999999999999999999999999999999Ki", "-9223372036854775807"),
        ] {
            assert_eq!(quantity(input).to_string(), want, "{input}");
        }
        assert_eq!("1e30".parse::<Quantity>(), Err(QuantityError::Overflow));
        assert_eq!(quantity("1e29").checked_add(quantity("1e29")), Err(QuantityError::Overflow));
    }

    #[test]
    fn division_rounds_away_from_zero() {
        let three = NonZeroUsize::new(3).unwrap();
        assert_eq!(quantity("1").divided_by(three).to_string(), "333333334n");
        assert_eq!(quantity("-1").divided_by(three).to_string(), "-333333334n");
        assert_eq!(quantity("3Ki").divided_by(three).to_string(), "1Ki");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn printing_loses_nothing(value in any_quantity()) {
            prop_assert_eq!(quantity(&value.to_string()).nanos(), value.nanos());
        }

        #[test]
        fn a_printed_sum_is_the_exact_sum(left in any_quantity(), right in any_quantity()) {
            let printed = left.checked_add(right).unwrap().to_string();
            prop_assert_eq!(quantity(&printed).nanos(), left.nanos() + right.nanos());
        }

        #[test]
        fn thousandths_match_integer_arithmetic(thousandths: i64) {
            prop_assert_eq!(quantity(&format!("{thousandths}m")).nanos(), i128::from(thousandths) * 1_000_000);
        }
    }
}
