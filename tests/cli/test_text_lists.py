"""The lists of texts that `embed` reads, and the files that it writes."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from embedding import WIDTH, assert_same_bits, embed, write_tiny_bert
from peak_memory import peak_of

LINES = ["first line", "", "", "Kantō 東京 🎉", "  tab\there ", "a\u2028b\x0cc\x85d", "last"]
CLEAN = "".join(line + "\n" for line in LINES)
WINDOWS = CLEAN.replace("\n", "\r\n")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def expected(cli, model):
    rows = np.float32([json.loads(cli("embed", "-m", model, "-p", line).stdout)[0] for line in LINES])
    assert len({row.tobytes() for row in rows}) == len(set(LINES))
    return rows


SAVED = {
    "clean": CLEAN.encode(),
    "no last newline": CLEAN[:-1].encode(),
    "CRLF": WINDOWS.encode(),
    "CRLF twice translated": CLEAN.replace("\n", "\r\r\n").encode(),
    "CRLF in part": CLEAN.replace("\n", "\r\n", 2).encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "DOS end": (WINDOWS + "\x1a").encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "joined files with marks": CLEAN.replace("last", "\ufefflast").encode("utf-8-sig"),
    **{
        name: ("\ufeff" + WINDOWS).encode(name)
        for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_list_saved_in_any_usual_way(cli, model, expected, form):
    assert_same_bits(embed(cli, model, SAVED[form]), expected)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("one\ncafé\n".encode("cp1252"), ["line 2", "UTF-8", "Windows-1252"]),
        (CLEAN.encode("utf-16-le"), ["line 1", "UTF-16 without a byte-order mark"]),
        ("one\ntwo".encode("utf-16")[:-1], ["line 2", "damaged UTF-16"]),
        ("🎉".encode("utf-16")[:-2], ["line 1", "damaged UTF-16"]),
        (b"one\ntwo\rthree\n", ["line 2", "carriage returns"]),
        (gzip.compress(CLEAN.encode(), mtime=0), ["compressed"]),
    ],
)
def test_other_lists_are_refused_and_leave_no_file(fails, model, tmp_path, data, words):
    (tmp_path / "list.txt").write_bytes(data)
    message = fails("embed", "-m", model, "-f", tmp_path / "list.txt", "-o", tmp_path / "out.npy")
    assert all(word in message for word in ["list.txt", *words]), message
    assert [path.name for path in tmp_path.iterdir()] == ["list.txt"]


def test_a_prompt_may_end_inside_a_character(cli, model):
    assert len(json.loads(cli("embed", "-m", model, "-p", "caf\udcc3").stdout)[0]) == WIDTH


def test_an_empty_list_has_no_rows(cli, model, tmp_path):
    assert embed(cli, model, b"").size == 0
    assert (
        "no texts" in cli("embed", "-m", model, "-f", "-", "-o", tmp_path / "out.npy", input="\ufeff").stderr
    )
    assert np.load(tmp_path / "out.npy").shape == (0, WIDTH)


def test_files_and_pipes_hold_the_printed_floats(cli, model, expected, tmp_path):
    flags = ["embed", "-m", model, "-f", "-", "-b", 16, "-o"]
    assert cli(*flags, tmp_path / "out.npy", input=CLEAN * 9).stdout == ""
    piped = cli(*flags, "/dev/stdout", input=CLEAN * 9).stdout.encode(errors="surrogateescape")
    for source in (tmp_path / "out.npy", io.BytesIO(piped)):
        assert_same_bits(np.load(source), np.tile(expected, (9, 1)))


def test_the_ending_of_the_name_chooses_the_format(cli, fails, model, expected, tmp_path):
    flags = ["embed", "-m", model, "-f", "-", "-o"]
    for name in ("v.json", "V.JSON", "v.json.npy"):
        assert cli(*flags, tmp_path / name, input=CLEAN).stdout == ""
    for name in ("v.json", "V.JSON"):
        assert_same_bits(np.float32(json.loads((tmp_path / name).read_text())), expected)
    assert_same_bits(np.load(tmp_path / "v.json.npy"), expected)
    for name in ("v.csv", "v.npz", "v.jsonl"):
        assert ".npy or .json" in fails(*flags, tmp_path / name, status=2)
        assert not (tmp_path / name).exists()


def test_memory_does_not_grow_with_the_list(model, tmp_path):
    peaks = []
    for count in (2000, 100000):
        (tmp_path / "list.txt").write_text("ab\n" * count)
        peaks.append(
            peak_of("embed", "-m", model, "-f", tmp_path / "list.txt", "-o", tmp_path / "out.npy", "-t", 1)
        )
        assert np.load(tmp_path / "out.npy", mmap_mode="r").shape == (count, WIDTH)
    assert peaks[1] < peaks[0] + 2**20


FIELDS = [
    "two\nlines",
    "",
    'a "quote", a comma; a\ttab',
    '"',
    "Kantō 🎉",
    "blank\n\nline\n",
    "lone\rreturn",
    " x ",
]


def table(dialect="excel", names=("id", "text", "note"), **options):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, names, extrasaction="ignore", dialect=dialect, **options)
    writer.writeheader()
    writer.writerows({"id": i, "text": text, "note": "a,\nb"} for i, text in enumerate(FIELDS))
    return stream.getvalue()


RECORDS = "".join(
    json.dumps({"id": [i], "text": text}, ensure_ascii=i % 2) + "\n" for i, text in enumerate(FIELDS)
)
TABLES = {
    "a.jsonl": (RECORDS.encode(), []),
    "saved.NDJSON": (RECORDS.replace("\n", "\r\n \r\n").strip().encode("utf-16"), []),
    "records.txt": (RECORDS.encode("utf-8-sig"), ["--input-format", "jsonl"]),
    "excel.csv": (table(names=["text", "id"]).encode("utf-8-sig"), []),
    "unix.csv": (table("unix")[:-1].encode(), []),
    "translated.csv": ((table("unix") + "\n").replace("\n", "\r\n").encode("utf-16"), []),
    "mac.csv": ((table("unix", lineterminator="\r") + "\r\r").encode(), []),
    "one column.csv": (table(names=["text"]).replace('\n""\r', "\n\r").encode(), []),
    "spaces.csv": (table().replace("\r\n", "\r\n \t\r\n", 1).encode(), []),
    "german.csv": (table(delimiter=";").encode(), ["--delimiter", ";"]),
    "a.tsv": (table("excel-tab").encode(), []),
}


@pytest.fixture(scope="module")
def of_fields(cli, model):
    return np.float32([json.loads(cli("embed", "-m", model, "-p", text).stdout)[0] for text in FIELDS])


@pytest.mark.parametrize("name", TABLES)
def test_a_column_of_a_table(cli, model, of_fields, tmp_path, name):
    data, flags = TABLES[name]
    (tmp_path / name).write_bytes(data)
    done = cli("embed", "-m", model, "-f", name, "--column", "text", "-o", "v.npy", *flags, cwd=tmp_path)
    assert done.stderr == ""
    assert_same_bits(np.load(tmp_path / "v.npy"), of_fields)


@pytest.mark.parametrize(
    ("form", "data", "words"),
    [
        ("jsonl", '{"text": "a"}\n\n{"id": 1, "body": "a"}', ["line 3", '"id", "body"']),
        ("jsonl", '{"text": null}', ["line 1", "no string"]),
        ("jsonl", '[{"text": "a"}]', ["line 1", "no JSON object"]),
        ("jsonl", '{"text": "a"}\n{"text": "a', ["line 2", "not valid JSON"]),
        ("csv", "id, text\n1, a", ["line 1", "no column", '"id", " text"']),
        ("csv", "id;text\n1;a", ["--delimiter"]),
        ("csv", "text,text\n1,a", ["more than one"]),
        ("csv", 'id,text\n1,"a\nb"\n2,c,d', ["line 4", "3 fields"]),
        ("csv", 'id,text\n1,"a\n2,b\n', ["line 2", "never closes"]),
        ("tsv", 'id\ttext\n1\t"a" b\n', ["line 2", "closing quote"]),
        ("csv", f'text\n"a\nb"\n"\n{"c" * 300}"', ["line 4", "303 tokens"]),
    ],
)
def test_a_bad_record_is_named_by_its_line(fails, model, form, data, words):
    message = fails("embed", "-m", model, "-f", "-", "--column", "text", "--input-format", form, input=data)
    assert all(word in message for word in words), message


def test_a_table_needs_a_column_and_a_format(cli, fails, model, tmp_path):
    flags = ["embed", "-m", model, "-f"]
    assert "--input-format" in fails(*flags, "-", "--column", "text", status=2)
    assert "--column" in fails(*flags, "-", "--input-format", "csv", status=2)
    assert "one ASCII character" in fails(*flags, "a.csv", "--column", "a", "--delimiter", "\\t", status=2)
    (tmp_path / "a.csv").write_text("text\na\n")
    whole = cli(*flags, tmp_path / "a.csv")
    assert len(json.loads(whole.stdout)) == 2 and "--column" in whole.stderr
