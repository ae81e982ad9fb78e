//! The kernels for any CPU, in shapes that the compiler vectorises.

use std::array::from_fn;

use bytemuck::cast;

use super::tile::{self, Bits, Block, COLUMNS, Plane, ROWS, SIX_BIT_BIAS};
use super::{HalfRow, WIDTH};

pub fn multiply_panel(bits: Bits, panel: &[u8], blocks: &[Block], sums: &mut [[f32; ROWS]]) {
    for (tile, blocks) in panel.chunks_exact(bits.tile_size()).zip(blocks.chunks_exact(sums.len())) {
        let scales = tile::scales(tile).map(widen);
        let rows = unpack(bits, tile);
        for (block, sum) in blocks.iter().zip(&mut *sums) {
            let levels = cast::<_, [i8; COLUMNS]>(block.levels).map(i16::from);
            for row in 0..ROWS {
                sum[row] += dot(&rows[row], &levels) as f32 * (scales[row] * block.scale);
            }
        }
    }
}

#[inline(always)]
fn dot(a: &[i16; COLUMNS], b: &[i16; COLUMNS]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}

/// The signed levels of a tile, row by row.
#[inline(always)]
fn unpack(bits: Bits, tile: &[u8]) -> [[i16; COLUMNS]; ROWS] {
    let stored = |index| tile::stored_plane(tile, index);
    let spread = |first: usize| -> Plane {
        let (high, middle, low) = (stored(first), stored(first + 1), stored(first + 2));
        from_fn(|row| {
            (high[row] >> 2) & 0x3030_3030 | (middle[row] >> 4) & 0x0C0C_0C0C | (low[row] >> 6) & 0x0303_0303
        })
    };
    let (planes, mask, bias): ([Plane; 8], i8, i8) = match bits {
        Bits::Eight => (from_fn(stored), !0, 0),
        Bits::Six => {
            let planes =
                [stored(0), stored(1), stored(2), stored(3), stored(4), stored(5), spread(0), spread(3)];
            (planes, 0x3F, SIX_BIT_BIAS)
        }
    };
    let mut rows = [[0; COLUMNS]; ROWS];
    for (row, levels) in rows.iter_mut().enumerate() {
        let bytes: [i8; COLUMNS] = cast::<[u32; 8], _>(from_fn(|index| planes[index][row]));
        *levels = from_fn(|column| i16::from((bytes[column] & mask).wrapping_sub(bias)));
    }
    rows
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
