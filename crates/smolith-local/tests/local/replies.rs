use smolith_core::ErrorKind;
use smolith_core::message::{Media, Part};

use super::*;

#[tokio::test]
async fn answers_and_counts_its_tokens() {
    let reply = ask(&smollm(), &question("What is the capital of France?")).await;
    assert_eq!(reply.message.text(), "The capital of France is Paris.");
    assert!(!reply.truncated);
    let usage = reply.usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens), (37, 8));
}

#[tokio::test]
async fn ends_at_a_stop_that_spans_tokens() {
    let mut request = question("What is the capital of France?");
    request.stop = vec![String::new(), "capital city".into(), "nce is P".into()];
    let reply = ask(&smollm(), &request).await;
    assert_eq!((reply.message.text().as_str(), reply.truncated), ("The capital of Fra", false));
}

#[tokio::test]
async fn says_when_the_limit_cut_it_off() {
    let reply = ask(&smollm().max_tokens(3), &question("What is the capital of France?")).await;
    assert_eq!((reply.message.text().as_str(), reply.truncated), ("The capital of", true));
    assert_eq!(reply.usage.unwrap().output_tokens, 3);
}

#[tokio::test]
async fn a_seed_repeats_a_draw() {
    let request = question("Tell me a story.");
    let draw = async |seed| ask(&smollm().temperature(1.5).top_p(0.95).seed(seed), &request).await.message;
    assert_eq!(draw(1).await, draw(1).await);
    assert_ne!(draw(1).await, draw(2).await);
}

#[tokio::test]
async fn a_prompt_beyond_the_context_is_refused() {
    for text in ["7".repeat(9000), "many words ".repeat(1_000_000)] {
        assert_eq!(failure(&smollm(), &question(&text)).await.kind(), ErrorKind::ContextFull);
    }
}

#[tokio::test]
async fn media_becomes_a_note_and_one_warning() {
    let parts =
        vec![Part::Text("Describe this.".into()), Part::Media(Media::new("image/png", vec![1, 2, 3]))];
    let (model, mut request) = (smollm().max_tokens(1), question("Describe this."));
    let without = ask(&model, &request).await.usage.unwrap().input_tokens;
    request.messages = vec![Message::new(Role::User, parts).into()];
    let (reply, news) = watch(&model, &request).await;
    assert!(reply.usage.unwrap().input_tokens > without);
    assert!(matches!(&news[0], Progress::Warning(text) if text.contains("image/png")), "{news:?}");
    assert!(!watch(&model, &request).await.1.iter().any(|item| matches!(item, Progress::Warning(_))));
}

#[tokio::test]
async fn bad_settings_are_named() {
    let cases = [
        (smollm().max_tokens(0), "max_tokens"),
        (smollm().temperature(f32::NAN), "temperature"),
        (smollm().top_p(2.0), "top_p"),
        (smollm().threads(0), "threads"),
    ];
    for (model, setting) in cases {
        let error = failure(&model, &question("Hi")).await;
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(setting), "{error}");
    }
}
