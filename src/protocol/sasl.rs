//! Finds the user in a SASL response. The response itself goes no further than this file.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::model::{Name, Table, Value, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Login {
    pub(crate) user: Option<Name>,
    /// The user is a claim of an OAuth 2 token.
    pub(crate) by_token: bool,
}

/// Finds who logs in. `claims` are those that name a token's user, best first.
pub(crate) fn login(mechanism: &[u8], response: &[u8], claims: &[String]) -> Login {
    let (user, password) = match mechanism {
        b"PLAIN" => {
            // The parts are authzid, user and password (RFC 4616). Anything else might put the password first.
            let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
            parts.next().zip(parts.next()).unzip()
        }
        b"AMQPLAIN" => (Table(response).text(b"LOGIN"), Table(response).text(b"PASSWORD")),
        b"RABBIT-CR-DEMO" => (Some(response), None),
        _ => (None, None),
    };
    by_password(user, password, claims)
}

/// Finds who logs in with this user and password, of which either may be a token.
pub(crate) fn by_password(user: Option<&[u8]>, password: Option<&[u8]>, claims: &[String]) -> Login {
    match password.into_iter().chain(user).find_map(token_claims) {
        Some(token) => {
            let user = claims.iter().find_map(|claim| token.get(claim)?.as_str());
            Login { user: user.map(Name::from), by_token: true }
        }
        None => Login { user: user.filter(|user| !user.is_empty()).map(Name::from), by_token: false },
    }
}

/// Gives a response of the same length that names the same user, and holds no secret.
pub(crate) fn scrubbed(mechanism: &[u8], response: &[u8], claims: &[String]) -> Vec<u8> {
    let secret = |text: &[u8]| scrubbed_secret(text, claims);
    let name = |text: &[u8]| scrubbed_name(text, claims);
    match (mechanism, &response.splitn(3, |&byte| byte == 0).collect::<Vec<_>>()[..]) {
        (b"PLAIN", [identity, user, password]) => [name(identity), name(user), secret(password)].join(&0),
        (b"RABBIT-CR-DEMO", _) => name(response),
        (b"AMQPLAIN", _) => {
            let mut entries = Vec::new();
            for (key, value) in Table(response) {
                match (key, value.text()) {
                    (b"LOGIN", Some(user)) => Value::Text(&name(user)).write_entry(key, &mut entries),
                    (b"PASSWORD", Some(password)) => Value::Text(&secret(password)).write_entry(key, &mut entries),
                    _ => {}
                }
            }
            entries.resize(response.len(), 0);
            entries
        }
        _ => vec![b'*'; response.len()],
    }
}

/// Works as [`scrubbed`], for a user and a password that stand apart.
pub(crate) fn scrubbed_pair(user: Option<&[u8]>, password: Option<&[u8]>, claims: &[String]) -> [Vec<u8>; 2] {
    [scrubbed_name(user.unwrap_or_default(), claims), scrubbed_secret(password.unwrap_or_default(), claims)]
}

fn scrubbed_secret(text: &[u8], claims: &[String]) -> Vec<u8> {
    let login = by_password(None, Some(text), claims);
    let token = login.by_token.then(|| unsigned_token(login.user.as_deref(), text.len()));
    token.flatten().unwrap_or_else(|| vec![b'*'; text.len()])
}

/// A token may stand in place of the name, in MQTT after the vhost and a colon.
fn scrubbed_name(text: &[u8], claims: &[String]) -> Vec<u8> {
    let (vhost, name) = text.split_at(memchr::memrchr(b':', text).map_or(0, |colon| colon + 1));
    if token_claims(name).is_some() { [vhost, &scrubbed_secret(name, claims)].concat() } else { text.into() }
}

/// Makes a token of this length that has no claim but the user, and that no broker takes.
fn unsigned_token(user: Option<&[u8]>, len: usize) -> Option<Vec<u8>> {
    let claims = serde_json::json!({"sub": user.map(text)}).to_string();
    let mut token = [r#"{"alg":"none"}"#, &claims, ""].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".").into_bytes();
    token.extend(std::iter::repeat_n(b'*', len.checked_sub(token.len())?));
    Some(token)
}

/// Returns the payload of a JSON Web Token. Checking its signature is the broker's business.
fn token_claims(token: &[u8]) -> Option<serde_json::Map<String, serde_json::Value>> {
    let mut parts = token.strip_prefix(b"ey")?.split(|&byte| byte == b'.');
    let payload = parts.nth(1)?;
    let _signature = parts.next()?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(mechanism: &str, response: &[u8]) -> Option<String> {
        let claims = ["preferred_username".to_owned(), "sub".to_owned()];
        login(mechanism.as_bytes(), response, &claims).user.map(|user| user.to_string())
    }

    #[test]
    fn the_user_is_the_middle_of_plain() {
        assert_eq!(user("PLAIN", b"boss\0alice\0secret").as_deref(), Some("alice"));
    }

    #[test]
    fn a_plain_response_without_its_first_nul_names_nobody() {
        assert_eq!(user("PLAIN", b"alice\0secret"), None);
    }

    #[test]
    fn amqplain_is_a_table_without_a_length() {
        assert_eq!(user("AMQPLAIN", b"\x08PASSWORDS\0\0\0\x01x\x05LOGINS\0\0\0\x03bob").as_deref(), Some("bob"));
    }

    #[test]
    fn a_token_names_the_user_wherever_it_is_put() {
        let token = format!("eyJhbGciOiJIUzI1NiJ9.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"sub":"svc"}"#));
        assert_eq!(user("PLAIN", format!("\0dummy\0{token}").as_bytes()).as_deref(), Some("svc"));
        assert_eq!(user("PLAIN", format!("\0{token}\0").as_bytes()).as_deref(), Some("svc"));
    }

    #[test]
    fn a_scrubbed_token_names_its_user_and_nothing_else() {
        let claims = URL_SAFE_NO_PAD.encode(r#"{"preferred_username":"svc","email":"a@example.org"}"#);
        let response = format!("\0\0eyJhbGciOiJIUzI1NiJ9.{claims}.c2ln");
        let scrubbed = scrubbed(b"PLAIN", response.as_bytes(), &["preferred_username".into()]);
        assert_eq!(scrubbed.len(), response.len());
        assert_eq!(user("PLAIN", &scrubbed).as_deref(), Some("svc"));
        assert_eq!(token_claims(&scrubbed[2..]).map(|claims| claims.len()), Some(1));
    }

    #[test]
    fn a_response_that_is_not_understood_is_scrubbed_whole() {
        assert_eq!(scrubbed(b"PLAIN", b"alice\0pw", &[]), b"********");
        assert_eq!(scrubbed(b"SCRAM", b"n,,n=al", &[]), b"*******");
    }

    #[test]
    fn anonymous_trace_text_is_no_user() {
        assert_eq!(user("ANONYMOUS", b"me@example.org"), None);
    }
}
