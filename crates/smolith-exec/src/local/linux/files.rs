//! The guest's files: the Landlock ruleset, and the changes that the host makes in its stead.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{self, FileType, Mode, OFlags, Timespec, Timestamps};

use crate::local::reach::Reach;
use crate::policy::Policy;
use crate::protocol::Touch;

pub(super) fn ruleset(abi: i32, reach: &Reach, policy: &Policy) -> Result<Option<OwnedFd>, RulesetError> {
    let abi = ABI::from(abi);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut read = AccessFs::from_read(abi);
    read.set(AccessFs::Execute, policy.subprocess);
    let never = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::MakeSock | AccessFs::IoctlDev;
    let write = read | (AccessFs::from_write(abi) & !(never | AccessFs::ResolveUnix));
    let ruleset = ruleset.create()?.add_rules(path_beneath_rules(&reach.read, read))?;
    let ruleset = ruleset.add_rules(path_beneath_rules(&reach.write, write))?;
    Ok(ruleset.add_rules(path_beneath_rules(["/dev/null"], write))?.into())
}

/// Sets a mode or times for the guest, if the file is under one of the `writable` paths.
///
/// Landlock does not cover these calls, so seccomp refuses them all, and `shutil.copy` would fail.
pub(in crate::local) fn touch(writable: &[PathBuf], change: &Touch) -> io::Result<()> {
    let denied = || io::Error::from(io::ErrorKind::PermissionDenied);
    let path = Path::new(OsStr::from_bytes(&change.path));
    let inside = writable.iter().find_map(|root| Some((root, path.strip_prefix(root).ok()?)));
    let (root, rest) = inside.ok_or_else(denied)?;
    // One name at a time and through no link, so that the guest cannot redirect it meanwhile.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut file = fs::open(root, flags, Mode::empty())?;
    for part in rest.components() {
        let Component::Normal(name) = part else { return Err(denied()) };
        file = fs::openat(&file, name, flags, Mode::empty())?;
    }
    // The owner keeps the access that measuring and removing the workspace need.
    let kept = match FileType::from_raw_mode(fs::fstat(&file)?.st_mode) {
        FileType::Directory => 0o700,
        FileType::RegularFile => 0o400,
        _ => return Err(denied()),
    };
    if let Some(mode) = change.mode {
        return Ok(fs::fchmod(&file, Mode::from_raw_mode(mode & 0o777 | kept))?);
    }
    let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    let at = |time: i64| Timespec {
        tv_sec: time.div_euclid(1_000_000_000),
        tv_nsec: time.rem_euclid(1_000_000_000),
    };
    let [last_access, last_modification] = change.times.map_or([now, now], |times| times.map(at));
    Ok(fs::futimens(&file, &Timestamps { last_access, last_modification })?)
}
