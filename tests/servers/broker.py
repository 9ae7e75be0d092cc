"""A real RabbitMQ on loopback, and real clients of it."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import urllib.request

import pika

from tool import eventually

PASSWORD = "hunter2-s3cret"
USERS = ("admin", "shop", "billing", "tracer")


class Broker:
    def __init__(self, folder, certificates):
        self.folder = folder
        settings = {
            "default_user": "admin",
            "default_pass": PASSWORD,
            "default_user_tags.administrator": "true",
            "collect_statistics_interval": 300,
            "listeners.ssl.default": 5671,
            "ssl_options.cacertfile": certificates / "ca.pem",
            "ssl_options.certfile": certificates / "localhost.pem",
            "ssl_options.keyfile": certificates / "localhost.key",
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "false",
            "ssl_cert_login_from": "common_name",
            "auth_mechanisms.1": "PLAIN",
            "auth_mechanisms.2": "EXTERNAL",
        }
        (folder / "rabbitmq.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        (folder / "plugins").write_text("[rabbitmq_management,rabbitmq_auth_mechanism_ssl].")
        self.environment = os.environ | {
            "HOME": str(folder),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_MNESIA_BASE": str(folder / "db"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none",
        }

    def __enter__(self):
        log = self.folder / "out"
        with log.open("w") as out:
            self.process = subprocess.Popen(["rabbitmq-server"], env=self.environment, stdout=out, process_group=0)
        eventually(lambda: "completed with" in log.read_text() or self.process.poll() is not None, 180)
        assert self.process.poll() is None, log.read_text()
        for user in USERS[1:]:
            self.api("PUT", f"users/{user}", {"password": PASSWORD, "tags": "monitoring"})
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGTERM)
        self.process.wait()

    def api(self, method, path, body=None):
        login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:15672/api/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def control(self, *arguments):
        command = ["rabbitmqctl", *arguments]
        return subprocess.run(command, env=self.environment, check=True, capture_output=True).stdout

    @contextlib.contextmanager
    def memory_alarm(self):
        self.control("set_vm_memory_high_watermark", "0")
        try:
            yield
        finally:
            self.control("set_vm_memory_high_watermark", "0.6")


class Vhost:
    def __init__(self, broker, name):
        self.broker, self.name, self.connections = broker, name, []

    def __enter__(self):
        self.broker.api("PUT", f"vhosts/{self.name}", {})
        for user in USERS:
            self.broker.api("PUT", f"permissions/{self.name}/{user}", {"configure": ".*", "write": ".*", "read": ".*"})
        return self

    def __exit__(self, *_):
        for connection in self.connections:
            with contextlib.suppress(pika.exceptions.AMQPError):
                connection.close()

    def channel(self, user, port=5672, **options):
        options = {"credentials": pika.PlainCredentials(user, PASSWORD), **options}
        self.connections.append(
            pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port, self.name, **options))
        )
        return self.connections[-1].channel()

    def trade(self, count, port=5672, **options):
        """`shop` publishes orders with confirms, and `billing` acks the even ones and rejects the odd."""
        billing, shop = self.channel("billing", port, **options), self.channel("shop", port, **options)
        billing.queue_declare("orders", durable=True)
        shop.confirm_delivery()
        for number in range(count):
            shop.basic_publish("", "orders", f"order {number}")
        deliveries = billing.consume("orders")
        for number in range(count):
            tag = next(deliveries)[0].delivery_tag
            billing.basic_reject(tag, requeue=False) if number % 2 else billing.basic_ack(tag)
        billing.cancel()

    def assert_traded(self, messages, count):
        publishes = [message for message in messages if message["event"] == "publish"]
        deliveries = [message for message in messages if message["event"] == "deliver"]
        assert [(own["body"], own["user"], own["vhost"], own["outcome"]) for own in publishes] == [
            (f"order {number}", "shop", self.name, "confirmed") for number in range(count)
        ]
        assert [(own["user"], own["queue"], own["publish"]["id"], own["outcome"]) for own in deliveries] == [
            ("billing", "orders", publish["id"], "rejected" if number % 2 else "acked")
            for number, publish in enumerate(publishes)
        ]
