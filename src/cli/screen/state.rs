//! What the user looks at, and how keys change that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;

use crate::report::{Line, Reports, Tab};

const PAGE: usize = 10;

pub(super) enum Page {
    Table,
    /// These are the latest messages of a row: a line and the whole journey of each.
    Messages {
        title: String,
        journeys: Vec<(String, String)>,
        /// Busy flows have had only this many journeys a second.
        quota: Option<u32>,
        cursor: TableState,
    },
    Text {
        title: &'static str,
        text: String,
        scrolled: u16,
    },
}

pub(super) struct State {
    pub(super) tab: Tab,
    /// The pages that were opened lie on top of the table.
    pub(super) pages: Vec<Page>,
    pub(super) lines: Vec<Line>,
    pub(super) more_lines: usize,
    pub(super) cursor: TableState,
    /// Each table is sorted by a column, and perhaps the other way round.
    pub(super) orders: [(usize, bool); Tab::ALL.len()],
    pub(super) search: String,
    pub(super) is_typing: bool,
    pub(super) is_paused: bool,
    pub(super) findings: Vec<(String, String)>,
    pub(super) status: String,
    pub(super) bars: usize,
}

/// What has to follow a key.
#[derive(PartialEq, Eq)]
pub(super) enum Next {
    Draw,
    Fetch,
    Open,
    Quit,
}

fn step(place: usize, len: usize, key: KeyCode) -> usize {
    let wanted = match key {
        KeyCode::Up | KeyCode::Char('k') => place.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => place + 1,
        KeyCode::PageUp => place.saturating_sub(PAGE),
        KeyCode::PageDown => place + PAGE,
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => len,
        _ => place,
    };
    wanted.min(len.saturating_sub(1))
}

fn move_cursor(cursor: &mut TableState, len: usize, key: KeyCode) {
    cursor.select(Some(step(cursor.selected().unwrap_or(0), len, key)));
}

impl State {
    pub(super) fn new() -> State {
        State {
            tab: Tab::Queues,
            pages: Vec::new(),
            lines: Vec::new(),
            more_lines: 0,
            cursor: TableState::new().with_selected(0),
            // Each begins with its first rate.
            orders: [(1, false), (2, false), (2, false), (2, false)],
            search: String::new(),
            is_typing: false,
            is_paused: false,
            findings: Vec::new(),
            status: String::new(),
            bars: 0,
        }
    }

    pub(super) fn page(&self) -> &Page {
        self.pages.last().unwrap_or(&Page::Table)
    }

    fn selected(&self) -> Option<&Line> {
        self.lines.get(self.cursor.selected()?)
    }

    /// Takes the rows as they are now. The cursor stays on its row, unless it is at the top.
    pub(super) fn fetch(&mut self, reports: &mut Reports) {
        let key = self.selected().filter(|_| self.cursor.selected() != Some(0)).map(|line| line.key);
        (self.lines, self.more_lines) = reports.board_lines(self.tab, &self.search, self.bars);
        self.findings = reports.open_findings();
        self.status = reports.status();
        self.sort();
        self.cursor.select(Some(self.lines.iter().position(|line| Some(line.key) == key).unwrap_or(0)));
    }

    /// Numbers begin with the highest, and names with A.
    fn sort(&mut self) {
        let (column, is_reversed) = self.orders[self.tab as usize];
        self.lines.sort_by(|first, second| {
            let (first, second) = (&first.cells[column], &second.cells[column]);
            let order = first
                .number
                .zip(second.number)
                .map_or_else(|| first.text.cmp(&second.text), |(first, second)| second.total_cmp(&first));
            if is_reversed { order.reverse() } else { order }
        });
    }

    pub(super) fn open(&mut self, reports: &mut Reports) {
        let Some(line) = self.selected() else { return };
        let names: Vec<&str> =
            line.cells.iter().take_while(|cell| cell.number.is_none()).map(|cell| cell.text.as_str()).collect();
        let page = Page::Messages {
            title: names.join(" "),
            journeys: reports.board_journeys(&line.topic),
            quota: reports.board_quota(),
            cursor: TableState::new().with_selected(0),
        };
        self.pages.push(page);
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Next {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return if key.code == KeyCode::Char('c') { Next::Quit } else { Next::Draw };
        }
        if self.is_typing {
            return self.type_search(key.code);
        }
        match (key.code, self.pages.last_mut()) {
            (KeyCode::Char('q'), _) => return Next::Quit,
            (KeyCode::Esc | KeyCode::Backspace | KeyCode::Left, Some(_)) => {
                self.pages.pop();
            }
            (KeyCode::Enter, Some(Page::Messages { journeys, cursor, .. })) => {
                let text = cursor.selected().and_then(|place| journeys.get(place)).map(|(_, text)| text.clone());
                self.pages.extend(text.map(|text| Page::Text { title: "Journey", text, scrolled: 0 }));
            }
            (code, Some(Page::Messages { journeys, cursor, .. })) => move_cursor(cursor, journeys.len(), code),
            (code, Some(Page::Text { text, scrolled, .. })) => {
                // A line of text may take two on the screen.
                *scrolled = u16::try_from(step((*scrolled).into(), 2 * text.lines().count(), code)).unwrap_or(u16::MAX);
            }
            (code, _) => return self.press_in_table(code),
        }
        Next::Draw
    }

    fn type_search(&mut self, key: KeyCode) -> Next {
        match key {
            KeyCode::Char(letter) => self.search.push(letter),
            KeyCode::Backspace => {
                self.search.pop();
            }
            KeyCode::Esc => {
                self.search.clear();
                self.is_typing = false;
            }
            KeyCode::Enter => self.is_typing = false,
            _ => {}
        }
        Next::Fetch
    }

    fn turn_to(&mut self, place: usize) -> Next {
        self.tab = Tab::ALL[place % Tab::ALL.len()];
        self.cursor = TableState::new().with_selected(0);
        Next::Fetch
    }

    fn press_in_table(&mut self, key: KeyCode) -> Next {
        let place = self.tab as usize;
        let (column, is_reversed) = &mut self.orders[place];
        match key {
            KeyCode::Enter => return Next::Open,
            KeyCode::Tab | KeyCode::Right => return self.turn_to(place + 1),
            KeyCode::BackTab | KeyCode::Left => return self.turn_to(place + Tab::ALL.len() - 1),
            KeyCode::Char(digit @ '1'..='4') => return self.turn_to(digit as usize - '1' as usize),
            KeyCode::Esc => return self.type_search(key),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('s') => {
                // The chart cannot be sorted by.
                *column = (*column + 1) % (self.tab.columns().len() - 1);
                *is_reversed = false;
                self.sort();
            }
            KeyCode::Char('r') => {
                *is_reversed = !*is_reversed;
                self.sort();
            }
            KeyCode::Char('f') => {
                let texts: Vec<&str> = self.findings.iter().map(|(_, text)| text.as_str()).collect();
                let text = if texts.is_empty() { "No findings.".into() } else { texts.join("\n") };
                self.pages.push(Page::Text { title: "Findings", text, scrolled: 0 });
            }
            key => move_cursor(&mut self.cursor, self.lines.len(), key),
        }
        Next::Draw
    }
}
