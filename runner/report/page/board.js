// The board: steps through a recorded game.

const FILES = "abcdefgh";
const COLOURS = { B: "Black", W: "White" };
const DIRECTIONS = [-1, 0, 1].flatMap((x) => [-1, 0, 1].map((y) => [x, y]));
const UNASKED = {
  forced: "It was the only legal move, so no one was asked.",
  opening: "It is part of the set opening.",
  record: "It comes from an imported record.",
};

function squareName(index) {
  return FILES[index % 8] + (Math.floor(index / 8) + 1);
}

// Each move is stored with the position before it, so only the last position has to be played out.
function boardAfter({ board, move, colour }) {
  const squares = [...board];
  const [file, rank] = [FILES.indexOf(move[0]), Number(move[1]) - 1];
  const at = (x, y) => (x >= 0 && x < 8 && y >= 0 && y < 8 ? board[8 * y + x] : ".");
  for (const [dx, dy] of DIRECTIONS) {
    const flipped = [];
    let [x, y] = [file + dx, rank + dy];
    for (; at(x, y) !== "." && at(x, y) !== colour; x += dx, y += dy) flipped.push(8 * y + x);
    if (at(x, y) === colour) for (const index of flipped) squares[index] = colour;
  }
  squares[8 * rank + file] = colour;
  return squares.join("");
}

function squaresOf(board, move) {
  const edge = (text) => element("span", "edge", text);
  return [
    edge(""),
    ...[...FILES].map(edge),
    ...[...board].flatMap((disc, index) => {
      const name = squareName(index);
      const square = element("span", "square");
      const option = move?.options?.indexOf(name) ?? -1;
      const probability = move?.probabilities?.[option] ?? null;
      square.dataset.square = name;
      square.classList.toggle("option", option >= 0);
      square.classList.toggle("played", name === move?.move);
      if (disc !== ".") square.append(element("span", `disc ${COLOURS[disc].toLowerCase()}`));
      else if (probability !== null) square.append(String(Math.round(100 * probability)));
      return index % 8 ? [square] : [edge(name[1]), square];
    }),
  ];
}

function resultOf(game) {
  if (game.ending === "unfinished") return "unfinished";
  if (game.ending === "forfeit") return `${game.winner} won by forfeit`;
  const score = [game.black_score, game.white_score].sort((a, b) => b - a).join("-");
  if (game.black_score === game.white_score) return `drawn ${score}`;
  return `${game.winner} won as ${game.black_score > game.white_score ? "Black" : "White"}, ${score}`;
}

function whoDecided(move) {
  if (Object.hasOwn(UNASKED, move.decided_by)) return UNASKED[move.decided_by];
  const sure = move.confidence === null ? "" : `, with confidence ${twoPlaces(move.confidence)}`;
  const time = move.time_ms === null ? "" : `, in ${duration(move.time_ms)}`;
  const first = move.gate_move
    ? `chose ${move.gate_move} with confidence ${twoPlaces(move.gate_confidence) ?? "unknown"}`
    : "gave no move";
  const handed = move.handed_off ? ` It was handed off: the first model ${first}.` : "";
  return `Decided by ${move.decided_by}${sure}${time}.${handed}`;
}

function grade(move) {
  if (move.discs_lost === null || move.forced) return "";
  if (move.discs_lost === 0) return " The move is perfect.";
  return ` It loses ${move.discs_lost} discs against ${move.best_moves.join(" or ")}.`;
}

function optionsTable(move, checks) {
  const check = (name) => (index) => {
    const truth = move.true_checks?.[index]?.includes(name);
    const given = move.answered_checks?.[index]?.includes(name) ?? truth;
    if (given === undefined) return null;
    const word = given ? "yes" : "no";
    if (truth !== undefined && given !== truth) return element("span", "wrong", `${word} ✗`);
    return element("span", given ? "" : "note", word);
  };
  const columns = {
    option: (index) => move.options[index],
    probability: (index) => twoPlaces(move.probabilities?.[index] ?? null),
    ...Object.fromEntries(checks.map((name) => [name.replaceAll("_", " "), check(name)])),
  };
  const told = move.answered_checks
    ? " The checks are as the player was told, and ✗ marks one that the rules contradict."
    : move.true_checks
      ? " The checks are worked out from the rules."
      : "";
  return [
    table(columns, [...move.options.keys()], (i) => (move.options[i] === move.move ? "chosen" : "")),
    element("p", "note", `Options are in the order sent.${told}`),
  ];
}

function setUpBoard(root) {
  const { games, checks } = dataOf(root);
  const control = (name) => root.querySelector(`[name=${name}]`);
  const [matchMenu, gameMenu, slider] = ["match", "game", "move"].map(control);
  let game, record;
  let showsCalls = false;

  function show(step) {
    if (!record) return;
    const { moves, calls } = record;
    const place = Math.max(0, Math.min(moves.length, step));
    const move = moves[place];
    const start = `${".".repeat(27)}WB......BW${".".repeat(27)}`;
    const board = move?.board ?? (moves.length ? boardAfter(moves.at(-1)) : start);
    const [black, white] = ["B", "W"].map((colour) => board.split(colour).length - 1);
    const made = calls.filter((call) => call.step.endsWith(`/${place + 1}`));
    const wasOpen = root.querySelector(".move .call[open]") !== null;
    if (root.querySelector(".move .call")) showsCalls = wasOpen;
    slider.max = moves.length;
    slider.value = place;
    root.querySelector(".squares").replaceChildren(...squaresOf(board, move));
    root.querySelector(".heading").textContent = move
      ? `Move ${move.move_number}: ${move.player} (${COLOURS[move.colour]}) plays ${move.move}`
      : `The end: ${resultOf(game)}`;
    root.querySelector(".move").replaceChildren(
      element("p", "note", `Black, ${game.black}: ${black} discs. White, ${game.white}: ${white}.`),
      element("p", "", move ? whoDecided(move) + grade(move) : game.error),
      ...(move?.options && !move.forced ? optionsTable(move, checks) : []),
      ...made.map((call) => callView(call, `Request and reply: ${call.step.replace(/\/\d+$/, "")}`)),
    );
    for (const call of root.querySelectorAll(".move .call")) call.open = showsCalls;
  }

  async function open() {
    const asked = gameMenu.value;
    const unpacked = await unpack(games[asked].packed);
    if (asked !== gameMenu.value) return;
    [game, record] = [games[asked], unpacked];
    show(0);
  }

  function listGames() {
    const options = games.flatMap((each, index) =>
      each.match === matchMenu.value ? [new Option(`${each.game}: ${resultOf(each)}`, index)] : [],
    );
    gameMenu.replaceChildren(...options);
    if (options.length) open();
  }

  const stepBy = (change) => show(Number(slider.value) + change);
  const keys = { ArrowLeft: -1, ArrowRight: 1, Home: -64, End: 64 };
  document.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.altKey || event.metaKey || event.ctrlKey) return;
    // In a menu, up and down still choose, and left and right step through the game.
    const inMenu = event.target.closest("select");
    if (event.target.closest("input, .scroll") || (inMenu && !event.key.startsWith("Arrow"))) return;
    // With nothing focused, the arrows go to the board that is in the middle of the window.
    const { top, bottom } = root.getBoundingClientRect();
    const isCentred = top < innerHeight / 2 && bottom > innerHeight / 2;
    const isIdle = event.target === document.body && event.key.startsWith("Arrow");
    if (!root.contains(event.target) && !(isIdle && isCentred)) return;
    event.preventDefault();
    stepBy(keys[event.key]);
  });
  control("back").addEventListener("click", () => stepBy(-1));
  control("forward").addEventListener("click", () => stepBy(1));
  slider.addEventListener("input", () => stepBy(0));
  gameMenu.addEventListener("change", open);
  matchMenu.addEventListener("change", listGames);
  const matches = [...new Set(games.map((each) => each.match))];
  matchMenu.append(...matches.map((name) => new Option(name, name)));
  listGames();
}

document.querySelectorAll(".browser.board").forEach(setUpBoard);
