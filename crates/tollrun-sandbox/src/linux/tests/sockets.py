import ctypes
import errno
import os
import select
import struct
import sys
from socket import (
    AF_INET,
    AF_INET6,
    AF_UNIX,
    IPPROTO_SCTP,
    IPPROTO_TCP,
    MSG_FASTOPEN,
    SOCK_DGRAM,
    SOCK_STREAM,
    SOL_SOCKET,
    SO_BINDTODEVICE,
    SO_ERROR,
    TCP_NODELAY,
    create_server,
    if_nameindex,
    inet_aton,
    socket,
    socketpair,
)

from prelude import LOCAL, libc, race, refused

hosts_tcp, hosts_udp = ((LOCAL, int(port)) for port in sys.argv[1:3])
hosts_abstract = "\0" + sys.argv[3]


def talk(server, address):
    client = socket(server.family)
    client.connect(address)
    assert client.connect_ex(address) == errno.EISCONN
    client.sendmsg([b"hel", b"lo"])
    client.close()
    assert server.accept()[0].makefile().read() == "hello"


def packed(address):
    return struct.pack("=H", AF_INET) + struct.pack("!H4s8x", address[1], inet_aton(address[0]))


def udp():
    return socket(AF_INET, SOCK_DGRAM)


for host in (LOCAL, "", "127.0.0.2"):
    server = create_server((host, 0))
    talk(server, server.getsockname())
address = server.getsockname()
server.close()
assert socket().connect_ex(address) == errno.ECONNREFUSED

# This is how programs find a free port.
for kind in (SOCK_STREAM, SOCK_DGRAM):
    with socket(AF_INET, kind) as probe:
        probe.bind((LOCAL, 0))
        address = probe.getsockname()
    socket(AF_INET, kind).bind(address)
for _ in range(1500):
    socket().close()

server, client = create_server((LOCAL, 0), backlog=1000), socket()
client.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
client.bind((LOCAL, 0))
client.setblocking(False)
assert client.connect_ex(server.getsockname()) in (0, errno.EINPROGRESS)
assert select.select([], [client], [], 30)[1] and client.getsockopt(SOL_SOCKET, SO_ERROR) == 0
assert client.getsockopt(IPPROTO_TCP, TCP_NODELAY) and not os.get_blocking(client.fileno())
assert server.accept()[1] == client.getsockname()

echo, client = udp(), udp()
echo.bind(("", 0))
at = (LOCAL, echo.getsockname()[1])
client.sendto(b"one", at)
data, sender = echo.recvfrom(9)
echo.sendmsg([data, b"!"], [], 0, sender)
assert client.recvfrom(9) == (b"one!", at)
client.connect(at)
assert [client.send(b"a"), os.write(client.fileno(), b"bb"), os.writev(client.fileno(), [b"c", b"cc"])] == [1, 2, 3]
assert [echo.recv(9) for _ in range(3)] == [b"a", b"bb", b"ccc"]

for name in ("own.sock", os.environ["TMPDIR"] + "/own.sock", hosts_abstract + "-own"):
    unix = socket(AF_UNIX)
    unix.bind(name)
    unix.listen()
    talk(unix, name)
left, right = socketpair(AF_UNIX, SOCK_DGRAM)
left.send(b"a"), left.send(b"b")
assert right.recv(9) == b"a"

assert "lo" in dict(if_nameindex()).values()
loop, waiting = select.epoll(), socket()
waiting.setblocking(False)
loop.register(waiting)
assert waiting.connect_ex(address) == errno.ECONNREFUSED
waiting.close()
assert loop.poll(0) == []

for host in (LOCAL, "0.0.0.0"):
    refused(lambda: socket().connect((host, hosts_tcp[1])))
refused(lambda: socket(AF_INET6).connect(("::ffff:127.0.0.1", hosts_tcp[1])))
refused(lambda: socket().sendto(b"x", MSG_FASTOPEN, hosts_tcp))
refused(lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, hosts_tcp))
refused(lambda: socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP))
refused(lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""))
refused(lambda: create_server(("127.0.0.2", hosts_tcp[1])))
refused(lambda: udp().connect(hosts_udp))
for sender in (udp(), client, client.dup()):
    refused(lambda: sender.sendto(b"x", hosts_udp))
    refused(lambda: sender.sendmsg([b"x"], [], 0, hosts_udp))
os.rename("host.sock", "renamed.sock")
for name in ("../host.sock", "renamed.sock", hosts_abstract):
    refused(lambda: socket(AF_UNIX).connect(name))
refused(lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "../datagrams.sock"))
try:
    left.sendmsg([b"x"], [], 0, "../datagrams.sock")
except OSError:
    pass


def connect():
    with socket() as client:
        libc.connect(client.fileno(), address, 16)


address = ctypes.create_string_buffer(16)
race(address, packed(server.getsockname()), packed(hosts_tcp), connect)
race(address, packed(at), packed(hosts_udp), lambda: libc.sendto(echo.fileno(), b"x", 1, 0, address, 16))
