//! Fetches the lists from RabbitMQ's management API.

use std::time::Duration;

use super::address::{Address, basic_authorization, variable};
use super::http_answer::Secrets;
use super::http_proxy::proxy_for;
use super::tls_files::TlsFiles;
use crate::model::{Timestamp, text_file};
use crate::topology::{LARGEST_LIST, ListError, Lists, Topic};

const USER_VARIABLE: &str = "RABBITMQ_USERNAME";
const PASSWORD_VARIABLE: &str = "RABBITMQ_PASSWORD";
const TIMEOUT: Duration = Duration::from_secs(60);

/// Takes the URL's own credentials, and else the environment's.
fn authorization(address: &Address, secrets: &mut Secrets) -> Option<String> {
    let part = |own: &Option<String>, name| own.clone().filter(|own| !own.is_empty()).or_else(|| variable(name));
    let user = part(&address.user, USER_VARIABLE)?;
    let password = part(&address.password, PASSWORD_VARIABLE)?;
    let header = basic_authorization(user.as_bytes(), password.as_bytes());
    secrets.add(&password);
    secrets.add_header(&header);
    Some(header)
}

impl Lists {
    pub(crate) fn fetch(&mut self, address: &str, tls: &TlsFiles) -> Result<(), ListError> {
        let remarks = fetch(address, tls, |topic, bytes, origin| {
            self.listed_at = Some(Timestamp::now());
            self.add(topic, bytes, origin)
        })?;
        self.remarks.extend(remarks);
        Ok(())
    }
}

/// Hands each list to `take`, with a name for its origin, and gives a remark for each that fails. It is an error if the
/// login fails, or if no list is of use.
pub(super) fn fetch(
    address: &str,
    tls: &TlsFiles,
    mut take: impl FnMut(Topic, &[u8], &str) -> Result<(), String>,
) -> Result<Vec<String>, ListError> {
    let address = Address::parse(address);
    let url = address.as_ref().and_then(Address::only_url).filter(|url| matches!(&*url.scheme, "http" | "https"));
    let (Some(address), Some(url)) = (&address, url) else {
        let cause =
            "it should look like http://host:15672, with any login before the host and its password percent-encoded"
                .into();
        return Err(ListError { origin: "--management".into(), cause });
    };
    let prefix = url.path.trim_end_matches('/').trim_end_matches("/api");
    let base = format!("{}{prefix}", url.origin());
    let origin = format!("--management {base}");
    let failure = |cause: String| ListError { origin: origin.clone(), cause };
    let mut secrets = Secrets::default();
    let authorization = authorization(address, &mut secrets).ok_or_else(|| {
        failure(format!("give a user and password in the URL, or in {USER_VARIABLE} and {PASSWORD_VARIABLE}"))
    })?;
    let agent = tls.http_agent(TIMEOUT).map_err(failure)?;
    let proxy = proxy_for(url).map_err(failure)?;
    let mut missing = Vec::new();
    let mut has_any = false;
    for topic in [Topic::Connections, Topic::Consumers, Topic::Queues, Topic::Definitions, Topic::Bindings] {
        let request = agent.get(format!("{base}/api/{}", topic.name())).header("Authorization", &authorization);
        let request = request.config().proxy(proxy.clone()).http_status_as_error(false).build();
        let is_first = topic == Topic::Connections;
        let outcome = match request.call() {
            Ok(answer) => match answer.status().as_u16() {
                200..300 => text_file::read(answer.into_body().into_reader(), LARGEST_LIST)
                    .and_then(|bytes| take(topic, &bytes, &origin))
                    .map_err(|cause| secrets.quote(&cause)),
                401 | 403 if is_first => {
                    let why = secrets.describe(answer);
                    return Err(failure(format!(
                        "the broker refused the login ({why}); the user needs the monitoring tag"
                    )));
                }
                401 | 403 if topic == Topic::Definitions => {
                    Err("only a user with the administrator tag may read them".into())
                }
                _ => Err(secrets.describe(answer)),
            },
            // A host that does not answer would cost the timeout again for each list.
            Err(error) if is_first => {
                return Err(failure(format!("/api/connections: {}", secrets.quote(&error.to_string()))));
            }
            Err(error) => Err(secrets.quote(&error.to_string())),
        };
        has_any |= outcome.is_ok();
        if let Err(cause) = outcome {
            missing.push((topic, cause));
            // The bindings would complete the definitions of another broker.
            if topic == Topic::Definitions {
                break;
            }
        }
    }
    if !has_any && let Some((topic, cause)) = missing.first() {
        return Err(failure(format!("/api/{}: {cause}", topic.name())));
    }
    let remark = |(topic, cause): (Topic, String)| {
        format!("{origin} gave no {}: {}.", topic.name(), cause.trim_end_matches('.'))
    };
    Ok(missing.into_iter().map(remark).collect())
}
