//! Asking a model whether an open answer agrees with the gold.

use evalmill_answers::Question;

pub fn grading_prompt(question: &Question, target: &str, reply: &str) -> String {
    format!(
        "Decide whether the response agrees with the reference.\n\nQuestion:\n{}\n\nReference:\n{target}\n\n\
         Response:\n{reply}\n\nEnd with `GRADE: correct` or `GRADE: incorrect`.",
        question.text
    )
}

pub fn read_grade(reply: &str) -> Option<bool> {
    let (_, grade) = reply.rsplit_once("GRADE:")?;
    Some(grade.trim().starts_with("correct"))
}
