"""Whole agents with real tools. Only the model's replies are scripted."""

import json
from types import SimpleNamespace

import pytest
from support.command import Command
from support.server import ChatServer, code
from tool_peers import Scripted, program, results_page

from smolith import CodeAgent, Tool, ToolCallingAgent, ToolCollection, VisitWebpageTool, WebSearchTool


@pytest.fixture
def web(site, monkeypatch):
    monkeypatch.setenv("SMOLITH_ALLOW_HOSTS", site.host)
    site.add("/news", "<h1>News</h1><p>A new chip is out. <a href='chip'>Details</a>")
    site.add("/chip", "<h1>The chip</h1><p>It has 4,158 qubits.")
    site.add("/duckduckgo", results_page(("Quantum news", f"{site.url}/news", "A new chip")))
    return site


def test_web_research_follows_a_result_and_then_a_link(web):
    model = Scripted(
        "import re\nlink = lambda text: re.search(r'\\((http.*?)\\)', text)[1]\n"
        "page = visit_webpage(link(web_search('quantum chips')))\nprint(page)",
        "final_answer(re.search(r'[\\d,]+ qubits', visit_webpage(link(page)))[0])",
    )
    assert CodeAgent(tools=[WebSearchTool(), VisitWebpageTool()], model=model).run("How large?") == "4,158 qubits"
    assert "A new chip is out" in model.prompts[1]


def test_a_manager_has_a_researcher_search(web):
    searcher = Scripted(
        ("web_search", {"query": "quantum chips"}), ("final_answer", {"answer": "There is a new chip."})
    )
    researcher = ToolCallingAgent(tools=[WebSearchTool()], model=searcher, name="researcher", description="Searches.")
    manager = CodeAgent(tools=[], model=Scripted("final_answer(researcher('Any news?'))"), managed_agents=[researcher])
    assert "There is a new chip." in manager.run("Report.")
    assert f"[Quantum news]({web.url}/news)" in searcher.prompts[1]


class Index:
    """Finds passages by meaning, with a real embedding model."""

    def __init__(self, passages):
        transformers = pytest.importorskip("transformers")
        checkpoint = "sentence-transformers/all-MiniLM-L6-v2"
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self.model = transformers.AutoModel.from_pretrained(checkpoint)
        self.vectors = {passage: self.embed(passage) for passage in passages}

    def embed(self, text):
        vector = self.model(**self.tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).detach()
        return vector / vector.norm()

    def invoke(self, query):
        wanted = self.embed(query)
        ranked = sorted(self.vectors, key=lambda passage: -float(self.vectors[passage] @ wanted))
        return [SimpleNamespace(page_content=passage) for passage in ranked]


class LookUp(Tool):
    name = "look_up"
    description = "Returns the passage of the manual that best fits a question."
    inputs = {"query": {"type": "string", "description": "The question."}}
    output_type = "string"

    def __init__(self, index, **kwargs):
        super().__init__(**kwargs)
        self.index = index

    def forward(self, query: str) -> str:
        return self.index.invoke(query)[0].page_content


def test_retrieval_finds_a_passage_that_shares_no_word_with_the_question():
    passages = ["Parcels arrive within three days.", "Refunds are paid to your card.", "Our office has a blue door."]
    agent = CodeAgent([LookUp(Index(passages))], Scripted("final_answer(look_up('Can I get my money back?'))"))
    assert agent.run("Help the customer.") == passages[1]


def test_a_code_agent_does_a_file_task_through_the_filesystem_server(tmp_path):
    shop = tmp_path / "shop"
    shop.mkdir()
    for name, text in {"may.txt": "3\n4\n", "june.txt": "5\n", "../outside.txt": "100\n"}.items():
        (shop / name).write_text(text)
    model = Scripted(
        "paths = search_files(path=shop, pattern='*.txt').splitlines()\n"
        "total = sum(int(line) for path in paths for line in read_text_file(path).split())\n"
        "write_file(path=shop + '/total.csv', content=str(total))",
        "read_text_file(shop + '/../outside.txt')",
        "final_answer(total)",
    )
    with ToolCollection.from_mcp({"command": program("mcp-server-filesystem"), "args": [shop]}) as files:
        assert CodeAgent(files.tools, model).run("Add up the sales.", additional_args={"shop": str(shop)}) == 12
    assert (shop / "total.csv").read_text() == "12"
    assert "Access denied" in model.prompts[2]


def test_the_command_takes_built_in_tools_and_servers(web, tmp_path):
    files = {"command": program("mcp-server-filesystem"), "args": ["."]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"files": files}}))
    step = f"write_file('chip.md', visit_webpage('{web.url}/chip'))\nfinal_answer('saved')"
    with ChatServer([code(step)]) as server:
        done = Command(tmp_path, server).run("Save the page.", "--tool", "visit_webpage", "--mcp", "mcp.json")
    assert done.stdout == "saved\n", done.stderr
    assert (tmp_path / "chip.md").read_text() == "# The chip\n\nIt has 4,158 qubits."
