//! Opening a port, behind the guard.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::Uri;
use axum::serve::ListenerExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use smolith::{Error, Result};
use tokio::net::TcpListener;

use super::MAX_BODY_MB;
use super::guard::{Guard, protect};
use super::problem::Problem;
use crate::console;

const DEFAULT_PORT: u16 = 7654;
const TOKEN_VARIABLE: &str = "SMOLITH_TOKEN";

/// Where a server listens, and for whom.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerOptions {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS")]
    pub host: String,
    /// The port to listen on; 0 picks a free one [default: 7654, or a free one if that is taken]
    #[arg(long)]
    pub port: Option<u16>,
    /// What clients must present [default: $SMOLITH_TOKEN, or a new random one]
    #[arg(long)]
    pub token: Option<String>,
    /// A name by which clients reach the server, such as a proxy's
    #[arg(long = "allow-host", value_name = "NAME")]
    pub allowed_hosts: Vec<String>,
    /// How many runs may work at once
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_runs: u16,
}

pub struct Port {
    listener: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
}

impl Port {
    pub async fn open(options: &ServerOptions) -> Result<Self> {
        let token = options.token.clone().or_else(|| std::env::var(TOKEN_VARIABLE).ok());
        let token = token.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::config("the token is empty or not plain: use ASCII characters and no spaces"));
        }
        let (host, port) = (options.host.as_str(), options.port.unwrap_or(DEFAULT_PORT));
        let listener = match TcpListener::bind((host, port)).await {
            Err(_) if options.port.is_none() => TcpListener::bind((host, 0)).await,
            bound => bound,
        };
        let failed = |error| {
            Error::config(format!("cannot listen on {host}:{port}: {error}. Give another --host or --port"))
        };
        let listener = listener.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let mut names = options.allowed_hosts.clone();
        names.extend((host != "localhost" && host.parse::<IpAddr>().is_err()).then(|| host.to_owned()));
        Ok(Self { listener, address, guard: Arc::new(Guard { token, address: address.ip(), names }) })
    }

    /// `http://…`, without a path.
    pub fn origin(&self) -> String {
        let ip =
            if self.address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { self.address.ip() };
        format!("http://{}", SocketAddr::new(ip, self.address.port()))
    }

    pub fn token_in_address(&self) -> String {
        let reserved = const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.') };
        utf8_percent_encode(&self.guard.token, reserved).to_string()
    }

    /// Answers requests until it is dropped.
    pub async fn serve(self, routes: Router) -> Result<()> {
        if !self.address.ip().is_loopback() {
            console::note("warning: other machines can reach this server, and the token travels unencrypted");
        }
        let routes = routes
            .fallback(async |uri: Uri| Problem::not_found(format!("there is nothing at {}", uri.path())))
            .layer(DefaultBodyLimit::max(MAX_BODY_MB << 20))
            .layer(axum::middleware::from_fn_with_state(self.guard, protect));
        let listener = self.listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        axum::serve(listener, routes)
            .await
            .map_err(|error| Error::config(format!("the server failed: {error}")))
    }
}
