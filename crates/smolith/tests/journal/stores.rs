//! Empty journals of both kinds.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use smolith::Journal;
use tempfile::TempDir;

pub enum Place {
    File(TempDir),
    Database(&'static Server, String),
}

impl Place {
    pub fn file() -> Self {
        Self::File(tempfile::tempdir().unwrap())
    }

    pub fn database() -> Option<Self> {
        static SERVER: LazyLock<Option<Server>> = LazyLock::new(Server::start);
        let (server, name) = (SERVER.as_ref()?, format!("journal{}", fresh_number()));
        server.tell(&format!("sql postgres CREATE DATABASE {name}"));
        Some(Self::Database(server, name))
    }

    /// Each URL differs, so that its journal shares nothing with the others, as if in another process.
    pub fn location(&self) -> String {
        match self {
            Self::File(folder) => folder.path().join("runs.db").display().to_string(),
            Self::Database(server, name) => {
                server.url(&format!("{name}?application_name=test{}", fresh_number()))
            }
        }
    }

    pub fn open(&self) -> Journal {
        Journal::open(self.location()).unwrap()
    }

    /// Changes the tables behind the journal's back. `$` stands for the prefix of their names.
    pub fn tamper(&self, statement: &str) {
        match self {
            Self::File(_) => {
                let connection = rusqlite::Connection::open(self.location()).unwrap();
                connection.execute_batch(&statement.replace('$', "")).unwrap();
            }
            Self::Database(server, name) => {
                server.tell(&format!("sql {name} {}", statement.replace('$', "smolith_")));
            }
        }
    }
}

/// A PostgreSQL of our own. It goes when this is dropped, or the process ends.
pub struct Server {
    script: Mutex<Child>,
    pub port: u16,
    pub folder: PathBuf,
}

impl Server {
    pub fn start() -> Option<Self> {
        let port = free_port();
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/scratch-postgres"));
        let mut script =
            script.arg(port.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let Some(folder) = read_line(&mut script) else {
            assert_eq!(script.wait().unwrap().code(), Some(77), "PostgreSQL did not start");
            return crate::skip::skip("PostgreSQL is not installed");
        };
        Some(Self { script: script.into(), port, folder: folder.into() })
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgresql://smolith:open-sesame@127.0.0.1:{}/{database}", self.port)
    }

    pub fn tell(&self, command: &str) -> String {
        let mut script = self.script.lock();
        writeln!(script.stdin.as_mut().unwrap(), "{command}").unwrap();
        read_line(&mut script).expect(command)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script.get_mut().wait().unwrap();
    }
}

fn read_line(script: &mut Child) -> Option<String> {
    Some(BufReader::new(script.stdout.as_mut()?).lines().next()?.unwrap().trim().to_owned())
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn fresh_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Runs the ignored test `name` of this program in a process of its own, on the journal at `place`.
pub fn helper(name: &str, place: &Place) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([name, "--exact", "--ignored", "--nocapture"]).stdout(Stdio::null());
    command.env("JOURNAL", place.location());
    command
}

pub fn journal_of_helper() -> Journal {
    Journal::open(std::env::var("JOURNAL").expect("another test starts this one")).unwrap()
}
