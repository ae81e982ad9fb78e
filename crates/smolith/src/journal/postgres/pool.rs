//! A process's connections to one database, made again when they break.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::address::Address;
use crate::http::root_cause;
use crate::{Error, ErrorKind, Result};

const CONNECTIONS: usize = 4;
/// How long work waits for a database that is restarting or failing over.
const OUTAGE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Pool {
    address: Arc<Address>,
    idle: Mutex<Vec<Client>>,
    slots: Semaphore,
}

/// An error, and whether a restart or a failover would explain it.
pub(super) struct Fault {
    pub error: Error,
    may_pass: bool,
}

impl Pool {
    pub fn new(address: Arc<Address>) -> Self {
        Self { address, idle: Mutex::default(), slots: Semaphore::new(CONNECTIONS) }
    }

    /// Runs one statement, perhaps more than once. There are no longer transactions, because a process that
    /// froze in one would keep its rows from whoever takes over.
    pub async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        patiently(|| self.query_once(statement, parameters)).await
    }

    pub async fn query_once(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Fault> {
        let _slot = self.slots.acquire().await;
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|client| !client.is_closed());
        let client = match idle {
            Some(client) => client,
            None => self.connect().await?,
        };
        let rows = client.query_typed(statement, parameters).await.map_err(|error| self.explain(&error))?;
        self.idle.lock().push(client);
        Ok(rows)
    }

    /// Runs several statements as one transaction. They are sent at once, so no frozen process can hold it open.
    pub async fn execute(&self, statements: &str) -> Result<(), Fault> {
        self.connect().await?.batch_execute(statements).await.map_err(|error| self.explain(&error))
    }

    /// A connection of the caller's own.
    pub async fn connect(&self) -> Result<Client, Fault> {
        let Address { config, tls, .. } = &*self.address;
        // The driver's limit holds for each host, and only until that accepts.
        let hosts = u32::try_from(config.get_hosts().len()).unwrap_or(1);
        let limit = config.get_connect_timeout().unwrap_or(&OUTAGE).saturating_mul(hosts.saturating_add(1));
        let (client, connection) = tokio::time::timeout(limit, config.connect(tls.clone()))
            .await
            .map_err(|_| self.fault("it does not answer", "check the URL's host and port", true))?
            .map_err(|error| self.explain(&error))?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub fn explain(&self, error: &tokio_postgres::Error) -> Fault {
        let Some(refusal) = error.as_db_error() else {
            let cause = root_cause(error);
            return match error.to_string() {
                what if what.contains("TLS") => self.fault(&cause, "check sslmode and sslrootcert", true),
                what if what.contains("config") => self.fault(&cause, "complete the URL", false),
                what if what.contains("encoding") || what.contains("serializing") => {
                    self.fault(&cause, TOO_LARGE, false)
                }
                _ => self.fault(&cause, "check that the database is running and in reach", true),
            };
        };
        let (remedy, may_pass) = match refusal.code().code() {
            "53300" => ("raise max_connections, or run fewer processes", true),
            "53100" => ("make room on its disk, then resume the run", false),
            "25006" => ("name the primary server", true),
            "3D000" => ("create that database", false),
            "42501" => ("grant this user the tables, and the right to create them", false),
            code if code.starts_with("28") => ("check the user, the password and sslmode", false),
            code if code.starts_with("54") => (TOO_LARGE, false),
            code => (
                "see the server's log",
                ["08", "40", "57P", "23503"].iter().any(|class| code.starts_with(class)),
            ),
        };
        self.fault(refusal.message(), remedy, may_pass)
    }

    fn fault(&self, cause: &str, remedy: &str, may_pass: bool) -> Fault {
        let message = format!("cannot use the journal at {} ({cause}); {remedy}", self.address.place);
        Fault { error: Error::new(ErrorKind::Journal, message), may_pass }
    }
}

const TOO_LARGE: &str = "the values of one step may take up to 1 GB as JSON: give large data as files";

/// Tries again for as long as an outage may last.
pub(super) async fn patiently<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, Fault>>,
{
    let (mut since, mut pause) = (None, Duration::from_millis(20));
    loop {
        match attempt().await {
            Err(fault) if fault.may_pass && since.get_or_insert_with(Instant::now).elapsed() < OUTAGE => {}
            done => return done.map_err(|fault| fault.error),
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
