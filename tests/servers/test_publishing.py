"""Spans and records to RabbitMQ, read back by another client."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time

import pytest

from broker import PASSWORD
from tool import BINARY, TESTDATA, analyze, eventually, run

SHOP = TESTDATA / "shop.pcap"
NOBODY = "127.0.0.1:1"


def url(vhost, hosts="127.0.0.1"):
    return f"amqp://tracer:{PASSWORD}@{hosts}/{vhost.name}"


def drain(channel, queue):
    found = []
    while (message := channel.basic_get(queue, auto_ack=True))[0]:
        found.append(message)
    return found


@pytest.fixture
def logs(vhost):
    """Gives what has come to a queue that is bound to amq.topic."""
    channel = vhost.channel("billing")
    channel.queue_declare("logs", durable=True)
    channel.queue_bind("logs", "amq.topic", "amqp.#")
    return lambda: drain(channel, "logs")


def send(*arguments, **options):
    result = run("analyze", SHOP, *arguments, **options)
    assert result.returncode == 0 and PASSWORD not in result.stderr, result.stderr
    return result.stderr


def test_every_span_is_on_the_durable_queue_zipkin(vhost):
    send("--format", "zipkin", "-o", url(vhost))
    channel = vhost.channel("billing")
    channel.queue_declare("zipkin", durable=True)
    bodies = [body for _, _, body in drain(channel, "zipkin")]
    assert all(body.startswith(b"[") for body in bodies)
    assert [span for body in bodies for span in json.loads(body)] == json.loads(
        run("analyze", SHOP, "--format", "zipkin").stdout
    )


def test_zipkins_settings_hold_and_its_uri_overrides_them(vhost):
    channel = vhost.channel("billing")
    channel.queue_declare("spans", durable=True, arguments={"x-queue-type": "quorum"})
    settings = {
        "ADDRESSES": f"{NOBODY},127.0.0.1",
        "USER": "tracer",
        "PASSWORD": PASSWORD,
        "VIRTUAL_HOST": vhost.name,
        "QUEUE": "spans",
    }
    overridden = settings | {"URI": url(vhost), "ADDRESSES": NOBODY, "PASSWORD": "wrong", "USE_SSL": "true"}
    for own in (settings, overridden):
        send("--format", "zipkin", "-o", "amqp://", env={f"RABBIT_{name}": value for name, value in own.items()})
        assert sum(len(json.loads(body)) for _, _, body in drain(channel, "spans")) == 281


def test_records_arrive_with_tag_time_and_headers(vhost, logs):
    send("--json", "-o", url(vhost), "--sink-header", "from={publish.user|nobody}", "--sink-header", "queue={queue}")
    arrived = logs()
    assert [json.loads(body) for _, _, body in arrived] == analyze(SHOP)
    for method, properties, body in arrived:
        record = json.loads(body)
        tag, origin = f"amqp.{record['event']}.shop", record.get("publish", {}).get("user", "nobody")
        queue = {"queue": record["queue"]} if "queue" in record else {}
        assert properties.headers == {"tag": tag, "time": record["time"], "from": origin, **queue}
        assert (method.routing_key, properties.delivery_mode, properties.content_type) == (tag, 2, "application/json")


@contextlib.contextmanager
def cutting_relay(after):
    """Cuts its first connection after so many bytes from the client. Gives its port, and its connections."""

    def pump(source, sink, left):
        with contextlib.suppress(OSError):
            while left > 0 and (data := source.recv(4096)):
                sink.sendall(data)
                left -= len(data)
            source.shutdown(socket.SHUT_RDWR)
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with contextlib.suppress(OSError):
            for limit in (after, 1 << 30, 1 << 30):
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", 5672))
                accepted.append(ends)
                threading.Thread(target=pump, args=(*ends, limit), daemon=True).start()
                threading.Thread(target=pump, args=(*ends[::-1], 1 << 30), daemon=True).start()

    accepted = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1], accepted


def test_every_record_arrives_with_the_first_host_down_and_the_connection_cut(vhost, logs):
    with cutting_relay(after=80_000) as (port, accepted):
        assert NOBODY in send("--json", "-o", url(vhost, f"{NOBODY},127.0.0.1:{port}"))
    assert len(accepted) == 2
    assert {json.loads(body)["id"] for _, _, body in logs()} == {record["id"] for record in analyze(SHOP)}


def test_tls_with_external_logs_in(vhost, logs, certificates):
    files = [
        "--ca-file",
        certificates / "ca.pem",
        "--cert-file",
        certificates / "tracer.pem",
        "--key-file",
        certificates / "tracer.key",
    ]
    send("--json", "-o", f"amqps://localhost/{vhost.name}", "--sink-external", *files)
    assert len(logs()) == 281


@pytest.mark.parametrize(
    ("password", "flags", "cause"),
    [
        ("wrong-s3cret", [], "login failed"),
        (PASSWORD, [], "no queue is bound"),
        (PASSWORD, ["--sink-exchange", "none"], "NOT_FOUND"),
    ],
    ids=["login", "binding", "exchange"],
)
def test_analyze_fails_with_a_count(vhost, password, flags, cause):
    result = run(
        "analyze", SHOP, "--json", "-o", url(vhost).replace(PASSWORD, password), "--sink-timeout", "5s", *flags
    )
    assert result.returncode == 1 and "281 of 281 records" in result.stderr and cause in result.stderr, result.stderr
    assert "s3cret" not in result.stderr


def test_live_counts_what_a_dead_sink_misses(vhost, start):
    live = start(
        "live", "lo", "--json", "-o", url(vhost, NOBODY), "--sink-timeout", "1s", "--memory", "16M", "--strict"
    )
    channel = vhost.channel("shop")
    for number in range(8000):
        channel.basic_publish("amq.fanout", "", str(number))
    channel.close()
    assert "8000 of 8000 records" in live.stop(status=3)


def test_its_own_traffic_is_never_traced(vhost, logs, start):
    live = start("live", "lo", "--json", "--system", "-o", url(vhost))
    vhost.trade(5)
    arrived = []
    eventually(lambda: arrived.extend(logs()) or len(arrived) >= 10)
    live.stop()
    assert len(arrived + logs()) == 10


def test_a_running_proxy_follows_its_rules(vhost, start, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text("payload_bytes = 3")
    proxy = start(
        "proxy", "--listen", "0", "--upstream", "127.0.0.1", "--json", "--rules", rules, "--rules-interval", "100ms"
    )
    channel = vhost.channel("shop", proxy.port)
    edits = [
        (None, None, "012"),
        ("payload_bytes = 5", "new rules", "01234"),
        ("payload_bytes = ", "old rules stay", "01234"),
    ]
    for count, (text, news, body) in enumerate(edits):
        if text:
            (tmp_path / "next").write_text(text)
            (tmp_path / "next").replace(rules)
            assert news in proxy.process.stderr.readline()
        channel.basic_publish("amq.fanout", "", "0123456789")
        assert eventually(lambda count=count: proxy.records[count:])[0]["body"] == body


def test_a_full_queue_holds_up_no_other(vhost, logs):
    channel = vhost.channel("billing")
    channel.queue_declare("full", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.queue_bind("full", "amq.topic", "amqp.publish.#")
    result = run("analyze", SHOP, "--json", "-c", "9", "-o", url(vhost))
    deliveries = [body for method, _, body in logs() if "deliver" in method.routing_key]
    assert result.returncode == 1 and f"{9 - len(deliveries) - 1} of 9 records" in result.stderr, result.stderr
    assert len(deliveries) == len(set(deliveries)) > 0


def test_a_live_sink_is_tried_before_any_record(broker):
    url = f"amqp://tracer:{PASSWORD}@127.0.0.1/absent"
    result = run("live", "lo", "-f", "port 1", "--duration=1", "--json", "-o", url)
    assert "the broker refused the connection: NOT_ALLOWED - vhost absent not found" in result.stderr


def test_a_memory_alarm_is_waited_out_and_nothing_comes_twice(broker, vhost, logs):
    command = [BINARY, "analyze", SHOP, "--json", "-o", url(vhost)]
    with broker.memory_alarm():
        patient = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "the broker blocks publishers: low on memory" in patient.stderr.readline()
        hasty = run(*command[1:], "--sink-timeout", "1s", "--sink-exchange", "amq.fanout")
        assert hasty.returncode == 1 and "reached the sink (the broker blocks publishers" in hasty.stderr
        # With 40 it outlasts both the wait for a confirm and the usual wait for a sink.
        time.sleep(int(os.environ.get("ALARM_SECONDS", "0")))
    said = patient.stderr.read()
    assert patient.wait() == 0 and "takes publishes again" in said and "trying again" not in said
    assert [json.loads(body) for _, _, body in logs()] == analyze(SHOP)
