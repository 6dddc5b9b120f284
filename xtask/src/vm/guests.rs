//! Boots a guest that runs the tests.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::files::{Files, make_a_disk, make_an_initrd, script};
use super::{Job, summary_of};
use crate::cross::Processor;
use crate::finish;

/// This only ends a guest that hangs.
const MOST_TIME: &str = "60m";

pub(super) fn prepare(
    files: &mut Files,
    version: &str,
    processor: Processor,
    has_namespaces: bool,
) -> Result<Job> {
    let (kernel, name) = (files.kernel(version, processor)?, processor.name());
    let (userland, tests) = (files.userland(processor, false)?, files.tests(processor)?);
    let disks = [
        files.kept(
            &format!("{}.img", userland.file_name().unwrap_or_default().display()),
            |disk| make_a_disk(Some(&userland), "3G", disk),
        )?,
        files
            .renewed(&format!("tests-{name}.img"), |disk| make_a_disk(Some(&tests), "1G", disk))?,
    ];
    let initrd = files.renewed(&format!("initrd-{version}-{name}"), |initrd| {
        make_an_initrd(&kernel, &[("init", &script("boot.sh"))], initrd)
    })?;

    let tier = if has_namespaces { "full" } else { "landlock" };
    let mut guest = Command::new("timeout");
    guest.args([MOST_TIME, &format!("qemu-system-{name}"), "-m", "2048"]);
    add_the_machine(&mut guest, processor, &kernel, &initrd, &format!("TIER={tier}"));
    for disk in disks {
        guest
            .arg("-drive")
            .arg(format!("file={},format=raw,if=virtio,snapshot=on", disk.display()));
    }
    Ok(Box::new(move |log| {
        finish(guest.stdin(Stdio::null()).stdout(File::create(log)?))?;
        summary_of(log)
    }))
}

/// Adds qemu's options for an emulated machine whose only other device is its console, which is on stdio.
/// `variables` go to the guest's first process.
pub(super) fn add_the_machine(
    qemu: &mut Command,
    processor: Processor,
    kernel: &Path,
    initrd: &Path,
    variables: &str,
) {
    let (machine, console) = match processor {
        Processor::X86_64 => ("-machine pc -cpu qemu64", "ttyS0"),
        Processor::Arm64 => ("-machine virt -cpu cortex-a72", "ttyAMA0"),
    };
    qemu.args(machine.split(' '));
    qemu.args("-accel tcg -nodefaults -nic none -display none -serial stdio -no-reboot".split(' '));
    qemu.arg("-kernel").arg(kernel.join("vmlinuz")).arg("-initrd").arg(initrd).arg("-append");
    // The emulator is far quicker if addresses stay the same, as it then translates each library only once.
    qemu.arg(format!(
        "console={console} quiet loglevel=1 panic=-1 mitigations=off norandmaps {variables}"
    ));
}
