//! Proves that the processes of `tollrun-init` cannot allocate, panic or call libc.
//!
//! It links their entry point alone into a library. The allocator and the panic handler of that
//! library call functions that do not exist. The linker drops all code that the entry point cannot
//! reach, so the library's undefined symbols are all that those processes can reach outside the crate.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use crate::{command, finish, output};

/// The compiler itself calls these. They keep no state and take no lock.
const PURE_FUNCTIONS: [&str; 6] = ["bcmp", "memcmp", "memcpy", "memmove", "memset", "strlen"];

const LIBRARY: &str = r#"
#![no_std]
extern crate alloc;

unsafe extern "C" {
    safe fn reaches_a_panic() -> !;
    safe fn reaches_the_allocator() -> *mut u8;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    reaches_a_panic()
}

#[global_allocator]
static ALLOCATOR: Missing = Missing;
struct Missing;
unsafe impl core::alloc::GlobalAlloc for Missing {
    unsafe fn alloc(&self, _: core::alloc::Layout) -> *mut u8 {
        reaches_the_allocator()
    }
    unsafe fn dealloc(&self, _: *mut u8, _: core::alloc::Layout) {
        reaches_the_allocator();
    }
}

#[unsafe(no_mangle)]
extern "C" fn entry_point() -> *const () {
    tollrun_init::ENTRY_POINT
}
"#;

/// Code that breaks each rule, to show that the check can fail.
const FAULTY: &str = r#"
#[unsafe(no_mangle)]
extern "C" fn faulty(number: u8) -> u8 {
    unsafe extern "C" {
        safe fn getpid() -> u8;
    }
    *core::hint::black_box(alloc::boxed::Box::leak(alloc::boxed::Box::new(getpid() + number)))
}
"#;

pub(crate) fn check() -> Result<()> {
    // Only optimized code shows which panics cannot happen. But the optimizer also removes allocations
    // that a debug build still makes, so unoptimized code is checked for all but panics.
    for (profile, optimization, tolerated) in [
        ("init-check", "-Copt-level=3", &[][..]),
        (
            "init-check-debug",
            "-Copt-level=0",
            &["reaches_a_panic", "_Unwind_Resume", "rust_eh_personality"],
        ),
    ] {
        crate::cargo(&format!("build --locked --package tollrun-init --profile {profile}"))?;
        let found = reached_from(&format!("{LIBRARY}{FAULTY}"), profile, optimization)?;
        for expected in ["getpid", "reaches_a_panic", "reaches_the_allocator"] {
            ensure!(found.contains(expected), "the check is broken: it does not find {expected}");
        }
        let mut found = reached_from(LIBRARY, profile, optimization)?;
        found.retain(|name| !tolerated.contains(&name.as_str()));
        ensure!(
            found.is_empty(),
            "tollrun-init's entry point has {found:?}; `objdump -d target/{profile}/libinit_check.so` \
             shows who calls what"
        );
    }
    Ok(())
}

/// What a library with this source needs from outside, beyond the pure functions.
fn reached_from(source: &str, profile: &str, optimization: &str) -> Result<BTreeSet<String>> {
    let directory = crate::metadata()?.target_directory.join(profile);
    let (file, library) = (directory.join("init_check.rs"), directory.join("libinit_check.so"));
    fs::write(&file, source)?;
    let mut rustc = command("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", optimization, "-Clto", "-Cpanic=abort"]);
    rustc.args(["-Coverflow-checks", "-Clink-arg=-nostartfiles", "-o", library.as_str()]);
    rustc.arg(format!("--extern=tollrun_init={directory}/libtollrun_init.rlib"));
    finish(rustc.arg(format!("-Ldependency={directory}/deps")).arg(file))?;

    let symbols = output(command("nm").args(["--dynamic", "--undefined-only"]).arg(library))?;
    // Each line is like `U memcpy@GLIBC_2.14`.
    let names =
        symbols.lines().filter_map(|line| line.split_whitespace().last()?.split('@').next());
    Ok(names.filter(|name| !PURE_FUNCTIONS.contains(name)).map(str::to_owned).collect())
}
