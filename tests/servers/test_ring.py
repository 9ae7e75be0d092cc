"""The flight recorder."""

import signal
import subprocess

from tool import analyze, eventually, messages, run


def send(shop, billing, count, size):
    deliveries = billing.consume("jobs")
    for number in range(count):
        shop.basic_publish("", "jobs", f"{number} ".ljust(size))
        billing.basic_ack(next(deliveries)[0].delivery_tag)
        shop.connection.sleep(0.01)


def clients(vhost):
    billing, shop = vhost.channel("billing"), vhost.channel("shop")
    billing.queue_declare("jobs", durable=True)
    return shop, billing


def test_each_file_stands_alone_also_after_a_kill(vhost, start, tmp_path):
    folder = tmp_path / "ring"
    folder.mkdir()
    (folder / "mine.pcapng").write_text("not the ring's")
    live = start("live", "lo", "-f", "port 5672", "--json", "-w", folder, "--keep", "2M")
    assert "another run" in run("live", "lo", "-w", folder, "--keep", "2M").stderr
    send(*clients(vhost), 200, 20_000)
    eventually(lambda: len(live.records) >= 400)
    live.stop(signal.SIGKILL, -signal.SIGKILL)

    files = sorted(folder.glob("amqp-pcap-*"))
    assert (folder / "mine.pcapng").exists() and len(files) > 3
    assert 1 << 20 < sum(file.stat().st_size for file in files) <= 2 << 20
    for file in files[:-1]:
        named = {(own["event"], own["user"], own.get("queue")) for own in messages(analyze(file))}
        assert named == {("publish", "shop", None), ("deliver", "billing", "jobs")}, file


def test_a_full_disk_leaves_whole_files_and_recording_goes_on_when_there_is_room(vhost, start, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3M", "none", folder], check=True)
    try:
        (folder / "other").write_bytes(bytes(2 << 20))
        live = start("live", "lo", "-f", "port 5672", "--json", "-w", folder, "--keep", "8M")
        shop, billing = clients(vhost)
        send(shop, billing, 50, 20_000)
        assert "No space left" in live.process.stderr.readline()
        before = sorted(folder.glob("amqp-pcap-*"))
        (folder / "other").unlink()
        eventually(lambda: send(shop, billing, 1, 10) or max(folder.glob("amqp-pcap-*")) > before[-1])
        assert "lacks" in live.stop(status=1)
        for file in folder.glob("amqp-pcap-*"):
            subprocess.run(["capinfos", file], check=True, capture_output=True)
        assert messages(analyze(before[0]))
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_file_with_a_finding_is_spared(vhost, start, tmp_path):
    live = start("live", "lo", "-f", "port 5672", "--json", "-w", "ring/", "--keep", "1h")
    shop = vhost.channel("shop")
    for _ in range(20):
        shop.basic_publish("amq.direct", "nowhere", "lost", mandatory=True)
    shop.connection.sleep(0.2)
    (file,) = eventually(lambda: list(tmp_path.glob("ring/*-finding.pcapng")))
    live.stop()
    assert analyze(file, "--show", "findings")
