//! Every path through the pipeline. With its usual seed, the property fails if one of them is never taken.
//!
//! To add a feature's path:
//!
//! 1. Name each new call of a plug-in in [`Step`], and each other new branch in [`Branch`]. The test
//!    now fails, and lists what is never taken.
//! 2. Let `schedule.rs` choose it. In its fake, call `World::play` for a step, or `World::take` for a
//!    branch.
//! 3. Say in `oracle.rs` what must hold afterwards.

use std::collections::BTreeMap;

use crate::schedule::{BadRequest, Fate, GitAnswer, Strike};

/// Declares an enum with a list of its variants, so that no variant can be left off the list.
macro_rules! listed {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}
pub(crate) use listed;

listed! {
    /// A call of a plug-in. Each must meet every [`Fate`], and be struck while it is under way.
    Step {
        ReadLedger,
        Claim,
        Policy,
        SpawnGit,
        WaitForGit,
        Gate,
        AskRunnersApprover,
        AskOwnApprover,
        Prepare,
        CreateArtifact,
        WriteStreamMap,
        RecordIntent,
        Spawn,
        RecordStart,
        ReadInput,
        ReadOutput,
        Append,
        WatchLimits,
        Wait,
        Sweep,
        FinishArtifact,
        Settle,
        Hook,
        ClaimJob,
        CreateJobsOutput,
        RecordJobsIntent,
        HandOver,
        SettleJob,
        WriteInput,
    }
}

impl Step {
    pub(crate) const APPROVERS: [Self; 2] = [Self::AskRunnersApprover, Self::AskOwnApprover];
}

listed! {
    /// A branch that is not the fate of a call.
    Branch {
        RecordIsDamaged,
        FixedPolicy,
        NobodyToAsk,
        OwnApproverBesideTheRunners,
        RunnersApproverRemembers,
        OwnApproverRemembers,
        ApprovalStayedInItsProject,
        CallBroughtItsOwnProject,
        RanInAPreparedEnvironment,
        RanInACheckout,
        RequestBytesArrived,
        StreamedInputArrived,
        CommandLeftItsInputUnread,
        CommandClosedItsInput,
        SecretSplitAcrossReads,
        SecretInAReason,
        StreamsAlternated,
        OverTheOutputLimit,
        LiveReaderFellBehind,
        SpawnerEnforcedTheTimeout,
        Detached,
        SettledDespiteAnError,
        NotRecorded,
        RanInASession,
        SessionKeptTheState,
        SessionDroppedTheState,
        LeftoversWereKilledInASession,
        JobGotNoProcesses,
        JobExited,
        JobWasCancelled,
        JobWentOverTheOutputLimit,
        SendArrived,
        SendWasCutShort,
        SendWasRefused,
        SentTheEndOfInput,
        TypedWhileAttached,
    }
}

/// Each outcome's name, and whether the command had started.
const OUTCOMES: [(&str, bool); 9] = [
    ("exited", true),
    ("killed", true),
    ("timeout", true),
    ("unknown", true),
    ("cancelled", true),
    ("cancelled", false),
    ("error", true),
    ("error", false),
    ("denied", false),
];

/// The runner's options that no schedule sets, since they open no path that decides a completion.
const OPTIONS_WITHOUT_A_PATH: [&str; 12] = [
    "store",
    "ledger",
    "sharing",
    "shell",
    "retention",
    "with_shell",
    "with_inherited_variables",
    "with_host_variables",
    "input_sockets",
    "changes",
    "sync_every_run",
    "with_sync",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Path {
    Met(Step, Fate),
    StruckDuring(Step),
    Branch(Branch),
    Strike(Strike),
    BadRequest(BadRequest),
    Git(GitAnswer),
    Outcome(&'static str, bool),
}

/// Every path, with a count of zero.
pub(crate) fn untaken() -> BTreeMap<Path, u32> {
    let fates = |&step| Fate::ALL.iter().map(move |&fate| Path::Met(step, fate));
    (Step::ALL.iter().flat_map(fates))
        .chain(Step::ALL.iter().copied().map(Path::StruckDuring))
        .chain(Branch::ALL.iter().copied().map(Path::Branch))
        .chain(Strike::ALL.iter().copied().map(Path::Strike))
        .chain(BadRequest::ALL.iter().copied().map(Path::BadRequest))
        .chain(GitAnswer::ALL.iter().copied().map(Path::Git))
        .chain(OUTCOMES.map(|(name, spawned)| Path::Outcome(name, spawned)))
        .map(|path| (path, 0))
        .collect()
}

/// A feature mostly arrives as a new option, so this is what reminds its author of the lists above.
#[test]
fn every_option_of_a_run_is_played() {
    let api =
        [include_str!("../../src/runner/builder.rs"), include_str!("../../src/runner/options.rs")]
            .concat();
    let setup = include_str!("setup.rs");
    for block in ["impl RunnerBuilder {", "impl StartOptions {"] {
        let methods = api.split_once(block).unwrap().1.split_once("\n}").unwrap().0;
        for signature in methods.split("pub fn ").skip(1) {
            let name = signature.split(['(', '<']).next().unwrap();
            assert!(
                setup.contains(&format!("{name}(")) || OPTIONS_WITHOUT_A_PATH.contains(&name),
                "no schedule sets `{name}`; add its path, as the top of {} describes",
                file!()
            );
        }
    }
}
