"""How `live` and `proxy` end, and what they outlast: signals, full disks and closed pipes."""

import gzip
import json
import resource
import signal

from tool import eventually

PROXY = ("proxy", "--listen", "0", "--upstream", "127.0.0.1")


def test_a_hangup_leaves_whole_files(vhost, start, tmp_path):
    proxy = start(*PROXY, "-o", "trace.jsonl.gz", "--html", "page.html")
    vhost.trade(10, proxy.port)
    proxy.stop(signal.SIGHUP)
    lines = gzip.decompress((tmp_path / "trace.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(line)["event"] for line in lines].count("publish") == 10
    assert "</html>" in (tmp_path / "page.html").read_text()


def test_the_proxy_relays_on_with_a_full_disk(vhost, start):
    proxy = start(*PROXY, "-o", "/dev/full")
    vhost.trade(2, proxy.port)
    assert "relaying goes on" in proxy.process.stderr.readline()
    vhost.trade(2, proxy.port)
    assert "No space" not in proxy.stop(status=1)


def test_after_a_closed_pipe_the_proxy_ends_with_its_last_client(vhost, start):
    proxy = start(*PROXY, reads=False)
    proxy.process.stdout.close()
    vhost.trade(2, proxy.port)
    assert "until the last client has left" in proxy.process.stderr.readline()
    vhost.trade(2, proxy.port)
    for connection in vhost.connections:
        connection.close()
    assert proxy.process.wait(20) == 0


def test_the_proxy_raises_its_limit_on_open_files(start):
    proxy = start(*PROXY, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024)))
    assert resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE) == (1024, 1024)


def test_a_capture_that_cannot_be_saved_is_a_failure(vhost, start):
    def fill_up_soon():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    live = start("live", "lo", "--json", "-w", "dump.pcap", preexec_fn=fill_up_soon)
    vhost.trade(100)
    eventually(lambda: live.records)
    said = live.stop(status=1)
    assert "dump.pcap" in said and "Capture complete" not in said
