//! A field that holds a number, or a port's name or a percentage.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Str;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IntOrString {
    Int(i32),
    String(Str),
}

impl IntOrString {
    /// The number, or the percentage of `total`. `None` for any other string.
    pub fn scaled(&self, total: i32, round_up: bool) -> Option<i32> {
        match self {
            Self::Int(count) => Some(*count),
            Self::String(text) => {
                let hundredths = i64::from(text.strip_suffix('%')?.parse::<i32>().ok()?) * i64::from(total);
                let scaled = (hundredths + if round_up { 99 } else { 0 }).div_euclid(100);
                Some(scaled.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
            }
        }
    }
}

impl Default for IntOrString {
    fn default() -> Self {
        Self::Int(0)
    }
}

impl fmt::Display for IntOrString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_as_asked() {
        let quarter = IntOrString::String("25%".into());
        assert_eq!(
            (quarter.scaled(3, true), quarter.scaled(3, false), quarter.scaled(4, true)),
            (Some(1), Some(0), Some(1))
        );
        assert_eq!(IntOrString::String("http".into()).scaled(3, true), None);
    }
}
