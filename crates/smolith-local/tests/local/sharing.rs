use std::time::Duration;

use super::*;

#[tokio::test]
async fn conversations_that_take_turns_keep_their_caches_and_their_answers() {
    let model = LocalModel::new(SMOLLM).max_tokens(12);
    let (mut first, second) = (question("Name a planet of the solar system."), question("Name a red fruit."));
    let (reply, other) = tokio::join!(ask(&model, &first), ask(&model, &second));
    let usage = reply.usage.unwrap();
    assert_eq!(usage.cached_tokens, 0);
    assert!(other.usage.unwrap().cached_tokens > 10, "the system prompt is shared");

    first.messages.extend([reply.message, Message::from_text(Role::User, "And another?")].map(Into::into));
    let warm = ask(&model, &first).await;
    assert!(warm.usage.unwrap().cached_tokens >= usage.total_tokens() - 1);
    let cold = ask(&LocalModel::new(SMOLLM).max_tokens(12).threads(1), &first).await;
    assert_eq!(warm.message, cold.message);
    assert_eq!(ask(&model, &second).await.message, other.message);
}

#[tokio::test]
async fn dropping_the_future_stops_a_long_prompt() {
    let model = LocalModel::new(SMOLLM).max_tokens(4);
    let before = ask(&model, &question("Hi")).await;
    let digits = "1234567".repeat(1140);
    let long = question(&digits);
    assert!(tokio::time::timeout(Duration::from_millis(100), model.generate(&long, &|_| {})).await.is_err());

    assert_eq!(ask(&model, &question("Hi")).await.message, before.message);
    // Had the work gone on to its end, this start of the same prompt would all be cached.
    let usage = ask(&model, &question(&digits[..600])).await.usage.unwrap();
    assert!(usage.cached_tokens < 600, "{usage:?}");
}

/// Runs the next test alone, since forking is only sound while no other test holds a lock.
#[cfg(unix)]
#[test]
fn works_after_a_fork() {
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    let output = alone.args(["--ignored", "--exact", "sharing::fork_and_ask"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

#[cfg(unix)]
#[test]
#[ignore = "run by works_after_a_fork"]
fn fork_and_ask() {
    let model = LocalModel::new(fixture("qwen2")).max_tokens(8);
    let answer = || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(model.generate(&question("Hi"), &|_| {})).map(|reply| reply.message)
    };
    let before = answer().unwrap();
    let mut status = -1;
    // SAFETY: the other threads are idle, the child leaves through `_exit`, and `status` outlives the call.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(i32::from(answer() != Ok(before)));
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    assert_eq!(answer(), Ok(before));
}
