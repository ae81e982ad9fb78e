//! The kernels for x86 CPUs with AVX2. `portable` says the same more plainly.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::tile::{self, Block, PLANES, Tile};
use super::{HalfRow, STREAMS, Sums, WIDTH};

/// How many bytes ahead weights are asked for, since the CPU's own prefetching stops at every page.
const PREFETCH_DISTANCE: usize = 768;

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

#[target_feature(enable = "avx2,fma,f16c")]
pub fn multiply(panels: [&[Tile]; STREAMS], blocks: &[Block], sums: &mut [Sums]) {
    for (column, blocks) in blocks.chunks_exact(sums.len()).enumerate() {
        let tiles: [&Tile; STREAMS] = std::array::from_fn(|stream| &panels[stream][column]);
        for tile in tiles {
            for line in 0..size_of::<Tile>().div_ceil(64) {
                _mm_prefetch::<_MM_HINT_T0>(tile.as_ptr().wrapping_add(PREFETCH_DISTANCE + 64 * line).cast());
            }
        }
        for (block, sums) in blocks.iter().zip(&mut *sums) {
            multiply_tiles(tiles, block, sums);
        }
    }
}

/// Not inlined, or the compiler would copy all the tiles to the stack, in the hope of registers.
#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
fn multiply_tiles(tiles: [&Tile; STREAMS], block: &Block, sums: &mut Sums) {
    let mut dots = [_mm256_setzero_si256(); STREAMS];
    for index in 0..PLANES {
        // The product wants one side unsigned, so the block hands its signs to the weights.
        let levels = _mm256_set1_epi32(cast(block.levels[index]));
        let sizes = _mm256_abs_epi8(levels);
        for (dot, tile) in dots.iter_mut().zip(tiles) {
            // Read straight into a vector: by way of an array, a release build moves the bytes one by one.
            let weights: __m256i = pod_read_unaligned(tile::plane_bytes(tile, index));
            let pairs = _mm256_maddubs_epi16(sizes, _mm256_sign_epi8(weights, levels));
            *dot = _mm256_add_epi32(*dot, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
        }
    }
    for ((sum, dot), tile) in sums.iter_mut().zip(dots).zip(tiles) {
        let scales = _mm256_mul_ps(_mm256_cvtph_ps(cast(tile::scales(tile))), _mm256_set1_ps(block.scale));
        *sum = cast(_mm256_fmadd_ps(_mm256_cvtepi32_ps(dot), scales, cast(*sum)));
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
