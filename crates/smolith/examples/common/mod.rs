//! The model that the examples use.

use std::sync::Arc;

use smolith::Model;
use smolith::models::{ApiModel, LocalModel};

/// The model that `SMOLITH_MODEL` names, such as `ollama/llama3.2`, or else the embedded one.
pub fn model() -> smolith::Result<Arc<dyn Model>> {
    Ok(match std::env::var("SMOLITH_MODEL") {
        Ok(name) => Arc::new(ApiModel::builder(name).build()?),
        Err(_) => Arc::new(LocalModel::new(LocalModel::DEFAULT_ID)),
    })
}
