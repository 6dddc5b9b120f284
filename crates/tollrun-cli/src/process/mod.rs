//! tollrun's own process: its standard streams, terminal, signals, resource limits and exit status.

pub(crate) mod background;
pub(crate) mod exit_status;
pub(crate) mod home;
pub(crate) mod limits;
pub(crate) mod signals;
pub(crate) mod stdio;
pub(crate) mod terminal;
