//! All that a host keeps for one command's input.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tollrun_completion::{Reason, TerminalSize};
use tollrun_spawn::OpenInput;

use crate::writing::{END_OF_FILE, Writer};
use crate::{Input, OutputGauge, Screen};

/// How long a send waits for its turn, and for the command to take its next byte.
const PATIENCE: Duration = Duration::from_secs(5);
/// Further answers are dropped, until the command has read these.
const MAX_ANSWER_BYTES: usize = 4096;
/// The most bytes times cells that the emulator gets at once.
const WORK_IN_A_SLICE: usize = 4 << 20;
/// After a slice that took longer, other tasks get their turn.
const LONGEST_SLICE: Duration = Duration::from_micros(200);
const ENDED: &str = "the command has ended, and may not have got all of the input";

/// The input of one running command. Clones are the same input.
///
/// Sends take turns, so their bytes never mix. Each is written at most once, even if its sender leaves.
#[derive(Clone)]
pub struct RunInput(Arc<Shared>);

/// Where a command's input stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InputState {
    /// The size of its terminal, if it has one.
    pub terminal: Option<TerminalSize>,
    /// How many bytes of output there were at the last send.
    pub last_input_at_byte: Option<u64>,
    /// Whether the command is blocked on its input. It is false unless that was asked.
    pub is_waiting: bool,
}

/// While one exists, a person's terminal answers the command's questions. Dropping the last gives the terminal
/// its earlier size back.
#[derive(Debug)]
pub struct Attached {
    input: RunInput,
}

struct Shared {
    state: Mutex<State>,
    writer: tokio::sync::Mutex<Writer>,
    gauge: Arc<OutputGauge>,
    is_over: watch::Sender<bool>,
    on_use: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    /// This is `None` once the input has ended.
    device: Option<Arc<dyn OpenInput>>,
    /// It gets the output before secrets are taken out, so it is never shown.
    screen: Option<Screen>,
    answers: Vec<u8>,
    attached: usize,
    /// The terminal's size before the first of those who are attached came.
    size_when_alone: TerminalSize,
    last_input_at_byte: Option<u64>,
    /// These two count the writes, and the chunks of output that are emulated.
    begun: u64,
    ended: u64,
}

/// What is to be written.
enum Write {
    Send {
        input: Input,
        patience: Duration,
    },
    /// A person sees what a terminal does to a long line, so these are not checked.
    Keystrokes(Vec<u8>),
    Answers,
}

impl RunInput {
    /// Takes a command's input, with its size if it is a terminal. `on_use` is called for each send.
    pub fn new(
        device: Arc<dyn OpenInput>,
        terminal: Option<TerminalSize>,
        gauge: Arc<OutputGauge>,
        on_use: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let (device, screen) = (Some(device), terminal.map(Screen::new));
        let state = Mutex::new(State { device, screen, ..State::default() });
        let (writer, is_over) = Default::default();
        Self(Arc::new(Shared { state, writer, gauge, is_over, on_use: Box::new(on_use) }))
    }

    /// Shows the terminal the command's next output, and has any question in it answered.
    pub async fn observe(&self, output: &[u8]) {
        let Some(size) = self.state().terminal else { return };
        let _under_way = self.begin();
        // Four bytes can clear the whole screen, so a large one takes its output in small slices.
        let cells = usize::from(size.columns().get()) * usize::from(size.rows().get());
        for slice in output.chunks(WORK_IN_A_SLICE / cells + 1) {
            let began = Instant::now();
            self.emulate(slice);
            if began.elapsed() > LONGEST_SLICE {
                tokio::task::yield_now().await;
            }
        }
    }

    fn emulate(&self, output: &[u8]) {
        let mut state = self.lock();
        let answers = state.screen.as_mut().map(|screen| screen.push(output)).unwrap_or_default();
        let has_room = state.answers.len() + answers.len() <= MAX_ANSWER_BYTES;
        if answers.is_empty() || !has_room || state.attached > 0 {
            return;
        }
        let is_first = state.answers.is_empty();
        state.answers.extend(answers);
        drop(state);
        if is_first {
            drop(self.start(Write::Answers));
        }
    }

    /// Writes input that came with the run. It waits for the command for as long as that takes.
    ///
    /// # Errors
    /// A line is too long for the terminal, or the input has ended.
    pub async fn feed(&self, input: Input) -> Result<(), Reason> {
        self.finish(Write::Send { input, patience: Duration::MAX }).await
    }

    /// Where the input stands, without asking whether the command waits.
    pub fn state(&self) -> InputState {
        let state = self.lock();
        let terminal = state.screen.as_ref().map(Screen::size);
        InputState { terminal, last_input_at_byte: state.last_input_at_byte, is_waiting: false }
    }

    /// Notes that a person's terminal is connected. It gives `None` for a pipe.
    pub fn attach(&self) -> Option<Attached> {
        let (size, mut state) = (self.state().terminal?, self.lock());
        if state.attached == 0 {
            state.size_when_alone = size;
        }
        state.attached += 1;
        Some(Attached { input: self.clone() })
    }

    /// Whether the command has ended, or its pipe has been closed.
    pub fn has_ended(&self) -> bool {
        self.lock().device.is_none()
    }

    pub(crate) async fn send(&self, input: Input) -> Result<(), Reason> {
        (self.0.on_use)();
        self.finish(Write::Send { input, patience: PATIENCE }).await
    }

    pub(crate) async fn type_in(&self, keystrokes: Vec<u8>) -> Result<(), Reason> {
        (self.0.on_use)();
        self.finish(Write::Keystrokes(keystrokes)).await
    }

    pub(crate) fn resize(&self, size: TerminalSize) {
        let state = &mut *self.lock();
        if let (Some(device), Some(screen)) = (&state.device, &mut state.screen) {
            screen.resize(size);
            device.resize(size);
        }
    }

    /// A command that is about to get a send or an answer is not waiting.
    pub(crate) async fn is_waiting(&self) -> bool {
        let (device, ended) = {
            let state = self.lock();
            (state.device.clone(), state.ended)
        };
        let Some(device) = device else { return false };
        device.is_awaited().await && self.0.gauge.is_all_stored() && self.lock().begun == ended
    }

    /// Ends every write, and lets go of the device.
    pub(crate) fn close(&self) {
        self.lock().device = None;
        self.0.is_over.send_replace(true);
    }

    pub(crate) async fn until_over(&self) {
        // This fails only without a sender, and `self` holds it.
        drop(self.0.is_over.subscribe().wait_for(|&is_over| is_over).await);
    }

    async fn finish(&self, write: Write) -> Result<(), Reason> {
        let panicked = |_| "the command's input has failed, and may have got a part".into();
        self.start(write).await.unwrap_or_else(|error| Err(panicked(error)))
    }

    fn begin(&self) -> UnderWay {
        self.lock().begun += 1;
        UnderWay(self.clone())
    }

    /// The write has a task of its own, so that a sender who leaves does not cut it short.
    fn start(&self, write: Write) -> JoinHandle<Result<(), Reason>> {
        let under_way = self.begin();
        tokio::spawn(async move {
            let input = &{ under_way };
            tokio::select! {
                biased;
                written = input.0.write(write) => written,
                () = input.0.until_over() => Err(ENDED.into()),
            }
        })
    }

    async fn write(&self, write: Write) -> Result<(), Reason> {
        let patience = match write {
            Write::Send { patience, .. } => patience,
            Write::Keystrokes(_) => PATIENCE,
            Write::Answers => Duration::MAX,
        };
        let busy = "nothing was sent, because the command has not read earlier input; wait until it does, or kill it";
        let mut writer = timeout(patience, self.0.writer.lock()).await.map_err(|_| busy)?;
        let device = self.lock().device.clone();
        let device = device.ok_or("nothing was sent, because the command's input has ended")?;
        match write {
            Write::Keystrokes(bytes) => writer.write(&*device, &bytes, patience).await,
            Write::Answers => {
                let answers = mem::take(&mut self.lock().answers);
                writer.write(&*device, &answers, patience).await
            }
            Write::Send { input, .. } => {
                self.write_input(&mut writer, &*device, input, patience).await
            }
        }
    }

    async fn write_input(
        &self,
        writer: &mut Writer,
        device: &dyn OpenInput,
        Input { text: mut bytes, keys, eof }: Input,
        patience: Duration,
    ) -> Result<(), Reason> {
        let mode = self.lock().screen.as_ref().map(Screen::is_application_mode);
        for key in keys {
            match (mode, key.in_a_pipe()) {
                (Some(mode), _) => bytes.extend(key.on_a_terminal(mode)),
                (None, Some(byte)) => bytes.push(byte),
                (None, None) => {
                    let remedy = "send text, the end of input or a signal";
                    return Err(format!("the key {key} needs a terminal; {remedy}").into());
                }
            }
        }
        self.lock().last_input_at_byte = Some(self.0.gauge.taken());
        if mode.is_none() {
            writer.write(device, &bytes, patience).await?;
            drop(self.lock().device.take_if(|_| eof));
            return Ok(());
        }
        writer.write_lines(device, &bytes, patience).await?;
        // In the middle of a line, the first Ctrl-D only hands that line over.
        let count = if eof { 1 + usize::from(writer.unfinished_line > 0) } else { 0 };
        writer.write(device, &[END_OF_FILE; 2][..count], patience).await
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// While one exists, the command does not count as waiting.
struct UnderWay(RunInput);

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.lock().ended += 1;
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let mut state = self.input.lock();
        state.attached -= 1;
        let size = (state.attached == 0).then_some(state.size_when_alone);
        drop(state);
        if let Some(size) = size {
            self.input.resize(size);
        }
    }
}

impl fmt::Debug for RunInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunInput").field(&self.state()).finish()
    }
}
