"""Spreadsheets, databases, archives and PDFs, as real writers save them."""

import datetime
import decimal
import gzip
import io
import json
import os
import shutil
import sqlite3
import sys
import tarfile
import zipfile

import pytest
from scripted import call, caller, code, coder
from support.command import Command
from support.server import ChatServer
from support.server import call as native_call

from smolith import OpenAIModel, ToolCallingAgent

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DAY = datetime.date(2026, 3, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def told_to_coder(*files, **options):
    with coder("final_answer(1)", **options) as agent:
        agent.run("Go.", files=files)
        return agent.memory.steps[0].task


def told_to_caller(*files, **options):
    agent = caller(call("final_answer", answer=1), **options)
    agent.run("Go.", files=files)
    return agent.model.seen()


def workbook(rows=20):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.title = "बिक्री"
    book.active["A1"] = "In tonnes"
    book.active.append([])
    book.active.append(["day", None, "weight", "late"])
    for row in range(rows):
        book.active.append([DAY, None, row + 0.5, row == 0])
    book.create_sheet("Notes").append([datetime.datetime(2026, 3, 1, 9, 15), datetime.time(8, 30), "=1+1"])
    book.save("ports.xlsx")
    return "ports.xlsx"


def database():
    with sqlite3.connect("shop.db") as shop:
        shop.execute('CREATE TABLE "the parts" (name TEXT, stock INTEGER, photo BLOB)')
        shop.execute("""INSERT INTO "the parts" VALUES ('écrou', 12345678901234567, x'0001')""")
    shop.close()
    return "shop.db"


def pdf(*pages):
    figures = pytest.importorskip("matplotlib.figure")
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages

    with rc_context({"pdf.fonttype": 42}), PdfPages("bill.pdf") as file:
        for text in pages:
            figure = figures.Figure()
            figure.text(0.1, 0.5, text)
            file.savefig(figure)
    return "bill.pdf"


def test_a_spreadsheet_shows_its_sheets_and_first_rows():
    told = told_to_coder(workbook())
    assert 'Sheet "बिक्री":\n1: ["In tonnes"]\n3: ["day", null, "weight", "late"]\n' in told
    assert '4: ["2026-03-01", null, 0.5, true]\n' in told
    assert (
        '7: ["2026-03-01", null, 3.5, false]\n…\nSheet "Notes":\n1: ["2026-03-01 09:15:00", "08:30:00", "=1+1"]' in told
    )


def test_an_open_document_spreadsheet_does_too():
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("odf")
    pandas.DataFrame({"port": ["San José", None], "weight": [2.5, 3]}).to_excel(
        "ports.ods", sheet_name="A", index=False
    )
    assert 'Sheet "A":\n1: ["port", "weight"]\n2: ["San José", 2.5]\n3: [null, 3.0]' in told_to_coder("ports.ods")


def test_a_database_shows_its_tables_and_runs_no_view():
    with sqlite3.connect(database()) as shop:
        shop.execute("CREATE VIEW endless AS WITH c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c")
    shop.close()
    told = told_to_coder("shop.db")
    assert 'Table "the parts" ("name" TEXT, "stock" INTEGER, "photo" BLOB), 1 rows:' in told
    assert '["écrou", 12345678901234567, "<2 bytes>"]\nView "endless" ("n").' in told


def test_a_parquet_file_shows_its_columns():
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    row = {"port": "Oslo", "tags": [{"a": 1}], "day": DAY, "at": {"x": 1.5}, "fee": decimal.Decimal("1.5")}
    parquet.write_table(arrow.Table.from_pylist([row | {f"n{at}": at for at in range(20)}] * 300), "ports.parquet")
    told = told_to_coder("ports.parquet")
    assert (
        '300 rows. Its columns: "port" string, "tags" list, "day" date, "at" struct, "fee" decimal, "n0" int64' in told
    )
    assert told.endswith('"n19" int64')


def test_an_archive_shows_its_entries():
    with zipfile.ZipFile("all.zip", "w") as archive:
        for at in range(100):
            archive.writestr(f"année/{at}.txt", "abc")
    with tarfile.open("all.tar.xz", "w:xz") as archive:
        archive.addfile(tarfile.TarInfo("../up.txt"), io.BytesIO())
    with gzip.open("ports.csv.gz", "wt") as file:
        file.write("port,weight\nOslo,3\n")
    told = told_to_coder("all.zip", "all.tar.xz", "ports.csv.gz")
    assert '100 entries:\n"année/0.txt" (3 bytes)\n' in told and '39.txt" (3 bytes)\n…' in told
    assert '"../up.txt" (0 bytes)' in told and "It begins:\nport,weight\nOslo,3" in told


def test_a_file_that_exhausts_its_sandbox_costs_the_run_nothing():
    with zipfile.ZipFile("huge.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("xl/workbook.xml", "w") as part:
            part.writelines([b"<a>", *[b"x" * (1 << 20)] * 300])
    steps = "kept = 7\nfinal_answer(0)", "import os\nfinal_answer([kept, sorted(os.listdir()), 'outline' in dir()])"
    agent = coder(*steps, executor_kwargs={"memory_mb": 128})
    agent.run("First.")
    assert agent.run("Second.", files=["huge.xlsx", database()], reset=False) == [7, ["huge.xlsx", "shop.db"], False]
    assert "It has no preview: " in agent.model.seen() and 'Table "the parts"' in agent.model.seen()


@pytest.mark.parametrize("kind", ["command", "wasm", "unsafe"])
def test_every_executor_has_previews(kind):
    if kind == "wasm" and not (shutil.which("deno") and os.environ.get("SMOLITH_PYODIDE")):
        pytest.skip("needs Deno and SMOLITH_PYODIDE")
    options = {"executor_type": kind, "executor_kwargs": {"command": [sys.executable]} if kind == "command" else {}}
    told = told_to_coder(workbook(), database(), **options)
    assert '1: ["In tonnes"]' in told and 'Table "the parts"' in told


def test_a_managed_agent_is_shown_the_files_that_its_task_names():
    clerk = caller(call("final_answer", answer="seen"), name="clerk", description="Reads.")
    coder("final_answer(clerk('Read shop.db.'))", managed_agents=[clerk]).run("Go.", files=[database(), workbook()])
    assert "12345678901234567" in clerk.model.seen() and "In tonnes" not in clerk.model.seen()


def test_a_tool_calling_model_is_shown_all_rows_that_fit():
    assert '203: ["2026-03-01", null, 199.5, false]' in told_to_caller(workbook(200))
    with pytest.warns(UserWarning, match='"ports.xlsx" reaches the model only in part'):
        assert "…" in told_to_caller(workbook(2000))


def test_a_pdf_reaches_a_tool_calling_model_as_text():
    assert "[Page 1]\nAmount due: 4821 €\n\n[Page 2]\nThank you" in told_to_caller(
        pdf("Amount due: 4821 €", "Thank you")
    )


class Subclass(OpenAIModel):
    def generate(self, messages, **options):
        return super().generate(messages, **options)


@pytest.mark.parametrize(("kind", "pages"), [(OpenAIModel, [""]), (OpenAIModel, ["Cover", ""]), (Subclass, [""])])
def test_a_pdf_with_a_page_without_text_is_sent_as_a_document(kind, pages):
    with ChatServer([native_call("final_answer", answer=1)]) as server, pytest.warns(UserWarning, match="bill.pdf"):
        model = kind("scripted", api_base=server.url, api_key="none")
        ToolCallingAgent([], model, verbosity_level=-1).run("Go.", files=[pdf(*pages)])
    assert "data:application/pdf;base64,JVBER" in json.dumps(server.told(0))


def test_a_model_written_in_python_is_told_of_a_scan_in_words():
    with pytest.warns(UserWarning, match="only a model that takes PDFs"):
        assert "you cannot perceive it" in told_to_caller(pdf(""))


def test_the_command_shows_previews_and_warnings(tmp_path):
    (tmp_path / "raw.bin").write_bytes(b"\0\1")
    with ChatServer([code("final_answer(1)"), native_call("final_answer", answer=1)]) as server:
        command = Command(tmp_path, server)
        assert command.run("Go.", "--file", workbook(), "--run-id", "r").returncode == 0
        called = command.run("Go.", "--file", "raw.bin", "--tool-calling")
        replayed = command("runs", "replay", "r")
    assert '1: ["In tonnes"]' in server.told(0)
    assert '"raw.bin" cannot reach the model' in called.stderr
    assert (replayed.returncode, replayed.stderr) == (0, "")


def test_a_spreadsheet_shows_durations_as_such_and_marks_hidden_sheets():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append([datetime.timedelta(hours=30, seconds=5), datetime.timedelta(minutes=-90)])
    book.create_sheet("Old").sheet_state = "hidden"
    book.save("hours.xlsx")
    assert '1: ["30:00:05", "-1:30:00"]\nSheet "Old" (hidden):' in told_to_coder("hours.xlsx")


def test_a_database_in_use_arrives_with_all_its_commits_and_no_more():
    shop = sqlite3.connect("shop.db")
    shop.executescript("PRAGMA journal_mode = WAL; PRAGMA cache_size = 2; CREATE TABLE parts (name)")
    reads = """
        import sqlite3
        ask = sqlite3.connect("shop.db").execute
        final_answer(ask("SELECT count(*) FROM parts").fetchone() + ask("PRAGMA integrity_check").fetchone())
    """
    total = 0
    # After the checkpoint the log starts again, and ends in what is left of its earlier use.
    for count in (2000, 1, 300):
        shop.executemany("INSERT INTO parts VALUES (?)", [("nut" * 30,)] * count)
        shop.commit()
        total += count
        shop.executemany("INSERT INTO parts VALUES (?)", [("not committed" * 30,)] * 100)
        with coder(reads) as agent:
            assert agent.run("Go.", files=["shop.db"]) == (total, "ok")
            assert f"{total} rows" in agent.memory.steps[0].task
        shop.rollback()
        shop.execute("PRAGMA wal_checkpoint")
    shop.close()


def test_an_image_is_what_its_bytes_say(tmp_path):
    image = pytest.importorskip("PIL.Image").new("RGB", (90, 90))
    image.save("photo.png", "JPEG")
    with ChatServer([native_call("final_answer", answer=1)]) as server:
        model = OpenAIModel("scripted", api_base=server.url, api_key="none")
        ToolCallingAgent([], model, verbosity_level=-1).run("Go.", files=["photo.png"])
    assert "data:image/jpeg" in json.dumps(server.told(0))

    (tmp_path / "failed.png").write_text("404 Not Found")
    assert "It begins:\n404 Not Found" in told_to_coder("failed.png")

    (tmp_path / "cut.jpg").write_bytes((tmp_path / "photo.png").read_bytes()[:100])
    with pytest.raises(ValueError, match="100 bytes. is damaged or cut short"):
        told_to_coder("cut.jpg")


def test_the_model_is_told_that_a_tables_variable_is_from_an_earlier_file(tmp_path):
    with coder("final_answer(1)") as agent:
        for rows, is_told in (("a,1\nb,2\nTotal,3", False), ("a,1", False), ("a,5\nb,2\nTotal,7", True)):
            (tmp_path / "sales.csv").write_text(f"item,count\n{rows}")
            agent.run("Go.", files=["sales.csv"], reset=False)
            assert ("`sales_rows` is left from an earlier task" in agent.memory.steps[-2].task) is is_told
