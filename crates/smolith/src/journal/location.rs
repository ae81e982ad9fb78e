//! Which store a journal's location names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::store::Store;
use crate::{Error, Result};

/// Where the command and Python's servers record runs, unless they are told otherwise.
#[doc(hidden)]
pub fn default_location() -> Result<PathBuf> {
    let missing = || Error::config("there is no home folder: pass --journal FILE or --no-journal");
    Ok(dirs::data_dir().ok_or_else(missing)?.join("smolith").join("runs.db"))
}

pub(super) fn open(location: &Path) -> Result<Arc<dyn Store>> {
    let text = location.to_string_lossy();
    let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    // Such text may hold a password, so it must become neither a file's name nor part of an error.
    match scheme.as_deref() {
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => Ok(Arc::new(super::postgres::Postgres::open(text.trim())?)),
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => Err(needs("PostgreSQL", "postgres")),
        _ if scheme.is_some() || text.contains("password=") || matches!(text.trim(), "" | ":memory:") => {
            Err(Error::config("a journal is the path of a file, or a URL that starts with postgresql://"))
        }
        #[cfg(feature = "journal")]
        _ => Ok(Arc::new(super::sqlite::Sqlite::open(location)?)),
        #[cfg(not(feature = "journal"))]
        _ => Err(needs("a file", "journal")),
    }
}

#[cfg(not(feature = "postgres"))]
fn needs(store: &str, feature: &str) -> Error {
    Error::config(format!("cannot keep a journal in {store}: build smolith with the feature `{feature}`"))
}
