//! The settings of a server.

/// Only this machine can reach it.
pub const DEFAULT_HOST: &str = "127.0.0.1";
/// How many runs may work at once.
pub const DEFAULT_MAX_RUNS: u16 = 8;

/// Where a server listens, and for whom.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) token: Option<String>,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) max_runs: u16,
}

impl Default for Options {
    fn default() -> Self {
        let host = DEFAULT_HOST.to_owned();
        Self { host, port: None, token: None, allowed_hosts: Vec::new(), max_runs: DEFAULT_MAX_RUNS }
    }
}

impl Options {
    /// The defaults, with which only this machine can connect.
    pub fn new() -> Self {
        Self::default()
    }

    /// The address to listen on. The default is `127.0.0.1`. There is no TLS.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// The port to listen on; 0 picks a free one. The default is 7654, or a free one if that is taken.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// What clients must present. The default is `$SMOLITH_TOKEN`, or a new random one.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Adds a name by which clients reach the server, such as a proxy's.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.allowed_hosts.push(name.into());
        self
    }

    /// How many runs may work at once. The default is 8.
    pub fn max_runs(self, max_runs: u16) -> Self {
        Self { max_runs, ..self }
    }
}
