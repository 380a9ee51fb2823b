# SPDX-License-Identifier: BSD-3-Clause
"""fake_process.py ANSWER [PID]: answers `monarch_info --pid` with the file ANSWER.

It prints "pid NUMBER" once it listens, under its own number or under PID.
"""

import os
import socket
import sys


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        answer = file.read()
    pid = sys.argv[2] if len(sys.argv) > 2 else os.getpid()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(f"\0monarch/{os.stat('/proc/self/ns/pid').st_ino}/{pid}")
    print("pid", os.getpid(), flush=True)
    while True:
        request, sender = listener.recvfrom(64)
        listener.sendto(b"" if any(request) else answer, sender)


main()
