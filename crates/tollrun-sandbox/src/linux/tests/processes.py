import ctypes
import errno
import fcntl
import os
import pty
import signal
import subprocess
import sys
import threading

from prelude import libc, refused

stranger, their_terminal = int(sys.argv[1]), sys.argv[2]
for target in (stranger, -stranger, os.getppid()):
    refused(lambda: os.kill(target, signal.SIGTERM))
refused(lambda: signal.pidfd_send_signal(os.pidfd_open(stranger), signal.SIGTERM))
reader, writer = os.pipe()
try:
    fcntl.fcntl(reader, fcntl.F_SETOWN, stranger)
except PermissionError:
    pass
fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
os.write(writer, b"x")

for sign in (1, -1):
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    os.kill(sign * child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM
assert refused(lambda: os.kill(child.pid, 0)) == errno.ESRCH
signal.pthread_kill(threading.get_ident(), 0)


def give_up(*_):
    raise TimeoutError


os.mkfifo("unread")
signal.signal(signal.SIGALRM, give_up)
signal.setitimer(signal.ITIMER_REAL, 0.1)
assert refused(lambda: open("unread", "w")) is None

libc.shmat.restype = ctypes.c_long
segment = libc.shmget(0, 4096, 0o600)
assert libc.shmat(segment, None, 0) != -1 and libc.shmat(int(sys.argv[3]), None, 0) == -1
print(segment)

for _ in range(100):
    master, terminal = os.openpty()
    os.write(again := os.open(os.ttyname(terminal), os.O_WRONLY), b"x")
    assert os.read(master, 1) == b"x"
    for descriptor in (master, terminal, again):
        os.close(descriptor)
assert pty.spawn(["sh", "-c", "test -t 0 && echo >/dev/tty && echo >/dev/stderr"]) == 0
for mode in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR):
    refused(lambda: os.open(their_terminal, mode))
