//! The HTTP request and response with which a WebSocket begins. Nothing of them but a user's name goes further.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::Name;

/// A longer request or response is taken for something else.
const LONGEST_HEAD: usize = 32 << 10;
const MOST_HEADERS: usize = 128;

/// What the first bytes of a side are.
pub(crate) enum Upgrade {
    Unfinished,
    None,
    /// An upgrade takes so many bytes. A request may name a user.
    Head(usize, Option<Name>),
}

fn unfinished(bytes: &[u8]) -> Upgrade {
    if bytes.len() < LONGEST_HEAD { Upgrade::Unfinished } else { Upgrade::None }
}

fn basic_user(authorization: &[u8]) -> Option<Name> {
    let (scheme, encoded) = authorization.split_at_checked(6)?;
    let login = STANDARD.decode(encoded.trim_ascii()).ok().filter(|_| scheme.eq_ignore_ascii_case(b"basic "))?;
    let (user, password) = login.split_at(memchr::memchr(b':', &login)?);
    // Without a password, the name may itself be a token.
    (!user.is_empty() && password.len() > 1 && !user.starts_with(b"eyJ")).then(|| user.into())
}

pub(crate) fn request(bytes: &[u8]) -> Upgrade {
    if !b"GET ".iter().zip(bytes).all(|(expected, seen)| expected == seen) {
        return Upgrade::None;
    }
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let len = match request.parse(bytes) {
        Ok(httparse::Status::Complete(len)) => len,
        Ok(httparse::Status::Partial) => return unfinished(bytes),
        Err(_) => return Upgrade::None,
    };
    let header =
        |name: &str| request.headers.iter().find(|own| own.name.eq_ignore_ascii_case(name)).map(|own| own.value);
    if header("upgrade").is_some_and(|value| value.eq_ignore_ascii_case(b"websocket")) {
        Upgrade::Head(len, header("authorization").and_then(basic_user))
    } else {
        Upgrade::None
    }
}

pub(super) fn response(bytes: &[u8]) -> Upgrade {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    match response.parse(bytes) {
        Ok(httparse::Status::Complete(len)) if response.code == Some(101) => Upgrade::Head(len, None),
        Ok(httparse::Status::Partial) => unfinished(bytes),
        _ => Upgrade::None,
    }
}
