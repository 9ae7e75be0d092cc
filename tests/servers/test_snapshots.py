"""Snapshots of a real node, and TLS connections that are older than the capture."""

import base64
import gzip
import hmac
import json
import os
import re
import ssl
import stat
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pika
import pytest

from broker import PASSWORD
from tool import analyze, eventually, messages, run

NOBODY = 65534
SUITES = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-RSA-CHACHA20-POLY1305",
)
OPENSSL = "openssl_conf = all\n[all]\nssl_conf = ssl\n[ssl]\nsystem_default = own\n[own]\nCiphersuites = {}\n"
UPDATE_KEYS = """
Find = fun Within(Term) when element(1, Term) =:= sslsocket -> [Term];
           Within(Term) when is_tuple(Term) -> lists:flatmap(Within, tuple_to_list(Term));
           Within(_) -> [] end,
Sockets = [hd(Find(sys:get_state(Pid))) || {Pid, Facts} <- ets:tab2list(connection_created),
  proplists:get_value(ssl_protocol, Facts) =:= 'tlsv1.3'],
length([ok = ssl:update_keys(Socket, read_write) || Socket <- Sockets]).
"""


class Clients:
    """Pairs of clients, one for each suite."""

    def __init__(self, vhost, certificates, folder):
        self.vhost, self.certificates, self.folder, self.pairs = vhost, certificates, folder, {}

    def connect(self, *suites, port=5671):
        for suite in suites:
            settings = self.folder / f"{suite}.cnf"
            settings.write_text(OPENSSL.format(suite) if suite.startswith("TLS_") else "")
            program = Path(__file__).with_name("tls_clients.py")
            self.pairs[suite] = subprocess.Popen(
                [sys.executable, "-Wignore", program, self.vhost.name, self.certificates / "ca.pem", suite, str(port)],
                env=os.environ | {"OPENSSL_CONF": str(settings)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        assert [self.pairs[suite].stdout.readline().strip() for suite in suites] == list(suites)

    def trade(self, count):
        for pair in self.pairs.values():
            print(count, file=pair.stdin, flush=True)
        for pair in self.pairs.values():
            assert pair.stdout.readline()

    def assert_traced(self, records, suite, numbers):
        own = [record for record in messages(records) if record["routing_key"] == f"{suite}.new"]
        publishes = [record for record in own if record["event"] == "publish"]
        deliveries = [record for record in own if record["event"] == "deliver"]
        assert [(int(one["body"].split()[1]), one["user"], one["vhost"], one["outcome"]) for one in publishes] == [
            (number, "shop", self.vhost.name, "confirmed") for number in numbers
        ], suite
        assert all(publish["routed_queues"] == [suite] for publish in publishes)
        assert [(one["user"], one["queue"], one["publish"]["id"], one["outcome"]) for one in deliveries] == [
            ("billing", suite, publish["id"], "acked") for publish in publishes
        ], suite


@pytest.fixture
def clients(vhost, certificates, tmp_path):
    own = Clients(vhost, certificates, tmp_path)
    yield own
    for pair in own.pairs.values():
        pair.kill()
        pair.wait()


def embedded(path):
    """The snapshots in a pcapng, as text."""
    data, at, found = path.read_bytes(), 0, []
    while at < len(data):
        kind, length, secrets, size = struct.unpack_from("<4I", data, at)
        if (kind, secrets) == (10, 0x414D5150):
            found.append(gzip.decompress(data[at + 16 : at + 16 + size]))
        at += length
    return found


def forms(secret):
    """Ways in which bytes may be written. Base64 has three, by what comes before them."""
    shifted = [base64.b64encode(secret[skip:])[:16] for skip in range(3)]
    numbers = ",".join(map(str, secret[:8])).encode()
    return [secret[:16], secret[:12].hex().encode(), secret[:12].hex().upper().encode(), numbers, *shifted]


def private_key(certificates):
    """A prime of the server's key, and the forms of its text."""
    path = certificates / "localhost.key"
    text = subprocess.check_output(["openssl", "rsa", "-in", path, "-noout", "-text"], text=True)
    prime = bytes.fromhex(re.sub(r"[\s:]", "", re.search(r"prime1:([\s0-9a-f:]+)\n", text)[1])).lstrip(b"\0")
    return [*forms(prime), str(int.from_bytes(prime)).encode()[:24], path.read_bytes().splitlines()[10]]


def traffic_keys(snapshot):
    parts = [
        row[peer].get(part) for row in snapshot["tls"] for peer in ("client", "broker") for part in ("key", "secret")
    ]
    return [form for part in parts if part for form in forms(base64.b64decode(part))]


def holds(data, secrets):
    return any(secret in data for secret in secrets)


def test_one_command_opens_old_connections_and_its_file_stands_alone(broker, clients, certificates, start):
    clients.connect(*SUITES[1:])
    clients.trade(3)
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        saved = Path(folder, "incident.pcapng")
        sudo = broker.environment | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
        live = start("live", "any", "--rabbitmqctl", "--tls-keys", "-w", saved, "--json", env=sudo)
        assert f"Uid:\t{NOBODY}\t{NOBODY}" in Path(f"/proc/{live.process.pid}/status").read_text()
        clients.trade(10)
        assert int(broker.control("eval", UPDATE_KEYS)) >= 4
        clients.trade(10)
        # This pair is newer than the first snapshot, and sends before the next.
        clients.connect(SUITES[0])
        clients.trade(10)
        said = live.stop()

        assert "holds the keys of" in said and "Capture complete" in said, said
        assert (stat.S_IMODE(saved.stat().st_mode), saved.stat().st_uid) == (0o600, NOBODY)
        for records in (live.records, analyze(saved, "--strict")):
            clients.assert_traced(records, SUITES[0], range(10))
            for suite in SUITES[1:]:
                clients.assert_traced(records, suite, range(3, 33))

        snapshots = embedded(saved)
        assert len(snapshots) >= 2
        keys = traffic_keys(json.loads(snapshots[-1]))
        assert holds(snapshots[-1], keys)
        printed = (said + str(live.records)).encode()
        logs = b"".join(path.read_bytes() for path in (broker.folder / "log").glob("*.log"))
        assert not holds(printed + logs, keys)
        assert not holds(b"".join([saved.read_bytes(), *snapshots, printed, logs]), private_key(certificates))

        first = next(record for record in messages(live.records) if record["event"] == "deliver")
        ports = ["-Y", f"frame.number == {first['packet']}", "-T", "fields", "-e", "tcp.dstport"]
        assert int(subprocess.check_output(["tshark", "-r", saved, *ports])) == first["client_port"]
        subprocess.run(["tcpdump", "-nr", saved, "-c", "1", "-Z", "root"], check=True, capture_output=True)


def test_a_later_snapshot_opens_a_capture_and_only_the_flag_takes_keys(broker, clients, start, tmp_path):
    clients.connect(*SUITES)
    clients.trade(3)
    live = start("live", "any", "--rabbitmqctl", "-w", "closed.pcapng", "--json", env=broker.environment)
    clients.trade(10)
    assert "--tls-keys" in live.stop()
    assert [record["event"] for record in live.records] == ["capture.encrypted"] * 2 * len(SUITES)
    clients.trade(100)

    for name, flags in {"plain.json": [], "keys.json": ["--tls-keys"]}.items():
        result = run("snapshot", "--rabbitmqctl", *flags, "-o", tmp_path / name, env=broker.environment)
        assert result.returncode == 0 and ("holds the keys of" in result.stderr) == bool(flags), result.stderr
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    closed, plain = tmp_path / "closed.pcapng", (tmp_path / "plain.json").read_bytes()
    keys = traffic_keys(json.loads((tmp_path / "keys.json").read_text()))
    assert not holds(b"".join([closed.read_bytes(), *embedded(closed), plain]), keys)
    assert all("tls" not in json.loads(text) for text in [plain, *embedded(closed)])

    records = analyze(closed, "--snapshot", tmp_path / "keys.json", "--strict")
    for suite in SUITES:
        clients.assert_traced(records, suite, range(3, 13))


@pytest.mark.parametrize("source", ["--rabbitmqctl", f"--management=http://admin:{PASSWORD}@127.0.0.1:15672"])
def test_a_snapshot_has_depths_and_prefetch_and_no_secret(broker, vhost, source):
    channel = vhost.channel("billing")
    channel.confirm_delivery()
    channel.basic_qos(prefetch_count=2)
    channel.queue_declare("jobs", durable=True)
    for _ in range(5):
        channel.basic_publish("", "jobs", "job")
    channel.basic_consume("jobs", print, consumer_tag="worker")

    def listed():
        result = run("snapshot", source, "-o", "-", env=broker.environment)
        assert result.returncode == 0, result.stderr
        assert PASSWORD not in result.stdout and "password_hash" not in result.stdout
        snapshot = json.loads(result.stdout)
        queues = [row for row in snapshot["queues"] if row["vhost"] == vhost.name]
        consumers = [row for row in snapshot["consumers"] if row["queue"]["vhost"] == vhost.name]
        return (
            [(row["name"], row.get("messages_ready"), row.get("messages_unacknowledged")) for row in queues],
            [(row["consumer_tag"], row["prefetch_count"], row["channel_details"].get("user")) for row in consumers],
        )

    eventually(lambda: listed() == ([("jobs", 3, 2)], [("worker", 2, "billing")]))


def test_a_node_that_is_down_is_named(broker):
    result = run("live", "lo", "--rabbitmqctl", "rabbitmqctl -n nobody@localhost", env=broker.environment)
    assert result.returncode == 1 and "nobody@localhost" in result.stderr, result.stderr


@pytest.mark.slow
def test_an_erlang_of_another_shape_is_named_and_gives_no_keys(broker, clients, start, tmp_path):
    clients.connect(SUITES[0])
    # The script then looks for a part that the state lacks.
    wrapper = tmp_path / "other-erlang"
    wrapper.write_text('#!/bin/bash\nexec rabbitmqctl "$1" "${2//current_read/read_state}"\n')
    wrapper.chmod(0o700)
    live = start("live", "lo", "--rabbitmqctl", wrapper, "--tls-keys", "--json", env=broker.environment)
    clients.trade(3)
    assert "in a shape that this release does not know" in live.stop()
    assert [record["event"] for record in live.records] == ["capture.encrypted"] * 2


@pytest.mark.slow
def test_the_proxy_opens_tls_that_passes_through_it(broker, clients, start):
    flags = ["--rabbitmqctl", "--tls-keys", "--json"]
    proxy = start("proxy", "--listen", "0", "--upstream", "127.0.0.1:5671", *flags, env=broker.environment)
    clients.connect(*SUITES[2:4], port=proxy.port)
    clients.trade(10)
    proxy.stop()
    for suite in SUITES[2:4]:
        clients.assert_traced(proxy.records, suite, range(10))


@pytest.mark.slow
def test_cbc_opens_on_a_port_of_its_own(broker, clients, start):
    suite = "ECDHE-RSA-AES128-SHA256"
    options = f"[{{ciphers, [\"{suite}\"]}}, {{versions, ['tlsv1.2']}}]"
    broker.control(
        "eval", f"rabbit_networking:start_ssl_listener(5700, {options} ++ rabbit_networking:ensure_ssl(), 1)."
    )
    clients.connect(suite, port=5700)
    clients.trade(3)
    live = start("live", "lo", "--rabbitmqctl", "--tls-keys", "--json", env=broker.environment)
    clients.trade(10)
    live.stop()
    clients.assert_traced(live.records, suite, range(3, 13))


@pytest.mark.slow
def test_an_old_connection_behind_a_proxy_header_gets_its_true_address(broker, clients, start, tmp_path):
    (tmp_path / "haproxy.cfg").write_text(
        "listen broker\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n"
        " bind 127.0.0.1:5680\n server one 127.0.0.1:5671 source 127.0.0.9 send-proxy\n"
    )
    switch = "application:set_env(rabbit, proxy_protocol, {})."
    with subprocess.Popen(["haproxy", "-f", tmp_path / "haproxy.cfg"]) as haproxy:
        try:
            eventually(lambda: ":5680" in subprocess.check_output(["ss", "-ltn"], text=True))
            broker.control("eval", switch.format("true"))
            clients.connect(SUITES[1], port=5680)
            flags = ["-f", "port 5671", "--rabbitmqctl", "--tls-keys", "--json"]
            live = start("live", "lo", *flags, env=broker.environment)
            clients.trade(10)
            live.stop()
        finally:
            haproxy.terminate()
            broker.control("eval", switch.format("false"))
    clients.assert_traced(live.records, SUITES[1], range(10))
    assert {(own["client_ip"], own["proxy_ip"]) for own in messages(live.records)} == {("127.0.0.1", "127.0.0.9")}


def token(claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = b".".join(part(json.dumps(own).encode()) for own in ({"alg": "HS256", "kid": "one"}, claims))
    return b".".join([signed, part(hmac.digest(b"signing-key-of-the-tests", signed, "sha256"))]).decode()


@pytest.mark.slow
def test_the_user_of_a_token_has_the_name_that_the_broker_gives_it(broker, vhost, start):
    key = base64.urlsafe_b64encode(b"signing-key-of-the-tests").decode()
    subprocess.run(["rabbitmq-plugins", "enable", "rabbitmq_auth_backend_oauth2"], env=broker.environment, check=True)
    broker.control(
        "eval",
        f"""Key = #{{<<"alg">> => <<"HS256">>, <<"kty">> => <<"oct">>, <<"kid">> => <<"one">>, <<"k">> => <<"{key}">>}},
        Set = fun(Name, Value) -> application:set_env(rabbitmq_auth_backend_oauth2, Name, Value) end,
        Set(resource_server_id, <<"rabbitmq">>), Set(key_config, [{{signing_keys, #{{<<"one">> => {{map, Key}}}}}}]),
        application:set_env(rabbit, auth_backends, [rabbit_auth_backend_internal, rabbit_auth_backend_oauth2]).""",
    )
    # The broker is not set to look at `preferred_username`, which is the first guess without it.
    claims = {"sub": "app-7", "preferred_username": "guess", "aud": ["rabbitmq"], "scope": ["rabbitmq.write:*/*"]}
    credentials = pika.PlainCredentials("", token(claims | {"exp": int(time.time()) + 600}))
    asking = start("live", "lo", "--rabbitmqctl", "--json", env=broker.environment)
    guessing = start("live", "lo", "--json")
    vhost.channel("", credentials=credentials).basic_publish("amq.fanout", "", "hello")
    for live, user in ((asking, "app-7"), (guessing, "guess")):
        assert eventually(lambda live=live: live.records)[0]["user"] == user


@pytest.mark.slow
def test_a_client_that_does_not_read_gives_its_keys_and_lives_on(broker, vhost, certificates):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    stuck = vhost.channel("billing", 5671, ssl_options=pika.SSLOptions(context, "localhost"))
    stuck.queue_declare("stuck", exclusive=True)
    stuck.basic_consume("stuck", lambda *delivery: None, auto_ack=True)
    shop = vhost.channel("shop")
    for _ in range(20):
        shop.basic_publish("", "stuck", bytes(1 << 20))
    # The broker's sender is stuck on its socket now. After 30 s of that, the broker would close the connection.
    with tempfile.NamedTemporaryFile() as file:
        result = run("snapshot", "--rabbitmqctl", "--tls-keys", "-o", file.name, env=broker.environment)
    assert "holds the keys of 1 TLS connection." in result.stderr, result.stderr
    assert stuck.queue_declare("stuck", passive=True)


CROWD = 2000


def broker_cpu(broker):
    """The seconds of CPU time that the node has used."""
    pid = next((broker.folder / "db").glob("*.pid")).read_text().strip()
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_crowd_of_connections_is_not_harmed(broker, vhost, certificates, start, tmp_path):
    """Also prints what a snapshot costs, which `-s` shows."""
    broker.control("eval", "application:set_env(rabbit, collect_statistics_interval, 5000).")
    options = {"ssl_options": pika.SSLOptions(ssl.create_default_context(cafile=certificates / "ca.pem"), "localhost")}
    channels = [vhost.channel("billing", 5671, heartbeat=0, **options) for _ in range(CROWD)]
    received = []
    for number, channel in enumerate(channels):
        channel.queue_declare(f"q{number}", exclusive=True)
        channel.basic_consume(f"q{number}", lambda *delivery: received.append(delivery), auto_ack=True)
    shop = vhost.channel("shop")
    time.sleep(6)
    log = broker.folder / "log/rabbit@localhost.log"
    logged = log.read_text()

    before = broker_cpu(broker)
    time.sleep(5)
    print(f"idle: node {(broker_cpu(broker) - before) / 5:.2f} CPU s a second")
    for flags in ([], ["--tls-keys"]):
        before, began, own = broker_cpu(broker), time.monotonic(), os.times()
        result = run("snapshot", "--rabbitmqctl", *flags, "-o", tmp_path / "crowd.json", env=broker.environment)
        assert result.returncode == 0, result.stderr
        wall, command = time.monotonic() - began, sum(os.times()[2:4]) - sum(own[2:4])
        print(f"{flags}: {wall:.2f} s, node {broker_cpu(broker) - before:.2f} CPU s, command {command:.2f} CPU s")
    assert len(json.loads((tmp_path / "crowd.json").read_text())["tls"]) == CROWD
    print((tmp_path / "crowd.json").stat().st_size, "bytes")

    live = start("live", "any", "--rabbitmqctl", "--tls-keys", "--json", "-q", "q*", env=broker.environment)
    for number in range(CROWD):
        shop.basic_publish("", f"q{number}", str(number))
    for number, channel in enumerate(channels):
        while len(received) <= number:
            channel.connection.process_data_events(1)
    live.stop()
    deliveries = [own for own in messages(live.records) if own["event"] == "deliver"]
    assert sorted((own["queue"], own["user"], own["publish"]["user"]) for own in deliveries) == sorted(
        (f"q{number}", "billing", "shop") for number in range(CROWD)
    )
    assert "[error]" not in log.read_text().removeprefix(logged)
