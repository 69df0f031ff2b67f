//! The tree's shape, as its source shows it: which module may import which, and that each dependency is used.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use walkdir::WalkDir;

use crate::rig::in_project;

/// What the connectors of each folder share. Any other module there is a connector.
const SHARED: [(&str, &str); 3] = [
    ("source", "course drain ledger pace plan session state"),
    ("target", "file_lock merger service"),
    (
        "queue",
        "amqp_kin amqp_thread batches carrier control dead_letters forwarder glance input lanes letter_box logs packer peek \
         publisher spool subscriber transport tray unpacker",
    ),
];
/// A query says what it needs of a session, and each database's connector supplies one.
const ALLOWED: [(&str, &str); 2] = [("source/query", "source/mysql"), ("source/query", "source/postgres")];
/// Packages whose crates have other names.
const RENAMED: [(&str, &str); 1] = [("md-5", "md5")];

type Module = Vec<String>;

/// Each file's module, and its code with no line of comment.
fn files(folder: &str) -> Vec<(Module, String)> {
    let folder = in_project(folder);
    let read = |path: PathBuf| {
        let stem = path.strip_prefix(&folder).unwrap().with_extension("");
        let module = stem.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect();
        let text = fs::read_to_string(path).unwrap();
        (module, Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n"))
    };
    let paths = WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).map(read).collect()
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The code from each place on where a path starts with this name.
fn paths_from<'a>(code: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("{name}::");
    let is_start = |at: &usize| !code[..*at].ends_with(is_in_name) && !code[..*at].ends_with("::");
    code.match_indices(&start).map(|(at, _)| at).filter(is_start).map(|at| &code[at..]).collect()
}

/// Adds each whole path of the tree that `code` starts with, and gives the code after that tree.
fn expand<'a>(code: &'a str, mut path: Module, found: &mut Vec<Module>) -> &'a str {
    let code = code.trim_start();
    if let Some(mut rest) = code.strip_prefix('{') {
        loop {
            rest = expand(rest, path.clone(), found);
            let (_, end) = rest.split_at(rest.find([',', '}']).unwrap());
            rest = &end[1..];
            if end.starts_with('}') {
                return rest;
            }
        }
    }
    let rest = code.trim_start_matches(is_in_name);
    match &code[..code.len() - rest.len()] {
        "" | "self" => {}
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        name => path.push(name.to_owned()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => expand(rest, path, found),
        None => {
            found.push(path);
            rest
        }
    }
}

/// Each module, with each path that it names. Tests and probes may reach anywhere.
fn imports() -> Vec<(Module, Module)> {
    let is_exempt = |name: &str| ["tests", "probe", "lib", "main"].contains(&name) || name.ends_with("_test");
    let mut imports = Vec::new();
    for (module, code) in files("src").into_iter().filter(|(module, _)| !module.iter().any(|name| is_exempt(name))) {
        let (code, mut found) = (code.split("\nmod tests {").next().unwrap(), Vec::new());
        for tree in ["crate", "super"].into_iter().flat_map(|name| paths_from(code, name)) {
            expand(tree, module.clone(), &mut found);
        }
        imports.extend(found.into_iter().filter(|path| !path.is_empty()).map(|path| (module.clone(), path)));
    }
    assert!(imports.len() > 1000, "only {} imports were found", imports.len());
    imports
}

fn assert_none(what: &str, faults: impl Iterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{what}:\n{}", faults.join("\n"));
}

fn shown((module, path): (Module, Module)) -> String {
    format!("{} imports {}", module.join("::"), path.join("::"))
}

#[test]
fn imports_point_down_the_architectures_table() {
    let architecture = fs::read_to_string(in_project("ARCHITECTURE.md")).unwrap();
    let rows = architecture.lines().skip_while(|line| !line.starts_with("| folder of `src/`")).skip(2);
    let order = Vec::from_iter(rows.map_while(|row| row.strip_prefix("| `")?.split(['`', '/', '.']).next()));
    let rank = |name: &str| {
        // An error may name a table, and the event model has errors, so the two are one layer.
        let name = if name == "error" { "change" } else { name };
        order.iter().position(|row| *row == name).unwrap_or_else(|| panic!("ARCHITECTURE.md has no row for {name}"))
    };
    let upward = imports().into_iter().filter(|(module, path)| rank(&path[0]) < rank(&module[0]));
    assert_none("these point up the table in ARCHITECTURE.md", upward.map(shown));
}

#[test]
fn no_connector_is_imported_by_another_or_by_what_they_share() {
    let sources = in_project("src");
    let connector = |path: &Module| {
        let (name, (folder, shared)) = (path.get(1)?, SHARED.iter().find(|(folder, _)| *folder == path[0])?);
        let whole = format!("{folder}/{name}");
        let is_module = sources.join(&whole).is_dir() || sources.join(format!("{whole}.rs")).is_file();
        (is_module && !shared.split(' ').any(|shared| shared == name)).then_some(whole)
    };
    let crossing = imports().into_iter().filter(|(module, path)| {
        let importer = module[..module.len().min(2)].join("/");
        SHARED.iter().any(|(folder, _)| *folder == module[0])
            && connector(path).is_some_and(|other| other != importer && !ALLOWED.contains(&(&*importer, &*other)))
    });
    assert_none("move what these import into a shared module, and list that in SHARED", crossing.map(shown));
}

#[test]
fn every_dependency_is_named_in_the_code() {
    let manifest: toml::Table = fs::read_to_string(in_project("Cargo.toml")).unwrap().parse().unwrap();
    for (section, folders) in [("dependencies", &["src"][..]), ("dev-dependencies", &["benches", "tests", "src"])] {
        let code: String = folders.iter().flat_map(|folder| files(folder)).map(|(_, code)| code + "\n").collect();
        let starts = code.split(|character| !is_in_name(character) && character != ':');
        let used = BTreeSet::from_iter(starts.filter_map(|path| Some(path.split_once("::")?.0)));
        let is_unused = |package: &&String| {
            let name =
                RENAMED.iter().find(|(known, _)| *known == package.as_str()).map_or(package.as_str(), |(_, name)| name);
            !used.contains(name.replace('-', "_").as_str())
        };
        let unused = manifest[section].as_table().unwrap().keys().filter(is_unused).cloned();
        assert_none(&format!("these {section} are unused"), unused);
    }
}
