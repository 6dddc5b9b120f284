//! The caller's side: [`holders`] finds and starts them, a [`connection`] reaches one, and a [`call`] has it
//! carry out a run, through a [`conversation`].

pub(crate) mod call;
mod connection;
mod conversation;
mod holders;

pub use holders::Holders;
pub(crate) use holders::on_a_blocking_thread;
