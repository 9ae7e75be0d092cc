"""MQTT, STOMP, WebSocket and streams on real brokers. These take minutes, so only `scripts/test-protocols` runs them."""

import contextlib
import functools
import json
import random
import signal
import ssl
import struct
import subprocess
import time

import paho.mqtt.client as paho
import proton
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from proton.utils import BlockingConnection

from broker import PASSWORD, Broker
from other_clients import Mqtt, Stomp, Stream, WebStomp
from tool import analyze, eventually, messages

PLUGINS = ("management", "mqtt", "stomp", "stream", "web_mqtt", "web_stomp")
CLIENTS = {
    "mqtt3": Mqtt,
    "mqtt5": functools.partial(Mqtt, version=paho.MQTTv5),
    "stomp": Stomp,
    "webmqtt": functools.partial(Mqtt, transport="websockets"),
    "webstomp": WebStomp,
    "stream": Stream,
}
COUNT = 150
HAPROXY = """
defaults
    mode tcp
    timeout connect 5s
    timeout client 1m
    timeout server 1m
listen broker
    bind 127.0.0.1:1900
    server one 127.0.0.1:1883 source 127.0.0.9
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    broker = Broker(tmp_path_factory.mktemp("broker"), certificates)
    (broker.folder / "plugins").write_text(f"[{','.join(f'rabbitmq_{name}' for name in PLUGINS)}].")
    settings = {"mqtt.listeners.ssl.default": 8883, "stomp.listeners.ssl.1": 61614, "stream.listeners.ssl.1": 5551}
    settings |= {"stream.advertised_host": "localhost", "stream.advertised_tls_host": "localhost"}
    for plugin, port in (("web_mqtt", 15676), ("web_stomp", 15673)):
        settings[f"{plugin}.ssl.port"] = port
        settings[f"{plugin}.ssl.certfile"] = certificates / "localhost.pem"
        settings[f"{plugin}.ssl.keyfile"] = certificates / "localhost.key"
    with (broker.folder / "rabbitmq.conf").open("a") as file:
        file.writelines(f"{key} = {value}\n" for key, value in settings.items())
    with broker as running:
        yield running


@contextlib.contextmanager
def capturing(path, ports="not port 15672 and not port 25672 and not port 4369"):
    command = [
        "tcpdump",
        "-Z",
        "root",
        "-i",
        "lo",
        "-U",
        "--immediate-mode",
        "-s",
        "66000",
        "-B",
        "200000",
        "-w",
        path,
        ports,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tcpdump:
        try:
            assert "listening" in tcpdump.stderr.readline()
            yield
            time.sleep(0.5)
        finally:
            tcpdump.send_signal(signal.SIGINT)
        assert "\n0 packets dropped by kernel" in tcpdump.stderr.read()


@contextlib.contextmanager
def serving(command, port):
    def is_listening():
        return f":{port} " in subprocess.check_output(["ss", "-ltn"], text=True)

    with subprocess.Popen(command) as server:
        try:
            eventually(is_listening)
            yield
        finally:
            server.terminate()


def connect_10(vhost, user):
    login = {"user": user, "password": PASSWORD, "allow_insecure_mechs": True}
    return BlockingConnection("amqp://127.0.0.1", virtual_host=f"vhost:{vhost.name}", **login)


def thinned(capture, name, keeps):
    """A copy with the packets whose place, as a share of all, `keeps` accepts."""
    data, packets, at = capture.read_bytes(), [], 24
    while at < len(data):
        end = at + 16 + struct.unpack_from("=I", data, at + 8)[0]
        packets.append(data[at:end])
        at = end
    copy = capture.with_name(name)
    copy.write_bytes(data[:24] + b"".join(own for place, own in enumerate(packets) if keeps(place / len(packets))))
    return copy


def trace(capture, *flags):
    records = analyze(capture, "--payload-bytes", "all", "--events", "all", *flags)
    assert PASSWORD not in json.dumps(records)
    return messages(records)


def links(records):
    """The body of each delivery, with that of the publish that it names."""
    by_id = {record["id"]: record for record in records}
    deliveries = [record for record in records if record["event"] == "deliver"]
    return [
        (own["body"], by_id[own["publish"]["id"]]["body"]) for own in deliveries if (own["publish"] or {}).get("id")
    ]


def trade(vhost, client, tls, bodies):
    """The first half of the bodies goes from the client to AMQP 1.0, and the second half the other way, by turns."""
    is_stream = client is Stream
    channel = vhost.channel("admin")
    for name in ("up", "down") if is_stream else ("up",):
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream"} if is_stream else None)
        channel.queue_bind(name, "amq.topic", name)
    backend = connect_10(vhost, "billing")
    receiver, sender = backend.create_receiver("/queues/up"), backend.create_sender("/exchanges/amq.topic/down")
    writer, reader = client(vhost.name, "shop", tls), client(vhost.name, "tracer", tls).listen()
    for up, down in zip(bodies[:COUNT], bodies[COUNT:], strict=True):
        writer.send(up.encode())
        assert bytes(receiver.receive(20).body) == up.encode()
        receiver.accept()
        headers = {"kind": "set", "attempt": 2}
        sender.send(proton.Message(down.encode(), inferred=True, durable=True, id=down[:9], properties=headers))
        assert bytes(reader.take()) == down.encode()
    for end in (writer, reader, backend):
        end.close()


@pytest.mark.parametrize("is_secure", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("client", CLIENTS)
def test_with_amqp_1_0(vhost, certificates, tmp_path, monkeypatch, client, is_secure):
    keys, capture, chance = tmp_path / "keys", tmp_path / "whole.pcap", random.Random(client)
    keys.touch()
    monkeypatch.setenv("SSLKEYLOGFILE", str(keys))
    tls = ssl.create_default_context(cafile=certificates / "ca.pem")
    tls.authority = certificates / "ca.pem"
    bodies = [f"{number:04} " + "reading " * chance.choice([2, 2, 20, 500]) for number in range(2 * COUNT)]
    with capturing(capture):
        trade(vhost, CLIENTS[client], tls if is_secure else None, bodies)

    records = trace(capture, "--strict")
    assert sorted(links(records)) == [(body, body) for body in bodies]
    users = {(own["event"], own["user"], own["vhost"], own["outcome"]) for own in records}
    assert {row for row in users if row[0] == "publish"} == {
        ("publish", user, vhost.name, "confirmed") for user in ("shop", "billing")
    }
    assert {row[1] for row in users if row[0] == "deliver"} == {"billing", "tracer"}

    copies = [(thinned(capture, "lossy.pcap", lambda _: chance.random() > 0.01), 0.85)]
    if not is_secure:
        copies.append((thinned(capture, "late.pcap", lambda share: share > 0.5), 0.45))
    for copy, least_share in copies:
        records = trace(copy)
        assert all(own["body"] in bodies for own in records if not own.get("incomplete"))
        assert all(delivered == published for delivered, published in links(records))
        print(f"{client} {copy.name}: {len(links(records))} of {len(bodies)} linked")
        assert len(links(records)) >= least_share * len(bodies)


def test_correlation_data_reaches_amqp_1_0_as_binary(vhost, tmp_path):
    with capturing(tmp_path / "capture.pcap"):
        channel = vhost.channel("admin")
        channel.queue_declare("up", durable=True)
        channel.queue_bind("up", "amq.topic", "up")
        device = Mqtt(vhost.name, "shop", version=paho.MQTTv5)
        for data in (b"left", b"\xff\0", b"right"):
            properties = Properties(PacketTypes.PUBLISH)
            properties.CorrelationData = data
            device.send(b"ping", properties=properties)
        backend = connect_10(vhost, "billing")
        receiver = backend.create_receiver("/queues/up")
        for _ in range(3):
            receiver.receive(20)
            receiver.accept()
        backend.close()
        device.close()
    records = trace(tmp_path / "capture.pcap")
    assert [(own["publish"]["id"], own["publish"]["match"]) for own in records[3:]] == [
        (own["id"], "unique") for own in records[:3]
    ]


def test_dead_letters_and_a_delayed_will_reach_mqtt_and_stomp(vhost, tmp_path):
    with capturing(tmp_path / "capture.pcap"):
        channel = vhost.channel("admin")
        dies = {"x-message-ttl": 0, "x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "down"}
        channel.queue_declare("brief", durable=True, arguments=dies)
        channel.queue_declare("down", durable=True)
        channel.queue_bind("down", "amq.topic", "down")
        readers = [Mqtt(vhost.name, "tracer").listen(), Stomp(vhost.name, "billing").listen()]
        channel.basic_publish("", "brief", b"late")
        will, lasting = Properties(PacketTypes.WILLMESSAGE), Properties(PacketTypes.CONNECT)
        will.WillDelayInterval, lasting.SessionExpiryInterval = 1, 60
        Mqtt(vhost.name, "shop", None, paho.MQTTv5, will=("down", b"gone", 1, False, will), properties=lasting).die()
        for reader in readers:
            assert [reader.take(), reader.take()] == [b"late", b"gone"]
            reader.close()
        assert [channel.basic_get("down", auto_ack=True)[2] for _ in range(2)] == [b"late", b"gone"]
    deliveries = [own for own in trace(tmp_path / "capture.pcap") if own["event"] != "publish"]
    found = sorted((own["body"], (own["publish"] or {}).get("user")) for own in deliveries)
    assert found == [("gone", "shop")] * 3 + [("late", "admin")] * 3


def test_stomp_reads_identical_messages_from_a_stream_in_order(vhost, tmp_path):
    with capturing(tmp_path / "capture.pcap"):
        vhost.channel("admin").queue_declare("up", durable=True, arguments={"x-queue-type": "stream"})
        writers = [Stream(vhost.name, user) for user in ("shop", "billing")]
        for writer in writers * 2:
            writer.send(b"tick")
        reader = Stomp(vhost.name, "tracer").listen(
            "/amq/queue/up", **{"x-stream-offset": "first", "prefetch-count": 9}
        )
        for _ in range(4):
            reader.take()
        for client in (reader, *writers):
            client.close()
    assert [own["publish"]["user"] for own in trace(tmp_path / "capture.pcap")[4:]] == ["shop", "billing"] * 2


def test_both_legs_of_haproxy_are_traced_once(vhost, tmp_path):
    (tmp_path / "haproxy.cfg").write_text(HAPROXY)
    with serving(["haproxy", "-f", tmp_path / "haproxy.cfg"], 1900), capturing(tmp_path / "capture.pcap"):
        reader, writer = Mqtt(vhost.name, "tracer", port=1900).listen("up"), Mqtt(vhost.name, "shop", port=1900)
        for number in range(20):
            writer.send(f"order {number}")
            reader.take()
        reader.close()
        writer.close()
    records = trace(tmp_path / "capture.pcap")
    assert links(records) == [(f"order {number}",) * 2 for number in range(20)]
    # The legs are paired after a few turns, which may be after the first publish.
    assert {(own["client_ip"], own["proxy_ip"]) for own in records[1:]} == {("127.0.0.1", "127.0.0.9")}


@pytest.mark.parametrize("version", [paho.MQTTv311, paho.MQTTv5], ids=["3", "5"])
def test_mosquitto_gives_links_and_nothing_of_rabbitmq(tmp_path, version):
    (tmp_path / "mosquitto.conf").write_text("listener 1901 127.0.0.1\nallow_anonymous true\nuser root\n")
    with (
        serving(["mosquitto", "-c", tmp_path / "mosquitto.conf"], 1901),
        capturing(tmp_path / "capture.pcap", "port 1901"),
    ):
        writer = Mqtt(None, "shop", version=version, port=1901)
        writer.send(b"eco", "hall/mode", retain=True)
        reader = Mqtt(None, "tracer", version=version, port=1901).listen("hall/#", 2)
        reader.take()
        for qos in (0, 1, 2, 2):
            writer.send(b"on", "hall/lamp", qos)
            reader.take()
            time.sleep(0.1)
        reader.close()
        writer.close()
    records = trace(tmp_path / "capture.pcap", "--strict")
    assert [own["publish"]["id"] for own in records[1::2]] == [own["id"] for own in records[::2]]
    assert [own["outcome"] for own in records[2:]] == ["sent", "auto-acked", *["confirmed", "acked"] * 3]
    assert {own.get(key) for own in records for key in ("vhost", "exchange", "routing_key", "queue")} == {None}
