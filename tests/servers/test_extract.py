"""Extracts, read by tshark. `EXTRACT_CASES` names more folders with a `case.json`, such as those of the corpus."""

import base64
import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tool import TESTDATA, analyze, messages, run

OWN_CASES = [
    pytest.param([TESTDATA / "shop.pcap"], [], [], id="shop"),
    pytest.param(sorted(TESTDATA.glob("amqp10/*.pcap"))[:1], [], [], id="amqp10"),
    *(
        pytest.param([TESTDATA / "protocols" / name / "capture.pcap.zst"], [], [], id=f"own-{name}")
        for name in ("mqtt5-properties", "stomp-transactions", "stream-with-amqp", "websocket-mqtt")
    ),
]
STORY = ("event", "client_ip", "client_port", "user", "vhost", "queue", "outcome", "body_size")


def case(folder):
    told = json.loads((folder / "case.json").read_text())
    flags = [folder / word if (folder / word).exists() else word for word in told["args"]]
    return pytest.param([folder / name for name in told["files"]], flags, told.get("secrets", []), id=folder.name)


def tshark(capture, *arguments):
    return subprocess.check_output(["tshark", "-r", capture, *arguments], text=True, stderr=subprocess.DEVNULL)


def story(records):
    return Counter(tuple(record.get(key) for key in STORY) for record in records)


def links(records, wanted):
    """For each delivery of a wanted size and user, the user and the port of its publish."""
    return Counter(
        (own["client_port"], own.get("delivery_tag"), *map((own["publish"] or {}).get, ("user", "client_port")))
        for own in records
        if "publish" in own and (own["client_port"], own["channel"], own.get("delivery_tag")) in wanted
    )


def can_be_scrubbed(record):
    is_late_mqtt = "inferred_version" in record.get("mqtt", {})
    return not (record["protocol"] == "stream" or record.get("websocket") or is_late_mqtt)


def body(record):
    return base64.b64decode(record["body_base64"]) if "body_base64" in record else (record.get("body") or "").encode()


@pytest.mark.parametrize(
    ("files", "flags", "secrets"), OWN_CASES + [case(Path(own)) for own in os.environ.get("EXTRACT_CASES", "").split()]
)
def test_a_scrubbed_extract_tells_the_same_story(files, flags, secrets, tmp_path):
    scrubbed = tmp_path / "scrubbed.pcapng"
    result = run("extract", *files, *flags, "--scrub", "-w", scrubbed)
    assert result.returncode == 0, result.stderr
    before = messages(analyze(*files, *flags, "--payload-bytes", "all"))
    after = messages(analyze(scrubbed))
    assert story(after) == story(filter(can_be_scrubbed, before))
    assert ("zeroed whole" in result.stderr) >= (not all(map(can_be_scrubbed, before)))

    senders = Counter(body(own) for own in filter(can_be_scrubbed, before) if own["event"] == "publish")
    distinct = [own for own in filter(can_be_scrubbed, before) if len(body(own)) >= 16 and senders[body(own)] == 1]
    wanted = {(own["client_port"], own["channel"], own.get("delivery_tag")) for own in distinct}
    assert links(after, wanted) == links(before, wanted)

    checks = [f"-o{protocol}.check_checksum:TRUE" for protocol in ("ip", "tcp", "udp")]
    fields = ["tcp.stream", "tcp.srcport", "tcp.payload", *(f"{own}.checksum.status" for own in ("ip", "tcp", "udp"))]
    rows = [
        line.split("\t") for line in tshark(scrubbed, *checks, "-Tfields", *(f"-e{own}" for own in fields)).splitlines()
    ]
    assert rows and not any("0" in status.split(",") for row in rows for status in row[3:])
    streams = {}
    for stream, port, payload, *_ in rows:
        streams.setdefault((stream, port), []).append(bytes.fromhex(payload))
    held = b"".join([scrubbed.read_bytes(), *(b"".join(parts) for parts in streams.values())])
    starts = {body(own)[:64] for own in before if len(body(own)) >= 16 and any(body(own)[:64])}
    assert [secret for secret in [b"-s3cret", *map(str.encode, secrets), *starts] if secret in held] == []


def test_comments_lead_from_a_delivery_to_its_publish(tmp_path):
    plain = tmp_path / "plain.pcapng"
    assert run("extract", TESTDATA / "shop.pcap", "--outcome", "rejected", "-w", plain).returncode == 0
    rows = tshark(plain, "-Y", "frame.comment", "-Tfields", "-eframe.number", "-eframe.comment").splitlines()
    comments = dict(row.split("\t") for row in rows)
    delivery = next(comment for comment in comments.values() if comment.startswith("deliver"))
    said, _, packet = delivery.partition(" in packet ")
    assert said == "deliver: user shipping, queue shipping.paid, outcome rejected, published by billing"
    assert comments[packet].startswith("publish: user billing")
    assert "60" in tshark(plain, "-Y", f"frame.number == {packet}", "-Tfields", "-eamqp.method.class")
