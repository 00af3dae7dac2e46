// SPDX-License-Identifier: GPL-2.0

//! Device names, which the kernel lets hold nearly any byte.

use crate::{
    error::{Error, Exit, Result},
    output::list,
};
use std::{ffi::OsStr, fmt, os::unix::ffi::OsStrExt};

#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Name(pub Vec<u8>);

impl<T: AsRef<OsStr> + ?Sized> From<&T> for Name {
    fn from(text: &T) -> Self {
        Self(text.as_ref().as_bytes().to_vec())
    }
}

/// Printable ASCII alone, so that no name can steer a terminal. No two names print the same.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &byte in &self.0 {
            match byte {
                b' '..=b'~' if byte != b'\\' => write!(f, "{}", char::from(byte))?,
                _ => write!(f, "\\x{byte:02x}")?,
            }
        }
        Ok(())
    }
}

impl Name {
    /// One word for a shell, which `choose` takes for this name.
    pub fn quoted(&self) -> String {
        let text = self.to_string();
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !text.is_empty() && text.chars().all(plain) {
            text
        } else {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
    }

    /// Finds what the user meant by this name, forgiving letter case and stray spaces.
    pub fn choose<'a, T>(
        &self,
        kind: &str,
        among: &'a [T],
        name_of: impl Fn(&T) -> &Name,
    ) -> Result<&'a T> {
        let trimmed = self.0.trim_ascii();
        let rules: [&dyn Fn(&Name) -> bool; 3] = [
            &|name| name == self,
            &|name| name.to_string().as_bytes() == trimmed,
            &|name| name.0.trim_ascii().eq_ignore_ascii_case(trimmed),
        ];
        let names = |items: &[&T]| list(items.iter().map(|item| name_of(item).quoted()), ", ");
        for rule in rules {
            let found: Vec<_> = among.iter().filter(|item| rule(name_of(item))).collect();
            match found.as_slice() {
                [] => {}
                [only] => return Ok(only),
                several => {
                    let message = format!("'{self}' could be any of {}", names(several));
                    return Err(Error::new(Exit::Usage, message));
                }
            }
        }
        let others = match among {
            [] => "none".into(),
            _ => names(&among.iter().collect::<Vec<_>>()),
        };
        let message = format!("there is no {kind} '{self}'; this network namespace has {others}");
        Err(Error::new(Exit::Usage, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(typed: &str) -> std::result::Result<String, String> {
        let names = ["eth0", "Twin", "twin", "a\x1b[m"].map(Name::from);
        let found = Name::from(typed).choose("device", &names, |name| name);
        found.map(Name::to_string).map_err(|e| e.to_string())
    }

    #[test]
    fn case_and_spaces_are_forgiven() {
        assert_eq!(pick(" ETH0\t"), Ok("eth0".into()));
        assert_eq!(pick(" Twin "), Ok("Twin".into()));
        assert_eq!(
            pick("TWIN"),
            Err("'TWIN' could be any of Twin, twin".into())
        );
        assert!(pick("eth").is_err_and(|message| message.contains("has eth0, Twin")));
    }

    #[test]
    fn a_printed_name_finds_its_device() {
        assert_eq!(pick(r"a\x1b[m"), Ok(r"a\x1b[m".into()));
    }

    #[test]
    fn odd_bytes_stay_text() {
        assert_eq!(Name(b"\n\\\xff".to_vec()).to_string(), r"\x0a\x5c\xff");
        assert_eq!(Name::from("a'$(b)").quoted(), r"'a'\''$(b)'");
    }
}
