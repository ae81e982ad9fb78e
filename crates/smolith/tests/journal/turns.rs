//! What lasts across attempts and turns: spending, memory, and the list of runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use smolith::journal::Status;
use smolith::memory::Step;
use smolith::{Budget, Ending, Limit, Memory, Task};

use crate::stores::Place;
use crate::world::{Build, World, assert_has, crash, run, step_starts};

on_both_stores!(
    a_budget_counts_what_was_spent_before_a_crash,
    a_managed_agent_goes_on_when_the_budget_is_raised,
    a_stored_conversation_takes_more_turns,
    a_conversation_notices_turns_taken_elsewhere,
    a_callbacks_edit_is_kept_and_made_once,
    the_answers_type_is_checked_after_a_crash,
    runs_are_listed_and_deleted,
);

async fn a_budget_counts_what_was_spent_before_a_crash(place: Place) {
    let (journal, world) = (place.open(), World::default());
    let agent = world.sender(&["a", "b", "c", "d"]).budget(Budget::new().tokens(300)).on(&journal);
    assert!(crash(agent.conversation().with_id("r"), "Go.", step_starts(3)).await);
    for _ in 0..2 {
        let outcome = agent.resume("r").await.unwrap();
        assert_eq!(outcome.ending(), Ending::OverBudget(Limit::Tokens));
        assert_eq!((outcome.spent().usage.total_tokens(), world.model_calls()), (330, 3));
    }
    assert_eq!(journal.run("r").await.unwrap().status, Status::OverBudget);
}

async fn a_managed_agent_goes_on_when_the_budget_is_raised(place: Place) {
    let world = World::default();
    let agent = |calls| {
        let manager = world.coder(&["send('a')\nfinal_answer(clerk('Help.'))"]);
        let manager = manager.managed_agent(world.sender(&["b", "c"]).clerk());
        manager.budget(Budget::new().tool_calls(calls)).on(&place.open())
    };
    assert_eq!(run(&agent(3)).await.unwrap().ending(), Ending::OverBudget(Limit::ToolCalls));
    assert_eq!(world.effects(), ["send a", "send b"]);
    let outcome = agent(4).resume("r").await.unwrap();
    assert_eq!((outcome.ending(), outcome.spent().tool_calls), (Ending::Answered, 4));
    assert_eq!(world.effects(), ["send a", "send b", "send c"]);
}

const COUNTING: [&str; 4] =
    ["n = 1\nfinal_answer(n)", "n += 1\nfinal_answer(n)", "n += 1", "final_answer(n)"];

async fn a_stored_conversation_takes_more_turns(place: Place) {
    let world = World::default();
    let conversation = || world.coder(&COUNTING).on(&place.open()).conversation().with_id("r");
    conversation().run("First.").await.unwrap();
    assert_eq!(conversation().run("Second.").await.unwrap().answer().to_json(), 2);
    assert!(crash(conversation(), "Third.", step_starts(2)).await);
    assert_eq!(conversation().resume().await.unwrap().answer().to_json(), 3);
    assert_has(world.last_prompt(), "First.");
    let run = place.open().run("r").await.unwrap();
    assert_eq!((run.turns, &*run.task, run.spent.model_calls), (3, "First.", 2));
}

async fn a_conversation_notices_turns_taken_elsewhere(place: Place) {
    let agent = World::default().coder(&COUNTING).on(&place.open());
    let mut here = agent.conversation().with_id("r");
    here.run("First.").await.unwrap();
    run(&agent).await.unwrap();
    assert_eq!(here.run("Third.").await.unwrap().answer().to_json(), 3);
}

async fn a_callbacks_edit_is_kept_and_made_once(place: Place) {
    let (world, edits) = (World::default(), Arc::new(AtomicU32::new(0)));
    let counter = edits.clone();
    let redact = move |memory: &mut Memory| {
        let Some(Step::Action(step)) = memory.steps().last().map(|step| &**step) else { return };
        let mut step = step.clone();
        step.observation = Some(format!("edit {}", counter.fetch_add(1, Ordering::Relaxed)));
        let kept = memory.steps().len() - 1;
        memory.rewrite(kept, [Arc::new(Step::Action(step))]);
    };
    let agent = world.coder(&["print('secret')", "look('slow')", "final_answer(1)"]).step_callback(redact);
    let agent = agent.on(&place.open());
    world.crash_in_call(&agent).await;
    agent.resume("r").await.unwrap();
    assert_has(world.last_prompt(), "edit 0");
    assert!(!world.last_prompt().contains("secret"));
    assert_eq!(edits.load(Ordering::Relaxed), 3);
}

async fn the_answers_type_is_checked_after_a_crash(place: Place) {
    let agent =
        World::default().coder(&["x = 1", "final_answer('many')", "final_answer([x])"]).on(&place.open());
    let task = Task::new("Go.").output_type::<Vec<u32>>();
    assert!(crash(agent.conversation().with_id("r"), task, step_starts(2)).await);
    assert_eq!(agent.resume("r").await.unwrap().answer().to_json(), json!([1]));
}

async fn runs_are_listed_and_deleted(place: Place) {
    let journal = place.open();
    let agent = World::default().sender(&["a"]).on(&journal);
    let ids = ["r", "r/../%_'; --", "R", "é"];
    for id in ids {
        agent.conversation().with_id(id).run("Go.").await.unwrap();
    }
    let listed =
        async || journal.runs().await.unwrap().into_iter().rev().map(|run| run.id).collect::<Vec<_>>();
    assert_eq!(listed().await, ids);
    let events = journal.events("r", 0).await.unwrap();
    assert_eq!(journal.events("r", 3).await.unwrap(), events[3..]);

    journal.delete("r").await.unwrap();
    assert_eq!(listed().await, ids[1..]);
    assert_eq!(journal.events("r", 0).await.unwrap(), []);
    assert_has(journal.delete("r").await.unwrap_err(), "has no run");
    assert_eq!(run(&agent).await.unwrap().spent().model_calls, 2);
    assert_eq!(journal.events("r", 0).await.unwrap().len(), events.len());
}
