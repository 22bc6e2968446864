import pytest

from tensorgate.config.document import ConfigError, Document
from tensorgate.config.loader import load_config
from tensorgate.registry import Registry

GOOD = """\
models:
  digits:
    path: models/digits
    timeout: 500ms
    inputs:
      image:
        image: {color: gray}
        steps: [resize: [28, 28], scale: 1/255, invert]
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(Document.read(path), Registry.discover())

    return read


def test_paths_numbers_and_durations(read, tmp_path):
    digits = read(GOOD).models["digits"]
    assert (digits.path, digits.timeout) == (str(tmp_path / "models/digits"), 0.5)
    assert digits.inputs["image"].steps[1].options == {"factor": 1 / 255}


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "  \n\n"),
        GOOD.replace("gray", "GRAY").replace("models/", "models\\"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(GOOD)


def test_a_variable_is_a_value_and_never_yaml(read, monkeypatch):
    monkeypatch.setenv("PLACE", "a: {b")
    assert read(GOOD.replace("models/digits", "${PLACE}")).models["digits"].path.endswith("/a: {b")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("timeout", "timeuot", ":4: models.digits.timeuot: unknown key; did you mean 'timeout'?"),
        ("500ms", "soon", ":4: models.digits.timeout: 'soon' is not a duration"),
        (
            "gray",
            "grey",
            ":7: models.digits.inputs.image.image.color: unknown value 'grey'; did you mean 'gray'?",
        ),
        (
            "invert",
            "invret",
            ":8: models.digits.inputs.image.steps[2]: unknown step 'invret'; did you mean 'invert'?",
        ),
        ("1/255", "1/0", "'1/0' is not a number"),
        (
            "models/digits",
            "${UNSET_VARIABLE}",
            ":3: models.digits.path: the environment variable UNSET_VARIABLE is",
        ),
        ("timeout: 500ms", "path: again", ':4: invalid YAML: found duplicate key "path"'),
        ("    timeout", "\ttimeout", "indent with spaces"),
        ("  digits", "  health", ":2: models.health: 'health' is part of the gateway's own URLs"),
        ("  digits", "  a/b", "a name starts with"),
        (
            "invert]\n",
            "invert]\nroutes: {r: {split: {digit: 1}}}",
            ":9: routes.r.split.digit: no model 'digit'; did",
        ),
        ("500ms", "[" * 500 + "]" * 500, "the limit"),
        (GOOD, "", "models"),
        ("500ms", "{{a: {b: c}}: d}", "invalid YAML"),
        ("timeout: ", "timeout:\N{NO-BREAK SPACE}", "no-break spaces"),
    ],
)
def test_a_fault_gives_its_line_its_key_and_the_nearest_spelling(read, old, new, fault):
    with pytest.raises(ConfigError) as raised:
        read(GOOD.replace(old, new))
    assert fault in str(raised.value)


def test_every_fault_is_reported_at_once(read):
    with pytest.raises(ConfigError) as raised:
        read(GOOD.replace("timeout", "timeuot").replace("invert", "invret") + "server: {port: -1}")
    assert [line.split(":")[1] for line in str(raised.value).splitlines()] == ["4", "8", "9"]


@pytest.mark.parametrize(
    ("folder", "reason"),
    [("absent", "No such file"), ("n" * 300, "too long"), ("config.yaml", "Not a directory")],
)
def test_a_folder_of_models_that_cannot_be_listed_is_a_fault(read, folder, reason):
    with pytest.raises(ConfigError, match=f"models: cannot list .*{reason}"):
        read(f"models: {folder}\n")
