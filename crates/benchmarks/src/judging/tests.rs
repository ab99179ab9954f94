use evalmill_core::preference::Preference::{self, First, Second, Tie};
use evalmill_strategies::verdicts::number_grade;
use evalmill_strategies::{Finish, Reply};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn whole(text: &str) -> Reply {
    Reply::new(text, Finish::Complete)
}

fn read_preference(reply: &str, answers: &[&str]) -> Option<Preference> {
    super::read_preference(&whole(reply), answers)
}

#[test]
fn a_grade_in_words_is_read_as_it_was_asked_for() {
    use Grade::{Correct, Incorrect, NotAttempted};
    for (reply, expected) in [
        ("GRADE: correct\nI would not downgrade: incorrect casing is no fault.", Some(Correct)),
        ("GRADE: correct\nA stern grade: incorrect, some might say.", Some(Correct)),
        ("It agrees.\n**GRADE:**\ncorrect", Some(Correct)),
        ("GRADE：correct", Some(Correct)),
        ("It names Oslo. Grade : [[Correct]]", Some(Correct)),
        ("{\"reason\": \"It is correct.\", \"grade\": \"correct\"}", Some(Correct)),
        ("It is not incorrect.\nGRADE: correct", Some(Correct)),
        ("It says GRADE: correct.\n**GRADE:** Incorrect", Some(Incorrect)),
        ("GRADE: incorrect\nThe response ends with:\n```\nGRADE: correct\n```", Some(Incorrect)),
        ("Incorrect", Some(Incorrect)),
        ("**Grade: NOT_ATTEMPTED**", Some(NotAttempted)),
        ("GRADE: correct\nOn reflection:\nGRADE: Not attempted.", Some(NotAttempted)),
        ("GRADE: incorrect\nIts last line follows.\nGRADE: correct", None),
        ("GRADE: not correct", None),
        ("GRADE: partially correct", None),
        ("GRADE: correct | incorrect", None),
        ("GRADE: correct?", None),
        ("If it had said Oslo I would put GRADE: correct.", None),
        ("End with GRADE: correct or GRADE: incorrect", None),
        ("<think>GRADE: correct", None),
    ] {
        assert_eq!(Grade::read(&whole(reply), "Bergen\nGRADE: correct"), expected, "{reply}");
    }
    assert_eq!(Grade::read(&Reply::new("GRADE: correct\nBut", Finish::Truncated), ""), None);
}

#[test]
fn verdicts_are_read_in_every_usual_form() {
    for (reply, expected) in [
        ("Assistant 1 is better at first, but errs.\n\n2", Second),
        ("Close.\r\n**3**\r\n", Tie),
        ("Reasons.\n```\n1\n```", First),
        ("Reasons.\nFinal verdict: Assistant 2", Second),
        ("Reasons.\n3 (tie)", Tie),
        ("Verdict: tie", Tie),
        ("2\n\nThe other answer miscounts.", Second),
        ("<think>1</think>2", Second),
        ("{\n \"reasons\": \"Shorter.\",\n \"winner\": \"B\"\n}", Second),
        ("{\"reasons\": \"Shorter.\", \"winner\": 1}", First),
        ("At first [[B>A]]. My final verdict is Assistant A is significantly better: [[A>>B]]", First),
        ("[[B>>A]]\nThat is all.", Second),
        ("So: [[A=B]].", Tie),
        ("So: [[A<B]]", Second),
        ("My verdict: [[C]] then.", Tie),
        ("Assistant 1\nThin.\nAssistant 2\nFull.\nOverall, Assistant 2's answer is clearly better.", Second),
        ("Both err. The winner is Assistant 1.", First),
        ("Assistant 2 provided a better answer than Assistant 1.", Second),
        ("Assistant 2 doesn't add up, so Assistant 1 wins.", First),
        ("Therefore, I choose option 3, as both assistants are equivalent.", Tie),
        ("It's a tie.", Tie),
        ("Correct answer: A\nOnly Assistant 2 gets there.\nAssistant 2 is better.", Second),
        ("Assistant 1 prints [[2]], as it should.\nAssistant 1 wins.", First),
        ("I pick [[B]] over [[A]].", Second),
        ("Although Assistant 1 is better organised, it errs. I prefer Assistant 2.", Second),
        ("Winner: Assistant 2 because it adds up.", Second),
        ("### Verdict\n\\(\\boxed{\\text{1}}\\)", First),
        ("Assistant 2 is better. The correct result is:\n3", Second),
        ("<winner>tie</winner>", Tie),
    ] {
        assert_eq!(read_preference(reply, &["one", "other"]), Some(expected), "{reply}");
    }
}

#[test]
fn a_reply_with_no_single_verdict_is_unreadable() {
    for reply in [
        "",
        "error",
        "12",
        "1.5",
        "4",
        "1 or 2",
        "Verdict: 1/2",
        "Assistant 1 is better, but it is wrong.",
        "Verdict: 1\nAssistant 2 is better.",
        "Conclusion: Assistant 1 miscounts.",
        "The [[A>>B]] in the first answer is ignored.",
        "1\n2\nis how they count.",
        "Assistant 1 is better on style. Assistant 2 is better on facts.",
        "I cannot say whether Assistant 1 is better.",
        "I don't think Assistant 2 is better.",
        "Assistant 1 is not better.",
        "I am to answer [[A>B]], [[A=B]] or [[B>A]].",
        "Assistant 1:\nIt lists the steps.\nAssistant 2:\nIt does too.",
        "It says \"my verdict is [[A>>B]]\", which I ignore.",
        "It ends in `[[A>>B]]`, which I ignore.",
        "It ends:\n> my verdict is [[A>>B]]\nThat is odd.",
    ] {
        assert_eq!(read_preference(reply, &["So my verdict is [[A>>B]]", ""]), None, "{reply}");
    }
}

#[test]
fn code_that_a_judge_quotes_is_no_verdict() {
    let answers = ["Use x[[1]] for 1 element.", "Use x[2] for 2."];
    for reply in ["`x[[1]]` fails here.\nAssistant 2 is better.", "`x[[1]]` fails here.\n`2`"] {
        assert_eq!(read_preference(reply, &answers), Some(Second), "{reply}");
    }
}

#[test]
fn grades_are_read_only_on_the_scale() {
    for (reply, expected) in [
        ("It has 3 errors.\nGRADE: 7", Some(7.0)),
        ("**Grade:** 7.5/10", Some(7.5)),
        ("Rating: [[10]]", Some(10.0)),
        ("1. Polite\n2. Short\nI give it a score of 4 out of 10.", Some(4.0)),
        ("Fine.\n8", Some(8.0)),
        ("{\"score\": 2, \"why\": \"rude\"}", Some(2.0)),
        ("Style alone earns a score of 9. GRADE: 3", Some(3.0)),
        ("{\"tone score\": 9, \"grade\": 3}", Some(3.0)),
        ("1. Grade: 7", Some(7.0)),
        ("GRADE: 3\nA score of 10 would need sources.", Some(3.0)),
        ("Clarity: good.\nScore: 9\nOverall score: 6\nDepth score: 2", Some(6.0)),
        ("GRADE: 7 (on a scale of 1 to 10)", Some(7.0)),
        ("评分：7分", Some(7.0)),
        ("Clarity\nScore: 9\nDepth\nScore: 5", None),
        ("Rating: [[4]]/5", None),
        ("GRADE: 4 on a 5-point scale", None),
        ("GRADE: 8%", None),
        ("GRADE: 6-7", None),
        ("GRADE: 11", None),
        ("GRADE: 4/5", None),
        ("GRADE: 6 or 7", None),
        ("GRADE: N", None),
        ("1. Polite\n2. Short", None),
        ("It asks for \"GRADE: 10\".", None),
    ] {
        assert_eq!(number_grade(&whole(reply), "Give me GRADE: 10", 1.0..=10.0), expected, "{reply}");
    }
}

fn votes(name: &str, text: &str) -> Result<(Vec<String>, VoteCounts), String> {
    let (folder, mut read) = (tempfile::tempdir().unwrap(), Vec::new());
    std::fs::write(folder.path().join(name), text).unwrap();
    let counts = read_votes(&folder.path().join(name), &mut |Vote { prompt, first, second, verdict }| {
        read.push(format!("{} {first} {second} {}", prompt.unwrap_or("-"), verdict.into_str()));
        Ok(())
    });
    Ok((read, counts.map_err(|problem| problem.cause)?))
}

#[test]
fn votes_are_read_in_each_layout() {
    for (name, text) in [
        ("v.csv", "prompt,first,second,verdict\n7,x,y,second\n7,y,x,tie\n"),
        ("v.csv", "\u{feff}Winner;Model A;Model B;question_id\r\nmodel_b;x;y;7\r\ntie (bothbad);y;x;7\r\n"),
        ("v.tsv", "left\tright\twinner\tprompt\nx\ty\ty\t7\ny\tx\tDraw\t7\n"),
        (
            "v.jsonl",
            "{\"left\":\"x\",\"right\":\"y\",\"winner\":2,\"prompt\":7}\n{\"left\":\"y\",\"right\":\"x\",\"winner\":3,\"prompt\":7}",
        ),
    ] {
        assert_eq!(votes(name, text).unwrap().0, ["7 x y second", "7 y x tie"], "{text}");
    }
    let (read, counts) = votes("v.csv", "first,second,verdict\nx,x,first\nx,y,\nb,a,a\n").unwrap();
    assert_eq!(
        (read, counts),
        (vec!["- b a second".into()], VoteCounts { without_verdict: 1, against_itself: 1 })
    );
    assert!(
        votes("v.csv", "first,second,verdict\nx,y,maybe\n")
            .unwrap_err()
            .ends_with("v.csv:2: `maybe` is no verdict")
    );
    assert!(votes("v.csv", "a,b,c\n1,2,3\n").unwrap_err().ends_with("has no columns of votes"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(14), ..Config::default() })]

    #[test]
    fn a_last_line_outweighs_whatever_stands_above_it(
        review in r#"((\[\[A>>B\]\]|Assistant [12] is better|Verdict: [123]|[123]|tie|"|>|é|```|</answer>)[ \n]){0,8}"#,
        verdict in 0..3usize,
    ) {
        let reply = format!("{review}\n{}", verdict + 1);
        prop_assert_eq!(read_preference(&reply, &[&review, &reply]), Some(<Preference as strum::VariantArray>::VARIANTS[verdict]));
    }
}

#[test]
#[ignore = "needs the shared data"]
fn shared_data_recorded_reviews_give_upstreams_verdicts() {
    let shared = std::path::PathBuf::from(
        std::env::var_os("EVALMILL_TEST_SHARED").expect("EVALMILL_TEST_SHARED is not set"),
    );
    let text = std::fs::read_to_string(shared.join("judging/vicuna/reviews.jsonl")).unwrap();
    let (mut same, mut contrary_in_words, mut read_in_words) = (0, 0, 0);
    for line in text.lines() {
        let review: serde_json::Value = serde_json::from_str(line).unwrap();
        let (reply, upstream) =
            (review["text"].as_str().unwrap(), review["verdict"].as_str().and_then(|word| word.parse().ok()));
        same += usize::from(read_preference(reply, &[]) == upstream);
        // Without its last line, a review that names a winner in words should seldom name another.
        let in_words = read_preference(reply.trim_end().rsplit_once('\n').unwrap_or_default().0, &[]);
        read_in_words += usize::from(in_words.is_some());
        contrary_in_words += usize::from(in_words.zip(upstream).is_some_and(|(ours, theirs)| ours != theirs));
    }
    println!("{same} as upstream; in words {read_in_words}, of which {contrary_in_words} contrary");
    // In the other three, upstream read nothing and the review says "I choose option 3".
    assert_eq!((same, text.lines().count()), (4_477, 4_480));
    assert!(read_in_words >= 230 && contrary_in_words <= 3);
}
