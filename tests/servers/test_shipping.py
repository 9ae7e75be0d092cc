"""The package, the example service, and the schema of the records."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest

from tool import ROOT, TESTDATA, analyze, eventually, run


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    subprocess.run(["dpkg-deb", "--extract", max(ROOT.glob("target/*.deb"), key=os.path.getmtime), root], check=True)
    return root / "usr"


def test_the_package_analyzes_from_an_empty_folder(installed, tmp_path):
    command = [installed / "bin/amqp-pcap", "analyze", TESTDATA / "shop.pcap"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == run(*command[1:]).stdout != ""


def test_the_package_has_man_pages_and_completions(installed):
    assert "--keylog" in subprocess.check_output(
        ["man", "-l", installed / "share/man/man1/amqp-pcap-live.1.gz"], text=True
    )
    complete = 'source "$0"; COMP_WORDS=(amqp-pcap live --key); COMP_CWORD=2; '
    complete += '$(complete -p amqp-pcap | grep -o "_amqp[^ ]*") amqp-pcap --key live; echo "${COMPREPLY[*]}"'
    completions = installed / "share/bash-completion/completions/amqp-pcap"
    assert "--keylog" in subprocess.check_output(["bash", "-c", complete, completions], text=True)


def test_the_services_command_needs_only_net_raw(installed, vhost, start):
    unit = (installed / "share/doc/amqp-pcap/examples/amqp-pcap@.service").read_text()
    (command,) = (line for line in unit.splitlines() if line.startswith("ExecStart="))
    only_net_raw = ["setpriv", "--bounding-set=-all,+net_raw", "--inh-caps=-all", "--no-new-privs"]
    live = start(*shlex.split(command.replace("%i", "lo"))[1:], before=only_net_raw)
    vhost.channel("shop").basic_publish("amq.fanout", "", "hello")
    assert eventually(lambda: live.records)[0]["user"] == "shop"


def test_all_records_follow_the_schema():
    schema = json.loads((ROOT / "docs/record.schema.json").read_text())
    # Readers are to expect new keys, but the schema must name all of today's.
    validator = jsonschema.Draft202012Validator(schema | {"additionalProperties": False})
    lenient = jsonschema.Draft202012Validator(schema)
    captures = [*TESTDATA.glob("**/*.pcap*"), *map(Path, os.environ.get("SCHEMA_CAPTURES", "").split())]
    runs = [[capture, "--keylog", TESTDATA / "tls/keys.log"] for capture in captures]
    runs += [
        [*TESTDATA.glob("cluster/*")],
        [TESTDATA / "shop.pcap", "--schema"],
        [TESTDATA / "shop.pcap", "--rules", TESTDATA / "rules.toml"],
    ]
    shapes = {}
    for arguments in runs:
        for record in analyze(*arguments, "--events", "all"):
            shapes[
                record["event"], record.get("outcome"), tuple((key, type(value)) for key, value in record.items())
            ] = record
    assert len(shapes) > 50
    for record in shapes.values():
        (lenient if "." in record["event"] else validator).validate(record)
