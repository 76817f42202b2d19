//! The authorisation server.

use futures_util::future::BoxFuture;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthUrl, ClientId, EndpointNotSet, EndpointSet, ExtraTokenFields, HttpRequest,
    HttpResponse, RefreshToken, RequestTokenError, StandardRevocableToken, StandardTokenResponse,
    TokenResponse, TokenUrl,
};
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tellin_base::http;
use url::{Url, form_urlencoded};

use super::{RESOURCE, Tokens, now};
use crate::endpoint::read_up_to;
use crate::failure::Failure;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const LARGEST_ANSWER: usize = 1 << 20;
/// How long a token lasts where the answer does not say.
const USUAL_SECONDS: u64 = 3600;
/// Parts of the codes that say that a refresh token will never work again.
const FINAL_CODES: [&str; 4] =
    ["invalid_grant", "invalid_client", "refresh_token", "token_expired"];

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Identification {
    pub id_token: Option<String>,
}

impl ExtraTokenFields for Identification {}

pub(super) type Grant = StandardTokenResponse<Identification, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Grant,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// Its OpenID configuration.
#[derive(Deserialize)]
pub(super) struct Issuer {
    #[serde(rename = "issuer")]
    pub name: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    revocation_endpoint: Option<Url>,
    pub jwks_uri: Url,
}

impl Issuer {
    pub(super) async fn discover(name: &str) -> Result<Self, Refusal> {
        let url = Url::parse(&format!("{name}/.well-known/openid-configuration"));
        let url = url.map_err(Refusal::unusable)?;
        let issuer: Self = get(&url).await?;
        let endpoints = [&issuer.authorization_endpoint, &issuer.token_endpoint, &issuer.jwks_uri];
        let is_at_home = (endpoints.into_iter().chain(&issuer.revocation_endpoint))
            .all(|endpoint| endpoint.origin() == url.origin());
        if issuer.name != name || !is_at_home {
            return Err(Refusal::unusable(format!("{name} describes another server as itself")));
        }
        Ok(issuer)
    }

    pub(super) fn client(&self, id: &str) -> Client {
        oauth2::Client::new(ClientId::new(id.to_owned()))
            .set_auth_uri(AuthUrl::from_url(self.authorization_endpoint.clone()))
            .set_token_uri(TokenUrl::from_url(self.token_endpoint.clone()))
    }

    pub(super) async fn refresh(&self, client_id: &str, token: &str) -> Result<Tokens, Refusal> {
        let client = self.client(client_id);
        let old = RefreshToken::new(token.to_owned());
        let request = client.exchange_refresh_token(&old).add_extra_param("resource", RESOURCE);
        let grant = request.request_async(&Transport).await?;
        Ok(tokens(&grant, grant.refresh_token().unwrap_or(&old)))
    }

    /// Not through the library, which refuses a server on loopback.
    pub(super) async fn revoke(&self, client_id: &str, token: &str) -> Result<(), Refusal> {
        let url = self.revocation_endpoint.as_ref();
        let url = url.ok_or_else(|| Refusal::unusable("the server revokes no tokens"))?;
        let form =
            [("token", token), ("token_type_hint", "refresh_token"), ("client_id", client_id)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = http::client(url)?.post(url.clone()).body(form);
        send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")).await.map(drop)
    }
}

pub(super) fn tokens(grant: &Grant, refresh: &RefreshToken) -> Tokens {
    let seconds = grant.expires_in().map_or(USUAL_SECONDS, |time| time.as_secs());
    Tokens {
        access: grant.access_token().secret().clone(),
        refresh: refresh.secret().clone(),
        expires: now().saturating_add(seconds),
    }
}

pub(super) async fn get<T: DeserializeOwned>(url: &Url) -> Result<T, Refusal> {
    let body = send(http::client(url)?.get(url.clone())).await?;
    serde_json::from_slice(&body)
        .map_err(|error| Refusal::unusable(format!("{url} is not what it should be ({error})")))
}

/// The body of a successful answer.
async fn send(request: reqwest::RequestBuilder) -> Result<Vec<u8>, Refusal> {
    let mut response = request.timeout(PATIENCE).send().await?;
    let body = read_up_to(&mut response, LARGEST_ANSWER).await?;
    match response.status().as_u16() {
        200 => Ok(body),
        // OpenAI's errors are not all in OAuth's form.
        status => Err(Refusal::from(Failure::from_response(status, response.headers(), &body))),
    }
}

/// Carries the library's requests on tellin's own client.
pub(super) struct Transport;

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = Refusal;
    type Future = BoxFuture<'c, Result<HttpResponse, Refusal>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let request = reqwest::Request::try_from(request)?;
            let client = http::client(request.url())?;
            Ok(HttpResponse::new(send(reqwest::RequestBuilder::from_parts(client, request)).await?))
        })
    }
}

/// Why the server gave no answer to go on with. It reads as the end of a sentence.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub(super) struct Refusal {
    words: String,
    status: Option<u16>,
    code: String,
    is_answer: bool,
}

impl Refusal {
    pub(super) fn unusable(words: impl ToString) -> Self {
        let words = words.to_string().trim_end_matches('.').to_owned();
        Self { words, status: None, code: String::new(), is_answer: true }
    }

    pub(super) fn may_pass(&self) -> bool {
        !self.is_answer || matches!(self.status, Some(408 | 429 | 500..))
    }

    pub(super) fn ends_sign_in(&self) -> bool {
        matches!(self.status, Some(400 | 401))
            && FINAL_CODES.iter().any(|code| self.code.contains(code))
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let what = failure.status.map_or("no answer".to_owned(), |status| format!("HTTP {status}"));
        Self {
            status: failure.status,
            // In OAuth's own form, the error is its code alone.
            code: format!(
                "{} {}",
                failure.code,
                failure.words.split(' ').next().unwrap_or_default()
            ),
            is_answer: failure.status.is_some(),
            ..Self::unusable(what + &failure.quote())
        }
    }
}

impl From<reqwest::Error> for Refusal {
    fn from(error: reqwest::Error) -> Self {
        Failure::from_transport(error).into()
    }
}

impl From<RequestTokenError<Refusal, BasicErrorResponse>> for Refusal {
    fn from(error: RequestTokenError<Refusal, BasicErrorResponse>) -> Self {
        match error {
            RequestTokenError::Request(refusal) => refusal,
            // The cause could quote a token.
            _ => Self::unusable("the server's answer holds no tokens"),
        }
    }
}
