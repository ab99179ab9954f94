//! Gold numbers as spreadsheets save them. `1,234` is a thousand in one country and about one in the next, so
//! it is read only where nothing in its file leaves that in doubt.

use evalmill_shared::problem::Problem;

use crate::entry::DecimalMark;
use crate::score::Scorer;
use crate::table::{Record, Spot};
use crate::wording::quote;

pub(super) struct Numbers {
    stated: Option<DecimalMark>,
    /// The first gold that means one number under each mark.
    doubtful: Option<(Spot, String)>,
    semicolons: bool,
    /// Whether some gold can only be read with this mark.
    saw_point: bool,
    saw_comma: bool,
    contradiction: Option<(Spot, String)>,
}

impl Numbers {
    pub fn new(stated: Option<DecimalMark>) -> Self {
        Self {
            stated,
            doubtful: None,
            semicolons: false,
            saw_point: false,
            saw_comma: false,
            contradiction: None,
        }
    }

    /// A plain number comes back with a decimal point and no grouping. Anything else is left to the scorer.
    pub fn read(&mut self, gold: String, scorer: Scorer, record: &Record) -> String {
        self.semicolons = record.semicolons;
        let (point, comma) = (plain(&gold, '.', ','), plain(&gold, ',', '.'));
        let note = |slot: &mut Option<_>| {
            slot.get_or_insert_with(|| (record.spot, gold.clone()));
        };
        match (self.stated, point, comma) {
            (Some(DecimalMark::Point), Some(number), _) | (Some(DecimalMark::Comma), _, Some(number)) => {
                number
            }
            (_, None, None) => return gold,
            // In mathematics, `3,5` is as likely a list of two.
            (None | Some(DecimalMark::Point), ..) if scorer == Scorer::Math => return gold,
            (Some(_), ..) => {
                note(&mut self.contradiction);
                return gold;
            }
            (None, Some(point), Some(comma)) => {
                if point != comma {
                    note(&mut self.doubtful);
                }
                point
            }
            (None, Some(point), None) => {
                self.saw_point = true;
                point
            }
            (None, None, Some(comma)) => {
                self.saw_comma = true;
                comma
            }
        }
    }

    pub fn finish(self) -> Result<(), (Spot, Problem)> {
        if let Some((spot, gold)) = self.contradiction {
            let cause = format!(
                "the gold answer {} is not written with the `decimal_mark` that is set",
                quote(&gold)
            );
            return Err((spot, Problem::new(cause, "correct the row, or `decimal_mark`")));
        }
        match self.doubtful {
            Some((spot, gold)) if self.saw_comma || (self.semicolons && !self.saw_point) => {
                let cause = format!("the gold answer {} could have thousands or decimals", quote(&gold));
                Err((spot, Problem::new(cause, "set `decimal_mark` to \".\" or \",\"")))
            }
            _ => Ok(()),
        }
    }
}

/// `-1234.5` from `-1,234.5`, if `text` is a number with this decimal mark and, perhaps, groups of three.
fn plain(text: &str, decimal_mark: char, group_mark: char) -> Option<String> {
    let (sign, unsigned) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(unsigned) => ("-", unsigned),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, decimals) = unsigned.split_once(decimal_mark).map_or((unsigned, None), |(a, b)| (a, Some(b)));
    let groups: Vec<_> = whole.split([group_mark, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
    let grouped = groups[0].len() <= 3
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let valid = groups.iter().all(|group| digits(group))
        && (groups.len() == 1 || grouped)
        && decimals.is_none_or(digits);
    valid.then(|| {
        format!(
            "{sign}{}{}",
            groups.concat(),
            decimals.map_or(String::new(), |decimals| format!(".{decimals}"))
        )
    })
}
