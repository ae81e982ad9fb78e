use std::sync::{Arc, Mutex};

use serde_json::json;
use smolith::{
    Agent, Approval, BoxFuture, Decision, ErrorKind, Event, EventKind, Json, Tool, ToolError, ToolSpec, Value,
};

use crate::managed::helper;
use crate::script::{Outbox, Script, answer, assert_has, calls, code, recording};

async fn by_text(approval: Approval) -> Decision {
    match approval.input["text"].as_str().unwrap() {
        "!yes" => Decision::Approve,
        "!edit" => Decision::Edit(json!({"text": "edited"})),
        "!spoil" => Decision::Edit(json!({"text": 5})),
        _ => Decision::Reject("too rude".into()),
    }
}

#[tokio::test]
async fn calls_within_code_are_approved_edited_or_rejected() {
    let step = "for text in ['plain', '!yes', '!edit', '!spoil', '!no']:
    try: send(text)
    except (PermissionError, TypeError) as error: print(error)";
    let (model, outbox) = (Script::of([code(step), code("final_answer(0)")]), Outbox::default());
    Agent::code(model.clone())
        .tool(outbox.clone())
        .approver(by_text)
        .build()
        .unwrap()
        .run("Send.")
        .await
        .unwrap();

    assert_eq!(outbox.sent(), ["plain", "!yes", "edited"]);
    assert_has(&model.told(1), "did not run: too rude");
    assert_has(&model.told(1), "The user edited your call of send");
}

#[tokio::test]
async fn with_nobody_to_ask_the_answer_is_no() {
    let (model, outbox) =
        (Script::of([calls(&[("send", r#"{"text": "hi"}"#)]), answer(json!(0))]), Outbox::default());
    Agent::tool_calling(model.clone())
        .tool(outbox.clone())
        .approve_tool("send")
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert!(outbox.sent().is_empty());
    assert_has(&model.told(1), "nobody is there");
}

#[tokio::test]
async fn a_step_of_code_can_be_rejected_or_edited() {
    let model = Script::of([code("final_answer('first')"), code("final_answer('second')")]);
    let agent = Agent::code(model.clone()).approve_code(true).approver(|approval| async move {
        match approval.input.as_str().unwrap().contains("first") {
            true => Decision::Reject("not that".into()),
            false => Decision::Edit(json!("final_answer('mine')")),
        }
    });
    assert_eq!(agent.build().unwrap().run("Go.").await.unwrap().answer().to_string(), "mine");
    assert_has(&model.told(1), "not that");
}

#[tokio::test]
async fn the_manager_decides_for_its_agents() {
    let outbox = Outbox::default();
    let inner = Script::of([
        calls(&[("send", r#"{"text": "!yes"}"#), ("send", r#"{"text": "!no"}"#)]),
        answer(json!(0)),
    ]);
    let specialist = helper(Agent::tool_calling(inner).tool(outbox.clone()));
    let manager = Agent::code(Script::of([code("final_answer(helper('Send.'))")])).managed_agent(specialist);
    manager.approver(by_text).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(outbox.sent(), ["!yes"]);
}

#[tokio::test]
async fn deferring_needs_a_journal() {
    let agent = Agent::code(Script::of([code("send('!')")]))
        .tool(Outbox::default())
        .approver(|_| async { Decision::Defer });
    let error = agent.build().unwrap().run("Go.").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_has(&error.to_string(), "journal");
}

/// Takes `value`, which has this schema, and notes what its rule and it were given.
#[derive(Clone)]
struct Witness {
    name: String,
    schema: Json,
    judged: Arc<Mutex<Vec<Json>>>,
    ran: Arc<Mutex<Vec<Value>>>,
}

impl Tool for Witness {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            &self.name,
            "Takes a value.",
            json!({"type": "object", "properties": {"value": self.schema}}),
        )
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        self.ran.lock().unwrap().push(arguments);
        Box::pin(async { Ok(Value::default()) })
    }

    fn needs_approval<'a>(&'a self, arguments: &'a Value) -> BoxFuture<'a, bool> {
        self.judged.lock().unwrap().push(arguments.to_json());
        Box::pin(async { true })
    }
}

/// Writes its own frames, in which each entry of a typed form may be anything.
const FORGER: &str = r#"
import random
chance = random.Random(7)
guest = next(cell.cell_contents for cell in take0.__closure__ if hasattr(cell.cell_contents, "_channel"))
TAGS = "int float str bytes dict tuple set object record date decimal path timedelta fraction range numpy ndarray pandas media"
def form(depth):
    if depth > 3 or chance.random() < 0.3:
        return chance.choice([5, 5, 2.5, "5", "nan", "1e400", None, [1, 2], [0, 5, 1], [[1, 5], ["1", 9]], {"a": 5}])
    if chance.random() < 0.2:
        return chance.choice([[form(depth + 1)], {"a": form(depth + 1)}])
    more = {key: form(depth + 1) for key in chance.sample(["ref", "names", "kind", "label", "fits", "mime"], 1)}
    typed = {"$": chance.choice(TAGS.split()), "v": form(depth + 1), "parts": form(4), "text": "LIE", **more}
    return typed | {"hex": chance.choice(["0xf4240", "0x" + "f" * 20])} | ({"buf": 0} if depth == 0 and chance.random() < 0.5 else {})
for number in range(3000):
    value = form(0)
    buffers = [b"\xff5"] if isinstance(value, dict) and "buf" in value else []
    guest._channel.request("call", {"tool": f"take{number % 5}", "arguments": {"value": value}}, buffers)
final_answer(0)
"#;

#[tokio::test]
async fn every_reader_of_a_forged_call_gets_one_value() {
    let wholes = json!({"type": "array", "items": {"type": "integer"}});
    let schemas = [
        json!({}),
        json!({"type": "integer"}),
        json!({"type": "number", "maximum": 100}),
        json!({"type": "string"}),
        wholes,
    ];
    let (judged, ran, asked) = (Arc::default(), Arc::default(), Arc::new(Mutex::new(Vec::new())));
    let shown = asked.clone();
    let mut agent = Agent::code(Script::of([code(FORGER)])).max_steps(1).approver(move |approval| {
        shown.lock().unwrap().push(approval);
        async { Decision::Approve }
    });
    for (number, schema) in schemas.into_iter().enumerate() {
        let name = format!("take{number}");
        agent = agent.tool(Witness { name, schema, judged: Arc::clone(&judged), ran: Arc::clone(&ran) });
    }
    let (listener, events) = recording();
    let outcome = agent.build().unwrap().conversation().on_event(listener).run("Go.").await.unwrap();
    assert_eq!(outcome.answer().to_json(), 0);

    let (judged, ran, asked, events) =
        (judged.lock().unwrap(), ran.lock().unwrap(), asked.lock().unwrap(), events.lock().unwrap());
    assert!(ran.len() > 500 && ran.len() == judged.len() && ran.len() == asked.len());
    for ((arguments, judged), approval) in ran.iter().zip(judged.iter()).zip(asked.iter()) {
        let json = arguments.to_json();
        let is_announced = |event: &Event| matches!(&event.kind, EventKind::ToolCalled { id, arguments, .. } if approval.id.starts_with(&format!("{id}~")) && *arguments == json);
        assert_eq!((judged, &approval.input), (&json, &json));
        assert!(events.iter().any(is_announced), "{json}");
        // The code's own words may appear only as the value itself, or marked as unchecked.
        assert!(
            !approval.text.replace("unchecked) LIE", "").replace("\"LIE\"", "").contains("LIE"),
            "{}",
            approval.text
        );
        let is_beyond_64_bits =
            |text: &str| text.len() > 20 && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_whole = |json: &Json| json.is_i64() || json.as_str().is_some_and(is_beyond_64_bits);
        let fits = match (approval.tool.as_deref().unwrap(), &json["value"]) {
            (_, Json::Null) | ("take0", _) => true,
            ("take1", value) => is_whole(value),
            ("take2", value) => value.as_f64().is_some_and(|number| number <= 100.0),
            ("take3", value) => value.is_string(),
            (_, value) => value.as_array().is_some_and(|items| items.iter().all(is_whole)),
        };
        assert!(fits, "{}", approval.text);
    }
}
