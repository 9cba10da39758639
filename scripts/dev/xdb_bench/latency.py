"""A loopback proxy that adds a round trip and leaves the bandwidth alone."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit

ROUND_TRIP = 0.020
READ_BYTES = 256 * 1024
# Up to 8 MB in flight each way, much like a TCP window.
READS_IN_FLIGHT = 32


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def delay(sender: socket.socket, receiver: socket.socket) -> None:
    in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue(READS_IN_FLIGHT)

    def deliver() -> None:
        while (packet := in_flight.get())[1]:
            time.sleep(max(0, packet[0] - time.monotonic()))
            with contextlib.suppress(OSError):
                receiver.sendall(packet[1])
        with contextlib.suppress(OSError):
            receiver.shutdown(socket.SHUT_RDWR)

    delivery = in_background(deliver)
    with contextlib.suppress(OSError):
        while data := sender.recv(READ_BYTES):
            in_flight.put((time.monotonic() + ROUND_TRIP / 2, data))
    in_flight.put((0, b""))
    delivery.join()


def distant(url: str) -> str:
    """The same server, further away. The proxy lasts as long as this process."""
    parts = urlsplit(url)
    listener = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        client, _ = listener.accept()
        in_background(serve)
        with client, socket.create_connection((parts.hostname, parts.port or 0)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = in_background(lambda: delay(server, client))
            delay(client, server)
            answers.join()

    in_background(serve)
    login = parts.netloc.rpartition("@")[0]
    return parts._replace(netloc=f"{login}@127.0.0.1:{listener.getsockname()[1]}").geturl()
