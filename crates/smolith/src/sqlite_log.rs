//! A SQLite database that is in use keeps its latest commits in a log beside it, without which a copy lacks rows.
//!
//! SQLite itself cannot do this job: a second copy of it in a process that has the database open breaks the first one's locks.

/// The log's header, which changes whenever the log starts again.
pub(crate) const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// Whether `database` is a SQLite file in WAL mode.
pub(crate) fn has_log(database: &[u8]) -> bool {
    database.starts_with(b"SQLite format 3\0") && database.get(18) == Some(&2)
}

/// Writes the committed pages of `log` into `database`, as a checkpoint does.
pub(crate) fn apply(log: &[u8], database: &mut Vec<u8>) {
    let Some((header, frames)) = log.split_at_checked(HEADER_BYTES) else { return };
    let (is_big_endian, page_bytes) = (number(header, 0) & 1 == 1, number(header, 8) as usize);
    let mut sum = checksum([0, 0], &header[..24], is_big_endian);
    if sum != [number(header, 24), number(header, 28)] || !(512..=65536).contains(&page_bytes) {
        return;
    }
    let most_pages = (database.len() + log.len()) / page_bytes;
    let mut pending = Vec::new();
    for frame in frames.chunks_exact(FRAME_HEADER_BYTES + page_bytes) {
        let page = &frame[FRAME_HEADER_BYTES..];
        sum = checksum(checksum(sum, &frame[..8], is_big_endian), page, is_big_endian);
        // What follows was half written, or is left from before the log started again.
        if frame[8..16] != header[16..24] || sum != [number(frame, 16), number(frame, 20)] {
            return;
        }
        pending.push((number(frame, 0) as usize, page));
        // Only the last frame of a commit has the database's length. Free pages may never have been written.
        let pages = number(frame, 4) as usize;
        if pages > 0 {
            database.resize(pages.min(2 * most_pages) * page_bytes, 0);
            for (place, page) in pending.drain(..) {
                if let Some(old) = database.chunks_exact_mut(page_bytes).nth(place.wrapping_sub(1)) {
                    old.copy_from_slice(page);
                }
            }
        }
    }
}

fn number(bytes: &[u8], at: usize) -> u32 {
    bytes[at..at + 4].iter().fold(0, |number, byte| number << 8 | u32::from(*byte))
}

fn checksum(start: [u32; 2], bytes: &[u8], is_big_endian: bool) -> [u32; 2] {
    bytes.chunks_exact(8).fold(start, |[first, second], pair| {
        let word = |at| if is_big_endian { number(pair, at) } else { number(pair, at).swap_bytes() };
        let first = first.wrapping_add(word(0)).wrapping_add(second);
        [first, second.wrapping_add(word(4)).wrapping_add(first)]
    })
}
