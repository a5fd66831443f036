//! Released tables and columns, in SQL and in the exports to CSV and Parquet.

use super::{assert_keeps, captures, command, framelight, lab_with_captures, released_lines, words};
use crate::support::run;
use parquet::file::reader::{FileReader, SerializedFileReader};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Each table with its columns.
pub fn released_tables() -> BTreeMap<String, Vec<String>> {
    let mut tables = BTreeMap::new();
    for line in released_lines("tables.txt") {
        let (table, columns) = line.split_once(": ").unwrap();
        tables.insert(table.to_owned(), words(columns).into_iter().map(String::from).collect());
    }
    tables
}

fn paths_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

#[test]
fn every_table_has_its_released_columns() {
    let lab = lab_with_captures();
    for (table, columns) in released_tables() {
        let sql = format!("SELECT {} FROM {table}", columns.join(", "));
        run(&mut command(&lab, &["query", "format-1-gl.frl", &sql])).exits(0);
    }
}

#[test]
fn csv_exports_have_their_released_files_and_columns() {
    let lab = lab_with_captures();
    framelight(&lab, "export format-1-gl.frl --to csv -o all/").exits(0);
    let mut current = BTreeSet::new();
    for path in paths_in(lab.path("all")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        for column in csv::Reader::from_path(&path).unwrap().headers().unwrap() {
            current.insert(format!("{name} {column}"));
        }
    }
    assert_keeps("csv.txt", &current);

    framelight(&lab, "export format-1-gl.frl --to csv --table frames -o one.csv").exits(0);
    assert_eq!(fs::read(lab.path("one.csv")).unwrap(), fs::read(lab.path("all/frames.csv")).unwrap());
}

#[test]
fn parquet_exports_have_their_released_paths_columns_and_types() {
    let lab = lab_with_captures();
    for capture in captures() {
        framelight(&lab, &format!("export {capture}.frl --to parquet -o fleet")).exits(0);
    }
    let mut current = BTreeSet::new();
    for table in paths_in(lab.path("fleet")) {
        for file in paths_in(&table).into_iter().flat_map(paths_in) {
            // With another id, exporting a capture again would add its rows a second time.
            if stem(&table) == "captures" {
                current.insert(file.strip_prefix(lab.path("fleet")).unwrap().display().to_string());
            }
            let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
            for column in reader.metadata().file_metadata().schema_descr().columns() {
                current.insert(format!("{} {} {}", stem(&table), column.name(), column.physical_type()));
            }
        }
    }
    assert_keeps("parquet.txt", &current);
}
