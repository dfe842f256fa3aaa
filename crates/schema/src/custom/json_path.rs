//! The JSONPath of printer columns, such as `.status.conditions[?(@.type=="Ready")].status`.

use std::cmp::Ordering;

use coracle_model::json::Read;
use serde_json::Value;

const MAX_LENGTH: usize = 1024;
const COMPARISONS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

/// How many values one search may look at, since `..` can multiply them.
const MAX_VISITS: usize = 100_000;

#[derive(Debug, Clone)]
pub struct JsonPath(Vec<Step>);

#[derive(Debug, Clone)]
enum Step {
    Name(String),
    /// A negative position counts from the end.
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    Every,
    Descendants,
    /// The items where a path leads to something, or to something that compares so.
    Filter(JsonPath, Option<(&'static str, Value)>),
}

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rest = text.trim();
        let path = Self::read(&mut rest).filter(|_| rest.is_empty() && text.len() <= MAX_LENGTH);
        path.ok_or_else(|| format!("must be a JSONPath of at most {MAX_LENGTH} bytes, such as .status.phase"))
    }

    fn read(rest: &mut &str) -> Option<Self> {
        let mut steps = Vec::new();
        while rest.len() <= MAX_LENGTH {
            if rest.starts_with("..") {
                *rest = &rest[1..];
                steps.push(Step::Descendants);
            } else if eat(rest, ".*") {
                steps.push(Step::Every);
            } else if eat(rest, ".") {
                steps.extend(Some(name(rest)).filter(|name| !name.is_empty()).map(Step::Name));
            } else if eat(rest, "[") {
                steps.push(bracket(rest)?);
                eat(rest, "]").then_some(())?;
            } else {
                break;
            }
        }
        Some(Self(steps))
    }

    /// Its steps, up to the first that is not a name.
    pub fn leading_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map_while(|step| if let Step::Name(name) = step { Some(name.as_str()) } else { None })
    }

    /// Its steps, if they are all names.
    pub fn names(&self) -> Option<Vec<&str>> {
        Some(Vec::from_iter(self.leading_names())).filter(|names| names.len() == self.0.len())
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        search(&self.0, root, &mut { MAX_VISITS })
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.trim_start().strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn name(rest: &mut &str) -> String {
    let (mut name, mut chars) = (String::new(), rest.chars());
    while let Some(c) = chars.next().filter(|c| !".[]()=!<>, ".contains(*c)) {
        name.extend(if c == '\\' { chars.next() } else { Some(c) });
        *rest = chars.as_str();
    }
    name
}

fn literal(rest: &mut &str) -> Option<Value> {
    if let Some(quote) = ["'", "\""].into_iter().find(|quote| eat(rest, quote)) {
        let text;
        (text, *rest) = rest.split_once(quote)?;
        return Some(text.into());
    }
    let (word, after) = rest.split_at(rest.find([':', ']', ')'])?);
    *rest = after;
    word.parse().ok()
}

fn bracket(rest: &mut &str) -> Option<Step> {
    if eat(rest, "*") {
        return Some(Step::Every);
    }
    if eat(rest, "?(") && eat(rest, "@") {
        let path = JsonPath::read(rest)?;
        let comparison = match COMPARISONS.into_iter().find(|symbol| eat(rest, symbol)) {
            Some(symbol) => Some((symbol, literal(rest)?)),
            None => None,
        };
        return eat(rest, ")").then_some(Step::Filter(path, comparison));
    }
    match (literal(rest), eat(rest, ":")) {
        (Some(Value::String(name)), false) => Some(Step::Name(name.replace("\\.", "."))),
        (at, false) => Some(Step::Index(at?.as_i64()?)),
        (start, true) => Some(Step::Slice(start.and_then(|n| n.as_i64()), literal(rest).and_then(|n| n.as_i64()))),
    }
}

fn search<'a>(steps: &[Step], value: &'a Value, visits: &mut usize) -> Option<&'a Value> {
    *visits = visits.checked_sub(1)?;
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let items = value.items();
    let mut children = items.iter().chain(value.entries().map(|(_, member)| member));
    let position =
        |at: i64| if at < 0 { items.len().checked_sub(at.unsigned_abs() as usize) } else { Some(at as usize) };
    match step {
        Step::Name(name) => search(rest, value.get(name)?, visits),
        Step::Index(at) => search(rest, items.get(position(*at)?)?, visits),
        Step::Slice(start, end) => {
            let range = start.map_or(Some(0), position)?..end.map_or(Some(items.len()), position)?;
            items.get(range)?.iter().find_map(|item| search(rest, item, visits))
        }
        Step::Every => children.find_map(|child| search(rest, child, visits)),
        Step::Descendants => {
            search(rest, value, visits).or_else(|| children.find_map(|child| search(steps, child, visits)))
        }
        Step::Filter(path, comparison) => items.iter().find_map(|item| {
            let found = search(&path.0, item, visits)?;
            comparison.as_ref().is_none_or(|(symbol, operand)| holds(found, symbol, operand)).then_some(())?;
            search(rest, item, visits)
        }),
    }
}

fn holds(left: &Value, symbol: &str, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => a.as_f64().partial_cmp(&b.as_f64()),
        _ => (left == right).then_some(Ordering::Equal),
    };
    match order {
        Some(Ordering::Equal) => matches!(symbol, "==" | "<=" | ">="),
        Some(Ordering::Less) => matches!(symbol, "!=" | "<=" | "<"),
        Some(Ordering::Greater) => matches!(symbol, "!=" | ">=" | ">"),
        None => symbol == "!=",
    }
}
