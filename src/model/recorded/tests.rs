use super::*;

#[test]
fn every_way_to_save_a_table_gives_the_same_load() {
    let column = |name: &str, values: [f64; 2]| Column {
        name: name.into(),
        points: vec![(1_767_225_600, values[0]), (1_767_225_660, values[1])],
    };
    let wanted = [column("east", [1.5, 1234.0]), column("west", [2.0, 3.25])];
    let json = r#"{"status":"success","data":{"resultType":"matrix","result":[
        {"metric":{"cluster":"west","pod":"a"},"values":[[1767225600,"1"],[1767225660,"3.25"]]},
        {"metric":{"cluster":"west","pod":"b"},"values":[[1767225600,"1"],[1767225660,"NaN"]]},
        {"metric":{"cluster":"east"},"values":[[1767225600,"1.5"],[1767225660,"1234"]]}]}}"#;
    for text in [
        "time,east,west\n2026-01-01T00:00:00Z,1.5,2\n2026-01-01T01:01:00+01:00,1234,3.25",
        "\u{feff}Load, January\r\n\r\ntime;west;east;\r\n2026-01-01 00:01:00;3,25;1.234;\r\n;;;\r\n2026-01-01 0:00;2;1,5;\r\n",
        "sep=,\n\"Time\",\"{cluster=\"\"east\"\"}\",\"west\"\n1767225600000,1.5,2\n1767225630000,,\n1767225660000,\"1,234\",3.25\n",
        "time\teast\twest\n1767225600\t1,5\t\n1767225600\t1,5\t2\n1767225660\t1 234\t3,25\n",
        "time,east,west\n,rps,rps\n1767225540,,\n1767225600,1.5,2\n1767225660,1234,3.25\n",
        json,
    ] {
        assert_eq!(read(text.as_bytes(), Some("cluster")).unwrap(), wanted, "{text}");
    }
    assert!(read(json.as_bytes(), None).unwrap_err().to_string().contains("--member-label"));
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (text, cause) in [
        ("time,a\r\n\r\n01/02/2026 00:00,1\r\n", "line 3: \"01/02/2026 00:00\" is no time"),
        ("time;a\n1767225600;1,234\n1767225660;5\n", "line 2: the mark"),
        ("time;a;b\n1767225600;1.200;950\n", "line 2: the mark"),
        (",time,a\n0,1767225600,5\n", "line 2: \"0\" is no time"),
        ("time,a\n1.76723E+12,5\n", "is no time"),
        ("time,a\n1767225600,1,5\n", "line 2: column 3 has a value"),
        ("time;a\n1767225600;1.5\n1767225660;2,5\n", "line 3: \"2,5\" has another decimal mark"),
        ("time,a\n1767225600,1.2 K\n", "line 2: \"1.2 K\" is no plain number"),
        ("time,a\n1767225600,1\n1767225600,2\n", "lines 2 and 3 have the same time"),
        ("time,a\n1767225600,1\nTotal,1\n", "line 3"),
        ("time,a,a\n1767225600,1,2\n", "line 1: two columns"),
        ("time,a,b\n1767225600,1,\n", "line 1: the column \"b\" has no values"),
        ("time,a\n1767225600,-1\n", "negative"),
        ("", "no row has a time"),
    ] {
        let message = format!("{:#}", read(text.as_bytes(), None).unwrap_err());
        assert!(message.contains(cause), "{text}: {message}");
    }
}
