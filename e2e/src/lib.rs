//! Real control planes.
