//! Draws the state. All captured text has been made printable by the reports.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Paragraph, Row, Table};

use super::state::{Page, State};
use crate::export::words::wrapped;
use crate::report::Tab;

const SHOWN_FINDINGS: usize = 3;
const NUMBER_WIDTH: u16 = 6;

/// Gives the number of bars in a chart, for a screen of this width.
pub(super) fn bars(width: u16) -> usize {
    if width >= 120 {
        23
    } else if width >= 100 {
        16
    } else {
        8
    }
}

/// Shows where a text is cut, so that half an address is not taken for a whole one.
fn fitted(text: &str, width: u16) -> String {
    if text.chars().count() <= width.into() {
        return text.into();
    }
    text.chars().take(width.saturating_sub(1).into()).chain(['…']).collect()
}

fn findings(state: &State, width: u16) -> Text<'_> {
    let mut lines: Vec<Line<'_>> = state
        .findings
        .iter()
        .take(SHOWN_FINDINGS)
        .map(|(line, _)| fitted(line.trim_end(), width).red().into())
        .collect();
    match state.findings.len() {
        0 => lines.push("No findings.".green().into()),
        1..=SHOWN_FINDINGS => {}
        all => lines.push(format!("and {} more findings; f shows all", all - SHOWN_FINDINGS).red().into()),
    }
    lines.into()
}

fn tabs(state: &State) -> Line<'_> {
    let title = |(place, tab): (usize, Tab)| {
        let title = Span::from(format!(" {} {} ", place + 1, tab.name()));
        if tab == state.tab { title.reversed() } else { title }
    };
    let mut line: Line<'_> = Tab::ALL.into_iter().enumerate().map(title).collect();
    if state.is_typing || !state.search.is_empty() {
        line.push_span(format!(" /{}{}", state.search, if state.is_typing { "_" } else { "" }).yellow());
    }
    if state.more_lines > 0 {
        line.push_span(format!(" {} more", state.more_lines).dim());
    }
    line
}

fn table(frame: &mut Frame<'_>, area: Rect, state: &mut State) {
    let columns = state.tab.columns();
    let (sorted, is_reversed) = state.orders[state.tab as usize];
    let is_number = |place: usize| state.lines.first().is_some_and(|line| line.cells[place].number.is_some());
    let aligned =
        |place: usize, text: String| if is_number(place) { Line::from(text).right_aligned() } else { Line::from(text) };
    let title = |(place, name): (usize, &&str)| {
        let arrow = if is_number(place) == is_reversed { "↑" } else { "↓" };
        aligned(place, format!("{name}{}", if place == sorted { arrow } else { "" }))
    };
    let width = |(place, name): (usize, &&str)| match place {
        _ if place + 1 == columns.len() => Constraint::Length(state.bars as u16),
        _ if is_number(place) => Constraint::Length(NUMBER_WIDTH.max(name.len() as u16 + u16::from(place == sorted))),
        0 => Constraint::Fill(3),
        _ => Constraint::Fill(2),
    };
    let areas = Layout::horizontal(columns.iter().enumerate().map(width)).spacing(1).split(area);
    let row = |line: &crate::report::Line| {
        let cells = line.cells.iter().enumerate();
        Row::new(cells.map(|(place, cell)| aligned(place, fitted(&cell.text, areas[place].width))))
    };
    let table = Table::new(state.lines.iter().map(row), areas.iter().map(|area| area.width))
        .header(Row::new(columns.iter().enumerate().map(title)).bold())
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut state.cursor);
}

pub(super) fn draw(frame: &mut Frame<'_>, state: &mut State, source: &str, warning: Option<&str>) {
    let width = frame.area().width;
    let heights = [1, findings(state, width).height() as u16, 1].map(Constraint::Length);
    let rest = [Constraint::Fill(1), Constraint::Length(warning.is_some().into()), Constraint::Length(1)];
    let [top, alarms, title, body, warned, bottom] =
        Layout::vertical(heights.into_iter().chain(rest)).areas(frame.area());
    let paused = if state.is_paused { "PAUSED " } else { "" };
    frame.render_widget(
        Line::from_iter([paused.yellow().bold(), source.bold(), "  ".into(), state.status.as_str().into()]),
        top,
    );
    frame.render_widget(findings(state, width), alarms);
    frame.render_widget(warning.unwrap_or_default().yellow(), warned);
    let keys = match state.page() {
        Page::Table if state.is_typing => "Type to search  Enter keep  Esc clear",
        Page::Table => "Enter open  Tab next  / search  s sort  r reverse  p pause  f findings  q quit",
        Page::Messages { .. } => "Enter journey  Esc back  q quit",
        Page::Text { .. } => "Esc back  q quit",
    };
    frame.render_widget(keys.dim(), bottom);
    match state.pages.last_mut() {
        None | Some(Page::Table) => {
            frame.render_widget(tabs(state), title);
            table(frame, body, state);
        }
        Some(Page::Messages { title: name, journeys, quota, cursor }) => {
            let count = if journeys.is_empty() { "No recent" } else { "The latest" };
            let quota = quota.map(|most| format!(" (up to {most} a second of each flow)")).unwrap_or_default();
            frame.render_widget(format!("{count} messages{quota} of {name}").bold(), title);
            let rows = journeys.iter().map(|(line, _)| Row::new([line.as_str()]));
            frame.render_stateful_widget(
                Table::new(rows, [Constraint::Fill(1)]).row_highlight_style(Style::new().reversed()),
                body,
                cursor,
            );
        }
        Some(Page::Text { title: name, text, scrolled }) => {
            frame.render_widget(name.bold(), title);
            frame.render_widget(Paragraph::new(wrapped(text, Some(body.width.into()))).scroll((*scrolled, 0)), body);
        }
    }
}
