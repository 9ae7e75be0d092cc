"""Spans to Jaeger and to an OTLP endpoint."""

import base64
import contextlib
import http.server
import json
import subprocess
import threading
import urllib.request

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tool import TESTDATA, analyze, eventually, messages, run

CONTEXT = TESTDATA / "spans/trace-context.pcap"
REPORTER = TESTDATA / "spans/zipkin-reporter.pcap"


def query(path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:16686/api/{path}") as response:
        return json.load(response)


@pytest.fixture(scope="module")
def jaeger():
    command = ["jaeger-all-in-one", "--collector.zipkin.host-port=127.0.0.1:9411"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: query("services"), 60)
            yield "http://127.0.0.1:9411"
        finally:
            process.terminate()


def stored(capture, *flags):
    """Jaeger's spans of the traces in a capture: trace, id and parent, as numbers, and the tags."""
    written = json.loads(run("analyze", capture, "--format", "zipkin", *flags).stdout)

    def fetch():
        traces = (query(f"traces/{trace}") for trace in {span["traceId"] for span in written})
        spans = [span for trace in traces if trace for span in trace["data"][0]["spans"]]
        return len(spans) == len(written) and spans

    def parent(span):
        return next((int(own["spanID"], 16) for own in span["references"]), None)

    return [
        (
            int(span["traceID"], 16),
            int(span["spanID"], 16),
            parent(span),
            {tag["key"]: tag["value"] for tag in span["tags"]},
        )
        for span in eventually(fetch)
    ]


def carried(record):
    headers = record["properties"].get("headers", {})
    w3c, b3 = headers.get("traceparent", "").split("-")[1:3], headers.get("b3", "").split("-")[:2]
    for ids in (w3c, b3, [headers.get("X-B3-TraceId", ""), headers.get("X-B3-SpanId", "")]):
        with contextlib.suppress(ValueError):
            if [len(own) for own in ids] in ([32, 16], [16, 16]) and all(int(own, 16) for own in ids):
                return tuple(int(own, 16) for own in ids)
    return None


def test_jaeger_has_each_span_in_its_trace_under_its_parent(jaeger):
    assert run("analyze", CONTEXT, "--format", "zipkin", "-o", jaeger).returncode == 0
    by_record = {int(tags["amqp.record"]): ids for *ids, tags in stored(CONTEXT)}
    records = messages(analyze(CONTEXT))
    assert len(records) == len(by_record) and {bool(carried(record)) for record in records} == {True, False}
    for record in records:
        trace, _, parent = by_record[record["id"]]
        if record["event"] == "deliver":
            assert [trace, parent] == by_record[record["publish"]["id"]][:2]
        else:
            assert (trace, parent) == (carried(record) or (trace, None))


def test_collected_spans_complete_the_traces(jaeger):
    assert run("analyze", REPORTER, "--format", "zipkin", "--collect-spans", "-o", jaeger).returncode == 0
    spans = stored(REPORTER, "--collect-spans")
    known = {(trace, span) for trace, span, _, _ in spans}
    assert len(known) == len(spans)
    assert all((trace, parent) in known for trace, _, parent, tags in spans if "amqp.record" in tags)


def parse_otlp(text):
    """OTLP's JSON differs from protobuf's own in one thing: ids are hex, not base64."""

    def as_base64(node):
        ids = {key: node[key] for key in ("traceId", "spanId", "parentSpanId") if key in node}
        return node | {key: base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()}

    request = ParseDict(json.loads(text, object_hook=as_base64), ExportTraceServiceRequest())
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def test_otlp_parses_with_the_official_definitions_and_agrees_with_zipkin():
    def output(name):
        return run("analyze", REPORTER, "--format", name, "--collect-spans").stdout

    spans = [span for line in output("otlp").splitlines() for span in parse_otlp(line)]
    assert [
        (own.trace_id.hex(), own.span_id.hex(), own.parent_span_id.hex(), own.start_time_unix_nano // 1000)
        for own in spans
    ] == [
        (own["traceId"], own["id"], own.get("parentId", ""), own["timestamp"]) for own in json.loads(output("zipkin"))
    ]


@contextlib.contextmanager
def collector(statuses):
    """Answers with these statuses, then with the last one. Gives its URL and the requests that it took."""
    taken = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses.pop(0) if statuses[1:] else statuses[0]
            taken.extend([(self.path, self.headers["Authorization"], body)] * (status == 200))
            self.send_response(status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://me:s3cret@127.0.0.1:{server.server_port}", taken
        server.shutdown()


def test_a_busy_collector_is_tried_again():
    with collector([503, 429, 200]) as (url, taken):
        assert run("analyze", TESTDATA / "shop.pcap", "--format", "otlp", "-o", url).returncode == 0
    assert {(path, login) for path, login, _ in taken} == {("/v1/traces", "Basic bWU6czNjcmV0")}
    assert sum(len(parse_otlp(body)) for _, _, body in taken) == 281


@pytest.mark.parametrize("status", [400, 503])
def test_what_a_collector_does_not_take_is_counted(status):
    with collector([status]) as (url, _):
        result = run("analyze", TESTDATA / "shop.pcap", "--format", "zipkin", "-o", url, "--sink-timeout", "1s")
    assert result.returncode == 1 and "281 of 281 spans" in result.stderr and f"status {status}" in result.stderr
    assert "s3cret" not in result.stderr
