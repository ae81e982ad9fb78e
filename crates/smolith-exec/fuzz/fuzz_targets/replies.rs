//! Whatever a model writes, the parsers read it without a panic.
#![no_main]

use smolith_core::reply::{find_calls, find_code};

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let _ = find_calls(reply);
    let _ = find_code(reply, ("<code>", "</code>"));
    let _ = find_code(reply, ("```python", "```"));
});
