//! What passes is retried, visibly and within a bound. What does not is reported at once.

use std::time::{Duration, SystemTime};

use serde_json::json;
use smolith::ErrorKind;

use crate::server::{Answer, End, Server};
use crate::wire::{Say, Why, Wire};
use crate::{Case, KEY, for_every_provider, question};

const HALF: &str = "import shutil; shutil.rmtree('/tmp/only/this/folder')";

fn passing_faults(case: &Case) -> Vec<Answer> {
    let half = || case.answer(&Say::text(HALF)).cut(End::Clean);
    let mut error_inside = Answer::json(200, &json!({"error": {"code": 503, "message": "Busy"}}));
    if case.stream {
        error_inside = half();
        error_inside.chunks.push(case.wire.overload());
    }
    let statuses = [408, 429, 500, 502, 503, 529].map(|status| case.wire.failure(status, "Busy"));
    let others = [
        Answer::silence(End::Drop),
        Answer { end: End::Drop, ..half() },
        half(),
        error_inside,
        if case.stream { case.wire.stream(&[]) } else { Answer::json(200, &json!({"choices": []})) },
        Answer::new(502, "text/html", vec![b"<h1>Bad\nGateway</h1>".to_vec()]),
    ];
    statuses.into_iter().chain(others).collect()
}

#[tokio::test]
async fn passing_faults_are_retried_and_half_a_reply_is_dropped() {
    for_every_provider(async |case| {
        for (count, fault) in passing_faults(case).into_iter().enumerate() {
            case.server.will(fault);
            case.will_say(&Say::text("Whole."));
            assert_eq!(case.ask(&case.model(), &question()).await.unwrap().message.text(), "Whole.");
            assert_eq!(case.retries(), count + 1);
            assert!(!case.stream || case.shown() == "Whole.");
        }
    })
    .await;
}

#[tokio::test]
async fn retries_end_in_one_line_and_the_model_still_works() {
    for_every_provider(async |case| {
        let model = case.builder().retries(2).build().unwrap();
        for fault in passing_faults(case) {
            (0..3).for_each(|_| case.server.will(fault.clone()));
            let error = case.ask(&model, &question()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Model);
            assert!(
                error.to_string().contains("after 3 attempts") && !error.to_string().contains('\n'),
                "{error}"
            );
        }
        case.will_say(&Say::text("Back."));
        assert_eq!(case.ask(&model, &question()).await.unwrap().message.text(), "Back.");
    })
    .await;
}

#[tokio::test]
async fn a_connection_closed_after_a_stream_costs_no_retry() {
    let case = Case::new("llamacpp", Wire::Chat, true).await;
    let model = case.builder().retries(0).build().unwrap();
    for _ in 0..2 {
        case.will_say(&Say::text("Hi."));
        case.server.will(Answer::silence(End::Drop));
        case.ask(&model, &question()).await.unwrap();
    }
    assert_eq!((case.server.bodies().len(), case.retries()), (3, 0));
}

#[tokio::test]
async fn a_stall_times_out_and_is_retried() {
    for_every_provider(async |case| {
        case.server.will(Answer::silence(End::Stall));
        case.server.will(case.answer(&Say::text(HALF)).cut(End::Stall));
        // A busy machine may time out on a good answer too.
        (0..4).for_each(|_| case.will_say(&Say::text("Whole.")));
        let model = case.builder().timeout(Duration::from_secs(1)).build().unwrap();
        assert_eq!(case.ask(&model, &question()).await.unwrap().message.text(), "Whole.");
        assert!(case.retries() >= 2);
    })
    .await;
}

#[tokio::test]
async fn retry_after_is_obeyed_within_reason() {
    for_every_provider(async |case| {
        let limited = || case.wire.failure(429, "Slow down");
        case.server.will(limited().header("retry-after", "1"));
        case.server.will(limited().header("retry-after", "999").header("retry-after-ms", "300"));
        let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
        case.server.will(limited().header("retry-after", &tomorrow));
        let error = case.ask(&case.model(), &question()).await.unwrap_err();
        assert!(error.to_string().contains("try again in 86"), "{error}");
        let [first, second, third] = &case.server.received()[..] else { panic!("expected three requests") };
        assert!(second.at - first.at >= Duration::from_secs(1));
        assert!(third.at - second.at >= Duration::from_millis(300));
    })
    .await;
}

#[tokio::test]
async fn lasting_faults_are_named_and_not_retried() {
    let echo = format!("Incorrect API key provided: {KEY}");
    let faults = [
        (401, echo.as_str(), ErrorKind::Auth, "key"),
        (400, "API key not valid. Please pass a valid API key.", ErrorKind::Auth, "key"),
        (404, "The model does not exist", ErrorKind::Config, "test-model"),
        (400, "The provided model identifier is invalid.", ErrorKind::Config, "test-model"),
        (429, "You exceeded your current quota, please check your plan", ErrorKind::Model, "quota"),
        (402, "Pay", ErrorKind::Model, "quota"),
        (400, "Your credit balance is too low", ErrorKind::Model, "quota"),
        (400, "This model's maximum context length is 8192 tokens", ErrorKind::ContextFull, "too long"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", ErrorKind::ContextFull, "too long"),
        (500, "the request exceeds the available context size", ErrorKind::ContextFull, "too long"),
        (400, "Unrecognized request argument supplied: colour", ErrorKind::Model, "colour"),
    ];
    for_every_provider(async |case| {
        let model = case.model();
        for (count, (status, message, kind, named)) in faults.iter().enumerate() {
            case.will_fail(*status, message);
            let error = case.ask(&model, &question()).await.unwrap_err();
            assert_eq!((error.kind(), case.server.bodies().len()), (*kind, count + 1), "{error}");
            assert!(
                error.to_string().contains(named) && !format!("{error} {model:?}").contains(KEY),
                "{error}"
            );
        }
        case.will_say(&Say { text: "I", why: Why::Refused, ..Say::default() });
        assert_eq!(case.ask(&model, &question()).await.unwrap_err().kind(), ErrorKind::Refusal);
        assert_eq!(case.retries(), 0);
    })
    .await;
}

#[tokio::test]
async fn googles_limit_per_minute_is_not_an_exhausted_quota() {
    let case = Case::new("gemini", Wire::Gemini, false).await;
    let details = json!([{"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "0.01s"}]);
    let error = json!({"code": 429, "message": "You exceeded your current quota", "details": details});
    case.server.will(Answer::json(429, &json!({"error": error})));
    case.will_say(&Say::text("Now."));
    assert!(case.ask(&case.model(), &question()).await.is_ok());
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let (case, other) = (Case::new("anthropic", Wire::Anthropic, false).await, Server::start().await);
    case.server.will(Answer::new(307, "text/plain", Vec::new()).header("location", &other.base));
    let error = case.ask(&case.model(), &question()).await.unwrap_err();
    assert!(error.to_string().contains(&other.base));
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    let case = Case::new("openai", Wire::Chat, false).await;
    // Bound but not listening: the port is ours, and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let model =
        case.builder().api_base(format!("http://me:hunter22@{address}/v1?key=hunter22")).build().unwrap();
    let error = case.ask(&model, &question()).await.unwrap_err().to_string();
    assert!(error.contains(&format!("cannot connect to http://{address}/v1")) && !error.contains("hunter22"));
}
