//! Posts JSON to one address. The address may be a secret, so no error shows any of it.

use std::{collections::BTreeMap, io::Read, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use topicdrift_tls::{http_client, http_config, is_tls_failure};
use ureq::{
    Agent,
    http::{HeaderMap, HeaderName, HeaderValue, Uri, header},
};

use super::{SendError, SendResult};
use topicdrift_config::{Secret, is_web_address};
use topicdrift_model::error::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// What the text of a 400 or a 422 says is wrong.
pub enum Blame {
    /// The config key that holds it.
    Setting(&'static str),
    Message,
}

pub struct HttpEndpoint {
    agent: Agent,
    blame: fn(&str) -> Option<Blame>,
    url: String,
    headers: HeaderMap,
}

/// Fills in a secret, and names its `key` if that fails.
pub fn reveal(secret: &Secret, key: &str) -> Result<String> {
    secret.reveal().map_err(|why| Error::new(format!("`{key}`: {why}"), why.help))
}

impl HttpEndpoint {
    pub fn new(url: &str, extra: &BTreeMap<String, Secret>) -> Result<Self> {
        let unusable = |cause: String| Error::new(cause, "check the config, and any file or variable that it names");
        let uri = url.parse::<Uri>().ok().filter(|_| is_web_address(url));
        let uri = uri.ok_or_else(|| unusable("`url` is not an http:// or https:// address".into()))?;
        let mut pairs = vec![(header::CONTENT_TYPE.to_string(), "application/json".to_owned())];
        let mut url = url.to_owned();
        // ureq would send a login without undoing its percent escapes.
        if let Some((login, _)) = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
            let plain: Vec<u8> = percent_decode_str(login).chain((!login.contains(':')).then_some(b':')).collect();
            pairs.push((header::AUTHORIZATION.to_string(), format!("Basic {}", BASE64_STANDARD.encode(plain))));
            url = url.replacen(&format!("{login}@"), "", 1);
        }
        for (name, value) in extra {
            pairs.push((name.clone(), reveal(value, name)?));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            let (Ok(key), Ok(mut value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) else {
                return Err(unusable(format!("the header `{name}` holds a line break or another control character")));
            };
            value.set_sensitive(true);
            headers.insert(key, value);
        }
        Ok(Self { agent: http_client(http_config("", |_| None)?, REQUEST_TIMEOUT), blame: |_| None, url, headers })
    }

    /// For a kind of receiver whose refusals have a known form.
    pub fn with_blame(self, blame: fn(&str) -> Option<Blame>) -> Self {
        Self { blame, ..self }
    }

    pub fn post(&self, body: &impl Serialize, more_headers: &[(String, String)]) -> SendResult {
        let request = self.agent.post(&self.url);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = more_headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let body = serde_json::to_vec(body).expect("our bodies have only text as keys");
        let mut response =
            request.send(body.as_slice()).map_err(|why| SendError::Retriable(unreachable(&why), None))?;
        // It is never shown, since it could echo a secret.
        let mut answer = Vec::new();
        let _ = response.body_mut().as_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut answer);
        let status = response.status();
        let answered = |help: &str| Error::new(format!("it answered {status}"), help);
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let asked = seconds.map(|seconds| Duration::from_secs(seconds).clamp(Duration::from_secs(1), MAX_RETRY_AFTER));
        Err(match status.as_u16() {
            200..=299 => return Ok(()),
            300..=399 => SendError::Misconfigured(answered("give `url` the address that it redirects to")),
            408 | 425 | 429 | 500.. => SendError::Retriable(answered("check that it is up, and not overloaded"), asked),
            401 | 403 | 407 => SendError::Misconfigured(answered("check its token or login")),
            404 | 405 | 410 | 414 | 421 | 426 => SendError::Misconfigured(answered("check its `url`")),
            413 => SendError::Fatal(answered("let it take larger requests")),
            _ => match (self.blame)(&String::from_utf8_lossy(&answer)) {
                Some(Blame::Setting(key)) => {
                    SendError::Misconfigured(answered(&format!("it refuses the `{key}`, so correct that")))
                }
                Some(Blame::Message) => SendError::Fatal(answered("look in its own log for what it dislikes")),
                None => SendError::Unexplained(answered("check its `url` and any key, and look in its own log")),
            },
        })
    }
}

/// Only some of ureq's errors are sure not to quote the address.
fn unreachable(why: &ureq::Error) -> Error {
    const UP: &str = "check that it is up, and the scheme, host and port of its `url`";
    const TLS: &str = "check that the port speaks TLS; give a private authority's certificate as SSL_CERT_FILE";
    match why {
        ureq::Error::NativeTls(why) => Error::new(format!("TLS failed: {why}"), TLS),
        ureq::Error::Io(inner) if is_tls_failure(why) => Error::new(format!("TLS failed: {inner}"), TLS),
        ureq::Error::Io(why) => Error::new(format!("it cannot be reached: {why}"), UP),
        ureq::Error::Timeout(_) => Error::new("it did not answer in time", UP),
        ureq::Error::HostNotFound => Error::new("its host is unknown", UP),
        ureq::Error::Protocol(_) => Error::new("its answer is not HTTP", UP),
        _ => Error::new("it cannot be reached", UP),
    }
}
