// The smallest programs that do the kernel's part of a run. Usage: floor isolate|watch|examine COMMAND...,
// or floor read FILE.
//
// `isolate` gives the command the namespaces and mounts that the default policy needs in any workspace. It
// leaves out the masks, the caches' overlay, Landlock and the filter. `watch` stops the calls by which tar and
// rm change files, and lets each go on without a look at it. `examine` also makes the fewest calls that tell which
// file each is about, and notes each new name in a journal. `read` copies a file into memory on two processors.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/mount.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) ({ long result = (call); if (result < 0) err(1, "%s", #call); result; })
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define WATCH(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), RETURN(SECCOMP_RET_USER_NOTIF)
// This is SECCOMP_IOCTL_NOTIF_SET_FLAGS, which older headers lack. Its flag 1 keeps both sides on one processor.
#define SET_FLAGS _IOW('!', 4, __u64)

static char **command;
static char stack[1 << 16] __attribute__((aligned(16)));
static unsigned user, group;
static int listener;

static void write_file(const char *path, const char *format, unsigned id) {
    int file = CHECK(open(path, O_WRONLY | O_CLOEXEC));
    CHECK(dprintf(file, format, id, id));
    close(file);
}

static void mount_new(const char *kind, const char *target) {
    CHECK(syscall(SYS_mount, kind, target, kind, MS_NOSUID, NULL));
}

static int run_isolated(void *unused) {
    write_file("/proc/self/setgroups", "deny", 0);
    write_file("/proc/self/uid_map", "%u %u 1", user);
    write_file("/proc/self/gid_map", "%u %u 1", group);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    CHECK(ioctl(CHECK(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), SIOCSIFFLAGS, &loopback));

    int workspace = CHECK(syscall(SYS_open_tree, AT_FDCWD, ".", OPEN_TREE_CLONE | O_CLOEXEC));
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    CHECK(syscall(SYS_mount_setattr, AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only));
    CHECK(syscall(SYS_move_mount, workspace, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH));
    mount_new("proc", "/proc");
    mount_new("tmpfs", "/tmp");
    mount_new("tmpfs", "/dev");
    return CHECK(execvp(command[0], command));
}

static int run_watched(void *unused) {
    struct sock_filter code[] = {
        LOAD(nr),
        WATCH(SYS_mkdirat), WATCH(SYS_unlinkat), WATCH(SYS_utimensat),
        WATCH(SYS_fchmod), WATCH(SYS_fchmodat), WATCH(SYS_fchown), WATCH(SYS_fchownat),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1),
        RETURN(SECCOMP_RET_USER_NOTIF),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    listener = CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
    return CHECK(execvp(command[0], command));
}

static void examine(struct seccomp_notif *call, int journal) {
    static int caller, descriptors = -1;
    char name[256] = "", directory[4096], link[32], path[4400];
    if (call->pid != caller) {
        close(descriptors);
        sprintf(link, "/proc/%d/fd", caller = call->pid);
        descriptors = CHECK(open(link, O_PATH));
    }
    int number = call->data.nr, start = call->data.args[0];
    if (number != SYS_fchmod && number != SYS_fchown && call->data.args[1]) {
        struct iovec here = {name, sizeof name - 1}, there = {(void *)call->data.args[1], sizeof name - 1};
        CHECK(process_vm_readv(caller, &here, 1, &there, 1, 0));
    }
    sprintf(link, start == AT_FDCWD ? "../cwd" : "%d", start);
    int length = CHECK(readlinkat(descriptors, link, directory, sizeof directory));
    if (number == SYS_openat || number == SYS_mkdirat) {
        struct stat found;
        length = sprintf(path, "%.*s/%s", length, directory, name);
        if (lstat(path, &found) < 0) CHECK(write(journal, path, length));
    }
}

static int read_on_two_processors(const char *path) {
    static char block[1 << 20];
    int file = CHECK(open(path, O_RDONLY)), is_the_child = CHECK(fork()) == 0;
    for (off_t nth = is_the_child; CHECK(pread(file, block, sizeof block, nth * sizeof block)) > 0; nth += 2) {}
    return !is_the_child && wait(NULL) < 0;
}

static void exit_as_the_child(int unused) {
    int status;
    CHECK(wait(&status));
    _exit(status != 0);
}

int main(int count, char **arguments) {
    command = arguments + 2, user = geteuid(), group = getegid();
    int sharing = CLONE_VM | CLONE_VFORK | SIGCHLD;
    if (strcmp(arguments[1], "read") == 0) return read_on_two_processors(arguments[2]);
    if (strcmp(arguments[1], "isolate") == 0) {
        int namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC;
        CHECK(clone(run_isolated, stack + sizeof stack, sharing | namespaces, NULL));
        exit_as_the_child(0);
    }
    int examines = strcmp(arguments[1], "examine") == 0;
    int journal = CHECK(open("../journal", O_CREAT | O_TRUNC | O_WRONLY | O_APPEND | O_CLOEXEC, 0600));
    signal(SIGCHLD, exit_as_the_child);
    CHECK(clone(run_watched, stack + sizeof stack, sharing | CLONE_FILES, NULL));
    ioctl(listener, SET_FLAGS, 1);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
        if (examines) examine(&call, journal);
        struct seccomp_notif_resp go_on = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on);
    }
}
