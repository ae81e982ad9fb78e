// What the user can do: give a task with files, stop and resume.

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
  const { id } = await api("POST", shown.id ? `${runPath()}/turns` : "runs", JSON.stringify(body));
  setDraft("");
  setAttached([]);
  showView("chat");
  if (id === shown.id) listen();
  else location.hash = encodeURIComponent(id);
}

function drawControls(status) {
  const isWorking = status === "running" || status === "waiting";
  byId("stop").hidden = !isWorking;
  byId("send").hidden = isWorking || status === "paused" || status === "queued";
  const canResume = ["cancelled", "failed", "interrupted", "paused", "forked"].includes(status);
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
    // The key may still be held from a decision, after which this field gets the focus.
    if (!event.repeat) byId("composer").requestSubmit();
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
