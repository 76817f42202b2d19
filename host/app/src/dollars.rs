//! An amount of money in a flag or a setting.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const EXPECTED: &str = "give an amount in US dollars above zero, such as 2.50";

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
pub struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount.is_finite() && amount > 0.0).then_some(Self(amount)).ok_or(EXPECTED)
    }
}

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().trim_start_matches('$').parse::<f64>().map_err(|_| EXPECTED)?.try_into()
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.0
    }
}
