//! Which of a reply's statements is its final answer.

mod statements;
mod thinking;

use self::statements::{Kind, REACH, Statement};
use crate::markup::plain;
use crate::prose::{
    after_any, after_item_number, first_line, first_sentence, has_content, head, opens_with, skip,
    split_word, tail, word_starts,
};
use crate::read::{Fit, Reading};
use crate::{AnswerFormat, Question};

pub use thinking::without_thinking;

/// A model's final answer, and the rule that found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extracted {
    /// In the format's plain spelling, such as `1250` or `B`. A hedge keeps all its parts: `B or C`.
    pub answer: String,
    pub rule: &'static str,
}

/// What a reply's statements come to.
enum Stated {
    Answer {
        found: Extracted,
        kind: Kind,
        at: usize,
    },
    /// "The final answer is none of these": the text before this place holds no answer.
    Declined {
        until: usize,
    },
    Nothing,
}

impl Question {
    /// The final answer of a whole reply, as a careful reader would take it.
    pub fn extract(&self, reply: &str) -> Option<Extracted> {
        let text = without_thinking(reply);
        let open = match self.stated(&text) {
            Stated::Answer { found, .. } => return Some(found),
            Stated::Declined { until } => &text[until..],
            Stated::Nothing => &text,
        };
        self.infer(open.trim())
    }

    /// Only an answer that the reply declares as its answer: never a guess from its last number.
    /// Methods use it to decide whether they are done, and it is all that counts in a reply that was cut off.
    pub fn stated_answer(&self, reply: &str) -> Option<Extracted> {
        match self.stated(&without_thinking(reply)) {
            Stated::Answer { found, .. } => Some(found),
            _ => None,
        }
    }

    /// Only an answer behind `###`, which a step of a tree search or of ARCA writes when it is the last.
    /// A Markdown heading, such as `### Step 2` or `### 1. Setup`, is not one.
    pub fn marked_answer(&self, step: &str) -> Option<Extracted> {
        let text = without_thinking(step);
        let mut markers = statements::last_first(&text, false).filter(|found| found.kind == Kind::Marker);
        let answer = markers.find_map(|marker| self.read_marker(&text, &marker))?;
        Some(Extracted { answer, rule: Kind::Marker.rule() })
    }

    fn stated(&self, text: &str) -> Stated {
        let last = self.last_statement(text);
        let Stated::Answer { kind: last_kind, at, .. } = &last else { return last };
        // A model that was shown examples may go on to pose and answer another, in the same manner.
        match self.next_question(&text[..*at]).map(|end| self.last_statement(&text[..end])) {
            Some(own @ Stated::Answer { kind, .. }) if kind.is_emphatic() || !last_kind.is_emphatic() => own,
            _ => last,
        }
    }

    /// Where the first line begins that poses a question other than this one.
    fn next_question(&self, text: &str) -> Option<usize> {
        memchr::memchr_iter(b'\n', text.as_bytes()).find(|&at| {
            let line = text[at + 1..].trim_start_matches(['*', '#', ' ']);
            let Some(posed) = after_any(line, &["question:", "q:", "problem:"]) else { return false };
            let opening = head(posed.trim_start_matches(['*', ' ', '\n']), 30);
            !self.text.contains(first_line(opening))
        })
    }

    fn last_statement(&self, text: &str) -> Stated {
        let mut weaker = Stated::Nothing;
        for statement in statements::last_first(text, matches!(self.format, AnswerFormat::Choice { .. })) {
            let Statement { kind, at, .. } = statement;
            let content = if kind.encloses() { &statement.content } else { answer_start(&statement.content) };
            let Some((answer, is_firm)) = self.read_statement(text, &statement, content) else {
                if declines(content) && kind != Kind::Marker {
                    if kind.is_emphatic() {
                        return Stated::Declined { until: text.len() };
                    } else if matches!(weaker, Stated::Nothing) {
                        weaker = Stated::Declined { until: at + first_sentence(&text[at..]).len() };
                    }
                }
                continue;
            };
            if is_firm {
                let found = self.correction(&text[at..]).unwrap_or(Extracted { answer, rule: kind.rule() });
                return Stated::Answer { found, kind, at };
            } else if matches!(weaker, Stated::Nothing) {
                weaker = Stated::Answer { found: Extracted { answer, rule: kind.rule() }, kind, at };
            }
        }
        weaker
    }

    /// A statement's answer, and whether it is firm enough to replace the statements before it.
    fn read_statement(&self, text: &str, statement: &Statement, content: &str) -> Option<(String, bool)> {
        let kind = statement.kind;
        if kind == Kind::Marker {
            return Some((self.read_marker(text, statement)?, true));
        }
        let starts_new_line = statement.content[..statement.content.len() - content.len()].contains('\n');
        let opens_a_list = starts_new_line && after_item_number(first_line(content)).is_some();
        if is_placeholder(content) || (opens_a_list && self.format != AnswerFormat::Sequence) {
            return None;
        }
        let Reading { answer, fit } = self.read(content, kind.encloses())?;
        let counts = match fit {
            Fit::Whole | Fit::Leading => true,
            // "Answer:" also opens a worked solution, whose first sum is not its result.
            Fit::Worked => kind != Kind::Label,
            Fit::Within => kind.is_emphatic() && !declines(content) && !is_remark(content),
        };
        let doubts = !kind.encloses() && (first_sentence(content).ends_with('?') || is_remark(content));
        counts.then_some((answer, kind != Kind::Tentative && !doubts))
    }

    fn read_marker(&self, text: &str, marker: &Statement) -> Option<String> {
        let content = answer_start(&marker.content);
        let line = first_line(content);
        let rest = &content[content.find('\n').unwrap_or(content.len())..];
        if opens_with(
            line.trim_start_matches(['*', '\\', '$']),
            &["final answer", "the final answer", "answer", "the answer", "boxed"],
        ) {
            // Later markers have had their turn, and leaving them out keeps this from calling itself.
            return match self.last_statement(content.split("###").next()?) {
                Stated::Answer { found, .. } => Some(found.answer),
                _ => None,
            };
        }
        let closed = line.strip_suffix("###").map(|inside| inside.trim_end_matches(['#', ' ']));
        let Reading { answer, fit } = self.read(closed.unwrap_or(content), false)?;
        let opens_line =
            tail(&text[..marker.at], 80).rsplit('\n').next().is_none_or(|start| start.trim().is_empty());
        // A heading opens its line and has a body.
        let may_be_heading = opens_line && has_content(rest);
        let counts = match fit {
            _ if is_placeholder(content) || after_item_number(&plain(line)).is_some() => false,
            Fit::Whole if !self.format.takes_any_words() => true,
            Fit::Within => false,
            _ => !may_be_heading && !is_title(&plain(line), &self.format),
        };
        counts.then_some(answer)
    }

    /// "The answer is 84. No, wait, it's 96."
    fn correction(&self, from_statement: &str) -> Option<Extracted> {
        const RETRACTIONS: &[&str] =
            &["wait", "actually", "sorry", "correction", "oops", "i mean", "i meant"];
        const LEAD_INS: &[&str] = &[
            ",",
            ":",
            "- ",
            "—",
            ".",
            "!",
            "no",
            "it is",
            "it's",
            "it should be",
            "that should be",
            "make that",
            "actually",
        ];
        if self.format.takes_any_words() || from_statement.len() < 20 {
            return None;
        }
        let text = head(from_statement, REACH);
        let corrected = word_starts(text).filter_map(|at| {
            let retraction = after_any(&text[at..], RETRACTIONS)?;
            let reading = self.read(first_sentence(skip(retraction, LEAD_INS)), false)?;
            (reading.fit == Fit::Whole).then_some(reading.answer)
        });
        Some(Extracted { answer: corrected.last()?, rule: "correction" })
    }
}

/// Passes over what separates a marker from its answer: a colon, the end of its emphasis, a code fence.
fn answer_start(content: &str) -> &str {
    let mut rest = content;
    loop {
        let before = rest.len();
        rest = skip(
            rest,
            &[
                ":",
                "：",
                "as follows",
                "therefore",
                "thus",
                "indeed",
                "still",
                "simply",
                "clearly",
                "definitely",
                ",",
            ],
        );
        let unemphasised = rest.trim_start_matches(['*', '_']);
        if unemphasised.starts_with([' ', ':', '\n', '\r']) {
            rest = unemphasised;
        }
        if let Some((language, code)) = rest.strip_prefix("```").and_then(|fenced| fenced.split_once('\n'))
            && split_word(language).1.trim().is_empty()
        {
            rest = code;
        }
        if rest.len() == before {
            return rest;
        }
    }
}

/// Whether a reply only recites its instructions here.
fn is_placeholder(content: &str) -> bool {
    opens_with(
        content,
        &[
            "<answer>",
            "[answer]",
            "<your",
            "[your",
            "your answer",
            "...",
            "…",
            "x\"",
            "x`",
            "x'.",
            "x.\"",
            "x”",
        ],
    )
}

fn declines(content: &str) -> bool {
    const REFUSALS: &[&str] = &[
        "none",
        "neither",
        "not",
        "no",
        "unknown",
        "undefined",
        "impossible",
        "cannot",
        "there is no",
        "i cannot",
        "we cannot",
        "it cannot",
        "n/a",
    ];
    opens_with(content.trim_start_matches(['*', '(', '"']), REFUSALS)
}

/// Whether the text speaks of the answer, as in "the answer is consistent with the 3 clues", and gives none.
fn is_remark(content: &str) -> bool {
    const REMARKS: &[&str] = &[
        "correct",
        "incorrect",
        "wrong",
        "consistent",
        "already",
        "verified",
        "confirmed",
        "reasonable",
        "based",
        "supported",
        "rounded",
        "expressed",
        "required",
        "expected",
        "supposed",
        "found",
        "obtained",
        "in the form",
    ];
    opens_with(content, REMARKS)
}

/// Whether a line behind `###` reads as the title of a section.
fn is_title(line: &str, format: &AnswerFormat) -> bool {
    const SECTIONS: &[&str] = &[
        "step",
        "part",
        "case",
        "solution",
        "conclusion",
        "summary",
        "explanation",
        "reasoning",
        "analysis",
        "approach",
        "plan",
        "verification",
        "check",
        "next step",
        "setup",
        "calculation",
        "thought",
        "note",
        "result",
        "problem",
    ];
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (word, _) = split_word(after_number.trim_start());
    let is_numbered_title = after_number.len() < line.len()
        && word.len() > 3
        && word.starts_with(char::is_uppercase)
        && word.ends_with(char::is_lowercase);
    // An option's own text would have made the line a whole answer, so this is "A. Setup".
    let is_lettered_title = line.starts_with(char::is_uppercase) && line.get(1..3) == Some(". ");
    let is_one_of_a_list = *format == AnswerFormat::Sequence && line.starts_with(char::is_lowercase);
    line.ends_with(':')
        || (is_numbered_title && *format != AnswerFormat::Text)
        || is_lettered_title
        || (opens_with(line, SECTIONS) && !is_one_of_a_list)
}
