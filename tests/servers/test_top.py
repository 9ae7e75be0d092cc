import os
import select
import shlex
import signal
import subprocess
import time

import pytest

from tool import BINARY, TESTDATA, eventually

LISTS = [f"--{name}=shopday/{name}.json" for name in ("connections", "consumers", "definitions")]


class Terminal:
    """`top` in a real terminal of 80 by 24. Afterwards its shell prints the status and the terminal's modes."""

    def __init__(self, socket, *arguments):
        self.socket = socket
        top = shlex.join([str(BINARY), "top", *arguments])
        script = f"echo before; {top}; echo status $?; stty -a | grep -o -- '-\\?icanon'; sleep 60"
        self.tmux("-u", "new-session", "-d", "-x", "80", "-y", "24", "-c", TESTDATA, "bash", "-c", script)

    def tmux(self, *arguments):
        command = ["tmux", "-S", self.socket, "-f", "/dev/null", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def press(self, *keys):
        for key in keys:
            self.tmux("send-keys", key)
            # Two keys at once would read as one with Alt.
            time.sleep(0.1)

    def shows(self, text):
        return eventually(lambda: text in (screen := self.screen()) and screen)

    def rows(self, header):
        lines = self.shows(header).splitlines()
        return lines[next(place for place, line in enumerate(lines) if header in line) + 1 : -1]

    def process(self):
        shell = self.tmux("display", "-p", "#{pane_pid}").strip()
        return int(subprocess.check_output(["pgrep", "-P", shell]))


@pytest.fixture
def top(tmp_path_factory):
    opened = []

    def top(*arguments):
        opened.append(Terminal(tmp_path_factory.mktemp("tmux") / "socket", *arguments))
        return opened[-1]

    yield top
    for terminal in opened:
        terminal.tmux("kill-server")


def test_keys_lead_from_a_queue_to_a_journey_and_back_to_the_shell(top):
    terminal = top("shopday/late.pcap.zst", *LISTS)
    terminal.shows("whole, to")
    assert terminal.rows("IN/s↓")[0].startswith("analytics.events")
    terminal.press("r")
    assert not terminal.rows("IN/s↑")[0].startswith("analytics.events")
    terminal.press("s")
    terminal.shows("OUT/s↓")

    terminal.press("/", "b", "i", "l", "l", "Enter")
    assert [row.split()[0] for row in terminal.rows("OUT/s↓") if row] == ["billing.orders"]
    terminal.press("Enter")
    terminal.shows("The latest messages of billing.orders")
    terminal.press("Down", "Enter")
    journey = terminal.shows("Journey")
    assert "published orders/order.created" in journey and "billing.orders -> billing@10.20.1.21" in journey
    assert "order_id" not in journey

    terminal.press("Escape", "Escape", "Escape")
    for key, header, name in [("2", "CONFIRM", "legacy@"), ("Tab", "REFUSED", "analytics@"), ("4", "STATE", "legacy@")]:
        terminal.press(key)
        assert terminal.rows(header)[0].startswith(name)
    terminal.tmux("resize-window", "-x", "130", "-y", "30")
    eventually(lambda: terminal.screen().splitlines()[29].startswith("Enter open"))
    terminal.tmux("resize-window", "-x", "10", "-y", "3")
    terminal.tmux("resize-window", "-x", "200", "-y", "70")
    terminal.press("q")
    assert "\nicanon" in terminal.shows("status 0")


def test_findings_are_on_top_and_bodies_come_when_asked_for(top):
    terminal = top("incidents/poison-loop.pcap.zst", "--payload-bytes", "100")
    assert terminal.shows("whole, to").splitlines()[1].startswith("redelivery-loop")
    terminal.press("f")
    terminal.shows("Fix: Reject what cannot be processed")
    terminal.press("Escape", "Enter", "Enter")
    terminal.shows("  body ")


@pytest.mark.parametrize("ending", ["C-c", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored_on_every_exit(top, ending):
    terminal = top("lo", "-f", "port 9")
    terminal.shows("No findings")
    terminal.press(ending) if ending == "C-c" else os.kill(terminal.process(), ending)
    assert terminal.shows("icanon").startswith("before") and "status 0\nicanon" in terminal.screen()


def test_it_ends_when_its_terminal_goes_away(top):
    terminal = top("shop.pcap")
    terminal.shows("whole, to")
    process = os.pidfd_open(terminal.process())
    terminal.tmux("new-session", "-d", "-s", "other")
    terminal.tmux("kill-session", "-t", "0")
    assert select.select([process], [], [], 10)[0]


def test_live_rows_come_pause_and_stay_inert(top, vhost):
    terminal = top("lo", "-f", "port 5672")
    terminal.shows("No findings")
    shop = vhost.channel("shop")
    shop.queue_declare("x\x1b]2;owned\x07\x1b[2J", durable=True)
    assert "x\\" in terminal.shows("2;owned")
    assert terminal.tmux("display", "-p", "#{pane_title}").strip() != "owned"

    terminal.press("p")
    terminal.shows("PAUSED")
    vhost.trade(50)
    time.sleep(2)
    assert "orders" not in terminal.screen()
    terminal.press("p")
    eventually(lambda: any(row.startswith("orders") and "0.0" not in row.split() for row in terminal.rows("IN/s")))


def test_a_busy_flow_is_counted_whole_and_its_list_says_that_it_is_a_part(top, vhost):
    terminal = top("lo", "-f", "port 5672", "--vhost", vhost.name)
    terminal.shows("No findings")
    shop = vhost.channel("shop")
    shop.queue_declare("burst", durable=True)
    for number in range(1000):
        shop.basic_publish("", "burst", f"order {number}")
    terminal.press("2")
    eventually(lambda: "1000" in terminal.rows("CONFIRM")[0].split())
    terminal.press("Enter")
    terminal.shows("The latest messages (up to 100 a second of each flow) of shop@")
