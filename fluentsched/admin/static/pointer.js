// A click acts on what the person aimed at, and acts once.

const AIMING_TIME = 1000;
const REACTION_TIME = 700;
const SAME_SPOT = 12;

let at = { x: -1, y: -1 };
let aimedAt = -Infinity;
let barred = { x: -1, y: -1, until: 0 };

export const isAiming = () => performance.now() - aimedAt < AIMING_TIME;

// Makes a change to the view. If that puts another button under the pointer, it is barred a moment.
export function guarding(change) {
  const before = buttonUnderPointer();
  change();
  if (buttonUnderPointer() !== before) bar();
}

function buttonUnderPointer() {
  const button = document.elementFromPoint(at.x, at.y)?.closest("button");
  return button && `${button.ariaLabel} ${button.textContent} ${button.closest("tbody, tr, li")?.dataset.key}`;
}

function bar() {
  barred = { ...at, until: performance.now() + REACTION_TIME };
}

document.addEventListener("pointermove", ({ target, clientX: x, clientY: y }) => {
  at = { x, y };
  if (target.closest?.("tr, li")?.querySelector("button")) aimedAt = performance.now();
});

document.addEventListener(
  "click",
  (event) => {
    if (!event.detail) return; // It came from the keyboard.
    at = { x: event.clientX, y: event.clientY };
    const isButton = Boolean(event.target.closest("main button"));
    const isBarred =
      performance.now() < barred.until && Math.hypot(at.x - barred.x, at.y - barred.y) < SAME_SPOT;
    if (isButton && (isBarred || event.detail > 1)) event.preventDefault();
    else if (isButton) bar();
  },
  { capture: true },
);

// A key that is held down is one press too.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
