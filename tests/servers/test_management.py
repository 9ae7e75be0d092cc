import os

import pytest

from broker import PASSWORD
from tool import TESTDATA, analyze, eventually, messages, run

ADDRESS = "127.0.0.1:15672"


@pytest.fixture
def old_clients(broker, vhost):
    """Gives a function that passes a message between two clients that are logged in already."""
    billing, shop = vhost.channel("billing"), vhost.channel("shop")
    billing.queue_declare("invoices", durable=True)
    billing.queue_bind("invoices", "amq.topic", "order.*")
    received = []
    billing.basic_consume("invoices", lambda *delivery: received.append(delivery), auto_ack=True)

    def are_listed():
        consumers, connections = (broker.api("GET", f"{path}") for path in ("consumers", "connections"))
        users = {row.get("user") for row in connections if row.get("vhost") == vhost.name}
        return len(users) == 2 and any(
            row["channel_details"] for row in consumers if row["queue"]["vhost"] == vhost.name
        )

    def send():
        shop.basic_publish("amq.topic", "order.created", "4711")
        eventually(lambda: billing.connection.process_data_events() or received)

    eventually(are_listed)
    return send


def assert_named(records, vhost):
    publish, delivery = messages(records)
    assert (publish["user"], publish["vhost"], publish["routed_queues"]) == ("shop", vhost.name, ["invoices"])
    assert (delivery["user"], delivery["queue"], delivery["outcome"]) == ("billing", "invoices", "auto-acked")
    assert delivery["publish"]["id"] == publish["id"]


def test_live_names_connections_that_were_open(vhost, old_clients, start):
    live = start("live", "lo", "--json", "--management", f"http://admin:{PASSWORD}@{ADDRESS}")
    old_clients()
    assert PASSWORD not in live.stop()
    assert_named(live.records, vhost)
    assert live.records[0]["node"] == "rabbit@localhost"


def test_a_capture_is_named_by_the_api_and_by_rabbitmqctl(broker, vhost, old_clients, start, tmp_path):
    live = start("live", "lo", "--json", "-f", "port 5672", "-w", "late.pcap")
    old_clients()
    assert "--management" in live.stop()
    assert [record["user"] for record in live.records] == [None, None]

    login = os.environ | {"RABBITMQ_USERNAME": "admin", "RABBITMQ_PASSWORD": PASSWORD}
    assert_named(analyze("late.pcap", "--management", f"http://{ADDRESS}/api/", cwd=tmp_path, env=login), vhost)

    commands = {
        "connections": ["list_connections", "peer_host", "peer_port", "user", "vhost", "--formatter", "json"],
        "consumers": ["list_consumers", "-p", vhost.name, "--formatter", "json"],
        "definitions": ["export_definitions", "-"],
    }
    for topic, command in commands.items():
        (tmp_path / topic).write_bytes(broker.control(*command))
    assert_named(analyze("late.pcap", *(f"--{topic}={topic}" for topic in commands), cwd=tmp_path), vhost)


def test_a_refusal_is_explained_without_the_password(broker):
    wrong = run("analyze", TESTDATA / "shop.pcap", "--management", f"http://admin:wrong-s3cret@{ADDRESS}")
    assert wrong.returncode == 1 and "refused the login" in wrong.stderr and "s3cret" not in wrong.stderr

    lesser = run("analyze", TESTDATA / "shop.pcap", "--management", f"http://shop:{PASSWORD}@{ADDRESS}")
    assert lesser.returncode == 0 and "administrator tag" in lesser.stderr


def test_the_lists_that_work_are_used_with_the_metrics_collector_off(broker, vhost, old_clients, start):
    switch = "application:set_env(rabbitmq_management_agent, disable_metrics_collector, {})."
    broker.control("eval", switch.format("true"))
    try:
        live = start("live", "lo", "--json", "--management", f"http://admin:{PASSWORD}@{ADDRESS}")
    finally:
        broker.control("eval", switch.format("false"))
    old_clients()
    said = live.stop()
    assert "gave no consumers" in said and "disabled" in said, said
    publish, delivery = messages(live.records)
    assert (publish["user"], publish["routed_queues"], delivery["user"]) == ("shop", ["invoices"], "billing")
