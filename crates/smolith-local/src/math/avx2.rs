//! The kernels for x86 CPUs with AVX2. `portable` says the same more plainly.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::tile::{self, Bits, Block, ROWS};
use super::{HalfRow, WIDTH};

/// Writing a token is bound by memory, and the CPU's own prefetching stops at every page.
const PREFETCH_DISTANCE: usize = 2048;

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

#[target_feature(enable = "avx2,fma,f16c")]
pub fn multiply_panel(bits: Bits, panel: &[u8], blocks: &[Block], sums: &mut [[f32; ROWS]]) {
    match bits {
        Bits::Six => multiply_six(panel, blocks, sums),
        Bits::Eight => multiply_eight(panel, blocks, sums),
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn multiply_six(panel: &[u8], blocks: &[Block], sums: &mut [[f32; ROWS]]) {
    let tiles = panel.as_chunks::<{ Bits::Six.tile_size() }>().0;
    for (tile, blocks) in tiles.iter().zip(blocks.chunks_exact(sums.len())) {
        prefetch_after(tile);
        let (scales, planes) = (_mm256_cvtph_ps(cast(tile::scales(tile))), unpack_six(tile));
        for (block, sum) in blocks.iter().zip(&mut *sums) {
            let mut dots = _mm256_setzero_si256();
            for half in 0..2 {
                // These 16-bit sums may wrap on the way, but eight unbiased products always fit.
                let mut pairs = _mm256_set1_epi32(cast(block.unbias[half]));
                for index in 4 * half..4 * half + 4 {
                    let levels = _mm256_set1_epi32(cast(block.levels[index]));
                    pairs = _mm256_add_epi16(pairs, _mm256_maddubs_epi16(planes[index], levels));
                }
                dots = _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
            }
            accumulate(sum, dots, scales, block);
        }
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn multiply_eight(panel: &[u8], blocks: &[Block], sums: &mut [[f32; ROWS]]) {
    let tiles = panel.as_chunks::<{ Bits::Eight.tile_size() }>().0;
    for (tile, blocks) in tiles.iter().zip(blocks.chunks_exact(sums.len())) {
        prefetch_after(tile);
        let scales = _mm256_cvtph_ps(cast(tile::scales(tile)));
        for (block, sum) in blocks.iter().zip(&mut *sums) {
            let mut dots = _mm256_setzero_si256();
            for index in 0..8 {
                // The product wants one side unsigned, so the weights hand their signs to the other.
                let plane = cast(tile::stored_plane(tile, index));
                let levels = _mm256_sign_epi8(_mm256_set1_epi32(cast(block.levels[index])), plane);
                let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(plane), levels);
                dots = _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
            }
            accumulate(sum, dots, scales, block);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn unpack_six(tile: &[u8]) -> [__m256i; 8] {
    let keep = |plane, mask| _mm256_and_si256(plane, _mm256_set1_epi8(mask));
    let mut planes = [_mm256_setzero_si256(); 8];
    for half in 0..2 {
        let stored = |index: usize| cast(tile::stored_plane(tile, 3 * half + index));
        for index in 0..3 {
            planes[3 * half + index] = keep(stored(index), 0x3F);
        }
        let high = keep(_mm256_srli_epi32::<2>(stored(0)), 0x30);
        let middle = keep(_mm256_srli_epi32::<4>(stored(1)), 0x0C);
        let low = keep(_mm256_srli_epi32::<6>(stored(2)), 0x03);
        planes[6 + half] = _mm256_or_si256(high, _mm256_or_si256(middle, low));
    }
    planes
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn accumulate(sum: &mut [f32; ROWS], dots: __m256i, scales: __m256, block: &Block) {
    let scales = _mm256_mul_ps(scales, _mm256_set1_ps(block.scale));
    *sum = cast(_mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, cast(*sum)));
}

#[inline]
#[target_feature(enable = "avx2")]
fn prefetch_after<const SIZE: usize>(tile: &[u8; SIZE]) {
    for line in 0..SIZE.div_ceil(64) {
        _mm_prefetch::<_MM_HINT_T0>(tile.as_ptr().wrapping_add(PREFETCH_DISTANCE + 64 * line).cast());
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
pub fn blend<const N: usize>(weights: [&[f32]; N], rows: &[HalfRow], sums: &mut [[f32; WIDTH]; N]) {
    let mut totals = [[_mm256_setzero_ps(); 4]; N];
    for n in 0..N {
        totals[n] = cast(sums[n]);
    }
    for (index, row) in rows.iter().enumerate() {
        for (quarter, halves) in cast::<_, [__m128i; 4]>(*row).into_iter().enumerate() {
            let values = _mm256_cvtph_ps(halves);
            for (total, weights) in totals.iter_mut().zip(&weights) {
                total[quarter] = _mm256_fmadd_ps(_mm256_set1_ps(weights[index]), values, total[quarter]);
            }
        }
    }
    for n in 0..N {
        sums[n] = cast(totals[n]);
    }
}
