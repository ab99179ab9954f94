//! Finds where a tag or a special token may begin.

/// Lists the places that have the first two bytes of a tag or a token. Formulas are full of brackets, and few of those
/// go on as one does.
pub fn openings(reply: &str) -> impl Iterator<Item = usize> {
    let (bytes, triangle, wide_bar) = (reply.as_bytes(), "◁".as_bytes(), "｜".as_bytes());
    memchr::memchr3_iter(b'<', b'[', triangle[0], bytes).filter(move |&at| match bytes.get(at + 1) {
        Some(b'/' | b'|' | b'b' | b'c' | b'e' | b'E' | b'p' | b's' | b'S' | b't' | b'T' | b'u') => true,
        next => next == Some(&triangle[1]) || next == Some(&wide_bar[0]),
    })
}
