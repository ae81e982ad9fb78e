//! Reading a `postgresql://` URL as libpq does. No error here repeats any of it.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::http::root_cause;
use crate::{Error, Result};

/// After this much silence, a connection is given up and made again.
const SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The host and the database, for errors.
    pub place: String,
}

impl Address {
    /// `variable` reads the environment, which fills in what the URL leaves out.
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let (user, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        if rest.contains('@') || user.contains('/') {
            return Err(malformed("write @ as %40 and / as %2F in a name or a password"));
        }
        let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut own, mut others) = (BTreeMap::new(), Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').filter(|(name, _)| tls::OPTIONS.contains(name)) {
                Some((name, value)) => drop(own.insert(name, percent_decode_str(value).decode_utf8_lossy())),
                None => others.push(option),
            }
        }
        let parsed = format!("postgresql://{user}{server}?{}", others.join("&")).parse();
        // What looks like an unknown option may be the rest of a password.
        let mut config: Config = parsed.map_err(|error| match query.contains("password=") {
            true => malformed("check its options, and write & as %26 in the password"),
            false => malformed(&root_cause(&error)),
        })?;
        fill_in(&mut config, &variable)?;

        let option = |name: &str| {
            let given = own.get(name).map(ToString::to_string);
            given.or_else(|| variable(&format!("PG{}", name.to_uppercase())))
        };
        let (mode, tls) = tls::connector(option)?;
        config.ssl_mode(mode);
        Ok(Self { place: place(&config), config, tls })
    }
}

fn fill_in(config: &mut Config, variable: impl Fn(&str) -> Option<String>) -> Result<()> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        let hosts = variable("PGHOST").unwrap_or_else(|| "/var/run/postgresql,/tmp".to_owned());
        for host in hosts.split(',') {
            config.host(host);
        }
    }
    if let Some(port) = variable("PGPORT").filter(|_| config.get_ports().is_empty()) {
        config.port(port.parse().map_err(|_| Error::config("PGPORT is not a port: give a number"))?);
    }
    if let Some(user) = variable("PGUSER").filter(|_| config.get_user().is_none()) {
        config.user(user);
    }
    if let Some(password) = variable("PGPASSWORD").filter(|_| config.get_password().is_none()) {
        config.password(password);
    }
    if let Some(database) = variable("PGDATABASE").filter(|_| config.get_dbname().is_none()) {
        config.dbname(database);
    }
    if config.get_application_name().is_none() {
        config.application_name("smolith");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(SILENCE / 3);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE);
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(SILENCE / 3).keepalives_interval(SILENCE / 6);
    }
    Ok(())
}

fn place(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        #[cfg(unix)]
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => config.get_hostaddrs().first().map(ToString::to_string).unwrap_or_default(),
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    format!("{host}:{port}/{}", config.get_dbname().unwrap_or_default())
}

fn malformed(why: &str) -> Error {
    Error::config(format!(
        "the journal's URL is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE: {why}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_fills_in_only_what_the_url_leaves_out() {
        let variable = |name: &str| ["PGPASSWORD", "PGUSER"].contains(&name).then(|| "outside".to_owned());
        let address = Address::parse("postgres://ada@db:6000/runs?sslmode=disable", variable).unwrap();
        assert_eq!(address.config.get_user(), Some("ada"));
        assert_eq!(address.config.get_password(), Some(&b"outside"[..]));
        assert_eq!(address.place, "db:6000/runs");
    }

    #[test]
    fn no_part_of_a_password_is_in_an_error() {
        for url in [
            "postgresql://ada:one@sesame@db/runs",
            "postgresql://ada:one/sesame@db/runs",
            "postgresql://ada:sesame/runs",
            "postgresql://ada:sesame@db:port/runs",
            "postgresql://db/runs?password=one&sesame=two",
            "postgresql://db/runs?password=one@sesame",
            "postgresql://ada:sesame@db/runs?sslmode=maybe",
        ] {
            let error = Address::parse(url, |_| None).err().expect(url).to_string();
            assert!(!error.contains("sesame"), "{error}");
        }
    }
}
