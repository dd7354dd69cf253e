// Makes one tree equal to another by the fewest changes, so that focus, scroll, selection,
// typed text and unfolded tracebacks all survive an update.

// With `keeps`, an element for which it is true stays even though `fresh` no longer has it.
export function morph(old, fresh, keeps = () => false) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches(".dialog :is(input, textarea)")) {
    old.defaultValue = fresh.defaultValue; // It shows until someone types.
  } else if (!old.matches("input, select, textarea, :popover-open") && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh, keeps);
  }
}

// An open dialog stays as it was drawn, even if what it is about has gone.
const hasDialog = (node) => Boolean(node.matches?.(":popover-open, :has(:popover-open)"));

function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Children pair up by tag and `data-key`, and otherwise in order.
export function morphChildren(old, fresh, keeps = () => false) {
  const unpaired = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((node) => [unpaired.get(identity(node))?.shift(), node]);
  const left = new Set([...unpaired.values()].flat());
  for (const node of left) {
    if (keeps(node)) node.classList.add("gone");
    else if (!hasDialog(node)) node.remove();
  }

  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node, keeps);
    // A text between two elements is what moves, since a moved element loses its state.
    while (kept?.nodeType === Node.ELEMENT_NODE && (next?.nodeType === Node.TEXT_NODE || left.has(next))) {
      const passed = next;
      next = next.nextSibling;
      if (!left.has(passed)) passed.remove();
    }
    if (kept === next) next = next.nextSibling;
    else if (!kept || !hasDialog(kept)) old.insertBefore(kept ?? node, next);
  }
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}
