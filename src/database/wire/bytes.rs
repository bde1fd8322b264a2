//! Takes fields from the front of a message. A field that is cut short gives `None`.

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// An unsigned integer of up to 8 bytes, lowest first.
    pub fn little(&mut self, length: usize) -> Option<u64> {
        Some(self.take(length)?.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// An unsigned integer of up to 8 bytes, highest first.
    pub fn big(&mut self, length: usize) -> Option<u64> {
        Some(self.take(length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Up to the next zero byte, which is taken too.
    pub fn until_zero(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.byte().map(|_| text)
    }
}
