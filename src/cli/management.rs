//! Fetches the lists from RabbitMQ's management API.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use super::server::{TlsFiles, basic_authorization, parse_url};
use crate::model::text_file;
use crate::topology::{LARGEST_LIST, ListError, Lists, Topic};

const USER_VARIABLE: &str = "RABBITMQ_USERNAME";
const PASSWORD_VARIABLE: &str = "RABBITMQ_PASSWORD";
const TIMEOUT: Duration = Duration::from_secs(60);

/// The URL's own credentials, else the environment's.
fn authorization(url: &Url) -> Option<String> {
    let part = |own: Option<&str>, variable| match own.filter(|own| !own.is_empty()) {
        Some(own) => Some(percent_decode_str(own).collect::<Vec<u8>>()),
        None => std::env::var_os(variable).map(|value| value.into_encoded_bytes()),
    };
    Some(basic_authorization(&part(Some(url.username()), USER_VARIABLE)?, &part(url.password(), PASSWORD_VARIABLE)?))
}

impl Lists {
    pub(crate) fn fetch(&mut self, address: &str, tls: &TlsFiles) -> Result<(), ListError> {
        let Some(url) = parse_url(address).filter(|url| matches!(url.scheme(), "http" | "https")) else {
            let cause = "it should look like http://host:15672, with any login before the host and its password percent-encoded".into();
            return Err(ListError { origin: "--management".into(), cause });
        };
        let prefix = url.path().trim_end_matches('/').trim_end_matches("/api");
        let base = format!("{}{prefix}", url.origin().ascii_serialization());
        let origin = format!("--management {base}");
        let failure = |cause: String| ListError { origin: origin.clone(), cause };
        let authorization = authorization(&url).ok_or_else(|| {
            failure(format!("give a user and password in the URL, or in {USER_VARIABLE} and {PASSWORD_VARIABLE}"))
        })?;
        let agent = tls.http_agent(TIMEOUT).map_err(failure)?;
        for topic in [Topic::Connections, Topic::Consumers, Topic::Definitions, Topic::Bindings] {
            let request = agent.get(format!("{base}/api/{}", topic.name())).header("Authorization", &authorization);
            match request.call() {
                Ok(response) => {
                    let bytes = text_file::read(response.into_body().into_reader(), LARGEST_LIST);
                    bytes.and_then(|bytes| self.add(topic, &bytes, &origin)).map_err(failure)?;
                }
                Err(ureq::Error::StatusCode(401 | 403)) if topic == Topic::Definitions => {
                    let why = "only a user with the administrator tag may read them";
                    self.remarks.push(format!("{origin} gave no definitions: {why}."));
                    break;
                }
                Err(ureq::Error::StatusCode(401 | 403)) => {
                    return Err(failure("the broker refused the login; the user needs the monitoring tag".into()));
                }
                Err(error) => return Err(failure(format!("/api/{}: {error}", topic.name()))),
            }
        }
        Ok(())
    }
}
