// What the user can do: give a task with files, decide approvals, stop and resume.

const MAX_ATTACHED_BYTES = 47e6;
let attached = [];

function report(problem) {
  fill(byId("problem"), problem).hidden = !problem;
}

/** Does `work` with `control` disabled, and shows what went wrong, if anything. */
async function attempt(control, work) {
  control.disabled = true;
  try {
    report("");
    await work();
  } catch (error) {
    report(error.message);
  } finally {
    control.disabled = false;
  }
}

function setAttached(files) {
  attached = [...new Map(files.map((file) => [file.name, file])).values()];
  const chips = attached.map((file) => {
    const onclick = () => setAttached(attached.filter((other) => other !== file));
    const remove = h("button.icon", { type: "button", "aria-label": `Remove ${file.name}`, onclick }, icon("close"));
    return h("span.chip", file.name, h("small", fileSize(file.size)), remove);
  });
  fill(byId("attached"), chips);
}

function encodeFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read: attach files, not folders.`));
    reader.readAsDataURL(file);
  });
}

function setDraft(text) {
  const field = byId("task");
  if (field.value !== text) field.value = text;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
  remember("sessionStorage", "draft", text);
}

async function send() {
  if (sum(attached, (file) => file.size) > MAX_ATTACHED_BYTES) {
    throw new Error(`Files can be ${fileSize(MAX_ATTACHED_BYTES)} in all. For more, start the server with --allow-read.`);
  }
  const body = { task: byId("task").value, files: await Promise.all(attached.map(encodeFile)) };
  const { id } = await api("POST", shown.id ? `${runPath()}/turns` : "runs", body);
  setDraft("");
  setAttached([]);
  showView("chat");
  if (id === shown.id) listen();
  else location.hash = encodeURIComponent(id);
}

function drawApproval({ id, tool, input }) {
  const path = `${runPath()}/approvals/${encodeURIComponent(id)}`;
  const reason = h("input", { placeholder: "Reason for rejecting (optional)", "aria-label": "Reason for rejecting" });
  const editor = h("textarea", { rows: 8, spellcheck: "false", "aria-label": "Edited input" }, pretty(input));
  const preview = source(pretty(input));
  const decide = (decision) => ({ target }) =>
    attempt(target, async () => {
      await api("POST", path, { decision: decision() });
      byId("task").focus();
      listen();
    });
  const approval = () => {
    if (editor.value === pretty(input) || !editor.isConnected) return "approve";
    return { edit: tool ? JSON.parse(editor.value) : editor.value };
  };
  const edit = ({ target }) => {
    preview.replaceWith(editor);
    target.remove();
    editor.focus();
  };
  const actions = [
    h("button.primary", { onclick: decide(approval) }, "Approve"),
    h("button", { onclick: edit }, "Edit"),
    h("button.danger", { onclick: decide(() => ({ reject: reason.value })) }, "Reject"),
  ];
  const question = tool ? `Allow this call of ${tool}?` : "Run this code?";
  return h("section.approval", h("h2", question), preview, h("div.actions", actions, reason));
}

/** Cards stay in place while they are open, so that what is typed in them does too. */
function drawApprovals(approvals) {
  const cards = approvals.map((approval) => (approval.card ??= drawApproval(approval)));
  for (const card of [...byId("approvals").children]) if (!cards.includes(card)) card.remove();
  for (const card of cards) if (!card.isConnected) byId("approvals").append(card);
}

function drawControls(status) {
  const isWorking = status === "running" || status === "waiting";
  byId("stop").hidden = !isWorking;
  byId("send").hidden = isWorking || status === "paused" || status === "queued";
  const canResume = ["cancelled", "failed", "interrupted", "paused"].includes(status);
  byId("resume").hidden = !canResume || (status === "paused" && shown.trace.approvals.size > 0);
  drawApprovals([...shown.trace.approvals.values()]);
}

function setUpControls() {
  const [task, picker] = [byId("task"), byId("picker")];
  const attach = (files) => setAttached([...attached, ...files]);
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    if (task.value.trim() && !byId("send").hidden && !byId("send").disabled) attempt(byId("send"), send);
  };
  task.oninput = () => setDraft(task.value);
  task.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  };
  task.onpaste = ({ clipboardData }) => clipboardData.getData("text") || attach(clipboardData.files);
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach(picker.files);
    picker.value = "";
  };
  document.ondragover = document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") attach(event.dataTransfer.files);
  };
  for (const action of ["stop", "resume"]) {
    byId(action).onclick = () =>
      attempt(byId(action), async () => {
        await api("POST", `${runPath()}/${action}`);
        task.focus();
        listen();
      });
  }
  setDraft(remember("sessionStorage", "draft") ?? "");
}
