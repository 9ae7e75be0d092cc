"""Qpid Proton and pika through RabbitMQ, whose conversions between the protocols the fingerprint has to survive."""

import json
import subprocess
import uuid

import pika
import proton
import pytest
from proton.reactor import LinkOption
from proton.utils import BlockingConnection

from broker import PASSWORD
from tool import TESTDATA, messages, run


@pytest.fixture
def connect(vhost):
    connections = []

    def connect(user):
        login = {"user": user, "password": PASSWORD, "allow_insecure_mechs": True}
        connections.append(BlockingConnection("amqp://127.0.0.1", virtual_host=f"vhost:{vhost.name}", **login))
        return connections[-1]

    yield connect
    for connection in connections:
        connection.close()


def rich_messages():
    headers = {
        "text": "a",
        "number": proton.int32(-7),
        "large": proton.ulong(9),
        "flag": True,
        "real": 1.5,
        "raw": b"b",
    }
    yield proton.Message(b"data", inferred=True, id="one", correlation_id="c", properties=headers, durable=True)
    yield proton.Message(b"ids", inferred=True, id=uuid.uuid4(), correlation_id=proton.ulong(7), group_id="app")
    yield proton.Message(
        b"times",
        inferred=True,
        ttl=60,
        priority=7,
        creation_time=1.7e9,
        properties={"at": proton.timestamp(1700000000123)},
    )
    yield proton.Message(
        b"typed", inferred=True, content_type="text/plain", subject="s", reply_to="/queues/r", id=b"\xff"
    )
    odd = {"huge": proton.ulong(2**63 + 5), "k" * 300: "long key", "security_token": "t"}
    yield proton.Message(b"odd", inferred=True, properties=odd)
    yield proton.Message("a string")
    yield proton.Message({"a": [1, "two"]})
    yield proton.Message(bytes(300_000), inferred=True, annotations={proton.symbol("x-own"): "v"})


def test_messages_are_linked_within_and_across_protocols(vhost, connect, start):
    live = start("live", "lo", "--json")
    old = vhost.channel("billing")
    for queue in ("old", "new"):
        old.queue_declare(queue, durable=True)
        old.queue_bind(queue, "amq.fanout")
    sender = connect("shop").create_sender("/exchanges/amq.fanout/key")
    sent = [sender.send(message) for message in rich_messages()]
    properties = pika.BasicProperties(
        type="t",
        app_id="a",
        message_id=f"urn:uuid:{uuid.uuid4()}",
        timestamp=9,
        headers={"n": 1, "list": [1], "x-own": "v"},
    )
    old.basic_publish("amq.fanout", "key", "from 0-9-1", properties)
    receiver, deliveries = connect("billing").create_receiver("/queues/new"), old.consume("old", auto_ack=True)
    for _ in range(len(sent) + 1):
        receiver.receive()
        receiver.accept()
        next(deliveries)
    receiver.close()
    live.stop()

    found = messages(live.records)
    publishes = [own["id"] for own in found if own["event"] == "publish"]
    assert len(publishes) == len(sent) + 1
    for queue, outcome in (("old", "auto-acked"), ("new", "acked")):
        links = [((own["publish"] or {}).get("id"), own["outcome"]) for own in found if own.get("queue") == queue]
        assert links == [(publish, outcome) for publish in publishes], queue


def test_what_a_stream_rewrites_is_linked(vhost, start):
    live = start("live", "lo", "--json")
    channel = vhost.channel("billing")
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    channel.confirm_delivery()
    variants = [
        {"message_id": f"urn:uuid:{str(uuid.uuid4()).upper()}"},
        {"expiration": "0060000"},
        {"headers": {"x-basic-type": "order"}},
        {"headers": {"security_token": "t"}},
    ]
    for properties in variants:
        channel.basic_publish("", "log", "same body", pika.BasicProperties(**properties))
    channel.basic_qos(prefetch_count=10)
    deliveries = channel.consume("log", arguments={"x-stream-offset": "first"})
    for _ in variants:
        channel.basic_ack(next(deliveries)[0].delivery_tag)
    live.stop()
    found = messages(live.records)
    links = [(own["publish"] or {}).get("id") for own in found if own["event"] == "deliver"]
    assert links == [own["id"] for own in found if own["event"] == "publish"]


def test_a_message_that_its_consumer_has_annotated_is_linked(vhost, connect, start):
    live = start("live", "lo", "--json")
    vhost.channel("billing").queue_declare("work", durable=True, arguments={"x-queue-type": "quorum"})
    connection = connect("shop")
    connection.create_sender("/queues/work").send(proton.Message(b"job", inferred=True))
    receiver = connection.create_receiver("/queues/work")
    receiver.receive()
    receiver.fetcher.unsettled[0].local.annotations = {proton.symbol("x-why"): "busy"}
    receiver.release(delivered=True)
    assert receiver.receive().annotations["x-why"] == "busy"
    receiver.accept()
    receiver.close()
    live.stop()
    publish, *deliveries = messages(live.records)
    assert [own["publish"]["id"] for own in deliveries] == [publish["id"]] * 2


def test_a_dead_letter_is_linked(vhost, connect, start):
    live = start("live", "lo", "--json")
    channel = vhost.channel("billing")
    channel.queue_declare("dead", durable=True)
    channel.queue_declare(
        "work", durable=True, arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    )
    connection = connect("shop")
    connection.create_sender("/queues/work").send(proton.Message(b"job", inferred=True, ttl=60))
    for queue in ("work", "dead"):
        receiver = connection.create_receiver(f"/queues/{queue}")
        receiver.receive()
        # Modified and undeliverable, which RabbitMQ takes as a rejection.
        receiver.fetcher.unsettled[0].local.undeliverable = True
        receiver.release(delivered=True)
    receiver.close()
    live.stop()
    publish, *deliveries = messages(live.records)
    assert deliveries[0]["outcome"] == "rejected"
    assert [(own["queue"], own["publish"]["id"]) for own in deliveries] == [
        ("work", publish["id"]),
        ("dead", publish["id"]),
    ]


class Paired(LinkOption):
    def apply(self, link):
        link.source.address = link.target.address = "/management"
        link.snd_settle_mode = proton.Link.SND_SETTLED
        link.properties = {proton.symbol("paired"): True}


def test_management_requests_are_declarations(connect, start):
    live = start("live", "lo", "--json", "--events", "command,message,problem")
    connection = connect("shop")
    sender = connection.create_sender("/management", name="pair", options=Paired())
    receiver = connection.create_receiver("/management", name="pair", options=Paired(), credit=9)
    binding = {"source": "amq.direct", "destination_queue": "q", "binding_key": "k", "arguments": {}}
    requests = [
        ("PUT", "/queues/q", {"durable": True}),
        ("POST", "/bindings", binding),
        ("PUT", "/queues/q", {"durable": True, "auto_delete": True}),
    ]
    for number, (verb, path, body) in enumerate(requests):
        message = proton.Message(body, id=str(number), subject=verb, address=path, reply_to="$me")
        sender.send(message)
        receiver.receive()
    connection.create_sender("/exchanges/amq.direct/k").send(proton.Message("hello"))
    live.stop()
    assert [(own["event"], own.get("queue")) for own in live.records] == [
        ("queue.declare", "q"),
        ("queue.bind", "q"),
        ("management.request", "q"),
        ("link.attach", None),
        ("publish", None),
    ]
    assert live.records[-1]["routed_queues"] == ["q"]


def leaves(node, path=()):
    if isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, int) or key.startswith("amqp."):
                yield from leaves(item, (*path, key))
    elif node:
        yield path, node


def test_the_wireshark_export_has_tsharks_fields_but_the_login():
    for capture in sorted((TESTDATA / "amqp10").iterdir()):
        theirs = subprocess.check_output(
            ["tshark", "-r", capture, "-Y", "amqp.doff", "-T", "json", "--no-duplicate-keys"]
        )
        theirs, ours = (
            {
                layers["frame"]["frame.number"]: dict(leaves(layers["amqp"]))
                for layers in (own["_source"]["layers"] for own in json.loads(text))
            }
            for text in (theirs, run("analyze", capture, "--format", "wireshark").stdout)
        )
        differing = {
            path[-1]
            for number, fields in theirs.items()
            for path, value in fields.items()
            if ours[number].get(path) != value
        }
        assert differing == {"amqp.sasl.initResponse"}
