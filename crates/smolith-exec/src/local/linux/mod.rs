//! Confinement on Linux. Landlock guards files, or else bubblewrap does; seccomp guards everything else.

mod bpf;
mod bubblewrap;
mod files;
mod seccomp;
mod usage;

use smolith_core::Result;

pub(super) use self::files::touch;
pub(super) use self::usage::{groups, time_worked, usage};
use super::Confinement;
use super::reach::Reach;
use super::server::Installation;
use crate::notices::refusal;
use crate::policy::Policy;
use crate::programs::Programs;

pub(super) fn confinement(
    programs: &Programs,
    python: &Installation,
    reach: &Reach,
    policy: &Policy,
) -> Result<Confinement> {
    let abi = landlock_abi(programs);
    let guarded = seccomp::Guarded { truncation: abi == 0 || abi >= 3, signals: abi == 0 || abi >= 6 };
    let filter =
        seccomp::program(policy, guarded).ok_or_else(|| refusal("it knows only x86-64 and ARM64"))?;
    let mut confinement = Confinement { filter: Some(filter), ..Confinement::default() };
    if abi > 0 {
        let ruleset = files::ruleset(abi, reach, policy).map_err(|error| refusal(&error.to_string()))?;
        confinement.ruleset = Some(ruleset.ok_or_else(|| refusal("Landlock is turned off"))?);
    } else {
        let bwrap = which::which(programs.bubblewrap.as_deref().unwrap_or("bwrap".as_ref()));
        let bwrap =
            bwrap.map_err(|_| refusal("the kernel lacks Landlock, and bubblewrap is not installed"))?;
        confinement.wrapper = bubblewrap::wrapper(&bwrap, python, reach, policy);
    }
    Ok(confinement)
}

pub(super) fn describe(programs: &Programs) -> String {
    match landlock_abi(programs) {
        0 => "bubblewrap and seccomp, as the kernel lacks Landlock".to_owned(),
        abi => format!("Landlock (ABI {abi}) and seccomp"),
    }
}

/// 0 if the kernel has no Landlock.
fn landlock_abi(programs: &Programs) -> i32 {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory, and only returns a number.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, VERSION) };
    (abi as i32).min(programs.landlock_abi.unwrap_or(i32::MAX)).max(0)
}
