//! Facts about models: the built-in catalogue, how sources combine, and what a request cost.

use tellin_events::Usage;

use crate::{ModelSettings, Price};

const CATALOGUE: &str = include_str!("../data/catalogue.tsv");

/// What one source knows of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Facts {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    pub efforts: Option<Efforts>,
    pub prices: Option<Prices>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Efforts {
    /// Empty for a model that is known not to reason.
    Levels(Vec<String>),
    /// The model takes a number of thinking tokens, for which [`BUDGETS`] has names.
    Budget,
}

pub(crate) const BUDGETS: [(&str, u64); 3] = [("low", 2048), ("medium", 8192), ("high", 24_576)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Prices {
    pub base: Price,
    /// The price of a whole request whose input is above this many tokens.
    pub above: Option<(u64, Price)>,
}

impl Facts {
    /// These facts, with the gaps filled from `other`.
    pub(crate) fn or(self, other: Facts) -> Facts {
        Facts {
            window: self.window.or(other.window),
            max_output: self.max_output.or(other.max_output),
            images: self.images.or(other.images),
            efforts: self.efforts.or(other.efforts),
            prices: self.prices.or(other.prices),
        }
    }

    /// Whether a request with this effort is to ask for reasoning.
    pub(crate) fn reasons(&self, effort: Option<&str>) -> bool {
        effort.is_some() || !self.effort_names().is_empty()
    }

    pub(crate) fn effort_names(&self) -> Vec<String> {
        match &self.efforts {
            Some(Efforts::Levels(levels)) => levels.clone(),
            Some(Efforts::Budget) => BUDGETS.iter().map(|(name, _)| (*name).to_owned()).collect(),
            None => Vec::new(),
        }
    }
}

impl From<ModelSettings> for Facts {
    fn from(settings: ModelSettings) -> Facts {
        Facts {
            window: settings.context_window,
            max_output: settings.max_output_tokens,
            images: settings.images,
            efforts: settings.efforts.map(Efforts::Levels),
            prices: settings.price.map(|base| Prices { base, above: None }),
        }
    }
}

impl Efforts {
    pub(crate) fn levels<'a>(names: impl IntoIterator<Item = &'a str>) -> Efforts {
        Efforts::Levels(names.into_iter().map(str::to_owned).collect())
    }
}

impl Prices {
    /// In US dollars.
    pub(crate) fn cost(&self, usage: &Usage) -> f64 {
        let price = match self.above {
            Some((threshold, price)) if usage.input > threshold => price,
            _ => self.base,
        };
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let millionths = fresh as f64 * price.input
            + usage.cache_read as f64 * price.cache_read.unwrap_or(price.input)
            + usage.cache_write as f64 * price.cache_write.unwrap_or(price.input)
            + usage.output as f64 * price.output;
        millionths / 1e6
    }
}

/// Each of a provider's models, with the rest of its row.
fn rows(provider: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_provider = move |line: &'static str| line.strip_prefix(provider)?.strip_prefix('\t');
    CATALOGUE.lines().filter_map(move |line| of_provider(line)?.split_once('\t'))
}

pub(crate) fn ids(provider: &str) -> impl Iterator<Item = &'static str> {
    rows(provider).map(|(id, _)| id)
}

pub(crate) fn look_up(provider: &str, id: &str) -> Option<Facts> {
    let (_, row) = rows(provider).find(|(known, _)| *known == id)?;
    let mut columns = row.split('\t');
    Some(Facts {
        window: columns.next()?.parse().ok(),
        max_output: columns.next()?.parse().ok(),
        images: Some(columns.next()? == "images"),
        efforts: match columns.next()? {
            "-" => Some(Efforts::levels([])),
            "budget" => Some(Efforts::Budget),
            levels => Some(Efforts::levels(levels.split(','))),
        },
        prices: Some(Prices {
            base: parse_price(columns.next()?)?,
            above: match columns.next()?.split_once(':') {
                Some((threshold, price)) => Some((threshold.parse().ok()?, parse_price(price)?)),
                None => None,
            },
        }),
    })
}

fn parse_price(text: &str) -> Option<Price> {
    let mut parts = text.split('/').map(str::parse);
    let mut next = || parts.next()?.ok();
    Some(Price { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::DIALECTS;

    #[test]
    fn every_row_parses_and_every_default_model_has_one() {
        let mut parsed = 0;
        for dialect in &DIALECTS {
            for (id, _) in rows(dialect.name) {
                assert!(look_up(dialect.name, id).unwrap().window.is_some(), "{id}");
                parsed += 1;
            }
            if let Some((_, model)) = dialect.hosted.filter(|_| !dialect.router) {
                assert!(look_up(dialect.name, model).is_some(), "{model}");
            }
        }
        assert_eq!(parsed, CATALOGUE.lines().filter(|line| !line.starts_with('#')).count());
    }

    #[test]
    fn cost_counts_the_cache_and_the_dearer_tier() {
        let prices = look_up("openai", "gpt-6.2-sol").unwrap().prices.unwrap();
        let usage = Usage {
            input: 100_000,
            output: 1000,
            cache_read: 80_000,
            cache_write: 10_000,
            cost: None,
        };
        assert!((prices.cost(&usage) - (0.02 + 0.008 + 0.025 + 0.01)).abs() < 1e-9);
        let long = Usage { input: 300_000, ..Usage::default() };
        assert!((prices.cost(&long) - 1.2).abs() < 1e-9);
    }
}
