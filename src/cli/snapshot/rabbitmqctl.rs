//! Asks the broker's node, through `rabbitmqctl eval`.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::export::words::counted;
use crate::model::printable;
use crate::topology::snapshot::unpacked;

const SCRIPT: &str = include_str!("ask.erl");
const MARKER: &str = "amqp-pcap-snapshot ";
/// The script gives up on its two slow lists after about 35 s in all.
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_COMPLAINT: usize = 300;

#[derive(Clone)]
pub(super) struct Rabbitmqctl {
    /// These are the program and its first arguments.
    pub(super) words: Vec<String>,
    pub(super) wants_keys: bool,
    pub(super) most_bytes: usize,
}

fn script(wants_keys: bool) -> String {
    let code = SCRIPT.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('%'));
    format!("WantsKeys = {wants_keys}, {}", code.collect::<Vec<_>>().join(" "))
}

/// Reads a pipe to its end on a thread, as a process that the command has left behind may keep it open.
fn collect(pipe: Option<impl Read + Send + 'static>, most_bytes: usize) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, receiver) = channel();
    let pipe = pipe.ok_or(io::ErrorKind::BrokenPipe)?;
    std::thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.take(most_bytes as u64).read_to_end(&mut bytes);
        sender.send(bytes)
    })?;
    Ok(receiver)
}

/// Ends the command, with all that it has started.
fn end(mut child: Child) {
    #[cfg(unix)]
    let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGKILL);
    let _ = child.kill();
    // One that runs as another user cannot be killed, and must not be waited for here.
    let _ = std::thread::Builder::new().spawn(move || child.wait());
}

/// Gives the first words of what the command has said. Erlang writes bytes between `<<` and `>>`, so those end it.
fn complaint(said: &[u8]) -> String {
    let text = String::from_utf8_lossy(said);
    let text = text.split(MARKER).next().unwrap_or_default().split("<<").next().unwrap_or_default();
    let paragraph = text.trim().split("\n\n").next().unwrap_or_default();
    let line: String =
        paragraph.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_COMPLAINT).collect();
    printable(line.as_bytes()).into_owned()
}

impl Rabbitmqctl {
    /// Runs the command, and gives the node's answer, which is packed.
    pub(super) fn run(&self) -> Result<Vec<u8>, String> {
        let (program, arguments) = self.words.split_first().ok_or("it names no command")?;
        let mut command = Command::new(program);
        command.args(arguments).arg("eval").arg(script(self.wants_keys));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, it can finish the last snapshot after Ctrl-C.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!(
                "there is no program {}; for a broker in a container, give --rabbitmqctl 'docker exec NAME rabbitmqctl'",
                printable(program.as_bytes())
            ),
            _ => format!("cannot run it: {error}"),
        })?;
        let deadline = Instant::now() + TIMEOUT;
        let said = collect(child.stdout.take(), self.most_bytes).map_err(|error| error.to_string())?;
        let complained = collect(child.stderr.take(), 1 << 20).map_err(|error| error.to_string())?;
        let status = loop {
            match child.try_wait().map_err(|error| error.to_string())? {
                Some(status) => break status,
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
                None => {
                    end(child);
                    return Err(format!("it gave no answer in {} s, and cannot ask for a password", TIMEOUT.as_secs()));
                }
            }
        };
        let [said, complained] =
            [said, complained].map(|pipe| pipe.recv_timeout(Duration::from_secs(1)).unwrap_or_default());
        if said.len() == self.most_bytes {
            return Err("its answer is larger than an eighth of --memory".into());
        }
        let text = String::from_utf8_lossy(&said);
        match text.lines().find_map(|line| line.trim().strip_prefix(MARKER)) {
            Some("null") => Err("the node could not write its answer as JSON".into()),
            Some(answer) => BASE64_STANDARD.decode(answer).map_err(|_| "its answer is cut short".into()),
            None => {
                let why = [complaint(&complained), complaint(&said)].into_iter().find(|why| !why.is_empty());
                Err(format!("it gave no snapshot ({status}): {}", why.unwrap_or("it said nothing".into())))
            }
        }
    }

    /// Turns the node's answer into the lists of a snapshot, with remarks on what they lack.
    pub(super) fn lists(&self, answer: &[u8]) -> Result<Value, String> {
        let mut lists =
            unpacked(answer, self.most_bytes).map_err(|cause| format!("its answer is of no use: {cause}"))?;
        if !lists.is_object() {
            return Err("its answer is no snapshot".into());
        }
        let version = |key: &str| printable(lists[key].as_str().unwrap_or("?").as_bytes()).into_owned();
        let (rabbitmq, erlang) = (version("rabbitmq_version"), version("erlang_version"));
        let mut remarks = Vec::new();
        for part in ["connections", "consumers", "queues", "definitions"] {
            if lists[part].is_null() {
                remarks
                    .push(format!("The snapshot has no {part}, as RabbitMQ {rabbitmq} keeps them in an unknown way."));
            }
        }
        if lists["queues"].is_null() {
            lists["definitions"] = Value::Null;
        } else if lists["definitions"].is_object() {
            lists["definitions"]["has_all_bindings"] = true.into();
        }
        if self.wants_keys {
            remarks.extend(keep_keys(&mut lists, &erlang));
        } else if let Some(lists) = lists.as_object_mut() {
            lists.remove("tls");
        }
        lists["remarks"] = json!(remarks);
        Ok(lists)
    }
}

/// Leaves only keys in the list of TLS sockets, and says what became of the others.
fn keep_keys(lists: &mut Value, erlang: &str) -> Option<String> {
    let answers = if let Value::Array(answers) = lists["tls"].take() { answers } else { Vec::new() };
    let (keys, others): (Vec<Value>, Vec<Value>) = answers.into_iter().partition(Value::is_object);
    let silent = others.iter().filter(|answer| answer.is_null()).count() as u64;
    let has_tls = lists["connections"].as_array().is_some_and(|all| all.iter().any(|row| row["ssl"] == true));
    let is_unknown = others.iter().any(|answer| answer == "unknown_shape")
        || (keys.is_empty() && silent == 0 && has_tls && lists["tls_ports"] != json!([]));
    // Without a list, new connections do not wait for keys that will not come.
    lists["tls"] = if is_unknown && keys.is_empty() { Value::Null } else { keys.into() };
    if is_unknown {
        return Some(format!(
            "Erlang {erlang} keeps the state of TLS in a shape that this release does not know, so it gave no keys. \
             A key log still opens TLS; see tls.md in the manual."
        ));
    }
    let connections = counted(silent, "TLS connection");
    (silent > 0).then(|| format!("{connections} closed or did not answer in time, and gave no keys to a snapshot."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_survives_the_shell_of_debians_wrapper() {
        assert!(!script(true).contains(['$', '\\', '`', '%', '\n']));
    }

    #[test]
    fn a_complaint_ends_before_any_bytes() {
        assert_eq!(complaint(b"Error:\n{badmatch,{state,<<1,2,3>>}}"), "Error: {badmatch,{state,");
    }
}
