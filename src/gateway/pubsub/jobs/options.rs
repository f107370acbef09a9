//! The `subscribeOptions` of the jobs topic.

use std::time::Duration;

use crate::config::topics::{MAX_PULSE_SECONDS, MAX_QUEUE};
use crate::formats::json::{Member, pointer_segment};
use crate::gateway::pubsub::message::BadMessage;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a snapshot of the existing jobs is sent first.
    pub base: bool,
    /// How long changes accumulate, merged by job, before they are sent.
    pub pulse: Option<Duration>,
    /// How many changes may wait for a subscriber.
    pub queue_size: usize,
    pub(super) when_behind: Behind,
}

/// What happens to a subscriber whose queue is full. A job never waits for one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Behind {
    /// It gets the base again, in place of the changes.
    CatchUp,
    Lose,
    Disconnect,
}

impl Options {
    pub fn read(given: &[Member<'_>]) -> Result<Self, BadMessage> {
        let mut options = Self {
            base: false,
            pulse: None,
            queue_size: 1024,
            when_behind: Behind::CatchUp,
        };
        for (name, value) in given {
            let bad = |why: String| {
                let name = format!("{name:.64}");
                BadMessage::at(
                    format!("/subscribeOptions{}", pointer_segment(&name)),
                    format!("`{name}` {why}"),
                )
            };
            // Integers and booleans come bare or quoted.
            let text = value.scalar_text().unwrap_or_default();
            let flag = || {
                text.parse::<bool>()
                    .map_err(|_| bad("must be true or false".into()))
            };
            let number = |min, max| {
                let number = text
                    .parse::<u64>()
                    .ok()
                    .filter(|number| (min..=max).contains(number));
                number.ok_or_else(|| bad(format!("must be a whole number from {min} to {max}")))
            };
            match &**name {
                "base" => options.base = flag()?,
                "pulseInterval" => {
                    let seconds = number(0, MAX_PULSE_SECONDS)?;
                    options.pulse = (seconds > 0).then(|| Duration::from_secs(seconds));
                }
                "queueSize" => options.queue_size = number(1, MAX_QUEUE)? as usize,
                "lossy" | "droppable" if !flag()? => {}
                "lossy" if options.when_behind == Behind::Disconnect => {}
                "lossy" => options.when_behind = Behind::Lose,
                "droppable" => options.when_behind = Behind::Disconnect,
                _ => {
                    let known = "base, pulseInterval, queueSize, lossy and droppable";
                    return Err(bad(format!(
                        "is not an option of the jobs topic, which has {known}"
                    )));
                }
            }
        }
        Ok(options)
    }
}
