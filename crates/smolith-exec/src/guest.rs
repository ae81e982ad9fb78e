//! The guest's Python source, embedded in the binary.

use std::fmt::Write;

use smolith_core::Json;

const LOADER: &str = include_str!("../guest/loader.py");

macro_rules! modules {
    ($($name:literal)*) => {
        &[
            ("_smolith_guest", include_str!("../guest/_smolith_guest/__init__.py")),
            $((
                concat!("_smolith_guest.", $name),
                include_str!(concat!("../guest/_smolith_guest/", $name, ".py")),
            )),*
        ]
    };
}

/// The modules that the host's Python uses too.
const SHARED: &[(&str, &str)] = modules!("arrays" "frames" "records" "scalars" "steps" "values");

/// Python source that makes `_smolith_guest.values` and `_smolith_guest.steps` importable.
#[doc(hidden)]
pub fn guest_installer() -> String {
    let mut source = format!("{LOADER}\ninstall({{");
    for (name, module) in SHARED {
        // A JSON string is also a Python string.
        let _ = write!(source, "{name:?}: {},", Json::from(*module));
    }
    source + "})\n"
}
