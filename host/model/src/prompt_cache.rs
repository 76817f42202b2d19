//! Claude's prompt cache, which a request must ask for.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Price;
use crate::catalogue::Prices;

/// How long Claude's prompt cache lasts after its latest use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum CacheLifetime {
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

impl CacheLifetime {
    pub fn minutes(self) -> u64 {
        match self {
            Self::FiveMinutes => 5,
            Self::OneHour => 60,
        }
    }

    /// The value of `cache_control`.
    pub(crate) fn mark(self) -> Value {
        match self {
            Self::FiveMinutes => json!({ "type": "ephemeral" }),
            Self::OneHour => json!({ "type": "ephemeral", "ttl": "1h" }),
        }
    }

    /// Listed prices are for five minutes. A write for an hour costs twice the input.
    pub(crate) fn reprice(self, listed: Prices) -> Prices {
        let for_an_hour = |price: Price| Price { cache_write: Some(price.input * 2.0), ..price };
        match self {
            Self::FiveMinutes => listed,
            Self::OneHour => Prices {
                base: for_an_hour(listed.base),
                above: listed.above.map(|(threshold, price)| (threshold, for_an_hour(price))),
            },
        }
    }
}
