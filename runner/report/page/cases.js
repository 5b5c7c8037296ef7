// The case browser: filters a study's cases, and opens each one's decisions and calls.

const FILTERS = {
  all: () => true,
  misses: (entry) => entry.missedBy.length > 0,
  disagreements: (entry) => entry.disagreed,
  errors: (entry) => entry.failed,
};

// Full-width and half-width forms, and either letter case, find each other.
function plain(text) {
  return text.normalize("NFKC").toLowerCase();
}

function stateView(state) {
  if (state === null) return [];
  const value = JSON.parse(state);
  if (typeof value === "string") return [element("pre", "state", value)];
  if (value === null || Array.isArray(value) || typeof value !== "object") return body("State", state);
  return Object.entries(value).flatMap(([name, part]) => [
    element("h5", "", name),
    typeof part === "string"
      ? element("pre", "state", part)
      : element("pre", "short", indented(JSON.stringify(part))),
  ]);
}

function decisionsTable(decisions, armName) {
  const ifVarying = (key) => {
    const varies = new Set(decisions.map((row) => row[key])).size > 1;
    return (row) => (varies ? String(row[key] ?? "-") : null);
  };
  const answer = ({ answer: given, correct }) => {
    const verdict = correct === null ? "" : correct ? " ✓" : " ✗";
    return element("span", correct === false ? "wrong" : "", `${given ?? "(error)"}${verdict}`);
  };
  const columns = {
    question: ifVarying("question"),
    "label set": ifVarying("label_set"),
    arm: (row) => armName(row.arm),
    repeat: ifVarying("repeat"),
    answer,
    label: (row) => row.label,
    probability: (row) => twoPlaces(row.probability),
    confidence: (row) => twoPlaces(row.confidence),
    review: (row) => (row.outcome === "review" ? (row.reason ?? "yes").replaceAll("_", " ") : null),
    error: (row) => row.error,
  };
  return table(columns, decisions);
}

function setUpCases(root) {
  const { cases, arms, sawTruth } = dataOf(root);
  const control = (name) => root.querySelector(`[name=${name}]`);
  const [showMenu, armMenu, search] = ["show", "arm", "find"].map(control);
  const [list, account] = [".list", ".account"].map((part) => root.querySelector(part));
  const armName = (arm) => (sawTruth.includes(arm) ? `${arm} (saw the truth)` : arm);
  const byArm = (one, other) => arms.indexOf(one.arm) - arms.indexOf(other.arm);
  const confusionButton = control("confusion");
  let chosen, confusion;

  async function open(entry, button) {
    chosen = entry;
    for (const each of list.children) each.setAttribute("aria-pressed", each === button);
    const { state, decisions, calls } = await unpack(entry.packed);
    if (chosen !== entry) return;
    const questions = [...new Set(decisions.map((row) => row.question))];
    decisions.sort(
      (a, b) => questions.indexOf(a.question) - questions.indexOf(b.question) || byArm(a, b),
    );
    const repeated = new Set(calls.map((call) => call.unit)).size > 1;
    const title = ({ arm, step, unit }) =>
      `${armName(arm)}: ${step}${repeated ? `, repeat ${unit.split("#").at(-1)}` : ""}`;
    const details = decisions
      .filter((row) => row.details !== null)
      .map((row) => [`${armName(row.arm)}: ${row.question}, repeat ${row.repeat}`, row.details]);
    const added = [...new Map(details)].flatMap(([name, text]) => body(name, text));
    account.replaceChildren(
      element("h4", "", `Case ${entry.id} `, element("span", "note", entry.tags.join(", "))),
      ...stateView(state),
      decisionsTable(decisions, armName),
      ...(calls.length ? [element("h5", "", "Requests and replies")] : []),
      ...calls.sort(byArm).map((call) => callView(call, title(call))),
      ...(added.length
        ? [element("details", "call", element("summary", "", "Details that the arms added"), ...added)]
        : []),
    );
  }

  function buttonFor(entry) {
    const misses = entry.missedBy.length;
    const who = misses > 2 ? `${misses} arms` : entry.missedBy.join(", ");
    const button = element(
      "button",
      "",
      element("strong", "", entry.id),
      misses ? element("span", "wrong", `✗ ${who}`) : null,
      element("span", "note excerpt", entry.excerpt),
    );
    button.addEventListener("click", () => open(entry, button));
    return button;
  }

  function filter() {
    const words = plain(search.value.trim());
    const found = cases.filter(
      (entry) =>
        FILTERS[showMenu.value](entry) &&
        (!armMenu.value || entry.missedBy.includes(armMenu.value)) &&
        (!confusion || entry.mistakes.some((each) => JSON.stringify(each) === confusion)) &&
        plain([entry.id, ...entry.tags, entry.words, entry.excerpt].join(" ")).includes(words),
    );
    root.querySelector(".count").textContent = `${found.length} of ${cases.length} cases`;
    list.replaceChildren(...found.map(buttonFor));
    if (found.length) return open(found[0], list.firstChild);
    chosen = null;
    account.replaceChildren(element("p", "note", "No case matches."));
  }

  function narrowTo(mistake) {
    confusion = mistake && JSON.stringify(mistake);
    confusionButton.hidden = !mistake;
    if (mistake) {
      const [arm, , label, answer] = mistake;
      confusionButton.textContent = `${arm}: ${label} as ${answer ?? "(error)"} ✕`;
      [showMenu.value, armMenu.value, search.value] = ["all", "", ""];
      root.scrollIntoView();
    }
    filter();
  }

  root.closest("section").addEventListener("click", ({ target }) => {
    if (target.dataset.mistake) narrowTo(JSON.parse(target.dataset.mistake));
  });
  confusionButton.addEventListener("click", () => narrowTo(null));
  armMenu.append(...arms.map((arm) => new Option(armName(arm), arm)));
  for (const each of [showMenu, armMenu, search]) each.addEventListener("input", filter);
  filter();
}

document.querySelectorAll(".browser.cases").forEach(setUpCases);
