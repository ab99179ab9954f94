//! The system calls that a program may not make, as a seccomp filter.
//!
//! Namespaces and resource limits do most of the work. The filter covers what they leave: the kernel does not apply
//! the process limit to root, and some kinds of memory are outside the address-space limit.

/// Each call's number on x86-64 and on AArch64.
const REFUSED: &[(&str, u32, Option<u32>)] = &[
    ("clone", 56, Some(220)),
    ("clone3", 435, Some(435)),
    ("fork", 57, None),
    ("vfork", 58, None),
    ("unshare", 272, Some(97)),
    ("ptrace", 101, Some(117)),
    ("process_vm_writev", 311, Some(271)),
    ("socket", 41, Some(198)),
    ("socketpair", 53, Some(199)),
    ("io_uring_setup", 425, Some(425)),
    ("memfd_create", 319, Some(279)),
    ("shmget", 29, Some(194)),
    ("semget", 64, Some(190)),
    ("msgget", 68, Some(186)),
    ("add_key", 248, Some(217)),
    ("request_key", 249, Some(218)),
    ("keyctl", 250, Some(219)),
];

const LOAD_WORD: u16 = 0x20;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ALLOW: u32 = 0x7fff_0000;
const NOT_PERMITTED: u32 = 0x0005_0001;

/// The x32 interface offers the same calls again, numbered from here.
const X32_CALLS: u32 = 0x4000_0000;

/// The filter in classic BPF, as bubblewrap reads it. `None` on a processor whose numbers are not listed.
pub(super) fn filter() -> Option<Vec<u8>> {
    let (architecture, refused): (u32, Vec<u32>) = match std::env::consts::ARCH {
        "x86_64" => (0xc000_003e, REFUSED.iter().map(|call| call.1).collect()),
        "aarch64" => (0xc000_00b7, REFUSED.iter().filter_map(|call| call.2).collect()),
        _ => return None,
    };
    let refuse = instruction(RETURN, 0, 0, NOT_PERMITTED);
    let mut program = vec![
        instruction(LOAD_WORD, 0, 0, ARCHITECTURE_OFFSET),
        instruction(JUMP_IF_EQUAL, 1, 0, architecture),
        refuse,
        instruction(LOAD_WORD, 0, 0, NUMBER_OFFSET),
        instruction(JUMP_IF_AT_LEAST, 0, 1, X32_CALLS),
        refuse,
    ];
    program.extend(refused.into_iter().flat_map(|number| [instruction(JUMP_IF_EQUAL, 0, 1, number), refuse]));
    program.push(instruction(RETURN, 0, 0, ALLOW));
    Some(program.concat())
}

fn instruction(code: u16, skip_if_true: u8, skip_if_false: u8, operand: u32) -> [u8; 8] {
    let ([a, b], [c, d, e, f]) = (code.to_le_bytes(), operand.to_le_bytes());
    [a, b, skip_if_true, skip_if_false, c, d, e, f]
}
