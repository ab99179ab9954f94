//! The answer format and the scorer of a built-in benchmark's item.

use evalmill_answers::AnswerFormat;

use super::Scorer;

/// The format and scorer of one item. `None` if the benchmark is not built in, or the input lacks what the
/// benchmark's items have: options, numbers or a grid.
pub fn describe(
    benchmark: &str,
    task: Option<&str>,
    input: &str,
    _target: &str,
) -> Option<(AnswerFormat, Scorer)> {
    Some(match benchmark {
        "gsm8k" | "aime" => (AnswerFormat::Number, Scorer::Number),
        "math" => (AnswerFormat::Math, Scorer::Math),
        "aqua" | "t4d" => (AnswerFormat::Choice { options: options_in(input)? }, Scorer::Choice),
        "bbh" => bbh(task?, input)?,
        "bbeh" if task.is_some_and(|task| task.ends_with("multistep_arithmetic")) => {
            (AnswerFormat::Number, Scorer::Bbeh)
        }
        "bbeh" => (AnswerFormat::Text, Scorer::Bbeh),
        "game24" => {
            let numbers = input.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
            let mut numbers: Vec<u32> = numbers.collect();
            numbers.drain(..numbers.len().checked_sub(4)?);
            (AnswerFormat::Game24 { numbers }, Scorer::Game24)
        }
        "sudoku" => (AnswerFormat::Grid { size: input.matches('[').count().checked_sub(1)? }, Scorer::Sudoku),
        _ => return None,
    })
}

fn bbh(task: &str, input: &str) -> Option<(AnswerFormat, Scorer)> {
    let words =
        |words: [&str; 2]| (AnswerFormat::Word { allowed: words.map(Into::into).into() }, Scorer::Word);
    Some(match task {
        "boolean_expressions" => words(["True", "False"]),
        "causal_judgement" | "navigate" | "web_of_lies" => words(["Yes", "No"]),
        "sports_understanding" => words(["yes", "no"]),
        "formal_fallacies" => words(["valid", "invalid"]),
        "multistep_arithmetic_two" | "object_counting" => (AnswerFormat::Number, Scorer::Number),
        "dyck_languages" | "word_sorting" => (AnswerFormat::Sequence, Scorer::Sequence),
        _ => (AnswerFormat::Choice { options: options_in(input)? }, Scorer::Choice),
    })
}

/// The last run of lines labelled A, B, C and so on.
fn options_in(input: &str) -> Option<Vec<String>> {
    let mut options: Vec<String> = Vec::new();
    for line in input.lines() {
        let line = line.trim().trim_start_matches('(');
        let labelled =
            |index: usize| line.strip_prefix((b'A' + index as u8) as char)?.strip_prefix([')', '.']);
        if let Some(text) = labelled(0) {
            options = vec![text.trim().into()];
        } else if let Some(text) = labelled(options.len().min(26)) {
            options.push(text.trim().into());
        }
    }
    (!options.is_empty()).then_some(options)
}
