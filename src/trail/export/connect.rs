//! Connects to PostgreSQL by a URL, with `sslmode` and `sslrootcert` meaning what they do to psql.

use std::time::Duration;

use native_tls::{Certificate, TlsConnector};
use postgres::{Client, Config, config::SslMode};
use postgres_native_tls::MakeTlsConnector;

use topicdrift_model::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const URL_HELP: &str = "write postgresql://USER@HOST:PORT/DATABASE?sslmode=MODE, and put the password in PGPASSWORD";

pub fn connect(url: &str) -> Result<Client> {
    let (rest, [mode, roots]) = take_parameters(url, ["sslmode", "sslrootcert"])?;
    // The parser's own message may quote a piece of the password.
    let mut config: Config = rest.parse().map_err(|_| {
        Error::new("the PostgreSQL URL is malformed, or has a parameter that is not supported", URL_HELP)
    })?;
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
        config.user(&user);
    }
    let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
    let mode = mode.or(variable("PGSSLMODE"));
    let (mode, tls) = tls(mode.as_deref(), roots.or(variable("PGSSLROOTCERT")).as_deref())?;
    config.ssl_mode(mode).connect_timeout(timeout);

    // The client's own limit ends with the TCP handshake, and would wait for ever on a server that then says nothing.
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        drop(sender.send(config.connect(MakeTlsConnector::new(tls)).map_err(|why| describe(&why))))
    });
    let connected = receiver.recv_timeout(2 * timeout).unwrap_or_else(|_| Err("the server does not answer".to_owned()));
    connected.map_err(|why| {
        Error::new(
            format!("cannot connect to PostgreSQL: {why}"),
            "check the host, port, user and database in the URL, its sslmode and sslrootcert, and PGPASSWORD",
        )
    })
}

pub fn describe(why: &postgres::Error) -> String {
    match (why.as_db_error(), std::error::Error::source(why)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(source)) => format!("{why}: {source}"),
        (None, None) => why.to_string(),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Gives the URL without the parameters of these `names`, which the client does not know, and their values.
fn take_parameters<const N: usize>(url: &str, names: [&str; N]) -> Result<(String, [Option<String>; N])> {
    let (login, address) = url.split_at(url.find('@').unwrap_or(0));
    // The client splits at the first `@`, and would take what follows in a password for the host.
    if address.matches('@').count() > 1 || login.contains("password=") {
        return Err(Error::new(
            "the PostgreSQL URL has an @ that is not the one before the host",
            "write that one as %40",
        ));
    }
    let (address, query) = address.split_once('?').unwrap_or((address, ""));
    let (mut values, mut others) = ([const { None }; N], Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        match names.iter().position(|wanted| *wanted == name) {
            Some(index) => {
                values[index] = Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
            }
            None => others.push(parameter),
        }
    }
    Ok((format!("{login}{address}?{}", others.join("&")), values))
}

fn tls(mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, TlsConnector)> {
    let default = if roots == Some("system") { "verify-full" } else { "prefer" };
    let (mode, checks_issuer, checks_name) = match mode.unwrap_or(default) {
        "disable" => (SslMode::Disable, false, false),
        "allow" | "prefer" => (SslMode::Prefer, roots.is_some(), false),
        "require" => (SslMode::Require, roots.is_some(), false),
        "verify-ca" => (SslMode::Require, true, false),
        "verify-full" => (SslMode::Require, true, true),
        _ => {
            return Err(Error::new(
                "sslmode has an unknown value",
                "use disable, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!checks_issuer).danger_accept_invalid_hostnames(!checks_name);
    if let Some(file) = roots.filter(|file| checks_issuer && *file != "system") {
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::new(
                format!("cannot use sslrootcert {file}: {why}"),
                "name a PEM file with the certificate of the server's CA",
            )
        };
        let pem = topicdrift_config::read_text(file.as_ref(), 16 << 20).map_err(|why| unreadable(&why))?;
        let certificates = Certificate::stack_from_pem(pem.as_bytes()).map_err(|why| unreadable(&why))?;
        if certificates.is_empty() {
            return Err(unreadable(&"it holds no certificate"));
        }
        certificates
            .into_iter()
            .fold(builder.disable_built_in_roots(true), |builder, root| builder.add_root_certificate(root));
    }
    let connector =
        builder.build().map_err(|why| Error::new(format!("cannot set up TLS: {why}"), "check sslrootcert"))?;
    Ok((mode, connector))
}
