//! Reads a long reply from its end, and only as far back as its answer needs.

use std::sync::LazyLock;

use super::Stated;
use crate::Question;
use crate::language::VOCABULARIES;
use crate::normalize::unicode::standard_form;
use crate::prose::{QUESTION_LABELS, tail};

/// How much of a reply is read first, in bytes, and by what factor each further try reads more.
const FIRST_BYTES: usize = 640;
const GROWTH: usize = 4;

/// The labels of every language, without the mark that closes them.
static LABEL_WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let english = QUESTION_LABELS.iter().map(|label| label[..label.len() - 1].into());
    let others =
        VOCABULARIES.values().flat_map(|it| &it.question).map(|word| standard_form(word).into_owned());
    english.chain(others).collect()
});

impl Question {
    /// Returns what a reply states, if its ending shows that nothing earlier could change it.
    pub(super) fn stated_at_end(&self, reply: &str) -> Option<Stated> {
        let lengths = std::iter::successors(Some(FIRST_BYTES), |length| Some(length * GROWTH));
        let stated = lengths.take_while(|length| length * 2 <= reply.len()).find_map(|length| {
            let ending = self.normalized(tail(reply, length));
            let (stated, is_settled) = ending.question.last_statement(&ending.text);
            (is_settled && !ending.depends_on_language).then_some(stated)
        });
        stated.filter(|stated| matches!(stated, Stated::Answer { .. }) && !may_pose_question(reply))
    }
}

/// Tells, without normalizing a reply, whether it may have a line that heads another question.
fn may_pose_question(reply: &str) -> bool {
    const WIDE_COLON: &str = "：";
    let bytes = reply.as_bytes();
    memchr::memchr3_iter(b':', b'>', WIDE_COLON.as_bytes()[2], bytes).any(|at| {
        let is_wide = bytes[..=at].ends_with(WIDE_COLON.as_bytes());
        if !is_wide && !bytes[at].is_ascii() {
            return false;
        }
        let before = reply[..if is_wide { at - 2 } else { at }]
            .trim_end_matches(['*', '_', ' ', '\u{a0}', '\u{202f}']);
        // Most colons follow a word in the middle of a line.
        let word_start = before.bytes().rposition(|byte| !byte.is_ascii_alphabetic() && byte != b'<');
        let lead = before[..word_start.map_or(0, |at| at + 1)].trim_end_matches(['*', '#', ' ']);
        if lead.bytes().next_back().is_none_or(|byte| byte.is_ascii() && byte != b'\n') {
            return false;
        }
        let label = standard_form(tail(before, 48)).to_lowercase();
        LABEL_WORDS.iter().any(|word| label.ends_with(word))
    })
}

#[cfg(test)]
mod tests {
    use crate::{AnswerFormat, Question};

    const PIECES: &str = "The final answer is |So the answer is |the answer is |Answer: |### |\\boxed{7}|\\boxed{B}|\
        <answer>8</answer>|\"Result\": \"|\"|\n|\n\n|. | or |, |7|18|B|(A)|none|Wait, |That's wrong. |If so, |\
        \nQuestion: Why?\n|\n问题：|答案是|。|Die Antwort ist | oder | mil|1.200|×|y";
    const WORKING: [&str; 4] = [
        "We add the two parts, and carry on. ",
        "Then $x^2 = 4$.\n",
        "我们把两部分相加。",
        "Sie rechnet weiter.\n\n",
    ];

    #[test]
    fn a_long_reply_reads_the_same_from_its_end_as_whole() {
        let pieces: Vec<_> = PIECES.split('|').collect();
        let options = ["7", "8", "nine"].map(String::from).into();
        let formats = [
            AnswerFormat::Number,
            AnswerFormat::Choice { options },
            AnswerFormat::Text,
            AnswerFormat::Math,
            AnswerFormat::Open,
        ];
        let (mut state, mut read_from_end) = (1u64, 0);
        let mut draw = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        for round in 0..1500 {
            let mut reply = String::new();
            for working in [1, 40, 1 + draw(20), 1 + draw(8)] {
                reply += &WORKING[draw(8).saturating_sub(4)].repeat(working);
                (0..draw(7)).for_each(|_| reply += pieces[draw(pieces.len())]);
            }
            let question = Question::new("?", formats[round % formats.len()].clone());
            if let Some(from_end) = question.stated_at_end(&reply) {
                let whole = question.normalized(&reply);
                assert_eq!(from_end.answer(true), whole.question.stated(&whole.text).answer(true), "{reply}");
                read_from_end += 1;
            }
        }
        assert!(read_from_end > 150, "{read_from_end}");
    }
}
