//! The rules for waits and signals. A ledger that leaves those methods at their defaults passes.

use futures_util::future::join;
use tokio::time::{sleep, timeout};
use tollrun_completion::{Signal, Status};

use super::hosts::{Checked, Hosts, SHORT_WAIT, completion, expect_eq, new_details};
use crate::Interruption;

pub(super) async fn waiting(hosts: &Hosts) -> Checked {
    for is_settled in [true, false] {
        let details = new_details();
        let lease = hosts.claim(&details).await?;
        let release = async {
            sleep(SHORT_WAIT).await;
            if is_settled {
                lease.settle(&completion(&details, "over")).await?;
            }
            drop(lease);
            Checked::Ok(())
        };
        let wait = async {
            if hosts.reader().wait_for_release(&details.id, details.attempt).await {
                let entry = hosts.entry(&details).await?;
                let is_over = entry.lost || matches!(entry.status, Status::Settled(_));
                expect_eq("after the wait, the attempt is settled or lost", &is_over, &true)?;
            }
            Checked::Ok(())
        };
        let (released, waited) = join(release, wait).await;
        released.and(waited)?;
        // This must not wait for an event that has passed.
        hosts.reader().wait_for_release(&details.id, details.attempt).await;
    }
    Ok(())
}

pub(super) async fn signalling(hosts: &Hosts) -> Checked {
    let (details, other) = (new_details(), new_details());
    let (lease, others) = (hosts.claim(&details).await?, hosts.claim(&other).await?);
    if hosts.reader().request_signal(&details.id, details.attempt, &Signal::TERM).await.is_err() {
        return Ok(());
    }
    expect_eq("the owner hears", &lease.interruption().await, &Interruption::Signal)?;
    expect_eq("the owner takes", &lease.take_signals(), &vec![Signal::TERM])?;
    expect_eq("the owner takes again", &lease.take_signals(), &vec![])?;
    expect_eq("a bystander hears", &timeout(SHORT_WAIT, others.interruption()).await.ok(), &None)
}
