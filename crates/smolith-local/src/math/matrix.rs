//! A quantized matrix, multiplied on all cores.

use std::array::from_fn;

use rayon::prelude::*;

use super::tile::{Block, COLUMNS, ROWS, Tile};
use super::{STREAMS, Sums, multiply};

/// The panels of each stream in one piece of work: enough to be worth handing to another core.
const PANELS_PER_TASK: usize = 2;

/// A view of packed panels.
pub struct Matrix<'a> {
    pub rows: usize,
    pub columns: usize,
    /// Holds [`Matrix::padded`] rows.
    pub tiles: &'a [Tile],
}

impl Matrix<'_> {
    /// The rows that are stored for a matrix of `rows`, so that every stream has as many panels.
    pub fn padded(rows: usize) -> usize {
        rows.next_multiple_of(STREAMS * ROWS)
    }

    /// Maps each token's `columns` numbers in `input` to `rows` numbers.
    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let (tokens, per_panel) = (input.len() / self.columns, self.columns / COLUMNS);
        let per_stream = self.tiles.len() / per_panel / STREAMS;
        let blocks = self.quantize(input, tokens);
        let mut sums = vec![Sums::default(); per_stream * tokens];
        let tasks = sums.par_chunks_mut(PANELS_PER_TASK * tokens).enumerate().with_max_len(1);
        tasks.for_each(|(task, sums)| {
            for (sums, index) in sums.chunks_exact_mut(tokens).zip(task * PANELS_PER_TASK..) {
                let panel = |stream| &self.tiles[(stream * per_stream + index) * per_panel..][..per_panel];
                multiply(from_fn(panel), &blocks, sums);
            }
        });
        self.by_token(&sums, tokens)
    }

    fn quantize(&self, input: &[f32], tokens: usize) -> Vec<Block> {
        let (values, per_token) = (input.as_chunks::<COLUMNS>().0, self.columns / COLUMNS);
        let block = |index: usize| Block::new(&values[index % tokens * per_token + index / tokens]);
        (0..values.len()).into_par_iter().with_min_len(1024).map(block).collect()
    }

    /// Reorders results from panel by panel to token by token.
    fn by_token(&self, sums: &[Sums], tokens: usize) -> Vec<f32> {
        let mut output = vec![0.0; tokens * self.rows];
        output.par_chunks_mut(self.rows).with_min_len(8).enumerate().for_each(|(token, output)| {
            for (stream, output) in output.chunks_mut(sums.len() / tokens * ROWS).enumerate() {
                for (part, sums) in output.chunks_mut(ROWS).zip(sums.chunks_exact(tokens)) {
                    part.copy_from_slice(&sums[token][stream][..part.len()]);
                }
            }
        });
        output
    }
}
