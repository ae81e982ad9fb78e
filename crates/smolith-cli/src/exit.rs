//! Exit codes. Scripts rely on them, so each keeps its number.

use smolith::{Ending, Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    OutOfSteps = 3,
    OverBudget = 4,
    Paused = 5,
    Cancelled = 130,
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Answered => Self::Success,
            Ending::OutOfSteps => Self::OutOfSteps,
            Ending::OverBudget(_) => Self::OverBudget,
            Ending::Paused => Self::Paused,
            _ => Self::Failed,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Config | ErrorKind::Auth => Self::Usage,
            ErrorKind::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}
