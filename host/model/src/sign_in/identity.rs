//! Who has signed in, by an ID token whose signature and claims are checked.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;

use super::issuer::{self, Issuer, Refusal};
use super::now;
use crate::discovery::items;
use crate::protocol::text;

/// How many seconds this machine's clock may be ahead.
const LEEWAY: u64 = 300;

pub(super) struct Identity {
    pub subject: String,
    pub email: Option<String>,
}

pub(super) async fn verify(
    token: &str,
    issuer: &Issuer,
    client_id: &str,
    nonce: &str,
) -> Result<Identity, Refusal> {
    let keys: Value = issuer::get(&issuer.jwks_uri).await?;
    let wrong = |what| Refusal::unusable(format!("the ID token has a wrong {what}"));
    let claims = signed_claims(token, &keys).ok_or_else(|| wrong("signature"))?;
    let is_for_us = claims["aud"] == client_id || items(&claims["aud"]).any(|id| id == client_id);
    let checks = [
        ("issuer", claims["iss"] == *issuer.name),
        ("audience", is_for_us && claims.get("azp").is_none_or(|party| party == client_id)),
        ("nonce", claims["nonce"] == nonce),
        (
            "time. Check this machine's clock",
            claims["exp"].as_u64() > Some(now().saturating_sub(LEEWAY)),
        ),
        ("subject", !text(&claims["sub"]).is_empty()),
    ];
    if let Some((what, _)) = checks.into_iter().find(|(_, holds)| !holds) {
        return Err(wrong(what));
    }
    let email = claims["email"].as_str().map(str::to_owned);
    Ok(Identity { subject: text(&claims["sub"]).to_owned(), email })
}

/// OpenAI signs with RS256 alone, so the token's own header has no say.
fn signed_claims(token: &str, keys: &Value) -> Option<Value> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let signature = decode(signature)?;
    let mut keys = items(&keys["keys"]).filter_map(|key| {
        Some(RsaPublicKeyComponents { n: decode(text(&key["n"]))?, e: decode(text(&key["e"]))? })
    });
    keys.find(|key| {
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).is_ok()
    })?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}
