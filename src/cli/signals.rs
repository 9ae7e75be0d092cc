//! Ends a run on a signal: in good order if it can, and within a bounded time.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{Builder, sleep};
use std::time::{Duration, Instant};

#[cfg(unix)]
use signal_hook::consts::{SIGHUP, SIGXFSZ};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// After a signal, one write to a file or pipe may take this long.
const LONGEST_WRITE: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The first signal sets both flags. A second Ctrl-C or SIGTERM ends the process at once.
pub(super) fn listen(stop: &Arc<AtomicBool>, is_signalled: &Arc<AtomicBool>) -> io::Result<()> {
    let note = |signal| flag::register(signal, stop.clone()).and_then(|_| flag::register(signal, is_signalled.clone()));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_signalled.clone())?;
        note(signal)?;
    }
    // A hangup may come twice, from the shell and from the kernel, so it never ends the process at once.
    #[cfg(unix)]
    if !ignores_hangups() {
        note(SIGHUP)?;
    }
    // With a handler, a write past `ulimit -f` fails as any other does.
    #[cfg(unix)]
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

/// Says whether the process runs under `nohup`. Only Linux tells this without unsafe code.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// Counts the starts and ends of writes, so the count is odd while one is under way.
#[derive(Clone, Default)]
pub(super) struct Watchdog(Arc<AtomicU64>);

impl Watchdog {
    pub(super) fn watch<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let result = write();
        self.0.fetch_add(1, Ordering::Relaxed);
        result
    }

    /// Ends the process if a write stays blocked after a signal, as nothing can interrupt that write.
    pub(super) fn start(&self, is_signalled: Arc<AtomicBool>) -> io::Result<()> {
        let steps = self.0.clone();
        Builder::new().name("watchdog".into()).spawn(move || {
            let mut last_step = 0;
            let mut since = Instant::now();
            while since.elapsed() < LONGEST_WRITE {
                sleep(WATCH_INTERVAL);
                let step = steps.load(Ordering::Relaxed);
                if step != last_step || step.is_multiple_of(2) || !is_signalled.load(Ordering::Relaxed) {
                    last_step = step;
                    since = Instant::now();
                }
            }
            // Standard error may be the same blocked pipe.
            std::thread::spawn(|| writeln!(io::stderr(), "amqp-pcap: the output is not being read, and is incomplete"));
            sleep(WATCH_INTERVAL);
            std::process::exit(1);
        })?;
        Ok(())
    }
}
