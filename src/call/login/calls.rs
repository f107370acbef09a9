//! What refused calls have in common. A backend answers 401 both for bad credentials and for a
//! forbidden resource, and only the pattern of its refusals tells which it means.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::backend::{Framing, Request};
use crate::catalog::SoapOperation;

/// Indexes of [`Call::scopes`], from the widest to the narrowest. The collection is the method and
/// the path without its last segment, and the resource is the whole path or the SOAP operation.
const COLLECTION: usize = 0;
const RESOURCE: usize = 1;
const REQUEST: usize = 2;

/// How much of a body's end tells one request from another.
const BODY_SAMPLE: usize = 2048;
const ACCEPTED_SLOTS: usize = 1024;
/// After so many different refused requests, no other is taken to be unlike them.
const MOST_REFUSED: usize = 5;

/// Hashes of who made a call and of what it asked for.
#[derive(Clone, Copy)]
pub struct Call {
    /// `None` if it is made for no caller.
    pub(super) caller: Option<u64>,
    /// Whether it is a job's, which can wait for a login.
    pub(super) is_stored: bool,
    scopes: [u64; 3],
}

impl Call {
    pub fn new(caller: Option<u64>, request: &Request, soap: Option<&SoapOperation>) -> Self {
        let (head, mut hasher) = (request.head(), DefaultHasher::new());
        let target = head.raw_path();
        let (path, query) = target.split_at(memchr::memchr(b'?', target).unwrap_or(target.len()));
        let (parent, last) = path.split_at(memchr::memrchr(b'/', path).unwrap_or(0));
        let (body, mut scopes) = (&request.body[..], [0; 3]);
        (&head.method, parent).hash(&mut hasher);
        scopes[COLLECTION] = hasher.finish();
        (last, soap.map(|soap| &soap.contract.name)).hash(&mut hasher);
        scopes[RESOURCE] = hasher.finish();
        (
            query,
            body.len(),
            &body[body.len().saturating_sub(BODY_SAMPLE)..],
        )
            .hash(&mut hasher);
        scopes[REQUEST] = hasher.finish();
        Self {
            caller,
            is_stored: matches!(request.framing, Framing::Stored(_)),
            scopes,
        }
    }

    pub fn caller_hash(caller: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        caller.hash(&mut hasher);
        hasher.finish()
    }
}

/// Resources and requests that the backend has lately accepted. Each takes another's slot.
pub(super) struct Accepted(Box<[u64; ACCEPTED_SLOTS]>);

impl Accepted {
    pub fn new() -> Self {
        Self(Box::new([0; ACCEPTED_SLOTS]))
    }

    pub fn add(&mut self, call: &Call) {
        for &hash in &call.scopes[RESOURCE..] {
            self.0[hash as usize % ACCEPTED_SLOTS] = hash;
        }
    }

    fn scopes_of(&self, call: &Call) -> [bool; 3] {
        call.scopes
            .map(|hash| self.0[hash as usize % ACCEPTED_SLOTS] == hash)
    }
}

/// Different requests that were refused, each with those of its scopes that had been accepted before.
#[derive(Default)]
pub(super) struct Refused(Vec<([u64; 3], [bool; 3])>);

impl Refused {
    pub fn add(&mut self, call: &Call, accepted: &Accepted) {
        self.0.retain(|(scopes, _)| *scopes != call.scopes);
        self.0.push((call.scopes, accepted.scopes_of(call)));
        self.0.truncate(MOST_REFUSED);
    }

    /// Whether their refusals may have a cause that does not apply to this call: they all share a
    /// scope that it lacks, or it has been accepted before and none of them has.
    pub fn are_unlike(&self, call: &Call, accepted: &Accepted) -> bool {
        let was_accepted = accepted.scopes_of(call);
        let differs_in = |scope: usize| {
            let mut hashes = self.0.iter().map(|(scopes, _)| scopes[scope]);
            let shared = hashes
                .next()
                .filter(|first| hashes.all(|hash| hash == *first));
            shared.is_some_and(|shared| shared != call.scopes[scope])
                || (was_accepted[scope] && self.0.iter().all(|(_, known)| !known[scope]))
        };
        self.0.len() < MOST_REFUSED && [COLLECTION, RESOURCE, REQUEST].into_iter().any(differs_in)
    }
}
