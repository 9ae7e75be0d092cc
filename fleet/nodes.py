"""Runs amqp-pcap on one node's captures, and gives its records as flat rows."""

import argparse
import glob
import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

# Spark and DuckDB both know these types.
COLUMNS = {
    **dict.fromkeys(["source", "event", "file", "client_ip", "user_name", "vhost", "server_ip"], "STRING"),
    **dict.fromkeys(["exchange", "routing_key", "queue", "message_id", "fingerprint", "outcome", "note"], "STRING"),
    **dict.fromkeys(["route", "traits", "own_match", "own_user", "own_client_ip", "own_assumes"], "STRING"),
    **dict.fromkeys(["protocol", "body_fingerprint", "route_key", "correlation_id"], "STRING"),
    **dict.fromkeys(["is_by_body", "is_retained"], "BOOLEAN"),
    **dict.fromkeys(["id", "time_us", "packet", "client_port", "body_size", "outcome_us", "own_id"], "BIGINT"),
    **dict.fromkeys(["redelivered", "discarded", "is_fresh", "has_crossed", "has_id"], "BOOLEAN"),
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Row = dict[str, Any]


@dataclass(frozen=True)
class Node:
    name: str
    pattern: str
    command: tuple[str, ...]

    def rows(self) -> Iterator[Row]:
        """Messages and late outcomes; then the summary, as one row of the event `note`."""
        files = sorted(glob.glob(self.pattern))
        if not files:
            raise FileNotFoundError(f"{self.name}: no file matches {self.pattern}")
        command = [*self.command, "--json", "--events", "message", "--payload-bytes", "0", "--", *files]
        # Not a pipe, which would fill up while the records are read.
        with tempfile.TemporaryFile("w+") as summary:
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=summary) as process:
                yield from (flatten(self.name, json.loads(line)) for line in process.stdout or [])
            summary.seek(0)
            note = summary.read().split("\n\n")[0].strip()
        if process.returncode != 0:
            raise RuntimeError(f"{self.name}: {note}")
        yield {"source": self.name, "event": "note", "note": note}


def first_route(record: Row, headers: Row) -> tuple[Any, Any]:
    """The exchange and key that it was published with, as far as the record shows them."""
    route = [record.get("exchange"), record.get("routing_key")]
    if record["protocol"] == "mqtt":
        # Its exchange is a setting of the broker, and a delivery does not show by which it came.
        route = [None, route[1] or record.get("address")]
    elif record["protocol"] == "stomp" and "x-first-death-queue" in headers and record["event"] != "publish":
        route = [None, None]
    elif record["protocol"] == "stomp" and route[1] is None and record.get("address"):
        route = [None, record["address"].removeprefix("/topic/").removeprefix("/queue/")]
    elif record["protocol"] == "stream" and route == [None, None] and record.get("queue"):
        route = ["", record["queue"]]
    if "x-death" in headers and record["event"] != "publish":
        deaths = headers["x-death"] if isinstance(headers["x-death"], list) else []
        # After a second death it is not certain which route was the first.
        death = deaths[0] if len(deaths) == 1 and isinstance(deaths[0], dict) else {}
        keys = death.get("routing-keys")
        route = [death.get("exchange"), keys[0] if isinstance(keys, list) and keys else None]
    return route[0], route[1]


def plain_id(value: Any) -> str | None:
    """An id in the form that every protocol which has it gives it."""
    return value.lower() if isinstance(value, str) else None


def flatten(source: str, record: Row) -> Row:
    properties, own = record.get("properties") or {}, record.get("publish") or {}
    headers = properties.get("headers", {})
    has_crossed = "x-received-from" in headers or "x-shovelled" in headers
    may_change = has_crossed or record["protocol"] not in ("0-8", "0-9-1") or "timestamp_in_ms" in headers
    has_died = "x-death" in headers or "x-first-death-queue" in headers
    is_rerouted = has_crossed or (has_died and record["event"] == "publish")
    exchange, key = (None, None) if is_rerouted else first_route(record, headers)
    is_retained = bool(record.get("mqtt", {}).get("retain"))
    is_read_again = is_retained or record["protocol"] == "stream" or "x-stream-offset" in headers
    # By way of AMQP 1.0 or a stream, the correlation data of MQTT becomes binary and leaves the fingerprint.
    extras = record.get("amqp10") or record.get("stream") or {}
    has_binary_id = "x-correlation-id" in headers or "correlation_id" in extras
    return {
        **{name: record[name] for name in COLUMNS if name in record},
        "source": source,
        "id": record.get("id", record.get("of")),
        "time_us": (datetime.fromisoformat(record["time"]) - EPOCH) // timedelta(microseconds=1),
        "user_name": record["user"],
        "message_id": None if "message_id" not in properties else str(properties["message_id"]),
        "correlation_id": plain_id(properties.get("correlation_id")),
        "route": None if exchange is None or key is None else json.dumps([exchange, key]),
        "route_key": key.replace("/", ".").replace("+", "*") if isinstance(key, str) else None,
        "is_by_body": record["protocol"] in ("mqtt", "stomp") or has_binary_id,
        "is_retained": is_retained,
        "traits": None
        if may_change
        else json.dumps([properties.get(key) for key in ("timestamp", "user_id", "priority")]),
        "is_fresh": not (record.get("redelivered") or has_died or has_crossed or is_read_again),
        "has_crossed": has_crossed,
        "has_id": bool(properties.get("message_id") or properties.get("correlation_id")),
        "own_assumes": ",".join(own.get("assumes", [])) or None,
        **{f"own_{key}": own.get(key) for key in ("id", "match", "user", "client_ip")},
    }


@dataclass(frozen=True)
class Plan:
    nodes: list[Node]
    output: str
    sql: str


def plan(description: str | None) -> Plan:
    """From the command line, which is the same for both engines."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("nodes", nargs="+", metavar="NAME=GLOB", help="a node, and its capture files")
    parser.add_argument("--output", required=True, help="where the Parquet goes")
    parser.add_argument("--binary", default="amqp-pcap", help="the tool, as the machines that run it find it")
    parser.add_argument("--flag", action="append", default=[], help="one more argument for it: --flag=--keylog=keys")
    parser.add_argument("--skew", type=float, default=5, help="seconds that the nodes' clocks may differ by (5)")
    arguments = parser.parse_args()
    pairs = [text.partition("=")[::2] for text in arguments.nodes]
    if len({name for name, pattern in pairs if name and pattern}) != len(pairs):
        parser.error("give each node once, as NAME=GLOB")
    command = (arguments.binary, "analyze", *arguments.flag)
    sql = Path(__file__).with_name("links.sql").read_text().replace("$skew_us", str(round(arguments.skew * 1e6)))
    return Plan([Node(name, pattern, command) for name, pattern in pairs], arguments.output, sql)
