//! Requests to the hosts that the user allows commands, which need no grant of their own.

use reqwest::Client;
use tellin_tools::WebRequest;
use url::Url;

use super::{client_for, look_up};
use crate::contract::permission::Permission;
use crate::contract::wit::Error;
use crate::imports::Link;

impl Link {
    pub(super) fn may_use_allowed_hosts(&self) -> bool {
        self.manifest.permissions.contains(&Permission::AllowedHosts)
    }

    pub(super) fn web_request(&self) -> WebRequest {
        let is_welcome = self.plugin.rates.lock().dismissals.left() >= 1.0;
        let may_ask = self.scope.is_watched() && is_welcome;
        WebRequest::new(self.plugin.name(), self.scope.tool_call.clone(), may_ask)
    }

    /// The name is looked up only once it is allowed, since a look-up can carry data too.
    pub(super) async fn allowed_client(
        &self,
        url: &Url,
        request: &mut WebRequest,
    ) -> Result<Client, Error> {
        let toolbox = &self.services.toolbox;
        let denied = |error: tellin_base::Error| {
            self.plugin.rates.lock().dismissals.take(1.0);
            self.plugin.log.lock().push(format!("denied: {error}"));
            Error::Denied(error.into())
        };
        self.excused(toolbox.clear_request(self.session(), request, url)).await?.map_err(denied)?;
        let addresses = look_up(url).await;
        for address in &addresses {
            toolbox.check_address(self.session(), request, url, address.ip()).map_err(denied)?;
        }
        client_for(url, &addresses)
    }
}
