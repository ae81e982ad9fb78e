//! What agents on one model share, and lists of models.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use smolith::ErrorKind;
use smolith::models::{ApiModel, Fallback, Message, Role};

use crate::wire::{Say, Why, Wire};
use crate::{Case, KEY, follow_up, question};

#[tokio::test]
async fn clones_share_the_rate_limit() {
    let case = Case::new("openai", Wire::Chat, false).await;
    let clones = vec![case.builder().requests_per_minute(600.0).build().unwrap(); 4];
    clones.iter().for_each(|_| case.will_say(&Say::text("Hi.")));
    let (request, started) = (question(), Instant::now());
    assert!(join_all(clones.iter().map(|model| case.ask(model, &request))).await.iter().all(Result::is_ok));
    assert!(started.elapsed() >= Duration::from_millis(300));
}

#[tokio::test]
async fn an_edited_message_is_sent_as_edited() {
    let case = Case::new("openai", Wire::Chat, false).await;
    let model = case.model();
    let mut request = follow_up(&question(), &smolith::models::Reply::from_text("Yes."));
    for round in 0..20 {
        match round % 2 {
            0 => request.messages[1] = Arc::new(Message::from_text(Role::User, round.to_string())),
            _ => *Arc::make_mut(&mut request.messages[1]) = Message::from_text(Role::User, round.to_string()),
        }
        case.will_say(&Say::text("Hi."));
        case.ask(&model, &request).await.unwrap();
        assert_eq!(case.server.bodies()[round]["messages"][1]["content"], round.to_string());
    }
    assert!(case.server.connections() < 10, "connections are used again");
}

#[tokio::test]
async fn a_fallback_stands_in_and_the_failed_model_rests() {
    let (first, second) =
        (Case::new("openai", Wire::Chat, true).await, Case::new("gemini", Wire::Gemini, true).await);
    let models = Fallback::new(first.builder().retries(0).build().unwrap()).or(second.model());
    first.will_fail(503, "Down");
    for _ in 0..2 {
        second.will_say(&Say::text("Here."));
        assert_eq!(first.ask(&models, &question()).await.unwrap().message.text(), "Here.");
    }
    assert_eq!((first.server.bodies().len(), first.retries()), (1, 1));

    second.will_say(&Say { why: Why::Refused, ..Say::default() });
    assert_eq!(first.ask(&models, &question()).await.unwrap_err().kind(), ErrorKind::Refusal);

    second.will_fail(401, "Who?");
    first.will_fail(503, "Still down");
    let error = first.ask(&models, &question()).await.unwrap_err().to_string();
    assert!(error.contains("Who?") && error.contains("Still down"), "{error}");
}

#[test]
fn bad_options_are_named_without_quoting_a_key() {
    for (options, named) in [
        (json!({}), "name a model"),
        (json!({"model": "gpt"}), "provider/id"),
        (json!({"model": "openai/"}), "provider/id"),
        (json!({"model": "openai/a", "temperature": 1}), "temperature"),
        (json!({"model": "openai/a", "api_base": "localhost:80"}), "http"),
        (json!({"model": "openai/a", "api_key": format!("{KEY}\nb")}), "line break"),
        (json!({"model": "openai/a", "headers": KEY}), "headers"),
        (json!({"model": "openai/a", "timeout": -1}), "timeout"),
        (json!({"model": "openai/a", "requests_per_minute": 0}), "requests_per_minute"),
    ] {
        let error = ApiModel::from_options(options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(named) && !error.to_string().contains(KEY), "{error}");
    }
}
