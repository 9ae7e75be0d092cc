"""Messages from a capture, published again to RabbitMQ and read back by another client."""

import re
import signal
import subprocess

import pika
import pytest

from broker import PASSWORD
from tool import BINARY, TESTDATA, analyze, eventually, run


@pytest.fixture
def record(start, tmp_path):
    """Captures what `story` does, and gives the file."""

    def record(story):
        live = start("live", "lo", "-f", "port 5672", "-w", "dump.pcap", "--json")
        story()
        live.stop()
        return tmp_path / "dump.pcap"

    return record


@pytest.fixture(autouse=True)
def state(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "amqp-pcap"


def to(vhost):
    return ["--to", f"amqp://tracer:{PASSWORD}@127.0.0.1/{vhost.name}", "--yes"]


def replay(*arguments, status=0):
    result = run("replay", *arguments)
    assert result.returncode == status and PASSWORD not in result.stderr, result.stderr
    return result.stderr


def drain(channel, queue):
    found = []
    while (message := channel.basic_get(queue, auto_ack=True))[0]:
        found.append(message[1:])
    return found


def bodies(channel, queue):
    return [body for _, body in drain(channel, queue)]


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def bound(vhost, user, *queues):
    channel = vhost.channel(user)
    channel.confirm_delivery()
    for queue in queues:
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "amq.topic", "order.*")
    return channel


def test_a_mended_key_sends_body_and_properties_byte_for_byte(vhost, record):
    headers = {"z": 1, "a": {"nested": [1, "two", None]}, "bytes": b"\xff\x00"}
    properties = pika.BasicProperties(content_type="x/y", headers=headers, priority=3, message_id="m", timestamp=7)
    sent = [b"", bytes(range(256)) * 2000]

    def story():
        channel = bound(vhost, "shop", "orders")
        for body in sent:
            channel.basic_publish("amq.topic", "ordr.created", body, properties)

    first = record(story)
    first = first.rename(first.with_name("first.pcap"))
    assert "2 returned" in replay(first, *to(vhost), status=1)
    flags = ["--routing-key-to", "order.created", "--no-mark"]
    assert "Nothing was sent" in replay(first, *flags, *to(vhost)[:-1])
    second = record(lambda: replay(first, *flags, *to(vhost)))
    assert bodies(vhost.channel("billing"), "orders") == sent
    assert second.read_bytes().count(b"".join(properties.encode())) == 2
    commands = [own["event"] for own in analyze(second, "--events", "all", "--system")]
    assert commands.count("publish") == 2 and not any("declare" in event for event in commands)


def test_rejected_messages_go_back_to_their_queue_alone(vhost, record):
    def story():
        channel = bound(vhost, "shop", "orders", "audit")
        for number in range(3):
            properties = pika.BasicProperties(user_id="shop", expiration="600000", headers={"CC": ["audit"]})
            channel.basic_publish("amq.topic", "order.created", str(number), properties)
            tag = channel.basic_get("orders")[0].delivery_tag
            channel.basic_ack(tag) if number == 1 else channel.basic_reject(tag, requeue=False)
        depth(channel, "orders")

    said = replay(record(story), "--outcome", "rejected", *to(vhost))
    assert all(words in said for words in ("2 without user_id", "2 with an expiration", "2 without CC", "2 confirmed"))
    channel = vhost.channel("billing")
    (properties, first), (_, second) = drain(channel, "orders")
    assert (first, second, depth(channel, "audit")) == (b"0", b"2", 3)
    mark = properties.headers["x-replayed"]
    assert (mark["routing_key"], mark["user_id"], properties.user_id) == ("order.created", "shop", None)


def test_a_missing_exchange_holds_up_no_other_and_the_next_run_sends_the_rest(vhost, record, state):
    def story():
        channel = bound(vhost, "shop", "orders")
        channel.exchange_declare("gone", "fanout")
        for number in range(6):
            channel.basic_publish("gone" if number % 2 else "amq.topic", "order.created", str(number))
        channel.exchange_delete("gone")
        channel.queue_purge("orders")

    capture = record(story)
    assert "3 refused: NOT_FOUND - no exchange 'gone'" in replay(capture, *to(vhost), status=1)
    channel = vhost.channel("billing")
    channel.exchange_declare("gone", "fanout")
    channel.queue_bind("orders", "gone")
    assert "1 confirmed, 3 confirmed before, 0 returned, 2 left" in replay(capture, *to(vhost), "-c1", status=1)
    replay(capture, *to(vhost))
    assert bodies(channel, "orders") == [b"0", b"2", b"4", b"1", b"3", b"5"]
    assert list(state.iterdir()) == []


def test_an_alarm_is_waited_out_and_a_signal_sends_nothing_twice(broker, vhost):
    channel = vhost.channel("billing")
    channel.queue_declare("all", durable=True)
    command = [BINARY, "replay", TESTDATA / "shop.pcap", "--exchange-to=", "--routing-key-to=all", *to(vhost)]
    with broker.memory_alarm():
        tool = subprocess.Popen([*command, "--rate=50"], stderr=subprocess.PIPE, text=True)
        assert any("the broker blocks publishers" in line for line in iter(tool.stderr.readline, ""))
    eventually(lambda: depth(channel, "all") > 5)
    tool.send_signal(signal.SIGINT)
    assert "The same command sends the rest" in tool.stderr.read() and tool.wait() == 1
    replay(*command[2:])
    published = [own["body"].encode() for own in analyze(TESTDATA / "shop.pcap") if own["event"] == "publish"]
    assert bodies(channel, "all") == published


def test_amqp_10_is_sent_only_if_it_may_be_converted(vhost):
    channel = vhost.channel("billing")
    channel.queue_declare("all", durable=True)
    flags = [TESTDATA / "amqp10/with-091.pcap", "--exchange-to=", "--routing-key-to=all", *to(vhost)]
    assert "4 messages cannot be sent as captured" in replay(*flags, status=1)
    assert len(drain(channel, "all")) == 4
    replay(*flags, "--convert")
    published = [own for own in analyze(flags[0], "--payload-bytes", "all") if own["event"] == "publish"]
    assert bodies(channel, "all") == [own["body"].encode() for own in published]


def test_what_a_purge_lost_comes_back_though_the_tool_is_killed(vhost, record):
    sent = [f"order {number}".encode() for number in range(300)]

    def story():
        channel = bound(vhost, "shop", "orders", "audit")
        for body in sent:
            channel.basic_publish("amq.topic", "order.created", body)
        vhost.channel("admin").queue_purge("orders")

    flags = [record(story), "--lost", *to(vhost)]
    channel = vhost.channel("billing")
    tool = subprocess.Popen([BINARY, "replay", *flags, "--rate=100", "--quiet"])
    eventually(lambda: depth(channel, "orders") >= 50)
    tool.kill()
    tool.wait()
    said = replay(*flags)
    before, in_doubt = map(int, re.search(r"(\d+) were confirmed.* (\d+) were not answered", said).groups())
    found = bodies(channel, "orders")
    assert 0 < before < 300 and list(dict.fromkeys(found)) == sent and len(found) <= 300 + in_doubt
    assert bodies(channel, "audit") == sent
