"""The corners of RabbitMQ's behaviour that links, routes and outcomes depend on."""

import contextlib
import json
import time

import pika
import pytest

from broker import PASSWORD
from tool import analyze, messages

MANAGEMENT = f"--management=http://admin:{PASSWORD}@127.0.0.1:15672"


@pytest.fixture
def trace(vhost, start, tmp_path):
    """Saves the definitions, records a story on a new channel, and analyses that."""

    def record(story, *flags, export="definitions"):
        (tmp_path / "definitions.json").write_text(json.dumps(vhost.broker.api("GET", export)))
        live = start("live", "lo", "--json", "-f", "port 5672", "-w", "story.pcap")
        story(vhost.channel("shop"))
        live.stop()
        return analyze("story.pcap", "--definitions=definitions.json", *flags, cwd=tmp_path)

    return record


def set_policy(vhost, name, definition, pattern=".*", kind="policies", **more):
    vhost.broker.api("PUT", f"{kind}/{vhost.name}/{name}", {"pattern": pattern, "definition": definition, **more})


def drain(channel, queue):
    return [body for _, _, body in iter(lambda: channel.basic_get(queue, auto_ack=True), (None, None, None))]


def confirmed(channel, exchange, key, body="one", **options):
    channel.confirm_delivery()
    with contextlib.suppress(pika.exceptions.NackError, pika.exceptions.UnroutableError):
        channel.basic_publish(exchange, key, body, **options)


def of(records, event):
    return [record for record in messages(records) if record["event"] == event]


ONE = {"max-length": 1}
QUORUM_THAT_REJECTS = {"x-queue-type": "quorum", "x-max-length": 1, "x-overflow": "reject-publish"}


@pytest.mark.parametrize(
    ("policy", "arguments", "redeclared"),
    [
        ({"definition": ONE, "kind": "operator-policies", "apply-to": "queues"}, {}, {}),
        ({"definition": ONE, "pattern": "^(?!amq\\.)"}, {}, {}),
        ({"definition": {"overflow": "drop-head"}}, QUORUM_THAT_REJECTS, QUORUM_THAT_REJECTS),
        ({"definition": ONE, "apply-to": "quorum_queues"}, {"x-queue-type": "quorum"}, {}),
    ],
    ids=["operator", "lookahead", "overflow", "defaulttype"],
)
def test_a_policy_drops_the_older_twins(vhost, trace, policy, arguments, redeclared):
    if arguments != redeclared:
        vhost.broker.api("PUT", f"vhosts/{vhost.name}", {"default_queue_type": "quorum"})
    set_policy(vhost, "short", **policy)
    vhost.channel("billing").queue_declare("ticks", durable=True, arguments=arguments)

    def story(channel):
        channel.queue_declare("ticks", durable=True, arguments=redeclared)
        for _ in range(3):
            confirmed(channel, "", "ticks")
            time.sleep(0.2)
        assert len(drain(channel, "ticks")) == 1

    records = trace(story)
    assert [get["publish"]["id"] for get in of(records, "get")] == [of(records, "publish")[-1]["id"]]


@pytest.mark.parametrize("second", ["one", "two"])
def test_a_refused_publish_can_be_a_dead_letter(trace, second):
    def story(channel):
        dead_letters = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        channel.queue_declare("dead", durable=True)
        arguments = {"x-max-length": 1, "x-overflow": "reject-publish-dlx", **dead_letters}
        channel.queue_declare("full", durable=True, arguments=arguments)
        for body in ("one", second):
            confirmed(channel, "", "full", body)
        time.sleep(0.2)
        assert drain(channel, "dead") == [second.encode()]

    records = trace(story)
    refused, (dead,) = of(records, "publish")[1], of(records, "get")
    assert refused["outcome"] == "nacked"
    assert refused["id"] in dead["publish"].get("candidates", [dead["publish"]["id"]])


def test_a_policy_gives_a_built_in_exchange_its_alternate(vhost, trace):
    setup = vhost.channel("billing")
    setup.queue_declare("lost", durable=True)
    setup.queue_bind("lost", "amq.fanout")
    set_policy(vhost, "alternate", {"alternate-exchange": "amq.fanout"}, "^amq.topic$")
    set_policy(vhost, "others", ONE, "^(?!amq)", priority=5)
    (publish,) = trace(lambda channel: confirmed(channel, "amq.topic", "any"))
    assert (publish["routed_queues"], drain(setup, "lost")) == (["lost"], [b"one"])


def test_only_the_management_api_knows_exclusive_queues(vhost, trace, start, tmp_path):
    setup = vhost.channel("billing")
    setup.exchange_declare("news", "direct", durable=True)
    setup.queue_declare("mine", exclusive=True)
    setup.queue_bind("mine", "news", "bound")
    records = trace(lambda channel: [confirmed(channel, "news", key) for key in ("bound", "unbound")])
    assert [record["routed_queues"] for record in records] == [None, None]
    listed = analyze("story.pcap", MANAGEMENT, cwd=tmp_path)
    # Bindings that are fetched afterwards do not show which there were.
    assert [record["routed_queues"] for record in listed] == [["mine"], None]
    for flag, count in [("--definitions=definitions.json", 2), (MANAGEMENT, 1)]:
        (finding,) = analyze("story.pcap", flag, "--show=findings", cwd=tmp_path)
        assert (finding["certainty"], finding["count"]) == ("likely", count)

    live = start("live", "lo", "--json", "-f", "port 5672", MANAGEMENT)
    confirmed(vhost.channel("shop"), "news", "unbound")
    live.stop()
    assert [record["routed_queues"] for record in of(live.records, "publish")] == [[]]


def test_an_export_of_another_vhost_says_nothing(vhost, trace):
    vhost.broker.api("PUT", "queues/%2F/elsewhere", {"durable": True})
    vhost.broker.api("POST", "bindings/%2F/e/amq.direct/q/elsewhere", {"routing_key": "key"})
    (publish,) = trace(lambda channel: confirmed(channel, "amq.direct", "key"), export="definitions/%2F")
    assert publish["routed_queues"] is None


def test_a_binding_that_json_cannot_hold_leaves_the_route_unknown(vhost, trace):
    setup = vhost.channel("billing")
    for queue, arguments in [("all", {}), ("present", {"tenant": None})]:
        setup.queue_declare(queue, durable=True)
        setup.queue_bind(queue, "amq.headers", arguments=arguments)
    properties = pika.BasicProperties(headers={"tenant": "acme"})
    (publish,) = trace(lambda channel: confirmed(channel, "amq.headers", "", properties=properties))
    assert (publish["routed_queues"], drain(setup, "present")) == (None, [b"one"])


def test_an_expired_queue_is_not_named(trace):
    def story(channel):
        channel.queue_declare("brief", durable=True, arguments={"x-expires": 500})
        confirmed(channel, "", "brief")
        time.sleep(1)
        for mandatory in (False, True):
            confirmed(channel, "", "brief", mandatory=mandatory)

    assert [(own["routed_queues"], own["outcome"]) for own in of(trace(story), "publish")] == [
        (["brief"], "confirmed"),
        (None, "confirmed"),
        ([], "returned"),
    ]


def test_an_older_consumer_keeps_an_auto_delete_queue(vhost, trace):
    setup = vhost.channel("billing")
    setup.queue_declare("shared", durable=True, auto_delete=True)
    setup.queue_bind("shared", "amq.fanout")
    setup.basic_consume("shared", print)

    def story(channel):
        channel.queue_declare("shared", durable=True, auto_delete=True)
        channel.basic_cancel(channel.basic_consume("shared", print))
        confirmed(channel, "amq.fanout", "")

    assert of(trace(story), "publish")[0]["routed_queues"] == ["shared"]


def test_nothing_is_settled_from_a_double_ack_on(vhost, trace):
    def story(channel):
        channel.queue_declare("work", durable=True)
        for body in "abc":
            confirmed(channel, "", "work", body)
            channel.basic_get("work")
        with pytest.raises(pika.exceptions.AMQPChannelError):
            for tag, multiple in [(3, False), (3, True), (1, False)]:
                channel.basic_ack(tag, multiple)
            channel.basic_qos()

    assert [get["outcome"] for get in of(trace(story), "get")] == ["unacked", "unacked", "acked"]
    assert drain(vhost.channel("billing"), "work") == [b"a", b"b"]


@pytest.mark.parametrize("shared", [0, 100])
def test_a_global_prefetch_leaves_the_consumers_own(trace, shared):
    def story(channel):
        channel.queue_declare("work", durable=True)
        for body in "abcde":
            confirmed(channel, "", "work", body)
        channel.basic_qos(prefetch_count=2)
        channel.basic_qos(prefetch_count=shared, global_qos=True)
        channel.basic_consume("work", print)
        time.sleep(0.3)

    (consumer,) = trace(story, "--show=consumers")
    assert (consumer["prefetch"], consumer["delivered"]) == (2, 2)
