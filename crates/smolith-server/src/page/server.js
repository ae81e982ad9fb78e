// Talking to the server: the shown run's events, and the list of runs.

const LIST_EVERY_MS = 3000;
const token = new URLSearchParams(location.search).get("token");
let listed = { limit: 50, state: "" };

const runPath = (id = shown.id) => `runs/${encodeURIComponent(id)}`;
/** For links and event streams, which cannot send a header. */
const address = (path, query) => `api/${path}?${new URLSearchParams({ ...query, token })}`;
/** A turn may save a picture twice, and a browser would keep showing the first under the same address. */
const fileAddress = (turn, name) =>
  address(`${runPath()}/files/${encodeURIComponent(name)}`, { turn: turn.number, ended: turn.result?.time ?? "" });

/** `body` is JSON text. */
async function api(method, path, body) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error?.message ?? response.statusText);
  return answer;
}

/** Reads the run's events from where the trace ends until nobody drives the run. */
function listen() {
  const run = shown;
  run.stream?.close();
  const stream = (run.stream = new EventSource(address(`${runPath()}/events`, { page: true, after: run.trace.place })));
  const close = () => {
    stream.close();
    run.stream = null;
  };
  stream.onmessage = ({ data, lastEventId }) => {
    Object.assign(run, { info: null, isOffline: false, isQueued: false }).trace.add(JSON.parse(data));
    run.trace.place = lastEventId;
    drawSoon();
  };
  stream.addEventListener("end", ({ data }) => {
    close();
    markIdle(JSON.parse(data));
    refreshList();
  });
  stream.addEventListener("failed", ({ data }) => {
    close();
    report(JSON.parse(data).error.message);
  });
  stream.onopen = stream.onerror = () => {
    run.isOffline = stream.readyState === EventSource.CONNECTING;
    // The browser gave up, and does not say why.
    if (stream.readyState === EventSource.CLOSED) api("GET", runPath(run.id)).catch((error) => report(error.message)).finally(close);
    drawSoon();
  };
}

async function refreshList() {
  const query = new URLSearchParams({ limit: listed.limit, search: byId("search").value });
  const asked = (listed.asked = api("GET", `runs?${query}`));
  const { runs } = await asked.catch(() => ({}));
  if (!runs || asked !== listed.asked) return;
  // Another tab or another process has gone on with the run.
  const current = runs.find((run) => run.id === shown.id);
  if (current && !shown.stream && current.events > parseInt(shown.trace.place)) listen();

  if (current) drawOrigin(current.origin);
  shown.isQueued = current?.status === "queued";
  if (shown.isQueued) drawSoon();

  const rows = runs.map((run) => [run.id, run.task, run.waiting ? "waiting" : run.status, ago(run.updated), run.origin]);
  const state = JSON.stringify([rows, shown.id]);
  if (state === listed.state) return;
  listed.state = state;
  const showMore = () => refreshList((listed.limit *= 4));
  const more = runs.length === listed.limit && h("li", h("button.quiet", { onclick: showMore }, "Older runs"));
  const focused = byId("runs").querySelector("a:focus")?.hash;
  fill(byId("runs"), rows.map(drawListed), more);
  [...byId("runs").querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function drawListed([id, task, status, when, origin]) {
  const [label, tone] = STATUSES[status] ?? [status, ""];
  const link = { href: `#${encodeURIComponent(id)}`, "aria-current": id === shown.id && "page" };
  const onclick = ({ currentTarget }) =>
    confirm(`Delete this run for good?\n\n${task}`) &&
    attempt(currentTarget, async () => {
      await api("DELETE", runPath(id));
      if (id === shown.id) location.hash = "";
      await refreshList();
    });
  return h(
    "li",
    h("a", link, h("span.one-line", task), h("small", dot(tone), joined(label, when, origin && `from ${originStep(origin)}`))),
    h("button.icon", { "aria-label": "Delete this run", onclick }, icon("trash")),
  );
}

function ago(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time * 1000).toLocaleDateString();
}

function setUpList() {
  const setMenu = (isOpen) => byId("menu").setAttribute("aria-expanded", document.body.classList.toggle("menu-open", isOpen));
  byId("menu").onclick = () => {
    setMenu(undefined);
    byId("new").focus();
  };
  byId("sidebar").onclick = ({ target }) => target.closest("a") && setMenu(false);
  byId("sidebar").onkeydown = ({ key }) => key === "Escape" && setMenu(false);
  byId("search").oninput = refreshList;
  setInterval(() => document.hidden || refreshList(), LIST_EVERY_MS);
}
