// Draws one step. A closed step has no body, which keeps a run of thousands quick.

const OPEN_STEPS = 8;
const CALLS_AT_ONCE = 30;
/** The steps that opened by themselves, the oldest first. */
const selfOpened = [];

function drawStep(step) {
  if (!step.node) {
    const open = step.index >= step.turn.steps.length - OPEN_STEPS && "open";
    const ontoggle = () => step.node.open !== step.hasBody && drawStep(step);
    step.node = h("details.step", { open, ontoggle }, h("summary"), h("div.stack"));
    turnNode(step.turn).querySelector(".steps").append(step.node);
    if (open) selfOpened.push(step);
  }
  const [summary, body] = step.node.children;
  const gist = step.thought || step.code || step.calls.map((call) => call.name).join(", ") || step.draft;
  const facts = step.record && joined(duration(step.end - step.start), step.usage && counted(tokens(step.usage), "token"));
  fill(summary, dot(toneOf(step)), h("b", stepName(step)), h("span.one-line", shortened(gist, 200)), h("span.facts", facts));
  step.hasBody = step.node.open;
  fill(body, step.hasBody && stepBody(step));
}

/** For a reader who follows the end of the run, and so is not reading these. */
function closeOldSteps() {
  for (const step of selfOpened.splice(0, selfOpened.length - 3 * OPEN_STEPS)) {
    step.node.open = false;
    drawStep(step);
  }
}

function toneOf(step) {
  if (step.record) return step.record.error ? "bad" : "good";
  return isOver(step.turn) ? "" : "busy";
}

/** Whether nothing more will happen in `turn`, for now. */
function isOver(turn) {
  return Boolean(turn.result || (turn.call ? isOver(turn.call.step.turn) : turn.abandoned));
}

function stepBody(step) {
  const { record } = step;
  const stored = record?.reply?.parts.map((part) => part.reasoning?.text ?? "").join("");
  const reasoning = step.reasoning || stored;
  const shown = step.shownCalls ?? CALLS_AT_ONCE;
  const showMore = () => drawStep(Object.assign(step, { shownCalls: shown * 4 }));
  const code = step.code ?? record?.code;
  return [
    reasoning && fold(step, "call", [h("b", "Reasoning"), h("span.one-line")], () => h("div.plain.faint", reasoning)),
    step.html !== undefined ? step.html && prose(step.html) : step.draft && h("div.plain", step.draft),
    code && source(code),
    step.calls.slice(0, shown).map(drawCall),
    step.calls.length > shown && h("button.quiet", { onclick: showMore }, `${counted(step.calls.length - shown, "more call")}`),
    step.notes.map(drawNote),
    output(record ? record.observation : step.printed),
    record?.error && output(record.error.message, "bad"),
    record?.media?.map(media),
    h(
      "div.chips",
      step.prompt && h("button.quiet", { onclick: () => showPrompt(step) }, "Prompt"),
      canGoBackTo(step) && h("button.quiet", { onclick: () => showFork(step) }, "Go back to here"),
    ),
  ];
}

function drawNote({ text, tone, decided }) {
  if (!decided) return h(`p.note.${tone}`, text);
  const date = new Date(decided.time * 1000);
  const when = h("time", { datetime: date.toISOString() }, date.toLocaleString());
  return h(`p.note.${tone}`, revealed(text), h("span.facts.decided", decided.by && ["By ", h("bdi", revealed(decided.by)), " · "], when));
}

/** A box that makes its content when opened. `owner` remembers whether it is open. */
function fold(owner, kind, summary, content) {
  const body = h("div.stack", owner.isOpen && content());
  const ontoggle = ({ target }) => {
    if (target.open !== Boolean(owner.isOpen)) fill(body, (owner.isOpen = target.open) && content());
  };
  return h(`details.${kind}`, { open: owner.isOpen && "open", ontoggle }, h("summary", summary), body);
}

function drawCall(call) {
  const isDone = call.output !== undefined;
  const tone = isDone ? (call.failed ? "bad" : "good") : isOver(call.step.turn) ? "" : "busy";
  const gist = [call.summary, isDone && !call.turn && `→ ${shortened(call.output, 150)}`];
  const time = isDone && duration(call.span.end - call.span.start);
  const summary = [dot(tone), h("b", call.name), h("span.one-line", gist.filter(Boolean).join(" ")), h("span.facts", time)];
  if (call.turn) call.isOpen ??= true;
  return fold(call, "call", summary, () =>
    call.turn ? turnNode(call.turn) : [source(call.input), output(call.output, call.failed ? "bad" : "")],
  );
}
