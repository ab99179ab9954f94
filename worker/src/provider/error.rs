use std::time::Duration;

use evalmill_base::money::Usage;

/// Why an attempt gave no reply, sorted by what the caller should do next.
///
/// A reason is one short line, and holds no key, password or query.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// Wait, slow down and try again.
    #[error("throttled by the provider")]
    Throttled { retry_after: Option<Duration> },
    /// Back off and try again.
    #[error("{reason}")]
    Transient { reason: String, retry_after: Option<Duration>, billing: Billing },
    /// No connection could be made (refused, no such host, a bad certificate), so nothing was sent.
    #[error("{reason}")]
    Unreachable { reason: String },
    /// Stop this provider.
    #[error("{reason}")]
    QuotaSpent { reason: String },
    /// Stop this provider.
    #[error("{reason}")]
    KeyRejected { reason: String },
    /// Stop this model.
    #[error("{reason}")]
    Misconfigured { reason: String },
    /// The model does not take the temperature or top-p. It is never given for a call that had neither.
    #[error("{reason}")]
    SamplingRefused { reason: String },
    /// This request can never pass; others may.
    #[error("{reason}")]
    Rejected { reason: String },
}

/// Whether a failed attempt is on the provider's bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    No,
    Maybe,
    Seen(Usage),
}

impl CallError {
    pub fn billing(&self) -> Billing {
        match self {
            Self::Transient { billing, .. } => *billing,
            _ => Billing::No,
        }
    }

    /// The request may have been served, but its reply did not reach us.
    pub(super) fn lost(reason: impl Into<String>) -> Self {
        Self::Transient { reason: reason.into(), retry_after: None, billing: Billing::Maybe }
    }

    pub(super) fn reason_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Throttled { .. } => None,
            Self::Transient { reason, .. }
            | Self::Unreachable { reason }
            | Self::QuotaSpent { reason }
            | Self::KeyRejected { reason }
            | Self::Misconfigured { reason }
            | Self::SamplingRefused { reason }
            | Self::Rejected { reason } => Some(reason),
        }
    }
}
