//! A deferred approval is decided later, through another journal, while nothing runs.

use serde_json::json;
use smolith::journal::Status;
use smolith::{AgentBuilder, Approval, Decision, Ending, ErrorKind, EventKind, Outcome};

use crate::stores::Place;
use crate::world::{Build, World, assert_has, run};

on_both_stores!(
    a_call_in_the_middle_of_code_is_approved,
    a_call_is_edited,
    a_call_is_rejected,
    a_code_step_is_edited,
    a_managed_agents_call_is_approved,
    parallel_calls_wait_together,
    an_undecided_run_stays_paused,
    the_model_hears_of_an_edit_after_a_crash,
);

fn deferring(agent: AgentBuilder) -> AgentBuilder {
    agent.approver(|_| async { Decision::Defer })
}

/// Runs `agent` to its pause, and returns what that waits for.
async fn pause(place: &Place, agent: AgentBuilder) -> Vec<Approval> {
    let outcome = run(&deferring(agent).on(&place.open())).await.unwrap();
    let journal = place.open();
    assert_eq!((outcome.ending(), journal.run("r").await.unwrap().status), (Ending::Paused, Status::Paused));
    assert_eq!(journal.approvals("r").await.unwrap().len(), outcome.approvals().len());
    journal.approvals("r").await.unwrap()
}

async fn decided(place: &Place, agent: impl Fn() -> AgentBuilder, decision: Decision) -> Outcome {
    let asked = pause(place, agent()).await;
    place.open().decide("r", &asked[0].id, decision).await.unwrap();
    let outcome = agent().on(&place.open()).resume("r").await.unwrap();
    assert_eq!(place.open().approvals("r").await.unwrap(), []);
    outcome
}

async fn a_call_in_the_middle_of_code_is_approved(place: Place) {
    let world = World::default();
    let code = "open('log', 'a').write('x')\nseen = look('a')\nfinal_answer(send(seen) + open('log').read())";
    let outcome = decided(&place, || world.coder(&[code]).approve_tool("send"), Decision::Approve).await;
    assert_eq!((outcome.answer().as_str(), world.model_calls()), (Some("Ax"), 1));
    assert_eq!(world.effects(), ["look a", "send A"]);
}

async fn a_call_is_edited(place: Place) {
    let world = World::default();
    decided(&place, || world.sender(&["a"]).approve_tool("send"), Decision::Edit(json!({"text": "b"}))).await;
    assert_eq!(world.effects(), ["send b"]);
    assert_has(world.last_prompt(), "The user edited your call of send");
}

async fn a_call_is_rejected(place: Place) {
    let world = World::default();
    let agent = || world.coder(&["send('a')", "final_answer(1)"]).approve_tool("send");
    decided(&place, agent, Decision::Reject("Too rude.".into())).await;
    assert_eq!(world.effects(), [""; 0]);
    assert_has(world.last_prompt(), "Too rude.");
}

async fn a_code_step_is_edited(place: Place) {
    let world = World::default();
    let agent = || world.coder(&["final_answer(send('a'))"]).approve_code(true);
    let outcome = decided(&place, agent, Decision::Edit(json!("final_answer(send('b'))"))).await;
    assert_eq!((outcome.answer().as_str(), world.effects().len()), (Some("B"), 1));
}

async fn a_managed_agents_call_is_approved(place: Place) {
    let world = World::default();
    let agent = || {
        let clerk = world.coder(&["seen = look('b')", "final_answer(send(seen + 'c'))"]).approve_tool("send");
        world.coder(&["send('a')\nfinal_answer(clerk('Help.'))"]).managed_agent(clerk.clerk())
    };
    assert_has(decided(&place, agent, Decision::Approve).await.answer(), "BC");
    assert_eq!(world.effects(), ["send a", "look b", "send Bc"]);
    assert_eq!(world.model_calls(), 3);
}

async fn parallel_calls_wait_together(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let steps = json!([
        [["send", {"text": "a"}], ["look", {"text": "b"}], ["send", {"text": "c"}]],
        [["final_answer", {"answer": 1}]],
    ]);
    let agent = || world.caller(steps.clone()).approve_tool("send");
    let asked = pause(&place, agent()).await;
    journal.decide("r", &asked[1].id, Decision::Approve).await.unwrap();
    assert_eq!(agent().on(&journal).resume("r").await.unwrap().approvals(), &asked[..1]);
    journal.decide("r", &asked[0].id, Decision::Approve).await.unwrap();
    assert_eq!(agent().on(&journal).resume("r").await.unwrap().ending(), Ending::Answered);
    assert_eq!(world.effects(), ["look b", "send c", "send a"]);
}

async fn an_undecided_run_stays_paused(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let asked = pause(&place, world.sender(&["a"]).approve_tool("send")).await;
    let decide = async |id: &str, decision| journal.decide("r", id, decision).await;
    assert_has(decide("9.9", Decision::Approve).await.unwrap_err(), "does not wait for");
    assert_has(decide(&asked[0].id, Decision::Edit(json!("b"))).await.unwrap_err(), "a JSON object");
    // Not even an agent that no longer asks may skip the question.
    assert_eq!(world.sender(&["a"]).on(&journal).resume("r").await.unwrap().approvals(), asked);

    decide(&asked[0].id, Decision::Reject("No.".into())).await.unwrap();
    assert_eq!(decide(&asked[0].id, Decision::Approve).await.unwrap_err().kind(), ErrorKind::Config);
    world.sender(&["a"]).on(&journal).resume("r").await.unwrap();
    assert_eq!(world.effects(), [""; 0]);
}

async fn the_model_hears_of_an_edit_after_a_crash(place: Place) {
    let world = World::default();
    let agent = world
        .sender(&["a"])
        .approve_tool("send")
        .approver(|_| async { Decision::Edit(json!({"text": "b"})) });
    let agent = agent.on(&place.open());
    let is_fatal = |event: &smolith::Event| matches!(event.kind, EventKind::StepFinished { .. });
    assert!(crate::world::crash(agent.conversation().with_id("r"), "Go.", is_fatal).await);
    agent.resume("r").await.unwrap();
    assert_has(world.last_prompt(), "The user edited your call of send");
}
