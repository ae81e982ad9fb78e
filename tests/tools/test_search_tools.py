import json
import time

import pytest
from tool_peers import results_page

from smolith import (
    ApiWebSearchTool,
    DuckDuckGoSearchTool,
    GoogleSearchTool,
    VisitWebpageTool,
    WebSearchTool,
    WikipediaSearchTool,
)

KEY = "k3y-for-the-mock"
ONE_RESULT = "## Search Results\n\n[Tides & moons](https://sea.test/a)\nTwice a day"
GOOGLE_HIT = {"title": "Tides & moons", "link": "https://sea.test/a", "snippet": "Twice a day"}
HIT = {"title": "Tides & moons", "url": "https://sea.test/a"}
FEED = (
    "<?xml version='1.0'?><rss><channel><title>q</title><item><title>Tides &amp; moons</title>"
    "<link>https://sea.test/a</link><description><![CDATA[Twice a day]]></description></item></channel></rss>"
)
QUERY = "tides & moons?"
# Each engine's reply, and the parameters and the key's header that it expects.
ENGINES = {
    "duckduckgo": (results_page(("<b>Tides</b> &amp; moons", "https://sea.test/a", " Twice\n a <b>day</b>")), {}, None),
    "bing": (FEED, {"format": "rss"}, None),
    "brave": (
        {"web": {"results": [{**HIT, "description": "Twice a <strong>day</strong>"}]}},
        {"count": "10"},
        "X-Subscription-Token",
    ),
    "serpapi": ({"organic_results": [GOOGLE_HIT]}, {"engine": "google", "api_key": KEY}, None),
    "serper": ({"organic": [GOOGLE_HIT]}, {}, "X-API-KEY"),
}


@pytest.fixture
def keys(site, monkeypatch):
    for engine in ("BRAVE", "EXA", "SERPAPI", "SERPER"):
        monkeypatch.setenv(f"{engine}_API_KEY", KEY)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_is_asked_as_it_expects(site, keys, engine):
    reply, parameters, header = ENGINES[engine]
    site.add(f"/{engine}", reply)
    assert WebSearchTool(engine=engine)(QUERY) == ONE_RESULT
    [request] = site.requests
    assert request.query == {"q": QUERY, **parameters}
    assert [name for name, value in request.headers.items() if value == KEY] == ([header.lower()] if header else [])


def test_exa_is_asked_by_post(site, keys):
    site.add("/exa", {"results": [{**HIT, "highlights": ["Twice", "a day"]}]})
    assert WebSearchTool(3, "exa")(QUERY) == ONE_RESULT
    [request] = site.requests
    assert (request.method, request.headers["x-api-key"]) == ("POST", KEY)
    assert json.loads(request.body) == {"query": QUERY, "numResults": 3, "contents": {"highlights": True}}


def test_advertisements_are_dropped_and_results_capped(site):
    results = [(f"Page {number}", f"https://sea.test/{number}", "") for number in range(5)]
    site.add("/duckduckgo", results_page(("Buy", "https://duckduckgo.com/y.js?ad=1", ""), *results))
    assert [hit["title"] for hit in WebSearchTool(2).search("x")] == ["Page 0", "Page 1"]
    assert DuckDuckGoSearchTool(max_results=3)("x").count("](") == 3


@pytest.mark.parametrize(
    ("engine", "reply"),
    [
        ("duckduckgo", {"status": 202}),
        ("duckduckgo", {"body": "<div class='anomaly-modal__title'>"}),
        ("bing", {"body": "<html><body>Are you human?<br></body></html>"}),
        *((engine, {"status": 429}) for engine in (*ENGINES, "exa")),
    ],
)
def test_throttling_is_not_mistaken_for_no_results(site, keys, engine, reply):
    site.add(f"/{engine}", **reply)
    with pytest.raises(Exception, match="throttling"):
        WebSearchTool(engine=engine)("x")


@pytest.mark.parametrize(
    ("engine", "reply"),
    [
        ("duckduckgo", results_page()),
        ("bing", "<rss><channel><title>x</title></channel></rss>"),
        ("brave", {"type": "search"}),
        ("serpapi", {"error": "Google hasn't returned any results for this query."}),
    ],
)
def test_no_results_is_said_plainly(site, keys, engine, reply):
    site.add(f"/{engine}", reply)
    assert WebSearchTool(engine=engine)("x").startswith("No results found")


@pytest.mark.parametrize("status", [200, 401])
def test_an_error_never_shows_the_key(site, keys, status):
    site.add("/serpapi", {"error": f"Invalid key {KEY}"}, status=status)
    with pytest.raises(Exception, match=r"Invalid key \[hidden\]"):
        GoogleSearchTool()("x")


def test_a_key_does_not_follow_a_redirect(site, keys):
    site.add("/brave", status=302, Location="/elsewhere")
    with pytest.raises(Exception, match="302"):
        ApiWebSearchTool()("x")
    assert [request.path for request in site.requests] == ["/brave"]


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (GoogleSearchTool, "SERPAPI_API_KEY"),
        (lambda: GoogleSearchTool("serper"), "SERPER_API_KEY"),
        (ApiWebSearchTool, "BRAVE_API_KEY"),
        (lambda: WebSearchTool(engine="altavista"), "duckduckgo, bing"),
        (lambda: WikipediaSearchTool(content_type="all"), "'summary'"),
    ],
)
def test_a_wrong_setting_names_its_remedy(make, remedy):
    with pytest.raises(ValueError, match=remedy):
        make()


def test_google_filters_by_year(site, keys):
    site.add("/serper", {"organic": [GOOGLE_HIT]})
    assert GoogleSearchTool("serper")("x", filter_year=2020) == ONE_RESULT
    assert site.requests[0].query["tbs"] == "cdr:1,cd_min:01/01/2020,cd_max:12/31/2020"


def test_requests_keep_to_the_rate_limit(site):
    site.add("/duckduckgo", results_page())
    search, start = DuckDuckGoSearchTool(rate_limit=10), time.monotonic()
    for _ in range(3):
        search("x")
    assert time.monotonic() - start >= 0.2


def test_a_subclass_reads_another_api(site):
    class Catalogue(ApiWebSearchTool):
        def extract_results(self, data):
            return [{**HIT, "description": data["found"]}]

    search = Catalogue(
        site.add("/own", {"found": "Twice a day"}), headers={"X-Own": "1"}, params={"count": 2, "l": "fr"}
    )
    assert search("x") == ONE_RESULT
    [request] = site.requests
    assert request.query == {"q": "x", "count": "2", "l": "fr"}
    assert (request.headers["X-Own"], request.headers["X-Subscription-Token"]) == ("1", None)


def test_wikipedia_tries_the_title_and_then_the_words(site):
    def api(request):
        is_found = request.query.get("titles") == "Tide" or request.query.get("gsrsearch") == "why the sea rises"
        page = (
            {"7": {"title": "Tide", "extract": "The sea rises."}} if is_found else {"-1": {"title": "x", "missing": ""}}
        )
        return {"query": {"pages": page}}

    site.add("/wikipedia", api)
    look_up = WikipediaSearchTool("tides/1 (me@sea.test)", content_type="summary")
    assert (
        look_up("Tide") == look_up("why the sea rises") == f"# Tide\n\nSource: {site.url}/wiki/Tide\n\nThe sea rises."
    )
    assert look_up("zzz").startswith("No Wikipedia page found")
    request = site.requests[0]
    assert request.headers.get_all("User-Agent") == ["tides/1 (me@sea.test)"]
    fixed = {"action": "query", "prop": "extracts", "redirects": "1", "format": "json"}
    assert request.query == {**fixed, "explaintext": "1", "exintro": "1", "titles": "Tide"}


@pytest.mark.parametrize(
    "kind",
    [ApiWebSearchTool, DuckDuckGoSearchTool, GoogleSearchTool, VisitWebpageTool, WebSearchTool, WikipediaSearchTool],
)
def test_a_subclass_can_build_on_the_attributes_of_a_built_in_class(kind, monkeypatch):
    class Careful(kind):
        description = kind.description + " Use it sparingly."

    on_class = kind.inputs, kind.output_type
    for engine in ("BRAVE", "SERPAPI"):
        monkeypatch.setenv(f"{engine}_API_KEY", KEY)
    assert on_class == (kind().inputs, kind().output_type)
    assert Careful().description == kind().description + " Use it sparingly."


def test_one_engines_method_can_be_overridden_and_call_another(site):
    class Elsewhere(WebSearchTool):
        def search_duckduckgo(self, query):
            return self.search_bing(query)

    site.add("/bing", FEED)
    assert Elsewhere()(QUERY) == ONE_RESULT
