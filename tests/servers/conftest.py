"""Starts the real servers. `scripts/test-servers` runs these tests in a network namespace of their own."""

import socket
import subprocess

import pytest

from broker import Broker, Vhost
from tool import Tool


def pytest_sessionstart():
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        pytest.exit("these tests listen and capture, so run them with scripts/test-servers", returncode=2)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with ca.pem, and a .pem and .key for `localhost` and for `tracer`."""
    folder = tmp_path_factory.mktemp("certificates")

    def issue(name, *more):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request, *files, *more], cwd=folder, check=True, capture_output=True)

    issue("ca", "-addext", "keyUsage=keyCertSign")
    for name in ("localhost", "tracer"):
        leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{name}"]
        issue(name, "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    return folder


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates):
    with Broker(tmp_path_factory.mktemp("broker"), certificates) as running:
        yield running


@pytest.fixture
def vhost(broker, request):
    """A vhost of the test's own, open to every user."""
    with Vhost(broker, "".join(filter(str.isalnum, request.node.name))) as own:
        yield own


@pytest.fixture
def start(tmp_path):
    """Starts `amqp-pcap` in the test's folder, and waits until it is ready for traffic."""
    started = []

    def start(*arguments, **options):
        started.append(Tool(arguments, tmp_path, **options))
        return started[-1]

    yield start
    for tool in started:
        tool.process.kill()
