//! What the kernel's part of a run costs, with nothing of tollrun's around it.

use crate::processes::{BUBBLEWRAP, UNPACK, make_an_archive};
use crate::timing::{in_turns, row};
use crate::{Bench, TRUE};

pub(crate) fn measure(bench: &Bench) {
    bench.0.write("floor.c", include_str!("floor.c"));
    bench.shell("cc -O2 -static -o ../floor ../floor.c");
    let program = bench.0.path("floor");
    let floor =
        |mode, words: &[&str]| bench.command(&[&[program.to_str().unwrap(), mode], words].concat());

    let bubblewrap = bench.command(&[&BUBBLEWRAP[..], &TRUE].concat());
    let mut all = [floor("isolate", &TRUE), bubblewrap, bench.command(&TRUE)];
    let times = in_turns(500, &mut all, || {});
    row(("floor: namespaces and mounts", &times[0]), ("bubblewrap", &times[1]), None);
    row(("the same", &times[0]), ("unsandboxed", &times[2]), None);

    make_an_archive(bench);
    let mut all = [floor("watch", &UNPACK), bench.command(&UNPACK)];
    let times = in_turns(9, &mut all, || bench.shell("sync"));
    row(("floor: unpack and delete, watched", &times[0]), ("unsandboxed", &times[1]), None);
}
