//! A run that stops at any point goes on from there, and repeats nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use smolith::journal::Status;
use smolith::{AgentBuilder, Cancel, ErrorKind, Event, EventKind};

use crate::stores::Place;
use crate::world::{Build, World, assert_has, crash, run, step_starts, until_status};

on_both_stores!(
    a_code_agent_resumes_from_every_event,
    a_tool_calling_agent_resumes_from_every_event,
    an_interrupted_call_is_reported_and_not_repeated,
    a_call_that_is_safe_to_repeat_is_repeated,
    a_managed_agents_unknown_call_reaches_the_user,
    a_call_whose_arguments_changed_does_not_run,
    a_call_that_a_rerun_leaves_out_is_reported,
    threads_may_make_their_calls_in_another_order,
    a_failed_run_goes_on_once_the_model_is_back,
    a_call_cancelled_before_it_began_is_not_unknown,
    a_run_that_is_wound_down_stops_between_steps,
    the_wrong_agent_or_id_is_refused,
);

/// The step that follows when a call's unknown outcome has spoilt the answer.
const GIVE_UP: &str = "final_answer('?')";

/// Crashes one run at its first event, the next at its second, and so on. Each must end as an unbroken one does.
async fn crash_at_every_event(place: Place, agent: impl Fn(&World) -> AgentBuilder) {
    let (journal, unbroken) = (place.open(), World::default());
    let expected = run(&agent(&unbroken).on(&journal)).await.unwrap();
    for fatal in 0.. {
        let (world, id, seen) = (World::default(), format!("crash {fatal}"), AtomicUsize::new(0));
        let last = Arc::new(Mutex::new(None));
        let noted = last.clone();
        let is_fatal = move |event: &Event| {
            *noted.lock() = Some(event.kind.clone());
            // Nothing is stored before the first event, and printing is reported by another task.
            let counts = !matches!(event.kind, EventKind::Printed { .. } | EventKind::Warning { .. });
            counts && seen.fetch_add(1, Ordering::Relaxed) == fatal + 1
        };
        let agent = agent(&world).on(&journal);
        if !crash(agent.conversation().with_id(&id), "Go.", is_fatal).await {
            return assert!(fatal > 20, "only {fatal} events");
        }
        let (outcome, last) = (agent.resume(&id).await.unwrap(), last.lock().take().unwrap());

        let mut effects = world.effects();
        effects.sort();
        assert!(effects.windows(2).all(|pair| pair[0] != pair[1]), "{effects:?} after {last:?}");
        if !outcome.unknown_calls().is_empty() {
            let is_beside_another = matches!(&last, EventKind::ToolCalled { id, .. } if id == "1.1");
            assert!(
                is_beside_another || matches!(last, EventKind::ToolReturned { .. }),
                "unknown after {last:?}"
            );
            continue;
        }
        assert_eq!(outcome.answer(), expected.answer(), "after {last:?}");
        assert_eq!(world.effects(), unbroken.effects(), "after {last:?}");
        assert_eq!(world.last_prompt(), unbroken.last_prompt(), "after {last:?}");
        let lost_reply = usize::from(matches!(last, EventKind::Replied { .. }));
        assert_eq!(world.model_calls(), unbroken.model_calls() + lost_reply, "after {last:?}");
        assert_eq!(outcome.spent().tool_calls, expected.spent().tool_calls, "after {last:?}");
        assert_eq!(outcome.spent().usage, expected.spent().usage, "after {last:?}");
        let events = journal.events(&id, 0).await.unwrap();
        assert_eq!(events.len() as u64, journal.run(&id).await.unwrap().events);
    }
}

async fn a_code_agent_resumes_from_every_event(place: Place) {
    crash_at_every_event(place, |world| {
        let clerk = world.coder(&["mine = send('c')", "final_answer(mine + send('d'))", GIVE_UP]).clerk();
        let steps = [
            "sent = [send('a')]\nopen('log', 'a').write('1')\nsent.append(send('b'))",
            "open('log', 'a').write('2')\nsent.append(clerk('Help.'))",
            "final_answer([sent, open('log').read()])",
            GIVE_UP,
        ];
        world.coder(&steps).managed_agent(clerk)
    })
    .await;
}

async fn a_tool_calling_agent_resumes_from_every_event(place: Place) {
    crash_at_every_event(place, |world| {
        let steps = json!([
            [["send", {"text": "a"}], ["send", {"text": "b"}]],
            [["clerk", {"task": "Help."}]],
            [["final_answer", {"answer": 42}]],
        ]);
        world.caller(steps).max_parallel_calls(1).managed_agent(world.sender(&["c"]).clerk())
    })
    .await;
}

async fn an_interrupted_call_is_reported_and_not_repeated(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let swallows = "send('a')\ntry:\n    send('slow')\nexcept Exception:\n    pass";
    let agent = world.coder(&[swallows, "final_answer(1)"]).on(&journal);
    world.crash_in_call(&agent).await;
    until_status(&place.open(), Status::Interrupted).await;

    for _ in 0..2 {
        let outcome = agent.resume("r").await.unwrap();
        let unknown: Vec<_> =
            outcome.unknown_calls().iter().map(|call| (&*call.tool, &call.arguments)).collect();
        assert_eq!(unknown, [("send", &json!({"text": "slow"}))]);
    }
    assert_eq!(world.effects(), ["send a", "send slow"]);
    assert_has(world.last_prompt(), "outcome is unknown");
    assert_eq!(world.model_calls(), 2);
}

async fn a_call_that_is_safe_to_repeat_is_repeated(place: Place) {
    let world = World::default();
    let agent = world.coder(&["final_answer(look('a') + look('slow'))"]).on(&place.open());
    world.crash_in_call(&agent).await;
    let outcome = agent.resume("r").await.unwrap();
    assert_eq!((outcome.answer().as_str(), outcome.unknown_calls().len()), (Some("ASLOW"), 0));
    assert_eq!(world.effects(), ["look a", "look slow", "look slow"]);
    assert_eq!(outcome.spent().tool_calls, 2);
}

async fn a_managed_agents_unknown_call_reaches_the_user(place: Place) {
    let world = World::default();
    let clerk = world.sender(&["a", "slow", "b"]).clerk();
    let agent = world.coder(&["final_answer(clerk('Help.'))"]).managed_agent(clerk).on(&place.open());
    world.crash_in_call(&agent).await;
    assert_eq!(agent.resume("r").await.unwrap().unknown_calls().len(), 1);
    assert_eq!(world.effects(), ["send a", "send slow", "send b"]);
}

async fn a_call_whose_arguments_changed_does_not_run(place: Place) {
    let world = World::default();
    let steps = ["import time\nsend(str(time.time_ns()))\nlook('slow')", "final_answer(1)"];
    let agent = world.coder(&steps).on(&place.open());
    world.crash_in_call(&agent).await;
    agent.resume("r").await.unwrap();
    assert_eq!(world.effects().len(), 2);
    assert_has(world.last_prompt(), "its arguments changed");
    assert_has(world.last_prompt(), &format!("returned {}", &world.effects()[0]["send ".len()..]));
}

async fn a_call_that_a_rerun_leaves_out_is_reported(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let steps = ["if 'look' in globals():\n    send('slow')", "final_answer(1)"];
    world.crash_in_call(&world.coder(&steps).on(&journal)).await;
    let without_look = smolith::Agent::code(world.model_of(&steps)).tool(world.tool("send")).on(&journal);
    assert_eq!(without_look.resume("r").await.unwrap().unknown_calls().len(), 1);
    assert_has(world.last_prompt(), "Only the first time did it call send");
}

async fn threads_may_make_their_calls_in_another_order(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let code = "import threading
if 'look' in globals():
    send('a'), look('slow')
else:
    late = threading.Timer(0.05, send, ['a'])
    late.start(), send('b'), late.join()
final_answer(1)";
    world.crash_in_call(&world.coder(&[code]).on(&journal)).await;
    let without_look = smolith::Agent::code(world.model_of(&[code])).tool(world.tool("send")).on(&journal);
    without_look.resume("r").await.unwrap();
    assert_eq!(world.effects(), ["send a", "look slow", "send b"]);
}

async fn a_failed_run_goes_on_once_the_model_is_back(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let error = run(&world.coder(&["x = send('a')"]).on(&journal)).await.unwrap_err();
    assert_eq!((error.kind(), journal.run("r").await.unwrap().status), (ErrorKind::Model, Status::Failed));
    let outcome = world.coder(&["unused", "final_answer(x)"]).on(&place.open()).resume("r").await.unwrap();
    assert_eq!(journal.answer("r").await.unwrap().as_ref(), Some(outcome.answer()));
    assert_eq!((outcome.answer().as_str(), world.effects().len()), (Some("A"), 1));
}

async fn a_call_cancelled_before_it_began_is_not_unknown(place: Place) {
    let (journal, world, cancel) = (place.open(), World::default(), Cancel::new());
    let (agent, stop) = (world.sender(&["a"]).on(&journal), cancel.clone());
    let mut conversation = agent.conversation().with_id("r").on_event(move |event| {
        if matches!(event.kind, EventKind::ToolCalled { .. }) {
            stop.cancel();
        }
    });
    conversation.cancel_on(cancel);
    assert_eq!(conversation.run("Go.").await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(journal.run("r").await.unwrap().status, Status::Cancelled);
    assert_eq!(agent.resume("r").await.unwrap().unknown_calls(), []);
    assert_eq!(world.effects(), ["send a"]);
}

async fn a_run_that_is_wound_down_stops_between_steps(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let running = world.start_slow(&world.sender(&["slow", "b"]).on(&journal)).await;
    journal.wind_down();
    *world.is_slow.lock() = false;
    assert_has(running.await.unwrap().unwrap_err(), "shutting down");
    assert_eq!((journal.run("r").await.unwrap().status, world.model_calls()), (Status::Interrupted, 1));

    let outcome = world.sender(&["slow", "b"]).on(&place.open()).resume("r").await.unwrap();
    assert_eq!(outcome.unknown_calls(), []);
    assert_eq!(world.effects(), ["send slow", "send b"]);
}

async fn the_wrong_agent_or_id_is_refused(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let agent = world.sender(&["a"]).on(&journal);
    assert!(crash(agent.conversation().with_id("r"), "Go.", step_starts(2)).await);
    assert_has(world.coder(&[]).on(&journal).resume("r").await.unwrap_err(), "is a tool-calling agent's");
    assert_has(run(&agent).await.unwrap_err(), "is unfinished: resume it");
    assert_has(agent.resume("other").await.unwrap_err(), "has no run");
    assert_has(agent.resume("a\0b").await.unwrap_err(), "cannot be a run's id");
    assert_eq!(journal.runs().await.unwrap().len(), 1);
    assert_eq!(agent.resume("r").await.unwrap().answer().as_str(), Some("done"));
}
