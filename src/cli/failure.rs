//! Why a command ends early. Each kind has its own exit status.

#[derive(Debug)]
pub(super) enum Failure {
    Job(String),
    Usage(String),
}

impl Failure {
    pub(super) fn job(error: impl ToString) -> Failure {
        Failure::Job(error.to_string())
    }
}
