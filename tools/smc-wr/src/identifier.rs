// SPDX-License-Identifier: GPL-2.0

//! The rules for EIDs and pnetids.

pub const EID_LENGTH: usize = 32;
pub const PNETID_LENGTH: usize = 16;

fn parse(text: &str, longest: usize, punctuation: &str, rule: &str) -> Result<String, String> {
    let text = text.trim().to_ascii_uppercase();
    let allowed = |c: &char| c.is_ascii_alphanumeric() || punctuation.contains(*c);
    if let Some(bad) = text.chars().find(|c| !allowed(c)) {
        Err(format!("it holds {bad:?}, but takes only {rule}"))
    } else if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Err("it must start with a letter or a digit".into())
    } else if text.len() > longest {
        Err(format!("it is longer than {longest} characters"))
    } else {
        Ok(text)
    }
}

pub fn eid(text: &str) -> Result<String, String> {
    parse(text, EID_LENGTH, ".-", "letters, digits, '.' and '-'")
}

pub fn pnetid(text: &str) -> Result<String, String> {
    parse(text, PNETID_LENGTH, "", "letters and digits")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spaces_are_forgiven() {
        assert_eq!(eid(" rack-1.a "), Ok("RACK-1.A".into()));
        assert_eq!(pnetid("net1\n"), Ok("NET1".into()));
    }

    #[test]
    fn the_kernels_limits_hold() {
        assert!(eid(&"A".repeat(32)).is_ok() && eid(&"A".repeat(33)).is_err());
        assert!(pnetid(&"A".repeat(16)).is_ok() && pnetid(&"A".repeat(17)).is_err());
        for bad in ["", " ", "-A", "A B", "É"] {
            assert!(eid(bad).is_err(), "{bad}");
        }
        assert!(pnetid("A-B").is_err());
    }
}
