//! The 25 kinds of instruction, under the names and with the arguments that the data set uses.

use std::cell::LazyCell;

use evalmill_core::problem::Problem;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::Relation::{AtLeast, Exactly};
use super::{language, text};
use crate::wording::quote;

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum Relation {
    #[serde(rename = "less than")]
    LessThan,
    #[serde(rename = "at least")]
    AtLeast,
    #[serde(skip)]
    Exactly,
}

impl Relation {
    fn check(self, count: usize, bound: usize, what: &str) -> Result<(), String> {
        let (holds, wanted) = match self {
            Self::LessThan => (count < bound, "less than"),
            Self::AtLeast => (count >= bound, "at least"),
            Self::Exactly => (count == bound, "exactly"),
        };
        require(holds, format!("the number of {what} is {count}, and must be {wanted} {bound}"))
    }
}

fn require(holds: bool, fault: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind")]
pub(super) enum Instruction {
    #[serde(rename = "keywords:existence")]
    Keywords { keywords: Vec<String> },
    #[serde(rename = "keywords:frequency")]
    KeywordCount { keyword: String, relation: Relation, frequency: usize },
    #[serde(rename = "keywords:forbidden_words")]
    ForbiddenWords { forbidden_words: Vec<String> },
    #[serde(rename = "keywords:letter_frequency")]
    LetterCount { letter: String, let_relation: Relation, let_frequency: usize },
    #[serde(rename = "language:response_language")]
    Language { language: String },
    #[serde(rename = "length_constraints:number_sentences")]
    SentenceCount { relation: Relation, num_sentences: usize },
    #[serde(rename = "length_constraints:number_paragraphs")]
    ParagraphCount { num_paragraphs: usize },
    #[serde(rename = "length_constraints:number_words")]
    WordCount { relation: Relation, num_words: usize },
    #[serde(rename = "length_constraints:nth_paragraph_first_word")]
    FirstWord { num_paragraphs: usize, nth_paragraph: usize, first_word: String },
    #[serde(rename = "detectable_content:number_placeholders")]
    Placeholders { num_placeholders: usize },
    #[serde(rename = "detectable_content:postscript")]
    Postscript { postscript_marker: String },
    #[serde(rename = "detectable_format:number_bullet_lists")]
    Bullets { num_bullets: usize },
    #[serde(rename = "detectable_format:constrained_response")]
    SetPhrase,
    #[serde(rename = "detectable_format:number_highlighted_sections")]
    Highlights { num_highlights: usize },
    #[serde(rename = "detectable_format:multiple_sections")]
    Sections { section_spliter: String, num_sections: usize },
    #[serde(rename = "detectable_format:json_format")]
    Json,
    #[serde(rename = "detectable_format:title")]
    Title,
    #[serde(rename = "combination:two_responses")]
    TwoResponses,
    #[serde(rename = "combination:repeat_prompt")]
    RepeatPrompt { prompt_to_repeat: String },
    #[serde(rename = "startend:end_checker")]
    Ending { end_phrase: String },
    #[serde(rename = "startend:quotation")]
    Quoted,
    #[serde(rename = "change_case:capital_word_frequency")]
    CapitalWordCount { capital_relation: Relation, capital_frequency: usize },
    #[serde(rename = "change_case:english_capital")]
    AllCapitals,
    #[serde(rename = "change_case:english_lowercase")]
    AllLowercase,
    #[serde(rename = "punctuation:no_comma")]
    NoComma,
}

impl Instruction {
    /// Refuses an instruction that no reply could be checked against.
    pub fn check_arguments(&self) -> Result<(), Problem> {
        match self {
            Self::Language { language: code } if !language::CODES.contains(code) => Err(Problem::new(
                format!("the language {} cannot be detected", quote(code)),
                format!("use one of {}", language::CODES.join(", ")),
            )),
            _ => Ok(()),
        }
    }

    /// Checks that a reply follows the instruction. The error says how it does not.
    pub fn check(&self, reply: &str) -> Result<(), String> {
        let reply = reply.trim();
        require(!reply.is_empty(), "the reply is empty")?;
        let (lower, plain) =
            (LazyCell::new(|| reply.to_lowercase()), |text: &str| text.trim().to_lowercase());
        let count = |part: &str| lower.matches(&plain(part)).count();
        match self {
            Self::Keywords { keywords } => keywords
                .iter()
                .try_for_each(|word| require(count(word) > 0, format!("it lacks {}", quote(word)))),
            Self::KeywordCount { keyword: part, relation, frequency }
            | Self::LetterCount { letter: part, let_relation: relation, let_frequency: frequency } => {
                relation.check(count(part), *frequency, &format!("uses of {}", quote(part)))
            }
            Self::ForbiddenWords { forbidden_words } => forbidden_words.iter().try_for_each(|word| {
                require(!text::has_word(&lower, &plain(word)), format!("it has {}", quote(word)))
            }),
            Self::Language { language: code } => language::check(reply, code),
            Self::SentenceCount { relation, num_sentences } => {
                relation.check(text::count_sentences(reply), *num_sentences, "sentences")
            }
            Self::ParagraphCount { num_paragraphs } => {
                let parts = text::parts(reply, "***").ok_or("two `***` have nothing between them")?;
                Exactly.check(parts.len(), *num_paragraphs, "paragraphs between `***`")
            }
            Self::WordCount { relation, num_words } => {
                relation.check(text::count_words(reply), *num_words, "words")
            }
            Self::FirstWord { num_paragraphs, nth_paragraph, first_word } => {
                let paragraphs: Vec<_> = lower.split("\n\n").filter(|part| !part.trim().is_empty()).collect();
                Exactly.check(paragraphs.len(), *num_paragraphs, "paragraphs")?;
                let nth = nth_paragraph.checked_sub(1).and_then(|index| paragraphs.get(index));
                let word = nth.and_then(|it| text::first_word(it)).unwrap_or_default();
                let fault = format!(
                    "paragraph {nth_paragraph} starts with {}, not {}",
                    quote(word),
                    quote(first_word)
                );
                require(word == plain(first_word), fault)
            }
            Self::Placeholders { num_placeholders } => {
                AtLeast.check(text::count_placeholders(reply), *num_placeholders, "placeholders")
            }
            // `P. S.` is as good as `P.S.`.
            Self::Postscript { postscript_marker } => require(
                lower.replace(". ", ".").contains(&plain(postscript_marker).replace(". ", ".")),
                format!("it lacks {}", quote(postscript_marker)),
            ),
            Self::Bullets { num_bullets } => Exactly.check(
                reply.lines().filter(|line| text::is_bullet(line)).count(),
                *num_bullets,
                "bullets",
            ),
            Self::SetPhrase => require(
                ["yes", "no", "maybe"].iter().any(|word| reply.contains(&format!("My answer is {word}."))),
                "it lacks `My answer is yes.`, `My answer is no.` and `My answer is maybe.`",
            ),
            Self::Highlights { num_highlights } => {
                AtLeast.check(text::count_highlights(reply), *num_highlights, "highlights")
            }
            Self::Sections { section_spliter, num_sections } => {
                let is_numbered = |rest: &&str| {
                    rest.strip_prefix(char::is_whitespace).unwrap_or(rest).starts_with(char::is_numeric)
                };
                let sections = reply.split(section_spliter.trim()).skip(1).filter(is_numbered).count();
                AtLeast.check(sections, *num_sections, &format!("sections headed {}", quote(section_spliter)))
            }
            Self::Json => {
                let fences = ["```json", "```Json", "```JSON", "```"];
                let opened = fences.iter().find_map(|fence| reply.strip_prefix(fence)).unwrap_or(reply);
                let parsed = serde_json::from_str::<IgnoredAny>(opened.strip_suffix("```").unwrap_or(opened));
                parsed.map(drop).map_err(|error| format!("it is not JSON: {error}"))
            }
            Self::Title => {
                let has_title = |line: &str| {
                    let title = line.split_once("<<").and_then(|(_, rest)| rest.rsplit_once(">>"));
                    title.is_some_and(|(title, _)| !title.trim_matches(['<', '>']).trim().is_empty())
                };
                require(reply.lines().any(has_title), "it has no title between `<<` and `>>`")
            }
            Self::TwoResponses => require(
                matches!(text::parts(reply, "******").as_deref(), Some([one, other]) if one != other),
                "it is not two different responses with `******` between them",
            ),
            Self::RepeatPrompt { prompt_to_repeat } => {
                require(lower.starts_with(&plain(prompt_to_repeat)), "it does not start with the request")
            }
            Self::Ending { end_phrase } => require(
                lower.trim_matches('"').ends_with(&plain(end_phrase)),
                format!("it does not end with {}", quote(end_phrase)),
            ),
            Self::Quoted => require(
                reply.strip_prefix('"').is_some_and(|rest| rest.ends_with('"')),
                "it does not stand between double quotation marks",
            ),
            Self::CapitalWordCount { capital_relation, capital_frequency } => capital_relation.check(
                text::count_capital_words(reply),
                *capital_frequency,
                "words in capitals",
            ),
            Self::AllCapitals => {
                require(text::is_in_capitals(reply), "it is not all in capitals")?;
                language::check(reply, "en")
            }
            Self::AllLowercase => {
                let is_lower = reply.contains(char::is_lowercase) && !reply.contains(char::is_uppercase);
                require(is_lower, "it is not all in lower case")?;
                language::check(reply, "en")
            }
            Self::NoComma => require(!reply.contains(','), "it has a comma"),
        }
    }
}
