//! `providers`: a model provider in the manifest, with the permission that it implies.

use tellin_base::{Result, error};
use tellin_model::{Api, ModelSettings, Price, ProviderSettings};

use super::Guest;
use crate::contract::api::providers::{self, ModelSpec, Protocol};
use crate::contract::limits::{CHOICES, LABEL_BYTES, label};
use crate::contract::manifest::ProviderSpec;
use crate::contract::permission::{Permission, ProviderAddress};

fn is_word(text: &str) -> bool {
    (1..=LABEL_BYTES).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic())
}

fn model(spec: ModelSpec) -> Result<(String, ModelSettings)> {
    let ModelSpec { id, context_window, max_output_tokens, images, efforts, price } = spec;
    if !is_word(&id) || !efforts.iter().flatten().all(|effort| is_word(effort)) {
        return Err(error!("the model {:?} needs an id and efforts without spaces", label(id)));
    }
    let price = price.map(|it| Price {
        input: it.input,
        output: it.output,
        cache_read: it.cache_read,
        cache_write: it.cache_write,
    });
    let amounts = price
        .iter()
        .flat_map(|it| [Some(it.input), Some(it.output), it.cache_read, it.cache_write]);
    if amounts.flatten().any(|dollars| !(dollars.is_finite() && dollars >= 0.0)) {
        return Err(error!("the price of {id} must be zero or more"));
    }
    Ok((id, ModelSettings { context_window, max_output_tokens, images, efforts, price }))
}

impl providers::Host for Guest {
    fn offer(&mut self, spec: providers::ProviderSpec) {
        let providers::ProviderSpec { name, base_url, protocol, models } = spec;
        self.draft(|manifest| {
            let address = ProviderAddress { name: name.clone(), url: base_url.clone() };
            let permission = Permission::Provider(address);
            permission.validate()?;
            if manifest.providers.iter().any(|old| old.name == name) {
                return Err(error!("it offers the provider {name} twice"));
            }
            if models.len() > CHOICES {
                return Err(error!("the provider {name} has more than {CHOICES} models"));
            }
            let ids = models.iter().map(|model| model.id.clone()).collect();
            let settings = ProviderSettings {
                base_url: Some(base_url),
                api: Some(match protocol {
                    Protocol::Chat => Api::Chat,
                    Protocol::Responses => Api::Responses,
                    Protocol::Anthropic => Api::Anthropic,
                }),
                models: models.into_iter().map(model).collect::<Result<_>>()?,
                ..ProviderSettings::default()
            };
            manifest.permissions.insert(permission);
            manifest.providers.push(ProviderSpec { name, settings, models: ids });
            Ok(())
        });
    }
}
