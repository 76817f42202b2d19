//! Whether a plugin's web request may go to a host. The list and the question are a command's.

use std::net::IpAddr;

use tellin_agent::Session;
use tellin_base::hosts::{is_link_local, is_public};
use tellin_base::{Result, error};
use tellin_events::{Answer, Approval, Card, Level, Mode};
use tellin_sandbox::{Connection, Right};
use url::Url;

use super::{Asking, offering};
use crate::Toolbox;

/// One request, with its redirects.
pub struct WebRequest {
    plugin: String,
    /// The tool call that waits.
    call: Option<String>,
    /// The user is watching a tool or a command, so a question would come as no surprise.
    may_ask: bool,
    /// The hosts that are allowed for this request alone.
    allowed_once: Vec<Right>,
}

impl WebRequest {
    pub fn new(plugin: &str, call: Option<String>, may_ask: bool) -> Self {
        Self { plugin: plugin.into(), call, may_ask, allowed_once: Vec::new() }
    }

    fn connection(&self, url: &Url) -> Result<Connection> {
        Connection::to_url(self.plugin.clone(), url)
            .ok_or_else(|| error!("That is not a host name."))
    }
}

impl Toolbox {
    /// Asks the user, unless a command could reach `url`'s host. The error is what the model is told.
    pub async fn clear_request(
        &self,
        session: &Session,
        request: &mut WebRequest,
        url: &Url,
    ) -> Result<()> {
        let connection = request.connection(url)?;
        connection.address().map_or(Ok(()), refuse_link_local)?;
        // The guard has seen only the first address, and this may be a redirect.
        let (rules, name) =
            (&self.sandbox.policy().restrictions, url.host_str().unwrap_or_default());
        if rules.as_ref().is_some_and(|rules| rules.denies_fetching(name)) {
            return Err(error!("A rule of the user's denies fetching from {name}."));
        }
        let right = Right::to_reach(&connection);
        let is_allowed =
            || self.reaches_anywhere(session) || self.allowed(session).may_reach(&connection);
        if request.allowed_once.contains(&right) || is_allowed() {
            return Ok(());
        }
        let host = right.name();
        let plugin = &request.plugin;
        if !(request.may_ask && session.can_ask()) {
            let remedy = format!("--allow-host {host} allows it.");
            session.notice(Level::Warning, format!("The plugin {plugin} wanted {host}. {remedy}"));
            return Err(
                error!("{host} is not an allowed host, and nobody can be asked."; "{remedy}"),
            );
        }
        let asking = session.local::<Asking>();
        let _turn = asking.0.lock().await;
        if is_allowed() {
            return Ok(());
        }
        let approval = Approval {
            title: format!("{plugin} wants {host}"),
            reason: "The request waits. If you allow it, this address is sent there.".into(),
            detail: vec![Card::Text(url.to_string())],
            call: request.call.clone(),
            ..Approval::default()
        };
        let answer = session.decide(offering(&right, approval)).await;
        match answer.map_err(|refusal| refusal.during(format!("{host} was not reached.")))? {
            Answer::Yes => request.allowed_once.push(right),
            wider => self.remember(session, &right, Some(&wider)).await,
        }
        Ok(())
    }

    /// Judges an address that a cleared `url` leads to. A private one must be named by number.
    pub fn check_address(
        &self,
        session: &Session,
        request: &WebRequest,
        url: &Url,
        address: IpAddr,
    ) -> Result<()> {
        refuse_link_local(address)?;
        let connection = request.connection(url)?;
        let is_named = connection.address().is_some()
            || connection.host.to_string() == "localhost" && address.is_loopback();
        if is_named || is_public(address) || self.reaches_anywhere(session) {
            return Ok(());
        }
        Err(error!(
            "{} leads to the private address {address}.", connection.host;
            "If that is meant, put the number in the URL."
        ))
    }

    fn reaches_anywhere(&self, session: &Session) -> bool {
        session.mode() == Mode::Full || self.sandbox.settings().network
    }
}

fn refuse_link_local(address: IpAddr) -> Result<()> {
    if is_link_local(address) {
        return Err(error!("{address} is a link-local address, which is never reached."));
    }
    Ok(())
}
