//! Cuts a stream of JSON into messages: lines, documents that span or share lines, or the elements of one array.
//!
//! JSON Lines is cut at its newlines with no parsing. Anything else is measured by skipping over it.

use std::io::{self, Read};

use jiter::Jiter;
use memchr::{memchr, memchr_iter};
use wide::u8x16;

const READ_BYTES: usize = 64 << 10;
/// A verdict this close to the buffer's end may be due to a token that the end cut in two, such as `-Infinity`.
const LONGEST_TOKEN: usize = 12;
/// Left in the middle of a file by `cat`.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Document<'a> {
    pub bytes: &'a [u8],
    pub line: u64,
    /// Known not to be JSON. A line of JSON Lines is not examined, so false promises nothing.
    pub is_broken: bool,
    /// It was skipped for its size, and `bytes` is empty.
    pub is_oversized: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum JsonLayout {
    Unknown,
    Documents,
    /// The last document had a line to itself.
    Lines,
    InArray,
    AfterArray,
}

pub struct JsonSplitter<R> {
    reader: R,
    limit: usize,
    buffer: Vec<u8>,
    /// The unread bytes are `buffer[start..end]`.
    start: usize,
    end: usize,
    is_exhausted: bool,
    line: u64,
    /// The blanks before the read position, while nothing else precedes it on its line.
    indent: Option<usize>,
    layout: JsonLayout,
}

impl<R: Read> JsonSplitter<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self {
            reader,
            limit,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            is_exhausted: false,
            line: 1,
            indent: Some(0),
            layout: JsonLayout::Unknown,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Document<'_>>> {
        if !self.skip_to_message()? {
            return Ok(None);
        }
        let line = self.line;
        if let Some(length) = self.whole_line()? {
            self.start += length;
            self.indent = None;
            return Ok(Some(Document {
                bytes: &self.buffer[self.start - length..self.start],
                line,
                is_broken: false,
                is_oversized: false,
            }));
        }
        let document = self.document()?;
        let length = match document {
            Some(length) => length,
            None => self.broken_document()?,
        };
        if length > self.limit {
            self.skip_oversized_line()?;
            return Ok(Some(Document { bytes: &[], line, is_broken: true, is_oversized: true }));
        }
        let began_line = self.indent.is_some();
        self.advance(length);
        if self.layout != JsonLayout::InArray && document.is_some() {
            let rest = self.unread().iter().find(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
            let is_alone = began_line && self.line == line && rest == Some(&b'\n');
            self.layout = if is_alone { JsonLayout::Lines } else { JsonLayout::Documents };
        }
        let bytes = self.buffer[self.start - length..self.start].trim_ascii_end();
        Ok(Some(Document { bytes, line, is_broken: document.is_none(), is_oversized: false }))
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr_iter(b'\n', &self.unread()[..length]).count() as u64;
        self.start += length;
        self.indent = None;
    }

    /// Reads more, unless the input has ended or more than a message's worth is unread.
    fn fill(&mut self) -> io::Result<bool> {
        let had = self.end - self.start;
        if self.is_exhausted || had > self.limit + LONGEST_TOKEN {
            return Ok(false);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, had);
        // Callers scan from the start again, so a long message has to double each time to keep that linear.
        let wanted = if had < READ_BYTES { had + 1 } else { (2 * had).min(self.limit + LONGEST_TOKEN + 1) };
        self.buffer.resize(self.buffer.len().max(wanted + READ_BYTES), 0);
        while self.end < wanted && !self.is_exhausted {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(count) => (self.end, self.is_exhausted) = (self.end + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.end > had)
    }

    /// Applies `scan` to the unread bytes, with more of them until it has an answer or there are no more.
    fn scan<T>(&mut self, scan: impl Fn(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
        loop {
            let found = scan(self.unread());
            if found.is_some() || !self.fill()? {
                return Ok(found);
            }
        }
    }

    /// Passes over blanks and an array's punctuation. False at the end of the input.
    fn skip_to_message(&mut self) -> io::Result<bool> {
        while let Some(byte) = self.scan(|unread| unread.first().copied())? {
            match (byte, self.layout) {
                (b'\n', _) => (self.line, self.indent) = (self.line + 1, Some(0)),
                // 0x1e opens each record of a JSON text sequence, as `jq --seq` writes it.
                (b' ' | b'\t' | b'\r' | 0x1e, _) => self.indent = self.indent.map(|indent| indent + 1),
                (0xef, _) if self.scan(|unread| unread.get(..3).map(|head| head == BYTE_ORDER_MARK))? == Some(true) => {
                    self.start += BYTE_ORDER_MARK.len() - 1;
                }
                (b',', layout) if layout == JsonLayout::InArray || self.indent.is_none() => {}
                (b']', JsonLayout::InArray) => self.layout = JsonLayout::AfterArray,
                (b'[', layout)
                    if layout == JsonLayout::AfterArray || (layout == JsonLayout::Unknown && self.opens_array()?) =>
                {
                    (self.layout, self.indent) = (JsonLayout::InArray, None);
                }
                _ => return Ok(true),
            }
            self.start += 1;
        }
        if self.layout == JsonLayout::InArray {
            return Err(io::Error::other(format!("it ends at line {} with its JSON array still open", self.line)));
        }
        Ok(false)
    }

    /// Tells the array that holds all messages from the first of many lines that are arrays, and from `[INFO] ...`.
    fn opens_array(&mut self) -> io::Result<bool> {
        let second_line = |unread: &[u8]| {
            let newline = memchr(b'\n', unread)?;
            (!unread[newline..].trim_ascii_start().is_empty()).then_some(newline)
        };
        if let Some(newline) = self.scan(second_line)? {
            let first_line = &self.unread()[..newline];
            return Ok(match measure(first_line) {
                Ok(_) => false,
                Err(stop) => stop + 1 >= newline || first_line[1..].trim_ascii_start().starts_with(b"{"),
            });
        }
        Ok(true)
    }

    /// The length of the line ahead if, by its ends, it is one more line of JSON Lines.
    fn whole_line(&mut self) -> io::Result<Option<usize>> {
        if self.layout != JsonLayout::Lines || self.indent.is_none() {
            return Ok(None);
        }
        let Some(stop) = self.scan(newline_or_joint)? else { return Ok(None) };
        let line = self.unread()[..stop].trim_ascii_end();
        let is_whole = self.unread()[stop] == b'\n' && matches!(line, [b'{', .., b'}']) && line.len() <= self.limit;
        Ok(is_whole.then_some(line.len()))
    }

    /// The length of the JSON value ahead, unless it is malformed or other text follows it on its line.
    fn document(&mut self) -> io::Result<Option<usize>> {
        let settled = |unread: &[u8]| {
            let verdict = measure(unread);
            let (Ok(stop) | Err(stop)) = verdict;
            let ends_line = verdict.is_ok() && unread[stop..].starts_with(b"\n");
            (ends_line || unread[stop.min(unread.len())..].trim_ascii_start().len() > LONGEST_TOKEN).then_some(verdict)
        };
        let Ok(length) = self.scan(settled)?.unwrap_or_else(|| measure(self.unread())) else { return Ok(None) };
        let (document, rest) = self.unread().split_at(length);
        let ends_cleanly = match rest.iter().find(|byte| !matches!(byte, b' ' | b'\t')) {
            None | Some(b'\n' | b'\r') => true,
            Some(b',' | b']') if self.layout == JsonLayout::InArray => true,
            Some(b',' | b'{' | b'[' | b'n' | 0xef) if document.ends_with(b"}") => {
                rest.trim_ascii_start().first() != Some(&b'n') || rest.trim_ascii_start().starts_with(b"null")
            }
            Some(b'{') => document == b"null",
            Some(_) => false,
        };
        Ok(ends_cleanly.then_some(length))
    }

    /// The length of the malformed message ahead, so that it counts once and spoils no other.
    fn broken_document(&mut self) -> io::Result<usize> {
        let (layout, indent) = (self.layout, self.indent.unwrap_or(0));
        let is_in_array = layout == JsonLayout::InArray;
        let spans_lines = layout != JsonLayout::Lines && self.unread().starts_with(b"{");
        let end = self.scan(|unread| {
            if spans_lines || is_in_array { broken_end(unread, indent, is_in_array) } else { memchr(b'\n', unread) }
        })?;
        Ok(end.unwrap_or(self.unread().len()).max(1))
    }

    fn skip_oversized_line(&mut self) -> io::Result<()> {
        if self.layout == JsonLayout::InArray || memchr(b'\n', &self.unread()[..self.limit]).is_some() {
            let why = format!("the document at line {} is larger than {} MiB", self.line, self.limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        loop {
            let newline = memchr(b'\n', self.unread());
            self.advance(newline.unwrap_or(self.unread().len()));
            if newline.is_some() || !self.fill()? {
                return Ok(());
            }
        }
    }
}

/// Finds the first newline, or `}` that another document may follow directly, as where `cat` has joined a file that lacks
/// its last newline to the next. This is the only pass over the bytes of JSON Lines before they are decoded.
fn newline_or_joint(bytes: &[u8]) -> Option<usize> {
    const LANES: usize = 16;
    let mut start = 0;
    while let Some(window) = bytes[start..].first_chunk::<{ LANES + 1 }>() {
        let (these, next) = (u8x16::from_array(*window.first_chunk()?), u8x16::from_array(*window.last_chunk()?));
        let is = |lanes: u8x16, byte| lanes.simd_eq(u8x16::splat(byte));
        let stops =
            (is(these, b'\n') | (is(these, b'}') & (is(next, b'{') | is(next, BYTE_ORDER_MARK[0])))).to_bitmask();
        if stops != 0 {
            return Some(start + stops.trailing_zeros() as usize);
        }
        start += LANES;
    }
    (start..bytes.len()).find(|at| matches!(bytes[*at..], [b'\n', ..] | [b'}', b'{' | 0xef, ..]))
}

/// Where the first JSON value in `bytes` ends, or where it goes wrong.
fn measure(bytes: &[u8]) -> Result<usize, usize> {
    let mut parser = Jiter::new(bytes).with_allow_inf_nan();
    parser.next_skip().map(|()| parser.current_index()).map_err(|error| error.index)
}

/// Finds the end of a malformed document by its brackets or, where those never close, by the next one's indent.
fn broken_end(bytes: &[u8], indent: usize, is_in_array: bool) -> Option<usize> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'\n' => {
                let rest = &bytes[index + 1..];
                let blanks = rest.iter().position(|byte| !matches!(byte, b' ' | b'\t'))?;
                let starts_another = blanks <= indent && rest[blanks] == b'{';
                let closes_array = is_in_array && rest.starts_with(b"]");
                if depth == 0 || starts_another || closes_array {
                    return Some(index);
                }
                (is_quoted, is_escaped) = (false, false);
            }
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_quoted,
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b',' | b']' if depth == 0 && is_in_array => return Some(index),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands over a few bytes at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut into[..self.1])
        }
    }

    /// Each message after its line number, without blanks.
    fn cut(input: &[u8], step: usize, limit: usize) -> io::Result<Vec<String>> {
        let mut documents = JsonSplitter::new(Trickle(input, step), limit);
        let mut all = Vec::new();
        while let Some(document) = documents.next()? {
            let text: String = String::from_utf8_lossy(document.bytes).split_whitespace().collect();
            let text = if document.is_oversized { "oversized".to_owned() } else { text.replace('"', "'") };
            all.push(format!("{}:{text}", document.line));
        }
        Ok(all)
    }

    #[test]
    fn layouts_are_cut_alike_however_the_bytes_arrive() {
        let cases: &[(&str, &str, &[&str])] = &[
            ("lines", "{'a':1}\r\n\n{'a':2}\nnull\n{'a':3}", &["1:{'a':1}", "3:{'a':2}", "4:null", "5:{'a':3}"]),
            ("joined", "{'a':1}{'a':2} {'a':3}null{}", &["1:{'a':1}", "1:{'a':2}", "1:{'a':3}", "1:null", "1:{}"]),
            ("cat", "{}\n{'a':'}{'}\n{}{}\n\u{feff}{}\n", &["1:{}", "2:{'a':'}{'}", "3:{}", "3:{}", "4:{}"]),
            ("pretty", "{\n 'a': {}\n}\n{'a':\n[\n{}\n]}\n", &["1:{'a':{}}", "4:{'a':[{}]}"]),
            ("lines, then pretty", "{}\n{\n 'a': 1\n}\n{}\n", &["1:{}", "2:{'a':1}", "5:{}"]),
            ("array", "[{'a':1},null,12345]\n", &["1:{'a':1}", "1:null", "1:12345"]),
            ("pretty array", "[\n {\n  'a': 1\n },\n {},\n]\n[{}]", &["2:{'a':1}", "5:{}", "7:{}"]),
            ("array of a line each", "[{'a':1},\n{'a':2}]", &["1:{'a':1}", "2:{'a':2}"]),
            ("empty array", "[]", &[]),
            ("lines of arrays", "[1,2]\n[3]\n", &["1:[1,2]", "2:[3]"]),
            ("lines with commas", "{'a':1},\n{'a':2},\n", &["1:{'a':1}", "2:{'a':2}"]),
            ("log line first", "[INFO] up\n{}\n", &["1:[INFO]up", "2:{}"]),
            ("cut line", "{}\n{'a':\n{'a':2}\n{'a':3}\n", &["1:{}", "2:{'a':", "3:{'a':2}", "4:{'a':3}"]),
            ("cut first line", "{'a':'x\n{'a':2}\n", &["1:{'a':'x", "2:{'a':2}"]),
            ("text after a value", "{} no\n1,2\n", &["1:{}no", "2:1,2"]),
            ("bad pretty", "{\n 'a': x,\n 'b': 1\n}\n{\n 'a':\n{\n}\n}", &["1:{'a':x,'b':1}", "5:{'a':{}}"]),
            ("bad element", "[{'a':1,},oops,{'a':2}]", &["1:{'a':1,}", "1:oops", "1:{'a':2}"]),
            ("unclosed element", "[\n {'a':1,\n {'a':2}\n]", &["2:{'a':1,", "3:{'a':2}"]),
        ];
        for (name, input, expected) in cases {
            for step in [1, 2, 7, 4096] {
                assert_eq!(cut(input.replace('\'', "\"").as_bytes(), step, 1000).unwrap(), *expected, "{name}, {step}");
            }
        }
    }

    #[test]
    fn a_line_over_the_limit_is_skipped_and_a_document_is_refused() {
        let long = format!("\"{}\"", "x".repeat(300));
        for step in [5, 4096] {
            let lines = format!("{{}}\n{{\"a\":{long}}}\n{{}}\n");
            assert_eq!(cut(lines.as_bytes(), step, 100).unwrap(), ["1:{}", "2:oversized", "3:{}"]);
            let pretty = cut(format!("{{\n\"a\":{long}\n}}").as_bytes(), step, 100);
            assert_eq!(pretty.unwrap_err().kind(), io::ErrorKind::FileTooLarge);
            let array = format!("[{}{{}}]", "{},".repeat(200));
            assert_eq!(cut(array.as_bytes(), step, 100).unwrap().len(), 201, "the limit is on one element");
        }
    }

    #[test]
    fn joined_files_are_parted_wherever_the_joint_lies() {
        for (padding, mark) in (0..40).flat_map(|length| ["", "\u{feff}"].map(|mark| ("x".repeat(length), mark))) {
            let input = format!("{{}}\n{{\"a\":\"{padding}\"}}{mark}{{}}\n{}", "{}\n".repeat(8));
            let documents = cut(input.as_bytes(), 4096, 1000).unwrap();
            assert_eq!(documents[1..4], [format!("2:{{'a':'{padding}'}}"), "2:{}".into(), "3:{}".into()]);
        }
    }

    #[test]
    fn an_array_that_never_closes_is_an_error() {
        assert!(cut(b"[{},\n{}", 4096, 100).unwrap_err().to_string().contains("still open"));
    }

    #[test]
    fn any_bytes_are_cut_to_the_end() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["{", "}", "[", "]", "\"", "\\", ",", ":", "\n", " ", "1", "null", "\"a\":", "\u{feff}", "{}\n"];
        for _ in 0..2000 {
            let input: String = (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let [whole, trickled] = [4096, 3].map(|step| cut(input.as_bytes(), step, 1000).ok());
            assert!(whole.as_ref().is_none_or(|documents| documents.len() <= input.len()), "{input:?}");
            assert_eq!(whole.is_some(), trickled.is_some(), "{input:?}");
            cut(input.as_bytes(), 3, 8).ok();
        }
    }
}
