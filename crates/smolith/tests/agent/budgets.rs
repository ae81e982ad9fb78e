use std::time::Duration;

use smolith::{Agent, Budget, Ending, Limit, Prices};

use crate::managed::helper;
use crate::script::{Outbox, Script, assert_has, calls, code};

fn endless(outbox: &Outbox) -> smolith::AgentBuilder {
    Agent::tool_calling(Script::with(|_, _| Ok(calls(&[("send", r#"{"text": "a"}"#)])))).tool(outbox.clone())
}

#[tokio::test]
async fn a_budget_is_shared_with_managed_agents_and_named_in_the_result() {
    // Each model call is 100 tokens in and 10 out, which costs 0.2 at these prices.
    let priced = Budget::new().prices(Prices::new(1_000.0, 10_000.0));
    for (budget, limit, model_calls, sent) in [
        (Budget::new().tokens(300), Limit::Tokens, 3, 2),
        (priced.cost(0.7), Limit::Cost, 4, 3),
        (Budget::new().tool_calls(2), Limit::ToolCalls, 3, 1),
    ] {
        let outbox = Outbox::default();
        let model =
            Script::of([code("try: helper('Go.')\nexcept BaseException: pass\nfinal_answer('swallowed')")]);
        let manager =
            Agent::code(model).managed_agent(helper(endless(&outbox))).budget(budget).build().unwrap();
        let outcome = manager.run("Go.").await.unwrap();
        assert_eq!(outcome.ending(), Ending::OverBudget(limit));
        assert_eq!((outcome.spent().model_calls, outbox.sent().len()), (model_calls, sent), "{limit}");
    }
}

#[tokio::test]
async fn a_managed_agents_own_budget_ends_only_its_call() {
    let specialist = helper(endless(&Outbox::default()).budget(Budget::new().tokens(1)));
    let model = Script::of([code("helper('Go.')"), code("final_answer(1)")]);
    let outcome =
        Agent::code(model.clone()).managed_agent(specialist).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(outcome.ending(), Ending::Answered);
    assert_has(&model.told(1), "helper used up its budget of tokens");
}

#[tokio::test]
async fn time_stops_whatever_is_running() {
    let agent = Agent::code(Script::of([code("while True: pass")]))
        .budget(Budget::new().time(Duration::from_millis(500)));
    assert_eq!(agent.build().unwrap().run("Spin.").await.unwrap().ending(), Ending::OverBudget(Limit::Time));
}

#[test]
fn a_cost_limit_needs_prices() {
    let error = Agent::code(Script::of([])).budget(Budget::new().cost(1.0)).build().unwrap_err();
    assert_has(&error.to_string(), "needs prices");
}
