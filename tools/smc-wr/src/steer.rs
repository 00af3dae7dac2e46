// SPDX-License-Identifier: GPL-2.0

//! `smc-wr steer`: a device's steering table.

use crate::{
    error::{Error, Exit, Result},
    kernel::layer::{Device, RustLayer, C_LAYER},
    name::Name,
    output::{self, list},
    stat::Sample,
};
use clap::ArgMatches;
use std::ffi::OsString;

/// `SMC_WR_STEERING_MAX`
const LONGEST: usize = 256;

fn parse(text: &str) -> Result<Vec<u32>> {
    let refuse = |message| Error::new(Exit::Usage, message);
    let entry = |word: &str| {
        let vector = word.parse();
        vector.map_err(|_| refuse(format!("'{}' is not a vector's number", Name::from(word))))
    };
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    let table: Vec<_> = words
        .filter(|word| !word.is_empty())
        .map(entry)
        .collect::<Result<_>>()?;
    match table.len() {
        1..=LONGEST => Ok(table),
        length => Err(refuse(format!(
            "a table has 1 to {LONGEST} entries, not {length}"
        ))),
    }
}

fn describe(device: &Device) -> String {
    if device.steering.is_empty() {
        return format!("{}: no link so far", device.name);
    }
    format!("{}: table {}", device.name, list(&device.steering, ","))
}

pub fn main(arguments: &ArgMatches) -> Result<()> {
    let table = arguments.get_many::<String>("table");
    let table = table.map(|words| parse(&list(words, ","))).transpose()?;
    let typed = arguments.get_one::<OsString>("device").map(Name::from);
    let devices = Sample::take(typed.as_ref())?.devices;
    let layer = RustLayer::find()?.ok_or(Error::new(Exit::Unsupported, C_LAYER))?;
    if devices.is_empty() {
        output::remark("this network namespace has no SMC-R device");
    }
    for (mut device, _) in devices {
        if let Some(table) = &table {
            device.steering.clone_from(table);
            layer.steer(&device)?;
        }
        output::print_line(&describe(&device))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_numbers_with_commas_or_spaces() {
        assert_eq!(parse(" 0, 3,1\t2\r\n").ok(), Some(vec![0, 3, 1, 2]));
        assert!(parse(&"0,".repeat(LONGEST)).is_ok());
        for bad in [
            "",
            "-1",
            "x",
            "0-3",
            "4294967296",
            &"0,".repeat(LONGEST + 1),
        ] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
