//! Sends the small messages of a thread's ready tasks one after another, once those tasks have run.
//!
//! A send that finds its receiver asleep must wake it, which costs about as much as the send. In a batch, mostly only
//! the first does. Nothing waits for a batch to fill.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::task::unconstrained;

use super::BufferedSocket;

/// The sockets of a batch, or `None` once it has been sent.
type Batch = Mutex<Option<Vec<BufferedSocket>>>;

thread_local! {
    /// The thread's latest batch, which belongs to the task that sends it.
    static LATEST: RefCell<Weak<Batch>> = const { RefCell::new(Weak::new()) };
}

/// Has [`BufferedSocket::send_in_batch`] called after the tasks that are ready now.
pub(super) fn add(socket: BufferedSocket) {
    if let Some(batch) = LATEST.with_borrow(Weak::upgrade)
        && let Some(sockets) = &mut *batch.lock()
    {
        return sockets.push(socket);
    }
    let batch = Arc::new(Mutex::new(Some(vec![socket])));
    LATEST.set(Arc::downgrade(&batch));
    tokio::spawn(unconstrained(async move {
        let sockets = batch.lock().take().unwrap_or_default();
        sockets.iter().for_each(BufferedSocket::send_in_batch);
    }));
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, DuplexStream, duplex};
    use tokio::task::yield_now;
    use tokio::time::timeout;

    use crate::limits::without_waiting;
    use crate::net::{BufferedSocket, Wake};

    fn queued(message: &[u8], room: usize) -> (BufferedSocket, DuplexStream) {
        let (near, far) = duplex(room);
        let socket = BufferedSocket::new(near);
        socket.append(|queue| queue.extend_from_slice(message));
        (socket, far)
    }

    #[tokio::test]
    async fn a_batch_sends_each_queue_once_and_none_that_was_given_up() {
        let [(kept, mut far), (given_up, _far)] = [(); 2].map(|()| queued(b"call", 64));
        let mut joined = pin!(kept.join_batch(Wake::UnlessSent));
        assert!(without_waiting(&mut joined).is_none());
        assert!(without_waiting(given_up.join_batch(Wake::UnlessSent)).is_none());
        assert_eq!((kept.sent(), given_up.sent()), (0, 0));

        yield_now().await;
        assert_eq!((kept.sent(), given_up.sent()), (4, 0));
        joined.await;
        kept.drain().await.unwrap();
        assert_eq!(far.read(&mut [0; 64]).await.unwrap(), 4);
    }

    #[tokio::test]
    async fn a_task_is_woken_if_its_socket_was_full_or_has_failed() {
        let send = |socket: BufferedSocket| {
            let sending = tokio::spawn(async move {
                socket.join_batch(Wake::UnlessSent).await;
                socket.drain().await
            });
            timeout(Duration::from_secs(20), sending)
        };
        let (socket, mut far) = queued(b"a long call", 4);
        let (sending, mut received) = (send(socket), Vec::new());
        let (sent, _) = tokio::join!(sending, far.read_to_end(&mut received));
        assert!(matches!(sent, Ok(Ok(Ok(())))));
        assert_eq!(received, b"a long call");

        let (socket, _) = queued(b"call", 64);
        assert!(matches!(send(socket).await, Ok(Ok(Err(_)))));
    }
}
