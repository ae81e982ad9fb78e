//! The sizes and options of a network.

use smolith_core::{Error, Result};

use crate::math::{COLUMNS, WIDTH};

/// What a model's configuration says about its network.
#[derive(Debug, Clone)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    /// The most tokens that prompt and reply may have together.
    pub context: usize,
    pub epsilon: f32,
    pub rope_base: f32,
    /// Whether positions rotate neighbouring numbers of a head, rather than its two halves.
    pub rotates_neighbours: bool,
}

impl Shape {
    /// Refuses the kinds of network that would load and then talk nonsense.
    pub fn check_family(family: &str, has_scaled_positions: bool) -> Result<()> {
        let problem = match family {
            "llama" | "qwen2" | "qwen3" if !has_scaled_positions => return Ok(()),
            "llama" | "qwen2" | "qwen3" => "it uses RoPE scaling or a sliding window".into(),
            _ => format!("its architecture is `{family}`, and only llama, qwen2 and qwen3 run in process"),
        };
        Err(Error::config(format!("{problem}. Run it behind a server such as Ollama or llama.cpp.")))
    }

    /// Refuses sizes that the kernels cannot take.
    pub fn checked(self) -> Result<Self> {
        let sizes = [self.layers, self.width, self.inner_width, self.heads, self.key_heads, self.head_width];
        let fits = sizes.iter().all(|size| (1..=1 << 20).contains(size))
            && self.heads.is_multiple_of(self.key_heads)
            && self.head_width.is_multiple_of(WIDTH)
            && self.width.is_multiple_of(COLUMNS)
            && self.inner_width.is_multiple_of(COLUMNS);
        if !fits {
            return Err(Error::config(format!(
                "its widths must be positive multiples of 32, but are {self:?}."
            )));
        }
        Ok(self)
    }

    pub fn query_width(&self) -> usize {
        self.heads * self.head_width
    }

    pub fn key_width(&self) -> usize {
        self.key_heads * self.head_width
    }

    /// Queries, keys and values together.
    pub fn projected_width(&self) -> usize {
        self.query_width() + 2 * self.key_width()
    }
}
