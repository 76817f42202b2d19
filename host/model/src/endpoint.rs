//! One provider's server: its address, and the only place where requests to it are made.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tellin_base::http;
use tokio::time::timeout;
use url::{Position, Url};

use crate::access::{Access, Headers};
use crate::dialect::Dialect;
use crate::failure::{Failure, Kind, page_words};
use crate::{Api, ModelError, ProviderSettings};

const LARGEST_ERROR: usize = 64 << 10;
const LARGEST_DOCUMENT: usize = 32 << 20;

pub(crate) struct Endpoint {
    pub name: String,
    pub base: Url,
    pub api: Api,
    pub dialect: &'static Dialect,
    pub access: Access,
    pub settings: ProviderSettings,
}

/// How long each kind of silence may last.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    pub response: Duration,
    pub idle: Duration,
    pub content: Duration,
}

impl Deadlines {
    pub(crate) fn new(settings: &ProviderSettings, local: bool) -> Deadlines {
        const WEEK: f64 = 7.0 * 86_400.0;
        let limit = |setting: Option<f64>, hosted: f64| {
            // A local server is silent while it reads the prompt, which can take many minutes.
            let seconds = setting.unwrap_or(if local { 1800.0 } else { hosted });
            Duration::from_secs_f64(if seconds > 0.0 { seconds.min(WEEK) } else { WEEK })
        };
        Deadlines {
            response: limit(settings.response_timeout, 300.0),
            idle: limit(settings.idle_timeout, 300.0),
            content: limit(settings.content_timeout, 900.0),
        }
    }
}

/// Reads a base URL as people write it, and the protocol if it ends in that protocol's path.
pub(crate) fn parse_base(text: &str, api: Option<Api>) -> Option<(Url, Option<Api>)> {
    let mut url = Url::parse(text.trim()).ok()?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    let path = url.path().trim_end_matches('/').to_owned();
    let whole = Api::ALL.into_iter().find_map(|api| Some((path.strip_suffix(api.path())?, api)));
    // Anthropic's own clients take the base without its version.
    let lacks_version = path.is_empty() || (api == Some(Api::Anthropic) && !path.ends_with("/v1"));
    match whole {
        Some((base, _)) => url.set_path(base),
        None if lacks_version => url.set_path(&format!("{path}/v1")),
        None => url.set_path(&path),
    }
    Some((url, api.or(whole.map(|(_, api)| api))))
}

impl Endpoint {
    /// `path` below the base URL.
    pub(crate) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// `path` beside the base URL's `/v1`, where local servers have their own API.
    pub(crate) fn native_url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        let root = self.base.path().trim_end_matches('/');
        url.set_path(&format!("{}{path}", root.strip_suffix("/v1").unwrap_or(root)));
        url
    }

    /// Posts `body`, or gets without one. Any status but success is a failure. `patience` is for
    /// the response's headers: the time that our own take to get does not count.
    pub(crate) async fn send(
        &self,
        url: Url,
        body: Option<Bytes>,
        patience: Duration,
    ) -> Result<Response, Failure> {
        let source = &self.access.source;
        let headers = source.headers(None).await?;
        match self.send_with(&headers, &url, &body, patience).await {
            Err(failure) if failure.may_be_stale_key() => {
                let fresh = source.headers(Some(&headers)).await?;
                if fresh == headers {
                    return Err(failure);
                }
                self.send_with(&fresh, &url, &body, patience).await
            }
            outcome => outcome,
        }
    }

    async fn send_with(
        &self,
        headers: &Headers,
        url: &Url,
        body: &Option<Bytes>,
        patience: Duration,
    ) -> Result<Response, Failure> {
        let client = http::client(url).map_err(Failure::from_transport)?;
        let mut request = match body.clone() {
            Some(body) => {
                client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body)
            }
            None => client.get(url.clone()),
        };
        if self.api == Api::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let request = request.headers(self.access.encode(&self.name, headers)?);
        let exchange = async {
            let mut response = request.send().await.map_err(Failure::from_transport)?;
            if response.status().is_success() {
                return Ok(response);
            }
            let body = read_up_to(&mut response, LARGEST_ERROR).await.unwrap_or_default();
            Err(Failure::from_response(response.status().as_u16(), response.headers(), &body))
        };
        timeout(patience, exchange).await.map_err(|_| late(patience))?
    }

    /// A request whose answer is one JSON document.
    pub(crate) async fn fetch(
        &self,
        url: Url,
        body: Option<Value>,
        patience: Duration,
    ) -> Result<Value, Failure> {
        let body = body.map(|body| body.to_string().into());
        let mut response = self.send(url, body, patience).await?;
        let bytes = timeout(patience, read_up_to(&mut response, LARGEST_DOCUMENT)).await;
        let bytes = bytes.map_err(|_| late(patience))?.map_err(Failure::from_transport)?;
        serde_json::from_slice(&bytes).map_err(|_| {
            Failure::new(Kind::NotAStream, page_words(&String::from_utf8_lossy(&bytes)))
        })
    }

    /// The message for a person, without the key.
    pub(crate) fn explain(&self, mut failure: Failure) -> ModelError {
        failure.words = self.access.secrets.remove_from(&failure.words);
        // Without the user, password and query, which can be secrets too.
        let place = &self.base[Position::BeforeHost..Position::AfterPath];
        failure.explain(&self.name, &format!("{}://{place}", self.base.scheme()), &self.access.hint)
    }
}

fn late(patience: Duration) -> Failure {
    Failure::new(Kind::TimedOut, format!("no response within {patience:?}"))
}

pub(crate) async fn read_up_to(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_is_read_as_people_write_it() {
        let cases = [
            ("http://h:1", None, "http://h:1/v1", None),
            (" http://h/v1/ ", None, "http://h/v1", None),
            ("http://h/v1/responses", None, "http://h/v1", Some(Api::Responses)),
            ("http://h/chat/completions?v=1", None, "http://h/?v=1", Some(Api::Chat)),
            ("https://h/claude", Some(Api::Anthropic), "https://h/claude/v1", Some(Api::Anthropic)),
        ];
        for (text, api, base, found) in cases {
            assert_eq!(parse_base(text, api), Some((base.parse().unwrap(), found)));
        }
        assert_eq!(parse_base("localhost:8080", None), None);
    }
}
