//! The kernels for any CPU, in shapes that the compiler vectorises.

use super::tile::{self, Block, COLUMNS, PLANES, ROWS, Tile};
use super::{HalfRow, STREAMS, Sums, WIDTH};

pub fn multiply(panels: [&[Tile]; STREAMS], blocks: &[Block], sums: &mut [Sums]) {
    for (column, blocks) in blocks.chunks_exact(sums.len()).enumerate() {
        for (stream, panel) in panels.iter().enumerate() {
            let (scales, rows) = (tile::scales(&panel[column]).map(widen), unpack(&panel[column]));
            for (block, sums) in blocks.iter().zip(&mut *sums) {
                let mut input = [0; COLUMNS];
                extend(block.levels.as_flattened(), &mut input);
                for row in 0..ROWS {
                    sums[stream][row] += dot(&rows[row], &input) as f32 * (scales[row] * block.scale);
                }
            }
        }
    }
}

/// The levels of a tile, row by row.
#[inline(never)]
fn unpack(tile: &Tile) -> [[i16; COLUMNS]; ROWS] {
    let mut bytes = [[[0; 4]; PLANES]; ROWS];
    for index in 0..PLANES {
        bytes.iter_mut().zip(tile::plane(tile, index)).for_each(|(row, levels)| row[index] = levels);
    }
    let mut rows = [[0; COLUMNS]; ROWS];
    extend(bytes.as_flattened().as_flattened(), rows.as_flattened_mut());
    rows
}

#[inline(always)]
fn extend(narrow: &[i8], wide: &mut [i16]) {
    wide.iter_mut().zip(narrow).for_each(|(wide, &narrow)| *wide = narrow.into());
}

/// Not inlined, because the compiler only recognises a dot product that stands alone.
#[inline(never)]
fn dot(a: &[i16; COLUMNS], b: &[i16; COLUMNS]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}

pub fn blend<const N: usize>(weights: [&[f32]; N], rows: &[HalfRow], sums: &mut [[f32; WIDTH]; N]) {
    let mut values = [0.0; WIDTH];
    for (index, row) in rows.iter().enumerate() {
        values.iter_mut().zip(row).for_each(|(value, &half)| *value = widen(half));
        for (sums, weights) in sums.iter_mut().zip(weights) {
            let weight = weights[index];
            sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += weight * value);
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
