//! Fetches the lists from RabbitMQ's management API.

use std::time::Duration;

use super::address::{Address, basic_authorization};
use super::tls_files::TlsFiles;
use crate::model::text_file;
use crate::topology::{LARGEST_LIST, ListError, Lists, Topic};

const USER_VARIABLE: &str = "RABBITMQ_USERNAME";
const PASSWORD_VARIABLE: &str = "RABBITMQ_PASSWORD";
const TIMEOUT: Duration = Duration::from_secs(60);

/// Takes the URL's own credentials, and else the environment's.
fn authorization(address: &Address) -> Option<String> {
    let part =
        |own: &Option<String>, name| own.clone().filter(|own| !own.is_empty()).or_else(|| std::env::var(name).ok());
    let user = part(&address.user, USER_VARIABLE)?;
    let password = part(&address.password, PASSWORD_VARIABLE)?;
    Some(basic_authorization(user.as_bytes(), password.as_bytes()))
}

impl Lists {
    pub(crate) fn fetch(&mut self, address: &str, tls: &TlsFiles) -> Result<(), ListError> {
        let address = Address::parse(address);
        let url = address.as_ref().and_then(Address::only_url).filter(|url| matches!(&*url.scheme, "http" | "https"));
        let (Some(address), Some(url)) = (&address, url) else {
            let cause = "it should look like http://host:15672, with any login before the host and its password percent-encoded".into();
            return Err(ListError { origin: "--management".into(), cause });
        };
        let prefix = url.path.trim_end_matches('/').trim_end_matches("/api");
        let base = format!("{}{prefix}", url.origin());
        let origin = format!("--management {base}");
        let failure = |cause: String| ListError { origin: origin.clone(), cause };
        let authorization = authorization(address).ok_or_else(|| {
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
