//! Starts a process in the caller's memory. This is the only code that differs by processor.
#![expect(unsafe_code, reason = "the new process begins on another stack, which Rust cannot say")]

use core::arch::asm;
use core::ptr;
use core::sync::atomic::AtomicI32;

use syscalls::{Errno, Sysno};

use super::stack::Stack;
use super::sys;

/// Starts a process that runs `entry(argument)` on `stack`, and returns its id.
///
/// The kernel also stores that id in `pid` before the process runs. So others can learn it even if
/// the caller is killed before this function returns. With `CLONE_CHILD_CLEARTID`, the kernel clears `pid`
/// once the process has left this memory, so `pid` must then last as long as `stack`.
///
/// # Safety
/// Nothing else may use `stack`. It and `argument` must stay valid until the process has ended or
/// called `exec`. `entry` must keep the rules in this crate's documentation. All signals must be
/// blocked, so that the process never runs one of the host's handlers.
pub(crate) unsafe fn clone<T: Sync>(
    flags: i32,
    stack: &Stack,
    pid: &AtomicI32,
    entry: extern "C" fn(&T) -> !,
    argument: &T,
) -> sys::Result<i32> {
    let flags = (flags | libc::CLONE_VM | libc::CLONE_PARENT_SETTID).cast_unsigned() as usize;
    let (number, argument) = (Sysno::clone as usize, ptr::from_ref(argument));
    let result: usize;
    // SAFETY: the child calls `entry` and never comes back to this frame. The parent sees a plain
    // system call, which changes only `pid` and the registers that are named here.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "xor ebp, ebp",
            "mov rdi, r12",
            "call r13",
            "2:",
            inlateout("rax") number => result,
            in("rdi") flags, in("rsi") stack.top(), in("rdx") pid.as_ptr(),
            in("r10") pid.as_ptr(), in("r8") 0_usize,
            in("r12") argument, in("r13") entry,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            "cbnz x0, 2f",
            "mov x29, xzr",
            "mov x0, x9",
            "blr x10",
            "2:",
            in("x8") number,
            inlateout("x0") flags => result, in("x1") stack.top(), in("x2") pid.as_ptr(),
            in("x3") 0_usize, in("x4") pid.as_ptr(),
            in("x9") argument, in("x10") entry,
            options(nostack),
        );
    }
    Errno::from_ret(result).map(sys::to_int)
}
