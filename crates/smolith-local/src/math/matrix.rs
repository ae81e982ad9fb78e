//! A quantized matrix, multiplied on all cores.

use rayon::prelude::*;

use super::multiply_panel;
use super::tile::{Bits, Block, COLUMNS, ROWS};

/// The panels in one piece of work: enough to be worth handing to another core.
const PANELS_PER_TASK: usize = 8;

/// A view of packed panels.
pub struct Matrix<'a> {
    pub bits: Bits,
    pub rows: usize,
    pub columns: usize,
    pub panels: &'a [u8],
}

impl Matrix<'_> {
    /// Maps each token's `columns` numbers in `input` to `rows` numbers.
    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let tokens = input.len() / self.columns;
        let blocks = self.quantize(input, tokens);
        let panel_size = self.bits.panel_size(self.columns);
        let mut sums = vec![[0.0; ROWS]; self.rows.div_ceil(ROWS) * tokens];
        let tasks = sums.par_chunks_mut(PANELS_PER_TASK * tokens).with_max_len(1);
        tasks.zip(self.panels.par_chunks(PANELS_PER_TASK * panel_size)).for_each(|(sums, panels)| {
            for (sums, panel) in sums.chunks_exact_mut(tokens).zip(panels.chunks_exact(panel_size)) {
                multiply_panel(self.bits, panel, &blocks, sums);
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
    fn by_token(&self, sums: &[[f32; ROWS]], tokens: usize) -> Vec<f32> {
        let mut output = vec![0.0; tokens * self.rows];
        output.par_chunks_mut(self.rows).with_min_len(8).enumerate().for_each(|(token, output)| {
            let (whole, rest) = output.as_chunks_mut::<ROWS>();
            whole.iter_mut().enumerate().for_each(|(panel, part)| *part = sums[panel * tokens + token]);
            rest.copy_from_slice(&sums[sums.len() - tokens + token][..rest.len()]);
        });
        output
    }
}
