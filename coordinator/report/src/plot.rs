//! Scores against cost, as inline SVG.

use unicode_width::UnicodeWidthStr;

use super::html::escaped;
use super::{CellSummary, Summary, shown};
use evalmill_base::score::Bounds;
use evalmill_stats::Interval;

/// The CSS that a page with plots needs. They take its text colour and `color-scheme`, and `--plot-ground`.
pub const STYLE: &str = include_str!("plot.css");

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 340.0;
const FRAME: Area = Area { left: 46.0, right: WIDTH - 12.0, top: 14.0, bottom: HEIGHT - 44.0 };
const SERIES: usize = 8;
const CHARACTER_WIDTH: f64 = 6.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Cost,
    Tokens,
}

struct Point<'a> {
    cell: &'a CellSummary,
    cost: f64,
    /// Its mean score in the score's own units or, in an arena, its rating.
    score: f64,
    interval: Interval,
}

/// Plots one benchmark's cells, with their intervals and Pareto front. `None` where no cell has both figures.
pub fn score_against(summary: &Summary, benchmark: &str, axis: Axis) -> Option<String> {
    let cells = summary.cells.iter().filter(|cell| cell.benchmark == benchmark);
    let mut points: Vec<Point<'_>> = cells.filter_map(|cell| Point::of(summary, cell, axis)).collect();
    points.sort_by(|a, b| a.cost.total_cmp(&b.cost).then(b.score.total_cmp(&a.score)));
    let across = Scale::of_costs(points.first()?.cost, points.last()?.cost);
    let figure = points[0].cell.figure;
    let range = figure.map_or_else(|| span_of_ratings(&points), |figure| figure.range);
    let up = Scale::of_scores(points.iter().map(|point| point.interval), range);
    let x = |cost: f64| FRAME.left + across.share(cost) * (FRAME.right - FRAME.left);
    let y = |score: f64| FRAME.bottom - up.share(score) * (FRAME.bottom - FRAME.top);
    let on_front = pareto_front(&points.iter().map(|point| (point.cost, point.score)).collect::<Vec<_>>());

    let unit = if axis == Axis::Cost {
        "dollars for one instance, at list price"
    } else {
        "tokens for one instance"
    };
    let metric = if figure.is_some() { shown::metric(summary.main_metric(benchmark)?) } else { "rating" };
    let mean = if points[0].cell.figure_is_mean_over_tasks { ", mean over tasks," } else { "" };
    let caption = format!(
        "{metric}{mean} against {unit}{}{}",
        if across.logarithmic { " (log scale)" } else { "" },
        if summary.simulated { " · SIMULATED" } else { "" }
    );
    let mut svg = format!(
        "<svg class=\"plot\" xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" \
         aria-label=\"{}\">",
        escaped(&format!("{benchmark}: {caption}"))
    );
    let Area { left, right, top, bottom } = FRAME;
    for &tick in &up.ticks {
        svg += &format!("<path class=\"grid\" d=\"M{left} {:.1}H{right}\"/>", y(tick));
        svg += &text("tick", left - 7.0, y(tick) + 4.0, "end", &score_tick(tick, range));
    }
    for &tick in &across.ticks {
        let label = if axis == Axis::Cost { format!("${}", trimmed(tick)) } else { abbreviated(tick) };
        svg += &format!("<path class=\"grid\" d=\"M{:.1} {top}V{bottom}\"/>", x(tick));
        svg += &text(
            "tick",
            x(tick),
            bottom + 16.0,
            if x(tick) > right - 12.0 { "end" } else { "middle" },
            &label,
        );
    }
    svg += &text("tick", left.midpoint(right), HEIGHT - 8.0, "middle", &caption);

    let front = points.iter().zip(&on_front).filter(|(_, on_front)| **on_front);
    let steps: String =
        front.map(|(point, _)| format!("H{:.1}V{:.1}", x(point.cost), y(point.score))).collect();
    let path = format!("M{:.1} {:.1}{steps}H{right}", x(points[0].cost), y(points[0].score));
    svg += &format!(
        "<path class=\"beaten\" d=\"{path}V{bottom}H{:.1}Z\"/><path class=\"front\" d=\"{path}\"/>",
        x(points[0].cost)
    );

    let (models, methods) = (summary.models(), summary.methods());
    let mut taken: Vec<Area> =
        points.iter().map(|point| Area::around(x(point.cost), y(point.score))).collect();
    // Where both vary, a colour stands for the model and the name beside a point is its method's.
    let keyed = (2..=SERIES).contains(&models.len()) && methods.len() > 1;
    let mut names = if keyed { key(&models, &mut taken) } else { String::new() };
    for (point, on_front) in points.iter().zip(on_front) {
        let (cell, across, up) = (point.cell, x(point.cost), y(point.score));
        let (series, name) =
            if models.len() > 1 { (&models, &cell.model_name) } else { (&methods, &cell.strategy_name) };
        let series = series.iter().position(|known| known == name).unwrap_or(0) % SERIES;
        let (low, high) = (y(point.interval.low), y(point.interval.high));
        svg += &format!(
            "<g class=\"series-{series}\" data-cell=\"{}\"><title>{}</title>\
             <path class=\"bar\" d=\"M{across:.1} {low:.1}m-3 0h6m-3 0V{high:.1}m-3 0h6\"/>\
             <circle{} cx=\"{across:.1}\" cy=\"{up:.1}\" r=\"4.5\"/></g>",
            cell.id,
            escaped(&point.described(axis)),
            if on_front { " class=\"on-front\"" } else { "" },
        );
        let name = if keyed { cell.strategy_name.clone() } else { summary.short_name(cell) };
        let name = name + &shown::bracketed(&cell.gaps().letters());
        // A point with no room for its name still has its tooltip.
        if let Some(place) = Area::free_beside(across, up, name.width() as f64 * CHARACTER_WIDTH, &taken) {
            let (edge, anchor) =
                if place.left > across { (place.left, "start") } else { (place.right, "end") };
            names += &text(&format!("name series-{series}"), edge, place.bottom - 2.5, anchor, &name);
            taken.push(place);
        }
    }
    Some(svg + &names + "</svg>")
}

/// In the corner of dear and wrong, which is mostly empty.
fn key(models: &[&str], taken: &mut Vec<Area>) -> String {
    let line = |(series, model): (usize, &&str)| {
        let (right, bottom) =
            (FRAME.right - 6.0, FRAME.bottom - 6.0 - 15.0 * (models.len() - 1 - series) as f64);
        let words = format!("{model} ●");
        taken.push(Area {
            left: right - words.width() as f64 * CHARACTER_WIDTH,
            right,
            top: bottom - 13.0,
            bottom,
        });
        text(&format!("name series-{series}"), right, bottom - 2.5, "end", &words)
    };
    models.iter().enumerate().map(line).collect()
}

/// Ratings have no bounds, so their own extent and a margin stand in.
fn span_of_ratings(points: &[Point<'_>]) -> Bounds {
    const MARGIN: f64 = 50.0;
    let ends = || points.iter().flat_map(|point| [point.interval.low, point.interval.high]);
    Bounds(ends().fold(f64::MAX, f64::min) - MARGIN, ends().fold(f64::MIN, f64::max) + MARGIN)
}

impl<'a> Point<'a> {
    fn of(summary: &Summary, cell: &'a CellSummary, axis: Axis) -> Option<Self> {
        let each = cell.per_instance?;
        let cost = if axis == Axis::Cost { each.cost_usd?.dollars() } else { each.tokens };
        if let Some(arena) = summary.arena(&cell.benchmark) {
            let rating = arena.rating_of(&cell.id)?;
            return Some(Self { cell, cost, score: rating.rating, interval: rating.interval });
        }
        let figure = cell.figure?;
        let interval = figure.interval.unwrap_or(Interval { low: figure.mean, high: figure.mean });
        Some(Self { cell, cost, score: figure.mean, interval })
    }

    fn described(&self, axis: Axis) -> String {
        let CellSummary { id, model_name, strategy_name, per_instance, .. } = self.cell;
        let cost = match axis {
            Axis::Cost => shown::unit_price(per_instance.and_then(|each| each.cost_usd)),
            Axis::Tokens => format!("{:.0} tokens", self.cost),
        };
        let (mean, interval) = match self.cell.figure {
            Some(figure) => (figure.shown_mean(), figure.shown_interval().unwrap_or(shown::NONE.into())),
            None => (
                format!("{:.0}", self.score),
                format!("{:.0} to {:.0}", self.interval.low, self.interval.high),
            ),
        };
        let gaps = self.cell.gaps().in_words().map(|gaps| format!("; {gaps}")).unwrap_or_default();
        format!("{strategy_name}, {model_name} ({id}): {mean} ({interval}) for {cost}{gaps}")
    }
}

/// For each `(cost, score)`, whether no other is as good in both and better in one.
pub fn pareto_front(points: &[(f64, f64)]) -> Vec<bool> {
    let beats = |a: &(f64, f64), b: &(f64, f64)| a.0 <= b.0 && a.1 >= b.1 && a != b;
    points.iter().map(|point| !points.iter().any(|other| beats(other, point))).collect()
}

pub(crate) struct Scale {
    low: f64,
    high: f64,
    logarithmic: bool,
    pub ticks: Vec<f64>,
}

impl Scale {
    fn of_costs(least: f64, most: f64) -> Self {
        if least <= 0.0 || most < least * 8.0 {
            return Self::linear(0.0, if most > 0.0 { most * 1.15 } else { 1.0 });
        }
        let (low, high) = (least / 1.6, most * 2.2);
        let steps: &[f64] = if high / low > 2_000.0 { &[1.0] } else { &[1.0, 3.0] };
        let decades = low.log10().floor() as i32..=high.log10().ceil() as i32;
        let ticks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
        Self {
            low,
            high,
            logarithmic: true,
            ticks: ticks.filter(|tick| (low..=high).contains(tick)).collect(),
        }
    }

    pub(crate) fn of_scores(intervals: impl Iterator<Item = Interval>, Bounds(low, high): Bounds) -> Self {
        let (least, most) =
            intervals.fold((high, low), |(least, most), ends| (least.min(ends.low), most.max(ends.high)));
        let margin = (most - least).max(0.01 * (high - low)) * 0.08;
        Self::linear((least - margin).max(low), (most + margin).min(high))
    }

    fn linear(low: f64, high: f64) -> Self {
        let rough = (high - low) / 6.0;
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * decade >= rough).unwrap_or(10.0) * decade;
        let numbers = (low / step).ceil() as i64..=(high / step + 1e-9).floor() as i64;
        Self { low, high, logarithmic: false, ticks: numbers.map(|number| number as f64 * step).collect() }
    }

    pub(crate) fn share(&self, value: f64) -> f64 {
        match self.logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        }
    }
}

#[derive(Clone, Copy)]
struct Area {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

impl Area {
    fn around(x: f64, y: f64) -> Self {
        Self { left: x - 6.0, right: x + 6.0, top: y - 6.0, bottom: y + 6.0 }
    }

    /// The nearest place for a line of text that is in the frame and covers nothing.
    fn free_beside(x: f64, y: f64, width: f64, taken: &[Self]) -> Option<Self> {
        let place = |left: f64, rise: f64| Self {
            left,
            right: left + width,
            top: y - rise - 6.5,
            bottom: y - rise + 6.5,
        };
        let places = [9.0, -9.0, 0.0, 14.0, -14.0, 22.0, -22.0]
            .map(|rise| [place(x + 8.0, rise), place(x - 8.0 - width, rise)]);
        places.into_iter().flatten().find(|place| {
            let inside = place.left >= FRAME.left
                && place.right <= WIDTH
                && place.top >= 0.0
                && place.bottom <= FRAME.bottom;
            inside && !taken.iter().any(|other| place.overlaps(other))
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }
}

pub(crate) fn text(class: &str, x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(
        "<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>",
        escaped(words)
    )
}

pub(crate) fn score_tick(tick: f64, range: Bounds) -> String {
    if range == Bounds::UNIT { format!("{}%", trimmed(tick * 100.0)) } else { trimmed(tick) }
}

fn trimmed(number: f64) -> String {
    format!("{number:.9}").trim_end_matches('0').trim_end_matches('.').into()
}

fn abbreviated(tokens: f64) -> String {
    match tokens {
        1e6.. => format!("{}M", trimmed(tokens / 1e6)),
        1e3.. => format!("{}k", trimmed(tokens / 1e3)),
        _ => trimmed(tokens),
    }
}
