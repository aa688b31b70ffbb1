//! Whether kcp still accepts a token. kcp verifies with its current signing key alone, so a new key
//! voids all tokens, and no watch reports a new key.

use std::time::{Duration, Instant};

use super::memory::{Probes, Refusal};
use super::{Admin, Session};
use crate::base::Digest;
use crate::model::kcp::{WorkspacePath, token};
use crate::object::Key;
use crate::runtime::Blocked;

const INTERVAL: Duration = Duration::from_secs(30);
/// The longest pause between two replacements, while kcp refuses the new tokens too.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Admin<'_> {
    /// Whether to replace the token that `secret` holds for `workspace`, because kcp refuses it.
    pub async fn must_replace(&self, secret: &Key, workspace: &WorkspacePath, token: &str) -> bool {
        let session = self.session;
        let Ok(is_refused) = self.is_refused(workspace, token).await else { return false };
        let (mut refusals, now, digest) =
            (session.memory.refusals.lock(), Instant::now(), Digest::of(token));
        if !is_refused {
            if refusals.remove(secret).is_some() {
                session.wake_in(Duration::ZERO);
            }
            return false;
        }
        let refusal = refusals.entry(secret.clone()).or_insert_with(|| {
            tracing::warn!(%secret, "kcp refuses a token, which is therefore replaced");
            Refusal {
                replaced: digest,
                pause: INTERVAL,
                next_replacement: now + INTERVAL,
                is_repeated: false,
            }
        });
        if refusal.replaced == digest {
            return true;
        }
        if !std::mem::replace(&mut refusal.is_repeated, true) {
            session.wake_in(Duration::ZERO);
        }
        if now >= refusal.next_replacement {
            refusal.pause = LONGEST_PAUSE.min(refusal.pause * 2);
            (refusal.replaced, refusal.next_replacement) = (digest, now + refusal.pause);
        }
        refusal.replaced == digest
    }

    /// Sets a pass for the time when the answer is too old.
    async fn is_refused(&self, workspace: &WorkspacePath, token: &str) -> Result<bool, Blocked> {
        let (session, outage) = (self.session, self.last_outage_ended());
        let Probes { turn, accepted_keys, refused_tokens } = &session.connection.probes;
        let _turn = session.reading(async { Ok(turn.lock().await) }).await?;
        let (key, digest) = (token::key_id(token).unwrap_or_default(), Digest::of(token));
        // kcp reads its key when it starts.
        let is_current = |at: &mut Instant| at.elapsed() < INTERVAL && Some(*at) > outage;
        accepted_keys.lock().retain(|_, at| is_current(at));
        refused_tokens.lock().retain(|_, at| is_current(at));
        let refused = refused_tokens.lock().get(&digest).map(|at| (true, *at));
        let accepted = accepted_keys.lock().get(&key).map(|at| (false, *at));
        if let Some((is_refused, at)) = refused.or(accepted) {
            session.wake_in(INTERVAL.saturating_sub(at.elapsed()));
            return Ok(is_refused);
        }

        session.wake_in(INTERVAL);
        let bearer = self.clients.as_bearer(workspace, token)?;
        let is_refused = session.writing(async { Ok(bearer.refuses_the_login().await) }).await?;
        // No answer counts as acceptance, so that a kcp in trouble is not asked in every pass.
        if is_refused {
            refused_tokens.lock().insert(digest, Instant::now());
        } else {
            accepted_keys.lock().insert(key, Instant::now());
        }
        Ok(is_refused)
    }
}

impl Session<'_> {
    /// Records a replacement, which may be the very same token because the key has not changed.
    pub fn note_replacement(self, secret: &Key) {
        if let Some(refusal) = self.memory.refusals.lock().get_mut(secret) {
            refusal.replaced = Digest::of("");
        }
    }

    /// An error if a new token has not helped.
    pub fn check_is_accepted(self, secret: &Key) -> Result<(), Blocked> {
        if self.memory.refusals.lock().get(secret).is_some_and(|entry| entry.is_repeated) {
            return Err(Blocked::waiting(
                "kcp refuses the Secret's token, and also the token that kcp has issued in its place",
            ));
        }
        Ok(())
    }
}
