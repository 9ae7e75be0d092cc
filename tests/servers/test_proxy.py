import random
import socket
import threading

import pika
import pytest

from tool import messages


def test_every_message_has_its_user_link_and_outcome(vhost, start):
    proxy = start("proxy", "--listen", "0", "--upstream", "127.0.0.1", "--json")
    assert proxy.greeting.startswith("Relaying 127.0.0.1:")
    vhost.trade(500, proxy.port)
    assert "Capture complete: 2 connections" in proxy.stop()
    vhost.assert_traded(messages(proxy.records), 500)
    assert {record["server_port"] for record in proxy.records} == {5672}


def test_it_speaks_tls_upstream(vhost, start, certificates):
    trust = ["--ca-file", certificates / "ca.pem"]
    proxy = start("proxy", "--listen", "0", "--upstream", "amqps://localhost", *trust, "--json")
    vhost.trade(20, proxy.port)
    proxy.stop()
    vhost.assert_traded(messages(proxy.records), 20)


@pytest.mark.parametrize(("host", "trusted"), [("localhost", False), ("127.0.0.1", True)])
def test_an_upstream_that_cannot_be_verified_is_refused(vhost, start, certificates, host, trusted):
    trust = ["--ca-file", certificates / "ca.pem"] * trusted
    proxy = start("proxy", "--listen", "0", "--upstream", f"amqps://{host}", *trust)
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        vhost.channel("shop", proxy.port)
    assert "invalid peer certificate" in proxy.process.stderr.readline()


def test_any_bytes_and_a_half_close_pass_unchanged(start):
    sent = b"AMQP\0\0\x09\x01" + random.Random(5672).randbytes(5 << 20)
    with socket.create_server(("127.0.0.1", 0)) as server:

        def echo_at_the_end():
            with server.accept()[0] as peer:
                peer.sendall(peer.makefile("rb").read())

        threading.Thread(target=echo_at_the_end, daemon=True).start()
        proxy = start("proxy", "--listen", "0", "--upstream", f"127.0.0.1:{server.getsockname()[1]}", "--json")
        with socket.create_connection(("127.0.0.1", proxy.port)) as client:
            client.sendall(sent)
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == sent
    assert "malformed" in proxy.stop()


def test_a_broker_that_does_not_read_holds_the_client_back(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        proxy = start("proxy", "--listen", "0", "--upstream", f"127.0.0.1:{server.getsockname()[1]}")
        with socket.create_connection(("127.0.0.1", proxy.port), timeout=1) as client, pytest.raises(TimeoutError):
            client.sendall(bytes(200 << 20))


def test_a_stalled_output_does_not_stall_the_relay(vhost, start):
    flags = ["--json", "--memory", "16M", "--payload-bytes", "all"]
    proxy = start("proxy", "--listen", "0", "--upstream", "127.0.0.1", *flags, reads=False)
    channel = vhost.channel("shop", proxy.port)
    channel.confirm_delivery()
    for _ in range(1000):
        channel.basic_publish("amq.fanout", "", "x" * 100_000)

    proxy.reader.start()
    assert "relayed but not traced" in proxy.stop()
