"""What the other programs share. Importing it sends their output to the file `printed`."""

import ctypes
import sys
import threading
import time

sys.stdout = sys.stderr = open("printed", "w", buffering=1)
LOCAL = "127.0.0.1"
libc = ctypes.CDLL(None, use_errno=True)


def refused(action):
    try:
        action()
    except OSError as error:
        return error.errno
    raise AssertionError("it was let through")


def race(buffer, one, other, action):
    """Repeats the action while another thread keeps changing the buffer that it passes."""
    done = []

    def flip():
        while not done:
            ctypes.memmove(buffer, one, len(one))
            ctypes.memmove(buffer, other, len(other))

    sys.setswitchinterval(0.0001)
    threading.Thread(target=flip, daemon=True).start()
    end = time.monotonic() + 1
    for _ in range(500):
        action()
        if time.monotonic() > end:
            break
    done.append(True)
