//! Puts the phrases of `languages.toml` into the English that the extractor reads.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::sync::LazyLock;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::{Anchored, Match, MatchKind};

use super::separators::round_thousands;
use super::unicode::{is_latin, is_unspaced, standard_form};
use crate::language::{VOCABULARIES, Vocabulary};
use crate::prose::{has_content, head, split_word, strip_prefix_ignoring_case, tail};
use crate::{AnswerFormat, Language, Question};

/// How far around a phrase its sentence is looked at, in bytes.
const CONTEXT: usize = 200;
const EMPHASIS: [char; 5] = ['*', '_', ' ', '\u{a0}', '\u{202f}'];
/// A letter, to Unicode.
const BENGALI_COLON: char = 'ঃ';
const STOPS: [char; 8] = ['\n', '.', '。', '।', '!', '?', ',', ';'];

#[derive(Clone, Copy, PartialEq)]
enum PhraseUse {
    FinalAnswer,
    Answer,
    Choose,
    Question,
    Closer,
    /// Stands for this English phrase.
    Word(&'static str),
}

#[derive(Clone, Copy)]
struct Meaning {
    language: &'static str,
    vocabulary: &'static Vocabulary,
    role: PhraseUse,
}

/// Every language's phrases.
struct Glossary {
    trie: NFA,
    /// Whether a phrase begins with two bytes, in any case of ASCII.
    openings: Vec<[bool; 256]>,
    /// The meanings of each of the trie's patterns.
    meanings: Vec<Vec<Meaning>>,
}

static GLOSSARY: LazyLock<Glossary> = LazyLock::new(glossary);

fn glossary() -> Glossary {
    let mut phrases: BTreeMap<String, Vec<Meaning>> = BTreeMap::new();
    for (language, vocabulary) in VOCABULARIES.iter() {
        let roles = [
            (PhraseUse::FinalAnswer, &vocabulary.final_answer),
            (PhraseUse::Answer, &vocabulary.answer),
            (PhraseUse::Choose, &vocabulary.choose),
            (PhraseUse::Question, &vocabulary.question),
            (PhraseUse::Closer, &vocabulary.closers),
        ];
        let words = vocabulary.words.iter().map(|(english, phrases)| (PhraseUse::Word(english), phrases));
        for (role, list) in roles.into_iter().chain(words) {
            for spelling in list.iter().flat_map(|phrase| spellings(&standard_form(phrase))) {
                phrases.entry(spelling).or_default().push(Meaning { language, vocabulary, role });
            }
        }
    }
    let trie = NFA::builder()
        .prefilter(false)
        .match_kind(MatchKind::LeftmostLongest)
        .ascii_case_insensitive(true)
        .build(phrases.keys())
        .expect("the phrases are few and short");
    let mut openings = vec![[false; 256]; 256];
    for phrase in phrases.keys().map(String::as_bytes) {
        let may_follow = |next: &u8| {
            phrase.get(1).map_or(!next.is_ascii_alphanumeric(), |second| second.eq_ignore_ascii_case(next))
        };
        for next in (0..=u8::MAX).filter(may_follow) {
            openings[usize::from(phrase[0])][usize::from(next)] = true;
            openings[usize::from(phrase[0].to_ascii_uppercase())][usize::from(next)] = true;
        }
    }
    Glossary { trie, openings, meanings: phrases.into_values().collect() }
}

impl Glossary {
    /// Rules out nearly every place at once. Phrases as short as `y` and `e` lie inside most words.
    fn may_begin_at(&self, text: &[u8], at: usize) -> bool {
        let (before, next) = (text.get(at.wrapping_sub(1)), text.get(at + 1).unwrap_or(&b' '));
        // With `&&`, the processor would guess wrongly at every word.
        self.openings[usize::from(text[at])][usize::from(*next)]
            & !(text[at].is_ascii() & before.is_some_and(u8::is_ascii_alphanumeric))
    }

    /// Finds the longest phrase that begins at a place.
    fn longest_at(&self, text: &[u8], start: usize) -> Option<Match> {
        let (mut state, mut longest) = (self.trie.start_state(Anchored::Yes).ok()?, None);
        for (&byte, end) in text[start..].iter().zip(start + 1..) {
            state = self.trie.next_state(Anchored::Yes, state, byte);
            if self.trie.is_dead(state) {
                break;
            }
            if self.trie.is_match(state) {
                // A state also holds the phrases that only end there, behind its own.
                let phrase = self.trie.match_pattern(state, 0);
                if self.trie.pattern_len(phrase) == end - start {
                    longest = Some(Match::new(phrase, start..end));
                }
            }
        }
        longest
    }
}

/// A phrase in lower case, with a capital and in capitals, since the trie ignores the case of ASCII alone.
fn spellings(phrase: &str) -> Vec<String> {
    let (first, rest) = phrase.split_at(phrase.ceil_char_boundary(1));
    let all = [phrase.into(), first.to_uppercase() + rest, phrase.to_uppercase()];
    let mut spellings = Vec::from(all.map(|spelling| spelling.to_ascii_lowercase()));
    spellings.dedup();
    spellings
}

/// One phrase of a text, with the text on either side.
#[derive(Clone, Copy)]
struct Occurrence<'a> {
    before: &'a str,
    phrase: &'a str,
    after: &'a str,
}

/// The places where a text has a phrase as whole words, each with the phrase's meanings.
fn occurrences(text: &str) -> impl Iterator<Item = (Occurrence<'_>, &'static [Meaning])> {
    let (glossary, bytes, mut next): (&'static Glossary, _, _) = (&GLOSSARY, text.as_bytes(), 0);
    let phrases = std::iter::from_fn(move || {
        let found = (next..bytes.len())
            .filter(|&at| glossary.may_begin_at(bytes, at))
            .find_map(|at| glossary.longest_at(bytes, at))?;
        next = found.end();
        Some(found)
    });
    phrases.filter_map(|found| {
        let (before, phrase, after) = (&text[..found.start()], &text[found.range()], &text[found.end()..]);
        let is_whole = !is_one_word(before, phrase) && !is_one_word(phrase, after);
        is_whole.then(|| {
            (Occurrence { before, phrase, after }, &glossary.meanings[found.pattern().as_usize()][..])
        })
    })
}

/// Whether one text ends inside the word that the next goes on with.
fn is_one_word(left: &str, right: &str) -> bool {
    left.chars().next_back().zip(right.chars().next()).is_some_and(|(left, right)| {
        if is_latin(left) || is_latin(right) {
            [left, right].iter().all(|&c| is_latin(c) || c.is_ascii_digit() || c == '\\')
        } else {
            [left, right].iter().all(|&c| c.is_alphabetic() && !is_unspaced(c) && c != BENGALI_COLON)
        }
    })
}

/// Translates the phrases of the languages that one reply is in.
pub struct Translator<'a> {
    format: &'a AnswerFormat,
    /// The benchmark's language, if it states one.
    language: Option<Language>,
    reply: &'a str,
    stated_in: OnceCell<Vec<&'static str>>,
    has_left_a_word: Cell<bool>,
}

impl<'a> Translator<'a> {
    pub fn new(reply: &'a str, question: &'a Question) -> Self {
        let (stated_in, has_left_a_word) = Default::default();
        Self { format: &question.format, language: question.language, reply, stated_in, has_left_a_word }
    }

    /// Tells whether a language is the benchmark's, or one in which the reply states an answer. Words in Latin
    /// letters are translated only from these, since `car` and `mil` are English too.
    fn is_used(&self, code: &str) -> bool {
        let find = || {
            let mut codes = Vec::new();
            for (place, meanings) in occurrences(self.reply) {
                for meaning in meanings {
                    if !codes.contains(&meaning.language) && self.statement(place, meaning).is_some() {
                        codes.push(meaning.language);
                    }
                }
            }
            codes
        };
        self.language.is_some_and(|it| it.code() == code) || self.stated_in.get_or_init(find).contains(&code)
    }

    /// Tells whether it has left a word as it stood only because the reply states no answer in that word's language.
    pub fn has_left_a_word(&self) -> bool {
        self.has_left_a_word.get()
    }

    pub fn translate(&self, text: &str) -> String {
        let (mut english, mut copied) = (String::with_capacity(text.len()), 0);
        // Where the answer of the latest translated statement begins.
        let mut answer_start = None;
        for (place, meanings) in occurrences(text) {
            let start = place.before.len();
            if start < copied {
                continue;
            }
            let is_in_answer = answer_start.is_some_and(|from| {
                start > from && start - from < CONTEXT && !text[from..start].trim().contains('\n')
            });
            let statement = meanings.iter().find_map(|meaning| self.statement(place, meaning));
            let is_statement = statement.is_some();
            let word = |in_any_language: bool| {
                meanings.iter().find_map(|meaning| {
                    let is_used =
                        in_any_language || !place.phrase.contains(is_latin) || self.is_used(meaning.language);
                    self.word(place, meaning, is_in_answer, is_used)
                })
            };
            if !is_statement && word(true).is_none() {
                continue;
            }
            let Some((words, rest)) = statement.or_else(|| word(false)) else {
                self.has_left_a_word.set(true);
                continue;
            };
            english.push_str(&text[copied..start]);
            push_words(&mut english, &words, place, rest);
            copied = text.len() - rest.len();
            if is_statement {
                answer_start = Some(copied);
            }
        }
        english + &text[copied..]
    }

    /// The English for a phrase that introduces an answer here, and the text behind it.
    fn statement<'t>(&self, place: Occurrence<'t>, meaning: &Meaning) -> Option<(String, &'t str)> {
        let has_options = self.format.has_options();
        let noun = match meaning.role {
            PhraseUse::FinalAnswer => "final answer",
            PhraseUse::Answer => "answer",
            PhraseUse::Choose if has_options => {
                let (letter, rest) = own_letter(place.after, meaning.vocabulary);
                return (!letter.is_empty() || names_only_options(rest))
                    .then(|| (format!("the answer is {letter}"), rest));
            }
            _ => return None,
        };
        if is_json_key(place) {
            return Some((noun.into(), place.after));
        }
        let subject_end = after_fillers(place.after, meaning.vocabulary);
        let verb_end = after_one_of(subject_end, &meaning.vocabulary.is);
        let linked = match verb_end {
            // What follows may be the answer's first word.
            Some(rest) if self.format.is_made_of_words() => rest,
            Some(rest) => after_fillers(rest, meaning.vocabulary),
            None => subject_end,
        };
        let next = linked.trim_start_matches(EMPHASIS);
        let marked =
            next.strip_prefix([':', BENGALI_COLON, '】', '=', '—', '–']).or_else(|| next.strip_prefix("- "));
        let lead = tail(place.before, CONTEXT).rsplit(STOPS).next().unwrap_or_default();
        let has_link = verb_end.is_some();
        let (link, rest) = match marked {
            Some(rest) if !has_link && !has_content(lead) => (":", rest),
            Some(rest) => (" is", rest),
            None if has_link => (" is", linked.trim_start_matches('、')),
            None if next.starts_with(['\n', '\r']) && !has_content(lead) => (":", next),
            // Many languages need no verb. "Answer A is wrong" has one further on.
            None if next.starts_with(|c: char| c.is_ascii_digit() || c == '$' || c == '\\')
                && !has_options =>
            {
                (" is", linked)
            }
            None if has_options && names_only_options(next) => (" is", linked),
            None => return None,
        };
        let (letter, rest) = if has_options {
            own_letter(after_article(rest), meaning.vocabulary)
        } else {
            (String::new(), rest)
        };
        let has_unit_first = meaning.vocabulary.number_last && *self.format == AnswerFormat::Number;
        let rest = if has_unit_first { after_unit(rest, meaning.vocabulary) } else { rest };
        if meaning.vocabulary.decimal_comma
            && self.language.is_none()
            && *self.format == AnswerFormat::Number
            && let Some((digits, rest)) =
                round_thousands(rest.trim_start_matches(EMPHASIS).trim_start_matches(['$', '€']))
        {
            return Some((format!("the {noun}{link} {digits}"), rest));
        }
        Some((format!("the {noun}{link} {letter}"), rest))
    }

    /// The English for any other phrase, if it is to be translated here, and the text behind it.
    fn word<'t>(
        &self,
        place: Occurrence<'t>,
        meaning: &Meaning,
        is_in_answer: bool,
        is_used: bool,
    ) -> Option<(String, &'t str)> {
        let Occurrence { before, phrase, after } = place;
        let (english, applies) = match meaning.role {
            PhraseUse::Question => {
                let opens_line = before.trim_end_matches(['*', '#', ' ']).ends_with('\n');
                let rest = after.trim_start_matches(EMPHASIS).strip_prefix(':').filter(|_| opens_line)?;
                return Some(("question:".into(), rest));
            }
            PhraseUse::Closer => ("", is_in_answer && (after.is_empty() || after.starts_with(STOPS))),
            // Any other word may be part of an answer that is made of words.
            PhraseUse::Word(english) if self.format.is_made_of_words() => {
                (english, english == "because" && is_in_answer && before.trim_end().ends_with([',', '、']))
            }
            PhraseUse::Word(english @ ("or" | "and")) => {
                let is_short =
                    phrase.chars().count() == 1 && !phrase.starts_with(|c| ('一'..'가').contains(&c));
                let may_be_variable = *self.format == AnswerFormat::Math && !is_used;
                (english, (is_used && !is_short) || (joins_answers(place) && !may_be_variable))
            }
            PhraseUse::Word(scale @ ("thousand" | "lakh" | "million" | "billion"))
                if meaning.vocabulary.number_last =>
            {
                let number =
                    after.strip_prefix(' ').filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))?;
                let rest = number.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
                let digits = number[..number.len() - rest.len()].trim_end_matches('.');
                return Some((format!("{digits} {scale}"), &number[digits.len()..]));
            }
            // No such phrase is English too.
            PhraseUse::Word(english @ ("is correct" | "is wrong")) => (english, true),
            PhraseUse::Word(english) => (english, is_used),
            PhraseUse::FinalAnswer | PhraseUse::Answer | PhraseUse::Choose => return None,
        };
        applies.then(|| (english.into(), after))
    }
}

fn is_json_key(Occurrence { before, after, .. }: Occurrence) -> bool {
    before.ends_with('"') && after.starts_with("\":")
}

/// Appends English words, set apart from their neighbours and with a capital at the start of a sentence.
fn push_words(text: &mut String, words: &str, place: Occurrence, rest: &str) {
    let words = words.trim_end();
    if words.is_empty() {
        return text.truncate(text.trim_end_matches(' ').len());
    }
    if is_json_key(place) {
        return text.push_str(words);
    }
    if !text.is_empty() && !text.ends_with([' ', '\n', '*', '(', '【']) {
        text.push(' ');
    }
    let opens_sentence = place.phrase.starts_with(char::is_uppercase) || text.ends_with(". ");
    let (first, others) = words.split_at(1);
    text.extend([&if opens_sentence { first.to_uppercase() } else { first.into() }, others]);
    if !rest.starts_with([' ', '\n', '\r', ',', '.', ')']) && !rest.starts_with("** ") {
        text.push(' ');
    }
}

/// What follows the longest of the `phrases` that opens the text.
fn after_one_of<'t>(text: &'t str, phrases: &[String]) -> Option<&'t str> {
    let start = text.trim_start_matches(EMPHASIS);
    let after =
        |phrase: &String| strip_prefix_ignoring_case(start, phrase).filter(|rest| !is_one_word(phrase, rest));
    phrases.iter().filter_map(after).min_by_key(|rest| rest.len())
}

fn after_fillers<'t>(mut text: &'t str, vocabulary: &Vocabulary) -> &'t str {
    while let Some(rest) = after_one_of(text, &vocabulary.fillers) {
        text = rest;
    }
    text
}

/// Passes over the Portuguese article before an option's letter: "a C". In "a" alone, it is the letter.
fn after_article(text: &str) -> &str {
    text.trim_start().strip_prefix("a ").filter(|rest| names_only_options(rest)).unwrap_or(text)
}

/// Passes over a noun that stands before its number, unless it is one of the language's `words`, such as "not".
fn after_unit<'t>(text: &'t str, vocabulary: &Vocabulary) -> &'t str {
    let (unit, rest) = split_word(text.trim_start_matches(EMPHASIS));
    let is_known = vocabulary.words.values().flatten().any(|word| word.eq_ignore_ascii_case(unit));
    let counts =
        rest.starts_with(' ') && rest.trim_start_matches(EMPHASIS).starts_with(|c: char| c.is_ascii_digit());
    if counts && !is_known { rest } else { text }
}

/// The text with a Latin letter for each label of another script behind an English "answer is".
pub fn with_latin_labels(text: &str) -> String {
    const CUE: &str = "answer is";
    let mut parts = text.split(CUE);
    let mut latin = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let mut labels = VOCABULARIES.values().map(|it| own_letter(part.trim_start_matches(':'), it));
        match labels.find(|(letter, _)| !letter.is_empty()) {
            Some((letter, rest)) => latin.extend([CUE, " ", &letter, rest]),
            None => latin.extend([CUE, part]),
        }
    }
    latin
}

/// The Latin letter for a label of the language's own that stands alone at the start of the text, and the rest.
fn own_letter<'t>(text: &'t str, vocabulary: &Vocabulary) -> (String, &'t str) {
    let mut chars = text.trim_start_matches(['*', ' ', '(']).chars();
    let letter = chars.next().and_then(|label| vocabulary.letters.get(&label));
    let rest = chars.as_str().trim_start_matches(['*', 'ـ']);
    match letter.filter(|_| rest.is_empty() || rest.starts_with(['\n', '.', '।', ')'])) {
        Some(letter) => (format!("({letter})"), rest.strip_prefix(')').unwrap_or(rest)),
        None => (String::new(), text),
    }
}

/// Whether the rest of a clause is options' letters, with at most a short word beside each: `B`, `选项B`, `B或C`.
fn names_only_options(text: &str) -> bool {
    let clause = head(text, CONTEXT).split(STOPS).next().unwrap_or_default().trim_start_matches(EMPHASIS);
    let clause = strip_prefix_ignoring_case(clause, "option").unwrap_or(clause);
    let others = clause.chars().filter(|c| c.is_alphabetic() && !c.is_ascii_uppercase()).count();
    let mut words = clause.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let ends_on_letter =
        clause.trim_end_matches(|c: char| !c.is_alphanumeric()).ends_with(|c: char| c.is_ascii_uppercase());
    words.next().is_some_and(|word| word.chars().all(char::is_uppercase))
        && others <= if ends_on_letter { 6 } else { 2 }
}

/// Whether a word stands between two letters or numbers, as in `B y C`.
fn joins_answers(Occurrence { before, phrase, after }: Occurrence) -> bool {
    let is_answer = |c: char| c.is_ascii_digit() || c.is_ascii_uppercase() || "()$".contains(c);
    !phrase.starts_with(char::is_uppercase)
        && before.trim_end_matches([' ', '*', ',']).ends_with(is_answer)
        && after.trim_start_matches([' ', '*']).starts_with(is_answer)
}
