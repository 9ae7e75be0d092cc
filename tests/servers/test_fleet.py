"""The fleet job in both engines, against one run of the tool on the same captures.

FLEET_CASES may name more folders, each with the captures of a cluster or with one capture of twins.
Spark takes half a minute for each, so it gets them only if SPARK_MASTER names a cluster to run on.
"""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tool import BINARY, ROOT, TESTDATA, analyze, messages

MORE = [Path(folder) for folder in os.environ.get("FLEET_CASES", "").split()]
ENGINES = {
    "duckdb": [sys.executable, ROOT / "fleet/on_duckdb.py"],
    "spark": [
        "spark-submit",
        *("--master", os.environ.get("SPARK_MASTER", "local[2]")),
        *("--conf", "spark.sql.shuffle.partitions=2", "--conf", "spark.ui.enabled=false"),
        ROOT / "fleet/on_spark.py",
    ],
}


def more(engine):
    return MORE if engine == "duckdb" or "SPARK_MASTER" in os.environ else []


def captures(folder):
    return sorted(folder.glob("*.pcap*"))


def split_by_client(capture, folder):
    """As if its clients had used two nodes."""
    folder.mkdir()
    clients = sorted({(record["client_ip"], record["client_port"]) for record in analyze(capture)})
    for half in (0, 1):
        ports = " or ".join(f"port {port}" for _, port in clients[half::2])
        subprocess.run(["tcpdump", "-Z", "root", "-r", capture, "-w", folder / f"{half}.pcap", ports], check=True)
    return folder


def fleet(engine, files, output):
    nodes = [f"{file}={file}" for file in files]
    subprocess.run(
        [*ENGINES[engine], *nodes, "--binary", BINARY, "--output", output],
        check=True,
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"},
    )
    table = duckdb.read_parquet(str(output / "*.parquet" if output.is_dir() else output))
    return sorted(
        (dict(zip(table.columns, row, strict=True)) for row in table.fetchall()),
        key=lambda row: (row["source"], row["id"]),
    )


def links(rows, name, place, link):
    """By each message's place in its file: its publish's place, and what is said of the link."""
    turns, places = {}, {}
    for row in rows:
        turns[place(row)] = turns.get(place(row), 0) + 1
        places[name(row)] = (*place(row), turns[place(row)])
    return {places[name(row)]: (places.get(link(row)[0]), *link(row)[1:]) for row in rows if row["event"] != "publish"}


def fleet_links(rows):
    def link(row):
        return (
            (row["publish_source"], row["publish_id"]),
            row["publish_match"],
            row["publish_user"],
            row["publish_client_ip"],
        )

    return links(rows, lambda row: (row["source"], row["id"]), lambda row: (row["source"], row["packet"]), link)


def tool_links(files):
    def link(record):
        return [(record.get("publish") or {}).get(key) for key in ("id", "match", "user", "client_ip")]

    return links(
        messages(analyze(*files)),
        lambda own: own["id"],
        lambda own: (own.get("file", str(files[0])), own["packet"]),
        link,
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_links_are_those_of_one_run(engine, tmp_path):
    folders = [TESTDATA / "cluster", split_by_client(TESTDATA / "shop.pcap", tmp_path / "shop")]
    for number, files in enumerate(files for files in map(captures, folders + more(engine)) if len(files) > 1):
        expected = tool_links(files)
        assert any(publish and publish[0] != delivery[0] for delivery, (publish, *_) in expected.items())
        assert fleet_links(fleet(engine, files, tmp_path / f"{number}.parquet")) == expected, files


@pytest.mark.parametrize("engine", ENGINES)
def test_among_twins_no_more_is_said_than_one_run_says(engine, tmp_path):
    for number, (capture, *others) in enumerate(map(captures, [TESTDATA / "twins", *more(engine)])):
        if others:
            continue
        files = captures(split_by_client(capture, tmp_path / str(number)))
        found, expected = fleet_links(fleet(engine, files, tmp_path / f"{number}.parquet")), tool_links(files)
        assert found.keys() == expected.keys() and found
        for delivery, (publish, _, user, ip) in found.items():
            truth = expected[delivery]
            assert publish in (None, truth[0]) and user in (None, truth[2]) and ip in (None, truth[3]), (
                capture,
                delivery,
            )


def test_links_cross_protocols(tmp_path):
    for case in ("mqtt-with-amqp", "stream-with-amqp", "stomp-destinations", "mqtt-retained-will"):
        capture = tmp_path / f"{case}.pcap"
        packed = TESTDATA / "protocols" / case / "capture.pcap.zst"
        subprocess.run(["tshark", "-r", packed, "-F", "pcap", "-w", capture], check=True)
        files = captures(split_by_client(capture, tmp_path / case))
        found, expected = fleet_links(fleet("duckdb", files, tmp_path / f"{case}.parquet")), tool_links(files)
        assert {own: link[0] for own, link in found.items()} == {own: link[0] for own, link in expected.items()}, case
        assert any(publish and publish[0] != delivery[0] for delivery, (publish, *_) in found.items()), case
