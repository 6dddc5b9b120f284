# Each step is evaluated from its text, and uses these imports.
# ruff: noqa: F401
import ctypes
import errno
import fcntl
import os
import threading
import time
from socket import socket

from prelude import LOCAL, libc, refused


def describe(path):
    found = os.lstat(path)
    return oct(found.st_mode), found.st_nlink, found.st_uid, found.st_gid, found.st_size


def through_a_pipe():
    os.mkfifo("pipe")
    writer = threading.Thread(target=lambda: open("pipe", "w").write("late"))
    writer.start()
    time.sleep(0.05)
    return open("pipe").read()


def as_another_user():
    may_trace = int(open("/proc/self/status").read().split("CapBnd:")[1].split()[0], 16) >> 19 & 1
    os.mkdir("open")
    os.chmod("open", 0o777)
    if os.fork() == 0:
        try:
            os.setgroups([7])
            os.setgid(65534)
            os.setuid(65534)
            if not may_trace:
                os.execvp("touch", ["touch", "open/theirs"])
            os.open("theirs", NEW, dir_fd=os.open("open", os.O_RDONLY))
            socket().bind((LOCAL, 0))
            print(refused(lambda: open("a", "w")), refused(lambda: os.chmod("a", 0o777)))
        finally:
            os._exit(0)
    os.wait()
    return describe("open/theirs"), open("mine", "w") and describe("mine")


W, NEW, temporary = os.O_WRONLY, os.O_WRONLY | os.O_CREAT, os.environ["TMPDIR"]
STEPS = """
os.umask(0o027) * 0
open('a', 'w').write('hello'), describe('a')
os.open('a', NEW | os.O_EXCL)
os.open('missing', W)
os.open('missing/a', NEW)
os.open('a/', W)
os.open('b/', NEW)
os.open('.', W)
os.open('', NEW)
os.open('x' * 256, NEW)
open('a', 'a').write('!'), open('a').read()
fcntl.fcntl(os.open('a', W | os.O_APPEND), fcntl.F_GETFL) & (os.O_APPEND | os.O_NONBLOCK | 3)
os.get_blocking(os.open('a', W | os.O_NONBLOCK))
os.get_inheritable(libc.open(b'a', W)), os.get_inheritable(os.open('a', W))
os.read(os.open('lock', os.O_RDONLY | os.O_CREAT, 0o604), 1), describe('lock')
os.mkdir('d/', 0o777), oct(os.stat('d').st_mode)
os.mkdir('d')
os.mkdir('d/.')
os.mkdir('e', dir_fd=os.open('d', os.O_RDONLY)), os.listdir('d')
os.rmdir('d')
os.rmdir('d/e/.')
os.rmdir('d/e/..')
os.rmdir('a')
os.unlink('d')
os.unlink('a/')
os.symlink('d/new', 'dangling'), open('dangling', 'w').write('x'), describe('d/new')
os.open('dangling', W | os.O_NOFOLLOW)
os.symlink('loop', 'loop'), os.open('loop', NEW)
os.symlink('d/e', 'to-e'), os.rmdir('to-e/')
open('to-e/../up', 'w').write('x'), sorted(os.listdir('d'))
os.link('a', 'd/second'), describe('a')
os.link('a', 'd/second')
os.link('d', 'third')
os.link('dangling', 'fourth', follow_symlinks=False), describe('fourth')
os.rename('d/second', 'moved'), describe('moved')
os.rename('a', 'd')
os.rename('d', 'd/e/f')
os.rename('missing', 'a')
libc.renameat2(-100, b'lock', -100, b'a', 1), ctypes.get_errno()
libc.renameat2(-100, b'lock', -100, b'moved', 2), describe('lock')
open(temporary + '/t', 'w').write('t'), os.rename(temporary + '/t', 't'), describe('t')
os.rename('t', temporary + '/t'), os.chmod(temporary + '/t', 0o600), describe(temporary + '/t')
os.chmod('a', 0o751), describe('a')
os.chmod('dangling', 0o700), describe('d/new')
os.chmod('missing', 0o700)
os.fchmod(os.open('a', os.O_RDONLY), 0o640), describe('a')
os.fchmod(999, 0o640)
os.chmod('a', 0o644, follow_symlinks=False), describe('a')
os.chown('a', -1, os.getgid()), os.lchown('loop', os.getuid(), -1)
os.chown('moved', 1, 1), describe('moved')
os.utime('a', ns=(1, 2000000003)), os.stat('a').st_mtime_ns
os.utime(os.open('a', W), (4, 5)), os.stat('a').st_mtime
os.utime('loop', (6, 7), follow_symlinks=False), os.lstat('loop').st_mtime
os.utime('a'), os.stat('a').st_mtime > 1000
os.truncate('a', 2), open('a').read()
os.truncate('d', 0)
os.ftruncate(os.open('a', W), 1), describe('a')
os.setxattr('a', 'user.k', b'v' * 99), len(os.getxattr('a', 'user.k'))
os.removexattr('a', 'user.k'), os.listxattr('a')
os.write(fd := os.open('d', W | os.O_TMPFILE, 0o600), b'ab'), libc.linkat(-100, b'/proc/self/fd/%d' % fd, -100, b'named', 0x400), describe('named')
open('/dev/fd/%d' % os.open('a', os.O_RDONLY), 'w').write('again'), open('a').read()
os.fchmod(os.pipe()[0], 0o600), os.fchmod(os.memfd_create('m'), 0o700)
through_a_pipe()
os.open('pipe', W | os.O_NONBLOCK)
open('run', 'w').write('#!/bin/sh'), os.chmod('run', 0o700), os.system('./run')
os.getuid() == 0 and as_another_user()
"""
for step in STEPS.strip().splitlines():
    try:
        print(step, "gives", eval(step))
    except OSError as error:
        print(step, "fails with", errno.errorcode[error.errno])
