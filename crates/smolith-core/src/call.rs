//! A call on its way from the model to the tool.
//!
//! [`Tool::prepare`](crate::tool::Tool::prepare) settles what the tool will get. The approval rule, the approver, the
//! event and the journal are all given that, and the tool then runs on it with no further conversion.

use std::any::Any;
use std::sync::Arc;

use crate::Value;
use crate::parameters::Parameters;

/// A call that has yet to be prepared.
#[derive(Debug, Clone)]
pub struct Call {
    pub parameters: Arc<Parameters>,
    /// The [accepted](Parameters::accept) arguments.
    pub arguments: Value,
    /// The arguments that mean themselves, and never name a variable, since a person saw or wrote them.
    pub literal: Vec<String>,
    /// The arguments before any conversion, unless the user is asked whatever the tool's rule says. A rule is
    /// tried on these too: it may have been written for them.
    pub unconverted: Option<Value>,
}

/// A call that is ready to run.
#[derive(Clone)]
pub struct Prepared {
    /// What the tool will get, described by the host.
    pub arguments: Value,
    pub needs_approval: bool,
    /// The objects that `arguments` describes, if the tool runs on those.
    pub objects: Option<Arc<dyn Any + Send + Sync>>,
}

impl From<Value> for Prepared {
    fn from(arguments: Value) -> Self {
        Self { arguments, needs_approval: false, objects: None }
    }
}
