//! The attention cache: keys and values of tokens already read, in pages that conversations share.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::Shape;
use crate::math::{HalfRow, WIDTH};

/// The tokens in a page.
pub const PAGE: usize = WIDTH;
/// The bytes kept for conversations other than the latest.
const SPARE_BYTES: usize = 1 << 30;
/// The conversations kept.
const SEQUENCES: usize = 64;

/// For each layer and head, `head_width` rows of keys and as many of values.
type Page = Arc<Vec<HalfRow>>;

/// Tokens that the network has read.
#[derive(Default)]
pub struct Sequence {
    tokens: Vec<u32>,
    pages: Vec<Page>,
}

impl Sequence {
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Records that every layer has stored `tokens`.
    pub(super) fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    /// One head's keys and values on one page. A row of keys holds one dimension of all the page's tokens.
    /// A row of values holds 32 dimensions of one token; the rows for the next 32 follow those.
    pub(super) fn head(
        &self,
        shape: &Shape,
        page: usize,
        layer: usize,
        head: usize,
    ) -> (&[HalfRow], &[HalfRow]) {
        let size = 2 * shape.head_width;
        self.pages[page][(layer * shape.key_heads + head) * size..][..size].split_at(shape.head_width)
    }

    /// Stores one token's keys and then values, for all heads of a layer.
    pub(super) fn store(&mut self, shape: &Shape, layer: usize, position: usize, keys_values: &[f32]) {
        let layer_size = 2 * shape.key_width();
        if position / PAGE == self.pages.len() {
            self.pages.push(Arc::new(vec![[0; WIDTH]; shape.layers * layer_size]));
        }
        let limit = f16::MAX.to_f32();
        let finite: Vec<f32> = keys_values.iter().map(|number| number.clamp(-limit, limit)).collect();
        let mut halves = vec![0u16; layer_size];
        halves.reinterpret_cast_mut::<f16>().convert_from_f32_slice(&finite);

        let rows = &mut Arc::make_mut(&mut self.pages[position / PAGE])[layer * layer_size..][..layer_size];
        let (slot, width) = (position % PAGE, shape.head_width);
        for (head, rows) in rows.chunks_exact_mut(2 * width).enumerate() {
            let (key_rows, value_rows) = rows.split_at_mut(width);
            key_rows.iter_mut().zip(&halves[head * width..]).for_each(|(row, &key)| row[slot] = key);
            let values = halves[shape.key_width() + head * width..].as_chunks().0;
            value_rows.chunks_exact_mut(PAGE).zip(values).for_each(|(rows, &values)| rows[slot] = values);
        }
    }

    fn shared_with(&self, tokens: &[u32]) -> usize {
        self.tokens.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

/// Recent sequences, the latest first.
#[derive(Default)]
pub struct Memory(VecDeque<Sequence>);

impl Memory {
    /// The longest start of `tokens` that was read before.
    pub fn recall(&self, tokens: &[u32]) -> Sequence {
        let Some(best) = self.0.iter().max_by_key(|known| known.shared_with(tokens)) else {
            return Sequence::default();
        };
        let length = best.shared_with(tokens);
        Sequence { tokens: tokens[..length].to_vec(), pages: best.pages[..length.div_ceil(PAGE)].to_vec() }
    }

    /// Keeps `sequence`, and forgets what it contains and the oldest of what no longer fits.
    pub fn keep(&mut self, sequence: Sequence) {
        let mut counted: HashSet<_> = sequence.pages.iter().map(Arc::as_ptr).collect();
        let mut bytes = 0;
        self.0.retain(|old| !sequence.tokens.starts_with(&old.tokens));
        self.0.retain(|old| {
            let own = old.pages.iter().filter(|page| counted.insert(Arc::as_ptr(page)));
            bytes += own.map(|page| size_of_val(page.as_slice())).sum::<usize>();
            bytes <= SPARE_BYTES
        });
        self.0.push_front(sequence);
        self.0.truncate(SEQUENCES);
    }
}
