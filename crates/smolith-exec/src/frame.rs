//! Frames on the stream between host and guest.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 4 | The length of the JSON. All numbers are little-endian |
//! | 4 | How many buffers follow it |
//! | 8 each | The length of each buffer |
//! | | The JSON, then the buffers |
//!
//! A header from the host that announces no JSON is a [`Control`], with a number in place of the count of buffers.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};

const HEADER: usize = 8;
const MAX_JSON: usize = 64 << 20;
const MAX_BUFFERS: usize = 1 << 20;
const READ_SIZE: usize = 8 << 10;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Frame {
    pub json: Bytes,
    pub buffers: Vec<Bytes>,
}

/// What reaches a guest even while it does not read: as a signal, or through the relay beside it.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    /// Stops the command.
    Interrupt,
    /// Stops only the model's code, where that runs while the guest loads or saves state.
    Hurry,
    /// A command begins, and may compute for this long.
    Begin(Duration),
}

impl Control {
    pub fn header(self) -> Bytes {
        let number = match self {
            Self::Interrupt => 0,
            Self::Hurry => 1,
            Self::Begin(allowance) => u32::try_from(allowance.as_millis()).unwrap_or(u32::MAX).max(2),
        };
        [0, number].map(u32::to_le_bytes).concat().into()
    }
}

/// The start of a frame: everything but its buffers.
pub(crate) fn head(json: &[u8], buffers: &[Bytes]) -> Bytes {
    let mut head = BytesMut::with_capacity(HEADER + 8 * buffers.len() + json.len());
    head.put_u32_le(json.len() as u32);
    head.put_u32_le(buffers.len() as u32);
    buffers.iter().for_each(|buffer| head.put_u64_le(buffer.len() as u64));
    head.put_slice(json);
    head.freeze()
}

/// Cuts untrusted bytes into frames.
pub(crate) struct Decoder {
    /// Where the bytes go. [`next`](Self::next) makes room in it.
    pub unread: BytesMut,
    limit: u64,
    /// No frame is complete before this many bytes are unread.
    wanted: usize,
}

impl Decoder {
    /// Refuses frames whose JSON and buffers together pass `limit`.
    pub fn new(limit: u64) -> Self {
        Self { unread: BytesMut::new(), limit, wanted: HEADER }
    }

    /// The next frame, if all of it has come. An error is final.
    pub fn next(&mut self) -> Result<Option<Frame>, &'static str> {
        if self.unread.len() >= self.wanted {
            self.wanted = self.measure()?;
        }
        let Some(_) = self.unread.len().checked_sub(self.wanted) else {
            // Reserved memory costs nothing until the guest really sends the bytes.
            let missing = self.wanted - self.unread.len();
            if self.unread.capacity() < self.wanted {
                self.unread.reserve(missing.max(READ_SIZE));
            }
            return Ok(None);
        };
        let mut frame = self.unread.split_to(std::mem::replace(&mut self.wanted, HEADER)).freeze();
        if frame.len() > READ_SIZE {
            // Otherwise the next frames would keep this one's memory alive.
            self.unread = BytesMut::from(&self.unread[..]);
        }
        let (json, count) = (frame.get_u32_le() as usize, frame.get_u32_le() as usize);
        let mut sizes = frame.split_to(8 * count);
        let json = frame.split_to(json);
        let buffers = (0..count).map(|_| frame.split_to(sizes.get_u64_le() as usize)).collect();
        Ok(Some(Frame { json, buffers }))
    }

    /// The length of the next frame, as far as the bytes so far tell.
    fn measure(&self) -> Result<usize, &'static str> {
        const TOO_LARGE: &str = "a message over the size limit";
        let mut rest = &self.unread[..];
        let (json, count) = (rest.get_u32_le() as usize, rest.get_u32_le() as usize);
        if json > MAX_JSON || count > MAX_BUFFERS {
            return Err(TOO_LARGE);
        }
        let header = HEADER + 8 * count;
        if self.unread.len() < header {
            return Ok(header);
        }
        let size = (0..count).fold(json as u64, |size, _| size.saturating_add(rest.get_u64_le()));
        let size = usize::try_from(size).ok().filter(|_| size <= self.limit);
        size.and_then(|size| size.checked_add(header)).ok_or(TOO_LARGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_out_whole_however_the_stream_is_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut some_bytes = |most| Bytes::from(vec![rng.u8(..); rng.usize(..most)]);
            let frames: Vec<Frame> = (0..4)
                .map(|count| Frame {
                    json: some_bytes(50),
                    buffers: (0..count).map(|_| some_bytes(9000)).collect(),
                })
                .collect();
            let pieces =
                frames.iter().map(|f| [head(&f.json, &f.buffers).to_vec(), f.buffers.concat()].concat());
            let stream = pieces.collect::<Vec<_>>().concat();

            let (mut decoder, mut decoded) = (Decoder::new(1 << 20), Vec::new());
            for piece in stream.chunks(rng.usize(1..5000)) {
                decoder.unread.put_slice(piece);
                decoded.extend(std::iter::from_fn(|| decoder.next().unwrap()));
            }
            assert_eq!(decoded, frames);
        }
    }

    #[test]
    fn a_huge_frame_is_refused_from_its_header() {
        let sizes = [u64::MAX.to_le_bytes(), 2u64.to_le_bytes()].concat();
        for header in [vec![0xff; 8], [&[0, 0, 0, 0, 2, 0, 0, 0][..], &sizes].concat()] {
            let mut decoder = Decoder::new(1 << 20);
            decoder.unread.put_slice(&header);
            assert!(decoder.next().is_err());
        }
    }
}
