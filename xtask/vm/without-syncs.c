// Runs a program for which every call that syncs returns at once. With ONLY_THE_SPOOL, only `fdatasync` does: the
// spool syncs its files by that, and SQLite by `fsync`.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SKIP(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO)

int main(int count, char **arguments) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        SKIP(SYS_fdatasync),
#ifndef ONLY_THE_SPOOL
        SKIP(SYS_fsync),
        SKIP(SYS_syncfs),
        SKIP(SYS_sync_file_range),
#endif
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    if (count > 1 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
        execv(arguments[1], arguments + 1);
    }
    return 127;
}
