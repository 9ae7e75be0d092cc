//! `live` gives up root, and `rabbitmqctl` still needs the node's cookie after that. So a process that is started
//! before keeps root. It reads no packet, and all that it can be told is to run its one command again.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::rabbitmqctl::Rabbitmqctl;

pub(super) struct Helper {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Helper {
    pub(super) fn start(command: &Rabbitmqctl) -> io::Result<Helper> {
        let words = shlex::try_join(command.words.iter().map(String::as_str)).map_err(io::Error::other)?;
        let mut own = Command::new(std::env::current_exe()?);
        own.arg("snapshot").arg(format!("--serve={}", command.most_bytes)).arg(format!("--rabbitmqctl={words}"));
        own.args(command.wants_keys.then_some("--tls-keys"));
        // Ctrl-C does not reach it there. It ends when its input does.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut own, 0);
        let mut process = own.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Helper { process, answers })
    }

    /// Works as [`Rabbitmqctl::run`].
    pub(super) fn run(&mut self) -> Result<Vec<u8>, String> {
        let mut line = String::new();
        if let Some(requests) = &mut self.process.stdin {
            let _ = requests.write_all(b"\n").and_then(|()| self.answers.read_line(&mut line));
        }
        match line.strip_suffix('\n').and_then(|line| line.split_once(' ')) {
            Some(("answer", answer)) => BASE64_STANDARD.decode(answer).map_err(|_| "its answer is cut short".into()),
            Some((_, cause)) => Err(cause.into()),
            None => Err("the process that runs it as root has ended".into()),
        }
    }
}

/// Answers each line of standard input with one of its own.
pub(super) fn serve(command: &Rabbitmqctl) -> io::Result<()> {
    let mut requests = io::stdin().lock();
    while requests.skip_until(b'\n')? > 0 {
        match command.run() {
            Ok(answer) => writeln!(io::stdout(), "answer {}", BASE64_STANDARD.encode(answer))?,
            Err(cause) => writeln!(io::stdout(), "failure {}", cause.replace('\n', " "))?,
        }
    }
    Ok(())
}
