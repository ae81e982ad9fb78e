//! The programs and accounts that executors use.

use std::fmt;
use std::path::PathBuf;

use smolith_core::Result;

/// What the executors are made of. `None` is the default.
#[derive(Debug, Clone, Default)]
pub(crate) struct Programs {
    pub python: Option<PathBuf>,
    pub image: Option<String>,
    pub engine: Option<Vec<String>>,
    pub deno: Option<PathBuf>,
    pub pyodide: Option<PathBuf>,
    pub template: Option<String>,
    pub api_key: Option<Secret>,
    pub landlock_abi: Option<i32>,
    pub bubblewrap: Option<PathBuf>,
}

impl Programs {
    pub fn find_python(&self) -> Result<PathBuf> {
        let named = self.python.clone().or_else(|| std::env::var_os("SMOLITH_PYTHON").map(PathBuf::from));
        let found = match named.as_ref().filter(|name| !name.as_os_str().is_empty()) {
            Some(name) => which::which(name),
            None => which::which("python3").or_else(|_| which::which("python")),
        };
        found.ok().and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            let what = named.map_or("Python".to_owned(), |name| format!("the Python {name:?}"));
            crate::failure(format!("cannot find {what}: install Python 3.10 or later, or set SMOLITH_PYTHON"))
        })
    }
}

#[derive(Clone)]
pub(crate) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
