// Active time: the gaps between inputs while the page is visible, each under three minutes.

const IDLE_MS = 3 * 60 * 1000;
const INPUTS = ["keydown", "pointerdown", "pointermove", "wheel", "scroll", "input"];

let total = 0;
let since = null;

function mark() {
  const now = performance.now();
  if (since !== null && now - since < IDLE_MS) total += now - since;
  since = document.hidden ? null : now;
}

/** The active milliseconds since the last call. */
export function take() {
  mark();
  const taken = total;
  total = 0;
  return taken;
}

/** Keep time that could not be saved, for the next try. */
export function giveBack(milliseconds) {
  total += milliseconds;
}

for (const input of INPUTS) addEventListener(input, mark, { capture: true, passive: true });
document.addEventListener("visibilitychange", mark);
