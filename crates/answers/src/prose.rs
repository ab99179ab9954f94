//! Words, sentences and lines.

/// What heads another question in English.
pub const QUESTION_LABELS: &[&str] = &["question:", "q:", "problem:", "human:", "<question>"];

/// At most `limit` bytes from the start of the text.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most `limit` bytes from the end of the text.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

pub fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default().trim()
}

pub fn has_content(text: &str) -> bool {
    text.chars().any(char::is_alphanumeric)
}

pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    let is_same = start.eq_ignore_ascii_case(prefix)
        || (!start.is_ascii()
            && !prefix.is_ascii()
            && start.chars().flat_map(char::to_lowercase).eq(prefix.chars().flat_map(char::to_lowercase)));
    is_same.then_some(rest)
}

/// What follows the first of `phrases` that opens the text as whole words, in any case.
pub fn after_any<'a>(text: &'a str, phrases: &[&str]) -> Option<&'a str> {
    // Nearly every phrase differs from the text in its first letter.
    let initial = text.bytes().next().filter(u8::is_ascii);
    let may_open = |phrase: &&&str| match (initial, phrase.bytes().next()) {
        (Some(ours), Some(theirs)) if theirs.is_ascii() => ours.eq_ignore_ascii_case(&theirs),
        _ => true,
    };
    phrases.iter().filter(may_open).find_map(|phrase| {
        let rest = strip_prefix_ignoring_case(text, phrase)?;
        let splits_word = phrase.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric);
        (!splits_word).then_some(rest)
    })
}

pub fn opens_with(text: &str, phrases: &[&str]) -> bool {
    after_any(text, phrases).is_some()
}

/// Passes over any run of `phrases` and white space.
pub fn skip<'a>(text: &'a str, phrases: &[&str]) -> &'a str {
    let mut text = text.trim_start();
    while let Some(rest) = after_any(text, phrases) {
        text = rest.trim_start();
    }
    text
}

pub fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The letters that open the text, and the rest.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()))
}

/// The letters that close the text, and what comes before them.
pub fn split_last_word(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(char::is_alphabetic).len())
}

pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Every place where a word or a number begins.
pub fn word_starts(text: &str) -> impl Iterator<Item = usize> {
    let starts =
        |&(at, c): &(usize, char)| c.is_alphanumeric() && !text[..at].ends_with(char::is_alphanumeric);
    text.char_indices().filter(starts).map(|(at, _)| at)
}

/// The text up to the first of `phrases` that follows a space.
pub fn before_any<'a>(text: &'a str, phrases: &[&str]) -> &'a str {
    let found = text.match_indices(' ').find(|(at, _)| opens_with(&text[at + 1..], phrases));
    found.map_or(text, |(at, _)| &text[..at])
}

/// The sentences of one line, with their closing marks.
pub fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line.trim();
    std::iter::from_fn(move || {
        let mut marks = rest.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'.' | b'!' | b'?'));
        let end = marks.find(|&(at, _)| ends_sentence(rest, at)).map_or(rest.len(), |(at, _)| at + 1);
        let (sentence, later) = rest.split_at(end);
        rest = later.trim_start();
        (!sentence.is_empty()).then_some(sentence)
    })
}

pub fn first_sentence(text: &str) -> &str {
    sentences(first_line(text)).next().unwrap_or_default()
}

fn ends_sentence(line: &str, mark: usize) -> bool {
    const SHORTENED: &[&str] = &["mr", "mrs", "ms", "dr", "st", "mt", "jr", "rs", "vs", "approx", "prof"];
    let Some(next) = line[mark + 1..].strip_prefix(' ') else { return false };
    let (before, word) = split_last_word(&line[..mark]);
    let is_initial = word.len() == 1
        && word.starts_with(char::is_uppercase)
        && !before.ends_with(|c: char| c.is_ascii_digit())
        && !opens_with(next, &["the", "this", "it", "that", "i", "we", "so", "wait", "however", "there"]);
    !is_initial && !is_any(word, SHORTENED) && !next.trim_start().starts_with(char::is_lowercase)
}

/// Lists the line breaks before a heading such as `Question:`, each with the text behind that heading.
pub fn posed_questions(text: &str) -> impl Iterator<Item = (usize, &str)> {
    memchr::memchr_iter(b'\n', text.as_bytes()).filter_map(|at| {
        Some((at, after_any(text[at + 1..].trim_start_matches(['*', '#', ' ']), QUESTION_LABELS)?))
    })
}

/// What follows the number of an item such as `2. Add them` or `2) Add them`.
pub fn after_item_number(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let text = rest.strip_prefix(['.', ')', ':'])?.strip_prefix(' ')?;
    (rest.len() < line.len() && has_content(text)).then(|| text.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_stop_in_a_number_or_a_name_ends_no_sentence() {
        let found: Vec<_> = sentences("Dr. J. Smith paid Rs. 3.50. Was it B. It was!").collect();
        assert_eq!(found, ["Dr. J. Smith paid Rs. 3.50.", "Was it B.", "It was!"]);
    }
}
