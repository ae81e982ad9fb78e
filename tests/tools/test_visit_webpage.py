import gzip
import io
import re

import pytest
from tool_peers import Site

from smolith import VisitWebpageTool


@pytest.fixture
def visit(site):
    return VisitWebpageTool(allow_hosts=[site.host])


def test_html_becomes_clean_markdown_with_links_that_can_be_followed(site, visit):
    page = """<html><head><title>Tides</title><style>p {color: red}</style></head><body>
        <script>track()</script><h2>Today</h2><p hidden>secret</p><p style="display: none">secret</p>
        <p>High at <b>6:10</b>. See <a href="../week?x=1">the week</a>.<img src="data:image/png;base64,AAAA"></p>
        <ul><li>Spring</li><li>Neap</li></ul>
        <table><tr><th>Port</th><th>Metres</th></tr><tr><td>Brest</td><td>7.2</td></tr></table>"""
    assert visit(site.add("/tides/today/", page)) == (
        f"# Tides\n\n## Today\n\nHigh at **6:10**. See [the week]({site.url}/tides/week?x=1).\n\n- Spring\n- Neap\n\n"
        "| Port | Metres |\n| --- | --- |\n| Brest | 7.2 |"
    )


def test_a_table_without_headings_keeps_its_rows_and_one_for_layout_is_dissolved(site, visit):
    data = "<table><tr><td>Brest</td><td><p>7<p>m</td><tr><td>Cork</td><td>4|5</td></table>"
    text = visit(site.add("/", f"<table><tr><td><h1>Ports</h1></td><td>{data}</td></table>"))
    assert text == "# Ports\n\n| Brest | 7 m |\n| --- | --- |\n| Cork | 4\\|5 |"


@pytest.mark.parametrize(
    ("kind", "head", "encoding", "words"),
    [
        ("text/html; charset=ISO-8859-1", "", "latin-1", "café"),
        ('Text/HTML; Charset="Shift_JIS"', '<meta charset="utf-8">', "shift_jis", "日本語"),
        ("text/html", "<META CHARSET=windows-1251>", "cp1251", "Привет"),
        ("text/html", '<meta http-equiv="Content-Type" content="text/html; charset=GBK">', "gbk", "中文"),
        ("text/html; charset=latin-1", "", "utf-16", "café"),
        ("text/html", "", "utf-8", "café"),
    ],
)
def test_the_declared_encoding_is_used(site, visit, kind, head, encoding, words):
    assert visit(site.add("/", f"{head}<p>{words}".encode(encoding), kind)) == words


@pytest.mark.parametrize("kind", ["application/json", "text/plain", "text/csv", "application/octet-stream"])
def test_text_comes_back_unchanged(site, visit, kind):
    text = '{"a_b": "<i>é</i> *x*"}\n'
    assert visit(site.add("/", text, kind)) == text


def test_a_pdf_gives_the_text_of_every_page(site, visit):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with PdfPages(file) as pdf:
        for words in ("Revenue rose 12 percent", "Costs fell"):
            figure = Figure()
            figure.text(0.1, 0.9, words)
            figure.figimage([[0, 1], [1, 0]])
            pdf.savefig(figure)
    text = visit(site.add("/report", file.getvalue(), "application/octet-stream"))
    assert text.split() == "Revenue rose 12 percent Costs fell".split()


def pdf_of(*objects):
    data, offsets = b"%PDF-1.4\n", []
    for number, body in enumerate(objects, 1):
        offsets.append(len(data))
        data += f"{number} 0 obj\n{body}\nendobj\n".encode()
    table = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    size = len(objects) + 1
    trailer = f"trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(data)}\n%%EOF"
    return data + f"xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}".encode()


ENDLESS_PDF = pdf_of(
    "<</Type/Catalog/Pages 2 0 R>>",
    "<</Type/Pages/Kids[3 0 R]/Count 1>>",
    "<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Contents 4 0 R/Resources<</XObject<</F 4 0 R>>>>>>",
    "<</Subtype/Form/Length 5>>\nstream\n/F Do\nendstream",
)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ({"body": b"\x89PNG\r\n", "kind": "image/png"}, "binary file"),
        ({"body": b"PK\x03\x04\x00\x00", "kind": "application/zip"}, "binary file"),
        ({"body": b"%PDF-1.7 cut short", "kind": "application/pdf"}, "PDF file cannot be read"),
        ({"body": ENDLESS_PDF, "kind": "application/pdf"}, "without end"),
        ({"body": "<div>" * 500_000}, "1000 deep"),
        ({"status": 404}, "HTTP 404"),
        ({"status": 429, "Retry_After": "7"}, "throttling.*7 seconds"),
        ({"status": 302, "Location": "/"}, "redirects more than 10"),
    ],
)
def test_what_cannot_be_read_says_why(site, visit, page, cause):
    with pytest.raises(Exception, match=cause):
        visit(site.add("/", **page))


def test_deep_nesting_within_the_limit_is_read(site, visit):
    assert visit(site.add("/", "<div>" * 990 + "bottom")) == "bottom"
    assert visit(site.add("/", "<table><td>" * 240 + "bottom")) == "| bottom |\n| --- |"


def test_a_long_page_is_read_on_from_an_offset_with_one_download(site):
    text = "".join(f"é{number} " for number in range(100))
    visit, url = VisitWebpageTool(150, allow_hosts=site.host), site.add("/", text, "text/plain")
    read, part = "", visit(url)
    while cut := re.search(r"\n\n\[Truncated.*offset=(\d+)", part):
        read += part[: cut.start()]
        part = visit(url, offset=int(cut[1]))
    assert read + part == text
    assert len(site.requests) == 1
    with pytest.raises(ValueError, match="past the end"):
        visit(url, offset=10**6)


def test_size_is_capped_after_decompression_and_time_in_all(site):
    with pytest.raises(Exception, match="too large"):
        url = site.add("/", gzip.compress(b"a" * 10**6), Content_Encoding="gzip")
        VisitWebpageTool(allow_hosts=[site.host], max_bytes=10**5)(url)
    with pytest.raises(TimeoutError):
        VisitWebpageTool(allow_hosts=[site.host], timeout=0.2)(site.add("/slow", lambda _: site.closing.wait(60)))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_loopback_is_refused_by_number_and_by_name(site, host):
    with pytest.raises(PermissionError, match="allow_hosts"):
        VisitWebpageTool()(site.add("/").replace("127.0.0.1", host))
    assert site.requests == []


def test_every_redirect_is_checked(site, visit, tmp_path):
    site.add("/new", "moved here")
    assert visit(site.add("/old", status=301, Location="new")) == "moved here"
    with Site() as other:
        with pytest.raises(PermissionError, match="not allowed"):
            visit(site.add("/out", status=302, Location=other.add("/")))
        assert other.requests == []
    (tmp_path / "notes").write_text("mine")
    for url in ((tmp_path / "notes").as_uri(), site.add("/file", status=302, Location=(tmp_path / "notes").as_uri())):
        with pytest.raises(PermissionError, match="only http and https"):
            visit(url)


def test_the_environment_can_allow_a_host(site, monkeypatch):
    monkeypatch.setenv("SMOLITH_ALLOW_HOSTS", f"wiki.test, {site.host}")
    assert VisitWebpageTool()(site.add("/", "hello")) == "hello"
