"""Does the file operations that its arguments name, in the current directory.

Each argument is OPERATION,FIRST,SECOND. A number chooses among the paths that are there by then, or
among the names that could be. An operation that fails is passed over.
"""

import ctypes
import mmap
import os
import shutil
import sys

NAMES = [b"a", b"b", b"c d", b"\xff\n"]
# Each way of keeping a file has its own range of sizes.
SIZES = [0, 1, 7, 7, 7, 300, 70_000, 1_100_000]
AT_FDCWD, AT_SYMLINK_FOLLOW, RENAME_EXCHANGE = -100, 0x400, 2


def tree():
    return sorted(
        os.path.join(top, name) for top, *lists in os.walk(b".") for names in lists for name in names
    )


def existing(number):
    paths = tree() or [b"./a"]
    return paths[number % len(paths)]


def anywhere(number):
    directories = [b".", *(it for it in tree() if os.path.isdir(it))]
    return os.path.join(directories[number // len(NAMES) % len(directories)], NAMES[number % len(NAMES)])


def content(number):
    return bytes([97 + number % 3]) * SIZES[number % len(SIZES)]


def opened(path, flags):
    # A named pipe must not block.
    return os.fdopen(os.open(path, flags | os.O_NONBLOCK, 0o644), "wb", buffering=0)


def write(path, flags, number):
    if os.path.isfile(path) or not os.path.exists(path):
        with opened(path, os.O_WRONLY | flags) as file:
            file.write(content(number))


def write_mapped(path):
    with opened(path, os.O_RDWR) as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] ^= 1


def mode(path, number):
    modes = [0o755, 0o700, 0o555] if os.path.isdir(path) else [0o644, 0o600, 0o755, 0o444]
    return modes[number % len(modes)]


def by_descriptor(path, act):
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        act(descriptor)
    finally:
        os.close(descriptor)


def save_as_an_editor_does(path, number):
    write(path + b"~", os.O_CREAT | os.O_EXCL, number)
    os.rename(path + b"~", path)


def link_a_nameless_file(path, number):
    with opened(b".", os.O_TMPFILE | os.O_WRONLY) as file:
        file.write(content(number))
        ctypes.CDLL(None).linkat(AT_FDCWD, b"/proc/self/fd/%d" % file.fileno(), AT_FDCWD, path, AT_SYMLINK_FOLLOW)


def turn_into_a_directory(path, number):
    os.unlink(path)
    os.mkdir(path)
    write(os.path.join(path, b"a"), os.O_CREAT, number)


def remove_tree(path):
    # Older Pythons would block on a named pipe.
    if os.path.isdir(path):
        shutil.rmtree(path)


def turn_into_a_file(path, number):
    remove_tree(path)
    write(path, os.O_CREAT, number)


def link(path, name):
    # The other names of a named pipe are not followed.
    if os.path.islink(path) or os.path.isfile(path):
        os.link(path, name, follow_symlinks=False)


def exchange(one, other):
    ctypes.CDLL(None).renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE)


OPERATIONS = {
    "create": lambda a, b: write(anywhere(a), os.O_CREAT | os.O_TRUNC, b),
    "overwrite": lambda a, b: write(existing(a), os.O_TRUNC, b),
    "append": lambda a, b: write(existing(a), os.O_APPEND, b),
    "truncate": lambda a, b: os.truncate(existing(a), b % 9),
    "map": lambda a, _: write_mapped(existing(a)),
    "save": lambda a, b: save_as_an_editor_does(existing(a), b),
    "reopen": lambda a, b: by_descriptor(existing(a), lambda it: write(f"/proc/self/fd/{it}", 0, b)),
    "nameless": lambda a, b: link_a_nameless_file(anywhere(a), b),
    "mkdir": lambda a, _: os.mkdir(anywhere(a)),
    "mkfifo": lambda a, _: os.mkfifo(anywhere(a)),
    "unlink": lambda a, _: os.unlink(existing(a)),
    "rmtree": lambda a, _: remove_tree(existing(a)),
    "rename": lambda a, b: os.rename(existing(a), anywhere(b)),
    "replace": lambda a, b: os.rename(existing(a), existing(b)),
    "exchange": lambda a, b: exchange(existing(a), existing(b)),
    "link": lambda a, b: link(existing(a), anywhere(b)),
    "symlink": lambda a, b: os.symlink(NAMES[b % len(NAMES)], anywhere(a)),
    "chmod": lambda a, b: os.chmod(existing(a), mode(existing(a), b)),
    "fchmod": lambda a, b: by_descriptor(existing(a), lambda it: os.fchmod(it, mode(existing(a), b))),
    "to-directory": lambda a, b: turn_into_a_directory(existing(a), b),
    "to-file": lambda a, b: turn_into_a_file(existing(a), b),
}

for argument in sys.argv[1:]:
    name, first, second = argument.split(",")
    try:
        OPERATIONS[name](int(first), int(second))
    except (OSError, ValueError):
        continue
