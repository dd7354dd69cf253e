// Keeps the view up to date, and sends forms without leaving it. The page works without this too.

import { redraw, showReview, stopReviewing, watchDialogs } from "./dialogs.js";
import { morph } from "./morph.js";
import { guarding, isAiming } from "./pointer.js";

const SHORTEST_REST = 2000;
const LONGEST_REST = 30000;
const PATIENCE = 15000;
const TYPING_REST = 200;
const NOTICE_TIME = 6000;
const SIGNED_OUT = "You are signed out.";

const [page, live, stale, notice] = ["page", "live", "stale", "notice"].map((id) =>
  document.getElementById(id),
);

let nextRefresh, noticeEnd;
let reading = new AbortController();

const isLive = () => live.ariaPressed === "true" && "live" in page.dataset && !document.hidden;

async function load(url, { body, signal = new AbortController().signal } = {}) {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    body,
    headers: { accept: "text/html" },
    redirect: body ? "follow" : "manual", // Only a sign-in, which may be on another site, diverts a view.
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]),
  });
  if (response.type === "opaqueredirect" || response.status === 401) return { cause: SIGNED_OUT };
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // What is not one of our views comes from a proxy, or from the application around the page.
  const cause = fresh.getElementById("page")
    ? fresh.getElementById("cause")?.textContent
    : `The server answered ${response.status}.`;
  return { fresh, cause, status: response.status, isOurs: Boolean(fresh.getElementById("page")) };
}

// A run whose traceback is being read stays, even once newer ones have pushed it off the list.
const isBeingRead = (node) => Boolean(node.matches?.("tbody:has(details[open])"));

function show(fresh, keeps) {
  const focused = document.activeElement;
  const read = [...page.querySelectorAll("details[open]")].find(isInSight);
  const top = read?.getBoundingClientRect().top;
  guarding(() => {
    morph(page, fresh.getElementById("page"), keeps);
    const shift = read?.isConnected ? read.getBoundingClientRect().top - top : 0;
    if (Math.abs(shift) > 2) scrollBy(0, shift); // The browser's own anchor may have gone.
  });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = fresh.title;
  live.hidden = !("live" in page.dataset);
}

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// The sign-in opens in another tab, so that this one keeps what was typed.
function say(element, text) {
  element.textContent = text;
  if (!text.endsWith(SIGNED_OUT)) return;
  const link = { href: location.href, target: "_blank", textContent: "Sign in" };
  element.append(" ", Object.assign(document.createElement("a"), link), " in a new tab, then come back to this one.");
}

function warn(cause) {
  const text = cause && !document.getElementById("cause") ? `Not updating. ${cause}` : "";
  if ((stale.firstChild?.textContent ?? "") !== text) say(stale, text);
  const verdict = page.querySelector(".verdict");
  if (text && verdict) {
    verdict.className = "verdict unknown";
    verdict.querySelector("h1").textContent = "Status unknown";
  }
  if (text) document.title = document.title.replace(/^(\([!?]\) )?/, "(?) ");
}

function tell(text, { isBad = false } = {}) {
  say(notice, text);
  notice.classList.toggle("bad", isBad);
  clearTimeout(noticeEnd);
  noticeEnd = setTimeout(() => notice.replaceChildren(), NOTICE_TIME * (isBad ? 3 : 1));
}

// An answer to an earlier question must not replace a later one.
function cancelRefresh() {
  clearTimeout(nextRefresh);
  reading.abort();
  reading = new AbortController();
}

function refreshIn(milliseconds, action = poll) {
  cancelRefresh();
  nextRefresh = setTimeout(action, milliseconds);
}

function poll() {
  if (isLive()) refreshWhenSteady();
}

// Rows change places, which they must not do under a pointer that is about to press a button.
function refreshWhenSteady() {
  if (isAiming()) refreshIn(SHORTEST_REST / 4, refreshWhenSteady);
  else refresh(isBeingRead);
}

async function refresh(keeps) {
  const { signal } = reading;
  const began = performance.now();
  const { fresh, cause } = await load(location.href, { signal }).catch(unanswered);
  if (signal.aborted) return;
  if (!cause) show(fresh, keeps);
  warn(cause);
  // However large the store, a tab takes about a tenth of its time at most.
  refreshIn(Math.min(Math.max(SHORTEST_REST, 10 * (performance.now() - began)), LONGEST_REST));
}

function unanswered() {
  return { cause: "The server is not answering." };
}

// If the application around the page turns a form away, the sign-in has lapsed, or there has been
// a new one, with a new CSRF token. Only then is it safe to send the form again.
async function send(form, body, signal) {
  const answer = await load(form.action, { body, signal }).catch(unanswered);
  if (answer.isOurs) return answer;
  const { fresh, cause } = await load(location.href, { signal }).catch(unanswered);
  if (cause === SIGNED_OUT) return { cause };
  const fields = [...(fresh?.querySelectorAll("[data-host]") ?? [])];
  if (answer.status !== 403 || fields.every(({ name, value }) => body.get(name) === value)) return answer;
  for (const { name, value } of fields) body.set(name, value);
  return load(form.action, { body, signal }).catch(unanswered);
}

const reviewAgain = watchDialogs(send);

async function act(form) {
  cancelRefresh();
  stopReviewing();
  const body = new URLSearchParams(new FormData(form));
  const { fresh, cause, status } = await send(form, body);
  const [dialog, review] = [form.closest(":popover-open"), fresh?.getElementById("review")];
  const refusal = dialog?.querySelector("[data-refusal]");
  if (review) {
    showReview(form, review);
    const isOutdated = refusal && body.get("shown") !== "nothing";
    refusal?.replaceChildren(isOutdated ? "Nothing was done: what it would do has changed." : "");
  } else if (cause && refusal) {
    if (status === 409) redraw(dialog, (await load(location.href).catch(unanswered)).fresh);
    say(refusal, cause); // The dialog stays, with what was typed.
    if (form.querySelector(".review")) showReview(form);
    if (status === 409) reviewAgain(form);
  } else {
    dialog?.hidePopover();
    if (!cause) show(fresh);
    tell(cause ?? fresh.getElementById("notice").textContent, { isBad: Boolean(cause) });
  }
  refreshIn(SHORTEST_REST / 4, refreshWhenSteady); // By then a short run has ended.
}

const queryOf = (form) => String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));

function search(form, rest) {
  const url = new URL(form.action);
  url.search = queryOf(form);
  history.replaceState(null, "", url);
  refreshIn(rest, refresh);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if ("search" in form.dataset) return search(form, 0);
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await act(form);
  form.ariaBusy = null;
});

document.addEventListener("input", ({ target: { form } }) => {
  if (form && "search" in form.dataset) search(form, TYPING_REST);
});

document.addEventListener("keydown", (event) => {
  const field = document.querySelector("[data-search] :is(input, textarea)");
  if (event.key === "/" && field && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    field.focus();
  }
});

document.addEventListener("visibilitychange", () => isLive() && refreshIn(0));

live.addEventListener("click", () => {
  live.ariaPressed = String(live.ariaPressed !== "true");
  refreshIn(0);
});

live.hidden = !("live" in page.dataset);
tell(notice.textContent);
refreshIn(SHORTEST_REST);

// Someone may have typed before this script came.
for (const form of document.querySelectorAll("form[data-search]")) {
  const asDrawn = form.cloneNode(true);
  asDrawn.reset();
  if (queryOf(form) !== queryOf(asDrawn)) search(form, 0);
}
