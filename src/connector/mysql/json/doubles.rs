//! MySQL 5.7 to 8.4 read a JSON number with RapidJSON's fast method: the digits become a double, which is then
//! multiplied or divided by a power of ten. That rounds twice, and one random double in nine ends up as its neighbour.
//! Nearly every double has another spelling that the method reads exactly, and the server shows it as usual.

use std::fmt;

/// A double's neighbours are told apart by 17 digits.
const SEARCHED_DIGITS: u32 = 18;
/// Each zero is one more chance of about a half. With more of them, the digits alone could overflow a double.
const MAX_ZEROS: u32 = 280;

/// Numbers that take each path through the fast method, and that it reads wrongly.
const SAMPLES: [Spelling; 5] = [
    Spelling { negative: false, digits: 9_187_219_868_413_551, zeros: 0, exponent: -16 },
    Spelling { negative: false, digits: 92_030_920_993_190_389, zeros: 0, exponent: 200 },
    Spelling { negative: false, digits: 149_550_533_094_443_561, zeros: 12, exponent: -40 },
    Spelling { negative: true, digits: 129_613_548_513_863_212, zeros: 12, exponent: -40 },
    Spelling { negative: false, digits: 79_334_078_207_170_746, zeros: 0, exponent: -320 },
];

/// How a server reads a number in JSON text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parser {
    Exact,
    Fast,
    Unknown,
}

/// A whole number and an exponent, such as `-12300e-4`.
#[derive(Clone, Copy)]
struct Spelling {
    negative: bool,
    digits: u64,
    /// How many zeros follow the digits.
    zeros: u32,
    exponent: i32,
}

impl Parser {
    /// Returns a query whose one value shows which parser the server has. Its version does not, since there are forks.
    pub fn probe() -> String {
        format!("SELECT CAST('[{}]' AS JSON) LIMIT 1", SAMPLES.map(|sample| sample.to_string()).join(","))
    }

    pub fn from_probe(answer: &str) -> Self {
        let numbers = answer.trim_matches(['[', ']']).split(',');
        let read: Vec<Option<f64>> = numbers.map(|number| number.trim().parse().ok()).collect();
        if read == SAMPLES.map(|sample| sample.to_string().parse().ok()) {
            Self::Exact
        } else if read == SAMPLES.map(|sample| Some(sample.read_fast(&Scale::new(sample.exponent)))) {
            Self::Fast
        } else {
            Self::Unknown
        }
    }

    /// Returns text that this parser reads as exactly `double`, which is finite and not zero.
    pub fn spell(self, double: f64) -> Option<String> {
        match self {
            Self::Exact => Some(format!("{double:e}")),
            Self::Fast => search(double).map(|spelling| spelling.to_string()),
            Self::Unknown => None,
        }
    }
}

/// Tries the usual digits, and then ever longer spellings.
fn search(double: f64) -> Option<Spelling> {
    let text = format!("{:e}", double.abs());
    let (mantissa, power) = text.split_once('e')?;
    let mantissa = mantissa.replace('.', "");
    let length = u32::try_from(mantissa.len()).ok()?;
    let exponent = power.parse::<i32>().ok()? + 1 - length.cast_signed();
    let usual = Spelling { negative: double < 0.0, digits: mantissa.parse().ok()?, zeros: 0, exponent };
    if usual.read_fast(&Scale::new(exponent)) == double {
        return Some(usual);
    }
    (length..=SEARCHED_DIGITS + MAX_ZEROS).find_map(|total| {
        let digits = usual.digits * 10_u64.pow(total.min(SEARCHED_DIGITS) - length);
        let exponent = exponent - (total - length).cast_signed();
        Spelling { digits, zeros: total.saturating_sub(SEARCHED_DIGITS), exponent, ..usual }.adjusted_to(double)
    })
}

impl Spelling {
    /// Changes the digits slightly, so that the fast method reads them as `double`. Larger digits never give a smaller
    /// result, so a binary search finds them.
    fn adjusted_to(self, double: f64) -> Option<Self> {
        let scale = Scale::new(self.exponent);
        let margin = self.digits >> 46;
        let mut range = self.digits - margin..self.digits + margin + 1;
        while !range.is_empty() {
            let middle = Self { digits: range.start.midpoint(range.end), ..self };
            match middle.read_fast(&scale).abs().total_cmp(&double.abs()) {
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Less => range.start = middle.digits + 1,
                std::cmp::Ordering::Greater => range.end = middle.digits,
            }
        }
        None
    }

    /// The method gathers digits in a 64-bit integer while they fit, and then in a double.
    fn read_fast(self, scale: &Scale) -> f64 {
        let largest = if self.negative { i64::MIN.unsigned_abs() } else { u64::MAX };
        let mut whole = self.digits;
        let mut zeros = self.zeros;
        while zeros > 0 && whole <= largest / 10 {
            whole *= 10;
            zeros -= 1;
        }
        let size = scale.apply((0..zeros).fold(whole as f64, |size, _| size * 10.0));
        if self.negative { -size } else { size }
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        write!(f, "{sign}{}{}e{}", self.digits, "0".repeat(self.zeros as usize), self.exponent)
    }
}

/// How the fast method applies an exponent. Below -308, it divides twice.
struct Scale {
    factor: f64,
    divisors: [f64; 2],
}

impl Scale {
    fn new(exponent: i32) -> Self {
        // `powi` does not always give the nearest double.
        let power = |exponent: i32| match exponent {
            ..=0 => 1.0,
            _ => format!("1e{exponent}").parse().unwrap_or(f64::NAN),
        };
        let divisors = [power((-exponent).min(f64::MAX_10_EXP)), power(-exponent - f64::MAX_10_EXP)];
        Self { factor: power(exponent), divisors }
    }

    fn apply(&self, number: f64) -> f64 {
        number * self.factor / self.divisors[0] / self.divisors[1]
    }
}
