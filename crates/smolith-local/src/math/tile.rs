//! The 8-bit forms of weights and of the vectors they multiply. The numbers are those of GGUF's Q8_0.
//!
//! A matrix is cut into panels of 8 rows, and a panel into tiles of 32 columns. A tile stores a
//! half-precision scale for each row and then its levels in 8 planes. A plane holds 4 columns of all
//! 8 rows, so one vector instruction advances 8 dot products and nothing is ever summed across lanes.

use std::array::from_fn;

use half::f16;

use super::{fold_lanes, larger, nearest};

/// The rows of a panel.
pub const ROWS: usize = 8;
/// The columns of a tile.
pub const COLUMNS: usize = 32;
/// The planes of a tile.
pub const PLANES: usize = 8;
/// The bytes of a tile's scales.
const SCALES: usize = 2 * ROWS;

pub type Tile = [u8; SCALES + ROWS * COLUMNS];

/// The levels of 4 columns, for each row.
pub type Plane = [[i8; 4]; ROWS];

/// 32 numbers in 8 bits.
#[derive(Clone, Copy)]
pub struct Block {
    /// The 4 levels that go with each plane.
    pub levels: [[i8; 4]; PLANES],
    /// The worth of one level.
    pub scale: f32,
}

impl Block {
    #[inline(always)]
    pub fn new(values: &[f32; COLUMNS]) -> Self {
        let peaks = fold_lanes(values, 0.0, |peak, value| larger(peak, value.abs()));
        let scale = peaks.into_iter().fold(0.0, larger) / 127.0;
        let factor = if scale.is_normal() { 1.0 / scale } else { 0.0 };
        let levels: [i8; COLUMNS] = from_fn(|column| nearest(values[column] * factor) as i8);
        Self { levels: bytemuck::cast(levels), scale }
    }
}

/// The bits of a tile's scales.
#[inline(always)]
pub fn scales(tile: &Tile) -> [u16; ROWS] {
    bytemuck::pod_read_unaligned(&tile[..SCALES])
}

#[inline(always)]
pub fn plane(tile: &Tile, index: usize) -> Plane {
    bytemuck::pod_read_unaligned(plane_bytes(tile, index))
}

#[inline(always)]
pub fn plane_bytes(tile: &Tile, index: usize) -> &[u8] {
    &tile[SCALES + index * size_of::<Plane>()..][..size_of::<Plane>()]
}

/// Quantizes 8 rows of weights into `panel`.
pub fn pack_panel(rows: &[f32], panel: &mut [Tile]) {
    let (values, per_row) = (rows.as_chunks().0, panel.len());
    for (index, tile) in panel.iter_mut().enumerate() {
        let blocks: [Block; ROWS] = from_fn(|row| Block::new(&values[row * per_row + index]));
        let scales = blocks.map(|block| f16::from_f32(block.scale).to_bits());
        let planes: [Plane; PLANES] = from_fn(|plane| from_fn(|row| blocks[row].levels[plane]));
        tile[..SCALES].copy_from_slice(bytemuck::bytes_of(&scales));
        tile[SCALES..].copy_from_slice(bytemuck::bytes_of(&planes));
    }
}
