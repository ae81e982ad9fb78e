//! What holds on every executor.

use std::time::Duration;

use serde_json::json;
use smolith_core::message::Media;
use smolith_core::{ErrorKind, Value};
use smolith_exec::Executor;

use crate::support::{PATIENT, Sandbox, file, program, unconfined};

#[tokio::test]
async fn local() {
    suite(Executor::local(), true).await;
}

#[tokio::test]
async fn local_under_bubblewrap() {
    if program("bwrap").is_some() {
        suite(Executor::local().landlock_abi(0), true).await;
    }
}

#[tokio::test]
async fn a_command() {
    suite(unconfined(), true).await;
}

pub async fn suite(executor: Executor, has_threads: bool) {
    let executor = executor.memory_mb(256).disk_mb(16).output_mb(2);
    let mut sandbox = Sandbox::start(&executor.clone().grace(PATIENT), &[]).await;
    steps(&mut sandbox).await;
    tools(&mut sandbox, has_threads).await;
    files(&mut sandbox).await;
    cancellation(&mut sandbox).await;
    limits(&mut sandbox).await;

    let parts = sandbox.checkpoint().await;
    drop(sandbox);
    let mut next = Sandbox::start(&executor.timeout(Duration::from_secs(3)), &[]).await;
    let parts = parts.into_iter().filter_map(|(name, data)| Some((name, data?))).collect();
    assert_eq!(next.session.restore(parts).await.unwrap(), [""; 0]);
    assert_eq!(next.value("twice(total), open('out/sum.txt').read()").await, r#"[6,"3"]"#);
    slow_state(&mut next).await;
    restarts(&mut next).await;
    if has_threads {
        let code = "import threading\nthreading.Thread(target=hang, args=[1]).start()\nwhile True: pass";
        next.fails(code, "time limit of 3 seconds").await;
    }
}

async fn steps(sandbox: &mut Sandbox) {
    let first = sandbox.run("total = 3\ndef twice(n): return 2 * n\nprint('héllo')").await;
    assert_eq!((first.printed.as_str(), first.value, first.error), ("héllo\n", None, None));
    assert_eq!(first.variables, ["total", "twice"]);
    assert_eq!(sandbox.value("twice(total)").await, "6");
    sandbox.fails("twice(None)", "line 2, in twice\n    def twice(n): return 2 * n\nTypeError").await;
    assert_eq!(sandbox.value("import asyncio\nasyncio.run(asyncio.sleep(0.001, 5))").await, "5");
    sandbox.fails("import yaml", "not allowed").await;
    let last = sandbox.run("final_answer({'n': total})\nprint('never')").await;
    assert_eq!(
        (last.is_final, last.value, last.printed),
        (true, Some(json!({"n": 3}).into()), String::new())
    );
}

async fn tools(sandbox: &mut Sandbox, has_threads: bool) {
    assert_eq!(sandbox.value("pair(1, 2)").await, r#"{"z":1,"a":2}"#);
    let rich = "import datetime\nv = [2**80, (1, {2}), bytes(range(256)) * 9000, datetime.date(2020, 1, 2)]\necho(v) == v";
    assert_eq!(sandbox.value(rich).await, "true");
    assert_eq!(
        sandbox.value("try: fail('KeyError')\nexcept KeyError as e: r = e.args[0]\nr").await,
        "no luck"
    );
    let aborted = sandbox.session.run("try: abort(1)\nexcept Exception: pass\necho(1)", &*sandbox.host).await;
    assert_eq!(aborted.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(sandbox.host.calls.lock().unwrap().last().unwrap(), "abort");
    if has_threads {
        // `meet` returns only once four calls are in it.
        let code = "from concurrent.futures import ThreadPoolExecutor\n\
            with ThreadPoolExecutor(4) as pool: met = list(pool.map(meet, range(4)))\ndel pool\nmet";
        assert_eq!(sandbox.value(code).await, "[0,1,2,3]");

        let code = "import threading\npool, end = ThreadPoolExecutor(1), threading.Event()\n\
            seen = [beside(0), pool.submit(beside, 0).result(), beside(0)]\n\
            def wait(started): started.set(); end.wait()\n\
            pool.submit(wait, started := threading.Event())\nstarted.wait()\nseen.append(beside(0))\n\
            end.set()\npool.shutdown()\ndel pool, end, started\nseen";
        assert_eq!(sandbox.value(code).await, "[false,true,false,true]");
    }
}

async fn files(sandbox: &mut Sandbox) {
    let sound = Media::new("audio/wav", b"RIFF".to_vec());
    sandbox.give(vec![("sound", sound.clone().into())], vec![file("data/in.csv", "1,2")]).await;
    let code = "import os\nos.mkdir('out')\nwith open('out/sum.txt', 'w') as f: f.write(str(sum(eval(open('data/in.csv').read()))))\nsound";
    let made = sandbox.run(code).await;
    assert_eq!((made.error, made.files), (None, vec![file("out/sum.txt", "3")]));
    assert_eq!(made.value.as_ref().map(Value::media), Some(vec![sound]));
    assert_eq!(sandbox.run("pass").await.files, []);
}

async fn cancellation(sandbox: &mut Sandbox) {
    for code in ["hang(1)", "ring(1)\nwhile True: pass", "import time\nring(1)\ntime.sleep(999)"] {
        sandbox.cancel(code).await;
        assert_eq!(sandbox.value("total").await, "3");
    }
}

async fn limits(sandbox: &mut Sandbox) {
    sandbox.fails("while True: print('x' * 50_000)", "printed past the limit of 2 MB").await;
    sandbox.fails("big = bytearray(600 << 20)", "memory limit is 256 MB").await;
    sandbox
        .fails("with open('big', 'wb') as f:\n    for _ in range(20): f.write(bytes(1 << 20))", "disk limit")
        .await;
    assert_eq!(sandbox.value("total, os.path.exists('big')").await, "[3,false]");
}

async fn slow_state(sandbox: &mut Sandbox) {
    sandbox.value("import time\nclass Slow:\n    def __reduce__(self): time.sleep(999)\nslow = Slow()").await;
    sandbox.checkpoint().await;
    let warnings = sandbox.warnings();
    assert!(warnings.contains("lacks: slow."), "{warnings}");
}

async fn restarts(sandbox: &mut Sandbox) {
    sandbox.give(vec![("given", "kept".into())], vec![file("given.txt", "kept too")]).await;
    let stuck = sandbox.fails("import itertools\nmax(itertools.repeat(1))", "time limit of 3 seconds").await;
    assert!(stuck.contains("are gone"), "{stuck}");
    sandbox.fails("import os\nos._exit(3)", "exited with status 3").await;
    sandbox.fails("total", "NameError").await;
    assert_eq!(sandbox.value("echo(given), open('given.txt').read()").await, r#"["kept","kept too"]"#);
}
