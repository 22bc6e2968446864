import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import MODELS
from support.gateway import plain
from support.interfaces import interface, prepared
from tensorgate.errors import BadInput


def read(text, shape=("batch", 2), dtype="float64"):
    data = text if isinstance(text, bytes) else text.encode()
    return prepared(interface([("x", dtype, shape)]), x=data)["x"].tolist()


@given(
    st.lists(st.lists(st.integers(-9999, 9999).map(lambda n: n / 100), min_size=2, max_size=2), min_size=1),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (", ", ".")]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["{}", '"{}"']),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(rows, marks, newline, encoding, quoting, trailing):
    separator, decimal = marks
    cells = [
        ["Größe", "price"],
        *([str(value).replace(".", decimal) for value in row] for row in rows),
        ["", ""],
    ]
    lines = [separator.join(map(quoting.format, row + [""] * trailing)) for row in cells]
    assert read(newline.join(lines).encode(encoding)) == rows


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        (",a,b\n0,1.5,2\n1,3,4\n", ("batch", 2), [[1.5, 2], [3, 4]]),
        (",\na,b\n\n1,2\n  \n3,4\n,\n,\n", ("batch", 2), [[1, 2], [3, 4]]),
        ("sep=;\n.5;2\n", ("batch", 2), [[0.5, 2]]),
        ("1\n2\n3\n", ("batch", 1), [[1], [2], [3]]),
        ("1\n2\n3\n", ("batch",), [1, 2, 3]),
        ("1,2,3;4,5,6", ("batch", 3), [[1, 2, 3], [4, 5, 6]]),
        ("1,5;2,5;3,5", ("batch", 3), [[1.5, 2.5, 3.5]]),
    ],
)
def test_readings(text, shape, expected):
    assert read(text, shape) == expected


def test_named_columns_are_found_in_any_order():
    model = interface([("x", "float32", ("batch", 2))], {"x": {"columns": ["rooms", "age"]}})
    assert prepared(model, x=b"id,AGE,Rooms\n7,30,4\n")["x"].tolist() == [[4, 30]]
    assert prepared(model, x=b'id,age,note,rooms\nA-7,30,"old; damp",4\nB-1,2,,1\n')["x"].tolist() == [
        [4, 30],
        [1, 2],
    ]
    with pytest.raises(BadInput, match="the column 'rooms'"):
        prepared(model, x=b"size,age\n4,30\n")


def test_large_integers_stay_exact():
    assert read("9007199254740993,1", dtype="int64") == [[9007199254740993, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5;2,5", "could be values parted by semicolons, with decimal commas or rows"),
        ("1,2\n3,\n", "line 2, column 2 is empty"),
        ("1,2\n3\n", "line 2 has 1 values"),
        ("1,x\n3,4\n", "line 1, column 2 holds 'x'"),
        ('"1,234.5",2', "not a number"),
        ("1.234,5;2\n1;2", "may mark thousands"),
        ("1,234\t2\n3\t4", "may mark thousands"),
        ("0,1,2\n4,5,6\n", "column numbers"),
        ("\n,\n", "no rows"),
        ("a,b\n5,3\n,\n6,3\n", "line 3, column 1 is empty"),
        ("a,b\n,\n6,3\n", "line 2, column 1 is empty"),
        (",\n6,3\n", "line 1, column 1 is empty"),
        ('a\n1\n""\n2\n', "line 3, column 1 is empty"),
        ("age,size\n", "has no rows, only the header 'age,size'"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(BadInput, match=cause):
        read(text)


def test_a_header_names_several_inputs(serve):
    column = {"dtype": "float32", "shape": ["batch"]}
    gateway = serve(
        {"models": {"subtract": plain("subtract", inputs={"a": column, "b": column}, outputs=None)}}
    )
    assert gateway.predict("subtract", content="B;A\r\n1;5\r\n2;2,5\r\n")["difference"] == [4, 0.5]
    assert gateway.predict("subtract", files={"a": "5\n6\n", "b": "b\n1\n1\n"})["difference"] == [4, 5]


def test_a_table_of_numbers_and_text_as_a_file_or_as_instances(serve):
    inputs = {
        "age": {"dtype": "float32", "shape": ["batch", 1]},
        "city": {"dtype": "bytes", "shape": ["batch", 1]},
    }
    gateway = serve({"models": {"m": {"path": f"{MODELS}/flexible.py:describe", "inputs": inputs}}})
    lines = ["Köln, Süd 30", "007 4.5"]
    for table in (
        'age,city\n30,"Köln, Süd"\n4.5,007\n',
        "\ufeffid;City;Age\r\nx;Köln, Süd;30\r\ny;007;4,5\r\n;;\r\n",
    ):
        assert gateway.predict("m", content=table) == {"line": lines}
    instances = [{"age": 30, "city": "Köln, Süd"}, {"age": 4.5, "city": "007"}]
    assert gateway.http.post("/v1/models/m:predict", json={"instances": instances}).json() == {
        "predictions": lines
    }
    for body, cause in {
        b"": "the body is empty",
        b"age,city\n": "has no rows, only the header",
        b"age,citi\n1,x\n": "unknown column 'citi'; did you mean 'city'?",
        b"city,age\nx,old\n": "line 2, column 2 holds 'old'",
        b"1,2\n3,4\n": "name each one: age, city",
        "age,city\n1,Köln\n".encode("cp1252"): "not UTF-8",
    }.items():
        assert cause in gateway.refusal("m", content=body)
