//! Amounts such as `500m`, `1.5Gi` and `1e3`, exact to a billionth.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const NANO: i128 = 1_000_000_000;
/// From 10⁻⁹ up, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// From 1024⁰ up.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The family of suffixes that a quantity is written with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuantityFormat {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Compares by amount alone. `Display` gives the canonical form. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    format: QuantityFormat,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct QuantityError {
    /// A valid spelling of what was probably meant, such as `256Mi` for `256MB`.
    pub suggestion: Option<String>,
    well_shaped: bool,
}

impl fmt::Display for QuantityError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.well_shaped {
            "unable to parse quantity's suffix"
        } else {
            "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
        })?;
        self.suggestion.iter().try_for_each(|spelling| write!(f, "; did you mean \"{spelling}\"?"))
    }
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0, format: QuantityFormat::Decimal };

    pub fn from_nanos(nanos: i128, format: QuantityFormat) -> Self {
        Self { nanos, format }
    }

    pub fn from_milli(thousandths: i64) -> Self {
        Self::from_nanos(i128::from(thousandths) * 1_000_000, QuantityFormat::Decimal)
    }

    pub fn from_count(count: i64) -> Self {
        Self::from_nanos(i128::from(count) * NANO, QuantityFormat::Decimal)
    }

    pub fn from_bytes(bytes: i64) -> Self {
        Self::from_nanos(i128::from(bytes) * NANO, QuantityFormat::Binary)
    }

    /// Reads a JSON string or number.
    pub fn from_value(value: &serde_json::Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }

    pub fn nanos(self) -> i128 {
        self.nanos
    }

    pub fn format(self) -> QuantityFormat {
        self.format
    }

    /// Whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        self.in_units_of(NANO)
    }

    /// Thousandths, rounded away from zero.
    pub fn milli(self) -> i64 {
        self.in_units_of(1_000_000)
    }

    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / 1e9
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_whole(self) -> bool {
        self.nanos % NANO == 0
    }

    fn in_units_of(self, unit: i128) -> i64 {
        let rounded = self.nanos / unit + (self.nanos % unit).signum();
        rounded.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

fn split_number(text: &str) -> (&str, &str) {
    let sign = usize::from(text.starts_with(['+', '-']));
    let digits = text[sign..].find(|c: char| !c.is_ascii_digit() && c != '.');
    text.split_at(digits.map_or(text.len(), |length| sign + length))
}

/// The format, the power of ten and the power of 1024 that a suffix stands for.
fn parse_suffix(suffix: &str) -> Option<(QuantityFormat, i64, u32)> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((QuantityFormat::Decimal, step as i64 * 3 - 9, 0));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((QuantityFormat::Binary, 0, step as u32));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((QuantityFormat::Exponent, exponent.into(), 0))
}

fn parse(text: &str) -> Option<Quantity> {
    let (number, suffix) = split_number(text);
    let (format, mut tens, kibis) = parse_suffix(suffix)?;
    let digits = number.trim_start_matches(['+', '-']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if text.is_empty() || fraction.contains('.') {
        return None;
    }

    // Digits past those that fit only round the amount up.
    let scale = 1024_u128.pow(kibis);
    let (mut mantissa, mut inexact) = (0_u128, false);
    tens += 9 - fraction.len() as i64;
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if mantissa < u128::MAX / 20 / scale {
            mantissa = mantissa * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    let mantissa = (mantissa + u128::from(inexact)) * scale;
    let power = 10_u128.saturating_pow(tens.unsigned_abs().min(64) as u32);
    let magnitude = if tens < 0 { mantissa.div_ceil(power) } else { mantissa.saturating_mul(power) };
    let largest = if format == QuantityFormat::Binary { i128::from(i64::MAX) * NANO } else { i128::MAX };
    let nanos = i128::try_from(magnitude).unwrap_or(i128::MAX).min(largest);
    Some(Quantity { nanos: if number.starts_with('-') { -nanos } else { nanos }, format })
}

fn suggest(text: &str) -> Option<String> {
    let (number, unit) = split_number(text.trim());
    let unit = unit.trim().to_ascii_lowercase();
    let suffix = match unit.as_str() {
        "" | "b" | "bytes" | "cpu" | "cpus" | "core" | "cores" => "",
        "m" | "milli" | "millicores" => "m",
        _ => {
            let prefix = unit.trim_end_matches(['b', 'i']);
            BINARY_SUFFIXES[1..].iter().find(|known| known[..1].eq_ignore_ascii_case(prefix))?
        }
    };
    Some(format!("{number}{suffix}")).filter(|spelling| !number.is_empty() && parse(spelling).is_some())
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text).ok_or_else(|| {
            let (number, suffix) = split_number(text);
            let rest = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c)).trim_start_matches(['+', '-']);
            let well_shaped =
                !number.is_empty() && !suffix.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit());
            QuantityError { suggestion: suggest(text), well_shaped }
        })
    }
}

/// Divides by `base` as often as it goes evenly, at most `limit` times.
fn factor_out(mut amount: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut steps = 0;
    while steps < limit && amount % base == 0 {
        amount /= base;
        steps += 1;
    }
    (amount, steps)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format {
            _ if self.is_zero() => f.write_str("0"),
            QuantityFormat::Binary if self.is_whole() && (self.nanos / NANO).abs() >= 1024 => {
                let (amount, step) = factor_out(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{amount}{}", BINARY_SUFFIXES[step])
            }
            QuantityFormat::Exponent => match factor_out(self.nanos, 1000, usize::MAX) {
                (amount, 3) => write!(f, "{amount}"),
                (amount, step) => write!(f, "{amount}e{}", step as i64 * 3 - 9),
            },
            _ => {
                let (amount, step) = factor_out(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{amount}{}", DECIMAL_SUFFIXES[step])
            }
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// A sum keeps the format of its first term that is not zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_nanos(
            self.nanos.saturating_add(other.nanos),
            if self.is_zero() { other.format } else { self.format },
        )
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self::from_nanos(other.nanos.saturating_neg(), other.format))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E>(self, count: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_count(count))
    }

    fn visit_u64<E>(self, count: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_nanos(i128::from(count) * NANO, QuantityFormat::Decimal))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}
