//! Time comes from packets, never from the wall clock, so a replay gives the same answer.

use std::ops::{Add, Sub};
use std::time::SystemTime;

pub(crate) type Nanos = i64;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000_000_000;

/// What the capturing machine's clock said, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Timestamp(pub(crate) i64);

impl Timestamp {
    /// This stands for the time of a packet that was stored without one. No clock gives it in practice.
    pub(crate) const UNKNOWN: Timestamp = Timestamp(-1);

    pub(crate) fn known(self) -> Option<Timestamp> {
        (self != Timestamp::UNKNOWN).then_some(self)
    }

    pub(crate) fn now() -> Timestamp {
        Timestamp::from(jiff::Timestamp::now())
    }

    #[cfg(feature = "live")]
    pub(crate) fn ago(span: std::time::Duration) -> Timestamp {
        Timestamp(Timestamp::now().0 - span.as_nanos() as Nanos)
    }

    pub(crate) fn civil(self) -> jiff::Timestamp {
        // Any 64-bit count of nanoseconds is within jiff's range.
        jiff::Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }

    pub(crate) fn system_time(self) -> SystemTime {
        let span = std::time::Duration::from_nanos(self.0.unsigned_abs());
        if self.0 < 0 { SystemTime::UNIX_EPOCH - span } else { SystemTime::UNIX_EPOCH + span }
    }

    /// Formats the time as RFC 3339 in UTC, to the microsecond.
    pub(crate) fn rfc3339(self) -> String {
        self.known().map_or("unknown".into(), |time| format!("{:.6}", time.civil()))
    }

    /// Gives the start of its interval. Intervals are counted from 1970 on, so those that divide a day begin at midnight UTC.
    pub(crate) fn floor(self, interval: Nanos) -> Timestamp {
        Timestamp(self.0.saturating_sub(self.0.rem_euclid(interval)))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Timestamp {
        Timestamp(time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

/// A point on the run's own clock, which never goes back and is the same for every file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    pub(crate) const EARLIEST: Moment = Moment(i64::MIN);
    pub(crate) const NEVER: Moment = Moment(i64::MAX);
}

impl Add<Nanos> for Moment {
    type Output = Moment;

    fn add(self, span: Nanos) -> Moment {
        Moment(self.0.saturating_add(span))
    }
}

impl Sub<Nanos> for Moment {
    type Output = Moment;

    fn sub(self, span: Nanos) -> Moment {
        Moment(self.0.saturating_sub(span))
    }
}

impl Sub for Moment {
    type Output = Nanos;

    fn sub(self, earlier: Moment) -> Nanos {
        self.0.saturating_sub(earlier.0)
    }
}

/// Where and when something was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) time: Timestamp,
    pub(crate) moment: Moment,
    /// Packets are numbered from 1 in each file, as in Wireshark.
    pub(crate) packet: u64,
    pub(crate) file: u32,
    /// This packet or an earlier one had no time, so a span that ends here may have no known start.
    pub(crate) is_untimed: bool,
}

impl Stamp {
    /// Gives the stamp with the time of an earlier event, whose own packet is not kept.
    pub(crate) fn earlier(self, span: Nanos) -> Stamp {
        Stamp { time: Timestamp(self.time.0.saturating_sub(span)), moment: self.moment - span, ..self }
    }

    /// Gives back a span that ends here, if the capture shows how long it was.
    pub(crate) fn measured<T>(&self, span: T) -> Option<T> {
        (!self.is_untimed).then_some(span)
    }
}

/// Turns packet times into moments.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    now: Option<Moment>,
    correction: Nanos,
    pub(crate) steps_back: u64,
    pub(crate) untimed_packets: u64,
}

impl Clock {
    /// Multi-queue cards stamp packets slightly out of order; only more than this is a step.
    const JITTER: Nanos = 100 * MILLISECOND;

    pub(crate) fn advance(&mut self, time: Timestamp) -> Moment {
        let reading = Moment(time.0) + self.correction;
        let now = self.now.unwrap_or(reading);
        if now - reading > Clock::JITTER {
            self.correction = self.correction.saturating_add(now - reading);
            self.steps_back += 1;
        }
        *self.now.insert(now.max(reading))
    }

    /// Counts a packet without a time, for which the clock stands still.
    pub(crate) fn stand_still(&mut self) -> Moment {
        self.untimed_packets += 1;
        self.now.unwrap_or_default()
    }

    /// Lets time pass while no packets come. A packet that is still on its way does not count as a step back.
    pub(crate) fn idle(&mut self, time: Timestamp) -> Moment {
        let reading = Moment(time.0) + self.correction;
        *self.now.insert(self.now.map_or(reading, |now| now.max(reading)))
    }
}

/// Parses a duration as people type it. A bare number is seconds.
pub(crate) fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
    let span = format!("{text}{unit}").parse::<jiff::SignedDuration>().ok();
    span.and_then(|span| span.try_into().ok()).ok_or("give a duration such as 30s, 5m or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_on_after_the_clock_is_set_back() {
        let mut clock = Clock::default();
        let moments = [5000, 5001, 1400, 1402].map(|s| clock.advance(Timestamp(s * SECOND)).0 / SECOND);
        assert_eq!(moments, [5000, 5001, 5001, 5003]);
        assert_eq!(clock.steps_back, 1);
    }

    #[test]
    fn any_timestamp_can_be_printed() {
        assert_eq!(Timestamp(i64::MIN).rfc3339(), "1677-09-21T00:12:43.145224Z");
        assert_eq!(Timestamp(1_500_000).time_of_day(), "00:00:00.001");
    }
}
