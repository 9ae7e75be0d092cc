//! A row for each connection, written when it ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::json;

use super::view::{Scope, View};
use crate::export::words::{duration, or_unknown};
use crate::model::{Action, Client, HangUp, Kind, Limits, Message, Record, Stamp, Timestamp};
use crate::outcome::Observer;
use crate::report::sheet::{Sheet, identity, table};

const MOST_ENDED: usize = 500;

pub(crate) struct ConnectionRows {
    open: BTreeMap<u64, ConnectionRow>,
    capacity: usize,
    /// These lines of text wait to be sorted by the start of their connection.
    lines: Vec<(u64, Vec<String>)>,
    sheet: Sheet,
    /// For `top`, the latest connections that have ended are kept here and not written.
    ended: Option<VecDeque<ConnectionRow>>,
}

pub(crate) struct ConnectionRow {
    pub(crate) client: Arc<Client>,
    first: Stamp,
    channels: u64,
    pub(crate) published: u64,
    pub(crate) received: u64,
    is_selected: bool,
    /// The row waits for the outcomes of this many messages, as the filter goes by them.
    undecided: u64,
    end: Option<(Stamp, Action)>,
}

/// Says how a connection ended, if the action ends one.
fn ending(action: &Action) -> Option<String> {
    let (how, close) = match action {
        Action::Encrypted { reason, server_name: Some(name) } => {
            return Some(format!("unreadable to {name}: {reason}"));
        }
        Action::Encrypted { reason, .. } | Action::Unsupported { reason } => {
            return Some(format!("unreadable: {reason}"));
        }
        Action::ConnectionRefused(close) => ("refused", close),
        Action::ConnectionClose(close) => match close.hang_up {
            Some(HangUp { is_reset: true, .. }) => ("reset", close),
            Some(_) => ("dropped", close),
            None => ("closed", close),
        },
        _ => return None,
    };
    let reason = close.reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    let fault = close.fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
    Some(format!("{how} by {}{reason}{fault}", close.by.name()))
}

impl ConnectionRow {
    /// The broker's error has a name, and then a long text that `--events problem` shows.
    pub(crate) fn state(&self) -> String {
        let how = self.end.as_ref().and_then(|(_, close)| ending(close));
        how.as_deref().and_then(|how| how.split(" - ").next()).unwrap_or("still open").into()
    }

    fn count(&mut self, record: &Record, message: &Message) {
        if record.selected {
            self.is_selected = true;
            self.published += u64::from(message.kind == Kind::Publish);
            self.received += u64::from(message.kind.is_delivery());
        }
    }
}

impl ConnectionRows {
    pub(crate) fn new(limits: Limits) -> ConnectionRows {
        ConnectionRows {
            open: BTreeMap::new(),
            capacity: limits.connections(),
            lines: Vec::new(),
            sheet: Sheet::default(),
            ended: None,
        }
    }

    pub(crate) fn keeping_ended(limits: Limits) -> ConnectionRows {
        ConnectionRows { ended: Some(VecDeque::new()), ..ConnectionRows::new(limits) }
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &ConnectionRow> {
        self.open.values().chain(self.ended.iter().flatten()).filter(|row| row.is_selected)
    }

    fn write_lines(&mut self, scope: &Scope<'_>) {
        self.lines.sort_by_key(|(number, _)| *number);
        let header = ["OPENED", "CLIENT", "VHOST", "SENT", "GOT", "LASTED", "NAME, LIBRARY", "END"];
        self.sheet.text += &table(scope.width, &header, self.lines.drain(..).map(|(_, cells)| cells));
    }

    fn write_if_over(&mut self, number: u64) {
        let is_over = self.open.get(&number).is_some_and(|own| own.end.is_some() && own.undecided == 0);
        if is_over && let Some(own) = self.open.remove(&number) {
            self.write(own);
        }
    }

    fn write(&mut self, connection: ConnectionRow) {
        if let Some(ended) = &mut self.ended {
            ended.push_front(connection);
            ended.truncate(MOST_ENDED);
            return;
        }
        let state = connection.state();
        let ConnectionRow { client, first, channels, published, received, is_selected: true, end, .. } = connection
        else {
            return;
        };
        let end = end.as_ref();

        let is_readable =
            end.is_none_or(|(_, close)| !matches!(close, Action::Encrypted { .. } | Action::Unsupported { .. }));
        // A connection that was refused has no record but that of its end.
        let is_refused = matches!(end, Some((_, Action::ConnectionRefused(_))));
        let first =
            if is_refused { first.earlier(first.time.0.saturating_sub(client.first_seen.0).max(0)) } else { first };
        let opened = (!client.joined_late).then_some(first.time);
        let closed = end.filter(|_| is_readable).map(|(last, _)| *last);
        let lasted = closed.filter(|_| opened.is_some()).and_then(|last| last.measured(last.moment - first.moment));
        let counts = [channels, published, received].map(|count| is_readable.then_some(count));
        let [_, published, received] = counts.map(|count| count.map_or("?".into(), |count| count.to_string()));
        let via = client.proxy.map(|proxy| format!("via {}", proxy.ip()));
        let labels: Vec<String> =
            [&client.name, &client.library].into_iter().flatten().map(ToString::to_string).chain(via).collect();

        let how = end.and_then(|(_, close)| ending(close));
        let cells = vec![
            opened.map_or("earlier".into(), Timestamp::clock),
            client.to_string(),
            or_unknown(client.vhost.as_deref()).into(),
            published,
            received,
            lasted.map_or("-".into(), duration),
            labels.join(", "),
            state,
        ];
        // Connections are numbered in the order in which they begin.
        self.lines.push((client.connection, cells));
        self.sheet.rows.push(identity(
            "connection",
            &client,
            json!({
                "proxy_ip": client.proxy.map(|proxy| proxy.ip()),
                "server_ip": client.server.ip(),
                "server_port": client.server.port(),
                "client_library": client.library,
                "opened": opened.map(Timestamp::rfc3339),
                "closed": closed.map(|last| last.time.rfc3339()),
                "end": how,
                "channels_opened": counts[0],
                "published": counts[1],
                "received": counts[2],
            }),
        ));
    }
}

impl Observer for ConnectionRows {
    fn observe(&mut self, record: &Record) {
        let number = record.client.connection;
        let action = record.command().map(|command| &command.action);
        let is_last = matches!(
            action,
            Some(
                Action::ConnectionClose(_)
                    | Action::ConnectionRefused(_)
                    | Action::Encrypted { .. }
                    | Action::Unsupported { .. }
            )
        );
        let is_first = matches!(action, Some(Action::ConnectionOpen | Action::ConnectionJoined | Action::ChannelOpen));
        // Requests that got no answer follow a close, and must not make a second row.
        if !is_first && !is_last && record.message().is_none() && !self.open.contains_key(&number) {
            return;
        }
        let own = self.open.entry(number).or_insert_with(|| ConnectionRow {
            client: record.client.clone(),
            first: record.stamp,
            channels: 0,
            published: 0,
            received: 0,
            is_selected: false,
            undecided: 0,
            end: None,
        });
        if !Arc::ptr_eq(&own.client, &record.client) {
            own.client = record.client.clone();
        }
        own.is_selected |= record.selected;
        own.undecided += u64::from(record.selection_awaits_outcome);
        own.channels += u64::from(matches!(action, Some(Action::ChannelOpen)));
        if let Some(message) = record.message() {
            own.count(record, message);
        }
        if is_last {
            own.end = action.map(|action| (record.stamp, action.clone()));
            self.write_if_over(number);
        } else if self.open.len() > self.capacity
            && let Some((_, oldest)) = self.open.pop_first()
        {
            self.sheet.left_out += 1;
            self.write(oldest);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if record.selection_awaits_outcome
            && let Some(own) = self.open.get_mut(&record.client.connection)
        {
            own.undecided = own.undecided.saturating_sub(1);
            own.count(record, message);
            self.write_if_over(record.client.connection);
        }
    }
}

impl View for ConnectionRows {
    fn take_ready(&mut self, now: Option<Timestamp>, scope: &Scope<'_>) -> Sheet {
        if now.is_some() || self.lines.len() >= self.capacity / 8 {
            self.write_lines(scope);
        }
        std::mem::take(&mut self.sheet)
    }

    fn finish(mut self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        for connection in std::mem::take(&mut self.open).into_values() {
            self.write(connection);
        }
        self.write_lines(scope);
        self.sheet
    }
}
