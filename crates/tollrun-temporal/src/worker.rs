//! A ready-made Temporal worker that serves only this activity.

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
use crate::attempt::OnShutdown;

const DEFAULT_MAX_RUNS: usize = 16;
/// The server tells of a cancellation in its answer to a heartbeat, so this bounds how late one is
/// noticed.
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// Options for [`Commands::work`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkOptions {
    task_queue: String,
    max_runs: usize,
}

/// Why a worker could not start, or has stopped.
#[derive(Debug, thiserror::Error)]
#[error("the Temporal worker failed; check TEMPORAL_ADDRESS, and that the server runs")]
pub struct WorkError(#[source] Box<dyn Error + Send + Sync>);

impl WorkOptions {
    /// Takes activities from this task queue.
    pub fn new(task_queue: impl Into<String>) -> Self {
        Self { task_queue: task_queue.into(), max_runs: DEFAULT_MAX_RUNS }
    }

    /// Runs at most this many commands at once. The default is 16.
    pub fn with_max_runs(self, most_runs: NonZeroUsize) -> Self {
        Self { max_runs: most_runs.get(), ..self }
    }
}

impl Commands {
    /// Runs a worker for the server that Temporal's usual variables and profile name. Once `stop` is
    /// ready, it takes no more activities, and returns when the running ones have ended.
    ///
    /// # Errors
    /// The server cannot be reached, or refuses the worker.
    pub async fn work(
        mut self,
        options: WorkOptions,
        stop: impl Future<Output = ()>,
    ) -> Result<(), WorkError> {
        let runtime = Runtime::from_current_tokio(RuntimeOptions::default()).map_err(failure)?;
        // This reads the profile's file and any certificates. Its error is not `Send`, so only the
        // text can be kept.
        let configured = tokio::task::spawn_blocking(|| {
            ClientOptions::load_from_config(LoadClientConfigProfileOptions::default())
                .map_err(|error| failure(error.to_string()))
        });
        let (connection, client) = configured.await.map_err(failure)??;
        let connection = Connection::connect(connection).await.map_err(failure)?;
        let client = Client::new(connection, client).map_err(failure)?;

        self.on_shutdown = OnShutdown::Waits;
        let slots = || FixedSizeSlotSupplier::new(options.max_runs);
        let tuner = (TunerHolder::builder().activity_task_slot_supplier(slots()))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(DEFAULT_MAX_RUNS))
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots());
        let settings = WorkerOptions::new(options.task_queue.clone())
            .register_activities(self)
            .tuner(tuner.build())
            .default_heartbeat_throttle_interval(MAX_HEARTBEAT_INTERVAL)
            .max_heartbeat_throttle_interval(MAX_HEARTBEAT_INTERVAL);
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
