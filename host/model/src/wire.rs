//! Shows what passes between tellin and a provider, to whoever has asked for that.

use reqwest::Response;
use reqwest::header::SET_COOKIE;
use tellin_events::{Body, WireEvent, WireRequest, WireResponse};

use crate::access::SentSecrets;
use crate::failure::Failure;
use crate::protocol::Decoder;
use crate::reply::Reply;

/// Is given each `wire/*` event.
pub type WireTap<'a> = &'a (dyn Fn(Body) + Sync);

/// Its headers are left out, since they hold the key.
pub(crate) fn show_request(tap: WireTap, body: &[u8]) {
    tap(WireRequest { body: String::from_utf8_lossy(body).into() }.into());
}

/// A refusal's words are left out, since they may quote the key.
pub(crate) fn show_response(tap: WireTap, sent: &Result<Response, Failure>, secrets: &SentSecrets) {
    let response = match sent {
        Ok(response) => {
            let headers = response.headers().iter().filter(|(name, _)| *name != SET_COOKIE);
            let headers = headers.map(|(name, value)| {
                (name.to_string(), secrets.remove_from(&String::from_utf8_lossy(value.as_bytes())))
            });
            WireResponse { status: response.status().as_u16(), headers: headers.collect() }
        }
        Err(Failure { status: Some(status), .. }) => {
            WireResponse { status: *status, headers: Default::default() }
        }
        Err(_) => return,
    };
    tap(response.into());
}

/// Shows each event on its way to the decoder, without any key that it quotes.
pub(crate) struct Tapped<'a>(pub Box<dyn Decoder>, pub Option<WireTap<'a>>, pub &'a SentSecrets);

impl Decoder for Tapped<'_> {
    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<bool, Failure> {
        if let Some(tap) = self.1 {
            tap(WireEvent { data: self.2.remove_from(data) }.into());
        }
        self.0.event(data, reply)
    }

    fn flush(&mut self, reply: &mut Reply) {
        self.0.flush(reply);
    }
}
