//! Limits hold outside a step's plain course: during tool calls, between steps, and while state is loaded or saved.

use std::time::{Duration, Instant};

use smolith_exec::Executor;

use crate::resume::Saved;
use crate::support::{PATIENT, Sandbox, is_alive, unconfined, until};

const SECOND: Duration = Duration::from_secs(1);

fn hasty() -> Executor {
    Executor::local().timeout(SECOND).grace(PATIENT)
}

async fn start(executor: &Executor) -> Sandbox {
    let mut sandbox = Sandbox::start(executor, &[]).await;
    sandbox.value("import functools, os, signal, threading, time\nkept = 1").await;
    sandbox
}

fn is_frozen(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
}

#[tokio::test]
async fn computing_beside_a_tool_call_counts() {
    let spin = "def spin():\n    while True: pass\n";
    let cases = [
        "threading.Thread(target=hang, args=[1]).start()\nspin()",
        "threading.Thread(target=spin).start()\nhang(1)",
        "threading.Thread(target=spin).start()\nwhile True: nap(0.2)",
        "os.fork() or spin()\nhang(1)",
        // No process lives long enough to be measured twice.
        "if not os.fork():\n    while True: os.fork() or os._exit(0); os.wait()\nhang(1)",
    ];
    for code in cases {
        let mut sandbox = start(&hasty().allow_subprocess()).await;
        let error = sandbox.fails(&format!("{spin}{code}"), "time limit of 1 s").await;
        if code.contains("hang") {
            assert!(error.contains("their effect: hang.") && sandbox.warnings().contains("hang."), "{error}");
        }
        assert_eq!(sandbox.value("kept").await, "1");
    }
    start(&unconfined().timeout(SECOND))
        .await
        .fails(&format!("{spin}{}", cases[3]), "time limit of 1 s")
        .await;
}

#[tokio::test]
async fn waiting_for_tools_does_not_count() {
    let code = "naps = [threading.Thread(target=nap, args=[3]) for _ in range(3)]\n\
                for each in naps: each.start()\nfor each in naps: each.join()";
    let (mut local, mut remote) = (start(&hasty()).await, start(&unconfined().timeout(SECOND)).await);
    tokio::join!(local.value(code), remote.value(code));
}

#[tokio::test]
async fn a_guest_is_frozen_at_a_limit_while_nobody_polls_its_step() {
    let patient = Executor::local().timeout(PATIENT * 4).memory_mb(64).disk_mb(4);
    let cases = [
        (hasty(), "while True: pass", "time limit"),
        (
            patient.clone(),
            "for n in range(99): open(str(n), 'wb').write(bytes(1 << 20)); time.sleep(0.05)",
            "disk limit",
        ),
        (
            patient,
            // A mapping that grows like a stack escapes the kernel's limit.
            "m = mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE | 0x100); m[::4096] = b'x' * 51200; time.sleep(999)",
            "memory limit",
        ),
    ];
    for (executor, work, expected) in cases {
        let mut sandbox = start(&executor).await;
        let pid = sandbox
            .value(&format!("import mmap\ndef work():\n    time.sleep(0.3)\n    {work}\nos.getpid()"))
            .await;
        let mut step = sandbox.session.run("threading.Thread(target=work).start()\nhang(1)", &*sandbox.host);
        tokio::select! {
            outcome = &mut step => panic!("it ended by itself: {outcome:?}"),
            () = sandbox.host.bell.notified() => {}
        }
        // Not even the runtime's other tasks get a turn.
        let start = Instant::now();
        while !is_frozen(&pid) {
            assert!(start.elapsed() < PATIENT, "{work}");
            std::thread::sleep(Duration::from_millis(10));
        }
        let error = step.await.unwrap().error.unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_guest_that_is_woken_between_steps_is_frozen_again() {
    let mut sandbox = start(&Executor::local()).await;
    let code = "def spin():\n    while True: pass\nthreading.Thread(target=spin).start()\nos.getpid()";
    let pid = sandbox.value(code).await;
    let wake = || {
        let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::CONT);
    };
    until("it is frozen", || is_frozen(&pid)).await;
    wake();
    until("it is frozen again", || is_frozen(&pid)).await;
    until("it is killed for waking over and over", || {
        wake();
        !is_alive(&pid)
    })
    .await;
    sandbox.fails("kept", "are gone").await;
}

#[tokio::test]
async fn a_variable_that_is_slow_to_save_is_named_and_the_rest_is_saved() {
    let cases = [
        ("def __reduce__(self): time.sleep(999)", true),
        ("def __getstate__(self):\n        while True: print(end='')", true),
        ("def __reduce__(self):\n        try: time.sleep(999)\n        finally: raise TypeError", true),
        ("def __reduce__(self): return hang(1)", false),
    ];
    for (method, is_slow) in cases {
        let (mut first, mut saved) = (start(&hasty()).await, Saved::default());
        first.value(&format!("class Slow:\n    {method}\nslow = [Slow()]\nlater = 2")).await;
        saved.update(&mut first).await;
        let warnings = first.warnings();
        assert!(
            warnings.contains("lacks: slow.") && warnings.contains("time limit") == is_slow,
            "{warnings}"
        );
        assert_eq!(first.value("len(slow)").await, "1");
        saved.update(&mut first).await;
        assert_eq!(first.warnings(), "");

        let mut second = Sandbox::local().await;
        assert_eq!(saved.restore(&mut second).await, ["slow"]);
        assert_eq!(second.value("kept + later").await, "3");
    }
}

#[tokio::test]
async fn saving_ends_even_if_the_code_will_not_be_cut_off() {
    let deaf = "def __reduce__(self):\n        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\n        time.sleep(999)";
    for method in [deaf, "__getstate__ = staticmethod(functools.partial(time.sleep, 999))"] {
        let mut sandbox = start(&Executor::local().timeout(SECOND)).await;
        sandbox.value(&format!("class Slow:\n    {method}\nslow = Slow()")).await;
        tokio::time::timeout(PATIENT, sandbox.checkpoint()).await.unwrap();
        let warnings = sandbox.warnings();
        assert!(warnings.contains("could not be saved") && warnings.contains("time limit"), "{warnings}");
        assert_eq!(sandbox.value("echo(1)").await, "1");
    }
}

#[tokio::test]
async fn code_that_runs_while_state_is_loaded_is_cut_off() {
    for method in
        ["def __setstate__(self, _): time.sleep(999)", "def __reduce__(self): return time.sleep, (999,)"]
    {
        let (mut first, mut saved) = (start(&hasty()).await, Saved::default());
        first.value(&format!("class Slow:\n    {method}\nslow = Slow()\nslow.field = 1")).await;
        saved.update(&mut first).await;
        let mut second = Sandbox::start(&hasty(), &[]).await;
        assert_eq!(saved.restore(&mut second).await, ["slow"]);
        assert_eq!(second.value("kept").await, "1");
    }

    let mut sandbox = start(&hasty()).await;
    sandbox.value("class Slow:\n    def __del__(self): time.sleep(999)\nreplaced = Slow()").await;
    sandbox.give(vec![("replaced", "new".into())], vec![]).await;
    assert_eq!(sandbox.value("kept, replaced").await, r#"[1,"new"]"#);
}

#[tokio::test]
async fn a_large_state_may_take_longer_than_a_step() {
    let (mut first, mut saved) = (Sandbox::local().await, Saved::default());
    first.value("class Row: pass\nrows = [Row() for _ in range(300_000)]\nfor row in rows: row.n = 1").await;
    saved.update(&mut first).await;

    let mut instant = Sandbox::start(&Executor::local().timeout(Duration::from_millis(1)), &[]).await;
    assert_eq!(saved.restore(&mut instant).await, [""; 0]);
    instant.session.forget_checkpoints();
    let mut again = Saved::default();
    again.update(&mut instant).await;
    assert_eq!(instant.warnings(), "");

    let mut last = Sandbox::local().await;
    assert_eq!(again.restore(&mut last).await, [""; 0]);
    assert_eq!(last.value("sum(row.n for row in rows)").await, "300000");
}
