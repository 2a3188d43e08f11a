//! `topicdrift probe`: a container's health check, since the image has no curl.

use std::{net::Ipv4Addr, time::Duration};

use ureq::Agent;

use topicdrift_model::error::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Succeeds if the service that listens on this port of loopback is ready.
pub fn run(port: u16) -> Result<()> {
    let agent = Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT)).build().new_agent();
    let answer = agent.get(format!("http://{}:{port}/readyz", Ipv4Addr::LOCALHOST)).call();
    answer.map(drop).map_err(|why| Error::new(format!("the service is not ready: {why}"), "look in its log"))
}
