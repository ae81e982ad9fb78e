// The shown run and when it is drawn. With `data.run` the page is an export, and talks to no server.

const STATUSES = {
  queued: ["Queued", ""],
  running: ["Working", "busy"],
  waiting: ["Needs approval", "wait"],
  paused: ["Paused", "wait"],
  answered: ["Answered", "good"],
  out_of_steps: ["Out of steps", "wait"],
  over_budget: ["Over budget", "bad"],
  cancelled: ["Stopped", ""],
  interrupted: ["Interrupted", "bad"],
  failed: ["Failed", "bad"],
  forked: ["Forked", ""],
  offline: ["Reconnecting", "bad"],
};
const NEAR_END_PX = 80;

/** `info` is the journal's summary of the run, and is set only while no process drives it. */
let shown = { id: "", trace: new Trace(), info: null, stream: null };
let isDrawDue = false;
let drawCostMs = 0;

/** Reads or writes a setting. Browsers may deny storage, to files most of all. */
function remember(storage, key, value) {
  try {
    return value === undefined ? window[storage].getItem(key) : window[storage].setItem(key, value);
  } catch {
    return null;
  }
}

function statusOf({ id, info, trace, isQueued }) {
  if (isQueued) return "queued";
  if (info || !id) return info?.status;
  return trace.approvals.size > 0 ? "waiting" : "running";
}

/** Marks the run as not working, so that no step is left looking busy. */
function markIdle(info) {
  Object.assign(shown, { info, isQueued: false });
  drawOrigin(info.origin);
  const turn = shown.trace.turns.at(-1);
  if (turn) {
    turn.abandoned = true;
    for (const [step] of stepsUnder(turn)) if (!step.record) shown.trace.changed.add(step);
  }
  drawSoon();
}

/** Drawing takes at most a fifth of the time, however fast events come. */
function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(draw, Math.max(30, 4 * drawCostMs));
}

function draw() {
  const [began, scroller] = [performance.now(), byId("scroller")];
  isDrawDue = false;
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  const status = statusOf(shown);
  const [label, tone] = STATUSES[shown.isOffline ? "offline" : status] ?? [];
  const title = shown.trace.turns[0]?.task.slice(0, 200) ?? (shown.id ? "" : "New chat");
  fill(byId("title"), title);
  document.title = joined(tone === "wait" && label, title.slice(0, 60), "smolith");
  if (byId("status").textContent !== (label ?? "")) fill(byId("status"), label && [dot(tone), h("span", label)]);

  drawChat(shown.trace);
  if (wasAtEnd && !data.run) closeOldSteps();
  if (!data.run) drawControls(status);
  if (!byId("timeline").hidden) drawTimeline(shown.trace);
  else if (wasAtEnd && !data.run) scrollToEnd();
  drawCostMs = performance.now() - began;
}

function scrollToEnd() {
  const scroller = byId("scroller");
  scroller.scrollTop = scroller.scrollHeight;
  // A picture has no height until it is decoded.
  for (const image of scroller.querySelectorAll("img:not([loading])")) if (!image.complete) image.onload = scrollToEnd;
}

function showView(name) {
  for (const view of ["chat", "timeline"]) {
    byId(view).hidden = view !== name;
    byId(`show-${view}`).setAttribute("aria-pressed", view === name);
  }
  draw();
  if (name === "timeline" || data.run) byId("scroller").scrollTop = 0;
  else scrollToEnd();
}

function showRunInAddress() {
  shown.stream?.close();
  byId("fork").close();
  shown = { id: decodeURIComponent(location.hash.slice(1)), trace: new Trace(), info: null, stream: null };
  fill(byId("chat"));
  drawOrigin(null);
  report("");
  byId("welcome").hidden = Boolean(shown.id);
  byId("views").hidden = byId("export").hidden = !shown.id;
  byId("export").href = address(`${runPath()}/export`);
  showView("chat");
  refreshList();
  if (shown.id) listen();
  else byId("task").focus();
}

function setUpFrame() {
  for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
  const root = document.documentElement.dataset;
  root.theme = remember("localStorage", "theme") ?? "";
  byId("theme").onclick = () => {
    const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("localStorage", "theme", (root.theme = isDark ? "light" : "dark"));
  };
  for (const view of ["chat", "timeline"]) byId(`show-${view}`).onclick = () => showView(view);
  byId("close-prompt").onclick = () => byId("prompt").close();
}

setUpFrame();
if (data.run) {
  document.body.classList.add("exported");
  for (const event of data.events) shown.trace.add(event);
  markIdle(data.run);
} else {
  drawWelcome(data.agent);
  setUpControls();
  setUpForking();
  setUpList();
  (window.onhashchange = showRunInAddress)();
}
