// Draws turns: the task, the steps, and how it ended.

function turnNode(turn) {
  if (!turn.node) {
    turn.node = h("section.turn.stack", h("div.stack"), h("div.steps"), h("div.stack"));
    if (!turn.call) byId("chat").append(turn.node);
  }
  return turn.node;
}

function drawTurn(turn) {
  const [opening, , closing] = turnNode(turn).children;
  if (!turn.call && !opening.firstChild) {
    const given = h("div.chips", turn.given.map((name) => h("span.chip", icon("clip"), name)));
    fill(opening, h("div.asked.stack", h("div.plain", turn.task), given));
  }
  // Drawing it anew for every streamed word would reload its pictures.
  const state = [turn.result?.time, turn.notes.length, ...turn.files].join();
  if (state === turn.drawnState) return;
  turn.drawnState = state;
  const files = h("div.chips", [...turn.files].map(([name, size]) => drawFile(turn, name, size)));
  fill(closing, turn.notes.map(drawNote), turn.result && drawResult(turn), files, turn.result && !turn.call && drawSpent(turn));
}

function drawResult({ result: { error, ending, answer, is_string, html }, steps }) {
  if (error) return drawNote(error.kind === "cancelled" ? { text: "Stopped.", tone: "" } : { text: error.message, tone: "bad" });
  if (ending === "paused") return drawNote({ text: "Paused for an approval.", tone: "wait" });
  if (ending.over_budget) {
    return drawNote({ text: `The budget of ${ending.over_budget.replace("_", " ")} is used up.`, tone: "bad" });
  }
  const last = steps.at(-1)?.record;
  const pictures = last?.output?.map(media) ?? [];
  const isPictureAlone = pictures.length > 0 && is_string;
  return [
    ending === "out_of_steps" && drawNote({ text: "The steps ran out, so this is a best effort.", tone: "wait" }),
    h("div.answer.stack", pictures, !isPictureAlone && drawAnswer(answer, last?.is_text !== false && html)),
  ];
}

/** Only words are Markdown: not "2*3*4", nor the description of a data frame. */
function drawAnswer(answer, html) {
  if (html && /\p{L}/u.test(answer)) return prose(html);
  return answer.includes("\n") ? source(answer) : h("div.plain", answer);
}

function drawSpent({ result: { spent }, steps, model }) {
  const used = tokens(spent.usage) && counted(tokens(spent.usage), "token");
  const cost = spent.cost && `cost ${spent.cost.toPrecision(3)}`;
  return h("div.facts", joined(counted(steps.length, "step"), duration(spent.seconds), used, cost, model));
}

function exportedFile(turn, name) {
  const file = data.files.find((file) => file.turn === turn.number && file.name === name);
  return typeof file?.data === "string" && `data:${file.mime};base64,${file.data}`;
}

function drawFile(turn, name, size) {
  const href = data.run ? exportedFile(turn, name) : fileAddress(turn, name);
  const label = [name, h("small", fileSize(size))];
  if (!href) return h("span.chip", { title: "Too large to be included" }, label);
  // A file is announced just before it is stored.
  const onerror = ({ target }) => {
    target.onerror = () => target.remove();
    setTimeout(() => (target.src = href), 1000);
  };
  const preview = /\.(png|jpe?g|gif|webp)$/i.test(name) && h("img.media", { src: href, alt: "", loading: "lazy", onerror });
  return h("div.file", preview, h("a.chip", { href, download: name.split("/").at(-1) }, icon("download"), label));
}

function drawChat(trace) {
  const changed = [...trace.changed];
  trace.changed.clear();
  changed.filter((item) => item.steps).forEach(drawTurn);
  changed.filter((item) => !item.steps).forEach(drawStep);
}

function drawWelcome({ name, description, tools }) {
  const chips = tools.filter((tool) => tool.name !== "final_answer").map((tool) => h("span.chip", { title: tool.description }, tool.name));
  const about = description ?? "Ask a question or attach a file, and watch each step as the agent works.";
  fill(byId("welcome"), h("h2", name ?? "What shall we work out?"), h("p", about), h("div.chips", chips));
}
