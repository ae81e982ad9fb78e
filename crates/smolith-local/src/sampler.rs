//! Picks the next token from the network's scores.

use crate::math;
use crate::model::Options;

/// Tokens with a smaller share are never drawn, which spares sorting the whole vocabulary.
const NEGLIGIBLE: f32 = 1e-9;

pub struct Sampler {
    temperature: f32,
    top_p: f32,
    random: fastrand::Rng,
}

impl Sampler {
    pub fn new(options: &Options) -> Self {
        // fastrand's own seed would repeat in every forked child.
        let fresh = || ring::rand::generate(&ring::rand::SystemRandom::new()).map(|bytes| bytes.expose());
        let seed = options.seed.unwrap_or_else(|| fresh().map_or(0, u64::from_le_bytes));
        Self {
            temperature: options.temperature,
            top_p: options.top_p,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn choose(&mut self, scores: &[f32]) -> u32 {
        let best =
            (1..scores.len()).fold(0, |best, token| if scores[token] > scores[best] { token } else { best });
        if self.temperature == 0.0 {
            return best as u32;
        }
        let mut shares: Vec<f32> =
            scores.iter().map(|score| (score - scores[best]) / self.temperature).collect();
        math::softmax(&mut shares);
        let mut likely: Vec<(u32, f32)> =
            (0..).zip(shares).filter(|&(_, share)| share > NEGLIGIBLE).collect();
        likely.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (mut total, mut limits) = (0.0, Vec::new());
        for (token, share) in likely {
            total += share;
            limits.push((token, total));
            if total >= self.top_p {
                break;
            }
        }
        let draw = self.random.f32() * total;
        limits.into_iter().find(|&(_, limit)| draw < limit).map_or(best as u32, |(token, _)| token)
    }
}
