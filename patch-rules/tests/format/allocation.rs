//! Counts allocations. `apply` runs on every status write, so it should make none.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use crate::{HOST_POD, apply, object, rules};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

/// What `work` gives, and the most memory that it held, in MiB.
pub fn peak_of<T>(work: impl FnOnce() -> T) -> (T, isize) {
    HELD.set(0);
    PEAK.set(0);
    (work(), PEAK.get() >> 20)
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn rules_that_change_nothing_allocate_nothing() {
    let rules = rules(&[
        "keep: [a, 'l[*].v', 'l[name=b]', missing.deep.field]",
        r#"ignore: ['m["x/*"]', 'l[*].missing[*].field']"#,
        r#"when: [{path: a, in: [0, 1]}], remove: ['m["z/*"]', 'l[name=c]']"#,
        "set: {path: m.b, value: text}",
        "rewrite: {path: 'l[*].name', prefix: {from: z, to: zz}}",
    ]);
    let current = object("{a: 1, l: [{name: a, v: {w: 1}}, {name: b}], m: {x/a: 1, b: text}}");
    let mut desired = current.clone();
    let mut differing = object("{a: 2}");

    let before = ALLOCATIONS.get();
    apply(&rules, &HOST_POD, Some(&current), &mut desired);
    assert_eq!(ALLOCATIONS.get(), before);

    apply(&rules, &HOST_POD, Some(&current), &mut differing);
    assert!(ALLOCATIONS.get() > before);
}
