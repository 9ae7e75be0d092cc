import os
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from broker import PASSWORD
from tool import analyze, eventually, messages, run

NOBODY = 65534


@pytest.mark.parametrize(("interface", "how"), [("lo", signal.SIGINT), ("any", signal.SIGTERM)])
def test_every_message_has_its_user_link_and_outcome(vhost, start, tmp_path, interface, how):
    live = start("live", interface, "-f", "port 5672", "--json", "-w", "saved.pcap")
    vhost.trade(500)
    summary = live.stop(how)

    vhost.assert_traded(messages(live.records), 500)
    assert "500 publishes and 500 deliveries" in summary
    assert PASSWORD not in summary + str(live.records)
    assert stat.S_IMODE((tmp_path / "saved.pcap").stat().st_mode) == 0o600
    vhost.assert_traded(messages(analyze(tmp_path / "saved.pcap")), 500)


def test_a_record_comes_on_an_idle_link_and_its_outcome_later(vhost, start):
    live = start("live", "lo", "--json", "-q", "slow")
    channel = vhost.channel("billing")
    channel.queue_declare("slow", durable=True)
    channel.basic_publish("", "slow", "job")
    delivery, _, _ = next(channel.consume("slow"))
    assert eventually(lambda: live.records)[0]["outcome"] == "pending"

    channel.basic_ack(delivery.delivery_tag)
    (late,) = eventually(lambda: live.records[1:])
    assert (late["event"], late["of"], late["outcome"]) == ("outcome", live.records[0]["id"], "acked")


def test_it_stops_by_count_and_by_duration(vhost, start):
    counting, timed = start("live", "lo", "--json", "-c", "3"), start("live", "lo", "--json", "--duration", "1s")
    vhost.trade(10)
    counting.wait()
    assert [record["body"] for record in counting.records] == ["order 0", "order 1", "order 2"]
    assert timed.wait()


def test_what_the_kernel_drops_is_counted_and_becomes_a_gap(vhost, start):
    live = start("live", "lo", "--json", "--strict")
    channel = vhost.channel("shop")
    channel.confirm_delivery()
    live.process.send_signal(signal.SIGSTOP)
    for _ in range(200):
        channel.basic_publish("amq.fanout", "", bytes(1 << 20))
    live.process.send_signal(signal.SIGCONT)
    eventually(lambda: channel.basic_publish("amq.fanout", "", "last") or "last" in str(live.records[-1:]))

    assert "dropped while capturing" in live.stop(status=3)
    assert any(record["event"] == "capture.gap" for record in live.records)


def test_root_is_given_up(start):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
        live = start("live", "lo", "-w", f"{folder}/saved.pcap", env=sudo)
        for status in Path(f"/proc/{live.process.pid}/task").glob("*/status"):
            assert f"Uid:\t{NOBODY}\t{NOBODY}\t{NOBODY}" in status.read_text()
        assert os.stat(f"{folder}/saved.pcap").st_uid == NOBODY


def test_mistakes_name_their_remedy():
    unknown, missing = run("live", "eth9"), run("live")
    assert (unknown.returncode, missing.returncode) == (1, 2)
    assert "no interface eth9" in unknown.stderr and "\n  lo " in unknown.stderr and "\n  lo " in missing.stderr
    assert run("live", "lo", "-f", "prot 5672").returncode == 2

    forbidden = run("live", "lo", before=["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw"])
    assert forbidden.returncode == 1 and "sudo setcap" in forbidden.stderr
