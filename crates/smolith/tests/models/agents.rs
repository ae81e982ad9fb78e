//! Whole runs over each provider.

use smolith::{Agent, ErrorKind, Json, tool};

use crate::for_every_provider;
use crate::wire::{SIGNATURE, Say};

/// Tells the weather.
#[tool]
fn weather(city: String) -> String {
    format!("Sunny in {city}")
}

fn conversation(body: &Json) -> Vec<String> {
    let turns = ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array()).unwrap();
    turns.iter().map(|turn| turn.to_string().replace(r#",{"cachePoint":{"type":"default"}}"#, "")).collect()
}

#[tokio::test]
async fn a_run_outlives_an_outage_and_its_history_only_grows() {
    for_every_provider(async |case| {
        // Some servers give every call the same id.
        let look = |calls| Say { thought: "Hm.", calls, ..Say::default() };
        case.will_say(&look(&[("abcdefgh1", "weather", r#"{"city":"Oslo"}"#)]));
        case.will_say(&look(&[("abcdefgh1", "weather", r#"{"city":"Rome"}"#)]));
        case.will_fail(503, "Down");
        case.will_say(&look(&[("abcdefgh2", "final_answer", r#"{"answer":"Both sunny"}"#)]));

        let agent = Agent::tool_calling(case.builder().retries(0).build().unwrap());
        let mut run = agent.tool(weather()).stream_outputs(case.stream).build().unwrap().conversation();
        assert_eq!(run.run("Where is it sunny?").await.unwrap_err().kind(), ErrorKind::Model);
        assert_eq!(run.resume().await.unwrap().answer().as_str(), Some("Both sunny"));

        let sent = case.sent();
        assert!(sent.contains("Sunny in Oslo") && sent.contains("Sunny in Rome"));
        assert_eq!((sent.matches(SIGNATURE).count(), sent.matches("abcdefgh1").count()), (2, 2));
        let prompts: Vec<_> = case.server.bodies().iter().map(conversation).collect();
        assert!(prompts.windows(2).all(|pair| pair[1].starts_with(&pair[0])));
    })
    .await;
}
