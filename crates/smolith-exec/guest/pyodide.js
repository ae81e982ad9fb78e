// Runs the guest in Pyodide. Python has a worker to itself, so that this thread can always listen to the
// host: it passes frames on, turns controls into signals, and exits when the stream ends.

// SIGINT and SIGURG, by the number of their control. With no threads, nothing computes during a tool call.
const SIGNALS = [2, 23];
const OUT_OF_MEMORY = 12;

async function loadPython(settings) {
  const { pathToFileURL } = await import("node:url");
  const { loadPyodide } = await import(pathToFileURL(`${settings.folder}/pyodide.mjs`).href);
  const options = { indexURL: `${settings.folder}/`, jsglobals: {}, env: { PYTHONHASHSEED: "0" } };
  const pyodide = await loadPyodide({ ...options, stdout: console.error });
  const names = wheels(settings).map((wheel) => wheel.name);
  await pyodide.loadPackage(names, { messageCallback() {}, errorCallback: console.error });
  return pyodide;
}

// The packages of Pyodide's own distribution that provide the authorized imports, with what they need.
function wheels({ folder, packages }) {
  const all = JSON.parse(Deno.readTextFileSync(`${folder}/pyodide-lock.json`)).packages;
  const found = new Set(Object.values(all).filter((one) => one.imports.some((name) => packages.includes(name))));
  for (const wheel of found) {
    wheel.depends.forEach((name) => found.add(all[name.toLowerCase().replace(/[_.]/g, "-")]));
  }
  return [...found];
}

async function download(settings) {
  const isComplete = () => {
    const present = new Set([...Deno.readDirSync(settings.folder)].map((entry) => entry.name));
    return wheels(settings).every((wheel) => present.has(wheel.file_name));
  };
  if (!isComplete()) await loadPython(settings);
  Deno.exit(isComplete() ? 0 : 1);
}

// `state[0]` is how many bytes of `box` are waiting for Python.
async function work({ settings, state, box, signal }) {
  const pyodide = await loadPython(settings);
  // These store data on disk, or start threads, without asking for a permission.
  for (const name of ["caches", "localStorage", "Worker"]) delete globalThis[name];
  let taken = 0;
  const read = (buffer) => {
    Atomics.wait(state, 0, 0);
    const size = Math.min(buffer.length, Atomics.load(state, 0) - taken);
    buffer.set(box.subarray(taken, taken + size));
    if ((taken += size) === Atomics.load(state, 0)) {
      Atomics.store(state, 0, taken = 0);
      Atomics.notify(state, 0);
    }
    return size;
  };
  pyodide.setStdin({ read });
  pyodide.setStdout({ write: (bytes) => Deno.stdout.writeSync(bytes) });
  pyodide.setInterruptBuffer(signal);
  // Pyodide's own `os._exit` loses its status on the way out of an asynchronous call.
  pyodide.pyimport("os")._exit = (status) => {
    postMessage(status);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  };
  // Only under an asynchronous entry can `asyncio.run` wait.
  await pyodide.runPythonAsync(`exec(__import__('sys').stdin.buffer.read(${settings.programSize}))`);
}

async function listen(settings) {
  const [state, signal] = [0, 0].map(() => new Int32Array(new SharedArrayBuffer(4)));
  const box = new Uint8Array(new SharedArrayBuffer(1 << 20));
  const worker = new Worker(import.meta.url, { type: "module" });
  worker.onmessage = ({ data }) => Deno.exit(data);
  worker.postMessage({ settings, state, box, signal });
  setInterval(() => Deno.memoryUsage().rss > settings.memory && Deno.exit(OUT_OF_MEMORY), 100);

  let delivered = Promise.resolve();
  const deliver = (bytes) => {
    delivered = delivered.then(async () => {
      for (let size; (size = Atomics.load(state, 0));) await Atomics.waitAsync(state, 0, size).value;
      box.set(bytes);
      Atomics.store(state, 0, bytes.length);
      Atomics.notify(state, 0);
    });
  };
  const take = async (size) => {
    const bytes = new Uint8Array(size);
    for (let filled = 0; filled < size;) filled += await Deno.stdin.read(bytes.subarray(filled)) ?? Deno.exit(0);
    return bytes;
  };
  const forward = async (size, inspect = () => {}) => {
    for (; size > 0; size -= box.length) {
      const bytes = await take(Math.min(size, box.length));
      inspect(bytes);
      deliver(bytes);
    }
  };

  await forward(settings.programSize);
  while (true) {
    const header = await take(8);
    let [size, count] = new Uint32Array(header.buffer);
    if (size === 0) {
      if (count in SIGNALS) Atomics.store(signal, 0, SIGNALS[count]);
      continue;
    }
    deliver(header);
    await forward(8 * count, (sizes) => new BigUint64Array(sizes.buffer).forEach((one) => size += Number(one)));
    await forward(size);
  }
}

if ("WorkerGlobalScope" in globalThis) {
  self.onmessage = ({ data }) => work(data);
} else {
  const settings = JSON.parse(Deno.args[0]);
  await (settings.download ? download(settings) : listen(settings));
}
