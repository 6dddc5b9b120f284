// The kernel's part of a warm run, in four designs. Usage: designs ROUNDS COMMAND...
//
// It takes turns between them and a bare spawn, and prints the nanoseconds of each in one line for each round. All have
// their user and network namespaces made beforehand, as an environment does. None examines a file, serves a mask,
// reads output or records anything.
//
//   built    Each run builds its mounts and installs its filter. This is what tollrun does.
//   copied   Each run copies a finished set of mounts, and gets its own /proc, /dev/shm, terminals and filter.
//   ahead    Each run builds its mounts and installs its filter before it is asked for. Only the rest is timed.
//   forked   One process is confined once, and forks each command. Runs then share mounts, PID namespace and filter.
//
// The last figure is for a run with no sandbox. It has a session of its own, a process that keeps its timeout, a look at
// its start time for the record, and a look for leftovers.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/mount.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call) ({ long result = (call); if (result < 0) err(1, "%s", #call); result; })

static char **command, stacks[2][1 << 16] __attribute__((aligned(16)));
static int runs_so_far;

static void write_file(const char *path, const char *format, unsigned id) {
    int file = CHECK(open(path, O_WRONLY | O_CLOEXEC));
    CHECK(dprintf(file, format, id, id));
    close(file);
}

static void mount_new(const char *kind, const char *target, const char *options) {
    CHECK(syscall(SYS_mount, kind, target, kind, MS_NOSUID, options));
}

static int detach(const char *path) {
    return CHECK(syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | AT_RECURSIVE | O_CLOEXEC));
}

static void attach(int tree, const char *path) {
    CHECK(syscall(SYS_move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH));
    close(tree);
}

static void make_read_only(int tree, const char *path) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    CHECK(syscall(SYS_mount_setattr, tree, path, AT_RECURSIVE | AT_EMPTY_PATH, &read_only, sizeof read_only));
}

// The workspace is the current directory, and the home and `layers` are beside it.
static void build_the_mounts(void) {
    char work[32], options[160];
    // A volatile overlay takes a new work directory each time.
    snprintf(work, sizeof work, "../layers/%d", runs_so_far);
    CHECK(mkdir(work, 0700));
    snprintf(options, sizeof options, "userxattr,volatile,lowerdir=../home/.cache,upperdir=../layers/upper%d,workdir=%s",
             runs_so_far < 2 ? runs_so_far : 2, work);
    mount_new("overlay", "../layers/merged", options);

    const char *devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};
    int trees[6], workspace = detach("."), cache = detach("../layers/merged");
    for (int nth = 0; nth < 6; nth++) trees[nth] = detach(devices[nth]);
    make_read_only(AT_FDCWD, "/");
    attach(workspace, "../workspace");
    attach(cache, "../home/.cache");
    const char *covers[][2] = {{"../workspace/.git/hooks", "../workspace/.git/hooks"},
                               {"../workspace/.git/config", "../workspace/.git/config"},
                               {"../layers/empty", "../home/.ssh"}, {"../layers/empty", "../layers"}};
    for (int nth = 0; nth < 4; nth++) {
        int tree = detach(covers[nth][0]);
        make_read_only(tree, "");
        attach(tree, covers[nth][1]);
    }
    mount_new("tmpfs", "/dev", "");
    for (int nth = 0; nth < 6; nth++) {
        CHECK(mknod(devices[nth], S_IFREG, 0));
        attach(trees[nth], devices[nth]);
    }
    CHECK(mkdir("/dev/shm", 0777));
    CHECK(mkdir("/dev/pts", 0777));
}

static void mount_what_is_its_own(void) {
    mount_new("proc", "/proc", "");
    mount_new("devpts", "/dev/pts", "");
}

static void confine(void) {
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_WRITE_FILE};
    int ruleset = CHECK(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled.handled_access_fs, 0));
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_WRITE_FILE, open("../workspace", O_PATH | O_CLOEXEC)};
    CHECK(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(syscall(SYS_landlock_restrict_self, ruleset, 0));
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
}

static void run_to_its_end(int (*child)(void *), int namespaces, char *stack) {
    int status, pid = CHECK(clone(child, stack + sizeof *stacks, CLONE_VM | CLONE_VFORK | SIGCHLD | namespaces, NULL));
    CHECK(waitpid(pid, &status, 0));
    if (status != 0) errx(1, "a run has failed");
}

static int bare_command(void *unused) { return CHECK(execv(command[0], command)); }

static int confined_command(void *unused) {
    confine();
    return bare_command(NULL);
}

static int building_init(void *unused) {
    build_the_mounts();
    mount_what_is_its_own();
    run_to_its_end(confined_command, 0, stacks[1]);
    return 0;
}

static int copying_init(void *unused) {
    mount_what_is_its_own();
    mount_new("tmpfs", "/dev/shm", "");
    run_to_its_end(confined_command, 0, stacks[1]);
    return 0;
}

static const int OF_A_RUN = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC;

static void bare(void) { run_to_its_end(bare_command, 0, stacks[0]); }
static void built(void) { run_to_its_end(building_init, OF_A_RUN, stacks[0]); }
static void copied(void) { run_to_its_end(copying_init, OF_A_RUN, stacks[0]); }

// The next run, which waits just before its exec.
static struct { int init, ready[2], start[2]; } next;

static int waiting_command(void *unused) {
    char order;
    confine();
    CHECK(write(next.ready[1], "", 1));
    CHECK(read(next.start[0], &order, 1));
    return bare_command(NULL);
}

static int early_init(void *unused) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    build_the_mounts();
    mount_what_is_its_own();
    run_to_its_end(waiting_command, 0, stacks[1]);
    return 0;
}

static void build_the_next_run(void) {
    char word;
    CHECK(pipe2(next.ready, O_CLOEXEC));
    CHECK(pipe2(next.start, O_CLOEXEC));
    runs_so_far++;
    next.init = CHECK(clone(early_init, stacks[0] + sizeof *stacks, CLONE_VM | SIGCHLD | OF_A_RUN, NULL));
    close(next.ready[1]);
    close(next.start[0]);
    if (read(next.ready[0], &word, 1) != 1) errx(1, "a run could not be built");
    close(next.ready[0]);
}

static void ahead(void) {
    int status;
    CHECK(write(next.start[1], "", 1));
    close(next.start[1]);
    CHECK(waitpid(next.init, &status, 0));
    if (status != 0) errx(1, "a run has failed");
}

static int command_in_a_session(void *unused) {
    CHECK(setsid());
    return bare_command(NULL);
}

static int timer(void *leader) {
    CHECK(setpgid(0, 0));
    CHECK(syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE));
    struct pollfd watched[] = {{syscall(SYS_pidfd_open, *(int *)leader, 0), POLLIN}, {syscall(SYS_pidfd_open, getppid(), 0), POLLIN}};
    poll(watched, 2, -1);
    return poll(watched + 1, 1, -1);
}

static void read_file(const char *format, int id) {
    char path[64], content[1024];
    snprintf(path, sizeof path, format, id);
    int file = CHECK(open(path, O_RDONLY | O_CLOEXEC));
    CHECK(read(file, content, sizeof content));
    close(file);
}

static void unconfined(void) {
    int leader = CHECK(clone(command_in_a_session, stacks[0] + sizeof *stacks, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
    int keeper = CHECK(clone(timer, stacks[1] + sizeof *stacks, CLONE_VM | CLONE_FILES | SIGCHLD, &leader));
    read_file("/proc/%d/stat", leader);
    siginfo_t end;
    CHECK(waitid(P_PID, leader, &end, WEXITED | WNOWAIT));
    if (end.si_status != 0) errx(1, "a run has failed");
    read_file("/proc/sys/kernel/ns_last_pid", 0);
    CHECK(kill(keeper, SIGKILL));
    CHECK(waitpid(keeper, NULL, 0));
    CHECK(waitpid(leader, NULL, 0));
}

static long time_of(void (*run)(void)) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    run();
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec;
}

// A process with finished mounts, which times one run for each byte that it is sent.
struct server { int orders, times; };

static struct server start_a_server(void (*run)(void), int is_confined) {
    int orders[2], times[2];
    CHECK(pipe2(orders, O_CLOEXEC));
    CHECK(pipe2(times, O_CLOEXEC));
    if (CHECK(fork()) == 0) {
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        CHECK(unshare(CLONE_NEWNS));
        build_the_mounts();
        if (is_confined) confine();
        for (char order; read(orders[0], &order, 1) == 1;) {
            long time = time_of(run);
            CHECK(write(times[1], &time, sizeof time));
        }
        _exit(0);
    }
    close(times[1]);
    runs_so_far++;
    return (struct server){orders[1], times[0]};
}

static long ask(struct server server) {
    long time;
    CHECK(write(server.orders, "", 1));
    if (read(server.times, &time, sizeof time) != sizeof time) errx(1, "a server has ended");
    return time;
}

int main(int count, char **arguments) {
    command = arguments + 2;
    unsigned user = geteuid(), group = getegid();
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET));
    write_file("/proc/self/setgroups", "deny", 0);
    write_file("/proc/self/uid_map", "%u %u 1", user);
    write_file("/proc/self/gid_map", "%u %u 1", group);
    struct server copying = start_a_server(copied, 0), forking = start_a_server(bare, 1);
    for (int round = atoi(arguments[1]); round > 0; round--, runs_so_far++) {
        // This one takes the cost of what the last round has left the kernel to clear up.
        bare();
        printf("%ld", time_of(bare));
        printf(" %ld", time_of(built));
        printf(" %ld", ask(copying));
        build_the_next_run();
        printf(" %ld", time_of(ahead));
        printf(" %ld", ask(forking));
        printf(" %ld\n", time_of(unconfined));
    }
}
