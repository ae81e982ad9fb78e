//! Pyodide under Deno, which may read Pyodide's folder and nothing else. `guest/pyodide.js` starts it.

use std::path::{Path, PathBuf};

use serde_json::json;
use smolith_core::{Error, Result};
use tokio::process::Command;

use super::prepare;
use super::process::Launch;
use crate::failure;
use crate::guest::{Program, cache_folder};
use crate::policy::{MB, Policy};
use crate::programs::Programs;

const SCRIPT: &str = include_str!("../../guest/pyodide.js");
const PYODIDE: &str = "pyodide@314.0.8";
const PAGE_BYTES: u64 = 64 << 10;

pub(super) async fn launch(
    programs: &Programs,
    policy: &Policy,
    packages: &[&str],
    program: &Program,
) -> Result<Launch> {
    let deno = which::which(programs.deno.as_deref().unwrap_or("deno".as_ref()))
        .map_err(|_| failure("the wasm executor needs Deno 2: install it, or use another executor"))?;
    let folder = pyodide(&deno, programs).await?;
    // A comma separates the paths of a permission, unless it is doubled.
    let allowed = folder.to_string_lossy().replace(',', ",,");
    let script: String = SCRIPT.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let script = format!("data:text/javascript,{script}");
    let run = || {
        let mut run = Command::new(&deno);
        run.args(["run", "--quiet", "--no-prompt", "--no-config", "--no-lock", "--no-remote", "--no-npm"]);
        run.arg(format!("--allow-read={allowed}")).envs([("NO_COLOR", "1"), ("DENO_NO_UPDATE_CHECK", "1")]);
        run
    };

    if !packages.is_empty() {
        // No code of the model's runs in this Deno, so it may download.
        let settings = json!({"folder": folder, "packages": packages, "download": true});
        let mut download = run();
        download.args(["--allow-net", &format!("--allow-write={allowed}"), &script, &settings.to_string()]);
        prepare(&mut download, "").await.map_err(|why| {
            failure(format!("cannot download Pyodide's packages: {why}. Name a Pyodide folder that has them"))
        })?;
    }
    let settings = json!({
        "folder": folder,
        "packages": packages,
        "programSize": program.0.len(),
        // The workspace is in memory too.
        "memory": (policy.memory_mb + 2 * policy.disk_mb + 1024) * MB,
    });
    let pages = (policy.memory_mb * MB / PAGE_BYTES).min(1 << 16);
    let mut guest = run();
    guest.args([format!("--v8-flags=--wasm-max-mem-pages={pages}"), script, settings.to_string()]);
    Ok(Launch::detached(guest))
}

async fn pyodide(deno: &Path, programs: &Programs) -> Result<PathBuf> {
    let named = programs.pyodide.clone().or_else(|| std::env::var_os("SMOLITH_PYODIDE").map(PathBuf::from));
    let folder = match named {
        Some(folder) => folder,
        None => download(deno).await.map_err(|why| {
            failure(format!("cannot download Pyodide: {why}. Set SMOLITH_PYODIDE to a folder that holds it"))
        })?,
    };
    let found = folder.canonicalize().ok().filter(|folder| folder.join("pyodide.mjs").is_file());
    found.ok_or_else(|| Error::config(format!("{folder:?} is not a Pyodide folder: it lacks pyodide.mjs")))
}

async fn download(deno: &Path) -> Result<PathBuf, String> {
    let home = cache_folder().ok_or("there is no cache folder")?.join(PYODIDE);
    let folder = home.join("node_modules").join("pyodide");
    if !folder.join("pyodide.mjs").is_file() {
        std::fs::create_dir_all(&home).map_err(|error| error.to_string())?;
        let mut install = Command::new(deno);
        install.args([
            "cache",
            "--no-config",
            "--no-lock",
            "--node-modules-dir=auto",
            &format!("npm:{PYODIDE}"),
        ]);
        prepare(install.current_dir(&home).env("NO_COLOR", "1"), "").await?;
    }
    Ok(folder)
}
