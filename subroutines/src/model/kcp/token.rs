//! ServiceAccount tokens, and when to replace them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// The lifetime that the operator requests for a token. kcp may grant less.
pub(crate) const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A token, with what its claims say. Only kcp checks the signature.
#[derive(Clone, PartialEq)]
pub(crate) struct Token {
    pub text: String,
    /// The UID of the token's ServiceAccount.
    pub account: String,
    pub account_name: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl Token {
    pub fn parse(text: &str) -> Option<Self> {
        let claims = part(text, 1)?;
        let time = |claim: &str| Timestamp::from_second(claims[claim].as_i64()?).ok();
        let about = |key| Some(claims["kubernetes.io"]["serviceaccount"][key].as_str()?.to_owned());
        let (account, account_name) = (about("uid")?, about("name")?);
        let (issued, expires) = (time("iat")?, time("exp")?);
        (issued < expires).then(|| Self {
            text: text.into(),
            account,
            account_name,
            issued,
            expires,
        })
    }

    pub fn half_life(&self) -> SignedDuration {
        self.expires.duration_since(self.issued) / 2
    }

    pub fn renewal(&self) -> Timestamp {
        self.expires.checked_sub(self.half_life()).unwrap_or(self.issued)
    }
}

/// Names the key that signed a token.
pub(crate) fn key_id(token: &str) -> Option<String> {
    part(token, 0)?["kid"].as_str().map(String::from)
}

fn part(token: &str, index: usize) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(index)?).ok()?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub fn token(issued: i64, expires: i64) -> String {
        let account = json!({"serviceaccount": {"uid": "u", "name": "n"}});
        let claims = json!({"iat": issued, "exp": expires, "kubernetes.io": account});
        format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    #[test]
    fn a_token_is_renewed_at_half_of_the_life_that_it_was_granted() {
        let token = Token::parse(&token(1_000, 4_600)).unwrap();
        assert_eq!((token.renewal().as_second(), token.account.as_str()), (2_800, "u"));
    }

    #[test]
    fn what_has_no_sensible_claims_is_no_token() {
        for text in ["", "a.b.c", "a.e30.c", &token(5, 5), &token(0, i64::MAX)] {
            assert!(Token::parse(text).is_none(), "{text}");
        }
    }
}
