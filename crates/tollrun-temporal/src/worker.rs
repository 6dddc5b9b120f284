use std::error::Error;
use std::future::pending;
use std::num::NonZeroUsize;
use std::time::Duration;

use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::{Client, ClientOptions, Connection};
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::Commands;

const USUAL_RUNS: usize = 16;
/// A cancellation arrives with the answer to a heartbeat.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// How a worker works.
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkOptions {
    task_queue: String,
    most_runs: usize,
}

/// Why a worker could not start, or has stopped.
#[derive(Debug, thiserror::Error)]
#[error("the Temporal worker failed; check TEMPORAL_ADDRESS, and that the server runs")]
pub struct WorkError(#[source] Box<dyn Error + Send + Sync>);

impl WorkOptions {
    /// Takes activities from this task queue.
    pub fn new(task_queue: impl Into<String>) -> Self {
        Self { task_queue: task_queue.into(), most_runs: USUAL_RUNS }
    }

    /// Runs so many commands at once, instead of 16.
    pub fn with_max_runs(self, most_runs: NonZeroUsize) -> Self {
        Self { most_runs: most_runs.get(), ..self }
    }
}

impl Commands {
    /// Works for the server that Temporal's usual variables and profile name. Once `stop` is ready, it
    /// takes no more activities, and returns when those in hand have ended.
    ///
    /// # Errors
    /// The server cannot be reached, or refuses the worker.
    pub async fn work(
        mut self,
        options: WorkOptions,
        stop: impl Future<Output = ()>,
    ) -> Result<(), WorkError> {
        let runtime = Runtime::from_current_tokio(RuntimeOptions::default()).map_err(failure)?;
        let configured = ClientOptions::load_from_config(LoadClientConfigProfileOptions::default());
        let (connection, client) = configured.map_err(|error| failure(error.to_string()))?;
        let connection = Connection::connect(connection).await.map_err(failure)?;
        let client = Client::new(connection, client).map_err(failure)?;

        // This worker has no grace period: it waits for its activities.
        self.may_shut_down = false;
        let slots = || FixedSizeSlotSupplier::new(options.most_runs);
        let tuner = (TunerHolder::builder().activity_task_slot_supplier(slots()))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(USUAL_RUNS))
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots());
        let settings = WorkerOptions::new(options.task_queue.clone())
            .register_activities(self)
            .tuner(tuner.build())
            .default_heartbeat_throttle_interval(LONGEST_SILENCE)
            .max_heartbeat_throttle_interval(LONGEST_SILENCE);
        let mut worker = Worker::new(&runtime, client, settings.build()).map_err(failure)?;
        let shut_down = worker.shutdown_handle();
        let shut_down_on_stop = async {
            stop.await;
            shut_down();
            pending().await
        };
        tokio::select! {
            ended = worker.run() => ended.map_err(failure),
            never = shut_down_on_stop => never,
        }
    }
}

fn failure(error: impl Into<Box<dyn Error + Send + Sync>>) -> WorkError {
    WorkError(error.into())
}
