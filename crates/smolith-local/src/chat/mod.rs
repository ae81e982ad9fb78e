//! Between a conversation and tokens: the prompt on the way in, the reply on the way out.

mod calls;
mod grammar;
mod prompt;
mod rut;
mod transcript;
mod vocabulary;

pub use grammar::Grammars;
pub use prompt::Prompter;
pub use transcript::Transcript;
pub use vocabulary::Vocabulary;

/// What reasoning models put around their reasoning.
pub const THINK: (&str, &str) = ("<think>", "</think>");

#[cfg(test)]
mod tests;
