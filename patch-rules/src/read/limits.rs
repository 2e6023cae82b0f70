//! This module limits the size of rule files. Each limit is far above real use, and bounds memory.

use crate::model::{
    pattern::{MAX_REGEX_BYTES, Pattern},
    rules::Usage,
};

/// One rule file may have at most this many bytes.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// All the files of one [`Rules`](crate::Rules) together may have at most this many bytes.
pub const MAX_TOTAL_BYTES: usize = 8 << 20;
/// One [`Rules`](crate::Rules) may be made from at most this many files.
pub const MAX_FILES: usize = 1000;
pub(crate) const MAX_DEPTH: usize = 64;
const MAX_ALIASED_BYTES: usize = 4 << 20;
const MAX_VALUES: usize = 250_000;

type WithinLimits = Result<(), &'static str>;

impl Usage {
    pub fn file(&mut self, bytes: usize) -> WithinLimits {
        add(
            &mut 0,
            bytes,
            MAX_FILE_BYTES,
            "the file is larger than 4 MiB",
        )?;
        add(
            &mut self.files,
            1,
            MAX_FILES,
            "there are more than 1,000 files",
        )?;
        let why = "this file and those before it are larger than 8 MiB together";
        add(&mut self.text_bytes, bytes, MAX_TOTAL_BYTES, why)
    }

    pub fn values(&mut self, count: usize) -> WithinLimits {
        let why = "the files have more than 250,000 values up to here";
        add(&mut self.values, count, MAX_VALUES, why)
    }

    pub fn alias(&mut self, bytes: usize, values: usize) -> WithinLimits {
        let why = "aliases expand to more than 4 MiB";
        add(&mut self.aliased_bytes, bytes, MAX_ALIASED_BYTES, why)?;
        let why = "aliases expand the files to more than 250,000 values";
        add(&mut self.values, values, MAX_VALUES, why)
    }

    pub fn regex(&mut self, pattern: &Pattern) -> WithinLimits {
        let why = "the regexes up to here need more than 16 MiB; use fewer groups, or lower counts in {...}";
        add(&mut self.regex_bytes, pattern.bytes(), MAX_REGEX_BYTES, why)
    }
}

fn add(usage: &mut usize, more: usize, limit: usize, why: &'static str) -> WithinLimits {
    *usage = usage.saturating_add(more);
    if *usage > limit { Err(why) } else { Ok(()) }
}
