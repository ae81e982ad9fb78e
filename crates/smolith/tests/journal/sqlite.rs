//! What can happen to a file.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use smolith::{ErrorKind, Journal};

use crate::stores::{Place, helper, journal_of_helper};
use crate::world::{Build, World, assert_has, run};

#[tokio::test]
async fn only_its_user_can_read_it() {
    fn assert_private(path: &Path) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        path.read_dir().into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
    }
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let journal = Journal::open(folder.path().join("new/runs.db")).unwrap();
    let _running = world.start_slow(&world.sender(&["slow"]).on(&journal)).await;
    assert_eq!(folder.path().join("new").read_dir().unwrap().count(), 4);
    assert_private(&folder.path().join("new"));
}

#[tokio::test]
#[ignore = "another test runs this"]
async fn fill_the_disk() {
    let limit = libc::rlimit { rlim_cur: 400_000, rlim_max: 400_000 };
    // SAFETY: both calls take plain values, and this process runs no other test.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit);
    }
    let (journal, world, large) = (journal_of_helper(), World::default(), "x".repeat(500_000));
    let error = run(&world.sender(&["a", &large]).on(&journal)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Journal);
    assert_has(error, "make room, then resume");
    assert_eq!(world.effects(), ["send a"]);
    assert!(journal.answer("earlier").await.unwrap().is_some());
}

#[tokio::test]
async fn a_full_disk_stops_the_run_before_its_next_effect() {
    let (place, world) = (Place::file(), World::default());
    world.sender(&[]).on(&place.open()).conversation().with_id("earlier").run("Go.").await.unwrap();
    assert!(helper("sqlite::fill_the_disk", &place).status().unwrap().success());
    let outcome = world.sender(&["a", "b"]).on(&place.open()).resume("r").await.unwrap();
    assert_eq!(outcome.unknown_calls(), []);
    assert_eq!(world.effects(), ["send b"]);
}

#[test]
fn a_file_that_is_no_journal_is_left_alone() {
    let (text, foreign) = (Place::file(), Place::file());
    std::fs::write(text.location(), "name,amount\n".repeat(100)).unwrap();
    foreign.tamper("CREATE TABLE accounts (name)");
    for (place, why) in [(text, "damaged or no journal"), (foreign, "a database of another program")] {
        let before = std::fs::read(place.location()).unwrap();
        assert_has(Journal::open(place.location()).unwrap_err(), why);
        assert_eq!(std::fs::read(place.location()).unwrap(), before);
    }
    assert_has(Journal::open(std::env::temp_dir()).unwrap_err(), "check that it is a file");
}

#[tokio::test]
async fn damage_to_one_runs_pages_leaves_earlier_runs_readable() {
    let (place, world) = (Place::file(), World::default());
    world.sender(&[]).on(&place.open()).conversation().with_id("earlier").run("Go.").await.unwrap();
    run(&world.sender(&[&"x".repeat(100_000)]).on(&place.open())).await.unwrap();
    let mut bytes = std::fs::read(place.location()).unwrap();
    let page_size = u16::from_be_bytes([bytes[16], bytes[17]]).into();
    for page in bytes.chunks_mut(page_size).filter(|page| page[100..].iter().all(|byte| *byte == b'x')) {
        page.fill(0xff);
    }
    std::fs::write(place.location(), bytes).unwrap();

    let journal = place.open();
    assert_has(world.sender(&[]).on(&journal).resume("r").await.unwrap_err(), "it is damaged");
    assert_eq!(journal.answer("earlier").await.unwrap().unwrap().as_str(), Some("done"));
}

#[test]
fn a_url_never_becomes_a_file() {
    for location in
        ["mysql://ada:sesame@db/runs", "postgresql+psycopg://ada:sesame@db", "host=db password=sesame", ""]
    {
        let error = Journal::open(location).unwrap_err().to_string();
        assert!(error.contains("starts with postgresql://") && !error.contains("sesame"), "{error}");
    }
}
