//! Whatever a guest writes, the host reads it without a panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    smolith_exec::read_untrusted(data);
    // Also as the JSON of a frame with two buffers, since a fuzzer seldom gets the lengths right.
    let sizes = [(data.len() as u32).to_le_bytes(), 2u32.to_le_bytes()].concat();
    let (one, two) = (1u64.to_le_bytes(), 2u64.to_le_bytes());
    smolith_exec::read_untrusted(&[&sizes, &one[..], &two, data, b"abb"].concat());
});
