//! Times as people read them. Like the locale, the zone is a setting of the whole process; records stay in UTC.

use std::sync::OnceLock;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::time::Timestamp;

static ZONE: OnceLock<TimeZone> = OnceLock::new();
/// A time of any other day is written with its date. Only the command line has a first day.
static FIRST_DAY: OnceLock<Date> = OnceLock::new();

pub(crate) fn set_zone(zone: TimeZone) {
    let _ = ZONE.set(zone);
}

pub(crate) fn zone() -> &'static TimeZone {
    static UTC: TimeZone = TimeZone::UTC;
    ZONE.get().unwrap_or(&UTC)
}

impl Timestamp {
    /// Notes a packet's time, of which the first one counts.
    pub(crate) fn note_first_day(self) {
        if ZONE.get().is_some() && self.known().is_some() {
            FIRST_DAY.get_or_init(|| self.local().date());
        }
    }

    pub(crate) fn local(self) -> DateTime {
        zone().to_datetime(self.civil())
    }

    fn formatted(self, decimals: usize) -> String {
        let local = self.local();
        let is_first_day = FIRST_DAY.get().is_none_or(|first| *first == local.date());
        let date = if is_first_day { String::new() } else { format!("{} ", local.date()) };
        format!("{date}{:.decimals$}", local.time())
    }

    /// Formats the time of day to the second.
    pub(crate) fn clock(self) -> String {
        self.known().map_or("??:??:??".into(), |time| time.formatted(0))
    }

    /// Formats the time of day to the millisecond.
    pub(crate) fn time_of_day(self) -> String {
        self.known().map_or("??:??:??.???".into(), |time| time.formatted(3))
    }

    /// Gives a sentence with the date and zone that the other times leave out.
    pub(crate) fn period(first: Timestamp, last: Timestamp) -> String {
        let start = first.civil().to_zoned_datetime(zone().clone());
        format!("From {} to {} {}.", start.strftime("%F %T"), last.clock(), start.strftime("%Z"))
    }
}
