//! Tells the language of a reply, with a port of the detector that IFEval's authors use.

use std::sync::LazyLock;

use langdetect::{DetectorFactory, Seed};

/// The codes of the languages that can be told. Listing them reads every profile.
pub(super) static CODES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut codes: Vec<_> =
        DetectorFactory::builtin_files().iter().map(|name| without_region(name)).collect();
    codes.dedup();
    codes
});

/// Checks that a text is in a language. One that gives no sign of any language passes.
pub(super) fn check(text: &str, code: &str) -> Result<(), String> {
    let mut detector = DetectorFactory::builtin().create().expect("the built-in profiles are loaded");
    // It samples the text at random, and a score must not change between runs.
    detector.seed = Seed::Int(0);
    // It passes over words in capitals.
    detector.append(&if text.contains(char::is_lowercase) { text.into() } else { text.to_lowercase() });
    // Its Korean profile has Chinese characters too.
    let is_chinese = |found: &str| found == "ko" && !text.contains(|c| ('가'..='힣').contains(&c));
    match detector.detect().map(|found| if is_chinese(&found) { "zh".into() } else { without_region(&found) })
    {
        Ok(found)
            if found != code && !(code == "en" && (has_english_words(text, &found) || lists_names(text))) =>
        {
            Err(format!("its language is `{found}`, not `{code}`"))
        }
        _ => Ok(()),
    }
}

fn without_region(code: &str) -> String {
    code.split('-').next().unwrap_or(code).into()
}

/// English is asked for beside a rule of case, and often of one sentence, which is too few letters to go by.
fn has_english_words(text: &str, found: &str) -> bool {
    const COMMON: [&str; 15] = [
        "the", "and", "are", "you", "what", "with", "this", "that", "they", "it", "how", "why", "does",
        "who", "yes",
    ];
    const ONLY_DUTCH: [&str; 8] = ["de", "het", "een", "dit", "dat", "die", "niet", "nie"];
    let words: Vec<_> = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let count = |list: &[&str]| {
        words.iter().filter(|word| list.iter().any(|it| it.eq_ignore_ascii_case(word))).count()
    };
    // Dutch and Afrikaans have "is" too.
    let is_dutch = ["nl", "af"].contains(&found) && count(&ONLY_DUTCH) > 0;
    let common = count(&COMMON) + if is_dutch { 0 } else { count(&["is"]) };
    common * 4 >= words.len()
}

/// Says whether a text is only a list of short names in English letters, which are of no language.
fn lists_names(text: &str) -> bool {
    let has_letters = |part: &&str| part.contains(char::is_alphabetic);
    let is_name = |item: &&str| {
        item.split_whitespace().filter(has_letters).count() <= 3
            && !item.trim_end().ends_with(['.', '?', '!'])
            && item.chars().all(|c| c.is_ascii() || !c.is_alphabetic())
    };
    let items: Vec<_> = text.split(['\n', ',', ';']).filter(has_letters).collect();
    items.len() >= 3 && items.iter().all(is_name)
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn a_short_dutch_sentence_is_not_english() {
        assert!(check("DIT IS EEN VOORBEELD.", "en").is_err() && check("het is erg koud", "en").is_err());
        assert_eq!(check("WATER IS WET.", "en"), Ok(()));
    }

    #[test]
    fn a_list_of_names_is_in_no_other_language() {
        for names in ["1. NOVA QUANTA\n2. LOGICA\n3. DATA PRIMA", "VERTEX, LUMINA LABS, ZENTRO"] {
            assert_eq!(check(names, "en"), Ok(()), "{names}");
        }
        for other in ["HOLA AMIGOS, MUCHAS GRACIAS, HASTA LUEGO.", "- МОРЕ\n- ЧАЙКИ\n- ЗАКАТ"] {
            assert!(check(other, "en").is_err(), "{other}");
        }
    }
}
