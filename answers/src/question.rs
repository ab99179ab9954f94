use serde::{Deserialize, Serialize};

/// All that a reasoning method may know about an item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// The whole question, its options included.
    pub text: String,
    pub format: AnswerFormat,
}

/// The shape that an answer takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerFormat {
    Number,
    /// The text of options A, B, C and so on, without their labels. The answer is a letter.
    Choice {
        options: Vec<String>,
    },
    /// One word of a closed set, such as yes and no. An empty set allows any word.
    Word {
        allowed: Vec<String>,
    },
    /// Words or brackets in order.
    Sequence,
    /// A short text.
    Text,
    /// A mathematical object, usually in LaTeX.
    Math,
    /// An arithmetic expression that makes 24 of these numbers.
    Game24 {
        numbers: Vec<u32>,
    },
    /// A square grid of numbers.
    Grid {
        size: usize,
    },
    /// Free text that only a model can grade.
    Open,
}

impl AnswerFormat {
    /// One sentence for a prompt that says what the answer should look like.
    pub fn note(&self) -> String {
        match self {
            Self::Number => "Give the answer as a single number, with no units.".into(),
            Self::Choice { .. } => "Give the answer as the letter of one option.".into(),
            Self::Word { allowed } if allowed.is_empty() => "Give the answer as a single word.".into(),
            Self::Word { allowed } => {
                format!("Give the answer as one of these words: {}.", allowed.join(", "))
            }
            Self::Sequence => "Give the answer as a sequence of items separated by spaces.".into(),
            Self::Text => "Give the answer as briefly as you can.".into(),
            Self::Math => "Give the answer in LaTeX, in its simplest form.".into(),
            Self::Game24 { .. } => "Give the answer as one expression that uses each number once.".into(),
            Self::Grid { .. } => "Give the answer as the whole grid, a bracketed list of rows.".into(),
            Self::Open => "Give the answer in a sentence or two.".into(),
        }
    }

    /// Whether two extracted answers count as one in a vote.
    pub fn same(&self, left: &str, right: &str) -> bool {
        left == right
    }
}
