//! Collectors, the management API and HTTP proxies, each played by a mock on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use assert_cmd::Command;
use serde_json::Value;

use crate::run::{Output, analyze, assert_has, testdata};

#[derive(Clone)]
struct Request {
    head: String,
    body: Vec<u8>,
    at: Instant,
}

struct Mock {
    address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// `answer` gives the status, which headers may follow, and the body.
    fn start(mut answer: impl FnMut(&Request) -> (&'static str, String) + Send + 'static) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Mock { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let mut head = String::new();
                while stream.read_line(&mut head).unwrap() > 2 {}
                let head = head.to_ascii_lowercase();
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap_or(0)];
                stream.read_exact(&mut body).unwrap();
                let request = Request { head, body, at: Instant::now() };
                let (status, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let text =
                    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
                let _ = stream.get_mut().write_all(text.as_bytes());
            }
        });
        mock
    }

    fn failing_once(status: &'static str) -> Mock {
        let mut first = Some(status);
        Mock::start(move |_| (first.take().unwrap_or("200 OK"), String::new()))
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn send(&self, format: &str, variables: &[(&str, &str)]) -> Output {
        run(&format!("shop.pcap --format {format} -o http://me:s3cret@{}", self.address), variables)
    }

    fn manage(&self, variables: &[(&str, &str)]) -> Output {
        run(&format!("midstream/capture.pcap --json --management http://me:s3cret@{}", self.address), variables)
    }
}

fn run(arguments: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-pcap"));
    command.current_dir(testdata()).env_clear().envs(variables.iter().copied());
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH" || name == "LLVM_PROFILE_FILE"));
    let output = command.arg("analyze").args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let stderr = text(output.stderr);
    assert!(!stderr.contains("s3cret"), "{stderr}");
    Output { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr }
}

#[test]
fn otlp_retries_only_what_its_specification_allows() {
    for (format, status, exit) in
        [("otlp", "500 No", 1), ("otlp", "408 No", 1), ("otlp", "502 No", 0), ("zipkin", "500 No", 0)]
    {
        let output = Mock::failing_once(status).send(format, &[]);
        assert_eq!(output.status, exit, "{format}, {status}: {}", output.stderr);
    }
}

#[test]
fn a_collector_gets_the_pause_that_it_asks_for() {
    let collector = Mock::failing_once("429 Busy\r\nRetry-After: 1");
    assert_eq!(collector.send("otlp", &[]).status, 0);
    let requests = collector.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
}

#[test]
fn headers_for_traces_win_and_there_is_one_login() {
    let collector = Mock::failing_once("200 OK");
    let own = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-own=1,authorization=Bearer%20t");
    collector.send("otlp", &[("OTEL_EXPORTER_OTLP_HEADERS", "x-general=1"), own]);
    let head = &collector.requests()[0].head;
    assert!(head.contains("x-own: 1") && !head.contains("x-general") && head.contains("authorization: basic"));
    assert_eq!(head.matches("authorization:").count(), 1);
}

#[test]
fn a_collectors_reason_is_short_printable_and_free_of_secrets() {
    let reason = format!(r#"{{"message": "bad s3cret t0ken \u001b[2J {}"}}"#, "x".repeat(999));
    let collector = Mock::start(move |_| ("400 No", reason.clone()));
    let output = collector.send("otlp", &[("OTEL_EXPORTER_OTLP_HEADERS", "x-key=Bearer t0ken")]);
    assert_has(&output.stderr, r"HTTP status 400: bad *** *** \u{1b}[2J xxx");
    assert!(!output.stderr.contains(&"x".repeat(200)));
}

#[test]
fn a_batch_that_is_too_large_is_split_and_no_line_arrives_twice() {
    let expected = analyze("shop.pcap --json").trace().0;
    let poison = expected[5].clone();
    let taken = Arc::<Mutex<Vec<Value>>>::default();
    let own = taken.clone();
    let mut fitting = 0;
    let collector = Mock::start(move |request| {
        let records: Vec<Value> = serde_json::from_slice(&request.body).unwrap();
        if records.len() > 20 || records.contains(&poison) {
            return ("413 Large", String::new());
        }
        fitting += 1;
        if fitting % 7 == 0 {
            return ("503 Busy", String::new());
        }
        own.lock().unwrap().extend(records);
        ("200 OK", String::new())
    });
    assert_has(&collector.send("jsonl", &[]).stderr, &format!(" 1 of {} records", expected.len()));
    assert!(*taken.lock().unwrap() == [&expected[..5], &expected[6..]].concat());
}

#[test]
fn the_lists_that_work_are_used() {
    let broker = Mock::start(|request| {
        match ["connections", "definitions"].into_iter().find(|name| request.head.contains(&format!("/api/{name}"))) {
            Some(name) => {
                ("200 OK", std::fs::read_to_string(testdata().join(format!("midstream/{name}.json"))).unwrap())
            }
            None => ("400 No", r#"{"error": "bad_request", "reason": "Stats are disabled"}"#.into()),
        }
    });
    let output = broker.manage(&[]);
    assert!(output.trace().0.iter().any(|record| record["user"].is_string()));
    assert_has(&output.stderr, "gave no consumers: HTTP status 400: Stats are disabled.");
    assert_has(&output.stderr, "gave no bindings: HTTP status 400");
}

#[test]
fn a_redirect_is_named() {
    let broker = Mock::start(|_| ("302 Found\r\nLocation: https://127.0.0.1:1/login?token=s3cret", String::new()));
    let output = broker.manage(&[]);
    assert_eq!(output.status, 1);
    assert_has(&output.stderr, "HTTP status 302, a redirect to https://127.0.0.1:1,");
}

fn broker_without_connections() -> Mock {
    Mock::start(|request| (if request.head.contains("definitions") { "401 No" } else { "200 OK" }, "[]".into()))
}

#[test]
fn lists_that_name_nobody_are_not_asked_for_again() {
    let output = broker_without_connections().manage(&[]);
    assert_has(&output.stderr, "has the monitoring tag");
    assert_has(&output.stderr, "administrator tag");
    assert!(!output.stderr.contains("USER:PASSWORD"));
}

#[test]
fn proxy_variables_are_read_as_curl_reads_them() {
    let server = broker_without_connections();
    let proxy = Mock::start(|_| ("403 No", String::new()));
    let url = format!("http://{}", proxy.address);
    let is_proxied = |scheme: &str, variables: &[(&str, &str)]| {
        let before = proxy.requests().len();
        run(&format!("midstream/capture.pcap --management {scheme}://me:s3cret@{}", server.address), variables);
        proxy.requests().len() > before
    };
    assert!(is_proxied("http", &[("http_proxy", &url)]));
    assert!(is_proxied("http", &[("ALL_PROXY", &url)]));
    assert!(is_proxied("https", &[("HTTPS_PROXY", &url)]));
    assert!(!is_proxied("http", &[("HTTPS_PROXY", &url), ("HTTP_PROXY", &url)]));
    assert!(!is_proxied("http", &[("http_proxy", &url), ("NO_PROXY", "mq,127.0.0.0/8")]));
    assert_eq!(server.send("otlp", &[("HTTPS_PROXY", &url)]).status, 0);
    assert_has(&server.send("otlp", &[("all_proxy", "socks5://me:s3cret@127.0.0.1:1")]).stderr, "all_proxy should");
}
