use serde_json::json;
use smolith_core::Json;
use smolith_core::message::{Part, ToolCall, ToolResult};
use smolith_core::model::Expect;
use smolith_core::tool::ToolSpec;

use super::*;

fn expecting(text: &str, expect: Expect) -> Request {
    let mut request = question(text);
    request.expect = expect;
    request
}

fn asking_for_a_call(text: &str) -> Request {
    let weather = json!({
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/city"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
        "required": ["city", "days"],
        "$defs": {"city": {"enum": ["Paris", "Zürich"]}},
    });
    let mut request = expecting(text, Expect::ToolCalls);
    request.tools = vec![
        ToolSpec::new("get_weather", "Forecasts the weather in a city.", weather).into(),
        ToolSpec::new("get_time", "Tells the time.", json!({"type": "object", "properties": {}})).into(),
    ];
    request
}

fn assert_one_valid_call(reply: &Reply) {
    let [Part::ToolCall(call)] = reply.message.parts.as_slice() else { panic!("{reply:?}") };
    let arguments: Json = serde_json::from_str(&call.arguments).unwrap();
    if call.name == "get_time" {
        return assert_eq!(arguments, json!({}));
    }
    assert_eq!((call.name.as_str(), arguments.as_object().unwrap().len()), ("get_weather", 2));
    assert!(["Paris", "Zürich"].contains(&arguments["city"].as_str().unwrap()), "{arguments}");
    assert!((1..=7).contains(&arguments["days"].as_i64().unwrap()), "{arguments}");
}

fn assert_one_block(reply: &Reply, open: &str, close: &str) {
    let text = reply.message.text();
    let (thought, rest) = text.split_once(open).unwrap_or_else(|| panic!("{text}"));
    let code = rest.trim_end().strip_suffix(close).unwrap_or_else(|| panic!("{text}"));
    assert!(!reply.truncated && thought.chars().count() < 900 && !thought.contains("```"), "{text}");
    assert!(!code.trim().is_empty() && !code.contains(open) && !code.contains(close), "{text}");
}

#[tokio::test]
async fn code_comes_in_one_block_though_the_model_was_never_told_the_tags() {
    for (open, close) in [("<code>", "</code>"), ("```python", "```")] {
        for task in ["Write Python that prints 2 + 2.", "What is the capital of France?"] {
            let request = expecting(task, Expect::Code(open.into(), close.into()));
            assert_one_block(&ask(&smollm().max_tokens(400), &request).await, open, close);
        }
    }
}

#[tokio::test]
async fn a_call_fits_one_of_the_tools() {
    let request = asking_for_a_call("What will the weather be in Paris for 3 days?");
    assert_one_valid_call(&ask(&smollm().max_tokens(100), &request).await);
}

/// An agent's request after it has asked for the time once for each of `results`.
fn after_asking_the_time(results: &[&str]) -> Request {
    let mut request = asking_for_a_call("Call get_time, again and again.");
    let answer = json!({"properties": {"answer": {"type": "boolean"}}});
    request.tools[0] = ToolSpec::new("final_answer", "Ends the task.", answer).into();
    for result in results {
        let call = ToolCall::new("1", "get_time", "{}");
        let result = Message::new(Role::Tool, vec![Part::ToolResult(ToolResult::new(&call, *result, false))]);
        request
            .messages
            .extend([Message::new(Role::Assistant, vec![Part::ToolCall(call)]).into(), result.into()]);
    }
    request
}

#[tokio::test]
async fn a_tool_is_withheld_only_when_its_repeated_call_changed_nothing() {
    for (results, next) in [(["9:00", "9:01"], "get_time"), (["9:00", "9:00"], "final_answer")] {
        let reply = ask(&smollm().max_tokens(60), &after_asking_the_time(&results)).await;
        assert_eq!(reply.message.tool_calls().map(|call| call.name.as_str()).collect::<Vec<_>>(), [next]);
    }
}

#[tokio::test]
async fn words_after_a_history_of_calls_are_no_call() {
    let mut request = after_asking_the_time(&["9:00"; 4]);
    request.expect = Expect::Text;
    let text = ask(&smollm(), &request).await.message.text();
    assert!(!text.is_empty() && !text.contains("<tool_"), "{text}");
}

#[tokio::test]
async fn json_fits_its_schema_and_streams_in_whole_characters() {
    let schema = json!({
        "type": "object",
        "properties": {"animal": {"const": "🦀 蟹"}, "legs": {"type": "integer", "minimum": 0, "maximum": 99}},
        "required": ["animal", "legs"],
        "additionalProperties": false,
    });
    let reply = ask(&smollm().max_tokens(60), &expecting("Describe a crab.", Expect::Json(schema))).await;
    let answer: Json = serde_json::from_str(&reply.message.text()).unwrap();
    assert!(answer["animal"] == "🦀 蟹" && answer["legs"].is_u64() && !reply.truncated, "{reply:?}");
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_gives_a_warning() {
    let request = expecting("Hi", Expect::Json(json!({"type": "object", "$ref": "#/$defs/missing"})));
    let (reply, news) = watch(&smollm().max_tokens(4), &request).await;
    assert!(matches!(&news[0], Progress::Warning(text) if text.contains("not enforced")), "{news:?}");
    assert!(reply.message.text().starts_with('{'));
}

/// Random weights want anything but the right format, so only the grammar can get them there.
#[tokio::test]
async fn even_noise_is_held_to_the_format() {
    let noise = LocalModel::new(fixture("qwen3")).temperature(3.0).max_tokens(1900);
    for seed in 0..4 {
        let model = noise.clone().seed(seed);
        assert_one_valid_call(&ask(&model, &asking_for_a_call("Hi")).await);
        let request = expecting("Hi", Expect::Code("<code>".into(), "</code>".into()));
        assert_one_block(&ask(&model, &request).await, "<code>", "</code>");
    }
}

#[tokio::test]
async fn reasoning_is_free_and_kept_apart() {
    let model = LocalModel::new(fixture("qwen3")).thinking(true).temperature(3.0).max_tokens(1900);
    let request = expecting("Hi", Expect::Json(json!({"type": "boolean"})));
    // Noise is as likely to end its turn as its reasoning.
    for seed in 0..20 {
        let (reply, news) = watch(&model.clone().seed(seed), &request).await;
        if let [Part::Reasoning(reasoning), Part::Text(text)] = reply.message.parts.as_slice() {
            assert!(
                ["true", "false"].contains(&text.as_str()) && !reasoning.text.contains("</think>"),
                "{reply:?}"
            );
            return assert!(matches!(news[0], Progress::Reasoning(_)));
        }
    }
    panic!("no reply got past its reasoning");
}
