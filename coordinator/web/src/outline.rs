//! One instance's trace, arranged for reading. The page and `evalmill show` both follow it.

use anyhow::Result;
use evalmill_base::conversation::{Message, Part, Speaker};
use evalmill_base::job::Content;
use evalmill_base::problem::Problem;
use evalmill_strategies::{Duel, Finish, ProgramOutcome, Scope, Selection};

use evalmill_archive::{Archive, Cell, InstanceResult, Trace, TracedCall};
use evalmill_base::text::{counted, grouped, one_line};

const MOST_ITEMS_SUGGESTED: u32 = 5;

pub fn find(archive: &Archive, cell: &Cell, item: &str, run: u32) -> Result<(InstanceResult, Trace)> {
    archive.snapshot(|| {
        let mut runs = archive.results_of_item(cell.row, item)?;
        if let Some(index) = runs.iter().position(|(_, result)| result.run == run) {
            let (row, result) = runs.swap_remove(index);
            return Ok((result, archive.trace(row)?));
        }
        let place = format!("item `{}` in cell {}", one_line(item), cell.id.short());
        if runs.is_empty() {
            return Err(
                Problem::new(format!("there is no result for {place}"), known_items(archive, cell)?).into()
            );
        }
        let known: Vec<_> = runs.iter().map(|(_, result)| result.run.to_string()).collect();
        let remedy = format!("runs count from 0; choose run {}", known.join(" or "));
        Err(Problem::new(format!("there is no run {run} of {place}"), remedy).into())
    })
}

fn known_items(archive: &Archive, cell: &Cell) -> Result<String> {
    let items: Vec<_> =
        archive.first_items(cell.row, MOST_ITEMS_SUGGESTED)?.iter().map(|item| one_line(item)).collect();
    Ok(match items.is_empty() {
        true => "the cell has no results yet".into(),
        false => format!("its first items are {}; `evalmill export` lists them all", items.join(", ")),
    })
}

/// Calls whose step names start alike, such as those of `step 2`.
#[derive(Default)]
pub struct Section<'a> {
    pub title: Option<&'a str>,
    pub entries: Vec<Entry<'a>>,
}

pub enum Entry<'a> {
    Call(Call<'a>),
    Contest(Contest<'a>),
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// From 1, in the order in which the method asked.
    pub number: usize,
    pub traced: &'a TracedCall,
}

/// A selection, with the calls that judged it.
pub struct Contest<'a> {
    pub selection: &'a Selection,
    pub calls: Vec<Call<'a>>,
}

/// How one candidate fared.
#[derive(Debug, PartialEq)]
pub struct Standing<'a> {
    pub text: &'a str,
    pub wins: usize,
    pub losses: usize,
    pub score: Option<f64>,
    pub chosen: bool,
    /// Its last round, from 1, where others went on without it.
    pub out_after: Option<u32>,
}

pub fn sections(trace: &Trace) -> Vec<Section<'_>> {
    let mut sections = Vec::<Section<'_>>::new();
    let mut contests: Vec<_> =
        trace.notes.selections.iter().map(|selection| Contest { selection, calls: Vec::new() }).collect();
    let mut plain = Vec::new();
    for (traced, number) in trace.calls.iter().zip(1..) {
        let call = Call { number, traced };
        match contests.iter_mut().find(|contest| contest.judged_by(traced)) {
            Some(contest) => contest.calls.push(call),
            None => plain.push(call),
        }
    }
    // A contest stands where its first call does. One with no call stands before the thought that it led to.
    let place = |contest: &Contest<'_>| {
        let step = &contest.selection.step;
        let thought = plain.iter().find(|call| call.within(step) == Some("thought"));
        let after_own = plain.iter().rfind(|call| call.within(step).is_some()).map(|call| call.number + 1);
        contest.calls.first().or(thought).map(|call| call.number).or(after_own).unwrap_or(usize::MAX)
    };
    let mut entries: Vec<_> =
        contests.into_iter().map(|contest| (place(&contest), Entry::Contest(contest))).collect();
    entries.extend(plain.into_iter().map(|call| (call.number, Entry::Call(call))));
    entries.sort_by_key(|(place, _)| *place);
    for (_, entry) in entries {
        let title = match &entry {
            Entry::Call(call) => call.step().split_once('/').map(|(first, _)| first),
            Entry::Contest(contest) => contest.selection.step.split('/').next(),
        };
        match sections.last_mut().filter(|section| section.title == title) {
            Some(section) => section.entries.push(entry),
            None => sections.push(Section { title, entries: vec![entry] }),
        }
    }
    if !trace.grading.is_empty() {
        let numbered = trace.grading.iter().zip(trace.calls.len() + 1..);
        let entries = numbered.map(|(traced, number)| Entry::Call(Call { number, traced })).collect();
        sections.push(Section { title: Some("grading"), entries });
    }
    sections
}

impl Section<'_> {
    /// An index into ARCA's phases.
    pub fn phase(&self) -> Option<usize> {
        self.entries.iter().find_map(|entry| match entry {
            Entry::Contest(contest) => contest.selection.phase,
            Entry::Call(_) => None,
        })
    }
}

impl<'a> Call<'a> {
    pub fn step(&self) -> &'a str {
        self.traced.step.as_str()
    }

    /// The rest of its step's name, if that starts with `step`.
    fn within(&self, step: &str) -> Option<&'a str> {
        self.step().strip_prefix(step)?.strip_prefix('/')
    }

    /// Its model, temperature, tokens and cost, where it has them.
    pub fn facts(&self) -> Vec<String> {
        let TracedCall { model, content, cost, scope, .. } = self.traced;
        let mut facts = vec![model.clone().unwrap_or("program".into())];
        if let Content::Model { prompt, reply } = content {
            facts.extend(prompt.temperature.map(|temperature| format!("temperature {temperature}")));
            facts.extend(reply.usage.map(|usage| {
                format!("{} in, {} out", counted(usage.input(), "token"), grouped(usage.output))
            }));
            facts.extend(cost.map(|cost| cost.to_string()));
        }
        facts.extend((*scope == Scope::Task).then(|| "shared by the task".into()));
        facts
    }

    /// How it ended, unless it ended well.
    pub fn mishap(&self) -> Option<&'static str> {
        match &self.traced.content {
            Content::Model { reply, .. } => match reply.finish {
                Finish::Complete => None,
                Finish::Truncated => Some("truncated"),
                Finish::Refused => Some("refused"),
            },
            Content::Program { outcome, .. } => {
                matches!(outcome, ProgramOutcome::Failed(_)).then_some("failed")
            }
        }
    }

    pub fn texts(&self) -> Texts<'a> {
        match &self.traced.content {
            Content::Model { prompt, reply } => Texts {
                sent: opening(prompt.system.as_deref(), &prompt.history)
                    .chain([("prompt", &*prompt.user)])
                    .chain(Some(("reasoning", &*reply.reasoning)).filter(|(_, text)| !text.is_empty()))
                    .collect(),
                reply: &reply.text,
            },
            Content::Program {
                source,
                outcome: ProgramOutcome::Answer(reply) | ProgramOutcome::Failed(reply),
            } => Texts { sent: vec![("program", source)], reply },
        }
    }
}

/// Lists a system prompt and the messages after it, each with its label.
pub fn opening<'a>(
    system: Option<&'a str>,
    history: &'a [Message],
) -> impl Iterator<Item = (&'static str, &'a str)> {
    let parts = history.iter().flat_map(|message| {
        let label = if message.role == Speaker::User { "user" } else { "assistant" };
        message.parts.iter().map(move |Part::Text(text)| (label, text.as_str()))
    });
    system.map(|text| ("system", text)).into_iter().chain(parts)
}

pub struct Texts<'a> {
    /// What came before the reply, each with its label.
    pub sent: Vec<(&'static str, &'a str)>,
    pub reply: &'a str,
}

impl<'a> Contest<'a> {
    fn judged_by(&self, traced: &TracedCall) -> bool {
        let rest = Call { number: 0, traced }.within(&self.selection.step);
        rest.is_some_and(|rest| rest.starts_with("duel ") || rest.split('/').next() == Some("pick"))
    }

    pub fn rounds(&self) -> u32 {
        self.selection.duels.iter().map(|duel| duel.round + 1).max().unwrap_or(0)
    }

    pub fn standings(&self) -> Vec<Standing<'a>> {
        let Selection { candidates, duels, scores, chosen, .. } = self.selection;
        let standing = |(index, text): (usize, &'a String)| {
            let own = || duels.iter().filter(move |duel| duel.first == index || duel.second == index);
            let wins = own().filter(|duel| duel.winner == index).count();
            let last_round = own().map(|duel| duel.round + 1).max();
            Standing {
                text,
                wins,
                losses: own().count() - wins,
                score: scores.get(index).copied().flatten(),
                chosen: index == *chosen,
                out_after: last_round.filter(|&round| round < self.rounds() && index != *chosen),
            }
        };
        candidates.iter().enumerate().map(standing).collect()
    }

    /// The duels in which `first` was shown before `second`, each with its index.
    pub fn duels(&self, first: usize, second: usize) -> impl Iterator<Item = (usize, &'a Duel)> {
        self.selection
            .duels
            .iter()
            .enumerate()
            .filter(move |(_, duel)| (duel.first, duel.second) == (first, second))
    }

    pub fn call_of_duel(&self, index: usize) -> Option<&Call<'a>> {
        let name = format!("duel {}", index + 1);
        self.calls.iter().find(|call| call.within(&self.selection.step) == Some(&name))
    }
}
