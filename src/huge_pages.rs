//! The system's allocator, asking for huge pages for large blocks.
//!
//! Key tables and slabs are read at random. On small pages most such reads also miss the page
//! tables, which made rules with 200,000 keys a third slower. Many Linux systems give huge pages
//! only to those who ask.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

pub struct HugePages;

/// Asks the kernel to back a large block with huge pages, and gives the block back.
fn with_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_PAGE && !block.is_null() {
        let offset_in_page = block.addr() % PAGE;
        // SAFETY: the advice changes no content, and a refusal of it does no harm.
        unsafe { libc::madvise(block.wrapping_sub(offset_in_page).cast(), size + offset_in_page, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to `System` with its own arguments, and its result comes back unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        with_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        with_huge_pages(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
