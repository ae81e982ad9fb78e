//! How each token looks at those before it.

use std::array::from_fn;

use rayon::prelude::*;

use super::Shape;
use super::memory::{PAGE, Sequence};
use crate::math::{self, WIDTH};

/// The queries answered in one sweep of the cache: as many as the vector registers hold.
const TOGETHER: usize = 3;

/// The sines and cosines that mark one position (RoPE).
pub struct Rotation(Vec<(f32, f32)>);

impl Rotation {
    pub fn at(shape: &Shape, position: usize) -> Self {
        let pairs = shape.head_width / 2;
        let angle = |pair| position as f32 * shape.rope_base.powf(-(pair as f32) / pairs as f32);
        Self((0..pairs).map(|pair| angle(pair).sin_cos()).collect())
    }

    pub fn apply(&self, shape: &Shape, heads: &mut [f32]) {
        let (step, gap) = if shape.rotates_neighbours { (2, 1) } else { (1, self.0.len()) };
        for head in heads.chunks_exact_mut(shape.head_width) {
            for (pair, (sin, cos)) in self.0.iter().enumerate() {
                let (x, y) = (head[pair * step], head[pair * step + gap]);
                (head[pair * step], head[pair * step + gap]) = (x * cos - y * sin, x * sin + y * cos);
            }
        }
    }
}

/// One head of one token.
struct Query<'a> {
    vector: &'a [f32],
    /// How many tokens it may see, itself included.
    reach: usize,
    answer: &'a mut [f32],
}

/// Stores the keys and values in `projected`, and answers its queries.
pub fn attend(shape: &Shape, sequence: &mut Sequence, layer: usize, projected: &[f32]) -> Vec<f32> {
    let start = sequence.tokens().len();
    let tokens = projected.chunks_exact(shape.projected_width());
    let mut answers = vec![0.0; tokens.len() * shape.query_width()];
    let mut by_key_head: Vec<Vec<Query>> = (0..shape.key_heads).map(|_| Vec::new()).collect();
    for ((token, answers), position) in tokens.zip(answers.chunks_exact_mut(shape.query_width())).zip(start..)
    {
        sequence.store(shape, layer, position, &token[shape.query_width()..]);
        let heads = token.chunks_exact(shape.head_width).zip(answers.chunks_exact_mut(shape.head_width));
        for (head, (vector, answer)) in heads.enumerate() {
            by_key_head[head * shape.key_heads / shape.heads].push(Query {
                vector,
                reach: position + 1,
                answer,
            });
        }
    }
    let sequence = &*sequence;
    by_key_head.par_iter_mut().enumerate().for_each(|(head, queries)| {
        let head = Head { shape, sequence, layer, head };
        let (groups, rest) = queries.as_chunks_mut::<TOGETHER>();
        groups.par_iter_mut().for_each(|group| head.answer(group));
        rest.iter_mut().for_each(|query| head.answer(std::array::from_mut(query)));
    });
    answers
}

/// Where one head's keys and values are.
struct Head<'a> {
    shape: &'a Shape,
    sequence: &'a Sequence,
    layer: usize,
    head: usize,
}

impl Head<'_> {
    /// Answers `queries`, of which the last reaches furthest.
    fn answer<const N: usize>(&self, queries: &mut [Query; N]) {
        let pages = queries[N - 1].reach.div_ceil(PAGE);
        let page = |index| self.sequence.head(self.shape, index, self.layer, self.head);
        let scale = (self.shape.head_width as f32).sqrt().recip();

        let mut shares: [Vec<f32>; N] = from_fn(|_| Vec::with_capacity(pages * PAGE));
        for index in 0..pages {
            let mut scores = [[0.0; PAGE]; N];
            math::blend(from_fn(|n| queries[n].vector), page(index).0, &mut scores);
            shares.iter_mut().zip(&scores).for_each(|(all, new)| all.extend(new.iter().map(|x| x * scale)));
        }
        for (shares, query) in shares.iter_mut().zip(&*queries) {
            let (past, future) = shares.split_at_mut(query.reach);
            math::softmax(past);
            future.fill(0.0);
        }

        let mut sums = vec![[[0.0; WIDTH]; N]; self.shape.head_width / WIDTH];
        for index in 0..pages {
            for (values, sums) in page(index).1.chunks_exact(PAGE).zip(&mut sums) {
                math::blend(from_fn(|n| &shares[n][index * PAGE..]), values, sums);
            }
        }
        for (n, query) in queries.iter_mut().enumerate() {
            query.answer.as_chunks_mut().0.iter_mut().zip(&sums).for_each(|(part, sums)| *part = sums[n]);
        }
    }
}
