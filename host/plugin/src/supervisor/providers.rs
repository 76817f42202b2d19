//! A plugin as a source of a provider's headers.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::Registrar;
use tellin_events::Level;
use tellin_model::{Fault, HeaderSource, Headers, ModelError, PluginProvider};

use crate::contract::limits::{HEADER_BYTES, size};
use crate::contract::manifest::ProviderSpec;
use crate::contract::{Call, Reply};
use crate::imports::is_reserved_header;
use crate::live::Services;
use crate::live::plugin::{Failure, Plugin};

pub(super) fn publish(services: &Services, plugin: &Arc<Plugin>, offered: &[ProviderSpec]) {
    let offers = offered.iter().cloned().map(|ProviderSpec { name, settings, models }| {
        let registrar = services.registrar.clone();
        let headers = PluginHeaders { plugin: plugin.clone(), provider: name.clone(), registrar };
        PluginProvider { name, settings, models, headers: Arc::new(headers) }
    });
    for clash in services.options.providers.set_from_plugin(plugin.name(), offers.collect()) {
        services.registrar.notice(Level::Warning, clash);
    }
}

struct PluginHeaders {
    plugin: Arc<Plugin>,
    provider: String,
    registrar: Registrar,
}

impl PluginHeaders {
    async fn ask(&self, rejected: bool) -> Result<Headers, String> {
        // A provider belongs to no session, and any dialog should be where the user is.
        let mut sessions = self.registrar.sessions().into_iter();
        let session = sessions.rfind(|it| it.parent().is_none()).ok_or("No session is open.")?;
        let call = Call::Headers { provider: self.provider.clone(), rejected };
        let headers = match self.plugin.call(call, &session, None).await {
            Ok(Reply::Headers(headers)) => headers,
            Ok(_) => return Ok(Headers::new()),
            Err(Failure::Said(cause) | Failure::Broke(cause)) => return Err(cause),
            Err(Failure::Cancelled) => return Err("Cancelled.".into()),
        };
        if headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>()
            > HEADER_BYTES
        {
            return Err(format!("They are over the limit of {}.", size(HEADER_BYTES)));
        }
        match headers.iter().find(|(name, _)| is_reserved_header(name)) {
            Some((name, _)) => Err(format!("{name} cannot be set.")),
            None => Ok(headers),
        }
    }
}

#[async_trait]
impl HeaderSource for PluginHeaders {
    async fn headers(&self, refused: Option<&Headers>) -> Result<Headers, ModelError> {
        self.ask(refused.is_some()).await.map_err(|cause| {
            let Self { plugin, provider, .. } = self;
            let message =
                format!("Plugin {} gave no headers for {provider}. {cause}", plugin.name());
            ModelError { fault: Fault::Permanent, message }
        })
    }
}
