// A dialog opens afresh, shows what it will do, and keeps what was typed if it is refused.

import { morphChildren } from "./morph.js";

const TYPING_REST = 250;

let nextReview;
let asking = new AbortController();

// With `send(form, body, signal)`, each dialog that has a review keeps it up to date.
export function watchDialogs(send) {
  function reviewIn(milliseconds, form) {
    if (!form?.querySelector(".review")) return;
    stopReviewing();
    showReview(form); // What is no longer shown cannot be confirmed.
    const { signal } = asking;
    nextReview = setTimeout(async () => {
      if (!form.checkValidity()) return;
      const body = new URLSearchParams(new FormData(form));
      body.set("shown", "nothing");
      const { fresh, cause } = await send(form, body, signal);
      if (signal.aborted) return;
      const isSaid = cause === form.querySelector("[data-refusal]").textContent;
      if (!cause) showReview(form, fresh.getElementById("review"));
      else if (!isSaid) form.querySelector(".review").prepend(paragraph(cause));
    }, milliseconds);
  }

  document.addEventListener(
    "beforetoggle",
    ({ target, newState }) => {
      const form = target.querySelector("form");
      if (newState !== "open" || !form) return;
      form.reset();
      form.querySelector("[data-refusal]")?.replaceChildren();
      reviewIn(0, form);
    },
    { capture: true },
  );
  document.addEventListener("input", ({ target: { form } }) => {
    form?.querySelector(".review ~ [data-refusal]")?.replaceChildren();
    reviewIn(TYPING_REST, form);
  });
  return (form) => reviewIn(0, form);
}

export function stopReviewing() {
  clearTimeout(nextReview);
  asking.abort();
  asking = new AbortController();
}

export function showReview(form, review) {
  const nothing = Object.assign(document.createElement("input"), {
    type: "hidden",
    name: "shown",
    value: "nothing",
  });
  form.querySelector(".review").replaceChildren(...(review?.childNodes ?? [nothing]));
}

// Brings an open dialog up to the store, with its version. Only what was typed stays.
export function redraw(dialog, view) {
  const fresh = view?.getElementById(dialog.id);
  if (fresh) morphChildren(dialog, fresh);
}

function paragraph(text) {
  return Object.assign(document.createElement("p"), { className: "alarming name", textContent: text });
}
