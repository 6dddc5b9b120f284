//! Conveniences for every gate: checking without failing, and chaining.

use std::panic::AssertUnwindSafe;

use async_trait::async_trait;
use futures_util::FutureExt;
use tollrun_completion::Reason;

use crate::{Gate, GateError, Proposal, Question, Verdict};

/// What every [`Gate`] can do.
pub trait GateExt: Gate {
    /// Checks the proposal, and turns an error or a panic into a denial.
    fn decide(&self, proposal: &Proposal) -> impl Future<Output = Verdict> + Send {
        let check = AssertUnwindSafe(async { self.check(proposal).await });
        check.catch_unwind().map(|result| match result {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(error)) => {
                Verdict::deny(format!("the gate failed: {}", Reason::from_error(&*error)))
            }
            Err(panic) => {
                Verdict::deny(format!("the gate panicked: {}", Reason::from_panic(&*panic)))
            }
        })
    }

    /// Gives the stricter verdict of the two. `next` is not asked once this one has refused.
    fn and<Next: Gate>(self, next: Next) -> impl Gate
    where
        Self: Sized,
    {
        Both { first: self, second: next }
    }
}

impl<G: Gate + ?Sized> GateExt for G {}

/// The gate that [`GateExt::and`] makes.
struct Both<First, Second> {
    first: First,
    second: Second,
}

#[async_trait]
impl<First: Gate, Second: Gate> Gate for Both<First, Second> {
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError> {
        let first = self.first.check(proposal).await?;
        if let Verdict::Deny(_) = first {
            return Ok(first);
        }
        Ok(match (first, self.second.check(proposal).await?) {
            (Verdict::Ask(first), Verdict::Ask(second)) => {
                Verdict::Ask(Question::new(format!("{}; {}", first.reason, second.reason)))
            }
            (verdict, Verdict::Allow) | (_, verdict) => verdict,
        })
    }
}

#[cfg(test)]
mod tests {
    use tollrun_policy::Policy;
    use tollrun_request::Request;

    use super::*;
    use crate::{AllowAll, Workspace, from_async_fn, from_fn};

    async fn verdict_of(gate: impl Gate) -> Verdict {
        let root = tempfile::tempdir().unwrap();
        let directory = Workspace::at(root.path()).resolve("").unwrap();
        gate.decide(&Proposal::new(Request::shell("ls"), Policy::default(), directory)).await
    }

    fn panicking() -> impl Gate {
        from_fn(|_| panic!("oops"))
    }

    #[tokio::test]
    async fn both_gates_must_allow_and_the_first_refusal_ends_the_chain() {
        let refusing = || from_fn(|_| Verdict::deny("no"));
        assert_eq!(verdict_of(AllowAll.and(AllowAll)).await, Verdict::Allow);
        assert_eq!(verdict_of(AllowAll.and(refusing())).await, Verdict::deny("no"));
        assert_eq!(verdict_of(refusing().and(panicking())).await, Verdict::deny("no"));

        let asking = |why| from_fn(move |_| Verdict::Ask(Question::new(why)));
        assert_eq!(verdict_of(asking("a").and(refusing())).await, Verdict::deny("no"));
        let both = verdict_of(asking("a").and(AllowAll).and(asking("b"))).await;
        assert_eq!(both, Verdict::Ask(Question::new("a; b")));
    }

    #[tokio::test]
    async fn a_gate_that_fails_denies() {
        let failing: Box<dyn Gate> = Box::new(from_async_fn(|_| async { Err("offline".into()) }));
        let verdict = verdict_of(failing.and(AllowAll)).await;
        assert_eq!(verdict, Verdict::deny("the gate failed: offline"));
    }

    #[tokio::test]
    async fn a_gate_that_panics_denies() {
        let verdict = verdict_of(AllowAll.and(panicking())).await;
        assert_eq!(verdict, Verdict::deny("the gate panicked: oops"));
    }
}
