//! Expressions over a row's cells, in Rhai. They have no clock, loop or I/O, so a row always gives the same result.
//!
//! Rhai's own errors quote values, so none of them is passed on once a real row is involved.

use std::sync::LazyLock;

use rhai::{AST, Dynamic, Engine, EvalAltResult, ImmutableString, OptimizationLevel, ParseErrorType, Scope};
use rust_decimal::Decimal;

use crate::change::{Batch, ColumnView, Kind, TableSchema, fixed, text};
use crate::error::{Error, Fault, Result};

const EXAMPLE: &str = "write it as in: region == \"eu\" && price * quantity > 9.5; docs/transforms.md has the rest";
const MOST_OPERATIONS: u64 = 100_000;
const LONGEST_TEXT: usize = 1 << 28;
const MOST_ITEMS: usize = 1 << 20;

type Outcome<T> = std::result::Result<T, Box<EvalAltResult>>;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new();
    engine.set_max_operations(MOST_OPERATIONS).set_max_string_size(LONGEST_TEXT).set_max_array_size(MOST_ITEMS);
    engine.set_optimization_level(OptimizationLevel::None).set_strict_variables(true).set_fast_operators(false);
    for symbol in ["eval", "print", "debug", "sleep", "Fn", "call"] {
        engine.disable_symbol(symbol);
    }
    // A function can also be reached by its name as text. These give no value, and can take any time or memory.
    macro_rules! refuse {
        ($($name:literal($($argument:ty),+)),+) => {$(
            engine.register_fn($name, |$(_: $argument),+| Outcome::<()>::Err(concat!($name, " can't be used").into()));
        )+};
    }
    type Text = ImmutableString;
    refuse!(
        "sleep"(i64),
        "sleep"(f64),
        "pad"(Text, i64, Text),
        "replace"(Text, Text, Text),
        "replace"(Text, char, Text)
    );
    // Rhai takes text to be unequal to any number, and a filter would then drop every row with no word.
    macro_rules! refuse_beside_text {
        ($($other:ty),+) => {$(
            for operator in ["==", "!=", "<", "<=", ">", ">="] {
                engine.register_fn(operator, |_: ImmutableString, _: $other| mismatch());
                engine.register_fn(operator, |_: $other, _: ImmutableString| mismatch());
            }
        )+};
    }
    refuse_beside_text!(i64, f64, Decimal, bool);
    // A literal with a point is a float, which beside a decimal stands for its digits.
    macro_rules! mix {
        ($($operator:literal => $apply:expr),+) => {$(
            engine.register_fn($operator, |left: Decimal, right: f64| exact(right).and_then(|right| $apply(left, right).ok_or_else(overflow)));
            engine.register_fn($operator, |left: f64, right: Decimal| exact(left).and_then(|left| $apply(left, right).ok_or_else(overflow)));
        )+};
    }
    mix!("+" => Decimal::checked_add, "-" => Decimal::checked_sub, "*" => Decimal::checked_mul, "/" => Decimal::checked_div);
    mix!("==" => |a, b| Some(a == b), "!=" => |a, b| Some(a != b), "<" => |a, b| Some(a < b));
    mix!("<=" => |a, b| Some(a <= b), ">" => |a, b| Some(a > b), ">=" => |a, b| Some(a >= b));
    engine
});

fn mismatch() -> Outcome<bool> {
    Err("it compares text with a number or a truth value".into())
}

fn overflow() -> Box<EvalAltResult> {
    EvalAltResult::ErrorArithmetic(String::new(), rhai::Position::NONE).into()
}

fn exact(number: f64) -> Outcome<Decimal> {
    Decimal::from_str_exact(&number.to_string()).map_err(|_| overflow())
}

/// Gives the name of the first variable that the scope lacks, in place of the tree.
fn compile(text: &str, scope: &Scope<'_>) -> Result<std::result::Result<AST, String>> {
    match ENGINE.compile_expression_with_scope(scope, text) {
        Ok(tree) => Ok(Ok(tree)),
        Err(error) => match error.err_type() {
            ParseErrorType::VariableUndefined(name) if !scope.contains(name) => Ok(Err(name.clone())),
            _ => Err(Error::usage(format!("can't read the expression {text:?}: {error}"), EXAMPLE)),
        },
    }
}

/// Gives the tree and its variables.
fn parse(text: &str) -> Result<(AST, Vec<String>)> {
    let (mut scope, mut names) = (Scope::new(), Vec::new());
    loop {
        match compile(text, &scope)? {
            Ok(tree) => return Ok((tree, names)),
            Err(name) => {
                scope.push(name.clone(), ());
                names.push(name);
            }
        }
    }
}

pub fn check_syntax(text: &str) -> Result<()> {
    parse(text).map(drop)
}

pub struct Expression {
    pub text: String,
    tree: AST,
    /// Each variable, with its column.
    inputs: Vec<(ImmutableString, usize)>,
}

impl Expression {
    pub fn new(text: &str, table: &TableSchema) -> Result<Self> {
        let (tree, names) = parse(text)?;
        let input = |variable: String| {
            let is_spelled = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_") == variable;
            let mut columns = table.columns.iter().map(|column| column.name.as_str());
            let found = (columns.clone().position(|name| name == variable))
                .or_else(|| columns.position(|name| table.lineage.names_of(name).any(is_spelled)));
            let unknown = || Error::stop(format!("{text:?} names {variable}, which is no column"), EXAMPLE);
            Ok((variable.as_str().into(), found.ok_or_else(unknown)?))
        };
        Ok(Self { text: text.to_owned(), tree, inputs: names.into_iter().map(input).collect::<Result<_>>()? })
    }

    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().map(|input| input.1)
    }

    /// The kind of its result for a row of made-up values, unless those don't suit it.
    pub fn kind(&self, table: &TableSchema) -> Result<Option<Kind>> {
        let mut scope = Scope::new();
        for (name, column) in &self.inputs {
            let sample = match table.columns[*column].kind {
                Kind::Bool => true.into(),
                Kind::Int16 | Kind::Int32 | Kind::Int64 => 1_i64.into(),
                Kind::Float32 | Kind::Float64 => 1.0.into(),
                Kind::Decimal { .. } | Kind::Numeric => Decimal::ONE.into(),
                _ => Dynamic::from("1"),
            };
            scope.push_dynamic(name.clone(), sample);
        }
        Ok(match ENGINE.eval_ast_with_scope::<Dynamic>(&mut scope, &self.tree) {
            Ok(value) if value.is_bool() => Some(Kind::Bool),
            Ok(value) if value.is_int() => Some(Kind::Int64),
            Ok(value) if value.is_float() => Some(Kind::Float64),
            Ok(value) if value.is_decimal() => Some(Kind::Numeric),
            Ok(value) if value.is_string() || value.is_char() => Some(Kind::Text),
            Err(error) if is_of_types(&error) || matches!(*error, EvalAltResult::ErrorRuntime(..)) => {
                return Err(Error::stop(format!("{:?} doesn't suit its columns' types: {error}", self.text), EXAMPLE));
            }
            _ => None,
        })
    }

    pub fn over<'a>(&'a self, batch: &'a Batch) -> Result<Evaluator<'a>> {
        let views = ColumnView::all(self.inputs().map(|column| &batch.columns[column]))?;
        Ok(Evaluator { expression: self, table: &batch.schema, views, scope: Scope::new() })
    }

    pub fn failure(&self, what: &str) -> Error {
        let remedy = "change the expression so that it takes every row, which copies the table again; nothing was lost";
        Error::stop(format!("for some row, {:?} {what}", self.text), remedy).with_fault(Fault::Unfit)
    }
}

fn is_of_types(error: &EvalAltResult) -> bool {
    use EvalAltResult::*;
    matches!(error, ErrorFunctionNotFound(..) | ErrorMismatchDataType(..) | ErrorDotExpr(..) | ErrorIndexingType(..))
}

pub struct Evaluator<'a> {
    expression: &'a Expression,
    table: &'a TableSchema,
    views: Vec<ColumnView<'a>>,
    scope: Scope<'static>,
}

impl Evaluator<'_> {
    pub fn has_null(&self, row: usize) -> bool {
        self.views.iter().any(|view| view.get(row).is_none())
    }

    /// An operation that has no meaning for NULL gives NULL, which is `()`.
    pub fn value(&mut self, row: usize) -> Result<Dynamic> {
        self.scope.clear();
        for ((name, column), view) in self.expression.inputs.iter().zip(&self.views) {
            let value =
                view.get(row).map_or(Some(Dynamic::UNIT), |cell| value(&self.table.columns[*column].kind, cell));
            let too_long = || self.expression.failure(&format!("finds in {name} NaN, or a number of over 28 digits"));
            self.scope.push_dynamic(name.clone(), value.ok_or_else(too_long)?);
        }
        match ENGINE.eval_ast_with_scope(&mut self.scope, &self.expression.tree) {
            Ok(value) => Ok(value),
            Err(error) if is_of_types(&error) && self.has_null(row) => Ok(Dynamic::UNIT),
            Err(error) => Err(self.expression.failure(match *error {
                EvalAltResult::ErrorArithmetic(..) => "overflows, divides by zero, or can't read a number",
                _ if is_of_types(&error) => "applies an operation to a type that doesn't have it",
                _ => "fails",
            })),
        }
    }
}

fn value(kind: &Kind, cell: &[u8]) -> Option<Dynamic> {
    let printed = || text::printed(kind, cell);
    Some(match kind {
        Kind::Bool => (cell != [0]).into(),
        Kind::Int16 => i64::from(i16::from_ne_bytes(fixed(cell))).into(),
        Kind::Int32 => i64::from(i32::from_ne_bytes(fixed(cell))).into(),
        Kind::Int64 => i64::from_ne_bytes(fixed(cell)).into(),
        Kind::Float32 | Kind::Float64 => printed().parse::<f64>().ok()?.into(),
        Kind::Decimal { .. } | Kind::Numeric => {
            let digits = printed();
            let trimmed = || Decimal::from_str_exact(digits.contains('.').then(|| digits.trim_end_matches('0'))?).ok();
            Decimal::from_str_exact(&digits).ok().or_else(trimmed)?.into()
        }
        _ => printed().into(),
    })
}
