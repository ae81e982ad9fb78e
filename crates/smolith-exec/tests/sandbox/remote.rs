//! `wasm` on real Deno and Pyodide, `e2b` with the real SDK against a stand-in, and a user's command.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use smolith_core::ErrorKind;
use smolith_core::code::{Launcher, Setup};
use smolith_exec::Executor;

use crate::conformance;
use crate::support::{Running, Sandbox, has_package, is_alive, peer, program, until};

fn wasm() -> Option<Executor> {
    Some(Executor::wasm().deno(program("deno")?).pyodide(peer("SMOLITH_PYODIDE")?))
}

async fn start_error(executor: Executor) -> smolith_core::Error {
    match executor.launch().await {
        Ok(mut session) => session.prepare(Setup::default()).await.unwrap_err(),
        Err(error) => error,
    }
}

#[tokio::test]
async fn wasm_conforms() {
    if let Some(executor) = wasm() {
        conformance::suite(executor, false).await;
    }
}

#[tokio::test]
async fn javascript_under_wasm_has_no_permissions() {
    let Some(executor) = wasm() else { return };
    let folder = tempfile::tempdir().unwrap();
    let secret = folder.path().join("secret");
    std::fs::write(&secret, "hush").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let mut sandbox = Sandbox::start(&executor, &["js"]).await;
    sandbox.value("import js\nrun = lambda code: js.constructor.constructor(f'return {code}')()").await;
    assert_eq!(
        sandbox.value("run('typeof Deno + typeof caches + typeof Worker')").await,
        "objectundefinedundefined"
    );
    for attempt in [
        format!("Deno.readTextFileSync({secret:?})"),
        format!("Deno.writeTextFileSync({secret:?}, \"\")"),
        format!("Deno.listen({{hostname: \"127.0.0.1\", port: {port}}})"),
        "Deno.env.toObject()".to_owned(),
        "new Deno.Command(\"/bin/true\").outputSync()".to_owned(),
    ] {
        sandbox.fails(&format!("run('{attempt}')"), "NotCapable").await;
    }
    sandbox.fails(&format!("open({secret:?})"), "FileNotFoundError").await;

    let pid = sandbox.value("run('Deno.pid')").await;
    sandbox.cancel("ring(1)\nrun('(() => { while (true); })()')").await;
    drop(sandbox);
    until("Deno has exited", || !is_alive(&pid)).await;
}

struct StandIn {
    _server: Running,
    folder: tempfile::TempDir,
}

impl StandIn {
    const KEY: &str = "e2b_0123456789abcdef0123456789abcdef01234567";

    async fn start() -> Option<Self> {
        has_package("e2b").then_some(())?;
        let folder = tempfile::tempdir().unwrap();
        let mut server = Command::new("python3");
        server.args(["-c", include_str!("e2b_stand_in.py")]).arg(folder.path()).arg(Self::KEY);
        let stand_in = Self { _server: Running(server.stdin(Stdio::piped()).spawn().unwrap()), folder };
        until("the stand-in listens", || stand_in.count("ready") == 1).await;
        Some(stand_in)
    }

    fn executor(&self) -> Executor {
        Executor::e2b().python(self.folder.path().join("python")).api_key(Self::KEY)
    }

    fn count(&self, event: &str) -> usize {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default().matches(event).count()
    }
}

#[tokio::test]
async fn e2b_conforms_and_every_sandbox_is_killed() {
    let Some(stand_in) = StandIn::start().await else { return };
    conformance::suite(stand_in.executor(), true).await;
    assert_eq!(stand_in.count("created base online=False"), 4);
    until("all are killed", || stand_in.count("killed") == 4).await;
}

#[tokio::test]
async fn e2b_stays_alive_goes_offline_after_installing_and_hides_its_key() {
    let Some(stand_in) = StandIn::start().await else { return };
    let mut sandbox = Sandbox::start(&stand_in.executor().template("own"), &["json"]).await;
    assert_eq!((stand_in.count("created own online=True"), stand_in.count("denyOut")), (1, 1));
    assert_eq!(sandbox.value("import os\n'e2b_' in str(os.environ)").await, "false");
    until("the lease is renewed", || stand_in.count("timeout") >= 2).await;
    drop(sandbox);

    let wrong = StandIn::KEY.replace('0', "f");
    let error = start_error(stand_in.executor().api_key(&wrong)).await.to_string();
    assert!(error.contains("401") && !error.contains(&wrong), "{error}");
    until("it is killed", || stand_in.count("killed") == 1).await;
}

#[tokio::test]
async fn a_command_may_join_its_arguments_for_a_shell_as_ssh_does() {
    let mut sandbox =
        Sandbox::start(&Executor::command(["sh", "-c", "exec sh -c \"$*\"", "sh", "python3"]), &[]).await;
    let pid = sandbox.value("import os\nos.getpid()").await;
    let workspace = sandbox.value("os.getcwd()").await;
    sandbox.cancel("import itertools\nring(1)\nmax(itertools.repeat(1))").await;
    drop(sandbox);
    until("nothing is left", || !is_alive(&pid) && !std::path::Path::new(&workspace).exists()).await;
}

#[tokio::test]
async fn what_cannot_start_says_why() {
    let refused = Executor::command(["sh", "-c", "echo 'Permission denied (publickey)' >&2"]);
    for (executor, kind, expected) in [
        (refused, ErrorKind::Executor, "could not start Python: Permission denied (publickey)"),
        (Executor::command(["sh", "-c", "echo Welcome to box"]), ErrorKind::Executor, "Welcome to box"),
        (Executor::command(["no-such-program"]), ErrorKind::Executor, "\"no-such-program\""),
        (Executor::local().python("no-such-python"), ErrorKind::Executor, "SMOLITH_PYTHON"),
        (Executor::local().allow_read("/no/such/folder"), ErrorKind::Config, "/no/such/folder"),
        (Executor::local().memory_mb(1), ErrorKind::Config, "memory_mb"),
        (Executor::wasm().deno("no-such-deno"), ErrorKind::Executor, "needs Deno"),
        (Executor::wasm().allow_network(), ErrorKind::Config, "no network"),
        (Executor::docker().engine(["false"]).image("--privileged"), ErrorKind::Config, "name of an image"),
    ] {
        let error = start_error(executor).await;
        assert!(error.kind() == kind && error.to_string().contains(expected), "{error:?}");
    }
}
