import http.server
import json
import subprocess
import threading
import time
import urllib.parse
import urllib.request

import pika
import pytest

from tool import ROOT, eventually

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def refuse_login(vhost, user="shop"):
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        vhost.channel(user, credentials=pika.PlainCredentials(user, "wrong-secret"))


def states(live, kind):
    return [record["state"] for record in live.records if record["kind"] == kind]


def test_a_finding_is_told_within_two_seconds_once_and_again_at_exit(vhost, start):
    live = start("live", "lo", "-f", "port 5672", "--show", "findings", "--json")
    refuse_login(vhost)
    eventually(lambda: live.records, seconds=2)
    refuse_login(vhost)
    time.sleep(1.5)
    live.stop()
    assert [(own["kind"], own["state"], own["count"]) for own in live.records] == [
        ("login-refused", "new", 1),
        ("login-refused", "final", 2),
    ]


def test_an_alarm_and_a_consumer_that_never_acks_are_told_with_their_end(broker, vhost, start):
    live = start("live", "lo", "-f", "port 5672", "--show", "findings", "--json")
    shop, billing = vhost.channel("shop"), vhost.channel("billing")
    shop.queue_declare("jobs", durable=True)
    billing.basic_consume("jobs", lambda *_: None)
    for number in range(25):
        shop.basic_publish("", "jobs", str(number))
    with broker.memory_alarm():
        shop.basic_publish("", "jobs", "blocked")
        eventually(lambda: states(live, "blocked"))
    eventually(lambda: states(live, "unacked-backlog"))
    billing.close()
    eventually(lambda: len(live.records) == 4)
    assert states(live, "blocked") == states(live, "unacked-backlog") == ["new", "ended"]


def test_an_alert_is_tried_again_and_holds_no_mention(vhost, start):
    posts = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(503 if len(posts) == 1 else 200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        live = start(
            "live", "lo", "-f", "port 5672", "--json", "--alert", f"http://127.0.0.1:{server.server_port}/t0ken"
        )
        refuse_login(vhost, "<!channel>```")
        eventually(lambda: len(posts) == 2)
        summary = live.stop()
        server.shutdown()
    assert posts[0] == posts[1]
    assert (posts[1]["kind"], posts[1]["user"]) == ("login-refused", "<!channel>```")
    assert "&lt;!channel&gt;" in posts[1]["text"] and posts[1]["text"].count("```") == 2
    assert "new: login-refused" in summary and "could not be posted" not in summary
    assert "wrong-secret" not in str(posts) + summary


def test_a_webhook_that_is_down_delays_nothing_and_is_counted(vhost, start):
    live = start("live", "lo", "-f", "port 5672", "--show", "findings", "--json", "--alert", "http://127.0.0.1:9/t0ken")
    refuse_login(vhost)
    eventually(lambda: live.records, seconds=2)
    summary = live.stop()
    assert "1 alert could not be posted" in summary and "t0ken" not in summary


@pytest.fixture
def query(tmp_path):
    """Asks a real Prometheus, which scrapes port 9464 and has the shipped rules."""
    scrape = {"job_name": "trace", "scrape_interval": "1s", "static_configs": [{"targets": ["127.0.0.1:9464"]}]}
    settings = {"rule_files": [str(ROOT / "packaging/alerts.yml")], "scrape_configs": [scrape]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090"]

    def query(expression):
        with OPENER.open(
            "http://127.0.0.1:9090/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        ) as answer:
            return [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]

    with subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        assert any("ready to receive web requests" in line for line in server.stderr)
        yield query
        server.terminate()


def test_prometheus_counts_what_the_clients_did(vhost, start, query):
    start("live", "lo", "-f", "port 5672", "--json", "--metrics", "9464")
    vhost.trade(200)
    refuse_login(vhost, 'a"b\\c')
    own = f'vhost="{vhost.name}"'
    expected = {
        f'published_total{{{own}, exchange="amq.default", user="shop"}}': 200,
        f'publish_outcomes_total{{{own}, outcome="confirmed"}}': 200,
        f'delivered_total{{{own}, queue="orders", user="billing"}}': 200,
        f'delivery_outcomes_total{{{own}, outcome="acked"}}': 100,
        f'delivery_outcomes_total{{{own}, outcome="rejected"}}': 100,
        **{f"{name}_seconds_count{{{own}}}": 200 for name in ("confirm", "wait", "ack")},
        'open_findings{kind="login-refused"}': 1,
        "dropped_packets_total": 0,
    }
    eventually(lambda: all(query("amqp_pcap_" + name) == [count] for name, count in expected.items()))

    subprocess.run(
        ["promtool", "check", "metrics"], input=OPENER.open("http://127.0.0.1:9464/metrics").read(), check=True
    )
    subprocess.run(["promtool", "check", "rules", ROOT / "packaging/alerts.yml"], check=True)
    panels = json.loads((ROOT / "packaging/dashboard.json").read_text())["panels"]
    for expression in [target["expr"] for panel in panels for target in panel["targets"]]:
        eventually(lambda own=expression: query(own.replace("$vhost", ".*").replace("$__rate_interval", "1m")))


def test_generated_names_are_folded_and_labels_are_capped(vhost, start):
    start("live", "lo", "-f", "port 5672", "--json", "--metrics", "9464")
    shop = vhost.channel("shop")
    for name in ["reply-1234567", "reply-7654321", *(f"exchange-{number}" for number in range(520))]:
        shop.exchange_declare(name, "fanout")
        shop.basic_publish(name, "", "hello")

    def counts():
        lines = OPENER.open("http://127.0.0.1:9464/metrics").read().decode().splitlines()
        return {
            line.split('"')[1]: int(line.split()[-1]) for line in lines if line.startswith("amqp_pcap_published_total")
        }

    eventually(lambda: sum(counts().values()) == 522)
    assert (len(counts()), counts()["reply-*"], counts()["(other)"]) == (501, 2, 21)
