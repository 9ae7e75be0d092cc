import contextlib
import json
import os
import re
import shlex
import shutil

import pika
import pytest
from playwright.sync_api import expect, sync_playwright

from tool import TESTDATA, run

MARKUP = '</script><script>document.title="taken"</script><img src=x onerror=alert(1)><!--'
SHOP = TESTDATA / "shop.pcap"
POISON = TESTDATA / "incidents/poison-loop.pcap.zst"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def report(browser, tmp_path):
    """Opens the report of a capture, and afterwards checks that the page stayed quiet and offline."""

    @contextlib.contextmanager
    def opened(*arguments, width=1280):
        path = tmp_path / "report.html"
        assert run("analyze", *arguments, "--html", path).returncode == 0
        page = browser.new_page(viewport={"width": width, "height": 800})
        noise = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noise.append(what))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or noise.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert noise == []
        page.close()

    return opened


def total(page, kind):
    return int(page.inner_text(f"#total-{kind}").replace(",", ""))


def totals(page):
    return total(page, "publish"), total(page, "delivery")


def rows(*arguments):
    result = run(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def totals_of_command(page):
    """Runs the command that the page gives for its selection."""
    [summary] = rows(*shlex.split(page.inner_text("#command"))[1:-1], "summary")
    return summary["publishes"], summary["deliveries"]


def box(page, column, name):
    return page.locator(".column", has_text=column).locator(f".node[title^={json.dumps(name + ' ')}]")


def overflowing(page):
    return page.evaluate(
        """[...document.querySelectorAll('td, .pill, .node, pre, .card')]
        .filter(own => own.getBoundingClientRect().right > innerWidth).map(own => own.textContent)"""
    )


def test_a_search_leads_to_a_journey(report):
    with report(SHOP, "--payload-bytes", "256") as page:
        page.fill("#search", '"order_id": 4711 payments')
        page.click("text=Only trouble")
        page.click(".message")
        expect(page.locator(".journey")).to_contain_text("dead-lettered (rejected in shipping.paid): dead.archive")
        port, packet = re.search(r":(\d+) published.*?packet (\d+)", page.inner_text(".journey")).groups()
        page.click("text=Clear")
        page.fill("#search", f"{port} packet:{packet}")
        expect(page.locator("#count")).to_have_text("1 message")


def test_a_search_says_what_it_could_not_see_and_takes_outcomes_whole(report):
    with report(TESTDATA / "incidents/unacked-backlog.pcap.zst", "--payload-bytes", "10") as page:
        page.fill("#search", "acked")
        expect(page.locator("#result")).to_contain_text("Not searched: what follows byte 10 of")
        assert page.evaluate(
            "pick(currentChoice()).messages.every(own => own.ways.some(way => way.outcome == 'acked'))"
        )
        acked = total(page, "delivery")
        page.fill("#search", "unacked")
        assert 0 not in (acked, total(page, "delivery"))


@pytest.mark.parametrize(
    "capture",
    [
        *(f"incidents/{name}.pcap.zst" for name in ("unroutable", "poison-loop", "slow-consumer", "unacked-backlog")),
        *(f"incidents/{name}.pcap.zst" for name in ("blocked", "connection-churn", "login-storm", "polling")),
        "recordings/federation-failover-loss/*.pcap*",
        "recordings/broker-restart/*.pcap*",
    ],
)
def test_each_finding_leads_to_its_messages_or_says_that_it_has_none(report, capture):
    files = sorted(TESTDATA.glob(capture))
    findings = rows("analyze", *files, "--show", "findings")
    with report(*files) as page:
        assert page.locator(".finding").count() == page.locator(".mark").count() == len(findings) > 0
        for place, finding in enumerate(findings):
            page.locator(".finding > button").nth(place).click()
            if finding["kind"] in ("unroutable", "messages-lost"):
                assert total(page, "loss") == finding["count"]
                expect(page.locator("#count")).to_have_text(f"{finding['count']} messages")
                expect(page.locator(".message .pill.good", has_text="confirmed")).to_have_count(0)
                expect(page.locator(".message").first).to_contain_text("lost: ")
            elif finding["kind"] in ("login-refused", "polling") and totals(page) == (0, 0):
                expect(page.locator("#result")).to_contain_text("none that belongs to this finding")
                expect(page.locator("#command")).to_have_text(finding["next"])
            elif finding["kind"] == "redelivery-loop":
                [summary] = rows(
                    "analyze", *files, "-q", finding["queue"], "--outcome", "requeued", "--show", "summary"
                )
                assert total(page, "delivery") == summary["deliveries"]
                assert re.search(r"requeued ×\d\d", page.inner_text(".message"))
            else:
                assert total(page, "delivery") == totals_of_command(page)[1]
                expect(page.locator(".message").first).to_be_visible()


def test_bodies_are_left_out_unless_asked_for(report):
    with report(SHOP) as page:
        assert "order_id" not in page.content()


def test_the_graph_selects_what_the_command_line_does(report):
    with report(SHOP) as page:
        everything = totals(page)
        assert everything == totals_of_command(page)
        box(page, "Exchanges", "orders").click()
        assert everything != totals(page) == totals_of_command(page)
        page.click("text=Undo")
        expect(page.locator("#selection")).to_contain_text("Nothing is selected")

        box(page, "Queues", "shipping.paid").click()
        [queue] = rows("analyze", SHOP, "-q", "shipping.paid", "--show", "queues")
        assert totals(page) == (queue["published"], queue["delivered"])
        page.click("#facets >> text=rejected")
        assert everything != totals(page) == totals_of_command(page)

        chosen = totals(page)
        page.reload()
        assert totals(page) == chosen
        page.click("text=Clear")
        page.locator(".edge", has_text=re.compile("^shipping.paid →")).first.dispatch_event("click")
        assert "queue=shipping.paid" in page.url and "client=" in page.url
        assert everything != totals(page) == totals_of_command(page)


def test_a_dragged_range_selects_what_the_command_line_does(report):
    with report(POISON) as page:
        everything = totals(page)
        area = page.locator("#charts svg").first.bounding_box()
        y = area["y"] + area["height"] / 2
        page.mouse.move(area["x"] + area["width"] * 0.4, y)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] * 0.7, y)
        page.mouse.up()
        assert (0, 0) < totals(page) == totals_of_command(page) < everything
        labels = page.locator("#charts svg").first.locator(".tick").all_text_contents()
        assert len(set(labels)) == len(labels) > 2


def test_the_page_names_its_filters(report):
    with report(POISON, "-q", "shipping.paid") as page:
        expect(page.locator("#shaped")).to_contain_text("only what passes --queue shipping.paid")
        expect(page.locator("#findings")).to_contain_text("None passes the filters")
        expect(page.locator("#tiles .good")).to_have_count(0)
        assert totals(page) == totals_of_command(page)


def test_the_charts_go_on_after_the_last_message(report):
    with report(TESTDATA / "pages/stops.pcap.zst") as page:
        expect(page.locator(".silence")).to_contain_text("No message after 10:00:1")
        expect(page.locator(".tick", has_text="10:04").first).to_be_visible()


def test_queues_of_one_name_in_two_vhosts_are_two_boxes(report):
    capture = TESTDATA / "pages/vhosts.pcap.zst"
    queues = rows("analyze", capture, "--show", "queues")
    assert len({queue["queue"] for queue in queues}) < len(queues)
    with report(capture) as page:
        for queue in queues:
            expect(page.locator(f".node[title='{queue['queue']} vhost {queue['vhost']}']")).to_contain_text(
                f"{queue['delivered']:,} out"
            )


def test_trouble_is_not_hidden_behind_other_deliveries(report):
    with report(TESTDATA / "pages/vhosts.pcap.zst") as page:
        page.click("text=Only trouble")
        expect(page.locator(".message [data-title=Then] > div").first).to_contain_text("rejected")


def test_folding_keeps_the_busiest_and_opens(report):
    capture = TESTDATA / "pages/fleet.pcap.zst"
    queues = rows("analyze", capture, "--show", "queues")
    with report(capture) as page:
        assert totals(page) == totals_of_command(page)
        expect(box(page, "Queues", max(queues, key=lambda queue: queue["delivered"])["queue"])).to_be_visible()
        before = page.locator(".node").count()
        page.locator(".fold").first.click()
        assert page.locator(".node").count() > before


def test_the_keyboard_selects_and_keeps_its_place(report):
    with report(POISON) as page:
        for control in (".finding > button", ".node"):
            page.locator(control).first.focus()
            page.keyboard.press("Space")
            expect(page.locator(f"{control}:focus")).to_have_attribute("aria-pressed", "true")
        page.locator(".opener").first.press("Space")
        expect(page.locator(".journey")).to_have_count(1)
        page.locator("#charts svg").first.focus()
        for key in ("PageDown", "Shift+PageDown", "Enter"):
            page.keyboard.press(key)
        assert "since=" in page.url
        expect(page.locator("#charts svg").first).to_be_focused()


@pytest.mark.parametrize("capture", [POISON, TESTDATA / "pages/markup.pcap.zst"])
@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 718)])
def test_nothing_is_cut_off_on_a_phone_or_in_print(report, capture, media, width):
    with report(capture, width=width) as page:
        page.click(".message")
        page.emulate_media(media=media)
        assert overflowing(page) == []
        expect(page.locator(".column", has_text="Consumers").locator(".node").first).to_be_visible()
        expect(page.locator(".message .pill").first).to_be_visible()


def assert_markup_stays_text(report, capture):
    with report(capture, "--payload-bytes", "all") as page:
        page.evaluate("document.querySelectorAll('.message').forEach(row => row.click())")
        assert "<script>" in page.inner_text("main")
        page.locator(".column", has_text="Queues").locator(".node").first.click()
        page.reload()
        assert totals(page) != (0, 0)
        assert (page.title(), page.locator("script").count(), page.locator("img").count()) == ("AMQP trace", 4, 0)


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
