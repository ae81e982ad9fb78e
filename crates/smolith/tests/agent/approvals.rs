use serde_json::json;
use smolith::{Agent, Approval, Decision, ErrorKind};

use crate::managed::helper;
use crate::script::{Outbox, Script, answer, assert_has, calls, code};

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
