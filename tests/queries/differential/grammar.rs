//! The queries that are generated.
//!
//! In a form, `$i`, `$n`, `$s`, `$d`, `$m` and `$b` stand for an expression that gives an integer, a decimal, a text,
//! a date, a timestamp and a boolean. `$v` is any of them, and the same kind throughout a query. `$c` is the column of
//! that kind, `$$` is `$`, and `{a¦b}` is one of its choices. The forms of a list are separated by `;`.

use fastrand::Rng;

const ROWS: usize = 14;
const MAX_DEPTH: u32 = 3;
const KINDS: &str = "insdmb";
const COLUMNS: [&str; 6] = ["x.k", "x.p", "x.s", "x.d", "x.m", "(x.k > 0)"];
const CONSTANTS: [&str; 6] = [
    "{0¦1¦1¦2¦3¦(-1)¦(-7)¦100¦2147483647}",
    "{0.00¦0.50¦1.00¦1.50¦2.50¦(-2.50)¦(-0.01)¦9999999.99}",
    "{''¦'a'¦'a'¦'ab c'¦' x'¦'é漢😀'¦'it''s'¦'12'¦'a,b,,c'¦'50%'}",
    "DATE {'2024-02-29'¦'2023-01-31'¦'2021-01-03'¦'2024-12-30'¦'1969-12-31'¦'2000-01-01'}",
    "TIMESTAMP {'2024-02-29 23:59:59'¦'2023-01-31 00:00:00'¦'2024-03-02 05:30:01'¦'1969-12-31 12:00:00'}",
    "{TRUE¦FALSE}",
];
/// In each of these, `$_` is the kind itself.
const ANY_KIND: &str = "coalesce($_, $_); nullif($_, $_); CASE WHEN $b THEN $_ ELSE $_ END; CASE $i WHEN 1 THEN $_ END";
const CONDITIONS: &str = "($v {=¦<>¦<¦<=¦>¦>=} $v); ($i {=¦<¦>=} $n); (x.d {=¦<¦>=} x.m); ($v IS {¦NOT} NULL);
    ($v {¦NOT} IN ($v, $v{¦, NULL})); ($v {¦NOT} BETWEEN $v AND $v); ($b {AND¦OR} $b); (NOT $b); ($b IS {¦NOT} TRUE);
    ($s {¦NOT} LIKE {'a%'¦'_'¦'%!%' ESCAPE '!'¦'%'})";
const QUERIES: &str = "SELECT x.id, $v AS a FROM @t x; SELECT x.id, $v AS a FROM @t x; SELECT x.id, $v AS a FROM @t x;
    SELECT x.id, $v AS a FROM @t x; SELECT x.id FROM @t x WHERE $b; SELECT DISTINCT $v AS a FROM @t x;
    SELECT x.id, y.id AS b FROM @t x {¦LEFT¦RIGHT} JOIN @u y ON x.$c = y.$c AND $b;
    SELECT k, x.id, y.id AS b FROM @t x {¦LEFT¦RIGHT} JOIN @u y USING (k) WHERE k {<¦<>} 2 OR $b;
    SELECT x.$c AS a FROM @t x WHERE $b {UNION¦INTERSECT¦EXCEPT} {¦ALL} SELECT x.$c FROM @u x WHERE $b;
    SELECT x.$c AS a, count(*) AS n, {sum¦min¦max}({$i¦$n}) AS b, count(DISTINCT $v) AS c FROM @t x GROUP BY x.$c;
    SELECT x.id, (SELECT {count(*)¦max(y.k)¦sum(y.p)} FROM @u y WHERE y.$c {=¦<¦>=¦<>} x.$c) AS a FROM @t x;
    SELECT x.id, (SELECT y.id FROM @u y WHERE y.$c {=¦<} x.$c ORDER BY y.id DESC LIMIT 1) AS a FROM @t x;
    SELECT x.id FROM @t x WHERE {¦NOT} EXISTS (SELECT 1 FROM @u y WHERE y.$c {=¦<¦<>} x.$c {AND¦OR} $b) {AND¦OR} $b;
    SELECT x.id, x.$c {¦NOT} IN (SELECT y.$c FROM @u y WHERE {y.id > x.id¦y.k = x.k¦y.id < 4¦y.id < 0}) AS a FROM @t x;
    SELECT x.id FROM @t x WHERE x.$c {¦NOT} IN (SELECT y.$c FROM @u y WHERE {y.id > x.id¦y.id < 4}) {AND¦OR} $b;
    SELECT x.id FROM @t x WHERE x.$c {<¦>=¦=¦<>} {ANY¦ALL} (SELECT y.$c FROM @u y WHERE {y.id > x.id¦y.id < 3¦y.id < 0});
    SELECT x.id, {sum($n)¦count($v)¦row_number()¦lag(x.k)} OVER (PARTITION BY x.$c ORDER BY x.id) AS a FROM @t x";

pub struct Grammar {
    columns: &'static str,
    /// The forms for each of [`KINDS`].
    forms: [&'static str; 6],
    queries: &'static str,
}

pub static POSTGRES: Grammar = Grammar {
    columns: "k int, p decimal(9,2), s varchar(9) COLLATE \"C\", d date, m timestamp",
    forms: [
        "($i {+¦-¦*¦/¦%} $i); abs($i); (- $i); mod($i, $i); {greatest¦least}($i, $i); {length¦octet_length¦ascii}($s);
         strpos($s, $s); position($s IN $s); CAST($n AS bigint); ($d - $d); CAST($b AS int); ($i {&¦|} $i);
         CAST(extract({year¦month¦day¦dow¦doy¦week¦quarter¦isodow} FROM $d) AS int);
         CAST(extract({hour¦minute¦epoch} FROM $m) AS bigint); CAST(extract({day¦hour¦minute} FROM $m - $m) AS int)",
        "($n {+¦-¦*} {$n¦$i}); ($n % $n); round($n / $n, 3); abs($n); {round¦trunc}($n{¦, 1¦, -1}); {ceil¦floor¦sign}($n);
         CAST($i AS decimal(12,2)); CAST($n AS decimal(12,1)); {greatest¦least}($n, $n)",
        "($s || $s); concat($s, {$s¦$i}); concat_ws('-', $s, $s); {btrim¦ltrim¦rtrim¦reverse¦md5}($s); {left¦right}($s, $i);
         substr($s, {0¦1¦2¦-1}{¦, 2¦, 0}); replace($s, $s, $s); {lpad¦rpad}($s, {0¦2¦7}{¦, 'xy'}); repeat($s, {0¦2¦-1});
         split_part($s, ',', {1¦3¦-1}); translate($s, 'abé', 'x'); CAST({$i¦$d¦$m} AS text); CAST($s AS varchar({1¦3}));
         to_char({$d¦$m}, {'YYYY-MM-DD'¦'HH24:MI:SS'¦'Mon DD, YYYY'¦'FMDay FMMonth'¦'IYYY IW Q'¦'HH12 AM'¦'Day|DDD'});
         encode(sha256(convert_to($s, 'UTF8')), 'hex'); regexp_replace($s, 'a|b', 'z'{¦, 'g'});
         (CAST('[1, \"a\", null]' AS json) ->> {0¦1¦2¦5}); (json_build_object('a', $s) ->> 'a')",
        "($d {+¦-} {1¦30¦366}); CAST($m AS date); {greatest¦least}($d, $d); to_date(to_char($d, 'DD/MM/YYYY'), 'DD/MM/YYYY')",
        "($m {+¦-} INTERVAL {'1 month'¦'1 year'¦'36 hours'¦'1 day'}); CAST($d AS timestamp);
         date_trunc({'year'¦'month'¦'week'¦'day'¦'hour'}, $m)",
        "($d {=¦<¦>=} $m); ($v IS {¦NOT} DISTINCT FROM $v); ($s ILIKE 'A%'); starts_with($s, $s); ($i = ANY(ARRAY[1, 2{¦, NULL}]));
         (($i, $s) {=¦<>¦<} ($i, $s)); (($m - $m) {=¦<¦>} {1¦40¦400} * INTERVAL {'1 day'¦'1 month'¦'36 hours'})",
    ],
    queries: "SELECT x.k AS a, x.s AS b, count(*) AS n FROM @t x GROUP BY {ROLLUP¦CUBE} (x.k, x.s);
        SELECT x.id, y.id AS b FROM @t x FULL JOIN @u y ON x.$c = y.$c AND $b;
        SELECT DISTINCT ON (x.$c) x.id FROM @t x ORDER BY x.$c, x.id DESC;
        SELECT x.id FROM @t x ORDER BY x.$c {¦DESC} {¦NULLS FIRST}, x.id {¦OFFSET 2 ROWS} FETCH FIRST 3 ROWS ONLY;
        SELECT x.k AS a, '>' || string_agg(x.s, ',' ORDER BY x.id) AS b, count(*) FILTER (WHERE $b) AS c FROM @t x GROUP BY x.k;
        SELECT {avg¦variance¦stddev¦var_pop}({x.k¦x.p}) AS a, {bool_and¦bool_or}($b) AS b FROM @t x WHERE x.k < 1000 AND x.p < 9",
};

/// MySQL drops the time of a `NULLIF` that it compares with a date, so here only columns are compared across those kinds.
pub static MYSQL: Grammar = Grammar {
    columns: "k int, p decimal(9,2), s varchar(9) COLLATE utf8mb4_0900_bin, d date, m datetime",
    forms: [
        "($i DIV {2¦(-3)}); MOD($i, {2¦(-3)}); IF($b, $i, $i); IFNULL($i, $i); CHAR_LENGTH($s); {LOCATE¦INSTR}($s, $s);
         LOCATE('a', $s, {0¦1¦2}); FIELD($s, 'a', 'ab c'); FIND_IN_SET($s, 'b,a,12'); DATEDIFF({$d¦$m}, $d); CRC32($s);
         {YEAR¦MONTH¦DAY¦DAYOFWEEK¦WEEKDAY¦DAYOFYEAR¦QUARTER¦WEEK¦WEEKOFYEAR¦YEARWEEK¦TO_DAYS}($d); WEEK($d, {1¦2¦3¦4¦5¦6¦7});
         {HOUR¦MINUTE¦SECOND}($m); TIMESTAMPDIFF({SECOND¦HOUR¦DAY¦WEEK¦MONTH¦QUARTER¦YEAR}, {$m¦$d}, $m); CAST($n AS SIGNED);
         JSON_LENGTH(JSON_ARRAY($i, $s))",
        "TRUNCATE($n, {0¦1¦-1}); ROUND($n{¦, 1}); ($n {+¦*} $n); MOD($n, 0.3); CAST($n AS DECIMAL(12,1))",
        "{MD5¦SHA1¦HEX¦REVERSE¦TRIM}($s); SHA2($s, {256¦512}); HEX(ABS($i)); LCASE(UCASE($s)); SUBSTRING_INDEX($s, ',', {1¦-2¦0});
         {DAYNAME¦MONTHNAME}($d); DATE_FORMAT($m, {'%Y-%m-%d %H:%i:%s'¦'%e %b %y'¦'%W %D %j'¦'%x-%v'¦'%r'}); ELT($i, 'a', 'b');
         JSON_UNQUOTE(JSON_EXTRACT(JSON_OBJECT('a', $s), '$$.a')); CAST(JSON_OBJECT('b', $i, 'a', $s) AS CHAR);
         CAST($s AS CHAR(2)); CONCAT_WS('-', $s, $i)",
        "LAST_DAY({$d¦$m}); DATE($m); {DATE_ADD¦DATE_SUB}($d, INTERVAL {1¦13} {DAY¦WEEK¦MONTH¦YEAR});
         STR_TO_DATE(DATE_FORMAT($d, '%d/%m/%Y'), '%d/%m/%Y')",
        "DATE_ADD($m, INTERVAL {1¦-25} {SECOND¦HOUR¦MONTH}); TIMESTAMPADD({MINUTE¦MONTH}, 13, $m); CAST($d AS DATETIME)",
        "($v <=> $v); ($s {¦NOT} REGEXP {'^a'¦'[0-9]+'¦'c$$'}); ($b XOR $b); ISNULL($v)",
    ],
    queries: "SELECT x.k AS a, x.d AS b, sum(x.p) AS n FROM @t x GROUP BY x.k, x.d WITH ROLLUP;
        SELECT x.k AS a, CONCAT_WS('', '>', GROUP_CONCAT(x.s ORDER BY x.id {¦DESC} {¦SEPARATOR '|'})) AS b FROM @t x GROUP BY x.k;
        SELECT count(DISTINCT x.k, x.$c) AS a FROM @t x; SELECT x.id FROM @t x ORDER BY x.id LIMIT 2, 3",
};

pub struct Generator {
    grammar: &'static Grammar,
    random: Rng,
    /// What `$v` and `$c` stand for in this query.
    kind: usize,
}

impl Generator {
    pub fn new(grammar: &'static Grammar, seed: u64) -> Self {
        Self { grammar, random: Rng::with_seed(seed), kind: 0 }
    }

    pub fn table(&mut self, name: &str) -> String {
        let mut row = |id: usize| {
            let mut cell = |form| if self.random.u8(..5) == 0 { "NULL".to_owned() } else { self.expand(form, 0) };
            format!("({id}, {})", CONSTANTS[..5].iter().map(|form| cell(form)).collect::<Vec<_>>().join(", "))
        };
        let rows: Vec<_> = (0..ROWS).map(&mut row).collect();
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, {}); INSERT INTO {name} VALUES {}",
            self.grammar.columns,
            rows.join(", ")
        )
    }

    /// `@t` and `@u` are the two tables.
    pub fn query(&mut self) -> String {
        self.kind = self.random.usize(..5);
        let mut form = self.pick(&[QUERIES, self.grammar.queries]).to_owned();
        if KINDS.as_bytes()[self.kind] == b's' {
            form = form.replace("$v AS a", "concat_ws('', '>', coalesce($s, '?')) AS a");
        }
        self.expand(&form, 0).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn pick(&mut self, lists: &[&'static str]) -> &'static str {
        let forms: Vec<_> = lists.iter().flat_map(|list| list.split(';')).collect();
        self.random.choice(forms).unwrap().trim()
    }

    fn expression(&mut self, kind: usize, depth: u32) -> String {
        let is_boolean = kind == 5;
        let form = match self.random.u32(..MAX_DEPTH * 2) {
            chance if chance < depth * 2 && is_boolean => COLUMNS[kind],
            chance if chance < depth * 2 => [COLUMNS[kind], COLUMNS[kind], CONSTANTS[kind]][self.random.usize(..3)],
            _ if is_boolean => self.pick(&[CONDITIONS, self.grammar.forms[kind]]),
            _ => self.pick(&[ANY_KIND, self.grammar.forms[kind], self.grammar.forms[kind]]),
        };
        self.expand(&form.replace("$_", &format!("${}", &KINDS[kind..=kind])), depth + 1)
    }

    fn expand(&mut self, form: &str, depth: u32) -> String {
        let Some(at) = form.find(['$', '{']) else { return form.to_owned() };
        let (piece, rest) = match &form[at..] {
            choices if choices.starts_with('{') => {
                let (choices, rest) = choices[1..].split_once('}').unwrap();
                let choice = self.random.choice(choices.split('¦').collect::<Vec<_>>()).unwrap();
                (self.expand(choice, depth), rest)
            }
            slot => {
                let piece = match &slot[1..2] {
                    "$" => "$".to_owned(),
                    "c" => COLUMNS[self.kind][2..].to_owned(),
                    "v" => self.expression(self.kind, depth),
                    kind => self.expression(KINDS.find(kind).unwrap(), depth),
                };
                (piece, &slot[2..])
            }
        };
        format!("{}{piece}{}", &form[..at], self.expand(rest, depth))
    }
}
