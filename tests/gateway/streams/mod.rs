//! WebSockets and event streams.
