//! The quantized forms of weights and of the vectors they multiply.
//!
//! A matrix is cut into panels of 8 rows, and a panel into tiles of 32 columns. A tile stores a
//! half-precision scale for each row and then small integers in 8 planes. A plane holds 4 columns of all
//! 8 rows, so one vector instruction advances 8 dot products and nothing is ever summed across lanes.

use std::array::from_fn;

use half::f16;

use super::{fold_lanes, larger, nearest};

/// The rows of a panel.
pub const ROWS: usize = 8;
/// The columns of a tile.
pub const COLUMNS: usize = 32;
/// The bytes of a tile's scales.
const SCALES: usize = 2 * ROWS;
/// Six-bit weights are stored with this added, since the fastest product wants one side unsigned.
pub const SIX_BIT_BIAS: i8 = 32;

/// A byte for each of 4 columns, for each row.
pub type Plane = [u32; ROWS];

/// How finely weights are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bits {
    /// The last two planes are spread over the top bits of the first six.
    Six = 6,
    /// The same numbers as GGUF's Q8_0.
    Eight = 8,
}

impl Bits {
    /// The bytes of a tile.
    pub const fn tile_size(self) -> usize {
        SCALES + self as usize * size_of::<Plane>()
    }

    /// The bytes of a panel.
    pub const fn panel_size(self, columns: usize) -> usize {
        columns / COLUMNS * self.tile_size()
    }
}

/// The bits of a tile's scales.
#[inline(always)]
pub fn scales(tile: &[u8]) -> [u16; ROWS] {
    bytemuck::pod_read_unaligned(&tile[..SCALES])
}

/// One of the planes of a tile, as it is stored.
#[inline(always)]
pub fn stored_plane(tile: &[u8], index: usize) -> Plane {
    bytemuck::pod_read_unaligned(&tile[SCALES + index * size_of::<Plane>()..][..size_of::<Plane>()])
}

/// Quantizes 8 rows of `columns` weights into `panel`.
pub fn pack_panel(bits: Bits, rows: &[f32], columns: usize, panel: &mut [u8]) {
    for (index, tile) in panel.chunks_exact_mut(bits.tile_size()).enumerate() {
        let mut scales = [0; ROWS];
        let mut planes = [[0; ROWS]; 8];
        for row in 0..ROWS {
            let weights = &rows[row * columns..].as_chunks().0[index];
            let (scale, levels) = match bits {
                Bits::Six => to_six_bits(weights),
                Bits::Eight => to_eight_bits(weights),
            };
            scales[row] = f16::from_f32(scale).to_bits();
            let words: [u32; 8] = bytemuck::cast(levels);
            planes.iter_mut().zip(words).for_each(|(plane, word)| plane[row] = word);
        }
        if bits == Bits::Six {
            for index in 0..6 {
                let (spread, shift) = (planes[6 + index / 3], 2 + 2 * (index % 3));
                planes[index] = from_fn(|row| planes[index][row] | (spread[row] << shift) & 0xC0C0_C0C0);
            }
        }
        tile[..SCALES].copy_from_slice(bytemuck::bytes_of(&scales));
        tile[SCALES..].copy_from_slice(bytemuck::cast_slice(&planes[..bits as usize]));
    }
}

#[inline(always)]
fn inverse(x: f32) -> f32 {
    if x.is_normal() { 1.0 / x } else { 0.0 }
}

#[inline(always)]
fn to_eight_bits(values: &[f32; COLUMNS]) -> (f32, [i8; COLUMNS]) {
    let peak = fold_lanes(values, 0.0, |peak, value| larger(peak, value.abs())).into_iter().fold(0.0, larger);
    let scale = peak / 127.0;
    let factor = inverse(scale);
    (scale, from_fn(|column| nearest(values[column] * factor) as i8))
}

/// Tries a few scales and keeps the one that loses least.
#[inline(always)]
fn to_six_bits(values: &[f32; COLUMNS]) -> (f32, [i8; COLUMNS]) {
    let high = fold_lanes(values, 0.0, larger).into_iter().fold(0.0, larger);
    let low = fold_lanes(values, 0.0, |low, value| larger(low, -value)).into_iter().fold(0.0, larger);
    // The levels reach further below zero than above, so the largest weight is sent there.
    let unit = inverse(if high > low { -high } else { low });
    let level = |value: f32, reach: f32| (value * (unit * reach)).clamp(-32.0, 31.0);
    let (mut best_reach, mut best_scale, mut least_loss) = (0.0, 0.0, f32::INFINITY);
    for reach in [32.0, 32.4, 31.6, 31.2, 30.8, 30.3] {
        let levels: [f32; COLUMNS] = from_fn(|column| nearest(level(values[column], reach)) as f32);
        let scale = dot(values, &levels) * inverse(dot(&levels, &levels));
        let errors = from_fn(|column| values[column] - scale * levels[column]);
        let loss = dot(&errors, &errors);
        if loss < least_loss {
            (best_reach, best_scale, least_loss) = (reach, scale, loss);
        }
    }
    (best_scale, from_fn(|column| nearest(level(values[column], best_reach)) as i8 + SIX_BIT_BIAS))
}

#[inline(always)]
fn dot(a: &[f32; COLUMNS], b: &[f32; COLUMNS]) -> f32 {
    let products: [f32; COLUMNS] = from_fn(|column| a[column] * b[column]);
    let lanes = fold_lanes(&products, 0.0, |sum, product| sum + product);
    let halves: [f32; 4] = from_fn(|lane| lanes[lane] + lanes[lane + 4]);
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}

/// 32 numbers of a token's vector, in 8 bits.
#[derive(Clone, Copy, Default)]
pub struct Block {
    /// The 4 numbers that go with each plane.
    pub levels: [[i8; 4]; 8],
    /// What cancels [`SIX_BIT_BIAS`], for each half of the planes and each pair of a plane's columns.
    pub unbias: [[i16; 2]; 2],
    /// The worth of one level.
    pub scale: f32,
}

impl Block {
    /// Quantizes `values`.
    pub fn new(values: &[f32; COLUMNS]) -> Self {
        let (scale, levels) = to_eight_bits(values);
        let levels: [[i8; 4]; 8] = bytemuck::cast(levels);
        let unbias = from_fn(|half| {
            from_fn(|pair| {
                let columns = levels[4 * half..][..4].iter().flat_map(|plane| &plane[2 * pair..][..2]);
                columns.map(|&level| i16::from(level)).sum::<i16>().wrapping_mul(-i16::from(SIX_BIT_BIAS))
            })
        });
        Self { levels, unbias, scale }
    }
}
