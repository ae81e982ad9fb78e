//! A journal in one SQLite file.

mod lock;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lock::RunLock;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};

use super::store::{Batch, Claim, FORMAT, Store, claimed, too_new};
use crate::{BoxFuture, Error, ErrorKind, Result};

/// Marks the file as ours: "smol" in ASCII.
const APPLICATION_ID: i64 = 0x736d_6f6c;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Long enough to outlast a process that only looks at the lock, or is just dying.
const CLAIM_PATIENCE: Duration = Duration::from_millis(300);
const TABLES: &str = "
    CREATE TABLE runs (id TEXT PRIMARY KEY, updated REAL NOT NULL, summary TEXT NOT NULL);
    CREATE TABLE entries (run TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (run, key));
    CREATE TABLE events (run TEXT NOT NULL, number INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, number));";

#[derive(Clone)]
pub(super) struct Sqlite {
    path: Arc<Path>,
    locks: Arc<Path>,
    connection: Arc<tokio::sync::Mutex<Connection>>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let create = || {
            path.parent().map_or(Ok(()), private_folder)?;
            // Closing a descriptor of an open database would drop SQLite's own locks, so only a new file is opened.
            match private_file().create_new(true).open(path) {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
                _ => path.canonicalize(),
            }
        };
        let path = create().map_err(|error| unusable(path, &error))?;
        let mut connection = Connection::open(&path).map_err(|error| explain(&path, &error))?;
        let (application, format) = prepare(&mut connection).map_err(|error| explain(&path, &error))?;
        if application != APPLICATION_ID {
            let message = format!(
                "{} is a database of another program: give the journal a file of its own",
                path.display()
            );
            return Err(Error::new(ErrorKind::Journal, message));
        }
        if format > i64::from(FORMAT) {
            return Err(too_new(&path.display().to_string(), format));
        }
        let mut locks = path.clone().into_os_string();
        locks.push("-locks");
        Ok(Self {
            path: path.into(),
            locks: PathBuf::from(locks).into(),
            connection: Arc::new(connection.into()),
        })
    }

    /// Runs `work` off the async threads. Once begun, it ends even if the future is dropped.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.connection.clone().lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&mut connection)).await;
        done.map_err(|error| unusable(&self.path, &error))?.map_err(|error| explain(&self.path, &error))
    }
}

/// Makes the tables in an empty file. Returns the file's application id and format.
fn prepare(connection: &mut Connection) -> rusqlite::Result<(i64, i64)> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let header = |connection: &Connection| {
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                     FROM pragma_application_id, pragma_user_version";
        connection.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, i64>(2)?)))
    };
    if header(connection)? == (0, 0, 0) {
        // Changing the mode does not wait for other processes by itself.
        let start = Instant::now();
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || start.elapsed() > BUSY_TIMEOUT {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if header(&transaction)? == (0, 0, 0) {
            transaction.execute_batch(TABLES)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    header(connection).map(|(application, format, _)| (application, format))
}

impl Store for Sqlite {
    fn claim<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Box<dyn Claim>>> {
        Box::pin(async move {
            let start = Instant::now();
            while start.elapsed() < CLAIM_PATIENCE {
                if let Some(lock) =
                    RunLock::take(&self.locks, id).map_err(|error| unusable(&self.locks, &error))?
                {
                    let lock = Mutex::new(Some(Arc::new(lock)));
                    return Ok(Box::new(SqliteClaim { store: self.clone(), id: id.to_owned(), lock })
                        as Box<dyn Claim>);
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Err(claimed(id))
        })
    }

    fn is_claimed<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { Ok(RunLock::is_taken(&self.locks, id)) })
    }

    fn summaries<'a>(&'a self, id: Option<&'a str>) -> BoxFuture<'a, Result<Vec<String>>> {
        let id = id.map(str::to_owned);
        Box::pin(self.with(move |connection| {
            let query = match id {
                Some(_) => "SELECT summary FROM runs WHERE id = ?",
                None => "SELECT summary FROM runs ORDER BY updated DESC",
            };
            connection
                .prepare_cached(query)?
                .query_map(rusqlite::params_from_iter(id), |row| row.get(0))?
                .collect()
        }))
    }

    fn entries<'a>(&'a self, id: &'a str, prefix: &'a str) -> BoxFuture<'a, Result<Vec<(String, Bytes)>>> {
        let (id, prefix) = (id.to_owned(), prefix.to_owned());
        Box::pin(self.with(move |connection| {
            let query = "SELECT substr(key, length(?2) + 1), value FROM entries
                         WHERE run = ?1 AND key >= ?2 AND key < ?2 || char(0x10ffff)";
            let entry = |row: &rusqlite::Row| Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?.into()));
            connection.prepare_cached(query)?.query_map([id, prefix], entry)?.collect()
        }))
    }

    fn events<'a>(&'a self, id: &'a str, from: u64) -> BoxFuture<'a, Result<Vec<String>>> {
        let (id, from) = (id.to_owned(), i64::try_from(from).unwrap_or(i64::MAX));
        Box::pin(self.with(move |connection| {
            let query = "SELECT event FROM events WHERE run = ? AND number >= ? ORDER BY number";
            connection.prepare_cached(query)?.query_map(params![id, from], |row| row.get(0))?.collect()
        }))
    }
}

struct SqliteClaim {
    store: Sqlite,
    id: String,
    /// Shared with a write under way, which must not outlast it.
    lock: Mutex<Option<Arc<RunLock>>>,
}

impl Claim for SqliteClaim {
    fn write(&self, batch: Batch) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (id, lock) = (self.id.clone(), self.lock.lock().clone().ok_or_else(|| claimed(&self.id))?);
            let work = move |connection: &mut Connection| {
                let _held = lock;
                if !batch.durable {
                    return write(connection, &id, &batch);
                }
                connection.pragma_update(None, "synchronous", "FULL")?;
                let written = write(connection, &id, &batch);
                connection.pragma_update(None, "synchronous", "NORMAL").and(written)
            };
            self.store.with(work).await
        })
    }

    fn delete(&self) -> BoxFuture<'_, Result<()>> {
        let id = self.id.clone();
        Box::pin(self.store.with(move |connection| {
            connection.pragma_update(None, "secure_delete", true)?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute("DELETE FROM entries WHERE run = ?", [&id])?;
            transaction.execute("DELETE FROM events WHERE run = ?", [&id])?;
            transaction.execute("DELETE FROM runs WHERE id = ?", [&id])?;
            transaction.commit()
        }))
    }

    fn release(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.lock.lock().take()) })
    }
}

fn write(connection: &mut Connection, id: &str, batch: &Batch) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run =
        |statement, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(statement)?.execute(values);
    let upsert = "INSERT INTO runs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET updated = ?2, summary = ?3";
    run(upsert, params![id, batch.updated, batch.summary])?;
    for (key, value) in &batch.entries {
        match value {
            Some(value) => run(
                "INSERT INTO entries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3",
                params![id, key, &value[..]],
            )?,
            None => run("DELETE FROM entries WHERE run = ? AND key = ?", params![id, key])?,
        };
    }
    for (number, event) in &batch.events {
        run("INSERT OR REPLACE INTO events VALUES (?, ?, ?)", params![id, number.cast_signed(), event])?;
    }
    transaction.commit()
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let remedy = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "the disk may be full: make room, then resume the run"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "it is damaged or no journal: name another file, or salvage it with `sqlite3 FILE .recover`"
        }
        Some(ErrorCode::DatabaseBusy) => "another program has kept it locked: end that, then resume the run",
        Some(ErrorCode::TooBig) => {
            "one variable or file is over 1 GB: keep it out of the run, or run without a journal"
        }
        _ => "check that it is a file that this user may write",
    };
    Error::new(ErrorKind::Journal, format!("cannot use the journal {} ({error}); {remedy}", path.display()))
}

fn unusable(path: &Path, error: &dyn std::error::Error) -> Error {
    let message =
        format!("cannot use the journal {} ({error}); name a place that this user may write", path.display());
    Error::new(ErrorKind::Journal, message)
}

fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::OpenOptions::new();
    options.write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
