//! Files that people write by hand: lists of MCP servers, and the command's settings, schemas and tasks.

use std::io::Read;
use std::path::Path;

use jsonc_parser::ParseOptions;

use crate::{Error, Json, Result};

const MAX_SETTINGS_MB: u64 = 4;

/// The text of a settings file.
pub fn read(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path)
        .map_err(|error| Error::config(format!("cannot read {}: {error}. Check the path", path.display())))?;
    read_from(file, &path.to_string_lossy(), MAX_SETTINGS_MB)
}

/// A settings file in JSON, which may have comments and trailing commas as an editor's own do.
pub fn read_json(path: &Path) -> Result<Json> {
    let text = read(path)?;
    if text.trim().is_empty() {
        return Err(Error::config(format!("{} is empty: check the path", path.display())));
    }
    // A missing comma would split or join arguments by guesswork.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(&text, &options)
        .map_err(|error| Error::config(format!("{} is not valid JSON: {error}", path.display())))
}

/// All of `source` as text, with `\n` for every line end. Errors call it `name`.
pub fn read_from(source: impl Read, name: &str, max_mb: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = source.take((max_mb << 20) + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::config(format!("cannot read {name}: {error}")))? as u64 > max_mb << 20 {
        return Err(Error::config(format!("{name} is over {max_mb} MB: check that it is the right one")));
    }
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if is_garbled {
        return Err(Error::config(format!("{name} is not UTF-8: save it in that encoding")));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn json_in(bytes: &[u8]) -> Result<Json, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_json(file.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn json_is_read_as_editors_save_it() {
        let saved =
            "\u{feff}// A note\r\n{\"url\": \"https://é.test\", /* and */ \"n\": [1, -2, 0.1, 1e3,],}\r\n";
        assert_eq!(json_in(saved.as_bytes()), Ok(json!({"url": "https://é.test", "n": [1, -2, 0.1, 1e3]})));
    }

    #[test]
    fn what_is_wrong_with_a_file_is_named() {
        let (large, deep) = (vec![b' '; 5 << 20], vec![b'['; 100_000]);
        for (bytes, cause) in [
            (&b"[\"caf\xe9\"]"[..], "not UTF-8"),
            (b"\r\n", "is empty"),
            (b"[\n\"a\" \"b\"]", "line 2"),
            (&large, "over 4 MB"),
            (&deep, "depth"),
        ] {
            assert!(json_in(bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
