// SPDX-License-Identifier: GPL-2.0

//! The screen and the keys of `top`.

use nix::{
    errno::Errno,
    poll::{poll, PollFd, PollFlags, PollTimeout},
    sys::{
        signal::{SigSet, Signal},
        signalfd::SignalFd,
        termios::{tcgetattr, tcsetattr, LocalFlags, SetArg, SpecialCharacterIndices, Termios},
    },
    unistd::read,
};
use std::{
    env,
    io::{self, IsTerminal},
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};
use terminal_size::{terminal_size, Height, Width};

const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

/// A terminal that passes keys on at once and unseen, until this is dropped.
struct Keys {
    input: OwnedFd,
    original: Termios,
}

impl Keys {
    /// For each wait, because a shell puts its own settings back when it stops us.
    fn grab(&self) -> nix::Result<()> {
        let mut settings = self.original.clone();
        settings.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO;
        if let Some(least) = settings
            .control_chars
            .get_mut(SpecialCharacterIndices::VMIN as usize)
        {
            *least = 1;
        }
        tcsetattr(&self.input, SetArg::TCSANOW, &settings)
    }

    /// A terminal that has gone counts too.
    fn say_quit(&self) -> bool {
        let mut key = [0];
        read(&self.input, &mut key) != Ok(1) || key.eq_ignore_ascii_case(b"q")
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = tcsetattr(&self.input, SetArg::TCSANOW, &self.original);
    }
}

/// Cuts `text` down to a screen, and leaves the last row to the cursor.
fn fit(text: &str, columns: usize, rows: usize) -> Vec<String> {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let (all, room) = (lines.len(), rows.saturating_sub(1).max(1));
    if all > room {
        lines.truncate(room - 1);
        lines.push(format!(
            "and {} more lines; see 'smc-wr stat'",
            all - lines.len()
        ));
    }
    let cut = |line: &String| line.chars().take(columns).collect();
    lines.iter().map(cut).collect()
}

pub struct Terminal {
    keys: Option<Keys>,
    /// Those that end us, caught so that the terminal gets its settings back.
    signals: SignalFd,
}

impl Terminal {
    /// Returns `None` unless the output is a terminal that can move its cursor.
    pub fn open() -> io::Result<Option<Self>> {
        if !io::stdout().is_terminal() || env::var_os("TERM").is_none_or(|name| name == "dumb") {
            return Ok(None);
        }
        Self::with_input(io::stdin().as_fd().try_clone_to_owned()?).map(Some)
    }

    fn with_input(input: OwnedFd) -> io::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]);
        signals.thread_block()?;
        let original = tcgetattr(&input).ok();
        Ok(Self {
            keys: original.map(|original| Keys { input, original }),
            signals: SignalFd::new(&signals)?,
        })
    }

    /// What to print to have `text` alone on the screen.
    pub fn paint(&self, text: &str) -> String {
        let (Width(columns), Height(rows)) = terminal_size().unwrap_or((Width(80), Height(24)));
        let lines = fit(text, columns.into(), rows.into());
        let lines = lines.iter().map(|line| format!("{CLEAR_LINE}{line}\n"));
        format!("{HOME}{}{CLEAR_BELOW}", lines.collect::<String>())
    }

    /// Waits that long, unless the user has had enough.
    pub fn quits_within(&self, time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        let mut sources = vec![PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)];
        if let Some(keys) = &self.keys {
            keys.grab()?;
            sources.push(PollFd::new(keys.input.as_fd(), PollFlags::POLLIN));
        }
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match poll(
                &mut sources,
                PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
            ) {
                Ok(0) => return Ok(false),
                Ok(_) => {
                    let signalled = sources.first().and_then(PollFd::any) == Some(true);
                    if signalled || self.keys.as_ref().is_some_and(Keys::say_quit) {
                        return Ok(true);
                    }
                }
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nix::{pty::openpty, sys::signal::raise, unistd::write};

    #[test]
    fn a_screen_never_scrolls_or_wraps() {
        assert_eq!(fit("abcdefghij\nb\nc\n", 6, 4), ["abcdef", "b", "c"]);
        assert_eq!(fit("a\nb\nc\nd\n", 6, 4), ["a", "b", "and 2 "]);
        assert_eq!(fit("a\nb\n", 3, 0), ["and"]);
    }

    #[test]
    fn q_or_a_signal_quits_and_the_settings_come_back() -> io::Result<()> {
        let pty = openpty(None, None)?;
        let echoes = || tcgetattr(&pty.slave).map(|s| s.local_flags.contains(LocalFlags::ECHO));
        let terminal = Terminal::with_input(pty.slave.try_clone()?)?;
        write(&pty.master, b"x")?;
        assert!(!terminal.quits_within(Duration::from_millis(10))? && !echoes()?);
        write(&pty.master, b"q")?;
        assert!(terminal.quits_within(Duration::from_secs(60))?);
        raise(Signal::SIGTERM)?;
        assert!(terminal.quits_within(Duration::from_secs(60))?);
        drop(terminal);
        assert!(echoes()?);
        Ok(())
    }
}
