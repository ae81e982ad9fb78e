// The exact prompt of a step. Each is stored as the part that it keeps of the one before, and what it adds.

function wholePrompt(prompt) {
  const chain = [prompt];
  while (chain.at(-1).kept > 0 && chain.at(-1).previous) chain.push(chain.at(-1).previous);
  const messages = [];
  for (const { kept, messages: added } of chain.toReversed()) {
    messages.length = Math.min(kept, messages.length);
    for (const message of added) messages.push(message);
  }
  return { messages, tools: chain.at(-1).tools };
}

function drawPart(part) {
  if (part.media) return media(part.media);
  if (part.tool_call) return source(`${part.tool_call.name}(${part.tool_call.arguments})`);
  return h("pre", part.text ?? part.tool_result?.text ?? part.reasoning?.text);
}

function showPrompt(step) {
  const { messages, tools } = wholePrompt(step.prompt);
  fill(byId("prompt-title"), joined(`${stepName(step)}: the prompt`, counted(messages.length, "message")));
  fill(
    byId("prompt-body"),
    tools.length > 0 && h("section", h("h3", "tools"), source(tools)),
    messages.map(({ role, parts }) => h("section", h("h3", role), parts.map(drawPart))),
  );
  byId("prompt").showModal();
  byId("prompt-body").scrollTop = 0;
}
