//! Guarded publish and subscribe.
