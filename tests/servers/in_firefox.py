"""A smoke test of the HTML report. Playwright cannot drive Debian's Firefox, so a script that is added to the page does."""

import json
import subprocess

from tool import TESTDATA, run

SCRIPT = """<script>
const seen = {};
try {
  seen.all = document.querySelector("#total-publish").textContent;
  document.querySelector(".finding > button").click();
  document.querySelector(".message").click();
  seen.lost = document.querySelector("#total-loss").textContent;
  seen.journey = document.querySelector(".journey").textContent;
  seen.fragment = location.hash;
  seen.drawn = [".bars", ".edge"].every((name) => document.querySelector(name).getBoundingClientRect().width > 0);
} finally {
  dump(`seen ${JSON.stringify(seen)}\\n`);
}
</script></body>"""


def test_a_finding_leads_to_its_messages(tmp_path):
    capture, page = TESTDATA / "incidents/unroutable.pcap.zst", tmp_path / "report.html"
    summary = json.loads(run("analyze", capture, "--show", "summary", "--json", "--html", page).stdout)
    page.write_text(page.read_text().replace("</body>", SCRIPT))
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);\n')
    firefox = ["firefox-esr", "--headless", "--profile", tmp_path]
    command = [*firefox, "--screenshot", tmp_path / "page.png", page.as_uri()]
    lines = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout.splitlines()
    [seen] = [json.loads(line.removeprefix("seen ")) for line in lines if line.startswith("seen ")]
    assert (seen["all"], seen["lost"]) == (str(summary["publishes"]), str(summary["findings"][0]["count"]))
    assert "lostunroutable: " in seen["journey"] and "cause=unroutable" in seen["fragment"] and seen["drawn"]
