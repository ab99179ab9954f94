//! Progress on standard error: live bars on a terminal, and a plain line now and then elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use evalmill_shared::member::Wait;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::books::Balance;
use super::progress::Tally;
use crate::archive::Live;
use crate::logging::DISPLAY;
use crate::sweep::Plan;
use crate::text::{counted, grouped, one_line};

const MOST_BARS: usize = 16;
const MOST_NAME_WIDTH: usize = 48;
const LINE_EVERY: Duration = Duration::from_secs(5);

pub struct Display<'a> {
    plan: &'a Plan,
    /// A bar for each cell that fits, and the line below them.
    bars: Option<(Vec<ProgressBar>, ProgressBar)>,
    last_line: Instant,
}

impl<'a> Display<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let bars = std::io::stderr().is_terminal().then(|| {
            let shown = &plan.cells[..plan.cells.len().min(MOST_BARS)];
            let name = |info: &crate::archive::CellInfo| {
                one_line(&format!("{} {} {}", info.model_name(), info.strategy_name(), info.benchmark))
            };
            let width = shown
                .iter()
                .map(|cell| name(&cell.info).chars().count())
                .max()
                .unwrap_or(0)
                .min(MOST_NAME_WIDTH);
            let style = |template: &str| {
                ProgressStyle::with_template(template).expect("a valid template").progress_chars("━╸─")
            };
            let cell_style = style(&format!(
                "{{prefix:{width}!}} {{bar:16.cyan/dim}} {{human_pos:>7}}/{{human_len:<7}} {{wide_msg}}"
            ));
            let bar = |cell: &crate::sweep::PlannedCell| {
                DISPLAY.add(
                    ProgressBar::new(cell.info.planned())
                        .with_style(cell_style.clone())
                        .with_prefix(name(&cell.info)),
                )
            };
            (
                shown.iter().map(bar).collect(),
                DISPLAY.add(ProgressBar::no_length().with_style(style("{msg}"))),
            )
        });
        Self { plan, bars, last_line: Instant::now() }
    }

    pub fn show(&mut self, tallies: &[Tally], balance: &Balance, live: &Live) {
        let Some((bars, footer)) = &self.bars else {
            if self.last_line.elapsed() >= LINE_EVERY {
                self.last_line = Instant::now();
                tracing::info!("{}", self.overview(tallies, balance, live));
            }
            return;
        };
        for ((bar, tally), cell) in bars.iter().zip(tallies).zip(&self.plan.cells) {
            bar.set_position(tally.scored + tally.failed);
            let accuracy = match tally.scored {
                0 => "     -".into(),
                scored => format!("{:5.1}%", 100.0 * tally.correct as f64 / scored as f64),
            };
            let cost = if cell.info.priced() { tally.cost.to_string() } else { "unknown".into() };
            let failed = if tally.failed > 0 { format!("  {} failed", tally.failed) } else { String::new() };
            bar.set_message(format!(
                "{accuracy} {cost:>9}{failed}{}",
                if tally.stopped { "  stopped" } else { "" }
            ));
        }
        footer.set_message(self.overview(tallies, balance, live));
    }

    fn overview(&self, tallies: &[Tally], balance: &Balance, live: &Live) -> String {
        let done: u64 = tallies.iter().map(|tally| tally.scored + tally.failed).sum();
        let planned: u64 = self.plan.cells.iter().map(|cell| cell.info.planned()).sum();
        let spent = if balance.unpriced { "an unknown amount".into() } else { balance.spent.to_string() };
        let budget = self.plan.budget.map(|budget| format!(" of {budget}")).unwrap_or_default();
        let mut parts = vec![
            format!("{} of {}", grouped(done), counted(planned, "instance")),
            format!("{spent}{budget} spent{}", if self.plan.simulated { " (simulated)" } else { "" }),
        ];
        parts.extend(live.projected.map(|projected| format!("about {projected} in all")));
        parts.extend(live.seconds_left.map(|seconds| format!("{} left", span(seconds))));
        let waits = live
            .lanes
            .iter()
            .flat_map(|lane| lane.waits.iter().map(|wait| format!("\n  {}: {}", lane.model, waiting(wait))));
        parts.join(", ") + &waits.take(6).collect::<String>()
    }
}

impl Drop for Display<'_> {
    fn drop(&mut self) {
        self.bars
            .iter()
            .flat_map(|(bars, footer)| bars.iter().chain([footer]))
            .for_each(ProgressBar::finish_and_clear);
    }
}

pub fn span(seconds: f64) -> String {
    HumanDuration(Duration::try_from_secs_f64(seconds).unwrap_or_default()).to_string()
}

/// What waits, why, and until when.
pub fn waiting(wait: &Wait) -> String {
    let mut details = Vec::new();
    details.extend((wait.calls > 0).then(|| counted(wait.calls as u64, "call")));
    details.extend((wait.retries > 0).then(|| format!("retry {}", wait.retries)));
    let seconds = wait.until.map(|until| until.duration_since(jiff::Timestamp::now()).as_secs_f64());
    details.extend(seconds.map(|seconds| format!("next attempt in {:.0} s", seconds.max(0.0))));
    let reason = one_line(&wait.reason);
    if details.is_empty() { reason } else { format!("{reason} ({})", details.join(", ")) }
}
