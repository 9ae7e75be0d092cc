import contextlib
import os
import shutil

import pika
import pytest
from playwright.sync_api import expect, sync_playwright

from tool import TESTDATA, run

MARKUP = '</script><script>document.title="taken"</script><img src=x onerror=alert(1)><!--'


@pytest.fixture
def report(tmp_path):
    """Opens the report of a capture, and afterwards checks that the page stayed quiet and offline."""

    @contextlib.contextmanager
    def opened(capture, *flags):
        path = tmp_path / "report.html"
        assert run("analyze", capture, "--html", path, *flags).returncode == 0
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            noise = []
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: noise.append(what))
            page.on("request", lambda request: noise.append(request.url))
            page.goto(path.as_uri())
            yield page
            assert noise == [path.as_uri()]

    return opened


def test_a_search_leads_to_a_journey(report):
    with report(TESTDATA / "shop.pcap", "--payload-bytes", "256") as page:
        expect(page.locator("#trust")).to_contain_text("Capture complete")
        page.fill("#search", '"order_id": 4711 payments')
        page.check("#troubled")
        page.click(".message")
        expect(page.locator(".journey")).to_contain_text("dead-lettered (rejected in shipping.paid): dead.archive")


def test_findings_flows_and_charts_are_drawn_and_bodies_left_out(report):
    with report(TESTDATA / "incidents/slow-consumer.pcap.zst") as page:
        expect(page.locator(".finding")).to_contain_text("billing@10.20.2.23 on billing.orders holds 34 of 43")
        expect(page.locator("#charts svg")).to_have_count(3)
        page.locator(".node", has_text="billing@10.20.2.23").last.click()
        expect(page.locator("#count")).to_have_text("52 of 226")
        assert "order_id" not in page.content()


def assert_markup_stays_text(report, capture):
    with report(capture, "--payload-bytes", "all") as page:
        for row in page.locator(".message").all():
            row.click()
        assert "<script>" in page.inner_text("main")
        assert (page.title(), page.locator("script").count(), page.locator("img").count()) == ("AMQP trace", 3, 0)


def test_captured_markup_stays_text(report, vhost, start, tmp_path):
    live = start("live", "lo", "--json", "-w", "markup.pcap")
    channel = vhost.channel("shop")
    channel.queue_declare(MARKUP, durable=True)
    channel.basic_publish("", MARKUP, MARKUP, pika.BasicProperties(message_id=MARKUP))
    next(channel.consume(MARKUP))
    live.stop()

    more = os.environ.get("MARKUP_CAPTURES", "").split()
    for capture in [tmp_path / "markup.pcap", *more]:
        assert_markup_stays_text(report, capture)
