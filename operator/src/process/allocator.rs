//! Keeps glibc's allocator from holding memory that the operator has freed.
//!
//! By default each thread has an arena whose free memory no other thread can use, and large blocks stay in
//! the arenas once a large block has been freed. A pass moves between threads, so a large platform would take
//! up to twice what it needs, and more than the Pod's limit.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub(super) fn configure() {
    // SAFETY: mallopt takes no pointer, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        // Otherwise each revision's buffers would go back to the kernel, and be paged in again.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn configure() {}
