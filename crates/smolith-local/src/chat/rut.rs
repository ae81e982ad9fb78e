//! A small model makes one call again and again, whatever it is told. The grammar can stop it.

use std::sync::Arc;

use smolith_core::message::{Message, Part};
use smolith_core::model::Request;
use smolith_core::tool::{FINAL_ANSWER, ToolSpec};

/// The request's tools, but for one that an agent has just called twice in the same way, to the same effect.
pub fn fresh_tools(request: &Request) -> Vec<Arc<ToolSpec>> {
    let can_answer = request.tools.iter().any(|tool| tool.name == FINAL_ANSWER);
    let worn = repeated_tool(&request.messages).filter(|name| can_answer && *name != FINAL_ANSWER);
    request.tools.iter().filter(|tool| Some(tool.name.as_str()) != worn).cloned().collect()
}

fn repeated_tool(messages: &[Arc<Message>]) -> Option<&str> {
    let mut steps = messages.windows(2).rev().filter_map(|pair| {
        let call = pair[0].tool_calls().next()?;
        let [Part::ToolResult(result)] = pair[1].parts.as_slice() else { return None };
        Some((call.name.as_str(), &call.arguments, &result.text))
    });
    let (last, before) = (steps.next()?, steps.next()?);
    (last == before).then_some(last.0)
}
