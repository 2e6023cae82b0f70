//! Defines a log line about one key, to which the key's controller can add fields.

use std::fmt;

use tracing::Level;

pub(crate) struct Line<'a> {
    pub level: Level,
    pub message: fmt::Arguments<'a>,
    /// This text comes from a server or a tenant, so it is logged as a quoted field.
    pub why: Option<&'a str>,
}

/// Logs a [`Line`] with extra fields. It matches on the level because `tracing` needs a constant there.
macro_rules! log_line {
    ($line:expr $(, $field:ident = $value:expr)*) => {{
        let $crate::runtime::log::Line { level, message, why } = *$line;
        match level {
            tracing::Level::ERROR => tracing::error!($($field = $value,)* why, "{message}"),
            tracing::Level::WARN => tracing::warn!($($field = $value,)* why, "{message}"),
            tracing::Level::INFO => tracing::info!($($field = $value,)* why, "{message}"),
            _ => tracing::debug!($($field = $value,)* why, "{message}"),
        }
    }};
}

pub(crate) use log_line;
