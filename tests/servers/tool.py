"""Runs the product."""

import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TESTED_BINARY", ROOT / "target/release/amqp-pcap"))
TESTDATA = ROOT / "testdata"


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def run(*arguments, before=(), **options):
    return subprocess.run(
        [*before, BINARY, *arguments], check=False, capture_output=True, text=True, timeout=120, **options
    )


def analyze(*arguments, **options):
    result = run("analyze", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def messages(records):
    """The message records, with late outcomes folded in."""
    by_id = {record["id"]: dict(record) for record in records if "body_size" in record}
    for record in records:
        if record["event"] == "outcome":
            by_id[record["of"]]["outcome"] = record["outcome"]
    return list(by_id.values())


class Tool:
    """A running `live` or `proxy`. Unless `reads`, nobody takes its output."""

    def __init__(self, arguments, folder, reads=True, before=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*before, BINARY, *arguments], cwd=folder, **pipes, **options)
        self.notices = ""
        while (line := self.process.stderr.readline()).startswith("amqp-pcap: "):
            self.notices += line
        self.greeting = line
        assert "Ctrl-C" in self.greeting, self.notices + self.greeting
        self.records = []
        self.reader = threading.Thread(target=self.read, daemon=True)
        if reads:
            self.reader.start()

    @property
    def port(self):
        return int(self.greeting.split()[1].rpartition(":")[2])

    def read(self):
        for line in self.process.stdout:
            self.records.append(json.loads(line))

    def wait(self, status=0):
        """Gives the summary."""
        summary = self.notices + self.process.stderr.read()
        assert self.process.wait() == status, summary
        self.reader.join()
        return summary

    def stop(self, how=signal.SIGINT, status=0):
        self.process.send_signal(how)
        return self.wait(status)
