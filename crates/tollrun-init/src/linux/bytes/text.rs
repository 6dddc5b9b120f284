//! Strings in buffers of a fixed size, and numbers as text.
//!
//! `core::fmt` and `str::parse` are not used, because they can panic.

use core::ffi::CStr;

const PATH_MAX: usize = 4096;

/// A C string in a buffer of a fixed size. Adding what does not fit gives `None`.
#[derive(Debug)]
pub(crate) struct Text<const SIZE: usize = PATH_MAX> {
    bytes: [u8; SIZE],
    length: usize,
}

impl<const SIZE: usize> Text<SIZE> {
    /// Unless it is inlined, the buffer is made in one place and then copied to another.
    #[inline]
    pub(crate) fn new() -> Self {
        Self { bytes: [0; SIZE], length: 0 }
    }

    /// The parts, one after the other.
    pub(crate) fn join(parts: &[&[u8]]) -> Option<Self> {
        let mut text = Self::new();
        parts.iter().try_for_each(|part| text.push(part)).map(|()| text)
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Option<()> {
        let (nul, room) =
            self.bytes.get_mut(self.length..)?.get_mut(..=bytes.len())?.split_last_mut()?;
        room.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
        *nul = 0;
        self.length = self.length.saturating_add(bytes.len());
        Some(())
    }

    /// Adds a slash and a name.
    pub(crate) fn push_name(&mut self, name: &[u8]) -> Option<()> {
        self.push(b"/").and(self.push(name))
    }

    /// Replaces the text by what `fill` writes. That returns how many bytes it wrote.
    pub(crate) fn fill<E>(
        &mut self,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let filled = fill(self.bytes.get_mut(..SIZE - 1).unwrap_or_default());
        self.truncate(*filled.as_ref().unwrap_or(&0));
        filled.map(drop)
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        if let Some(end) = self.bytes.get_mut(length) {
            (*end, self.length) = (0, length);
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub(crate) fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

pub(crate) fn decimal(number: u32) -> Text<16> {
    let (mut digits, mut rest) = ([b'0'; 10], number);
    for digit in digits.iter_mut().rev() {
        (*digit, rest) = (hex_digit((rest % 10).into()), rest / 10);
    }
    let mut digits = digits.as_slice();
    while let [b'0', shorter @ ..] = digits
        && !shorter.is_empty()
    {
        digits = shorter;
    }
    Text::join(&[digits]).unwrap_or_else(Text::new)
}

/// The last `DIGITS` hexadecimal digits of the number, in lower case.
pub(crate) fn hexadecimal<const DIGITS: usize>(number: u64) -> [u8; DIGITS] {
    let (mut digits, mut rest) = ([0; DIGITS], number);
    for digit in digits.iter_mut().rev() {
        (*digit, rest) = (hex_digit(rest), rest / 16);
    }
    digits
}

fn hex_digit(number: u64) -> u8 {
    let [low_byte, ..] = number.to_le_bytes();
    b"0123456789abcdef".get(usize::from(low_byte % 16)).copied().unwrap_or(b'0')
}

/// It gives `None` unless the bytes are all digits, and there is at least one.
pub(crate) fn parse_decimal(digits: &[u8]) -> Option<i32> {
    parse_number(digits, 10)
}

/// The same for a number in any base up to 16.
pub(crate) fn parse_number<T: TryFrom<u64>>(digits: &[u8], base: u8) -> Option<T> {
    digits.first()?;
    let add = |number: u64, digit: &u8| {
        let value = (0..base).find(|&it| hex_digit(it.into()) == digit.to_ascii_lowercase())?;
        number.checked_mul(base.into())?.checked_add(value.into())
    };
    digits.iter().try_fold(0, add)?.try_into().ok()
}

/// `THREAD/FILE`, which is relative to `/proc`. That is init's working directory.
pub(crate) fn proc_path(thread: u32, file: &[u8]) -> Option<Text<64>> {
    Text::join(&[decimal(thread).as_bytes(), b"/", file])
}

/// A path in `/proc` that leads to the file behind one of a thread's descriptors.
pub(crate) fn descriptor_of(thread: u32, fd: i32) -> Option<Text<64>> {
    let file = Text::<32>::join(&[b"fd/", decimal(fd.try_into().ok()?).as_bytes()])?;
    proc_path(thread, file.as_bytes())
}

/// A path that leads to the file behind one of this process's descriptors. It is relative to
/// `/proc` too.
pub(crate) fn descriptor_path(fd: i32) -> Option<Text<64>> {
    Text::join(&[b"self/fd/", decimal(fd.try_into().ok()?).as_bytes()])
}

/// Whether `part` occurs in `whole`.
pub(crate) fn contains(whole: &[u8], part: &[u8]) -> bool {
    (0..whole.len()).any(|start| whole.get(start..).is_some_and(|rest| rest.starts_with(part)))
}

#[cfg(test)]
mod tests {
    use std::format;

    use super::*;

    #[test]
    fn numbers_are_written_and_read_as_std_does() {
        for number in [0, 1, 9, 10, 1005, i32::MAX.cast_unsigned(), u32::MAX] {
            let text = format!("{number}");
            assert_eq!(decimal(number).as_bytes(), text.as_bytes());
            assert_eq!(parse_decimal(text.as_bytes()), text.parse().ok());
            assert_eq!(hexadecimal::<16>(number.into()), format!("{number:016x}").as_bytes());
        }
        assert_eq!([&b""[..], b"-1", b"1a", b"self"].map(parse_decimal), [None; 4]);
    }

    #[test]
    fn what_does_not_fit_beside_the_nul_is_refused() {
        let mut text = Text::<4>::join(&[b"a", b"b"]).unwrap();
        assert_eq!((text.push(b"cd"), text.as_c_str()), (None, c"ab"));
        assert_eq!((text.push(b"c"), text.as_c_str()), (Some(()), c"abc"));
    }
}
