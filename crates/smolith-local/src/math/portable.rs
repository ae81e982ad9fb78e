//! The kernels for any CPU, in shapes that the compiler vectorises.

use std::array::from_fn;

use bytemuck::cast;

use super::tile::{self, Block, COLUMNS, PLANES, ROWS, Tile};
use super::{HalfRow, STREAMS, Sums, WIDTH};

pub fn multiply(panels: [&[Tile]; STREAMS], blocks: &[Block], sums: &mut [Sums]) {
    for (column, blocks) in blocks.chunks_exact(sums.len()).enumerate() {
        for (stream, panel) in panels.iter().enumerate() {
            let scales = tile::scales(&panel[column]).map(widen);
            let rows: [_; ROWS] =
                from_fn(|row| levels(from_fn(|index| tile::plane(&panel[column], index)[row])));
            for (block, sums) in blocks.iter().zip(&mut *sums) {
                let input = levels(block.levels);
                for row in 0..ROWS {
                    sums[stream][row] += dot(&rows[row], &input) as f32 * (scales[row] * block.scale);
                }
            }
        }
    }
}

#[inline(always)]
fn levels(bytes: [[i8; 4]; PLANES]) -> [i16; COLUMNS] {
    let bytes: [i8; COLUMNS] = cast(bytes);
    from_fn(|column| i16::from(bytes[column]))
}

#[inline(always)]
fn dot(a: &[i16; COLUMNS], b: &[i16; COLUMNS]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}

pub fn blend<const N: usize>(weights: [&[f32]; N], rows: &[HalfRow], sums: &mut [[f32; WIDTH]; N]) {
    for (index, row) in rows.iter().enumerate() {
        let values: [f32; WIDTH] = from_fn(|lane| widen(row[lane]));
        for (sum, weights) in sums.iter_mut().zip(weights) {
            *sum = from_fn(|lane| sum[lane] + weights[index] * values[lane]);
        }
    }
}

/// The value of a finite half-precision number. Unlike `f16::to_f32`, this has no branch.
#[inline(always)]
fn widen(half: u16) -> f32 {
    const REBIAS: f32 = (1u128 << 112) as f32;
    let half = u32::from(half);
    f32::from_bits((half & 0x8000) << 16 | (half & 0x7FFF) << 13) * REBIAS
}
