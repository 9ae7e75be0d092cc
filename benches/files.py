#!/usr/bin/env python3
"""Times `analyze` on captures. All runs take turns, so that a busy host disturbs each of them alike.

benches/files.py BINARY modes CAPTURE       each output, beside tshark and tcpdump
benches/files.py BINARY json CAPTURE...     JSON lines, for each capture
"""

import statistics
import subprocess
import sys
import time

ROUNDS = 9
MODES = (
    "--json",
    "--json --threads 1",
    "--format text",
    "--format csv",
    "--format zipkin",
    "--show summary",
    "--show journeys",
    "--by user,queue",
)
TSHARK_FIELDS = (
    "frame.time_epoch ip.src tcp.srcport amqp.channel amqp.method.method amqp.method.arguments.exchange "
    "amqp.method.arguments.routing_key amqp.header.body-size"
)


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def compare(commands: dict[str, list[str]]) -> None:
    rounds = [[seconds(command) for command in commands.values()] for _ in range(ROUNDS)]
    for place, name in enumerate(commands):
        times = [own[place] for own in rounds]
        ratio = statistics.median(own[place] / own[0] for own in rounds)
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{name:24} {statistics.median(times):.2f} s ({spread}), {ratio:.2f} times the first", flush=True)


def modes(binary: str, capture: str) -> None:
    commands = {flags: [binary, "analyze", capture, *flags.split()] for flags in MODES}
    compare(commands | {"tcpdump, only reading": ["tcpdump", "-nr", capture, "udp"]})
    fields = [f"-e{field}" for field in TSHARK_FIELDS.split()]
    print(f"tshark, once: {seconds(['tshark', '-nr', capture, '-Yamqp', '-Tfields', *fields]):.1f} s")


def main() -> None:
    match sys.argv[1:]:
        case [binary, "modes", capture]:
            modes(binary, capture)
        case [binary, "json", *captures] if captures:
            compare({capture: [binary, "analyze", capture, "--json"] for capture in captures})
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
