"""Prints the median milliseconds for a fork of this Python to evaluate one expression, while the others wait."""

import gc
import os
import socket
import time

gc.freeze()
until_exit, held_open = os.pipe()
times = []
for _ in range(100):
    start = time.perf_counter()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if not os.fork():
            os.close(held_open)
            theirs.send(repr(eval(theirs.recv(99))).encode())
            os.read(until_exit, 1)
            os._exit(0)
        ours.send(b"1 + 1")
        ours.recv(99)
    times.append(time.perf_counter() - start)
print(sorted(times)[50] * 1e3)
