// Keeps a page current. Every page is complete without this script.
"use strict";

/**
 * Changes only what differs, so that scroll positions, focus, selections and open sections stay.
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown instanceof HTMLFormElement || shown.isEqualNode(fresh)) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const [oldIds, freshIds] = [shown, fresh].map((parent) => new Set([...parent.children].map(idOf)));
  for (const child of [...shown.children]) {
    if (child.id && !freshIds.has(child.id)) child.remove();
  }
  const old = [...shown.childNodes];
  for (const node of [...fresh.childNodes]) {
    const place = idOf(node) && !oldIds.has(idOf(node)) ? undefined : old.shift();
    if (!place) shown.insertBefore(node, old[0] ?? null);
    else if (place.nodeName === node.nodeName) patch(place, node);
    else place.replaceWith(node);
  }
  old.forEach((node) => node.remove());
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!response.ok || !fresh) throw new Error(response.statusText);
  patch(main, fresh);
  document.title = page.title;
}

/** @param {HTMLElement} main */
async function follow(main) {
  while (main.dataset.refresh) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * Number(main.dataset.refresh)));
    if (document.hidden) continue;
    const reached = await refresh(main).then(() => true, () => false);
    document.getElementById("stale")?.toggleAttribute("hidden", reached);
  }
}

/** A link to a call opens it. */
function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  for (let node = target; node; node = node.parentElement) {
    if (node instanceof HTMLDetailsElement) node.open = true;
  }
  target?.scrollIntoView();
}

addEventListener("hashchange", openTarget);
openTarget();
document.querySelectorAll("main").forEach(follow);
