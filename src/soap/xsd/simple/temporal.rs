//! Dates, times and durations. They are read only to be checked; their text is what travels.

use std::cmp::Ordering;

/// One of XML Schema's date, time and duration types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Temporal {
    DateTime,
    Date,
    Time,
    YearMonth,
    Year,
    MonthDay,
    Month,
    Day,
    Duration,
}

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Moment {
    Instant { nanoseconds: i128, has_zone: bool },
    Duration { months: i128, nanoseconds: i128 },
}

/// The partial orders of sections 3.2.6.2 and 3.2.7.4.
impl PartialOrd for Moment {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (
                Self::Instant {
                    nanoseconds: mine,
                    has_zone,
                },
                Self::Instant {
                    nanoseconds: theirs,
                    has_zone: other_has_zone,
                },
            ) => (has_zone == other_has_zone || (mine - theirs).abs() > 14 * HOUR)
                .then(|| mine.cmp(theirs)),
            (
                Self::Duration {
                    months,
                    nanoseconds,
                },
                Self::Duration {
                    months: other_months,
                    nanoseconds: other_nanoseconds,
                },
            ) => {
                let orders = [(1696, 9), (1697, 2), (1903, 3), (1903, 7)].map(|(year, month)| {
                    let end = |months: i128, nanoseconds: i128| {
                        days_before(year, month + months) * DAY + nanoseconds
                    };
                    end(*months, *nanoseconds).cmp(&end(*other_months, *other_nanoseconds))
                });
                orders
                    .iter()
                    .all(|order| *order == orders[0])
                    .then_some(orders[0])
            }
            _ => None,
        }
    }
}

impl Temporal {
    pub fn example(self) -> &'static str {
        match self {
            Self::DateTime => "2024-03-01T10:00:00Z",
            Self::Date => "2024-03-01",
            Self::Time => "10:00:00",
            Self::YearMonth => "2024-03",
            Self::Year => "2024",
            Self::MonthDay => "--03-01",
            Self::Month => "--03",
            Self::Day => "---01",
            Self::Duration => "PT30M",
        }
    }

    pub fn accepts(self, text: &str) -> bool {
        self.parse(text).is_some()
    }

    /// Whether the text is plainly a date, though not in this type's form: a day without its
    /// time, or SQL's `2024-03-01 10:00:00`. Backends send these all the time.
    pub fn resembles(self, text: &str) -> bool {
        let Some((day, time)) = text
            .split_at_checked(10)
            .filter(|_| matches!(self, Self::Date | Self::DateTime))
        else {
            return false;
        };
        (Self::Date.accepts(day) || day == "0000-00-00")
            && time
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b"TZ :.+-".contains(&byte))
    }

    pub(super) fn parse(self, text: &str) -> Option<Moment> {
        let layout = match self {
            Self::DateTime => "y-m-dTt",
            Self::Date => "y-m-d",
            Self::Time => "t",
            Self::YearMonth => "y-m",
            Self::Year => "y",
            Self::MonthDay => "--m-d",
            Self::Month => "--m",
            Self::Day => "---d",
            Self::Duration => return Cursor(text.as_bytes()).duration(),
        };
        let mut cursor = Cursor(text.as_bytes());
        // A leap year and a long month, so that what is left out rules nothing out.
        let (mut year, mut month, mut day, mut time) = (1972, 12, 1, 0);
        for step in layout.bytes() {
            match step {
                b'y' => year = cursor.year()?,
                b'm' => month = cursor.two_digits(1, 12)?,
                b'd' => day = cursor.two_digits(1, 31)?,
                b't' => time = cursor.time()?,
                literal => cursor.expect(literal)?,
            }
        }
        let first = days_before(year, month);
        let has_zone = !cursor.0.is_empty();
        let offset = if has_zone { cursor.zone()? } else { 0 };
        let exists = day <= 28 || day <= days_before(year, month + 1) - first;
        (exists && cursor.0.is_empty()).then_some(Moment::Instant {
            nanoseconds: (first + day) * DAY + time - offset,
            has_zone,
        })
    }
}

/// Days from a fixed origin to the start of a month, which may lie outside 1 to 12.
fn days_before(year: i128, month: i128) -> i128 {
    // Years start in March here, so that the leap day comes last. Inputs have at most 15 digits.
    let months = (year * 12 + month - 3) as i64;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    i128::from(
        year * 365 + year.div_euclid(4) - year.div_euclid(100)
            + year.div_euclid(400)
            + (153 * month + 2) / 5,
    )
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, byte: u8) -> bool {
        self.expect(byte).is_some()
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(())
    }

    fn digits(&mut self) -> &'a [u8] {
        let (digits, rest) = self.0.split_at(
            self.0
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count(),
        );
        self.0 = rest;
        digits
    }

    fn two_digits(&mut self, min: i128, max: i128) -> Option<i128> {
        let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] = self.0 else {
            return None;
        };
        self.0 = rest;
        let value = i128::from((tens - b'0') * 10 + (ones - b'0'));
        (min..=max).contains(&value).then_some(value)
    }

    fn year(&mut self) -> Option<i128> {
        let (sign, digits) = (if self.take(b'-') { -1 } else { 1 }, self.digits());
        let year = number(digits, 4, if digits.starts_with(b"0") { 4 } else { 15 })?;
        (year != 0).then_some(sign * year)
    }

    fn fraction(&mut self) -> Option<i128> {
        if !self.take(b'.') {
            return Some(0);
        }
        let digits = self.digits();
        let kept = &digits[..digits.len().min(9)];
        Some(number(kept, 1, 9)? * 10_i128.pow(9 - kept.len() as u32))
    }

    fn hours_and_minutes(&mut self) -> Option<i128> {
        let hours = self.two_digits(0, 24)?;
        self.expect(b':')?;
        Some(hours * HOUR + self.two_digits(0, 59)? * MINUTE)
    }

    fn time(&mut self) -> Option<i128> {
        let start = self.hours_and_minutes()?;
        self.expect(b':')?;
        Some(start + self.two_digits(0, 59)? * SECOND + self.fraction()?)
            .filter(|time| *time <= DAY)
    }

    fn zone(&mut self) -> Option<i128> {
        if self.take(b'Z') {
            return Some(0);
        }
        let sign = if self.take(b'-') {
            -1
        } else {
            self.expect(b'+').map(|()| 1)?
        };
        self.hours_and_minutes()
            .filter(|offset| *offset <= 14 * HOUR)
            .map(|offset| sign * offset)
    }

    fn duration(mut self) -> Option<Moment> {
        let sign = if self.take(b'-') { -1 } else { 1 };
        self.expect(b'P')?;
        if !self.0.last()?.is_ascii_alphabetic() || self.0.ends_with(b"T") {
            return None;
        }
        let months = self.amount(b'Y') * 12 + self.amount(b'M');
        let mut nanoseconds = self.amount(b'D') * DAY;
        if self.take(b'T') {
            nanoseconds += self.amount(b'H') * HOUR + self.amount(b'M') * MINUTE;
            if !self.0.is_empty() {
                nanoseconds += number(self.digits(), 1, 20)? * SECOND + self.fraction()?;
                self.expect(b'S')?;
            }
        }
        self.0.is_empty().then_some(Moment::Duration {
            months: sign * months,
            nanoseconds: sign * nanoseconds,
        })
    }

    /// The number before this unit, or zero if the unit does not come next.
    fn amount(&mut self, unit: u8) -> i128 {
        let mut ahead = Cursor(self.0);
        let Some(amount) = number(ahead.digits(), 1, 15).filter(|_| ahead.take(unit)) else {
            return 0;
        };
        *self = ahead;
        amount
    }
}

fn number(digits: &[u8], shortest: usize, longest: usize) -> Option<i128> {
    (shortest..=longest).contains(&digits.len()).then(|| {
        digits
            .iter()
            .fold(0, |value, digit| value * 10 + i128::from(digit - b'0'))
    })
}

#[cfg(test)]
mod tests {
    use super::Temporal::*;

    #[test]
    fn only_real_dates_and_times_are_accepted() {
        for (kind, valid, invalid) in [
            (
                DateTime,
                "2024-02-29T24:00:00 0001-01-01T00:00:00.1234567-14:00 12024-03-01T10:00:00Z",
                "2023-02-29T10:00:00 2024-03-01 2024-03-01T10:00 2024-03-01T24:00:01 2024-03-01T10:00:00+15:00 2024-03-01T10:00:00. 0000-01-01T00:00:00",
            ),
            (
                Date,
                "2000-02-29 2024-03-01+01:00 -0044-03-15",
                "1900-02-29 2024-04-31 2024-3-1 01/02/2024 2024-03-01T10:00:00",
            ),
            (MonthDay, "--02-29", "--02-30"),
            (
                Duration,
                "P1Y2M3DT4H5M6.7S -PT1M P0D",
                "P PT P1DT P1H P1.5D P1M1Y 1D PT1",
            ),
        ] {
            valid
                .split(' ')
                .for_each(|text| assert!(kind.accepts(text), "{text}"));
            invalid
                .split(' ')
                .for_each(|text| assert!(!kind.accepts(text), "{text}"));
        }
    }

    #[test]
    fn order_is_unknown_where_a_zone_or_a_month_length_would_decide_it() {
        assert!(
            DateTime.parse("2024-03-01T10:00:00+02:00") < DateTime.parse("2024-03-01T09:00:00Z")
        );
        assert_eq!(
            DateTime
                .parse("2024-03-01T10:00:00")
                .partial_cmp(&DateTime.parse("2024-03-01T20:00:00Z")),
            None
        );
        assert!(Duration.parse("P1M") > Duration.parse("P27D"));
        assert_eq!(
            Duration.parse("P1M").partial_cmp(&Duration.parse("P30D")),
            None
        );
    }
}
