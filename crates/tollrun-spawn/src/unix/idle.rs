//! Makes a process small before it waits for a long time.
#![expect(unsafe_code, reason = "it calls into the allocator, and unmaps pages")]

use std::fs;
use std::ops::Range;

use nix::libc;

/// Gives free heap back to the system, and lets go of the pages that this process has read from its
/// program. Those stay in the page cache, and come back when they are next used.
pub fn release_idle_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns memory that is not allocated.
    unsafe {
        libc::malloc_trim(0);
    }
    let maps = fs::read("/proc/self/smaps").unwrap_or_default();
    let program = fs::read_link("/proc/self/exe").unwrap_or_default();
    for pages in unchanged_pages(&String::from_utf8_lossy(&maps), &program.to_string_lossy()) {
        // SAFETY: the program stays mapped for as long as the process lives. These pages cannot be
        // written and equal its file, so the next access finds the same bytes.
        unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) };
    }
}

/// The read-only mappings of `file` in which no page has been changed, as relocation does to some.
fn unchanged_pages(smaps: &str, file: &str) -> Vec<Range<usize>> {
    let (mut mapping, mut found) = (None, Vec::new());
    for line in smaps.lines() {
        match line.split_whitespace().collect::<Vec<&str>>()[..] {
            ["Anonymous:", size, _] => found.extend(mapping.take().filter(|_| size == "0")),
            [range, "r--p" | "r-xp", ..] if !file.is_empty() && line.ends_with(file) => {
                let address = |text| usize::from_str_radix(text, 16).ok();
                mapping = range.split_once('-').and_then(|(a, b)| Some(address(a)?..address(b)?));
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_equals_the_programs_file_is_released() {
        let smaps = "1000-2000 r-xp 0 fe:00 7 /a b\nAnonymous: 0 kB\n\
            2000-3000 r--p 0 fe:00 7 /a b\nAnonymous: 4 kB\n\
            3000-4000 rw-p 0 fe:00 7 /a b\nAnonymous: 0 kB\n\
            4000-5000 r-xp 0 fe:00 8 /other\nAnonymous: 0 kB\n\
            5000-6000 r--p 0 fe:00 7 /a b\nAnonymous: 0 kB\n";
        assert_eq!(unchanged_pages(smaps, "/a b"), [0x1000..0x2000, 0x5000..0x6000]);
    }
}
