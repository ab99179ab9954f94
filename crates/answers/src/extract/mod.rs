//! Which of a reply's statements is its final answer.

mod afterthoughts;
pub(crate) mod code;
mod ending;
mod marker;
mod opening;
mod statements;

use self::afterthoughts::{hesitates, retraction_end, thinks_on};
use self::opening::{answer_start, declines, is_placeholder, is_remark};
use self::statements::{AnswerStatement, StatementKind};
use crate::normalize::Normalized;
use crate::prose::{after_item_number, first_line, first_sentence, head, posed_questions};
use crate::read::{Fit, Reading};
use crate::{AnswerFormat, Language, Question, without_thinking};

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
        kind: StatementKind,
        at: usize,
        /// It is a guess, or the reply thinks on after it.
        is_draft: bool,
    },
    /// "The final answer is none of these": the text before this place holds no answer.
    Declined {
        until: usize,
    },
    Nothing,
}

impl Stated {
    /// Returns the answer. A draft counts only in a reply that `is_whole`.
    fn answer(self, is_whole: bool) -> Option<Extracted> {
        match self {
            Self::Answer { found, is_draft, .. } if is_whole || !is_draft => Some(found),
            _ => None,
        }
    }
}

/// A statement replaces an earlier one of its own rank or below.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// `a tempting answer is 26`
    Aside,
    /// `the answer is unique`, where a formula is wanted
    Prose,
    /// `the answer is 18`
    Plain,
    /// `The final answer is 18`, `\boxed{18}`
    Declared,
}

/// A statement that holds an answer.
struct StatedAnswer {
    answer: String,
    fit: Fit,
    kind: StatementKind,
    rank: Rank,
    at: usize,
}

/// Opens the text in which a method hands in an answer that it has already extracted or computed.
const HANDED_IN: &str = "[answer of the method] ";

impl Question {
    /// The final answer of a whole reply, as a careful reader would take it.
    pub fn extract(&self, reply: &str) -> Option<Extracted> {
        self.final_answer(reply, true)
    }

    /// Only an answer that the reply declares as its answer: never a guess from its last number, nor a draft.
    /// Methods use it to decide whether they are done, and it is all that counts in a reply that was cut off.
    pub fn stated_answer(&self, reply: &str) -> Option<Extracted> {
        self.final_answer(reply, false)
    }

    /// Only an answer behind `###` or "the final answer", which makes a step of a tree search or of ARCA the last.
    /// A Markdown heading, such as `### Step 2` or `### 1. Setup`, is not one, and a box may hold a partial result.
    pub fn marked_answer(&self, step: &str) -> Option<Extracted> {
        let Normalized { question, text, .. } = self.normalized(&without_thinking(step));
        if self.format == AnswerFormat::Code {
            // The marker only says that the program is finished.
            let is_last = statements::last_first(&text, false)
                .any(|it| matches!(it.kind, StatementKind::Marker | StatementKind::Final));
            return self.stated_answer(step).filter(|_| is_last);
        }
        question.marked(&text)
    }

    /// A text from which [`Self::extract`] reads this answer, which is spelt as extracted answers are.
    pub fn statement(&self, answer: &str) -> String {
        let opening = if self.has_own_rules() { HANDED_IN } else { "" };
        match self.format {
            AnswerFormat::Code => format!("{opening}````python\n{}\n````", answer.trim_end()),
            _ => format!("{opening}The final answer is {answer}"),
        }
    }

    /// Whether the benchmark's pattern or decimal comma would misread a plain English statement.
    fn has_own_rules(&self) -> bool {
        self.extract.is_some() || self.language.is_some_and(Language::has_decimal_comma)
    }

    fn final_answer(&self, reply: &str, may_infer: bool) -> Option<Extracted> {
        if let Some(statement) = reply.strip_prefix(HANDED_IN).filter(|_| self.has_own_rules()) {
            return Self::new(self.text.as_str(), self.format.clone()).final_answer(statement, may_infer);
        }
        let visible = without_thinking(reply);
        if let Some(pattern) = &self.extract {
            let Normalized { question, text, .. } = self.normalized(pattern.find(&visible)?);
            let answer = question.read(text.trim(), true).map_or_else(|| text.trim().into(), |it| it.answer);
            return (!answer.is_empty()).then_some(Extracted { answer, rule: "extract" });
        }
        if self.format == AnswerFormat::Code {
            return code::last_block(&visible).map(|answer| Extracted { answer, rule: "code_block" });
        }
        if let Some(stated) = self.stated_at_end(&visible) {
            return stated.answer(may_infer);
        }
        let Normalized { question, text, .. } = self.normalized(&visible);
        let open = match question.stated(&text) {
            stated @ Stated::Answer { .. } => return stated.answer(may_infer),
            Stated::Declined { until } => &text[until..],
            Stated::Nothing => &text,
        };
        may_infer.then(|| question.infer(open.trim()))?
    }

    fn marked(&self, text: &str) -> Option<Extracted> {
        let ends_solution = |claim: &StatedAnswer| match claim.kind {
            StatementKind::Marker => true,
            _ => claim.rank == Rank::Declared && claim.fit != Fit::Within,
        };
        let mut claims = statements::last_first(text, false)
            .filter(|statement| {
                matches!(statement.kind, StatementKind::Marker | StatementKind::Final | StatementKind::Tag)
            })
            .filter_map(|statement| self.claim(text, &statement));
        let StatedAnswer { answer, kind, at, .. } = claims.find(ends_solution)?;
        retraction_end(&text[at..]).is_none().then_some(Extracted { answer, rule: kind.rule() })
    }

    fn stated(&self, text: &str) -> Stated {
        let (last, _) = self.last_statement(text);
        let Stated::Answer { kind: last_kind, at, .. } = &last else { return last };
        // A model that was shown examples may go on to pose and answer another, in the same manner.
        match self.next_question(&text[..*at]).map(|end| self.last_statement(&text[..end]).0) {
            Some(own @ Stated::Answer { kind, .. }) if kind.is_emphatic() || !last_kind.is_emphatic() => own,
            _ => last,
        }
    }

    /// Where the first line begins that poses a question other than this one.
    fn next_question(&self, text: &str) -> Option<usize> {
        let is_another = |(_, posed): &(usize, &str)| {
            !self.text.contains(first_line(head(posed.trim_start_matches(['*', ' ', '\n']), 30)))
        };
        posed_questions(text).find(is_another).map(|(at, _)| at)
    }

    /// Returns what the statements come to, and whether they would whatever came before the text.
    fn last_statement(&self, text: &str) -> (Stated, bool) {
        let (mut claims, mut otherwise) = (Vec::new(), Stated::Nothing);
        let (mut is_settled, mut has_context) = (false, true);
        for statement in statements::last_first(text, self.format.has_options()) {
            let AnswerStatement { kind, at, .. } = statement;
            has_context &= statement.has_its_context;
            if let Some(claim) = self.claim(text, &statement) {
                let replaces_all =
                    claim.rank == Rank::Declared || (claim.rank == Rank::Plain && self.concludes(&claim));
                claims.push(claim);
                if replaces_all {
                    is_settled = has_context;
                    break;
                }
            } else if kind != StatementKind::Marker && declines(self.content(&statement)) {
                if kind.is_emphatic() {
                    claims.retain(|claim| claim.rank > Rank::Aside);
                    otherwise = Stated::Declined { until: text.len() };
                    break;
                } else if claims.is_empty() && matches!(otherwise, Stated::Nothing) {
                    otherwise = Stated::Declined { until: at + first_sentence(&text[at..]).len() };
                }
            }
        }
        let standing = claims.into_iter().rev().reduce(|earlier, later| {
            if self.replaces(&later, &earlier, &text[earlier.at..later.at]) { later } else { earlier }
        });
        let Some(StatedAnswer { answer, kind, at, rank, .. }) =
            standing.filter(|claim| claim.rank > Rank::Aside || matches!(otherwise, Stated::Nothing))
        else {
            return (otherwise, is_settled);
        };
        let found = match (self.correction(&text[at..]), retraction_end(&text[at..])) {
            (Some(answer), _) => Extracted { answer, rule: "correction" },
            (None, Some(end)) => return (Stated::Declined { until: at + end }, is_settled),
            (None, None) => Extracted { answer, rule: kind.rule() },
        };
        let is_draft = rank == Rank::Aside || (!kind.is_emphatic() && thinks_on(&text[at..]));
        (Stated::Answer { found, kind, at, is_draft }, is_settled)
    }

    /// "So the answer is 18" goes on from a boxed 9, if its shape shows that it is an answer.
    fn concludes(&self, claim: &StatedAnswer) -> bool {
        matches!(claim.kind, StatementKind::Conclusion | StatementKind::Label)
            && !self.format.takes_any_words()
            && !claim.answer.contains(" or ")
    }

    fn replaces(&self, later: &StatedAnswer, earlier: &StatedAnswer, between: &str) -> bool {
        later.rank >= earlier.rank
            || (later.rank == Rank::Plain && (self.concludes(later) || hesitates(between)))
            || retraction_end(between).is_some()
    }

    fn content<'a>(&self, statement: &'a AnswerStatement) -> &'a str {
        if statement.kind.encloses() {
            &statement.content
        } else {
            answer_start(&statement.content, &self.format)
        }
    }

    fn claim(&self, text: &str, statement: &AnswerStatement) -> Option<StatedAnswer> {
        let (kind, at, content) = (statement.kind, statement.at, self.content(statement));
        let Reading { mut answer, fit } = match kind {
            StatementKind::Marker => Reading { answer: self.read_marker(text, statement)?, fit: Fit::Whole },
            _ => self.read_statement(statement, content)?,
        };
        let is_phrase = !kind.encloses() && kind != StatementKind::Marker;
        let doubts = is_phrase && (first_sentence(content).ends_with('?') || is_remark(content));
        let rank = match kind {
            _ if kind == StatementKind::Aside || doubts => Rank::Aside,
            StatementKind::Boxed | StatementKind::Tag => Rank::Declared,
            // A single word may be a name.
            StatementKind::Final | StatementKind::Json if !self.is_prose(&answer, 2) => Rank::Declared,
            _ if self.is_prose(&answer, 1) => Rank::Prose,
            StatementKind::Marker => Rank::Declared,
            _ => Rank::Plain,
        };
        if is_phrase && let Some(other) = self.second_guess(content, &answer) {
            answer = format!("{answer} or {other}");
        }
        Some(StatedAnswer { answer, fit, kind, rank, at })
    }

    fn read_statement(&self, statement: &AnswerStatement, content: &str) -> Option<Reading> {
        let kind = statement.kind;
        let starts_new_line = statement.content[..statement.content.len() - content.len()].contains('\n');
        let opens_a_list = starts_new_line && after_item_number(first_line(content)).is_some();
        if is_placeholder(content) || (opens_a_list && self.format != AnswerFormat::Sequence) {
            return None;
        }
        self.read(content, kind.encloses()).filter(|reading| match reading.fit {
            Fit::Whole | Fit::Leading => true,
            // "Answer:" also opens a worked solution, whose first sum is not its result.
            Fit::Worked => kind != StatementKind::Label,
            Fit::Within => kind.is_emphatic() && !declines(content) && !is_remark(content),
        })
    }
}
