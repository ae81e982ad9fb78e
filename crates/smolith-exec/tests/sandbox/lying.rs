//! Code that takes over the guest, and speaks to the host in its name.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use smolith_exec::Executor;

use crate::support::{Sandbox, file};

const PRELUDE: &str = "
import json, os, struct, sys, time
channel = sys.stdout.buffer._channel
def raw(data):
    with open(channel._writer, 'wb', closefd=False) as stream: stream.write(data)
def frame(text):
    raw(struct.pack('<II', len(text), 0) + text.encode())
";

async fn liar() -> Sandbox {
    let mut sandbox = Sandbox::start(&Executor::local().timeout(Duration::from_secs(5)), &[]).await;
    sandbox.value(PRELUDE).await;
    sandbox
}

#[tokio::test]
async fn a_false_frame_ends_the_guest_and_nothing_else() {
    let cases = [
        ("frame('not json')", "malformed"),
        ("frame('')", "malformed"),
        ("frame('{\"shell\": \"x\"}')", "malformed"),
        ("frame('{\"done\": {\"value\": ' + '[' * 100_000 + ']' * 100_000 + '}}')", "malformed"),
        ("frame('{\"done\": {\"value\": [' + '0,' * 6_000_000 + '0]}}')", "too many items"),
        ("raw(b'\\xff' * 64)", "size limit"),
        ("raw(struct.pack('<IIQ', 2, 1, 1 << 60))", "size limit"),
        ("channel.send('hello', {'protocol': 1, 'pid': os.getpid()})", "out of turn"),
        ("channel.send('done', {'files': ['a'], 'charts': 2**64 - 1})", "lacks its buffers"),
        ("channel.send('done', {'value': [{'$': 'bytes', 'buf': 0}] * 2}, [b'x'])", "false buffers"),
        ("channel.send('done', {'value': {'$': 'bytes', 'buf': 1}}, [b'x'])", "false buffers"),
        (
            "for n in range(1, 999): channel.send('call', {'id': n, 'tool': 'hang', 'arguments': {}})",
            "more tool calls",
        ),
        ("raw(struct.pack('<II', 99, 0) + b'{'); os._exit(1)", "exited with status 1"),
        ("raw(struct.pack('<II', 9999, 0) + b'{')", "time limit"),
    ];
    for (lie, expected) in cases {
        let mut sandbox = liar().await;
        assert!(sandbox.fails(&format!("{lie}\ntime.sleep(99)"), expected).await.contains("are gone"));
        assert_eq!(sandbox.value("echo(1)").await, "1");
    }
}

#[tokio::test]
async fn a_tool_that_was_not_given_is_not_called() {
    let mut sandbox = liar().await;
    let reply =
        sandbox.value("channel.request('call', {'tool': 'wire_money', 'arguments': {}})[1]['error']").await;
    assert_eq!(reply, "there is no such tool");
    assert!(sandbox.host.calls.lock().unwrap().is_empty());
}

#[tokio::test]
async fn returned_files_cannot_point_outside() {
    let mut sandbox = liar().await;
    let links = "os.symlink(os.__file__, 'link')\nos.symlink(os.path.dirname(os.__file__), 'folder')\nos.mkfifo('pipe')";
    assert_eq!(sandbox.run(links).await.files, []);
    let names = "['../up', '/absolute', 'a/../../b', '', 'a\\\\..\\\\b', 'bell\\a', 'fine']";
    let forged =
        sandbox.run(&format!("channel.send('done', {{'files': {names}}}, [b'x'] * 7)\ntime.sleep(99)")).await;
    assert_eq!(forged.files, [file("fine", "x")]);
}

#[tokio::test]
async fn the_host_changes_no_mode_outside_the_workspace() {
    let folder = tempfile::tempdir().unwrap();
    let secret = folder.path().join("secret");
    std::fs::write(&secret, "").unwrap();
    std::fs::set_permissions(&secret, PermissionsExt::from_mode(0o600)).unwrap();
    let mut sandbox = liar().await;
    let setup = format!(
        "secret = {secret:?}\nhere = os.getcwd()\nos.symlink(secret, 'link')\nos.symlink(os.path.dirname(secret), 'folder')\n\
         open('own', 'w').close()\nasks = lambda path: 'value' in channel.request('touch', {{'path': list(path.encode()), 'mode': 0o4777}})[1]"
    );
    sandbox.value(&setup).await;
    let paths = "[secret, here + '/link', here + '/folder/secret', here + '/' + os.path.relpath(secret), here + '/own']";
    assert_eq!(sandbox.value(&format!("list(map(asks, {paths}))")).await, "[false,false,false,false,true]");
    assert_eq!(sandbox.value("oct(os.stat('own').st_mode)").await, "0o100777");
    assert_eq!(std::fs::metadata(secret).unwrap().permissions().mode() & 0o7777, 0o600);
}

#[tokio::test]
async fn warnings_are_the_hosts_words_and_few() {
    let mut sandbox = liar().await;
    sandbox
        .value("for n in range(500): channel.send('notice', {'kind': 'read', 'subject': f'\\x1b[2J{n}'})")
        .await;
    let warnings = sandbox.warnings();
    assert!(warnings.lines().count() == 20 && !warnings.contains('\x1b'), "{warnings}");
}
