//! An authorisation server on loopback, as strict as OpenAI documents its own to be, and the user
//! who signs in there.

use std::collections::HashMap;
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::{Mutex, MutexGuard};
use ring::digest::{SHA256, digest};
use ring::rsa::{KeyPair, PublicKeyComponents};
use serde_json::{Value, json};
use url::{Position, Url, form_urlencoded};

use super::Recorded;
use super::connection::read_request;

/// Made for these tests, and of no use elsewhere.
const KEY: &[u8] = include_bytes!("issuer-key.der");
const RESOURCE: &str = "https://api.openai.com/v1";
const IDENTITY_SCOPES: &str = "openid profile email offline_access";
const PLAN_SCOPES: &str = "resource.invoke chatgpt.tokens.use.direct";

type Form = HashMap<String, String>;

/// What a test may set, and what has happened.
#[derive(Default)]
pub struct IssuerState {
    /// The next access token lasts only this many seconds.
    pub next_lifetime: Option<u64>,
    /// These replace the next ID token's claims.
    pub next_claims: Value,
    pub forges_signature: bool,
    pub user_withholds_plan: bool,
    /// The token and revocation endpoints answer 503.
    pub is_down: bool,
    /// The query of each visit to the sign-in page.
    pub visits: Vec<Form>,
    pub renewals: usize,
    /// The tokens that work, each with its client.
    pub access_tokens: Form,
    pub refresh_tokens: Form,
    codes: HashMap<String, Form>,
    issued: usize,
}

/// Serves until it and all its clones are dropped.
#[derive(Clone)]
pub struct Issuer(Arc<Served>);

struct Served {
    url: String,
    state: Mutex<IssuerState>,
}

impl Issuer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let url = format!("http://{}", listener.local_addr().expect("the listener's address"));
        let issuer = Self(Arc::new(Served { url, state: Mutex::default() }));
        let weak = Arc::downgrade(&issuer.0);
        std::thread::spawn(move || {
            listener.incoming().flatten().try_for_each(|socket| serve(&weak, socket))
        });
        issuer
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub fn state(&self) -> MutexGuard<'_, IssuerState> {
        self.0.state.lock()
    }

    /// Whether a request to the API has a token that works.
    pub fn admits(&self, request: &Recorded) -> bool {
        let token = request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        token.is_some_and(|token| self.state().access_tokens.contains_key(token))
    }

    /// The user signs in at `page`. Gives the address that the browser is then sent to.
    #[track_caller]
    pub fn approve(&self, page: &str) -> String {
        let query = page.trim().strip_prefix(&format!("{}/authorize?", self.url())).expect(page);
        let mut form: Form = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let is_new = form["client_id"] == "dynamic_agent_client";
        let mut back = Url::parse(&form["redirect_uri"]).expect("an address");
        assert_eq!(
            (back.scheme(), back.host_str(), back.path()),
            ("http", Some("127.0.0.1"), "/auth/callback")
        );
        assert_eq!((&*form["response_type"], &*form["code_challenge_method"]), ("code", "S256"));
        assert_eq!(form["scope"], format!("{IDENTITY_SCOPES} {PLAN_SCOPES}"));
        assert_eq!(form["resource"], RESOURCE);
        assert_eq!(form.get("agent_name_hint").map(String::as_str), is_new.then_some("tellin"));
        let host = form["ext_agent_host_id"].strip_prefix("urn:uuid:").expect("a UUID");
        assert!(host.len() == 36 && &host[14..15] == "4", "{host}");

        let mut state = self.state();
        state.visits.push(form.clone());
        let code = format!("code-{}", state.visits.len());
        if state.user_withholds_plan {
            form.insert("scope".into(), IDENTITY_SCOPES.into());
        }
        let pairs = [("code", &code), ("scope", &form["scope"]), ("state", &form["state"])];
        back.query_pairs_mut().extend_pairs(pairs);
        if is_new {
            form.insert("client_id".into(), format!("oaiapp_{}", state.visits.len()));
            back.query_pairs_mut().append_pair("client_id", &form["client_id"]);
        }
        state.codes.insert(code, form);
        back.into()
    }

    /// Goes to an address on loopback, as the browser would. Gives the response.
    pub fn visit(address: &str) -> String {
        let url = Url::parse(address).expect("an address");
        let mut socket = TcpStream::connect(("127.0.0.1", url.port().expect("a port"))).unwrap();
        let request =
            format!("GET {} HTTP/1.1\r\nhost: browser\r\n\r\n", &url[Position::BeforePath..]);
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        // Wakes the thread that accepts, so that it ends.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// `None` once the server is gone.
fn serve(served: &Weak<Served>, mut socket: TcpStream) -> Option<()> {
    let served = served.upgrade()?;
    if let Some(request) = read_request(&mut BufReader::new(&socket), 0) {
        let (status, body) =
            served.answer(&request).map_or_else(|refusal| refusal, |body| (200, body));
        let body = body.to_string();
        let head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-length");
        let _ = socket.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes());
    }
    Some(())
}

impl Served {
    fn answer(&self, request: &Recorded) -> Result<Value, (u16, Value)> {
        let Served { url, state } = self;
        let mut state = state.lock();
        let form: Form = form_urlencoded::parse(&request.body).into_owned().collect();
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let client = field("client_id");
        let invalid = (400, json!({ "error": "invalid_grant" }));
        match (request.path.as_str(), field("grant_type")) {
            ("/.well-known/openid-configuration", _) => Ok(json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "revocation_endpoint": format!("{url}/revoke"),
                "jwks_uri": format!("{url}/keys"),
            })),
            ("/keys", _) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = key().public().into();
                Ok(
                    json!({ "keys": [{ "kty": "RSA", "n": BASE64.encode(n), "e": BASE64.encode(e) }] }),
                )
            }
            _ if state.is_down => Err((503, json!({ "detail": "Try later" }))),
            ("/revoke", _) if field("token_type_hint") == "refresh_token" => {
                state.refresh_tokens.retain(|token, of| token != field("token") || of != client);
                Ok(json!({}))
            }
            _ if field("resource") != RESOURCE => Err((400, json!({ "error": "invalid_target" }))),
            ("/token", "authorization_code") => {
                let challenge = BASE64.encode(digest(&SHA256, field("code_verifier").as_bytes()));
                let asked = state.codes.remove(field("code")).filter(|asked| {
                    asked["code_challenge"] == challenge
                        && asked["client_id"] == client
                        && asked["redirect_uri"] == field("redirect_uri")
                });
                let asked = asked.ok_or(invalid)?;
                let mut grant = state.grant(client, &asked["scope"]);
                grant["id_token"] = state.id_token(url, client, &asked["nonce"]).into();
                Ok(grant)
            }
            ("/token", "refresh_token") => {
                if state.refresh_tokens.remove(field("refresh_token")).as_deref() != Some(client) {
                    state.refresh_tokens.clear();
                    let error = json!({ "code": "refresh_token_reused", "message": "It was used already." });
                    return Err((401, json!({ "error": error })));
                }
                state.renewals += 1;
                Ok(state.grant(client, PLAN_SCOPES))
            }
            _ => Err(invalid),
        }
    }
}

impl IssuerState {
    fn grant(&mut self, client: &str, scope: &str) -> Value {
        self.issued += 1;
        let [access, refresh] =
            ["access", "refresh"].map(|kind| format!("{kind}-token-{}", self.issued));
        self.access_tokens.insert(access.clone(), client.to_owned());
        self.refresh_tokens.insert(refresh.clone(), client.to_owned());
        json!({
            "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "scope": scope,
            "expires_in": self.next_lifetime.take().unwrap_or(3600),
        })
    }

    fn id_token(&mut self, issuer: &str, client: &str, nonce: &str) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_secs();
        let mut claims = json!({
            "iss": issuer, "aud": [client], "nonce": nonce, "iat": now, "exp": now + 3600,
            "sub": "user-1", "email": "ada@example.com",
        });
        for (name, value) in self.next_claims.take().as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
        let signed = [json!({ "alg": "RS256" }), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; key().public().modulus_len()];
        let random = ring::rand::SystemRandom::new();
        key()
            .sign(&ring::signature::RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature)
            .unwrap();
        signature[9] ^= u8::from(self.forges_signature);
        format!("{signed}.{}", BASE64.encode(signature))
    }
}

fn key() -> KeyPair {
    KeyPair::from_pkcs8(KEY).expect("an RSA key")
}
