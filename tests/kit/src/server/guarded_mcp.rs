//! An MCP server on loopback that wants an OAuth sign-in, and is its own issuer.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::{Mutex, MutexGuard};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::Recorded;
use super::connection::read_request;

type Form = HashMap<String, String>;

#[derive(Default)]
pub struct GuardedState {
    /// The tokens that work. A refresh token works once.
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    pub registrations: usize,
    pub renewals: usize,
    /// The query of the last visit to the sign-in page.
    pub visit: Form,
    /// The path and the `Authorization` header of each request that had one for the MCP server.
    pub bearers: Vec<(String, String)>,
    issued: usize,
}

/// Its tool `whoami` gives the token that it was called with. Every client has the same secret.
#[derive(Clone)]
pub struct GuardedMcp {
    pub origin: String,
    state: Arc<Mutex<GuardedState>>,
}

impl GuardedMcp {
    pub const CLIENT_SECRET: &str = "client-secret-5f3a";

    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let origin = format!("http://{}", listener.local_addr().expect("the listener's address"));
        let server = Self { origin, state: Arc::default() };
        let serving = server.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let Some(request) = read_request(&mut BufReader::new(&socket), 0) else { continue };
                let (status, body) = serving.answer(&request);
                let body = if body.is_null() { String::new() } else { body.to_string() };
                let challenge = format!("Bearer resource_metadata=\"{}/about\"", serving.origin);
                let response = format!(
                    "HTTP/1.1 {status} X\r\ncontent-type: application/json\r\nconnection: close\r\n\
                     www-authenticate: {challenge}\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
                socket.write_all(response.as_bytes()).ok();
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, GuardedState> {
        self.state.lock()
    }

    /// The user signs in at `page`. Gives the address to which their browser is sent.
    pub fn approve(&self, page: &str) -> String {
        let visit: Form = Url::parse(page.trim()).unwrap().query_pairs().into_owned().collect();
        let back = format!("{}?code=granted&state={}", visit["redirect_uri"], visit["state"]);
        self.state().visit = visit;
        back
    }

    fn answer(&self, request: &Recorded) -> (u16, Value) {
        let origin = &self.origin;
        let document = match request.path.as_str() {
            "/about" | "/.well-known/oauth-protected-resource/mcp" => json!({
                "resource": format!("{origin}/mcp"),
                "authorization_servers": [origin],
                "scopes_supported": ["notes"],
            }),
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            }),
            "/register" => {
                self.state().registrations += 1;
                let uris = &request.json()["redirect_uris"];
                json!({ "client_id": "new", "client_secret": Self::CLIENT_SECRET, "redirect_uris": uris })
            }
            "/token" => return self.grant(request),
            "/mcp" | "/other" => return self.serve(request),
            _ => return (404, Value::Null),
        };
        (200, document)
    }

    fn grant(&self, request: &Recorded) -> (u16, Value) {
        let form: Form = form_urlencoded::parse(request.text().as_bytes()).into_owned().collect();
        let mut state = self.state();
        let is_proven = match form.get("code_verifier") {
            Some(verifier) => {
                let challenge = BASE64.encode(digest(&SHA256, verifier.as_bytes()));
                state.visit.get("code_challenge") == Some(&challenge)
            }
            None => form.get("refresh_token") == state.refresh_token.as_ref(),
        };
        let is_client = form.get("client_secret").is_some_and(|it| it == Self::CLIENT_SECRET);
        if !is_proven || !is_client || form["resource"] != format!("{}/mcp", self.origin) {
            return (400, json!({ "error": "invalid_grant" }));
        }
        state.renewals += usize::from(form.contains_key("refresh_token"));
        state.issued += 1;
        state.access_token = Some(format!("access-9c1e77b0-{}", state.issued));
        state.refresh_token = Some(format!("refresh-4d2a81f6-{}", state.issued));
        let (access, refresh) = (&state.access_token, &state.refresh_token);
        (
            200,
            json!({ "access_token": access, "refresh_token": refresh, "token_type": "bearer", "expires_in": 3600 }),
        )
    }

    fn serve(&self, request: &Recorded) -> (u16, Value) {
        let mut state = self.state();
        let bearer = request.headers.get("authorization");
        state.bearers.extend(bearer.map(|bearer| (request.path.clone(), bearer.clone())));
        let token = bearer.and_then(|bearer| bearer.strip_prefix("Bearer "));
        if token.is_none() || token != state.access_token.as_deref() {
            return (401, Value::Null);
        }
        let Ok(message) = serde_json::from_str::<Value>(request.text()) else {
            return (405, Value::Null);
        };
        let result = match message["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "guarded", "version": "1" },
            }),
            Some("tools/list") => json!({ "tools": [{ "name": "whoami", "inputSchema": {} }] }),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": token }] }),
            _ => return (202, Value::Null),
        };
        (200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    }
}
