import ctypes
import os

from prelude import libc, race, refused

temporary = os.environ["TMPDIR"]
open("mine", "w").close()
os.makedirs("tree/fish")
for file in (".git/config", ".git/hooks/old", "a/kept", "../out"):
    os.symlink(os.path.abspath(file), "link")
    held = os.open(file, os.O_RDONLY)
    for name in (file, "link", f"/proc/self/fd/{held}", f"tree/../{file}"):
        refused(lambda: open(name, "a"))
        refused(lambda: os.open(name, os.O_RDONLY | os.O_TRUNC))
        refused(lambda: os.truncate(name, 0))
        refused(lambda: os.chmod(name, 0o777))
        refused(lambda: os.utime(name))
        refused(lambda: os.setxattr(name, "user.a", b""))
        for second in (b"second", f"{temporary}/second".encode()):
            assert libc.linkat(-100, name.encode(), -100, second, 0x400) == -1
    refused(lambda: os.fchmod(held, 0o777))
    refused(lambda: os.unlink(file))
    refused(lambda: os.rename(file, "moved"))
    refused(lambda: os.rename("mine", file))
    assert libc.renameat2(-100, b"mine", -100, file.encode(), 2) == -1
    os.unlink("link")

    path = ctypes.create_string_buffer(64)
    for call in (
        lambda: os.close(fd) if (fd := libc.open(path, os.O_WRONLY | os.O_TRUNC)) >= 0 else 0,
        lambda: libc.chmod(path, 0o700),
    ):
        race(path, b"mine\0", file.encode() + b"\0", call)

for directory in (".git", ".git/hooks", "a"):
    refused(lambda: os.rename(directory, "moved"))
    refused(lambda: os.rename(directory, f"{temporary}/moved"))
for new in (".git/hooks/pre-push", ".mcp.json", "../new"):
    refused(lambda: open(new, "w"))
    refused(lambda: os.mkdir(new))
    refused(lambda: os.symlink("mine", new))
    refused(lambda: os.link("mine", new))
    refused(lambda: os.rename("mine", new))
refused(lambda: os.rename("tree", ".config"))
refused(lambda: open(f"/proc/{os.getppid()}/mem", "r+b"))
open(".git/index", "w").close()
open("a/beside", "w").close()
