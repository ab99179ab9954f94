use crate::Question;

/// A model's final answer, and the rule that found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extracted {
    pub answer: String,
    pub rule: &'static str,
}

impl Question {
    /// The final answer of a whole reply, as a careful reader would take it.
    pub fn extract(&self, reply: &str) -> Option<Extracted> {
        self.stated_answer(reply)
    }

    /// Only an answer that the reply declares as its answer: never a guess from its last number.
    /// Methods use it to decide whether they are done, and it is all that counts in a reply that was cut off.
    pub fn stated_answer(&self, reply: &str) -> Option<Extracted> {
        after(reply, "The final answer is", "phrase").or_else(|| self.marked_answer(reply))
    }

    /// Only an answer behind `###`, which a step of a tree search or of ARCA writes when it is the last.
    pub fn marked_answer(&self, step: &str) -> Option<Extracted> {
        after(step, "###", "marker")
    }
}

fn after(reply: &str, marker: &str, rule: &'static str) -> Option<Extracted> {
    let (_, rest) = reply.rsplit_once(marker)?;
    let answer = rest.lines().next()?.trim_matches([' ', ':', '.']);
    (!answer.is_empty()).then(|| Extracted { answer: answer.into(), rule })
}
