#!/usr/bin/env python3
"""Measures a long live run: 20,000 messages a second over loopback, with connections that come and go.

    benches/watch.py BINARY soak MINUTES    `top` with alerts, metrics and a ring: memory, drops and a late finding
    benches/watch.py BINARY cost SECONDS    CPU time of `top` and `--metrics` beside `live --show summary`

It needs root and tmux, and plays both ends of each connection in a network namespace of its own.
"""

import http.client
import http.server
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

RATE = 20_000
BATCH = 10
PAIRS = 20
QUEUES = 10


def short(text: bytes) -> bytes:
    return bytes([len(text)]) + text


def long(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def frame(kind: int, channel: int, payload: bytes) -> bytes:
    return struct.pack(">BH", kind, channel) + long(payload) + b"\xce"


def method(channel: int, class_id: int, method_id: int, arguments: bytes) -> bytes:
    return frame(1, channel, struct.pack(">HH", class_id, method_id) + arguments)


class Connection:
    """Both ends of one connection, as far as the client's password."""

    def __init__(self, listener: socket.socket, user: bytes) -> None:
        self.client = socket.create_connection(listener.getsockname())
        self.broker, _ = listener.accept()
        for end in (self.client, self.broker):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.talk(b"AMQP\0\0\x09\x01", method(0, 10, 10, b"\0\x09" + long(b"") + long(b"PLAIN") + long(b"en_US")))
        login = long(b"") + short(b"PLAIN") + long(b"\0" + user + b"\0secret") + short(b"en_US")
        self.talk(method(0, 10, 11, login), b"")

    def talk(self, request: bytes, answer: bytes) -> None:
        for sender, receiver, data in ((self.client, self.broker, request), (self.broker, self.client, answer)):
            if data:
                sender.sendall(data)
                receiver.recv(len(data), socket.MSG_WAITALL)

    def admit(self, queue: bytes) -> "Connection":
        tune = struct.pack(">HIH", 2047, 131072, 0)
        self.talk(b"", method(0, 10, 30, tune))
        self.talk(method(0, 10, 31, tune) + method(0, 10, 40, short(b"/") + b"\0\0"), method(0, 10, 41, b"\0"))
        self.talk(method(1, 20, 10, b"\0"), method(1, 20, 11, long(b"")))
        declared = short(queue) + struct.pack(">II", 0, 0)
        self.talk(method(1, 50, 10, b"\0\0" + short(queue) + b"\2" + long(b"")), method(1, 50, 11, declared))
        return self

    def close(self) -> None:
        self.client.close()
        self.broker.close()


class Pair:
    """A publisher with confirms, and a consumer with acks, on one queue."""

    def __init__(self, listener: socket.socket, number: int) -> None:
        queue = b"jobs-%d" % (number % QUEUES)
        self.publisher = Connection(listener, b"shop").admit(queue)
        self.publisher.talk(method(1, 85, 10, b"\0"), method(1, 85, 11, b""))
        self.consumer = Connection(listener, b"worker").admit(queue)
        consume = b"\0\0" + short(queue) + short(b"c") + b"\0" + long(b"")
        self.consumer.talk(method(1, 60, 20, consume), method(1, 60, 21, short(b"c")))
        self.publish = method(1, 60, 40, b"\0\0\0" + short(queue) + b"\0")
        self.deliver = method(1, 60, 60, short(b"c") + b"TAG_HERE\0\0" + short(queue)).split(b"TAG_HERE")
        self.header = frame(2, 1, struct.pack(">HHQH", 60, 0, 100, 0)) + struct.pack(">BHI", 3, 1, 100)
        self.sent = 0

    def trade(self, first: int) -> None:
        contents = [self.header + b"%0100d\xce" % number for number in range(first, first + BATCH)]
        before, after = self.deliver
        deliveries = [before + (self.sent + n).to_bytes(8, "big") + after + own for n, own in enumerate(contents, 1)]
        self.sent += BATCH
        ack = method(1, 60, 80, struct.pack(">QB", self.sent, 1))
        self.publisher.talk(self.publish + self.publish.join(contents), ack)
        self.consumer.talk(b"", b"".join(deliveries))
        self.consumer.talk(ack, b"")


class Estate:
    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 5672))
        self.pairs = [Pair(self.listener, number) for number in range(PAIRS)]
        self.sent = 0

    def run(self, seconds: float) -> None:
        """Five times a second, a pair leaves and a new one comes."""
        began, first = time.monotonic(), self.sent
        while self.sent - first < seconds * RATE:
            time.sleep(max(0, began + (self.sent - first) / RATE - time.monotonic()))
            for pair in self.pairs:
                pair.trade(self.sent)
                self.sent += BATCH
            if self.sent % (RATE // 5) == 0:
                place = self.sent // (RATE // 5) % PAIRS
                self.pairs[place].publisher.close()
                self.pairs[place].consumer.close()
                self.pairs[place] = Pair(self.listener, place)

    def refuse_login(self) -> None:
        connection = Connection(self.listener, b"intruder")
        connection.talk(b"", method(0, 10, 50, struct.pack(">H", 403) + short(b"ACCESS_REFUSED") + bytes(4)))
        connection.close()


class Tool:
    """The product in a terminal."""

    def __init__(self, folder: Path, command: list[str]) -> None:
        self.tmux = ["tmux", "-S", tempfile.mkdtemp(dir=folder) + "/socket"]
        subprocess.run(
            [*self.tmux, "new-session", "-d", "-x", "120", "-y", "40", "exec " + shlex.join(command)], check=True
        )
        self.process = Path(
            "/proc", subprocess.check_output([*self.tmux, "display", "-p", "#{pane_pid}"], text=True).strip()
        )
        time.sleep(2)

    def cpu_seconds(self) -> float:
        fields = (self.process / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self) -> int:
        """The kernel's buffer for packets is left out."""
        lines = (self.process / "status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) // 1024

    def end(self) -> None:
        subprocess.run([*self.tmux, "kill-server"], check=True)


def metric(name: str) -> float:
    server = http.client.HTTPConnection("127.0.0.1", 9464, timeout=10)
    server.request("GET", "/metrics")
    lines = server.getresponse().read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("amqp_pcap_" + name))


def soak(binary: str, minutes: int, folder: Path) -> None:
    alerts: list[tuple[float, bytes]] = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            alerts.append((time.monotonic(), self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    hook = http.server.HTTPServer(("127.0.0.1", 9465), Hook)
    threading.Thread(target=hook.serve_forever, daemon=True).start()
    watching = ["--metrics", "9464", "--alert", "http://127.0.0.1:9465/", "-w", f"{folder}/ring/", "--keep", "500M"]
    tool = Tool(folder, [binary, "top", "lo", "-f", "port 5672", *watching])
    estate = Estate()
    began = staged = time.monotonic()
    for minute in range(1, minutes + 1):
        estate.run(30)
        if minute == minutes:
            staged = time.monotonic()
            estate.refuse_login()
        estate.run(30)
        print(f"minute {minute}: {tool.memory_mib()} MiB, {metric('dropped_packets_total'):.0f} dropped", flush=True)
    rate = estate.sent / (time.monotonic() - began)
    time.sleep(3)
    counted = [metric("published_total"), metric("delivered_total"), metric("gaps_total")]
    print(f"{estate.sent} sent at {rate:.0f} a second; publishes, deliveries and gaps counted: {counted}")
    print(
        f"{len(alerts)} alerts; the staged one after",
        [f"{at - staged:.1f} s" for at, body in alerts if b"intruder" in body],
    )
    print(f"the ring has {sum(file.stat().st_size for file in (folder / 'ring').iterdir()) >> 20} MiB")
    tool.end()


def cost(binary: str, seconds: int, folder: Path) -> None:
    """All three see the same traffic at the same time."""
    live = [binary, "live", "lo", "-f", "port 5672", "--show", "summary"]
    commands = {"summary": live, "metrics": [*live, "--metrics", "9464"], "top": [binary, "top", *live[2:5]]}
    tools = {name: Tool(folder, command) for name, command in commands.items()}
    estate = Estate()
    for _ in range(seconds // 5):
        estate.run(5)
        metric("published_total")
    for name, tool in tools.items():
        print(f"{name}: {tool.cpu_seconds():.1f} CPU s, {tool.cpu_seconds() / tools['summary'].cpu_seconds() - 1:+.0%}")
    for tool in tools.values():
        tool.end()


def main() -> None:
    if "IN_OWN_NETWORK" not in os.environ:
        os.execvpe("unshare", ["unshare", "--net", sys.executable, *sys.argv], {**os.environ, "IN_OWN_NETWORK": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    binary, mode, length = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        {"soak": soak, "cost": cost}[mode](str(Path(binary).resolve()), int(length), Path(folder))


if __name__ == "__main__":
    main()
