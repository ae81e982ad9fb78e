use futures_util::StreamExt;
use serde_json::json;
use smolith::memory::Step;
use smolith::models::{OnProgress, Reply, Request};
use smolith::{Agent, BoxFuture, Cancel, Ending, Error, ErrorKind, EventKind, Model, Result, Task};

use crate::script::{Script, add, answer, assert_has, calls, code, text_of, type_of};

#[tokio::test]
async fn history_only_grows_through_plans_a_best_effort_and_a_follow_up() {
    let say = Reply::from_text;
    let replies = [
        say("Plan A<end_plan>more"),
        code("x = 1"),
        code("x += 1"),
        say("Plan B"),
        code("x += 1"),
        say("Probably 3"),
        say("Plan C"),
        code("final_answer(x)"),
    ];
    let model = Script::of(replies);
    let mut conversation =
        Agent::code(model.clone()).planning_interval(2).max_steps(3).build().unwrap().conversation();

    let first = conversation.run("Count.").await.unwrap();
    assert_eq!((first.ending(), first.answer().to_string()), (Ending::OutOfSteps, "Probably 3".to_owned()));
    let second = conversation.run("And now?").await.unwrap();
    assert_eq!((second.ending(), second.answer().to_json()), (Ending::Answered, json!(3)));

    for pair in model.requests().windows(2) {
        assert_eq!(pair[0].messages[..], pair[1].messages[..pair[0].messages.len()]);
    }
    let kinds: Vec<_> =
        conversation.memory().steps().map(|step| json!(step)["kind"].as_str().unwrap().to_owned()).collect();
    let expected =
        "task planning action action planning action action final_answer task planning action final_answer";
    assert_eq!(kinds.join(" "), expected);
    assert!(
        conversation
            .memory()
            .steps()
            .filter_map(|step| step.timing())
            .all(|t| t.end >= t.start && t.start > 0.0)
    );
    assert_has(&model.told(3), "1 steps left");
}

#[tokio::test]
async fn a_wrong_answer_goes_back_with_the_reason() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Report {
        city: String,
        sizes: Vec<Size>,
    }
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    enum Size {
        Small,
    }

    let answers = [
        json!({"city": 5, "sizes": []}),
        json!({"city": "oslo", "sizes": []}),
        json!(r#"{"city": "Oslo", "sizes": ["Small"]}"#),
    ];
    let in_code = Script::of(answers.iter().map(|answer| code(&format!("final_answer({answer})"))));
    let in_calls = Script::of(answers.map(answer));
    for (agent, model) in
        [(Agent::code(in_code.clone()), in_code), (Agent::tool_calling(in_calls.clone()), in_calls)]
    {
        let check = |answer: &smolith::Value, _: &_| {
            if answer.to_json()["city"] == "Oslo" { Ok(()) } else { Err("use capitals".into()) }
        };
        let agent = agent.final_answer_check(check).build().unwrap();
        let outcome = agent.run(Task::new("Report.").output_type::<Report>()).await.unwrap();

        assert_eq!(
            outcome.answer().parse::<Report>().unwrap(),
            Report { city: "Oslo".into(), sizes: vec![Size::Small] }
        );
        assert_has(&model.told(1), "city: 5 is not of type \"string\"");
        assert_has(&model.told(2), "use capitals");
    }
}

#[tokio::test]
async fn templates_and_callbacks_shape_the_prompt() {
    let model =
        Script::of([calls(&[("add", r#"{"a": 1}"#)]), calls(&[("add", r#"{"a": 2}"#)]), answer(json!(0))]);
    let agent = Agent::tool_calling(model.clone())
        .tool(add())
        .prompt_template(
            "system_prompt",
            "{% for tool in tools.values() %}{{ tool.name.upper() }}{% endfor %}",
        )
        .prompt_template("user_prompt_template", "Task: {task}")
        .step_callback(|memory| {
            let last = memory.steps().next_back().cloned();
            memory.rewrite(1, last);
        })
        .build();
    agent.unwrap().run("{{ 1 + 1 }}").await.unwrap();
    assert_eq!(text_of(&model.requests()[2].messages), "ADD\nTask: {{ 1 + 1 }}\n3");
}

#[tokio::test]
async fn after_an_error_memory_is_intact_and_the_turn_goes_on() {
    let model = Script::with(|at, _| match at {
        0 => Ok(code("x = 41")),
        1 => Err(Error::new(ErrorKind::Model, "the server is down")),
        _ => Ok(code("final_answer(x + 1)")),
    });
    let mut conversation = Agent::code(model.clone()).build().unwrap().conversation();
    assert_eq!(conversation.run("Go.").await.unwrap_err().kind(), ErrorKind::Model);
    assert_eq!(conversation.memory().steps().len(), 2);
    assert_eq!(conversation.resume().await.unwrap().answer().to_json(), 42);
    assert_eq!(model.requests()[1].messages, model.requests()[2].messages);
}

#[tokio::test]
async fn cancelling_stops_code_and_keeps_the_conversation() {
    let model =
        Script::of([code("x = 7\nprint('started', flush=True)\nwhile True: pass"), code("final_answer(x)")]);
    let (cancel, agent) = (Cancel::new(), Agent::code(model.clone()).build().unwrap());
    let on_output = cancel.clone();
    let mut conversation = agent.conversation().on_event(move |event| {
        if matches!(event.kind, EventKind::Printed { .. }) {
            on_output.cancel();
        }
    });
    conversation.cancel_on(cancel);
    assert_eq!(conversation.run("Spin.").await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(
        matches!(&**conversation.memory().steps().next_back().unwrap(), Step::Action(step) if step.error.is_some())
    );

    conversation.cancel_on(Cancel::new());
    assert_eq!(conversation.run("What is x?").await.unwrap().answer().to_json(), 7);
    assert_has(&model.told(1), "stopped before it ended");
}

#[tokio::test]
async fn cancelling_stops_a_model_call() {
    struct Silent(Cancel);
    impl Model for Silent {
        fn id(&self) -> &str {
            "silent"
        }

        fn generate<'a>(&'a self, _: &'a Request, _: OnProgress<'a>) -> BoxFuture<'a, Result<Reply>> {
            self.0.cancel();
            Box::pin(std::future::pending())
        }
    }

    let cancel = Cancel::new();
    let mut conversation = Agent::tool_calling(Silent(cancel.clone())).build().unwrap().conversation();
    conversation.cancel_on(cancel);
    assert_eq!(conversation.run("Go.").await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_turn_can_be_read_as_a_stream() {
    let mut conversation =
        Agent::tool_calling(Script::of([answer(json!(1))])).build().unwrap().conversation();
    let events: Vec<_> = conversation.stream("Go.").map(Result::unwrap).collect().await;
    assert_eq!(type_of(&events.last().unwrap().kind), "run_finished");
    for event in events {
        assert_eq!(serde_json::from_value::<smolith::Event>(json!(event)).unwrap(), event);
    }
    let failed: Vec<_> = conversation.stream("Again.").collect().await;
    assert_has(&failed.last().unwrap().as_ref().unwrap_err().to_string(), "the script has ended");
}
