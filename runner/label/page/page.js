// Whatever comes from a study goes into the page as a text node, never as markup.

import * as clock from "/clock.js";

const MAX_KEYED_OPTIONS = 9;
const $ = (id) => document.getElementById(id);

let view = null;
let answers = new Map();
let busy = false;
let stopped = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function request(path, body) {
  let response;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${location.hash.slice(1)}` },
      body: body && JSON.stringify(body),
      keepalive: path === "/time",
    });
  } catch {
    throw new Error("Not saved: runner label is not running. Start it again to go on.");
  }
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { status: response.status });
  return reply;
}

async function act(path, more = {}) {
  if (busy || stopped || !view) return;
  busy = true;
  const active = clock.take();
  try {
    const next = await request(path, { turn: view.turn, active_ms: active, ...more });
    stopped = path === "/stop";
    show(next);
  } catch (error) {
    if (error.status === 409) await load();
    else clock.giveBack(active);
    complain(error.message);
  } finally {
    busy = false;
  }
}

async function load() {
  try {
    show(await request("/view"));
    clock.take();
  } catch (error) {
    complain(error.message);
  }
}

function complain(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
}

function show(next) {
  view = next;
  answers = new Map();
  const working = view.case !== null && !stopped;
  complain("");
  document.title = $("title").textContent = view.title;
  $("notice").textContent = view.notice ?? "";
  $("notice").hidden = !view.notice;
  $("count").textContent = `${view.done} of ${view.total} decided`;
  Object.assign($("progress"), { max: view.total, value: view.done });
  $("undo").disabled = stopped || view.done === 0;
  $("stop").disabled = stopped;
  $("stop").textContent = view.case === null ? "Finish" : "Stop for now";
  $("work").hidden = $("questions").hidden = !working;
  $("end").hidden = working;
  if (working) showCase();
  else showEnd();
}

function showEnd() {
  const complete = view.case === null;
  $("end-title").textContent = complete ? "Every case is decided" : "Saved";
  if (!stopped) $("end-text").textContent = "Choose Finish to print the results in the terminal.";
  else if (complete) $("end-text").textContent = "The results are in the terminal.";
  else $("end-text").textContent = "The terminal shows the command that goes on from here.";
}

function showCase() {
  const images = view.case.images.map((src) => element("img", { src, alt: "Part of the case" }));
  $("case").replaceChildren(shown(view.case.state), ...images);
  $("case").scrollTop = 0;
  if ($("policy").textContent !== view.policy) $("policy").textContent = view.policy ?? "";
  $("policy-panel").hidden = !view.policy;
  showQuestion();
}

// The server sends a state as text, {list}, {pairs} or {columns, rows}.
function shown(value) {
  if (typeof value === "string") {
    const className = /^[!-~]{1,20}$/.test(value) ? "word" : "text";
    return element("div", { className, dir: "auto" }, value);
  }
  if (value.list) return element("ul", {}, ...value.list.map((v) => element("li", {}, shown(v))));
  if (value.pairs) {
    const pair = ([name, v]) => element("div", {}, element("dt", {}, name), element("dd", {}, shown(v)));
    return element("dl", {}, ...value.pairs.map(pair));
  }
  const row = (tag, cells) => element("tr", {}, ...cells.map((v) => element(tag, {}, shown(v))));
  return element("table", {}, row("th", value.columns), ...value.rows.map((r) => row("td", r)));
}

const question = () => view.questions[answers.size];

function showQuestion() {
  const { instructions, options } = question();
  const count = view.questions.length;
  const heading = count > 1 ? `${answers.size + 1}/${count}. ${instructions}` : instructions;
  const parts = [element("h2", {}, heading)];
  const buttons = element("div", { className: "options" });
  const keyed = options !== null && options.length <= MAX_KEYED_OPTIONS;
  if (options) buttons.append(...options.map((option, index) => button(option, keyed && index + 1)));
  if (!keyed) parts.push(textBox(options, buttons));
  $("questions").replaceChildren(...parts, buttons);
  $("questions").querySelector("input")?.focus();
  $("undo").disabled = view.done === 0 && answers.size === 0;
}

function button(option, key) {
  const name = element("b", {}, ...(key ? [element("kbd", {}, String(key))] : []), option.name);
  const onclick = (event) => event.detail < 2 && answer(option.value);
  return element("button", { onclick }, name, element("small", {}, option.description ?? ""));
}

function textBox(options, buttons) {
  const placeholder = options ? "Type to narrow the list; Enter takes the first" : question().hint;
  const box = element("input", { placeholder, ariaLabel: placeholder, autocomplete: "off" });
  let matching = [];
  box.oninput = () => {
    if (!options) return;
    const plain = (text) => text.toLowerCase().replaceAll("_", " ").trim();
    const typed = plain(box.value);
    const exact = (option) => Number(plain(option.name) === typed);
    matching = options.filter((option) => plain(option.name).includes(typed));
    matching.sort((a, b) => exact(b) - exact(a));
    buttons.replaceChildren(...matching.map((option) => button(option)));
  };
  box.onkeydown = (event) => {
    if (event.key === "Escape") box.blur();
    if (event.key !== "Enter" || event.isComposing || event.repeat) return;
    if (!options) answer(box.value);
    else if (box.value.trim() && matching.length) answer(matching[0].value);
  };
  return box;
}

function answer(value) {
  if (busy) return;
  const given = new Map(answers).set(question().id, value);
  if (given.size === view.questions.length) {
    act("/decide", { answers: Object.fromEntries(given) });
  } else {
    answers = given;
    showQuestion();
  }
}

function undo() {
  if (busy || $("undo").disabled) return;
  if (answers.size === 0) {
    act("/undo");
  } else {
    answers.delete([...answers.keys()].pop());
    showQuestion();
  }
}

addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (!view || stopped || modified || event.repeat || event.target.tagName === "INPUT") return;
  if (event.key.toLowerCase() === "u") {
    event.preventDefault();
    undo();
  } else if (view.case && /^[1-9]$/.test(event.key)) {
    const { options } = question();
    const option = options?.length <= MAX_KEYED_OPTIONS && options[event.key - 1];
    if (!option) return;
    event.preventDefault();
    answer(option.value);
  }
});

// A reload or a closed tab must not lose the time already spent on this case.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden || !view?.case || stopped || busy) return;
  const active = clock.take();
  request("/time", { turn: view.turn, active_ms: active }).catch(() => clock.giveBack(active));
});

addEventListener("hashchange", load);
$("undo").onclick = undo;
$("stop").onclick = () => act("/stop");
load();
