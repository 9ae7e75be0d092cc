//! Writes that fail, and files that must survive them.

use std::process::{Command, Stdio};

use crate::run::{analyze, assert_has, command, testdata};

#[test]
fn a_full_disk_is_said_once_and_fails_the_run() {
    for flags in ["--json -o /dev/full", "--show summary -o /dev/full", "--html /dev/full"] {
        let output = analyze(&format!("shop.pcap {flags}"));
        assert_eq!((output.status, output.stderr.matches("No space left").count()), (1, 1), "{}", output.stderr);
        assert_has(&output.stderr, "/dev/full");
    }
}

#[test]
fn no_output_overwrites_the_capture() {
    let folder = tempfile::tempdir().unwrap();
    let [capture, alias] = ["dump", "alias"].map(|name| folder.path().join(name).display().to_string());
    let size = std::fs::copy(testdata().join("shop.pcap"), &capture).unwrap();
    std::fs::hard_link(&capture, &alias).unwrap();
    for flag in ["-o", "--html"] {
        assert_eq!(command(&["analyze", &capture, flag, &alias], Vec::new()).status, 2);
        assert_eq!(std::fs::metadata(&capture).unwrap().len(), size);
    }
}

#[test]
fn an_old_file_stays_until_the_new_one_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("trace.jsonl");
    std::fs::write(&old, "old").unwrap();
    // The limit on a file's size stands in for a disk that fills up.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -f 8 && exec "$@""#, "-", env!("CARGO_BIN_EXE_amqp-pcap"), "analyze"]);
    let output = limited.arg(testdata().join("shop.pcap")).arg("-o").arg(&old).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(std::fs::read_to_string(&old).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn the_page_is_whole_though_the_pipe_is_closed() {
    let folder = tempfile::tempdir().unwrap();
    let page = |name: &str, stdout: Stdio| {
        let mut tool = Command::new(env!("CARGO_BIN_EXE_amqp-pcap"));
        tool.current_dir(testdata()).args(["analyze", "shop.pcap", "--json", "--quiet", "--html"]);
        assert!(tool.arg(folder.path().join(name)).stdout(stdout).status().unwrap().success());
        std::fs::read(folder.path().join(name)).unwrap()
    };
    let (_, closed) = std::io::pipe().unwrap();
    assert!(page("closed.html", closed.into()) == page("open.html", Stdio::null()));
}
