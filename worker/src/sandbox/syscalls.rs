//! The system calls that a program may not make, as a seccomp filter.
//!
//! Namespaces and resource limits do most of the work. The filter covers what they leave: the kernel does not apply
//! the process limit to root, and some kinds of memory are outside the address-space limit.

/// Compiles the filter to classic BPF, as bubblewrap reads it. Gives `None` on a processor that it does not cover.
#[cfg(target_os = "linux")]
pub(super) fn filter() -> Option<Vec<u8>> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, sock_filter};

    const REFUSED: &[libc::c_long] = &[
        libc::SYS_clone,
        libc::SYS_clone3,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_vfork,
        libc::SYS_unshare,
        libc::SYS_ptrace,
        libc::SYS_process_vm_writev,
        libc::SYS_socket,
        libc::SYS_socketpair,
        libc::SYS_io_uring_setup,
        libc::SYS_memfd_create,
        libc::SYS_shmget,
        libc::SYS_semget,
        libc::SYS_msgget,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_keyctl,
    ];
    /// The x32 interface offers the same calls again, with this bit set.
    const X32: libc::c_long = 0x4000_0000;
    /// It has numbers of its own for `ptrace` and `process_vm_writev`.
    const X32_ONLY: [libc::c_long; 2] = [521, 540];

    let x32 = REFUSED.iter().chain(&X32_ONLY).map(|number| number | X32);
    let rules = REFUSED.iter().copied().chain(x32).map(|number| (number, Vec::new())).collect();
    let (refuse, processor) =
        (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().ok()?);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, processor).ok()?;
    let bytes =
        |sock_filter { code, jt, jf, k }| [&code.to_ne_bytes()[..], &[jt, jf], &k.to_ne_bytes()].concat();
    Some(BpfProgram::try_from(filter).ok()?.into_iter().flat_map(bytes).collect())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn filter() -> Option<Vec<u8>> {
    None
}
