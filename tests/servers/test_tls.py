import ssl
import subprocess

import pika
import pytest

from tool import eventually, messages

HAPROXY = """
defaults
    mode tcp
    timeout connect 5s
    timeout client 1m
    timeout server 1m
listen broker
    bind 127.0.0.1:5680
    server one 127.0.0.1:5672 source 127.0.0.9 check inter 100ms
"""


def secured(certificates, keys, version):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    context.maximum_version, context.keylog_filename = version, keys
    context.load_cert_chain(certificates / "tracer.pem", certificates / "tracer.key")
    return pika.SSLOptions(context, "localhost")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["12", "13"])
def test_live_follows_a_growing_key_log(vhost, start, certificates, tmp_path, version):
    live = start("live", "lo", "--json", "--keylog", "keys")
    vhost.trade(50, 5671, ssl_options=secured(certificates, tmp_path / "keys", version))
    live.stop()
    vhost.assert_traded(messages(live.records), 50)


def test_a_key_that_comes_late_opens_what_waited_for_it(vhost, start, certificates, tmp_path):
    (tmp_path / "keys").touch()
    live = start("live", "lo", "--json", env={"SSLKEYLOGFILE": "keys"})
    options = secured(certificates, tmp_path / "elsewhere", ssl.TLSVersion.TLSv1_3)
    channel = vhost.channel("", 5671, ssl_options=options, credentials=pika.credentials.ExternalCredentials())
    channel.basic_publish("amq.fanout", "", "early")
    channel.connection.sleep(0.5)
    (tmp_path / "keys").write_bytes((tmp_path / "elsewhere").read_bytes())
    (record,) = eventually(lambda: live.records)
    assert (record["body"], record["user"]) == ("early", "tracer")


def test_both_legs_of_haproxy_are_traced_once(vhost, start, tmp_path):
    (tmp_path / "haproxy.cfg").write_text(HAPROXY)
    live = start("live", "lo", "--json")
    with subprocess.Popen(["haproxy", "-f", tmp_path / "haproxy.cfg"]) as haproxy:
        try:
            eventually(lambda: ":5680" in subprocess.check_output(["ss", "-ltn"], text=True))
            vhost.trade(50, 5680)
        finally:
            haproxy.terminate()
    assert "2 connections from a proxy to a broker left out" in live.stop()
    vhost.assert_traded(messages(live.records), 50)
    assert {(own["client_ip"], own["proxy_ip"]) for own in messages(live.records)} == {("127.0.0.1", "127.0.0.9")}
