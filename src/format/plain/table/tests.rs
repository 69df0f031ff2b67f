use super::*;
use crate::format::json::read;

const HEAD: Head<'_> = Head { key: None, time: None };

fn learned(wishes: Wishes, messages: &[&str]) -> Result<String, Malformed> {
    let mut table = Table::new("t", Wishes { has_head: true, ..wishes });
    for message in messages {
        table.learn(&HEAD, &[read(message, 0)?], None)?;
    }
    Ok(crate::sql::list(
        table.schema().columns[3..].iter().map(|column| format!("{} {}", column.name, column.declared)),
    ))
}

#[test]
fn nested_names_are_joined_and_those_that_collide_stay_distinct() {
    let columns = |messages: &[&str]| learned(Wishes::default(), messages).unwrap();
    assert_eq!(
        columns(&[r#"{"f1": "a", "f2": {"field": 1}, "l": [1]}"#, r#"{"f2": null}"#]),
        "f1 text, f2_field bigint, l json"
    );
    assert_eq!(
        columns(&[r#"{"a_b": 1, "a": {"b": true}, "A_B": "x", "key": 1, "_logwake_op": 1, "": 1}"#, r#"{"a": 1.5}"#]),
        "a_b bigint, a_b_2 boolean, A_B_3 text, key_2 bigint, logwake_op bigint, _ bigint, a double precision"
    );
    assert_eq!(columns(&[r#"{"n": null}"#, r#"{"n": 1}"#, "7"]), "n bigint, value bigint");
}

#[test]
fn a_chosen_type_holds_and_keeps_a_record_whole() {
    let wishes = || Wishes { types: [("m".into(), Kind::Json), ("n".into(), Kind::Int16)].into(), ..Wishes::default() };
    assert_eq!(learned(wishes(), &[r#"{"m": {"a": 1}, "n": 1}"#, r#"{"m": {"b": 1}}"#]).unwrap(), "m json, n smallint");
    assert!(learned(wishes(), &[r#"{"n": 40000}"#]).unwrap_err().0.contains("its field n is no smallint"));
}

#[test]
fn no_hidden_value_lands_under_another_name() {
    let wishes = || Wishes { hidden: vec!["mail".into(), "u_ssn".into()], ..Wishes::default() };
    let first = r#"{"mail": "a", "u": {"ssn": 1}, "mailbox": 1}"#;
    for (second, column) in [
        (r#"{"Mail": 1}"#, "Mail_2"),
        (r#"{"mail": {"w": 1}}"#, "mail_w"),
        (r#"{"u_ssn": 1}"#, "u_ssn_2"),
        (r#"{"u": [{"ssn": 1}]}"#, "u"),
    ] {
        assert!(learned(wishes(), &[first, second]).unwrap_err().0.contains(&format!("and not {column},")), "{second}");
    }
    let awaiting = Wishes { awaited: vec!["u_ssn".into()], types: [("u_ssn".into(), Kind::Text)].into(), ..wishes() };
    assert_eq!(
        learned(awaiting, &[r#"{"l": [1]}"#, r#"{"u": {"ssn": 1}, "l": {"a": 1}}"#]).unwrap(),
        "l json, u_ssn text, l_a bigint"
    );
}

#[test]
fn what_a_table_cant_hold_is_refused() {
    let wide = format!("{{{}}}", crate::sql::list((0..MOST_FIELDS).map(|number| format!("\"f{number}\": 1"))));
    assert!(learned(Wishes::default(), &[&wide]).unwrap_err().0.contains("more than 1000 columns"));
    assert!(learned(Wishes::default(), &[r#"{"a": 1, "a": 2}"#]).unwrap_err().0.contains("twice"));
    let keyed = Wishes { key: Some(vec!["id".into()]), ..Wishes::default() };
    assert!(learned(keyed, &[r#"{"id": 1}"#, r#"{"a": 1}"#]).unwrap_err().0.contains("no value for id"));
}
