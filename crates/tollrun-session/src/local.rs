//! Keeps sessions by name in this process.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tollrun_completion::SessionName;
use tollrun_runner::{Runner, Session};

use crate::error::{MAX_SESSIONS, SessionError};
use crate::info::fresh_start;

/// A session that has ended by itself stays here for a while, so that the next can say why.
#[derive(Debug, Default)]
pub(crate) struct LocalSessions(Mutex<BTreeMap<SessionName, Session>>);

impl LocalSessions {
    pub(crate) fn get_or_open(
        &self,
        runner: &Runner,
        name: &SessionName,
    ) -> Result<Session, SessionError> {
        let mut all = self.lock();
        let earlier_end = match all.get(name).map(|session| (session, session.ending())) {
            Some((session, None)) => return Ok(session.clone()),
            Some((_, why)) => why,
            None => None,
        };
        if all.len() >= MAX_SESSIONS {
            all.retain(|_, session| session.ending().is_none());
        }
        if all.len() >= MAX_SESSIONS {
            return Err(SessionError::too_many());
        }
        let session = runner.session(name.clone());
        if let Some(why) = earlier_end {
            session.add_notice(fresh_start(why));
        }
        all.insert(name.clone(), session.clone());
        Ok(session)
    }

    pub(crate) fn open(&self) -> Vec<Session> {
        self.lock().values().filter(|session| session.ending().is_none()).cloned().collect()
    }

    pub(crate) fn remove(&self, name: &SessionName) -> Option<Session> {
        self.lock().remove(name)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<SessionName, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
